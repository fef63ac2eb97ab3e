//! `cubelens spectrum`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cubelens::fft::log_power_spectrum;
use cubelens_io::Picture;
use ndarray::Axis;

use crate::context::{Context, Report};
use crate::pictures;

#[derive(Args)]
#[command(after_help = "Example: cubelens spectrum photo.jpg -o spectrum.png")]
pub struct Arguments {
    /// A picture; colours become grey
    input: PathBuf,
    /// A picture to look at, or .npy or .tif for ln(1 + |F|²)
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub fn run(Arguments { input, output }: Arguments, context: &Context) -> Result<Report> {
    let grey = pictures::open(&input, context)?.grey();
    let power = log_power_spectrum(&context.device()?.upload(grey.view())?)?.download()?;
    pictures::save(&Picture::from_values(power.insert_axis(Axis(3))), &output, context)
}
