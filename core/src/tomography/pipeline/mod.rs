//! A whole scan, from its source to a sink, within a bounded memory.

mod assembly;
#[cfg(not(target_family = "wasm"))]
mod batch;
mod beam;
mod checks;
#[cfg(not(target_family = "wasm"))]
mod comparison;
mod diagnosis;
mod examination;
#[cfg(not(target_family = "wasm"))]
mod folder;
mod layout;
#[cfg(not(target_family = "wasm"))]
mod memory;
mod options;
#[cfg(not(target_family = "wasm"))]
mod phantom;
mod preview;
#[cfg(not(target_family = "wasm"))]
mod project;
#[cfg(not(target_family = "wasm"))]
mod recon;
mod record;
mod references;
#[cfg(not(target_family = "wasm"))]
mod run;
mod sample;
mod shard;
mod slots;
mod source;
mod stages;
#[cfg(not(target_family = "wasm"))]
mod storage;
mod sweep;
#[cfg(not(target_family = "wasm"))]
mod threads;
#[cfg(not(target_family = "wasm"))]
mod trials;
mod upright;
#[cfg(not(target_family = "wasm"))]
mod zarr;

use std::ops::Range;

use cubelens_io::Scan;
use ndarray::{Array2, Array3};

#[cfg(not(target_family = "wasm"))]
pub use batch::reconstruct_batch;
#[cfg(not(target_family = "wasm"))]
pub use comparison::{Trial, TrialReport, try_options};
pub use diagnosis::diagnose;
pub(super) use examination::Examination;
#[cfg(not(target_family = "wasm"))]
pub use memory::{reconstruct_on_device, reconstruct_to_array, rehearse, scan_on_device};
pub use options::{FlatMethod, PipelineOptions, Tilt};
#[cfg(not(target_family = "wasm"))]
pub use phantom::{PhantomOptions, PhantomReport, write_phantom};
pub use preview::Preview;
#[cfg(not(target_family = "wasm"))]
pub use project::{ProjectOptions, ProjectReport, project};
#[cfg(not(target_family = "wasm"))]
pub use recon::{ReconOptions, ReconReport, reconstruct};
pub use shard::Shard;
pub use source::{Angles, Reference, SourceOptions, open_scan};
#[cfg(not(target_family = "wasm"))]
pub use storage::StorageOptions;
#[cfg(not(target_family = "wasm"))]
pub use trials::{TrialOptions, examine_center, write_trials};

use super::{BeamGeometry, Center, Geometry};
use crate::{Device, Error, PlanCache, Result, Warning};
use layout::Delivery;
use slots::{Reader, reserve_volume};
use stages::{Stages, Steps};

/// How far a [`Pipeline`]'s run has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The slices that the sink has taken.
    pub written: usize,
    /// The slices of the whole run.
    pub total: usize,
}

/// Reads, corrects and reconstructs a [`Scan`] of any height.
///
/// It runs the steps of [`correct`](super::correct) in their order, then the [`Plan`](super::Plan) or
/// the [`BackProjection`](super::BackProjection), and last any [`CircleMask`](super::volume::CircleMask).
///
/// ```
/// use std::ops::ControlFlow;
///
/// use cubelens::Device;
/// use cubelens::io::{Scan, SliceFolder};
/// use cubelens::tomography::{Geometry, Phantom, Pipeline, PipelineOptions};
///
/// # let folder = tempfile::tempdir()?;
/// # let (path, slices) = (folder.path().join("scan.npy"), folder.path().join("slices"));
/// # let sinogram = Phantom::shepp_logan(30.0).sinogram(&Geometry::half_turn(64, 100));
/// # cubelens::io::VolumeFile::save(&path, sinogram.view().insert_axis(ndarray::Axis(1)), "")?;
/// let options = PipelineOptions::default().remove_rings(true);
/// let mut pipeline = Pipeline::new(&Device::best()?, Scan::open(path)?, options)?;
/// pipeline.run(SliceFolder::create(&slices, "")?, |progress| {
///     println!("{} of {}", progress.written, progress.total);
///     ControlFlow::Continue(())
/// })?;
/// assert!(slices.join("slice_00000.tif").exists());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Pipeline {
    reader: Reader,
    stages: Stages,
    geometry: Geometry,
    /// Of a cone beam or laminography, before any binning.
    beam: Option<BeamGeometry>,
    is_half_acquisition: bool,
    slice_shape: (usize, usize),
    center: f64,
    found: Option<Center>,
    /// In degrees, on the frames as they are stored.
    tilt: Option<f64>,
    /// Of the scan's frames and its beam.
    findings: Vec<Warning>,
    /// The binned rows to make.
    runs: Vec<Range<usize>>,
}

