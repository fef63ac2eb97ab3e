//! `cubelens filter`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cubelens::Job;
use cubelens::filter::{self, FileOptions};

use crate::report::Report;

#[derive(Args)]
#[command(
    after_help = "Example: cubelens filter photo.jpg --bank gabor --orientation-map -o map.png"
)]
pub struct Arguments {
    /// A picture; for a bank, colours become grey
    input: PathBuf,
    /// .npy or .tif for the numbers; .png for a contact sheet
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    options: FileOptions,
}

pub fn run(Arguments { input, output, options }: Arguments, job: &Job) -> Result<Report> {
    Ok(Report::wrote(&output, &filter::file(job, input, &output, &options)?))
}
