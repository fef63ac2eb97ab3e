//! `cubelens blur` and `cubelens edges`

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use cubelens::Job;
use cubelens::blur::{self, Options};

use crate::pictures;
use crate::report::Report;
use crate::values::{Border, Method};

#[derive(Clone, Copy, ValueEnum)]
enum Profile {
    /// The periodic gains of BrookGPU's qfft program
    Qfft,
}

#[derive(Args)]
#[command(after_help = "Example: cubelens blur photo.png --sigma 3 -o soft.png")]
pub struct Arguments {
    /// PNG, JPEG, TIFF, PNM or .npy
    input: PathBuf,
    /// Any of the same formats
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The Gaussian's standard deviation in pixels; 0 does not blur
    #[arg(
        long,
        value_name = "S",
        allow_negative_numbers = true,
        required_unless_present = "profile"
    )]
    sigma: Option<f64>,
    /// What lies past the picture's edges
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    border: Border,
    /// How the convolution is computed
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    method: Method,
    /// A fixed filter instead of a Gaussian
    #[arg(long, value_enum, ignore_case = true, conflicts_with_all = ["sigma", "border"])]
    profile: Option<Profile>,
}

pub fn run(arguments: Arguments, edges: bool, job: &Job) -> Result<Report> {
    pictures::check_output(job, &arguments.input, [], &arguments.output)?;
    let options = arguments.sigma.map_or_else(Options::qfft, Options::gaussian);
    let options =
        options.edges(edges).border(arguments.border.into()).method(arguments.method.into());
    pictures::map_pages(&arguments.input, &arguments.output, job, |picture| {
        let result = picture.with_values(blur::picture(
            job.device()?,
            picture.values().view(),
            options.clone(),
        )?);
        Ok(if edges { result.unbounded() } else { result })
    })
}
