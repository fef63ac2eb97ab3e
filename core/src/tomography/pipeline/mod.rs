//! A whole scan, from its source to a sink, within a bounded memory.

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
#[cfg(not(target_family = "wasm"))]
mod record;
mod references;
#[cfg(not(target_family = "wasm"))]
mod run;
mod sample;
mod shard;
mod slots;
#[cfg(not(target_family = "wasm"))]
mod source;
mod stages;
#[cfg(not(target_family = "wasm"))]
mod storage;
#[cfg(not(target_family = "wasm"))]
mod threads;
#[cfg(not(target_family = "wasm"))]
mod trials;
mod upright;
#[cfg(not(target_family = "wasm"))]
mod zarr;

use std::ops::Range;

use cubelens_backends::Bytes;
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
#[cfg(not(target_family = "wasm"))]
pub use source::{Angles, Reference, SourceOptions, open_scan};
#[cfg(not(target_family = "wasm"))]
pub use storage::StorageOptions;
#[cfg(not(target_family = "wasm"))]
pub use trials::{TrialOptions, examine_center, write_trials};

use super::correct::{
    Binning, Correction, DoseNormalization, HalfAcquisition, Paganin, RingRemoval, TiltCorrection,
    ZingerRemoval, parts,
};
use super::volume::CircleMask;
use super::{Center, Geometry, Plan};
use crate::{Device, Error, PlanCache, Result, Warning};
use layout::{Delivery, Layout, Needs, Workload};
use references::References;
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
/// It runs the steps of [`correct`](super::correct) in their order, then the [`Plan`], and last any
/// [`CircleMask`].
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

    /// `found` is the axis, if it has been searched for already.
    fn of_examined(
        device: &Device,
        examination: &Examination,
        options: PipelineOptions,
        found: Option<Center>,
        delivery: Delivery,
        plans: &PlanCache,
    ) -> Result<Self> {
        let options = options.completed(&examination.scan)?;
        let scan = upright::scan(examination.scan.clone());
        let [angles, height, columns] = scan.projections.shape();
        let is_half = examination.is_half_acquisition(options.half_acquisition);
        let mut findings = examination.warnings.clone();
        let found = match found {
            None if options.center.is_none() || options.tilt == Some(Tilt::Auto) => {
                let (alignment, of_angles) =
                    examination.align(is_half, options.center.is_none())?;
                findings.extend(of_angles);
                Some(alignment.center)
            }
            known => known,
        };
        let center =
            options.center.or(found.map(|found| found.column)).expect("it is given or found");
        let geometry =
            Geometry::from_degrees(columns, upright::degrees(&scan, examination.degrees(is_half)))
                .with_center(center - scan.first_column() as f64);
        let tilt_degrees = options.tilt.map(|tilt| match tilt {
            Tilt::Auto => found.and_then(|found| found.tilt).unwrap_or(0.0),
            Tilt::Degrees(degrees) => degrees,
        });

        let references = References::new(&scan, options.flat_method, options.remove_zingers)?;
        let correction = Correction::new(device)?.saturation(examination.ceiling);
        let zingers = options.remove_zingers.then(|| ZingerRemoval::of_integrals(device));
        let dose =
            || DoseNormalization::new(device, examination.sinogram(options.flat_method)?.view());
        let dose = options.normalize_dose.then(dose).transpose()?;
        let tilt = |degrees| {
            TiltCorrection::new(
                device,
                (height, columns),
                geometry.center(),
                upright::tilt(&scan, degrees),
            )
        };
        let tilt = tilt_degrees.filter(|&degrees| degrees != 0.0).map(tilt).transpose()?;
        let binning = Binning::new(device, options.bin)?.average_light(scan.flat.is_some());
        let bin = binning.block(height, columns)?;
        let run = binned_rows(&scan, &options, bin[0])?;
        let propagation = options.propagation()?;
        let margin = propagation
            .map(|known| Paganin::margins([height / bin[0], columns / bin[1]], known))
            .transpose()?;
        let rings =
            || RingRemoval::new(device, &binning.geometry(&geometry), options.rings.clone());
        let rings = options.remove_rings.then(rings).transpose()?;
        findings.extend(options.rings.warning(columns / bin[1]).filter(|_| options.remove_rings));
        let binned = binning.geometry(&geometry);
        let half_acquisition =
            is_half.then(|| HalfAcquisition::new(device, &binned)).transpose()?;
        let planned = half_acquisition.as_ref().map_or(&binned, HalfAcquisition::geometry);
        let side = if is_half { parts::side(columns, geometry.center()) } else { columns };
        let plan_options = options.plan.binned(options.bin, side, planned.columns())?;
        let region = plan_options.roi.unwrap_or([0, 0, planned.columns(), planned.columns()]);
        let mut plan = Plan::lent(plans, device, planned.clone(), plan_options)?;
        let circle = |ratio| CircleMask::for_region(device, planned.columns(), region, ratio);
        let circle = options.circle.map(circle).transpose()?;

        let workload = Workload {
            raw: [angles, height, columns],
            sample_bytes: scan.projections.sample_type().bytes(),
            grain: scan.projections.grain(),
            bin,
            margin,
            halo: (usize::from(zingers.is_some())
                + tilt.as_ref().map_or(0, TiltCorrection::margin))
            .div_ceil(bin[0]),
            fields: references.count(),
            piece_bytes: references.piece_bytes(),
            removes_rings: rings.is_some(),
            widened: if is_half { planned.columns() } else { 0 },
            slice_pixels: plan.slice_shape().0 * plan.slice_shape().1,
            pair_bytes: plan.pair_bytes(),
            delivery,
            is_iterative: options.plan.method.is_iterative(),
            is_gpu: !device.is_cpu(),
        };
        let name = plan.description();
        let layout = lay_out(device, &workload, workload.paired(&run).len(), options.memory)
            .map_err(|error| error.during(&name))?;
        let paganin = |known| {
            let size = [layout.slab_rows().min(workload.height()), workload.columns()];
            Paganin::for_slab(device, size, workload.height(), known)
        };
        let stages = || {
            let paganin = propagation.map(paganin).transpose()?;
            let steps = Steps {
                correction,
                zingers,
                dose,
                tilt,
                binning,
                paganin,
                rings,
                half_acquisition,
                plan,
                circle,
                window: None,
            };
            Stages::new(device, &workload, layout, steps, &examination.progress())
        };
        let stages = stages().map_err(|error| error.during(&name))?;
        let runs = Vec::from_iter(Some(run).filter(|rows| !rows.is_empty()));
        Ok(Self {
            reader: Reader { device: device.clone(), scan, references, workload, layout },
            stages,
            geometry,
            center,
            found: found.filter(|_| options.center.is_none()),
            tilt: tilt_degrees,
            findings,
            runs,
        })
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
        let (height, width) = self.stages.steps.plan.slice_shape();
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
        self.stream(writers.collect(), &mut |written| progress(Progress { written, total }))?;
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
        writers: Vec<Box<slots::Write>>,
        progress: &mut dyn FnMut(usize) -> std::ops::ControlFlow<()>,
    ) -> Result<()> {
        let blocks = self.reader.workload.blocks(self.reader.layout, self.runs.clone());
        threads::run(&self.reader, &mut self.stages, blocks, writers, progress)
    }

    /// All slices in one array, `(slices, height, width)`.
    #[cfg(not(target_family = "wasm"))]
    pub fn volume(&mut self) -> Result<Array3<f32>> {
        pollster::block_on(self.volume_async())
    }

    /// All slices in one array, `(slices, height, width)`.
    pub async fn volume_async(&mut self) -> Result<Array3<f32>> {
        let mut volume = reserve_volume(self.volume_shape())?;
        let mut gather = |_: &[usize], bytes: &[u8]| {
            volume.extend_from_slice(bytemuck::cast_slice(bytes));
            Ok(())
        };
        let mut spare_block = None;
        let mut spare_chunk = None;
        for block in self.reader.workload.blocks(self.reader.layout, self.runs.clone()) {
            let loaded = self.reader.read(block, spare_block).await?.upload()?;
            for rows in self.stages.take(&loaded)? {
                let chunk =
                    self.stages.reconstruct(&loaded.block, rows, spare_chunk)?.download().await?;
                spare_chunk = Some(chunk.write(&mut gather)?);
            }
            spare_block = Some(loaded.samples);
        }
        Ok(Array3::from_shape_vec(self.volume_shape(), volume).expect("every slice was written"))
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
        for block in self.reader.workload.blocks(self.reader.layout, Vec::from_iter(first)) {
            let loaded = self.reader.read(block, spare).await?.upload()?;
            if let Some(rows) = self.stages.take(&loaded)?.pop() {
                return self.stages.sinogram(&loaded.block, rows).await;
            }
            spare = Some(loaded.samples);
        }
        Err(Error::option("rows", "there are none"))
    }
}

