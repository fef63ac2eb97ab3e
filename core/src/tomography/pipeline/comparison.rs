//! The middle slice of a scan with each of several sets of options, side by side.

use std::path::{Path, PathBuf};

use cubelens_io::{VolumeWriter, create_folder, sheets, values_in};
use ndarray::{Array2, Array3, s};
use serde::Serialize;

use super::run::{Needs, Run, Subject};
use super::trials::SHOWN_SIDE;
use super::{ReconOptions, ReconReport, SourceOptions, open_scan};
use crate::{Error, Job, Result};

/// Each keeps its file open until all are done.
const MAX_TRIALS: usize = 256;

/// One set of options for [`try_options`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Trial {
    /// What tells it from the others, such as the value that is tried.
    pub label: String,
    /// How the scan is opened.
    pub source: SourceOptions,
    /// How it is reconstructed. `shard` and `resume` are ignored.
    pub options: ReconOptions,
}

/// What [`try_options`] has done for one trial.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TrialReport {
    /// The trial's.
    pub label: String,
    /// Its slice's file.
    #[serde(skip)]
    pub output: PathBuf,
    /// As of any reconstruction.
    #[serde(flatten)]
    pub report: ReconReport,
}

/// The middle of a slice, as far as a sheet shows it.
fn middle(slice: Array2<f32>) -> Array2<f32> {
    let (height, width) = slice.dim();
    let [top, left] = [height, width].map(|len| len.saturating_sub(SHOWN_SIDE) / 2);
    slice
        .slice(s![top..height.min(top + SHOWN_SIDE), left..width.min(left + SHOWN_SIDE)])
        .to_owned()
}

/// Pages of one size. A smaller slice is enlarged, so that each binning shows the same.
fn pages(slices: &[Array2<f32>]) -> Array3<f32> {
    let height = slices.iter().map(Array2::nrows).max().unwrap_or(0);
    let width = slices.iter().map(Array2::ncols).max().unwrap_or(0);
    Array3::from_shape_fn((slices.len(), height, width), |(page, y, x)| {
        let slice = &slices[page];
        slice[(y * slice.nrows() / height, x * slice.ncols() / width)]
    })
}

/// Writes the middle slice of each trial to a folder, as `NAME_LABEL.tif`, and a labelled `sheet.png` of
/// them all. `name` tells what is tried. If one fails, none is written.
///
/// ```
/// use cubelens::tomography::{Filter, PhantomOptions, Trial, try_options, write_phantom};
/// use cubelens::{Job, JobOptions};
///
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
/// # let mut phantom = PhantomOptions::default();
/// # phantom.size = 64;
/// let job = Job::new(JobOptions::default());
/// write_phantom(&job, &phantom, folder.join("head.h5"))?;
/// let trials = [("ramp", Filter::Ramp), ("hann", Filter::Hann)].map(|(label, filter)| {
///     let mut trial = Trial::default();
///     trial.label = label.into();
///     trial.options.pipeline.plan.filter = filter;
///     trial
/// });
/// try_options(&job, folder.join("head.h5"), "filter", &trials, folder)?;
/// assert!(folder.join("filter_hann.tif").exists());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn try_options(
    job: &Job,
    input: impl AsRef<Path>,
    name: &str,
    trials: &[Trial],
    folder: impl AsRef<Path>,
) -> Result<Vec<TrialReport>> {
    let folder = folder.as_ref();
    if !(1..=MAX_TRIALS).contains(&trials.len()) {
        return Err(Error::option(
            "try",
            format!("there are {} values, not 1 to {MAX_TRIALS}", trials.len()),
        ));
    }
    let mut guard = job.guard();
    let mut subjects = Vec::new();
    let mut plans = Vec::new();
    for (number, trial) in trials.iter().enumerate() {
        // Neighbours that open the scan alike share its examination.
        if number == 0 || trial.source != trials[number - 1].source {
            let subject = Subject::new(open_scan(&input, &trial.source)?);
            guard = guard.reads_scan(&subject.scan);
            subjects.push(Some(subject));
        } else {
            subjects.push(None);
        }
        let scan = &subjects.iter().flatten().last().expect("the first is opened").scan;
        let output = folder
            .join(format!("{name}_{}.tif", trial.label).replace(['/', '\\', ':', '*', '?'], "_"));
        let mut options = ReconOptions { resume: false, ..trial.options.clone() };
        options.pipeline.shard = None;
        options.pipeline.clone().completed(scan)?;
        plans.push((options.for_output(&output)?, output));
    }
    let sheet = folder.join("sheet.png");
    guard.check_folder(folder)?;
    plans
        .iter()
        .map(|(_, output)| output)
        .chain([&sheet])
        .try_for_each(|output| guard.check(output))?;

    let mut files = Vec::new();
    let mut shown = Vec::new();
    let mut reports = Vec::new();
    let mut current = None;
    for ((trial, subject), (options, output)) in trials.iter().zip(subjects).zip(plans) {
        current = subject.or(current);
        let subject = current.as_mut().expect("the first is opened");
        let mut run =
            Run::new(job, subject, &options, Needs { is_one_slice: true, ..Needs::default() })?;
        create_folder(folder)?;
        let file = VolumeWriter::create(&output, run.volume.clone())?;
        let [_, height, width] = run.volume.shape;
        job.warn_of(run.stream(|_, bytes| {
            let values = values_in(options.storage.dtype, bytes).collect();
            shown.push(middle(
                Array2::from_shape_vec((height, width), values).expect("it is one slice"),
            ));
            file.put(0, 1, bytes)
        })?)?;
        files.push(file);
        reports.push(TrialReport {
            label: trial.label.clone(),
            output,
            report: run.report(0..1, true)?,
        });
    }
    files.into_iter().try_for_each(VolumeWriter::finish)?;
    let labels = Vec::from_iter(trials.iter().map(|trial| trial.label.clone()));
    let columns = (trials.len() as f64).sqrt().ceil() as usize;
    sheets::labelled_sheet(pages(&shown).view(), columns, &labels).save(sheet)?;
    Ok(reports)
}
