//! `cubelens kernel`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cubelens::Job;
use cubelens::filter::{KernelKind, KernelOptions, write_kernel};

use crate::report::Report;

#[derive(Args)]
#[command(
    after_help = "Example: cubelens kernel gabor --period 12 --theta 0,45,90,135 -o gabors.png"
)]
pub struct Arguments {
    /// The formula
    #[arg(value_enum, ignore_case = true)]
    kind: KernelKind,
    /// .npy or .tif for the taps; .png to look at them
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    options: KernelOptions,
}

pub fn run(Arguments { kind, output, options }: Arguments, job: &Job) -> Result<Report> {
    Ok(Report::wrote(&output, &write_kernel(job, kind, &options, &output)?))
}
