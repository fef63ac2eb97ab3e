//! The middle slice of a scan with each of several sets of options, side by side.

use std::path::{Path, PathBuf};

use cubelens_io::{VolumeWriter, create_folder, sheets, values_in};
use ndarray::{Array2, Array3, s};
use serde::Serialize;

use super::trials::SHOWN_SIDE;
use super::{SourceOptions, open_scan};
use crate::options::values_of;
use crate::tomography::execute::Planner;
use crate::tomography::output::Maker;
use crate::tomography::output::run::{Needs, Run};
use crate::tomography::plan::{ReconOptions, ReconReport};
use crate::{Error, Job, Keywords, Result};

/// Each keeps its file open until all are done.
const MAX_TRIALS: usize = 256;

/// One set of options for [`try_options`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trial {
    /// What tells it from the others, such as the value that is tried.
    pub label: String,
    /// How the scan is opened.
    pub source: SourceOptions,
    /// How it is reconstructed. `shard` and `resume` are ignored.
    pub options: ReconOptions,
}

impl Trial {
    /// Reads `OPTION=A,B,C`, and gives the option's name and a trial like this one for each value. Where the
    /// values have commas, semicolons stand between them.
    pub fn vary(&self, text: &str) -> Result<(String, Vec<Self>)> {
        let (key, values) =
            text.split_once('=').ok_or_else(|| Error::option("try", "expected FLAG=A,B,C"))?;
        let name = key.trim().trim_start_matches('-').to_lowercase().replace('_', "-");
        let trial = |value: &str| {
            let mut keywords = Keywords::from_iter([(name.clone(), value.into())]);
            let trial = Self {
                label: value.into(),
                source: keywords.take_onto(self.source.clone())?,
                options: keywords.take_onto(self.options.clone())?,
            };
            let is_idle =
                ["resume", "shard", "zarr-format", "dry-run", "save-config"].contains(&&name[..]);
            match keywords.finish().is_ok() && !is_idle {
                true => Ok(trial),
                false => {
                    Err(Error::option("try", format!("{key} is no flag that changes a slice")))
                }
            }
        };
        Ok((name.clone(), values_of(values).map(trial).collect::<Result<_>>()?))
    }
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
/// use cubelens::tomography::{PhantomOptions, Trial, try_options, write_phantom};
/// use cubelens::{Job, JobOptions};
///
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
/// # let phantom = PhantomOptions { size: 64, ..Default::default() };
/// let job = Job::new(JobOptions::default());
/// write_phantom(&job, &phantom, folder.join("head.h5"))?;
/// let (name, trials) = Trial::default().vary("filter=ramp,hann")?;
/// try_options(&job, folder.join("head.h5"), &name, &trials, folder)?;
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
    let mut planners = Vec::new();
    let mut plans = Vec::new();
    for (number, trial) in trials.iter().enumerate() {
        if trial.options.dry_run || trial.options.save_config.is_some() {
            return Err(Error::option("try", "it takes neither `dry-run` nor `save-config`"));
        }
        // Neighbours that open the scan alike share its examination.
        if number == 0 || trial.source != trials[number - 1].source {
            let scan = open_scan(&input, &trial.source)?;
            guard = guard.reads_scan(&scan);
            planners.push(Some(Planner::new(scan)));
        } else {
            planners.push(None);
        }
        let planner = planners.iter().flatten().last().expect("the first is opened");
        let output = folder
            .join(format!("{name}_{}.tif", trial.label).replace(['/', '\\', ':', '*', '?'], "_"));
        let mut options = ReconOptions { resume: false, ..trial.options.clone() };
        options.pipeline.shard = None;
        planner.request(&options.pipeline, &options.storage)?;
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
    for ((trial, planner), (options, output)) in trials.iter().zip(planners).zip(plans) {
        current = planner.or(current);
        let planner = current.as_mut().expect("the first is opened");
        let run =
            Run::new(job, planner, &options, Needs { is_one_slice: true, ..Needs::default() })?;
        let slices = run.start()?;
        create_folder(folder)?;
        let file = VolumeWriter::create(&output, run.contents(run.record()?).volume)?;
        let [_, height, width] = file.info().shape;
        let made = slices.stream(&|_| true, |_, bytes| {
            let values = values_in(options.storage.dtype, bytes).collect();
            shown.push(middle(
                Array2::from_shape_vec((height, width), values).expect("it is one slice"),
            ));
            file.put(0, 1, bytes)
        })?;
        job.warn_of(made.warnings.clone())?;
        files.push(file);
        reports.push(TrialReport {
            label: trial.label.clone(),
            output,
            report: run.conclude(0..1, true, &made)?,
        });
    }
    files.into_iter().try_for_each(VolumeWriter::finish)?;
    let labels = Vec::from_iter(trials.iter().map(|trial| trial.label.clone()));
    let columns = (trials.len() as f64).sqrt().ceil() as usize;
    sheets::labelled_sheet(pages(&shown).view(), columns, &labels).save(sheet)?;
    Ok(reports)
}
