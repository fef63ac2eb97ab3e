//! Single slices of a scan, for trying one setting after another.

use std::ops::Range;

use cubelens_io::{Scan, keep_rows};
use ndarray::{Array2, Array3, Axis, Ix3};

use crate::tomography::calibrate::{Center, CenterOptions};
use crate::tomography::execute::{Executor, Planner, Product, Slicer, Source};
use crate::tomography::geometry::Beam;
use crate::tomography::options::Options;
use crate::tomography::plan::{
    Corrections, Draft, PipelineOptions, ReconPlan, ReconReport, Request, StorageOptions,
};
use crate::{Device, DeviceArray, Job, JobOptions, PlanCache, Result, Warning};

/// The corrected sinograms of the pair of rows that a slice is from.
struct Kept {
    /// All that they depend on: the corrections, the angles, and the binned row that was asked for.
    key: (Corrections, Vec<f64>, Range<usize>),
    on_host: Array3<f32>,
    on_device: DeviceArray<f32, Ix3>,
    warning: Option<Warning>,
}

/// Reconstructs one row of a scan at a time, to the same bits as a whole run. It keeps the scan's findings,
/// and the last corrected sinogram on the device, so another centre, method or filter costs no reading.
///
/// The `shard` and `memory` of the options are ignored, and for a slice their `rows`.
pub struct Preview {
    planner: Planner,
    kept: Option<Kept>,
    /// The scan with the stored rows of the last slice in memory, for when its corrections change.
    near: Option<(Range<usize>, Source)>,
    /// The last draft that a device had to finish, without its rows, and what that chose.
    chosen: Option<(Draft, Options)>,
    plans: PlanCache,
    warning: Option<Warning>,
}

fn of_row(row: usize, options: &PipelineOptions) -> PipelineOptions {
    PipelineOptions { rows: Some(row..row.saturating_add(1)), ..options.clone() }
}

impl Preview {
    /// Reads nothing yet.
    pub fn new(scan: Scan) -> Self {
        Self {
            planner: Planner::new(scan),
            kept: None,
            near: None,
            chosen: None,
            plans: PlanCache::new(2),
            warning: None,
        }
    }

    /// The scan that it shows.
    pub fn scan(&self) -> &Scan {
        &self.planner.source.scan
    }

    /// As [`find_center`](crate::tomography::find_center), with the warnings of that search.
    pub fn center(&mut self, options: &CenterOptions) -> Result<(Center, Vec<Warning>)> {
        self.planner.center(options)
    }

    fn request(&self, options: &PipelineOptions) -> Result<Request> {
        let options = PipelineOptions { shard: None, memory: None, ..options.clone() };
        self.planner.request(&options, &StorageOptions::default())
    }

    async fn draft(&mut self, device: &Device, options: &PipelineOptions) -> Result<Draft> {
        let job = Job::new(JobOptions::default()).with_device(device);
        self.planner.calibrated(&job, &self.request(options)?).await
    }

    /// The report and the warnings of a run with these options, as far as they need no device.
    pub fn examine(&mut self, options: &PipelineOptions) -> Result<(ReconReport, Vec<Warning>)> {
        let Draft(plan) = self.planner.draft(&self.request(options)?)?;
        Ok((plan.report(), plan.warnings))
    }

    /// The plan of a run with these options.
    pub async fn plan_async(
        &mut self,
        device: &Device,
        options: &PipelineOptions,
    ) -> Result<ReconPlan> {
        let mut draft = self.draft(device, options).await?;
        let mut key = draft.clone();
        (key.0.rows, key.0.settings.rows) = (0..0, None);
        if let Some((_, chosen)) = self.chosen.as_ref().filter(|(known, _)| *known == key) {
            draft.choose_method(chosen);
        }
        let plan = self
            .planner
            .finish(&Job::new(JobOptions::default()).with_device(device), draft)
            .await?;
        if plan.slices != key.0.slices {
            self.chosen = Some((key, plan.slices.clone()));
        }
        Ok(plan)
    }

    /// The warning of the latest slice's bad pixels, if it called for one.
    pub fn warning(&self) -> Option<&Warning> {
        self.warning.as_ref()
    }

    async fn sinograms(&mut self, device: &Device, plan: &ReconPlan) -> Result<&Kept> {
        let key = (plan.corrections.clone(), plan.geometry.radians().into(), plan.rows.clone());
        let is_it = |kept: &Kept| kept.key == key && kept.on_device.device().raw.is(&device.raw);
        let kept = match self.kept.take().filter(is_it) {
            Some(kept) => kept,
            None => {
                let stored = plan.stored_rows();
                self.near.take_if(|(rows, _)| *rows != stored);
                let (_, source) = self.near.get_or_insert_with(|| {
                    let mut source = self.planner.source.clone();
                    source.scan.projections =
                        keep_rows(&source.scan.projections, vec![stored.clone()]);
                    (stored, source)
                });
                let rows = [plan.rows.clone()];
                let mut executor =
                    Executor::new(device, source, plan, rows, Product::Sinograms, &self.plans)?;
                let on_host = executor.sinograms().await?;
                let (_, warning) = executor.bad_pixels().await?;
                Kept { key, on_device: device.upload(on_host.view())?, on_host, warning }
            }
        };
        Ok(self.kept.insert(kept))
    }

    /// The corrected line integrals of a row, `(angles, columns)`.
    pub async fn sinogram_async(
        &mut self,
        device: &Device,
        row: usize,
        options: &PipelineOptions,
    ) -> Result<Array2<f32>> {
        let Draft(plan) =
            self.draft(device, &PipelineOptions { rows: None, ..options.clone() }).await?;
        let plan = plan.of_detector_row(row)?;
        Ok(self
            .sinograms(device, &plan)
            .await?
            .on_host
            .index_axis(Axis(1), plan.rows.start % 2)
            .to_owned())
    }

    /// The slice of a row.
    #[cfg(not(target_family = "wasm"))]
    pub fn slice(
        &mut self,
        device: &Device,
        row: usize,
        options: &PipelineOptions,
    ) -> Result<Array2<f32>> {
        pollster::block_on(self.slice_async(device, row, options))
    }

    /// The slice of a row.
    pub async fn slice_async(
        &mut self,
        device: &Device,
        row: usize,
        options: &PipelineOptions,
    ) -> Result<Array2<f32>> {
        self.warning = None;
        let plan = self.plan_async(device, &of_row(row, options)).await?;
        let (_, [.., width, height]) = plan.region();
        if plan.geometry.beam != Beam::Parallel {
            let (source, rows) = (&self.planner.source, [plan.rows.clone()]);
            let mut executor =
                Executor::new(device, source, &plan, rows, Product::Floats, &self.plans)?;
            let mut values = Vec::new();
            let keep = |_: &[usize], bytes: &[u8]| {
                values = bytemuck::cast_slice(bytes).to_vec();
                Ok(())
            };
            executor.stream(keep, &mut |_| Ok(())).await?;
            self.warning = executor.bad_pixels().await?.1;
            return Ok(Array2::from_shape_vec((height, width), values).expect("it is one slice"));
        }
        let mut slicer = Slicer::new(device, &plan, &self.plans)?;
        let Kept { on_device, warning, .. } = self.sinograms(device, &plan).await?;
        let rows = on_device.dim().1;
        let mut slices = DeviceArray::unwritten(device, Ix3(rows, height, width))?;
        slicer.run(&on_device.buffer, rows, &mut slices.buffer, &mut || Ok(()))?;
        self.warning = warning.clone();
        Ok(slices.download_async().await?.index_axis_move(Axis(0), plan.rows.start % 2))
    }
}
