//! The middle slice of a scan with each of several sets of options, side by side.

use std::path::{Path, PathBuf};

use cubelens_io::{VolumeWriter, create_folder, sheets, values_in};
use ndarray::{Array2, Array3, s};
use serde::Serialize;

use super::trials::SHOWN_SIDE;
use super::{SourceOptions, open_scan};
use crate::options::values_of;
use crate::tomography::calibrate::trials::sharpness;
use crate::tomography::execute::Planner;
use crate::tomography::output::Maker;
use crate::tomography::output::run::{Needs, Run};
use crate::tomography::plan::{ReconOptions, ReconReport};
use crate::{Error, Job, Keywords, Result, Span};

/// Each keeps its file open until all are done.
const MAX_TRIALS: usize = 256;
/// Where the middle slice may not tell, the sheet also shows those at these shares of the rows.
const OUTER_ROWS: [f64; 2] = [0.15, 0.85];

/// One set of options.
#[derive(Clone, Debug, Default, PartialEq)]
struct Trial {
    /// Each option that is tried, with its value.
    values: Vec<(String, String)>,
    source: SourceOptions,
    options: ReconOptions,
}

impl Trial {
    fn with(&self, name: &str, value: &str) -> Result<Self> {
        let mut keywords = Keywords::from_iter([(name.into(), value.into())]);
        let trial = Self {
            values: [&self.values[..], &[(name.into(), value.into())]].concat(),
            source: keywords.take_onto(self.source.clone())?,
            options: keywords.take_onto(self.options.clone())?,
        };
        let is_idle = ["resume", "shard", "zarr-format", "dry-run", "save-config", "save-shifts"]
            .contains(&name);
        match keywords.finish().is_ok() && !is_idle {
            true => Ok(trial),
            false => Err(Error::option("try", format!("{name} is no flag that changes a slice"))),
        }
    }

    fn label(&self) -> String {
        Vec::from_iter(self.values.iter().map(|(_, value)| value.as_str())).join(", ")
    }

    fn file_name(&self) -> String {
        let parts =
            Vec::from_iter(self.values.iter().map(|(name, value)| format!("{name}_{value}")));
        parts.join("_").replace(['/', '\\', ':', '*', '?'], "_") + ".tif"
    }

    /// The options that act most on the slices far from the middle.
    fn geometry(&self) -> impl PartialEq + use<> {
        let options = &self.options.pipeline;
        (options.tilt, options.beam, options.grid, options.reverse)
    }
}

/// The sets of options that [`try_options`] compares.
#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    trials: Vec<Trial>,
    /// The trials in a row of the sheet.
    columns: usize,
}

impl Comparison {
    /// Varies one option or two, each written as `OPTION=A,B,C`. Where the values have commas, semicolons stand between
    /// them. For an option that takes a number, `A..B` and `A..=B` stand for the numbers of that range. `steps` has the
    /// step of each such range in turn; the last holds for any further one, and the default is 1.
    pub fn new(
        source: SourceOptions,
        options: ReconOptions,
        tried: &[impl AsRef<str>],
        steps: &[f64],
    ) -> Result<Self> {
        if options.dry_run || options.save_config.is_some() || options.save_shifts.is_some() {
            return Err(Error::option(
                "try",
                "it takes no `dry-run`, `save-config` or `save-shifts`",
            ));
        }
        if !(1..=2).contains(&tried.len()) {
            return Err(Error::option("try", "it takes one flag or two"));
        }
        let base = Trial {
            values: Vec::new(),
            source,
            options: ReconOptions { resume: false, ..options },
        };
        let (mut trials, mut columns, mut ranges) = (vec![base.clone()], 0, 0);
        for text in tried {
            let (key, list) = text
                .as_ref()
                .split_once('=')
                .ok_or_else(|| Error::option("try", "expected FLAG=A,B,C"))?;
            let name = key.trim().trim_start_matches('-').to_lowercase().replace('_', "-");
            if trials[0].values.iter().any(|(known, _)| *known == name) {
                return Err(Error::option(
                    "try",
                    format!("{name} is given twice; put its values in one list"),
                ));
            }
            let mut values = Vec::new();
            for value in values_of(list) {
                let Some(span) =
                    value.parse::<Span<f64>>().ok().filter(|_| base.with(&name, value).is_err())
                else {
                    values.push(value.to_owned());
                    continue;
                };
                let step = steps.get(ranges).or(steps.last()).copied().unwrap_or(1.0);
                values.extend(span.trials(step, MAX_TRIALS)?.iter().map(f64::to_string));
                ranges += 1;
            }
            let mut seen = std::collections::HashSet::new();
            values.retain(|value| seen.insert(value.clone()));
            let count = trials.len() * values.len();
            if !(1..=MAX_TRIALS).contains(&count) {
                return Err(Error::option(
                    "try",
                    format!("there are {count} trials, not 1 to {MAX_TRIALS}"),
                ));
            }
            columns =
                if columns > 0 { values.len() } else { (count as f64).sqrt().ceil() as usize };
            let pairs =
                trials.iter().flat_map(|trial| values.iter().map(|value| trial.with(&name, value)));
            trials = pairs.collect::<Result<_>>()?;
        }
        if ranges < steps.len() {
            return Err(Error::option(
                "step",
                "there are more steps than ranges of numbers to `try`",
            ));
        }
        trials.iter_mut().for_each(|trial| trial.options.pipeline.shard = None);
        Ok(Self { trials, columns })
    }
}

