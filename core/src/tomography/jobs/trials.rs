//! The centre for a person to judge: the search's warnings, and a slice for each of several centres.

use std::ops::Range;
use std::path::{Path, PathBuf};

use cubelens_io::{Scan, VolumeFile, sheets};
use ndarray::{Array3, Axis, s};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::options::text;
use crate::tomography::calibrate::{Center, CenterOptions};
use crate::tomography::execute::Planner;
use crate::tomography::plan::PipelineOptions;
use crate::tomography::preview::Preview;
use crate::{Error, Job, Result, Span};

const MAX_TRIALS: usize = 1000;
/// By default, trials go this many columns to either side of the centre.
const REACH: f64 = 10.0;
/// The contact sheet shows the middle of each slice, where its pixels can still be seen.
pub(super) const SHOWN_SIDE: usize = 512;

/// The settings of [`write_trials`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
pub struct TrialOptions {
    /// Write a slice for each of these centres; by default 10 columns to either side of the one found
    #[serde(rename = "try")]
    #[cfg_attr(
        feature = "clap",
        arg(long = "try", value_name = "A..B", allow_hyphen_values = true, requires = "output")
    )]
    #[serde(deserialize_with = "text::parsed_field")]
    pub centers: Option<Span<f64>>,
    /// From one trial to the next, in columns
    #[cfg_attr(feature = "clap", arg(long, value_name = "S", default_value_t = Self::default().step, allow_negative_numbers = true, requires = "output"))]
    pub step: f64,
    /// Remove rings from the trials
    #[cfg_attr(feature = "clap", arg(long, requires = "output"))]
    pub remove_rings: bool,
}

impl Default for TrialOptions {
    fn default() -> Self {
        Self { centers: None, step: 1.0, remove_rings: false }
    }
}

impl TrialOptions {
    /// `held` are the detector's columns that the scan has.
    fn columns(&self, found: f64, held: Range<usize>) -> Result<Vec<f64>> {
        let step = self.step;
        let span @ Span { start, end, .. } = self.centers.unwrap_or(Span {
            start: (found.round() - REACH).max(held.start as f64),
            end: (found.round() + REACH).min(held.end as f64 - 1.0),
            inclusive: true,
        });
        if !(step >= 0.01 && step.is_finite()) {
            return Err(Error::option("step", format!("{step} is not 0.01 or more")));
        }
        let [first, last] = [held.start, held.end].map(|edge| edge as f64 - 0.5);
        if !(first <= start && end <= last) {
            let problem =
                format!("{start} to {end} is off the detector, which spans {first} to {last}");
            return Err(Error::option("try", problem));
        }
        let columns = span.trials(step, MAX_TRIALS)?;
        Ok(columns.into_iter().map(|column| (100.0 * column).round() / 100.0).collect())
    }
}

/// As [`find_center`](crate::tomography::find_center), and tells the job of all that is odd about the scan and the result.
pub fn examine_center(job: &Job, scan: &Scan, options: &CenterOptions) -> Result<Center> {
    let (found, warnings) = Planner::new(scan.clone()).center(options)?;
    job.warn_of(warnings).map(|()| found)
}

fn trial_path(folder: &Path, center: f64) -> PathBuf {
    folder.join(format!("center_{center:07.2}.tif"))
}

/// Writes the middle one of the searched rows about each of several centres, as
/// `center_0511.50.tif`, and a labelled `sheet.png` of them all. It gives those centres.
pub fn write_trials(
    job: &Job,
    scan: &Scan,
    search: &CenterOptions,
    found: Center,
    options: &TrialOptions,
    folder: impl AsRef<Path>,
) -> Result<Vec<f64>> {
    let folder = folder.as_ref();
    let scan = cubelens_io::fix_shapes(scan.clone());
    let [_, height, width] = scan.projections.shape();
    let centers =
        options.columns(found.column, scan.first_column()..scan.first_column() + width)?;
    let sheet = folder.join("sheet.png");
    let mut guard = job.guard().reads_scan(&scan);
    guard.check_folder(folder)?;
    centers.iter().try_for_each(|&center| guard.check(trial_path(folder, center)))?;
    guard.check(&sheet)?;

    let rows = search.rows.clone().unwrap_or(0..height);
    let row = rows.start + rows.len() / 2;
    let settings = PipelineOptions {
        remove_rings: options.remove_rings.then_some(true),
        ..PipelineOptions::of_search(search)
    };
    let mut preview = Preview::new(scan);
    let side = width.min(SHOWN_SIDE);
    let mut shown = Array3::zeros((centers.len(), side, side));
    for (done, (&center, mut page)) in centers.iter().zip(shown.outer_iter_mut()).enumerate() {
        job.progress("trials", done, centers.len())?;
        let slice = preview.slice(
            job,
            row,
            &PipelineOptions { center: Some(center), ..settings.clone() },
        )?;
        let parameters = json!({ "center": center }).to_string();
        cubelens_io::create_folder(folder)?;
        VolumeFile::save(
            trial_path(folder, center),
            slice.view().insert_axis(Axis(0)),
            &parameters,
        )?;
        let first = (slice.nrows() - side) / 2;
        page.assign(&slice.slice(s![first..first + side, first..first + side]));
    }
    let labels: Vec<_> = centers.iter().map(f64::to_string).collect();
    let columns = (centers.len() as f64).sqrt().ceil() as usize;
    sheets::labelled_sheet(shown.view(), columns, &labels).save(sheet)?;
    let count = centers.len();
    job.note(format_args!(
        "wrote {count} trials of row {row}, and sheet.png, to {}",
        folder.display()
    ));
    Ok(centers)
}
