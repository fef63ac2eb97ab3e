//! `cubelens stitch`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cubelens::Job;
use cubelens::tomography::stitch;
use serde_json::json;

use crate::report::Report;

#[derive(Args)]
#[command(after_help = "Example: cubelens stitch top.zarr middle.zarr bottom.zarr -o whole.zarr")]
pub struct Arguments {
    /// Two or more volumes that overlap along the axis, in any order and any format that recon writes
    #[arg(required = true, num_args = 2.., value_name = "PART")]
    parts: Vec<PathBuf>,
    /// DIR/, .zarr, .h5, .tif, .ome.tif, .mrc or .npy; it gets the rows and the columns of the first part
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub fn run(Arguments { parts, output }: Arguments, job: &Job) -> Result<Report> {
    let report = stitch(job, &parts, &output)?;
    let lines = parts.iter().zip(&report.offsets).map(|(part, [z, y, x])| {
        format!("{} lies at z {z:.2}  y {y:.2}  x {x:.2}\n", part.display())
    });
    let ([depth, height, width], output) = (report.shape, output.to_string_lossy());
    let summary = format!("wrote {depth} slices of {width} × {height} to {output}");
    let mut fields = json!(report);
    fields["output"] = json!(output);
    Ok(Report::summary(String::from_iter(lines) + &summary, fields))
}