impl Pipeline {
    /// Checks the scan and the options, finds the centre unless it is given, and allocates.
    ///
    /// Of raw counts it first reads a few rows of every frame, and leaves out blank projections and odd
    /// flats and darks; see [`warnings`](Self::warnings).
    pub fn new(device: &Device, scan: Scan, options: PipelineOptions) -> Result<Self> {
        let scan = cubelens_io::fix_shapes(scan);
        let options = options.completed(&scan)?;
        let examination = Examination::new(scan, None)?;
        // A browser cannot wait here, so there a weight must be given.
        #[cfg(not(target_family = "wasm"))]
        let options =
            pollster::block_on(examination.settle(device, options, None, &mut |_| Ok(())))?;
        Self::of_examined(
            device,
            &examination,
            options,
            None,
            Delivery::default(),
            &PlanCache::default(),
        )
    }

    /// The frames' width, the centre among their columns and the angles in use, before any binning.
    pub fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    /// That of the plan: binned, and for a half acquisition wide.
    fn planned_geometry(&self) -> Geometry {
        let Steps { binning, half_acquisition, .. } = &self.stages.steps;
        half_acquisition
            .as_ref()
            .map_or_else(|| binning.geometry(&self.geometry), |half| half.geometry().clone())
    }

    /// The centre in use, among the detector's columns.
    pub fn center(&self) -> f64 {
        self.center
    }

    /// The centre, if it was not given.
    pub fn found_center(&self) -> Option<Center> {
        self.found
    }

    /// The tilt that is corrected, in degrees.
    pub fn tilt(&self) -> Option<f64> {
        self.tilt
    }

    /// For each slice to be made, the first row of the detector that it is from. Of frames that are
    /// stored upside down, that counts from the last stored row.
    pub fn rows(&self) -> Vec<usize> {
        self.runs.iter().cloned().flatten().map(|row| row * self.reader.workload.bin[0]).collect()
    }

