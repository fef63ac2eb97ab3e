//! Reconstructions whose volume stays in memory, on the host or on the device.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytemuck::Pod;
use cubelens_io::{self as io, SampleType, Samples, SamplesMut, Scan, Stack};
use ndarray::{Array, ArrayViewMut3, Ix3, IxDyn};

use crate::device::host_zeros;
use crate::tomography::execute::{Executor, Planner, Source};
use crate::tomography::output::Made;
use crate::tomography::output::run::{Needs, Run};
use crate::tomography::plan::{PipelineOptions, ReconOptions, ReconPlan, ReconReport, Shard};
use crate::{DeviceArray, Error, Job, Result, layout};

type Projections = DeviceArray<f32, Ix3>;

fn begin<'a>(job: &'a Job, scan: Scan, options: &'a ReconOptions) -> Result<Run<'a>> {
    if options.resume {
        return Err(Error::option("resume", "it needs an `output`"));
    }
    if options.dry_run {
        return Err(Error::option("dry-run", "it gives a plan, and no volume"));
    }
    Run::new(job, &mut Planner::new(scan), options, Needs::default())
}

/// Refuses a volume that cannot fit before the scan is examined, which may take long.
fn check_room(scan: &Scan, options: &ReconOptions) -> Result<()> {
    let PipelineOptions { rows, bin, plan, shard, .. } = &options.pipeline;
    let [_, height, width] = scan.projections.shape();
    if options.pipeline.grid.given().is_some() {
        return Ok(());
    }
    let rows = rows.as_ref().map_or(height, |rows| rows.len().min(height));
    let [.., across, down] = plan.roi.unwrap_or([0, 0, width, width]).map(|len| len.min(width));
    // A shard has at least one row, and a half acquisition is only wider.
    let least = [if shard.is_some() { 1 } else { rows }, down, across].map(|len| len / bin.max(&1));
    let steps = scan.steps.as_ref().filter(|_| shard.is_none()).map_or(1, Vec::len);
    let sample = (steps * options.storage.dtype.bytes()) as u64;
    let bytes = least.iter().fold(sample, |bytes, &len| bytes.saturating_mul(len as u64));
    cubelens_backends::check_host_room(bytes)
        .map_err(|error| Error::from(error).during(format!("a volume of {least:?}")))
}

fn to_array(run: &Run) -> Result<(Samples, ReconReport)> {
    fn fill<T: Pod + Send>(run: &Run) -> Result<(Array<T, IxDyn>, Made)> {
        let slices = run.start()?;
        let shape = run
            .plan
            .report_of(run.steps.clone(), run.rows.clone(), run.plan.acquisition.is_sinogram)
            .shape;
        let mut volume = host_zeros(IxDyn(&shape))?;
        let made = slices
            .stream_into(bytemuck::cast_slice_mut(volume.as_slice_mut().expect("it is new")))?;
        Ok((volume, made))
    }
    let (volume, made) = match run.plan.storage.dtype {
        SampleType::U8 => fill::<u8>(run).map(|(volume, made)| (volume.into(), made)),
        SampleType::U16 => fill::<u16>(run).map(|(volume, made)| (volume.into(), made)),
        _ => fill::<f32>(run).map(|(volume, made)| (volume.into(), made)),
    }?;
    Ok((volume, run.conclude_whole(&made)?))
}

/// As [`reconstruct`](super::reconstruct), into an array of the report's shape and the options' type.
///
/// ```
/// use cubelens::io::Scan;
/// use cubelens::tomography::{Geometry, Phantom, ReconOptions, reconstruct_to_array};
/// use cubelens::{Job, JobOptions};
///
/// let scan = Scan::from_samples("head", Phantom::shepp_logan(30.0).sinogram(&Geometry::half_turn(64, 100)))?;
/// let (slice, report) = reconstruct_to_array(&Job::new(JobOptions::default()), scan, &ReconOptions::default())?;
/// assert!(slice.shape() == [64, 64] && (report.center - 31.5).abs() < 0.1);
/// # Ok::<(), cubelens::Error>(())
/// ```
pub fn reconstruct_to_array(
    job: &Job,
    scan: Scan,
    options: &ReconOptions,
) -> Result<(Samples, ReconReport)> {
    check_room(&scan, options)?;
    to_array(&begin(job, scan, options)?)
}

