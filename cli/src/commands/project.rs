//! `cubelens project`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cubelens::Job;
use cubelens::tomography::{ProjectOptions, project};

use crate::report::Report;

#[derive(Args)]
#[command(after_help = "Examples:
  cubelens project volume.tif --views 900 -o scan.h5
  cubelens project slice.npy --angles angles.txt --center 250.5 -o sinogram.npy
  cubelens project volume.npy --cone-vectors views.txt --voxel-size 50 --detector 480,640 -o scan.npy")]
pub struct Arguments {
    /// A slice or a volume, in .npy, .tif, .h5, .mrc or a folder
    input: PathBuf,
    /// .npy or .tif; .h5 has the angles and the geometry too
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    options: ProjectOptions,
}

pub fn run(Arguments { input, output, options }: Arguments, job: &Job) -> Result<Report> {
    let report = project(job, input, &options, &output)?;
    let summary = format!(
        "wrote {} projections about the centre {} to {}",
        report.shape[0],
        report.center,
        output.display()
    );
    Ok(Report::of_output(summary, &output, &report))
}
