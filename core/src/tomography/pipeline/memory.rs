//! Reconstructions whose volume stays in memory, on the host or on the device.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytemuck::Pod;
use cubelens_io::{self as io, SampleType, Samples, SamplesMut, Scan, Stack};
use ndarray::{Array, ArrayViewMut3, Ix3, IxDyn};

use super::diagnosis::{of_gap, of_offset_axis};
use super::run::{Needs, Run, Subject};
use super::slots::Staged;
use super::{PipelineOptions, ReconOptions, ReconReport, diagnose};
use crate::device::{copy, host_zeros};
use crate::tomography::iterate::paced;
use crate::tomography::{Correction, Geometry, Options, Plan};
use crate::{DeviceArray, Error, Job, Result, layout};

type Projections = DeviceArray<f32, Ix3>;

fn begin<'a>(job: &'a Job, scan: Scan, options: &ReconOptions) -> Result<Run<'a>> {
    if options.resume {
        return Err(Error::option("resume", "it needs an `output`"));
    }
    Run::new(job, &mut Subject::new(scan), options, Needs::default())
}

/// Refuses a volume that cannot fit before the scan is examined, which may take long.
fn check_room(scan: &Scan, options: &ReconOptions) -> Result<()> {
    let PipelineOptions { rows, bin, plan, shard, .. } = &options.pipeline;
    let [_, height, width] = scan.projections.shape();
    let rows = rows.as_ref().map_or(height, |rows| rows.len().min(height));
    let [.., across, down] = plan.roi.unwrap_or([0, 0, width, width]).map(|len| len.min(width));
    // A shard has at least one row, and a half acquisition is only wider.
    let least = [if shard.is_some() { 1 } else { rows }, down, across].map(|len| len / bin.max(&1));
    let sample = options.storage.dtype.bytes() as u64;
    let bytes = least.iter().fold(sample, |bytes, &len| bytes.saturating_mul(len as u64));
    cubelens_backends::check_host_room(bytes)
        .map_err(|error| Error::from(error).during(format!("a volume of {least:?}")))
}

fn whole_report(run: &Run) -> Result<ReconReport> {
    run.report(0..run.rows.len(), run.volume.is_lone_slice)
}

