//! `cubelens recon`

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::Args;
use cubelens::Job;
use cubelens::tomography::{ReconOptions, SourceOptions, open_scan, reconstruct};
use serde_json::json;

use crate::report::Report;

pub const SCAN_HELP: &str =
    "DXchange or NeXus, a folder of TIFF projections, or a scan or a sinogram in .npy or .tif";

#[derive(Args)]
#[command(after_help = "Examples:
  cubelens recon scan.nxs -o slices/
  cubelens recon scan.h5 --center 295 --filter hann --remove-rings --rows 100..101 -o slice.png
  cubelens recon tiffs/ --flat flats/ --dark darks/ --angles angles.txt -o volume.h5
  cubelens recon scan.nxs --paganin 200 --energy 25 --distance 50 --pixel-size 1.3 -o slices/")]
pub struct Arguments {
    #[arg(help = SCAN_HELP)]
    input: PathBuf,
    /// DIR/ for a TIFF for each slice; .tif, .h5 or .npy for the volume; .png for its middle slice
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    options: ReconOptions,
    #[command(flatten)]
    source: SourceOptions,
}

pub fn run(Arguments { input, output, options, source }: Arguments, job: &Job) -> Result<Report> {
    let start = Instant::now();
    let report = reconstruct(job, open_scan(input, &source)?, &options, &output)?;
    let seconds = start.elapsed().as_secs_f64();

    let rows = report.rows[0]..report.rows[1];
    let mut what = match rows.len() {
        0 => "no rows".into(),
        1 => format!("row {}", rows.start),
        _ => format!("rows {rows:?}"),
    };
    let (slices, [height, width]) = report.shape.split_last_chunk().expect("a slice has two axes");
    if report.written < slices.iter().product() {
        what = format!("the {} missing of {what}", report.written);
    }
    let repairs = match report.bad_pixels {
        0 => String::new(),
        count => format!(", with {count} bad pixels replaced"),
    };
    let output = output.to_string_lossy();
    let summary = format!(
        "wrote {what} as {width} × {height} about the centre {} to {output} in {seconds:.2} s{repairs}",
        report.center
    );
    let mut fields = json!(report);
    fields["output"] = json!(output);
    fields["seconds"] = json!(seconds);
    Ok(Report::summary(summary, fields))
}
