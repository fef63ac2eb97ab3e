//! `cubelens sift`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cubelens::Job;
use cubelens::sift::{self, FileOptions, FileReport};

use crate::report::Report;

#[derive(Args)]
#[command(after_help = "Examples:
  cubelens sift photo.jpg --max-features 2000 -o features.npz --draw keypoints.png
  cubelens sift photos/ -o features/ --format colmap")]
pub struct Arguments {
    /// Pictures, or folders of them; colours become grey
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// .npz, .txt (COLMAP) or .key (Lowe); DIR/ for a file for each picture; .png only draws
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    options: FileOptions,
}

pub fn run(Arguments { inputs, output, options }: Arguments, job: &Job) -> Result<Report> {
    let report = sift::files(job, &inputs, &output, &options)?;
    let FileReport { pictures, features, skipped, .. } = &report;
    let source = if pictures + skipped.len() > 1 {
        format!(" of {pictures} pictures")
    } else {
        String::new()
    };
    let summary = format!("wrote {features} features{source} to {}", output.display());
    Ok(Report::of_output(summary, &output, &report))
}
