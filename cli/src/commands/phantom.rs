//! `cubelens phantom`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cubelens::Job;
use cubelens::tomography::{PhantomOptions, PhantomReport, write_phantom};
use ndarray::ArrayView2;

use crate::report::Report;

#[derive(Args)]
#[command(after_help = "Examples:
  cubelens phantom -o scan.h5 --size 1024 --rows 16
  cubelens phantom -o chip.h5 --size 256 --rows 256 --lamino-angle 30")]
pub struct Arguments {
    /// .h5 for raw counts in DXchange; .npy or .tif for line integrals; .png to look at
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    options: PhantomOptions,
}

pub fn run(Arguments { output, options }: Arguments, job: &Job) -> Result<Report> {
    let report = write_phantom(job, &options, &output)?;
    let PhantomReport { shape, center, attenuation, .. } = &report;
    let PhantomOptions { size, rows, .. } = options;
    let summary = format!(
        "wrote {} projections of {rows} × {size} to {}; the centre is {center}, and the skull attenuates {attenuation} per pixel",
        shape[0],
        output.display()
    );
    Ok(Report::of_output(summary, &output, &report))
}

/// The peak signal-to-noise ratio in dB inside the slice's circle, for a peak of 1.
pub fn psnr(slice: ArrayView2<f32>, truth: ArrayView2<f32>) -> f64 {
    let middle = (slice.nrows() as f64 - 1.0) / 2.0;
    let mut sum = 0.0;
    let mut count = 0.0;
    for ((row, column), value) in slice.indexed_iter() {
        if (row as f64 - middle).hypot(column as f64 - middle) <= middle - 0.5 {
            sum += f64::from(value - truth[(row, column)]).powi(2);
            count += 1.0;
        }
    }
    -10.0 * (sum / count).log10()
}
