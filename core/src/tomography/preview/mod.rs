//! Slices and cuts of a scan or a stored volume, for trying one setting after another and for viewers.

mod cuts;
mod overview;
#[cfg(not(target_family = "wasm"))]
mod stored;

use std::ops::Range;

use cubelens_io::{Scan, VolumeInfo, keep_rows};
use ndarray::{Array2, Array3, Axis, Ix3};

#[cfg(not(target_family = "wasm"))]
pub use stored::VolumePreview;

use crate::tomography::calibrate::{Center, CenterOptions};
use crate::tomography::execute::{BadPixels, Executor, Planner, Product, Slicer, Source};
use crate::tomography::geometry::Beam;
use crate::tomography::iterative::paced;
use crate::tomography::options::Options;
use crate::tomography::plan::{
    Corrections, Draft, PipelineOptions, ReconPlan, ReconReport, StorageOptions,
};
use crate::{Device, DeviceArray, Error, Job, PlanCache, Result, Warning};

/// The longest axis of the small copy of a volume.
const OVERVIEW_SIDE: usize = 256;

fn check_cut(shape: [usize; 3], axis: usize, place: usize) -> Result<()> {
    match shape.get(axis) {
        None => Err(Error::option("axis", format!("{axis} is not 0, 1 or 2"))),
        Some(&len) if place >= len => Err(Error::option(
            ["z", "y", "x"][axis],
            format!("{place} is not from 0 to {}", len - 1),
        )),
        Some(_) => Ok(()),
    }
}

/// What a reconstruction would do, as far as that is known before any slice is made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Examined {
    /// Its centre and its corrections. An iterative method's choices may still be open.
    pub report: ReconReport,
    /// What is doubtful about the scan and the options.
    pub warnings: Vec<Warning>,
    /// The shape of its volume, with the steps and the size of a voxel.
    pub volume: VolumeInfo,
    /// How many rows a slice can be asked for: those of the detector, or the slices of a grid of voxels.
    pub rows: usize,
}

/// The corrected sinograms of the pair of rows that a slice is from.
struct Kept {
    /// All that they depend on: the corrections, the angles, the views, and the binned row that was asked for.
    key: (Corrections, Vec<f64>, [Range<usize>; 2]),
    on_host: Array3<f32>,
    on_device: DeviceArray<f32, Ix3>,
    bad_pixels: BadPixels,
}

