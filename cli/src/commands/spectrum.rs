//! `cubelens spectrum`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cubelens::Job;
use cubelens::fft::log_power_spectrum;
use cubelens::io::{Picture, map_pages};
use ndarray::Axis;

use crate::report::Report;

#[derive(Args)]
#[command(after_help = "Example: cubelens spectrum photo.jpg -o spectrum.png")]
pub struct Arguments {
    /// A picture; colours become grey
    input: PathBuf,
    /// A picture to look at, or .npy or .tif for ln(1 + |F|²)
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub fn run(Arguments { input, output }: Arguments, job: &Job) -> Result<Report> {
    let shape = map_pages(job, input, &output, |picture| {
        let power =
            log_power_spectrum(&job.device()?.upload(picture.grey().view())?)?.download()?;
        Ok(Picture::from_values(power.insert_axis(Axis(3))))
    })?;
    Ok(Report::wrote(&output, &shape))
}