/// What [`try_options`] has done for one trial.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TrialReport {
    /// The value that is tried, or the two.
    pub label: String,
    /// Its slice's file.
    #[serde(skip)]
    pub output: PathBuf,
    /// How sparse the gradient is in what the sheet shows, unless that is too small or blank. Among trials of a centre
    /// or a geometry, the right one has the highest.
    pub sharpness: Option<f64>,
    /// As of any reconstruction.
    #[serde(flatten)]
    pub report: ReconReport,
}

/// Makes the one slice of a run, and hands `keep` its stored bytes. It gives the slice's middle, as far as a sheet shows it.
fn make_slice(
    job: &Job,
    run: &Run,
    mut keep: impl FnMut(&[u8]) -> cubelens_io::Result<()> + Send,
) -> Result<(Array2<f32>, ReconReport)> {
    let (info, mut values) = (run.plan.volume_info(), Vec::new());
    let made = run.start()?.stream(&|_| true, |_, bytes| {
        values = values_in(info.sample_type, bytes).collect();
        keep(bytes)
    })?;
    job.warn_of(made.warnings.clone())?;
    let [_, height, width] = info.shape;
    let slice = Array2::from_shape_vec((height, width), values).expect("it is one slice");
    let [top, left] = [height, width].map(|len| len.saturating_sub(SHOWN_SIDE) / 2);
    let middle = s![top..height.min(top + SHOWN_SIDE), left..width.min(left + SHOWN_SIDE)];
    Ok((slice.slice(middle).to_owned(), run.conclude(0..1, true, &made)?))
}

/// The slices of a trial that the sheet shows, with their labels.
type Shown = Vec<(Array2<f32>, String)>;

