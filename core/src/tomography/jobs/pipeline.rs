//! A whole scan, from its source to a sink, within a bounded memory.

use cubelens_io::Scan;
use ndarray::Array3;

use crate::tomography::execute::{Executor, Planner, Product, Source};
use crate::tomography::plan::{PipelineOptions, Place, ReconPlan, StorageOptions};
use crate::{Device, Job, JobOptions, PlanCache, Result, Warning};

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
/// It runs the steps of [`correct`](crate::tomography::correct) in their order, then the [`Plan`](crate::tomography::Plan) or
/// the [`BackProjection`](crate::tomography::BackProjection), and last any [`CircleMask`](crate::tomography::volume::CircleMask).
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
/// let options = PipelineOptions { remove_rings: Some(true), ..Default::default() };
/// let mut pipeline = Pipeline::new(&Device::best()?, Scan::open(path)?, options)?;
/// pipeline.run(SliceFolder::create(&slices, "")?, |progress| {
///     println!("{} of {}", progress.written, progress.total);
///     ControlFlow::Continue(())
/// })?;
/// assert!(slices.join("slice_00000.tif").exists());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Pipeline {
    plan: ReconPlan,
    executor: Executor,
}

impl Pipeline {
    /// Examines the scan, makes its [plan](ReconPlan), and allocates.
    #[cfg(not(target_family = "wasm"))]
    pub fn new(device: &Device, scan: Scan, options: PipelineOptions) -> Result<Self> {
        pollster::block_on(Self::new_async(device, scan, options))
    }

    /// Examines the scan, makes its [plan](ReconPlan), and allocates.
    pub async fn new_async(device: &Device, scan: Scan, options: PipelineOptions) -> Result<Self> {
        let mut planner = Planner::new(scan);
        let job = Job::new(JobOptions::default()).with_device(device);
        let request = planner.request(&options, &StorageOptions::default())?;
        let draft = planner.calibrated(&job, &request).await?;
        let plan = planner.finish(&job, draft).await?;
        Self::of_source(device, planner.source, plan)
    }

    /// Carries out a plan that was made for this scan. Its slices are floats, whatever the plan would store.
    pub fn with_plan(device: &Device, scan: Scan, plan: ReconPlan) -> Result<Self> {
        Self::of_source(device, Source::new(scan), plan)
    }

    fn of_source(device: &Device, source: Source, plan: ReconPlan) -> Result<Self> {
        if let Some(count @ 2..) = plan.step_count() {
            let problem = format!(
                "it is a series of {count} volumes, but only one is made here; choose its `projections`"
            );
            return Err(crate::Error::Input(problem));
        }
        let plan = plan.of_step(0)?;
        let rows = Place::of(plan.settings.shard)?.share(plan.rows.clone());
        let executor =
            Executor::new(device, &source, &plan, [rows], Product::Floats, &PlanCache::default())?;
        Ok(Self { plan, executor })
    }

    /// All that it has found and decided.
    pub fn plan(&self) -> &ReconPlan {
        &self.plan
    }

    /// The centre in use, among the detector's columns.
    pub fn center(&self) -> f64 {
        self.plan.report().center
    }

    /// What is doubtful about the scan and the plan. Only [`bad_pixels_async`](Self::bad_pixels_async) has more.
    pub fn warnings(&self) -> Vec<Warning> {
        self.plan.warnings.clone()
    }

    /// For each slice to be made, the first row of the detector that it is from. If the frames are stored
    /// upside down, that counts from the last stored row.
    pub fn rows(&self) -> Vec<usize> {
        self.executor.rows()
    }

    /// Keeps only those [`rows`](Self::rows) that `keep` accepts, as for resuming.
    pub fn retain(&mut self, keep: impl FnMut(usize) -> bool) {
        self.executor.retain(keep);
    }

    /// The slices, and the height and width of each.
    pub fn volume_shape(&self) -> [usize; 3] {
        let (_, [.., width, height]) = self.plan.region();
        [self.rows().len(), height, width]
    }

    /// After a run, gives the number of samples that were replaced from their neighbours, and a warning if
    /// they were many or saturated.
    #[cfg(not(target_family = "wasm"))]
    pub fn bad_pixels(&self) -> Result<(u64, Option<Warning>)> {
        pollster::block_on(self.bad_pixels_async())
    }

    /// After a run, gives the number of samples that were replaced from their neighbours, and a warning if
    /// they were many or saturated.
    pub async fn bad_pixels_async(&self) -> Result<(u64, Option<Warning>)> {
        self.executor.bad_pixels().await
    }

    /// Reconstructs all rows into `sink` and finishes it. Reading, transfers, kernels and writing
    /// overlap.
    ///
    /// `progress` is called often, also when nothing has changed. If it breaks, the result is
    /// [`Error::Stopped`](crate::Error::Stopped).
    #[cfg(not(target_family = "wasm"))]
    pub fn run(
        &mut self,
        mut sink: impl cubelens_io::SliceSink,
        mut progress: impl FnMut(Progress) -> std::ops::ControlFlow<()>,
    ) -> Result<()> {
        use crate::tomography::execute::{Outlet, Write};

        let [total, height, width] = self.volume_shape();
        let mut forks =
            Vec::from_iter((1..self.executor.useful_writers()).map_while(|_| sink.fork()));
        let others = forks.iter_mut().map(|fork| &mut **fork as &mut dyn cubelens_io::SliceSink);
        let writers = others.chain([&mut sink as _]).map(|sink| -> Box<Write> {
            Box::new(move |rows, bytes| {
                let slices = ndarray::ArrayView3::from_shape(
                    (rows.len(), height, width),
                    bytemuck::cast_slice(bytes),
                );
                sink.write(rows, slices.expect("it is cut to size"))
            })
        });
        let mut report = |written| {
            progress(Progress { written, total }).continue_value().ok_or(crate::Error::Stopped)
        };
        self.executor.run(Outlet::Writers(writers.collect()), &mut report)?;
        Ok(sink.finish()?)
    }

    /// All slices in one array, `(slices, height, width)`.
    #[cfg(not(target_family = "wasm"))]
    pub fn volume(&mut self) -> Result<Array3<f32>> {
        pollster::block_on(self.volume_async())
    }

    /// All slices in one array, `(slices, height, width)`.
    pub async fn volume_async(&mut self) -> Result<Array3<f32>> {
        let mut volume = crate::device::host_zeros(ndarray::Dim(self.volume_shape()))?;
        let mut rest: &mut [u8] =
            bytemuck::cast_slice_mut::<f32, _>(volume.as_slice_mut().expect("it is new"));
        let gather = |_: &[usize], bytes: &[u8]| {
            rest.split_off_mut(..bytes.len())
                .expect("there is room for each slice")
                .copy_from_slice(bytes);
            Ok(())
        };
        self.executor.stream(gather, &mut |_| Ok(())).await?;
        Ok(volume)
    }
}
