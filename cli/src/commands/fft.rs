//! `cubelens fft`

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;
use cubelens::fft::{Options, Plan, RealInversePlan, RealPlan, real_length};
use cubelens::io::pages;
use cubelens::{Device, Job};
use cubelens_io::{Numbers, NumbersFile};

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
    #[command(flatten)]
    options: Options,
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
    let Arguments { input, output, options, .. } = &arguments;
    pages::guard_output(job, input, [], output)?;
    let file = NumbersFile::open(input)?;
    let shape = file.shape();
    ensure!(
        !shape.is_empty() && !shape.contains(&0),
        "{}: an array of {shape:?} has nothing to transform",
        input.display()
    );
    let is_batch = shape.len() > options.transformed_axes(shape.len());
    let shape = pages::map_numbers(job, (file, input), is_batch, output, |numbers, _| {
        transform(numbers, &arguments, job.device()?)
    })?;
    Ok(Report::wrote(output, &shape))
}

fn transform(numbers: Numbers, arguments: &Arguments, device: &Device) -> Result<Numbers> {
    let mut shape = numbers.shape().to_vec();
    let options = arguments.options.clone();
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
            *last = real_length(*last, arguments.length)?;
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
