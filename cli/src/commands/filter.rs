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
    /// Pictures; for a bank, colours become grey
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// .npy or .tif for the numbers; .png for a contact sheet. {name} stands for each input's
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    options: FileOptions,
}

pub fn run(Arguments { inputs, output, options }: Arguments, job: &Job) -> Result<Report> {
    super::pictures::run(job, &inputs, &output, |job, input, output| {
        filter::file(job, input, output, &options)
    })
}