/// Carries out a part of a plan that [`make_plan`](super::make_plan) has made for this scan, perhaps in
/// another process. It examines nothing, and reads only the rows that it needs.
pub fn reconstruct_planned(
    job: &Job,
    scan: Scan,
    plan: ReconPlan,
    shard: Option<Shard>,
) -> Result<(Samples, ReconReport)> {
    let options = ReconOptions {
        pipeline: PipelineOptions { shard, ..Default::default() },
        ..Default::default()
    };
    to_array(&Run::of_plan(job, Source::new(scan), plan, &options, Needs::default())?)
}

/// Projections on a device, of which the host reads only what it looks at.
struct Resident(Arc<Projections>);

impl Stack for Resident {
    fn path(&self) -> &Path {
        Path::new("the scan")
    }

    fn shape(&self) -> [usize; 3] {
        self.0.dim().into()
    }

    fn sample_type(&self) -> SampleType {
        SampleType::F32
    }

    fn read(&self, frames: Range<usize>, rows: Range<usize>, target: SamplesMut) -> io::Result<()> {
        let shape = (frames.len(), rows.len(), self.0.dim().2);
        let target = match target {
            SamplesMut::F32(values) => ArrayViewMut3::from_shape(shape, values).ok(),
            _ => None,
        };
        let target =
            target.ok_or_else(|| io::Error::new(self.path(), "the buffer does not suit it"))?;
        let (count, height, width) = self.0.dim();
        let read = || match frames.len() {
            // Rows that lie together need no launch, and so wait for none.
            1 => {
                let first = frames.start * height;
                let lines = self.0.reshaped((count * height, width))?;
                let part = lines.view(first + rows.start..first + rows.end)?;
                part.reshaped(shape)?.download_into(target)
            }
            _ => layout::crop(&self.0, &[frames, rows, 0..width])?.download_into(target),
        };
        read().map_err(|error| io::Error::new(self.path(), error))
    }
}

/// The scan of `(angles, rows, columns)` on a device, for [`reconstruct_on_device`].
pub fn scan_on_device(projections: &Arc<Projections>) -> Scan {
    Scan::new(Arc::new(Resident(projections.clone())))
}

/// As [`reconstruct`](super::reconstruct), from the job's device to floats on it. `scan` is that of
/// [`scan_on_device`] for the same projections, with any flat, angles and choice.
///
/// A few rows go to the host, to be examined. Line integrals with a centre and angles skip that,
/// and so cost little more than the method itself. The volumes of a time series follow each other along the
/// first axis.
pub fn reconstruct_on_device(
    job: &Job,
    projections: &Projections,
    scan: Scan,
    options: &ReconOptions,
) -> Result<(DeviceArray<f32, Ix3>, ReconReport)> {
    let device = job.device()?;
    let [_, height, width] = scan.projections.shape();
    let (_, stored) = scan.projection_numbers();
    projections.check(
        "the scan",
        device,
        &[stored, height, projections.dim().2.max(scan.first_column() + width)],
    )?;
    if scan.projections.sample_type() != SampleType::F32 || scan.is_flipped_up_down {
        return Err(Error::Input("the scan is not that of the projections on the device".into()));
    }
    let run = begin(job, scan, options)?;
    let (depth, mut made) = (run.rows.len(), Made::default());
    let mut of_step = |plan: &ReconPlan| -> Result<_> {
        let mut progress = |done| job.progress("slices", made.written + done, run.own().len());
        let rows = run.rows.clone();
        let (volume, (bad_pixels, warning)) = Executor::run_on_device(
            projections,
            &run.source,
            plan,
            rows,
            job.plans(),
            &mut progress,
        )?;
        (made.written, made.bad_pixels) = (made.written + depth, made.bad_pixels + bad_pixels);
        made.warnings.extend(warning.filter(|_| made.warnings.is_empty()));
        Ok(volume)
    };
    if run.plan.step_count().is_none() {
        return Ok((of_step(&run.plan)?, run.conclude_whole(&made)?));
    }
    let (_, [.., width, height]) = run.plan.region();
    let mut series = DeviceArray::unwritten(device, Ix3(run.own().len(), height, width))?;
    for (done, step) in run.steps.clone().enumerate() {
        let volume = of_step(&run.plan.of_step(step)?)?;
        let target = (&mut series.buffer, done * volume.len());
        crate::device::copy(device, (&volume.buffer, 0), target, volume.len())?;
    }
    Ok((series, run.conclude_whole(&made)?))
}
