//! From a scan to a volume on the disk, with nobody watching.

use std::path::Path;

use cubelens_io::format::{names_folder, names_zarr, shows_one_slice};
use cubelens_io::{SampleType, Scan, VolumeWriter};
use serde::{Deserialize, Serialize};

use super::run::{Needs, Run, Subject};
use super::{PipelineOptions, StorageOptions, folder, zarr};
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
    /// How they are stored.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub storage: StorageOptions,
    /// Make only the slices that the folder or the .zarr lacks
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
    /// Of an iterative method.
    pub iterations: Option<usize>,
    /// Of the total variation, as it was given or chosen.
    pub weight: Option<f64>,
    /// Whether an iterative method has continued the projections.
    pub extend: Option<bool>,
    /// Whether the total variation has let values fall below zero.
    pub allow_negative: Option<bool>,
    /// The type of the stored values.
    pub dtype: SampleType,
    /// The values that the least and the greatest whole number stand for, unless floats are stored.
    pub window: Option<[f64; 2]>,
    /// The width of a voxel in µm, if it is known.
    pub voxel_size: Option<f64>,
}

/// The kinds of output.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Destination {
    File,
    Folder,
    Zarr,
}

impl Destination {
    pub fn of(output: &Path) -> Self {
        match () {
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
        options.storage.checked_window().map(|_| options)
    }
}

/// Reconstructs a scan into any format of a [`VolumeFile`](cubelens_io::VolumeFile), into OME-Zarr if
/// `output` ends in `.zarr`, or if it ends with a slash or is a folder into a
/// [`SliceFolder`](cubelens_io::SliceFolder).
///
/// It tells the job of all that is odd, replaces no file that the scan is read from, and stores its
/// parameters with the slices. Several processes may each add a shard to one folder or Zarr.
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
    let mut subject = Subject::new(scan);
    let mut guard = job.guard().reads_scan(&subject.scan);
    match Destination::of(output) {
        Destination::Zarr => zarr::reconstruct(job, &mut guard, subject, &options, output),
        Destination::Folder => folder::reconstruct(job, &mut guard, subject, &options, output),
        Destination::File => {
            guard.check(output)?;
            let needs = Needs { is_one_slice: shows_one_slice(output), ..Needs::default() };
            let mut run = Run::new(job, &mut subject, &options, needs)?;
            let all = run.rows.clone();
            let file = VolumeWriter::create(output, run.volume.clone())?
                .with_shortcut(cubelens_backends::write_mapped);
            job.warn_of(run.stream_in_parallel(|rows, bytes| {
                file.put(all.partition_point(|row| Some(row) < rows.first()), rows.len(), bytes)
            })?)?;
            file.finish()?;
            run.report(0..all.len(), run.volume.is_lone_slice)
        }
    }
}
