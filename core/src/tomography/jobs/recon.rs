//! From a scan to a volume on the disk, with nobody watching.

use std::path::Path;

use cubelens_io::format::{names_folder, names_zarr, shows_one_slice};
use cubelens_io::zarr::{BLOCK, HELD_SLICES};
use cubelens_io::{SampleType, Scan, VolumeWriter};

use crate::tomography::execute::Planner;
use crate::tomography::output::run::{Needs, Run};
use crate::tomography::output::{Made, folder, write_file, zarr};
use crate::tomography::plan::{Hardening, PipelineOptions, ReconOptions, ReconPlan, ReconReport};
use crate::{Error, Job, Result};

/// The kinds of output.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Destination {
    /// The output's name is empty, which only a dry run allows.
    None,
    File,
    Folder,
    Zarr,
}

impl Destination {
    pub fn of(output: &Path) -> Self {
        match () {
            _ if output.as_os_str().is_empty() => Self::None,
            _ if names_zarr(output) => Self::Zarr,
            _ if names_folder(output) => Self::Folder,
            _ => Self::File,
        }
    }
}

impl ReconOptions {
    /// As they apply to an output. It refuses what would suit no scan.
    pub(super) fn for_output(&self, output: &Path) -> Result<Self> {
        let mut options = self.clone();
        if Destination::of(output) == Destination::None && !self.dry_run {
            return Err(Error::option("output", "give it, or `dry-run`"));
        }
        for (name, path) in [("save-config", &self.save_config), ("save-shifts", &self.save_shifts)]
        {
            if path.as_ref().is_some_and(|path| path == output) {
                return Err(Error::option(name, "it is the `output` too"));
            }
        }
        if self.save_shifts.is_some() && self.save_shifts == self.save_config {
            return Err(Error::option("save-shifts", "it is the file of `save-config` too"));
        }
        if Destination::of(output) == Destination::File {
            for (name, is_given) in
                [("resume", self.resume), ("shard", self.pipeline.shard.is_some())]
            {
                if is_given {
                    let problem =
                        "it needs a .zarr or a folder of slices; end `output` with a slash";
                    return Err(Error::option(name, problem));
                }
            }
            VolumeWriter::check_name(output)?;
            if shows_one_slice(output)
                && self.storage.window.is_some()
                && self.storage.dtype == SampleType::F32
            {
                options.storage.dtype = SampleType::U8;
            }
        }
        options.pipeline.check()?;
        options.storage.check().map(|()| options)
    }
}

/// Examines a scan, and decides all that [`reconstruct`] would do with it. It tells the job the warnings, and
/// opens a device only to choose a window or an iterative method's settings.
///
/// ```
/// use cubelens::io::Scan;
/// use cubelens::tomography::{Geometry, Phantom, ReconOptions, make_plan};
/// use cubelens::{Job, JobOptions};
///
/// let sinogram = Phantom::shepp_logan(25.0).sinogram(&Geometry::half_turn(64, 100).with_center(30.0));
/// let job = Job::new(JobOptions::default());
/// let plan = make_plan(&job, Scan::from_samples("head", sinogram)?, &ReconOptions::default())?;
/// assert!((plan.report().center - 30.0).abs() < 0.1 && job.opened_device().is_none());
/// # Ok::<(), cubelens::Error>(())
/// ```
pub fn make_plan(job: &Job, scan: Scan, options: &ReconOptions) -> Result<ReconPlan> {
    let options = ReconOptions { dry_run: true, ..options.clone() };
    let run = Run::new(job, &mut Planner::new(scan), &options, Needs::default())?;
    run.conclude_whole(&Made::default()).map(|_| run.plan)
}

/// The rows and the columns by which each of a scan's frames has to be moved to fit the others, as the option
/// `align` finds them. For a steady scan they are zeros.
///
/// ```
/// use cubelens::io::Scan;
/// use cubelens::tomography::{Geometry, Phantom, PipelineOptions, find_shifts};
/// use cubelens::{Job, JobOptions};
///
/// let geometry = Geometry::half_turn(64, 60);
/// let mut sinogram = Phantom::shepp_logan(25.0).sinogram(&geometry);
/// sinogram.row_mut(20).assign(&Phantom::shepp_logan(25.0).sinogram(&geometry.with_center(34.5)).row(20));
/// let job = Job::new(JobOptions::default());
/// let shifts = find_shifts(&job, Scan::from_samples("head", sinogram)?, &PipelineOptions::default())?;
/// assert!((shifts[20][1] + 3.0).abs() < 0.3);
/// # Ok::<(), cubelens::Error>(())
/// ```
pub fn find_shifts(job: &Job, scan: Scan, options: &PipelineOptions) -> Result<Vec<[f64; 2]>> {
    let pipeline = PipelineOptions { align: Some(true), ..options.clone() };
    Ok(make_plan(job, scan, &ReconOptions { pipeline, ..ReconOptions::default() })?.shifts())
}

