//! `cubelens recon`

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Arg, Args};
use cubelens::tomography::{
    Comparison, ReconOptions, ReconReport, SourceOptions, open_scan, reconstruct,
    reconstruct_batch, try_options,
};
use cubelens::{Job, Keywords, is_batch};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::report::{Report, aligned};

pub const SCAN_HELP: &str = "DXchange or NeXus, Zeiss's .txrm, Nikon's .xtekct, Bruker's .log or GE's .pca, a folder or a quoted pattern of TIFF or FITS projections, or a scan or a sinogram in .npy, .tif, .fits or .mrc";

/// Puts the flags that most runs need first in the help.
pub fn with_common_first(flag: Arg) -> Arg {
    const COMMON: [&str; 10] = [
        "output",
        "angles",
        "flat",
        "dark",
        "center",
        "method",
        "rows",
        "pixel_size",
        "dtype",
        "config",
    ];
    match COMMON.iter().position(|id| flag.get_id() == id) {
        Some(place) => flag.help_heading(None).display_order(place),
        None if flag.is_positional() || flag.get_help_heading().is_some() => flag,
        None if ["port", "no_open", "as_volume"].contains(&flag.get_id().as_str()) => {
            flag.display_order(0)
        }
        None => flag.help_heading("Further options"),
    }
}

#[derive(Args)]
#[command(mut_args = with_common_first, after_help = "Examples:
  cubelens recon scan.nxs -o slices/
  cubelens recon scan.h5 --center 295 --filter hann --rows 100..101 -o slice.png
  cubelens recon tiffs/ --flat flats/ --dark darks/ --angles angles.txt -o volume.h5
  cubelens recon scan.nxs --paganin 200 --energy 25 --distance 50 --pixel-size 1.3 -o slices/
  cubelens recon cone.h5 --source-to-axis 80 --source-to-detector 400 --pixel-size 150 -o slices/
  cubelens recon foam.h5 --split 300 -o series.zarr
  cubelens recon scan.nxs --dry-run --save-config found.toml
  cubelens recon scan.nxs --try filter=ramp,hann,parzen -o trials/
  cubelens recon scan.nxs --try center=1020..1030 --try tilt=0,0.2 --step 2 -o trials/
  cubelens recon a.nxs b.nxs --config night.toml --dtype u16 --circle -o 'out/{name}.zarr'")]
pub struct Arguments {
    #[arg(help = SCAN_HELP, required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    target: Target,
    /// Take flags from a TOML file whose keys are their names; the command line wins
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    options: ReconOptions,
    #[command(flatten)]
    source: SourceOptions,
}

#[derive(Args, Clone, PartialEq, Serialize, Deserialize)]
struct Target {
    /// DIR/ for a TIFF for each slice; .zarr, .h5, .tif, .ome.tif, .mrc or .npy for the volume; .png for
    /// its middle slice. {name} stands for each input's
    #[arg(short, long, value_name = "FILE", required_unless_present_any = ["config", "dry_run"])]
    output: Option<PathBuf>,
    /// Write only the middle slice for each value of a flag, and a sheet of them, to the folder. A..B
    /// stands for a range of numbers; where values have commas, put semicolons between them. Given twice,
    /// it tries each pair
    #[arg(long = "try", value_name = "FLAG=A,B,C")]
    #[serde(rename = "try")]
    tried: Vec<String>,
    /// From one number of such a range to the next, by default 1; a second one is for a second range
    #[arg(long, value_name = "S", allow_negative_numbers = true)]
    step: Vec<f64>,
}

impl Arguments {
    /// Takes its own keys of a file of settings.
    pub fn take(&mut self, keywords: &mut Keywords) -> cubelens::Result<()> {
        self.target = keywords.take_onto(self.target.clone())?;
        self.source = keywords.take_onto(self.source.clone())?;
        self.options = keywords.take_onto(self.options.clone())?;
        Ok(())
    }
}

pub fn run(arguments: Arguments, job: &Job) -> Result<Report> {
    let Arguments { inputs, target: Target { output, tried, step }, options, source, .. } =
        arguments;
    ensure!(output.is_some() || options.dry_run, "give --output, or --dry-run");
    let output = output.unwrap_or_default();
    if !tried.is_empty() {
        ensure!(!is_batch(&inputs, &output), "--try takes one scan, and no {{name}}");
        return run_trials(
            job,
            &inputs[0],
            &Comparison::new(source, options, &tried, &step)?,
            &output,
        );
    }
    ensure!(step.is_empty(), "--step is only for --try");
    if is_batch(&inputs, &output) {
        let outcomes = reconstruct_batch(job, &inputs, &source, &options, &output)?;
        let describe = |report: &ReconReport| {
            (json!(report), vec![report.center.to_string(), report.written.to_string()])
        };
        return Ok(Report::of_batch(job, "scans", &outcomes, &["centre", "slices"], describe));
    }
    let start = Instant::now();
    let report = reconstruct(job, open_scan(&inputs[0], &source)?, &options, &output)?;
    let seconds = start.elapsed().as_secs_f64();

    let rows = report.rows[0]..report.rows[1];
    let mut what = match rows.len() {
        0 => "no rows".into(),
        1 => format!("row {}", rows.start),
        _ => format!("rows {rows:?}"),
    };
    if let Some([first, end]) = report.steps {
        what = format!("steps {first}..{end} of {what}");
    }
    let (slices, [height, width]) = report.shape.split_last_chunk().expect("a slice has two axes");
    if report.written < slices.iter().product() && !options.dry_run {
        what = format!("the {} missing of {what}", report.written);
    }
    let repairs = match report.bad_pixels {
        0 => String::new(),
        count => format!(", with {count} bad pixels replaced"),
    };
    let window = report
        .window
        .map_or(String::new(), |[low, high]| format!(" and in the window {low}..{high}"));
    let weight = report.weight.map_or(String::new(), |weight| format!(" with the weight {weight}"));
    let output = output.to_string_lossy();
    let what =
        format!("{what} as {width} × {height} about the centre {}{weight}{window}", report.center);
    let mut fields = json!(report);
    fields["output"] = json!(Some(&output).filter(|output| !output.is_empty()));
    fields["seconds"] = json!(seconds);
    Ok(match options.dry_run {
        true => Report::answer(format!("a run would write {what}"), fields),
        false => {
            Report::summary(format!("wrote {what} to {output} in {seconds:.2} s{repairs}"), fields)
        }
    })
}

fn run_trials(job: &Job, input: &Path, comparison: &Comparison, folder: &Path) -> Result<Report> {
    let reports = try_options(job, input, comparison, folder)?;
    let (mut entries, mut table) = (json!(reports), vec![vec!["trial".into(), "sharpness".into()]]);
    for (number, report) in reports.iter().enumerate() {
        entries[number]["output"] = json!(report.output.to_string_lossy());
        table.push(vec![
            report.label.clone(),
            report.sharpness.map_or("-".into(), |it| format!("{it:.3}")),
        ]);
    }
    let folder = folder.to_string_lossy();
    job.note(format_args!("wrote {} trials, and sheet.png, to {folder}", reports.len()));
    Ok(Report::answer(aligned(&table), json!({ "output": folder, "trials": entries })))
}
