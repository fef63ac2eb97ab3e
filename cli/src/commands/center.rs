//! `cubelens center`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use cubelens::tomography::{
    CenterOptions, Pipeline, PipelineOptions, SourceOptions, diagnose, find_center, open_scan,
};
use cubelens::{Job, Span};
use cubelens_io::{Scan, VolumeFile, sheets};
use ndarray::{Array3, Axis, s};
use serde_json::json;

use crate::report::Report;

const MAX_TRIALS: usize = 1000;
/// The contact sheet shows the middle of each slice, where its pixels can still be seen.
const SHOWN_SIDE: usize = 512;

#[derive(Args)]
#[command(after_help = "Examples:
  cubelens center scan.nxs
  cubelens center scan.nxs --try 1015..=1030 --step 0.5 -o trials/")]
pub struct Arguments {
    #[arg(help = super::recon::SCAN_HELP)]
    input: PathBuf,
    /// Search only these rows; trials show the middle one
    #[arg(long, value_name = "A..B")]
    rows: Option<Span<usize>>,
    /// Write a slice for each of these centres, and a contact sheet
    #[arg(long = "try", value_name = "A..B", allow_hyphen_values = true, requires = "output")]
    trials: Option<Span<f64>>,
    /// From one trial to the next, in columns
    #[arg(
        long,
        value_name = "S",
        default_value_t = 1.0,
        allow_negative_numbers = true,
        requires = "output"
    )]
    step: f64,
    /// The folder for the trials [default without --try: 10 columns to either side of the centre]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Remove rings from the trials
    #[arg(long, requires = "output")]
    remove_rings: bool,
    /// The scan is a full turn about an axis near the detector's edge
    #[arg(long)]
    half_acquisition: bool,
    #[command(flatten)]
    source: SourceOptions,
}

pub fn run(arguments: Arguments, job: &Job) -> Result<Report> {
    let scan = open_scan(&arguments.input, &arguments.source)?;
    let [_, height, columns] = scan.projections.shape();
    let rows = arguments.rows.map_or(0..height, Span::range);
    let search = CenterOptions::default().half_acquisition(arguments.half_acquisition);
    let found = find_center(&scan, search.rows(rows.clone()))?;
    job.warn_of(diagnose(&scan)?.into_iter().chain(found.warning()))?;
    // The search needs no device, but the report names one as every command's does.
    job.device()?;
    let mut fields = json!({ "center": found.column, "sure": found.is_sure });
    if let Some(folder) = &arguments.output {
        let middle = found.column.round();
        let around = Span {
            start: (middle - 10.0).max(0.0),
            end: (middle + 10.0).min(columns as f64 - 1.0),
            inclusive: true,
        };
        let (centers, row) = (
            centers(arguments.trials.unwrap_or(around), arguments.step, columns)?,
            rows.start + rows.len() / 2,
        );
        let mut guard = job.guard().reads_scan(&scan);
        guard.check_folder(folder)?;
        centers
            .iter()
            .map(|&center| trial_path(folder, center))
            .chain([folder.join("sheet.png")])
            .try_for_each(|path| guard.check(path))?;
        let options = PipelineOptions::default()
            .center(found.column)
            .rows(row..row + 1)
            .remove_rings(arguments.remove_rings);
        let sinogram = Pipeline::new(job.device()?, scan.clone(), options)?.sinogram()?;
        let mut single = Scan::from_samples(&arguments.input, sinogram)?;
        single.degrees = scan.degrees;
        write_trials(&single, &centers, arguments.half_acquisition, folder, job)?;
        job.note(format_args!(
            "wrote {} trials of row {row}, and sheet.png, to {}",
            centers.len(),
            folder.display()
        ));
        (fields["trials"], fields["output"]) = (json!(centers), json!(folder.to_string_lossy()));
    }
    Ok(Report::answer(found.column.to_string(), fields))
}

fn centers(
    Span { start, end, inclusive }: Span<f64>,
    step: f64,
    columns: usize,
) -> Result<Vec<f64>> {
    ensure!(step >= 0.01 && step.is_finite(), "--step: {step} is not 0.01 or more");
    let last = columns as f64 - 0.5;
    ensure!(
        -0.5 <= start && end <= last,
        "--try: {start} to {end} is off the detector, which spans -0.5 to {last}"
    );
    let steps = (end - start) / step;
    let count =
        if inclusive { (steps + 1e-6).floor() + 1.0 } else { (steps - 1e-6).ceil() } as usize;
    ensure!(
        (1..=MAX_TRIALS).contains(&count),
        "--try: {start} to {end} has {count} steps of {step}, not 1 to {MAX_TRIALS}"
    );
    Ok((0..count).map(|index| (100.0 * (start + step * index as f64)).round() / 100.0).collect())
}

fn trial_path(folder: &Path, center: f64) -> PathBuf {
    folder.join(format!("center_{center:07.2}.tif"))
}

fn write_trials(
    sinogram: &Scan,
    centers: &[f64],
    is_half: bool,
    folder: &Path,
    job: &Job,
) -> Result<()> {
    cubelens_io::create_folder(folder)?;
    let side = sinogram.projections.shape()[2].min(SHOWN_SIDE);
    let mut shown = Array3::zeros((centers.len(), side, side));
    for (done, (&center, mut page)) in centers.iter().zip(shown.outer_iter_mut()).enumerate() {
        job.progress("trials", done, centers.len())?;
        let options = PipelineOptions::default().center(center).half_acquisition(is_half);
        let slices = Pipeline::new(job.device()?, sinogram.clone(), options)?.volume()?;
        let (path, parameters) = (trial_path(folder, center), json!({ "center": center }));
        VolumeFile::save(path, slices.view(), &parameters.to_string())?;
        let first = (slices.len_of(Axis(1)) - side) / 2;
        page.assign(&slices.slice(s![0, first..first + side, first..first + side]));
    }
    let labels: Vec<_> = centers.iter().map(f64::to_string).collect();
    let columns = (centers.len() as f64).sqrt().ceil() as usize;
    Ok(sheets::labelled_sheet(shown.view(), columns, &labels).save(folder.join("sheet.png"))?)
}