/// This shard's part of the bins that the rows touch.
fn binned_rows(scan: &Scan, options: &PipelineOptions, bin: usize) -> Result<Range<usize>> {
    let height = scan.projections.shape()[1];
    let rows = options.rows.clone().unwrap_or(0..height);
    let rows = upright::rows(scan, rows);
    let (first, end) = (rows.start / bin, rows.end.div_ceil(bin).min(height / bin));
    if first >= end {
        return Err(Error::option(
            "rows",
            format!("{rows:?} lies past the last whole bin of {bin} rows"),
        ));
    }
    Ok(shard::Place::of(options.shard)?.share(first..end))
}

fn lay_out(
    device: &Device,
    workload: &Workload,
    rows: usize,
    memory: Option<u64>,
) -> Result<Layout> {
    let least = workload.needs(&Layout::LEAST);
    let free = device.raw.free_memory();
    let total = |needs: &Needs| needs.device.saturating_add(needs.host);
    device.raw.check_room(&[least.largest])?;
    if least.device > free {
        let needed = Bytes(least.device);
        let free = Bytes(free);
        return Err(Error::Limit(format!(
            "{needed} of memory are needed, but the device has {free} free"
        )));
    }
    if let Some(given) = memory.filter(|&bytes| bytes < total(&least)) {
        let problem = format!(
            "{} is less than the {} that two slices need",
            Bytes(given),
            Bytes(total(&least))
        );
        return Err(Error::option("memory", problem));
    }
    // The host holds the device's buffers too, unless that is a real GPU.
    let is_separate = device.info().is_hardware_gpu();
    let on_host = |needs: &Needs| if is_separate { needs.host } else { total(needs) };
    cubelens_backends::check_host_room(on_host(&least))?;
    let host_room =
        cubelens_backends::host_room().map_or(u64::MAX, |room| on_host(&least).max(room / 2));
    let memory =
        memory.unwrap_or(if workload.is_gpu { u64::MAX } else { total(&least).max(free / 2) });
    Ok(workload.lay_out(rows, |needs, share| {
        let fits = |needed: u64, least: u64, room: u64| {
            (needed - least) as f64 <= share * (room - least) as f64
        };
        needs.largest <= device.limits().buffer_bytes
            && fits(needs.device, least.device, free)
            && fits(total(needs), total(&least), memory)
            && fits(on_host(needs), on_host(&least), host_room)
    }))
}
