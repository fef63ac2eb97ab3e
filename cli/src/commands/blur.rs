//! `cubelens blur` and `cubelens edges`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cubelens::Job;
use cubelens::blur::{self, Options};

use crate::report::Report;

#[derive(Args)]
#[command(after_help = "Example: cubelens blur photo.png --sigma 3 -o soft.png")]
pub struct Arguments {
    /// PNG, JPEG, TIFF, PNM or .npy
    input: PathBuf,
    /// Any of the same formats
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    options: Options,
}

pub fn run(
    Arguments { input, output, options }: Arguments,
    edges: bool,
    job: &Job,
) -> Result<Report> {
    Ok(Report::wrote(&output, &blur::file(job, input, &output, &options.edges(edges))?))
}