/// Each trial's slices stand below one another. A smaller slice is enlarged, so that each binning shows the same.
fn sheet_of(trials: &[Shown], columns: usize) -> cubelens_io::Picture {
    let most = trials.iter().map(Vec::len).max().unwrap_or(0);
    let places = trials.chunks(columns).flat_map(|row| {
        (0..most * columns).map(move |place| row.get(place % columns)?.get(place / columns))
    });
    let mut places = Vec::from_iter(places);
    places.truncate(places.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
    let [height, width] =
        [0, 1].map(|axis| places.iter().flatten().map(|it| it.0.shape()[axis]).max().unwrap_or(0));
    let pages = Array3::from_shape_fn((places.len(), height, width), |(page, y, x)| {
        places[page].map_or(0.0, |(slice, _)| {
            slice[(y * slice.nrows() / height, x * slice.ncols() / width)]
        })
    });
    let labels = places.iter().map(|place| place.map_or(String::new(), |it| it.1.clone()));
    sheets::labelled_sheet(pages.view(), columns, &Vec::from_iter(labels))
}

/// Writes the middle slice of each trial to a folder, as `NAME_VALUE.tif`, and a labelled `sheet.png` of them all. Where
/// the trials differ in their tilt or their beam, the sheet also has a slice near either end. If one fails, none is written.
///
/// ```
/// use cubelens::tomography::{Comparison, PhantomOptions, try_options, write_phantom};
/// use cubelens::{Job, JobOptions};
///
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
/// # let phantom = PhantomOptions { size: 64, ..Default::default() };
/// let job = Job::new(JobOptions::default());
/// write_phantom(&job, &phantom, folder.join("head.h5"))?;
/// let filters = Comparison::new(Default::default(), Default::default(), &["filter=ramp,hann"], &[])?;
/// try_options(&job, folder.join("head.h5"), &filters, folder)?;
/// assert!(folder.join("filter_hann.tif").exists());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn try_options(
    job: &Job,
    input: impl AsRef<Path>,
    comparison: &Comparison,
    folder: impl AsRef<Path>,
) -> Result<Vec<TrialReport>> {
    let (folder, trials) = (folder.as_ref(), &comparison.trials);
    let mut guard = job.guard();
    // Trials that open the scan alike share its examination.
    let mut planners: Vec<(&SourceOptions, Planner)> = Vec::new();
    let mut plans = Vec::new();
    for trial in trials {
        let known = planners.iter().position(|(source, _)| **source == trial.source);
        if known.is_none() {
            let scan = open_scan(&input, &trial.source)?;
            guard = guard.reads_scan(&scan);
            planners.push((&trial.source, Planner::new(scan)));
        }
        let (planner, output) =
            (known.unwrap_or(planners.len() - 1), folder.join(trial.file_name()));
        planners[planner].1.request(&trial.options.pipeline, &trial.options.storage)?;
        plans.push((planner, trial.options.for_output(&output)?, output));
    }
    let sheet = folder.join("sheet.png");
    guard.check_folder(folder)?;
    plans
        .iter()
        .map(|(.., output)| output)
        .chain([&sheet])
        .try_for_each(|output| guard.check(output))?;

    let shows_ends = trials.iter().any(|trial| trial.geometry() != trials[0].geometry());
    let needs = Needs { is_one_slice: true, ..Needs::default() };
    let (mut files, mut all_shown, mut reports) = (Vec::new(), Vec::new(), Vec::new());
    for (trial, (planner, mut options, output)) in trials.iter().zip(plans) {
        let (planner, label) = (&mut planners[planner].1, trial.label());
        let run = Run::new(job, planner, &options, needs)?;
        create_folder(folder)?;
        let file = VolumeWriter::create(&output, run.contents(run.record()?).volume)?;
        let (middle, report) = make_slice(job, &run, |bytes| file.put(0, 1, bytes))?;
        files.push(file);

        let mut shown = vec![(middle, label.clone())];
        let count = planner.slice_count(&options.pipeline, &options.storage)?;
        let rows = options.pipeline.rows.clone().unwrap_or(0..count);
        let has_ends = shows_ends && rows.len() >= 8 * options.pipeline.bin;
        for (share, place) in OUTER_ROWS.into_iter().zip([0, 2]).filter(|_| has_ends) {
            let row = rows.start + (share * rows.len() as f64) as usize;
            options.pipeline.rows = Some(row..row + 1);
            let (slice, _) =
                make_slice(job, &Run::new(job, planner, &options, needs)?, |_| Ok(()))?;
            shown.insert(place, (slice, format!("{label} row {row}")));
        }
        let measures = ndarray::Array::from_iter(
            shown.iter().filter_map(|(slice, _)| sharpness(slice.view())),
        );
        reports.push(TrialReport { label, output, sharpness: measures.mean(), report });
        all_shown.push(shown);
    }
    files.into_iter().try_for_each(VolumeWriter::finish)?;
    sheet_of(&all_shown, comparison.columns).save(sheet)?;
    Ok(reports)
}
