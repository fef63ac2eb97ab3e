//! `cubelens fft`

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;
use cubelens::fft::{Options, Plan, RealInversePlan, RealPlan};
use cubelens_io::Numbers;

use crate::context::{Context, Report};
use crate::pictures;

#[derive(Args)]
#[command(
    after_help = "Signs and scales are NumPy's.\n\nExample: cubelens fft photo.png --real -o half.npy"
)]
pub struct Arguments {
    /// A .npy array, or a picture, whose channels become a leading axis
    input: PathBuf,
    /// .npy; a real result may also be a picture
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// How many of the last axes to transform [default: 2, or 1 for a vector]
    #[arg(long, value_name = "1|2|3")]
    dims: Option<usize>,
    /// Transform back, and divide by the number of points
    #[arg(long)]
    inverse: bool,
    /// From a real array to half its spectrum, or back with --inverse
    #[arg(long)]
    real: bool,
    /// The last axis of a real inverse [default: even]
    #[arg(long, value_name = "N", requires_all = ["real", "inverse"])]
    length: Option<usize>,
}

pub fn run(
    Arguments { input, output, dims, inverse, real, length }: Arguments,
    context: &Context,
) -> Result<Report> {
    let (numbers, name) = (Numbers::open(&input)?, input.display());
    let mut shape = numbers.shape().to_vec();
    ensure!(
        !shape.is_empty() && !shape.contains(&0),
        "{name}: an array of {shape:?} has nothing to transform"
    );
    let options = dims.map_or_else(Options::default, |dims| Options::default().dims(dims));
    let device = context.device()?;
    let result = match (numbers, real, inverse) {
        (Numbers::Real(values), true, false) => {
            let mut plan = RealPlan::new(device, &shape, options)?;
            Numbers::Complex(plan.run(&device.upload(values.view())?)?.download()?)
        }
        (Numbers::Complex(_), true, false) => {
            bail!("{name}: its values are complex; leave out --real")
        }
        (numbers, true, true) => {
            let last = shape.last_mut().expect("it has an axis");
            let (bins, even) = (*last, 2 * (*last - 1));
            *last = length.unwrap_or(even.max(1));
            ensure!(
                *last / 2 + 1 == bins,
                "--length: {bins} bins come from {even} or {} samples, not {last}",
                even + 1
            );
            let mut plan = RealInversePlan::new(device, &shape, options)?;
            Numbers::Real(plan.run(&device.upload(numbers.into_complex().view())?)?.download()?)
        }
        (numbers, false, _) => {
            let mut plan =
                if inverse { Plan::inverse } else { Plan::new }(device, &shape, options)?;
            Numbers::Complex(plan.run(&device.upload(numbers.into_complex().view())?)?.download()?)
        }
    };
    pictures::save_numbers(result, &output, context)
}
