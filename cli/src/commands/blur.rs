//! `cubelens blur` and `cubelens edges`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cubelens::Job;
use cubelens::blur::{self, Options};

use crate::report::Report;

#[derive(Args)]
#[command(after_help = "Examples:
  cubelens blur photo.png --sigma 3 -o soft.png
  cubelens blur *.tif --sigma 1,2,2 --ignore-nan -o 'soft/{name}.tif'")]
pub struct Arguments {
    /// PNG, JPEG, TIFF, PNM, BMP, WebP or .npy
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// PNG, JPEG, TIFF, PNM or .npy; {name} stands for each input's
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    options: Options,
}

pub fn run(
    Arguments { inputs, output, options }: Arguments,
    edges: bool,
    job: &Job,
) -> Result<Report> {
    let options = blur::Options { edges, ..options };
    options.validate()?;
    super::pictures::run(job, &inputs, &output, |job, input, output| {
        blur::file(job, input, output, &options)
    })
}