/// The C with which p + C·p² makes a scan's materials most even. It is zero if they are even as they are.
pub fn find_beam_hardening(job: &Job, scan: Scan, options: &PipelineOptions) -> Result<f64> {
    let pipeline = PipelineOptions { beam_hardening: Some(Hardening::Auto), ..options.clone() };
    let plan = make_plan(job, scan, &ReconOptions { pipeline, ..ReconOptions::default() })?;
    Ok(plan.report().beam_hardening.unwrap_or(0.0))
}

/// Reconstructs a scan into any format of a [`VolumeFile`](cubelens_io::VolumeFile), into OME-Zarr if
/// `output` ends in `.zarr`, or if it ends with a slash or is a folder into a
/// [`SliceFolder`](cubelens_io::SliceFolder).
///
/// It tells the job of all that is odd, replaces no file that the scan is read from, and stores its
/// parameters with the slices. Several processes may each add a shard to one folder or Zarr. A dry run
/// checks the output, which may then be empty, and writes no slice. A time series gets a leading axis, or in
/// a folder a folder for each step.
///
/// ```
/// use cubelens::io::Scan;
/// use cubelens::tomography::{Geometry, Phantom, ReconOptions, reconstruct};
/// use cubelens::{Job, JobOptions};
///
/// # let folder = tempfile::tempdir()?;
/// # let volume = folder.path().join("volume.h5");
/// let sinogram = Phantom::shepp_logan(30.0).sinogram(&Geometry::half_turn(64, 100));
/// let job = Job::new(JobOptions::default());
/// let report = reconstruct(&job, Scan::from_samples("head", sinogram)?, &ReconOptions::default(), volume)?;
/// assert!(report.written == 1 && job.warnings().is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn reconstruct(
    job: &Job,
    scan: Scan,
    options: &ReconOptions,
    output: impl AsRef<Path>,
) -> Result<ReconReport> {
    let output = output.as_ref();
    let options = options.for_output(output)?;
    let mut planner = Planner::new(scan);
    let mut guard = job.guard().reads_scan(&planner.source.scan);
    let destination = Destination::of(output);
    let begun = match destination {
        Destination::Zarr => zarr::check_place(job, &mut guard, output)?.filter(|_| options.resume),
        Destination::Folder => {
            guard.check_folder(output)?;
            if options.resume { folder::begun(output)? } else { None }
        }
        Destination::File => guard.check(output).map(|()| None)?,
        Destination::None => None,
    };
    let needs = Needs {
        is_one_slice: destination == Destination::File && shows_one_slice(output),
        held_slices: (destination == Destination::Zarr).then_some(HELD_SLICES),
        is_shared: matches!(destination, Destination::Zarr | Destination::Folder),
        begun: begun.as_deref(),
    };
    let run = Run::new(job, &mut planner, &options, needs)?;
    match destination {
        Destination::Zarr => write_store(job, &run, options.storage.zarr_format, output),
        Destination::Folder => {
            let contents = run.contents(run.record()?);
            let made = folder::write(job, &mut guard, output, &contents, || run.start())?;
            run.conclude(0..run.rows.len(), false, &made)
        }
        _ if options.dry_run => run.conclude_whole(&Made::default()),
        _ => {
            let slices = run.start()?;
            run.conclude_whole(&write_file(
                job,
                output,
                run.contents(run.record()?).volume,
                slices,
            )?)
        }
    }
}

/// A store's rows are among its parameters, and the shards of one volume share its blocks.
fn write_store(job: &Job, run: &Run, format: u8, path: &Path) -> Result<ReconReport> {
    let record = run.record()?.with("rows", run.plan.report().rows);
    let record = record.with("voxel_size", run.plan.voxel_size()).with("zarr_format", format);
    let (mut contents, mut rows) = (run.contents(record), 0..run.rows.len());
    if run.plan.step_count().is_none() {
        let blocks = run.place.share(0..rows.end.div_ceil(BLOCK));
        rows = rows.end.min(blocks.start * BLOCK)..rows.end.min(blocks.end * BLOCK);
        contents.own = rows.clone();
    }
    run.conclude(rows, false, &zarr::write(job, path, format, &contents, || run.start())?)
}
