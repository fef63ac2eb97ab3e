//! `cubelens fft`

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;
use cubelens::fft::{Options, Plan, RealInversePlan, RealPlan};
use cubelens::{Device, Job};
use cubelens_io::{Numbers, NumbersFile};

use crate::pictures;
use crate::report::Report;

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

pub fn run(arguments: Arguments, job: &Job) -> Result<Report> {
    let Arguments { input, output, dims, .. } = &arguments;
    pictures::check_output(job, input, [], output)?;
    let file = NumbersFile::open(input)?;
    let shape = file.shape();
    ensure!(
        !shape.is_empty() && !shape.contains(&0),
        "{}: an array of {shape:?} has nothing to transform",
        input.display()
    );
    let is_batch = shape.len() > dims.unwrap_or(2);
    pictures::map_numbers((file, input), is_batch, output, job, |numbers, _| {
        transform(numbers, &arguments, job.device()?)
    })
}

fn transform(numbers: Numbers, arguments: &Arguments, device: &Device) -> Result<Numbers> {
    let mut shape = numbers.shape().to_vec();
    let options = arguments.dims.into_iter().fold(Options::default(), Options::dims);
    Ok(match (numbers, arguments.real, arguments.inverse) {
        (Numbers::Real(values), true, false) => {
            let mut plan = RealPlan::new(device, &shape, options)?;
            Numbers::Complex(plan.run(&device.upload(values.view())?)?.download()?)
        }
        (Numbers::Complex(_), true, false) => {
            bail!("{}: its values are complex; leave out --real", arguments.input.display())
        }
        (numbers, true, true) => {
            let last = shape.last_mut().expect("it has an axis");
            let bins = *last;
            let even = 2 * (bins - 1);
            *last = arguments.length.unwrap_or(even.max(1));
            ensure!(
                *last / 2 + 1 == bins,
                "--length: {bins} bins come from {even} or {} samples, not {last}",
                even + 1
            );
            let mut plan = RealInversePlan::new(device, &shape, options)?;
            let half = device.upload(numbers.into_complex().view())?;
            Numbers::Real(plan.run(&half)?.download()?)
        }
        (numbers, false, inverse) => {
            let mut plan =
                if inverse { Plan::inverse } else { Plan::new }(device, &shape, options)?;
            let values = device.upload(numbers.into_complex().view())?;
            Numbers::Complex(plan.run(&values)?.download()?)
        }
    })
}
