//! From a scan to a volume on the disk, with nobody watching.

use std::ops::{ControlFlow, Range};
use std::path::Path;

use cubelens_io::format::{names_folder, shows_one_slice};
use cubelens_io::{Scan, SliceSink, VolumeFile};
use serde::{Deserialize, Serialize};

use super::folder::FolderRun;
use super::record::Record;
use super::shard::Place;
use super::{Examination, Pipeline, PipelineOptions, Tilt, diagnose};
use crate::tomography::correct::{RingMethod, RingOptions};
use crate::{Error, Job, Result};

/// The settings of [`reconstruct`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
#[non_exhaustive]
pub struct ReconOptions {
    /// How the slices are made. Here, a `ring_size` or a `ring_method` also turns `remove_rings` on.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub pipeline: PipelineOptions,
    /// Make only the slices that the folder lacks
    #[cfg_attr(feature = "clap", arg(long, help_heading = crate::options::flags::LARGE))]
    pub resume: bool,
}

/// What [`reconstruct`] has done.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ReconReport {
    /// Of the volume or of this shard's part of it; a sinogram's file has two axes.
    pub shape: Vec<usize>,
    /// The first of the detector's rows that it is from, and the end of them.
    pub rows: [usize; 2],
    /// The slices that were made, which are fewer if the run was resumed.
    pub written: usize,
    /// The column of the axis.
    pub center: f64,
    /// Whether that is sure, if it was searched for.
    pub sure: Option<bool>,
    /// The axis's tilt in degrees: the one that was corrected, or else the one found, if any.
    pub tilt: Option<f64>,
    /// The samples that were replaced from their neighbours.
    pub bad_pixels: u64,
}

/// Reconstructs a scan into a [`VolumeFile`] or, if `output` ends with a slash or is a folder, a
/// [`SliceFolder`](cubelens_io::SliceFolder).
///
/// It tells the job of all that is odd, replaces no file that the scan is read from, and stores its
/// parameters with the slices. Several processes may each add a shard to one folder.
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
    let scan = cubelens_io::fix_shapes(scan);
    let is_folder = names_folder(output);
    for (name, is_given) in
        [("resume", options.resume), ("shard", options.pipeline.shard.is_some())]
    {
        if is_given && !is_folder {
            return Err(Error::option(
                name,
                "it needs a folder of slices; end `output` with a slash",
            ));
        }
    }
    let mut guard = job.guard().reads_scan(&scan);
    if is_folder { guard.check_folder(output) } else { guard.check(output) }?;

    let mut settings = options.pipeline.clone();
    settings.remove_rings |= settings.rings != RingOptions::default();
    // The default has one stored form, so that a run can be resumed with either.
    settings.rings.ring_method.take_if(|method| *method == RingMethod::Sort);
    let height = scan.projections.shape()[1];
    if shows_one_slice(output) && !is_folder {
        settings.rows = Some(middle_row(settings.rows.unwrap_or(0..height), height));
    }
    let (mut pipeline, tilt) = prepare(job, &scan, &settings)?;
    settings.tilt = pipeline.tilt().map(Tilt::Degrees);
    settings.half_acquisition = pipeline.reader.workload.widened > 0;
    let record = Record::new(&pipeline.reader.scan, pipeline.geometry(), &settings)?;
    let rows = pipeline.rows();
    let shape = pipeline.volume_shape()[usize::from(scan.is_sinogram && !is_folder)..].to_vec();

    let bad_pixels = if is_folder {
        let mut folder =
            FolderRun::begin(job, &mut guard, output, &record, rows.clone(), options.resume)?;
        pipeline.retain(|row| folder.rows.binary_search(&row).is_ok());
        let repaired = stream(job, &mut pipeline, &mut folder.sink)?;
        folder.finish(Vec::from_iter(pipeline.bad_pixel_warning()?))?;
        repaired
    } else {
        let mut file = VolumeFile::create(output, &shape, record.text())?;
        let repaired = stream(job, &mut pipeline, &mut file)?;
        job.warn_of(pipeline.bad_pixel_warning()?)?;
        file.finish()?;
        repaired
    };
    let ends = rows.first().zip(rows.last());
    Ok(ReconReport {
        shape,
        rows: ends.map_or([0, 0], |(&first, last)| [first, height.min(last + settings.bin)]),
        written: pipeline.volume_shape()[0],
        center: pipeline.geometry().center(),
        sure: pipeline.found_center().map(|center| center.is_sure),
        tilt: pipeline.tilt().or(tilt),
        bad_pixels,
    })
}

/// Rows that the pipeline would refuse stay as they are, for its message.
fn middle_row(rows: Range<usize>, height: usize) -> Range<usize> {
    let middle = rows.start + rows.len() / 2;
    if rows.is_empty() || rows.end > height { rows } else { middle..middle + 1 }
}

/// Opens the device, finds the axis, and gives all the warnings that need no slice. It also gives the
/// tilt that it has found.
fn prepare(job: &Job, scan: &Scan, options: &PipelineOptions) -> Result<(Pipeline, Option<f64>)> {
    let place = Place::of(options.shard)?;
    job.warn_of(place.warning)?;
    options.check(scan)?;
    if scan.degrees.is_none() {
        let end = if options.half_acquisition || scan.is_half_acquisition { 360 } else { 180 };
        job.note(format_args!("the scan has no angles, so they are taken to be 0..{end}"));
    }
    // CUDA takes longer to start than the scan takes to be looked at.
    let (device, examined) = std::thread::scope(|scope| {
        let examination = scope.spawn(|| -> Result<_> {
            let mut warnings = diagnose(scan)?;
            let examination = Examination::new(keeping_rows(scan, options), None)?;
            let (found, later) = examination.judge(options)?;
            warnings.extend(later);
            Ok((examination, found, warnings))
        });
        (pollster::block_on(job.device_of_rank(place.local)), examination.join())
    });
    let (examination, found, warnings) =
        examined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    let pipeline = Pipeline::of_examined(device?, &examination, options.clone(), Some(found))?;
    job.warn_of(warnings.into_iter().chain(pipeline.warnings()))?;
    Ok((pipeline, found.tilt))
}

/// Where whole frames are compressed, the examination decodes each. For a few slices, their rows are
/// kept from that.
fn keeping_rows(scan: &Scan, options: &PipelineOptions) -> Scan {
    const KEPT_BYTES: u64 = 128 << 20;
    let mut scan = scan.clone();
    let [angles, height, columns] = scan.projections.shape();
    let rows = options.rows.clone().unwrap_or(0..height);
    // A slice's partner and its neighbours are read too.
    let margin = options.bin.saturating_mul(3);
    let kept = rows.start.saturating_sub(margin)..height.min(rows.end.saturating_add(margin));
    let bytes =
        (angles * columns) as u64 * (kept.len() * scan.projections.sample_type().bytes()) as u64;
    if scan.projections.grain()[1] >= height.max(2)
        && options.memory.is_none()
        && bytes <= KEPT_BYTES
    {
        scan.projections = cubelens_io::keep_rows(&scan.projections, kept);
    }
    scan
}

/// Gives the number of bad pixels.
fn stream(job: &Job, pipeline: &mut Pipeline, sink: &mut dyn SliceSink) -> Result<u64> {
    let total = pipeline.volume_shape()[0];
    job.progress("slices", 0, total)?;
    pipeline.stream(sink, &mut |written| match job.progress("slices", written, total) {
        Ok(()) => ControlFlow::Continue(()),
        Err(_) => ControlFlow::Break(()),
    })?;
    pipeline.repaired()
}