/// All of [`reconstruct`](super::reconstruct) that comes before the first slice. It gives the warnings,
/// and a report of the shape, the centre and whatever else is chosen for the whole scan.
pub fn rehearse(job: &Job, scan: Scan, options: &ReconOptions) -> Result<ReconReport> {
    Ok(ReconReport { written: 0, ..whole_report(&begin(job, scan, options)?)? })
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
    fn fill<T: Pod + Send>(job: &Job, run: &mut Run) -> Result<Array<T, IxDyn>> {
        let mut volume = host_zeros(IxDyn(
            &run.volume.shape[usize::from(run.volume.is_lone_slice && run.rows.len() == 1)..],
        ))?;
        let values = volume.as_slice_mut().expect("it is new");
        job.warn_of(run.stream_into(bytemuck::cast_slice_mut(values))?)?;
        Ok(volume)
    }
    check_room(&scan, options)?;
    let mut run = begin(job, scan, options)?;
    let volume = match options.storage.dtype {
        SampleType::U8 => fill::<u8>(job, &mut run)?.into(),
        SampleType::U16 => fill::<u16>(job, &mut run)?.into(),
        _ => fill::<f32>(job, &mut run)?.into(),
    };
    Ok((volume, whole_report(&run)?))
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
/// A few rows go to the host, to be examined. Line integrals with a centre and no correction skip that,
/// and so cost little more than a [`Plan`]'s run, but their tilt is not looked for.
pub fn reconstruct_on_device(
    job: &Job,
    projections: &Projections,
    scan: Scan,
    options: &ReconOptions,
) -> Result<(DeviceArray<f32, Ix3>, ReconReport)> {
    let device = job.device()?;
    let [count, height, width] = scan.projections.shape();
    let (_, stored) = scan.projection_numbers();
    projections.check(
        "the scan",
        device,
        &[stored, height, projections.dim().2.max(scan.first_column() + width)],
    )?;
    if scan.projections.sample_type() != SampleType::F32 || scan.is_flipped_up_down {
        return Err(Error::Input("the scan is not that of the projections on the device".into()));
    }
    let PipelineOptions { center, plan, .. } = options.pipeline.clone();
    let plain = PipelineOptions { center, plan, ..PipelineOptions::default() };
    let is_whole = projections.dim() == (count, height, width) && count == stored;
    let is_bare = scan.flat.is_none()
        && !scan.is_flipped_left_right
        && !scan.is_half_acquisition
        && scan.cone.is_none()
        && scan.lamino_angle.is_none();
    if center.is_some()
        && plain.plan.is_settled()
        && is_whole
        && is_bare
        && *options == (ReconOptions { pipeline: plain, ..ReconOptions::default() })
    {
        return reconstruct_plainly(
            job,
            projections,
            &scan,
            options.pipeline.clone().completed(&scan)?,
        );
    }

    let mut run = begin(job, scan, options)?;
    let pipeline = &mut run.pipeline;
    pipeline.stages.steps.window = None;
    let [total, down, across] = pipeline.volume_shape();
    let mut volume = DeviceArray::unwritten(device, Ix3(total, down, across))?;
    let workload = &pipeline.reader.workload;
    let mut spare_block = None;
    let mut spare_chunk = Some(Staged::on_device(device, pipeline.stages.chunk_words())?);
    let mut done = 0;
    for block in workload.blocks(pipeline.reader.layout, pipeline.runs.clone()) {
        let loaded = pollster::block_on(pipeline.reader.gather(projections, block, spare_block))?;
        for rows in pipeline.stages.take(&loaded)? {
            job.progress("slices", done, total)?;
            let chunk = pipeline.stages.reconstruct(
                &loaded.block,
                rows,
                spare_chunk,
                &mut paced(device, move || job.progress("slices", done, total)),
            )?;
            let source = (&chunk.slices.device, chunk.wanted.start / 4);
            copy(
                device,
                source,
                (&mut volume.buffer, done * down * across),
                chunk.wanted.len() / 4,
            )?;
            done += chunk.rows.len();
            spare_chunk = Some(chunk.slices);
        }
        spare_block = Some(loaded.samples);
    }
    job.warn_of(pipeline.bad_pixel_warning()?)?;
    Ok((volume, whole_report(&run)?))
}

/// With the same bits as the pipeline's, and a centre among the options.
fn reconstruct_plainly(
    job: &Job,
    projections: &Projections,
    scan: &Scan,
    options: PipelineOptions,
) -> Result<(DeviceArray<f32, Ix3>, ReconReport)> {
    let device = job.device()?;
    let (count, height, width) = projections.dim();
    let center = options.center.expect("it is given");
    let degrees = scan
        .degrees
        .clone()
        .unwrap_or_else(|| (0..count).map(|frame| 180.0 * frame as f64 / count as f64).collect());
    let geometry = Geometry::from_degrees(width, degrees).with_center(center);
    let of_angles = [of_gap(&geometry), of_offset_axis(&geometry)];
    job.warn_of(diagnose(scan)?.into_iter().chain(of_angles.into_iter().flatten()))?;
    let voxel_size = options.plan.micrometres()?;
    let iterations = options.plan.iteration_count();
    let Options { weight, extend, allow_negative, .. } = options.plan;
    let mut plan = Plan::lent(job.plans(), device, geometry, options.plan)?;
    let mut run = |integrals: &Projections| {
        let (down, across) = plan.slice_shape();
        let mut volume = DeviceArray::unwritten(device, Ix3(height, down, across))?;
        let mut checkpoint = paced(device, || job.progress("slices", 0, height));
        plan.run_buffers(&integrals.buffer, height, &mut volume.buffer, &mut checkpoint)
            .map(|()| volume)
    };
    let (volume, bad_pixels) = if projections.is_finite()? {
        (run(projections)?, 0)
    } else {
        let mut correction = Correction::new(device)?;
        let mut integrals = DeviceArray::unwritten(device, projections.raw_dim())?;
        correction.repair_into(projections, &mut integrals)?;
        job.warn_of(pollster::block_on(correction.warning_async(projections.len() as u64))?)?;
        (run(&integrals)?, correction.repaired()?)
    };
    let report = ReconReport {
        shape: volume.shape()[usize::from(scan.is_sinogram)..].into(),
        rows: [0, height],
        written: height,
        center,
        sure: None,
        tilt: None,
        bad_pixels,
        iterations,
        weight,
        extend,
        allow_negative,
        dtype: SampleType::F32,
        window: None,
        voxel_size,
    };
    Ok((volume, report))
}