/// Reconstructs one row of a scan at a time, to the same bits as a whole run. It keeps the scan's findings,
/// and the last corrected sinogram on the device, so another centre, method or filter costs no reading.
///
/// The `shard` of the options is ignored, and for a slice their `rows`.
pub struct Preview {
    planner: Planner,
    kept: Option<Kept>,
    /// The scan with the stored rows of the last slice in memory, for when its corrections change.
    near: Option<(Range<usize>, Source)>,
    /// The last draft that a device had to finish, without its rows, and what that chose.
    chosen: Option<(Draft, Options)>,
    held: Option<cuts::Held>,
    plans: PlanCache,
    bad_pixels: BadPixels,
    /// The step of a time series that is shown.
    pub step: usize,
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
            held: None,
            plans: PlanCache::new(2),
            bad_pixels: (0, None),
            step: 0,
        }
    }

    /// For a viewer: where many rows are compressed together and a quarter of the free memory holds the scan, each frame
    /// is decoded only once.
    pub fn keeping_frames(mut scan: Scan) -> Self {
        let frames = &mut scan.projections;
        let (shape, size) = (frames.shape(), frames.sample_type().bytes() as u64);
        let bytes = shape.iter().fold(size, |bytes, &len| bytes.saturating_mul(len as u64));
        if frames.grain()[1] > 1
            && cubelens_backends::host_room().is_some_and(|room| bytes < room / 4)
        {
            *frames = keep_rows(frames, std::iter::once(0..shape[1]).collect());
        }
        Self::new(scan)
    }

    /// The scan that it shows.
    pub fn scan(&self) -> &Scan {
        &self.planner.source.scan
    }

    /// As [`find_center`](crate::tomography::find_center), with the warnings of that search.
    pub fn center(&mut self, options: &CenterOptions) -> Result<(Center, Vec<Warning>)> {
        self.planner.center(options)
    }

    async fn draft(&mut self, job: &Job, options: &PipelineOptions) -> Result<Draft> {
        let options = PipelineOptions { shard: None, ..options.clone() };
        let request = self.planner.request(&options, &StorageOptions::default())?;
        self.planner.calibrated(job, &request).await
    }

    /// What a run with these options would correct and make.
    pub async fn examine_async(
        &mut self,
        job: &Job,
        options: &PipelineOptions,
    ) -> Result<Examined> {
        let Draft(plan) = self.draft(job, options).await?;
        let rows = plan.geometry.grid.map_or(plan.acquisition.shape[1], |grid| grid.shape[0]);
        Ok(Examined {
            report: plan.report(),
            volume: plan.volume_info(),
            rows,
            warnings: plan.warnings,
        })
    }

    /// The plan of a run with these options, for the step that is shown.
    pub async fn plan_async(&mut self, job: &Job, options: &PipelineOptions) -> Result<ReconPlan> {
        let mut draft = self.draft(job, options).await?;
        let mut key = draft.clone();
        (key.0.rows, key.0.settings.rows) = (0..0, None);
        if let Some((_, chosen)) = self.chosen.as_ref().filter(|(known, _)| *known == key) {
            draft.choose_method(chosen);
        }
        let plan = self.planner.finish(job, draft).await?;
        if plan.slices != key.0.slices {
            self.chosen = Some((key, plan.slices.clone()));
        }
        plan.of_step(self.step)
    }

    /// The number of samples that were replaced from their neighbours for the latest slice or cut, and a warning if they
    /// were many or saturated.
    pub fn bad_pixels(&self) -> &(u64, Option<Warning>) {
        &self.bad_pixels
    }

    async fn sinograms(&mut self, device: &Device, plan: &ReconPlan) -> Result<&Kept> {
        let part = [plan.views()?, plan.rows.clone()];
        let key = (plan.corrections.clone(), plan.geometry.radians().into(), part);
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
                let bad_pixels = executor.bad_pixels().await?;
                Kept { key, on_device: device.upload(on_host.view())?, on_host, bad_pixels }
            }
        };
        Ok(self.kept.insert(kept))
    }

    /// The corrected line integrals of a row, `(angles, columns)`.
    pub async fn sinogram_async(
        &mut self,
        job: &Job,
        row: usize,
        options: &PipelineOptions,
    ) -> Result<Array2<f32>> {
        let Draft(plan) =
            self.draft(job, &PipelineOptions { rows: None, ..options.clone() }).await?;
        let plan = plan.of_step(self.step)?.of_detector_row(row)?;
        let kept = self.sinograms(job.device_async().await?, &plan).await?;
        Ok(kept.on_host.index_axis(Axis(1), plan.rows.start % 2).to_owned())
    }

    /// The slice of a row.
    #[cfg(not(target_family = "wasm"))]
    pub fn slice(
        &mut self,
        job: &Job,
        row: usize,
        options: &PipelineOptions,
    ) -> Result<Array2<f32>> {
        pollster::block_on(self.slice_async(job, row, options))
    }

    /// The slice of a row.
    pub async fn slice_async(
        &mut self,
        job: &Job,
        row: usize,
        options: &PipelineOptions,
    ) -> Result<Array2<f32>> {
        let plan = self.plan_async(job, &of_row(row, options)).await?;
        let (device, (_, [.., width, height])) = (job.device_async().await?, plan.region());
        if plan.geometry.beam != Beam::Parallel {
            let mut values = Array2::zeros((height, width));
            return self.make(job, &plan, |_, slice| values.assign(&slice)).await.map(|()| values);
        }
        let mut slicer = Slicer::new(device, &plan, &self.plans)?;
        let Kept { on_device, bad_pixels, .. } = self.sinograms(device, &plan).await?;
        let rows = on_device.dim().1;
        let mut slices = DeviceArray::unwritten(device, Ix3(rows, height, width))?;
        let mut report = cuts::reporter(job, &plan);
        let mut checkpoint = paced(device, || report(0));
        slicer.run(&on_device.buffer, rows, &mut slices.buffer, &mut checkpoint)?;
        self.bad_pixels = bad_pixels.clone();
        let own = plan.rows.start % 2;
        Ok(slices.view(own..own + 1)?.download_async().await?.index_axis_move(Axis(0), 0))
    }
}