    /// Keeps only those [`rows`](Self::rows) that `keep` accepts, as for resuming.
    pub fn retain(&mut self, mut keep: impl FnMut(usize) -> bool) {
        let bin = self.reader.workload.bin[0];
        let kept: Vec<usize> =
            self.runs.drain(..).flatten().filter(|row| keep(row * bin)).collect();
        self.runs =
            kept.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len()).collect();
    }

    /// The slices, and the height and width of each.
    pub fn volume_shape(&self) -> [usize; 3] {
        let (height, width) = self.slice_shape;
        [self.runs.iter().map(Range::len).sum(), height, width]
    }

    /// The [bad pixels](super::Correction) of the rows so far.
    #[cfg(not(target_family = "wasm"))]
    pub fn repaired(&self) -> Result<u64> {
        self.stages.steps.correction.repaired()
    }

    /// Reconstructs all rows into `sink` and finishes it. Reading, transfers, kernels and writing
    /// overlap.
    ///
    /// `progress` is called often, also when nothing has changed. If it breaks, the result is
    /// [`Error::Stopped`].
    #[cfg(not(target_family = "wasm"))]
    pub fn run(
        &mut self,
        mut sink: impl cubelens_io::SliceSink,
        mut progress: impl FnMut(Progress) -> std::ops::ControlFlow<()>,
    ) -> Result<()> {
        let total = self.volume_shape()[0];
        let [_, height, width] = self.volume_shape();
        let mut forks: Vec<_> = (1..self.useful_writers()).map_while(|_| sink.fork()).collect();
        let others = forks.iter_mut().map(|fork| &mut **fork as &mut dyn cubelens_io::SliceSink);
        let writers = others.chain([&mut sink as _]).map(|sink| -> Box<slots::Write> {
            Box::new(move |rows, bytes| {
                let slices = ndarray::ArrayView3::from_shape(
                    (rows.len(), height, width),
                    bytemuck::cast_slice(bytes),
                );
                sink.write(rows, slices.expect("it is cut to size"))
            })
        });
        let outlet = threads::Outlet::Writers(writers.collect());
        self.stream(outlet, &mut |written| progress(Progress { written, total }))?;
        Ok(sink.finish()?)
    }

    /// With one writer, the cores would idle while a chunk's last slice is written.
    #[cfg(not(target_family = "wasm"))]
    fn useful_writers(&self) -> usize {
        self.reader.layout.ring.saturating_sub(2).max(1)
    }

    #[cfg(not(target_family = "wasm"))]
    fn stream(
        &mut self,
        outlet: threads::Outlet,
        progress: &mut dyn FnMut(usize) -> std::ops::ControlFlow<()>,
    ) -> Result<()> {
        let blocks = self.reader.workload.blocks(self.reader.layout, self.runs.clone());
        threads::run(&self.reader, &mut self.stages, blocks, outlet, progress)
    }

    /// All slices in one array, `(slices, height, width)`.
    #[cfg(not(target_family = "wasm"))]
    pub fn volume(&mut self) -> Result<Array3<f32>> {
        pollster::block_on(self.volume_async())
    }

    /// All slices in one array, `(slices, height, width)`.
    pub async fn volume_async(&mut self) -> Result<Array3<f32>> {
        let mut volume = reserve_volume(self.volume_shape())?;
        let gather = |_: &[usize], bytes: &[u8]| {
            volume.extend_from_slice(bytemuck::cast_slice(bytes));
            Ok(())
        };
        self.stream_async(gather).await?;
        Ok(Array3::from_shape_vec(self.volume_shape(), volume).expect("every slice was written"))
    }

    /// Hands `take` some rows at a time, with the bytes of their slices. The stages run in turn.
    #[doc(hidden)]
    pub async fn stream_async(
        &mut self,
        mut take: impl FnMut(&[usize], &[u8]) -> cubelens_io::Result<()> + Send,
    ) -> Result<()> {
        let mut spare_block = None;
        let mut spare_chunk = None;
        for block in self.reader.workload.blocks(self.reader.layout, self.runs.clone()) {
            let loaded = self.reader.read(block, spare_block).await?.upload()?;
            for rows in self.stages.take(&loaded)? {
                let chunk = self
                    .stages
                    .reconstruct(&loaded.block, rows, spare_chunk, &mut || Ok(()))?
                    .download()
                    .await?;
                spare_chunk = Some(chunk.write(&mut take)?);
            }
            spare_block = Some(loaded.samples);
        }
        Ok(())
    }

    /// The sinogram of the first of the [`rows`](Self::rows), binned and with all its corrections,
    /// as `(angles, columns)`.
    #[cfg(not(target_family = "wasm"))]
    pub fn sinogram(&mut self) -> Result<Array2<f32>> {
        pollster::block_on(self.sinogram_async())
    }

    /// The sinogram of the first of the [`rows`](Self::rows), binned and with all its corrections.
    pub async fn sinogram_async(&mut self) -> Result<Array2<f32>> {
        let first = self.runs.first().map(|run| run.start..run.start + 1);
        let mut spare = None;
        for block in self.reader.workload.sinogram_blocks(self.reader.layout, Vec::from_iter(first))
        {
            let loaded = self.reader.read(block, spare).await?.upload()?;
            if let Some(rows) = self.stages.take(&loaded)?.pop() {
                return self.stages.sinogram(&loaded.block, rows).await;
            }
            spare = Some(loaded.samples);
        }
        Err(Error::option("rows", "there are none"))
    }
}
