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
    /// Pictures; colours become grey
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// A picture to look at, or .npy or .tif for ln(1 + |F|²). {name} stands for each input's
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub fn run(Arguments { inputs, output }: Arguments, job: &Job) -> Result<Report> {
    super::pictures::run(job, &inputs, &output, |job, input, output| {
        map_pages(job, input, output, |picture| {
            let power =
                log_power_spectrum(&job.device()?.upload(picture.grey().view())?)?.download()?;
            Ok(Picture::from_values(power.insert_axis(Axis(3))).with_pages_of(&picture))
        })
    })
}
