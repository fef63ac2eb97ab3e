//! `cubelens kernel`

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use clap::{Args, ValueEnum};
use cubelens::Job;
use cubelens::filter::{self, Kernel, generate};
use ndarray::Axis;

use crate::report::Report;
use crate::stack::StackFile;

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// One row of a Gaussian of sum 1: --sigma
    Gaussian,
    /// The oriented second derivative of a Gaussian: --sigma, --theta
    Dog,
    /// A wave under a Gaussian: --period, --sigma, --sigma-minor, --phase, --theta
    Gabor,
    /// The filter of HMAX's S1 layer: --size, --gamma, --div, --theta
    Hmax,
    /// A round Gaussian less a wider one: --sigma, --sigma-outer
    Bandpass,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Normalize {
    #[default]
    None,
    /// Divide by the sum
    Sum,
    /// Subtract the mean
    ZeroMean,
    /// Subtract the mean, and divide by the L2 norm
    Unit,
}

#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Example: cubelens kernel gabor --period 12 --theta 0,45,90,135 -o gabors.png"
)]
pub struct Arguments {
    /// The formula
    #[arg(value_enum, ignore_case = true)]
    kind: Kind,
    /// .npy or .tif for the taps; .png to look at them
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The Gaussian's standard deviation in pixels [default for gabor: 0.56 periods]
    #[arg(long)]
    sigma: Option<f64>,
    /// The same along the stripes [default: --sigma]
    #[arg(long)]
    sigma_minor: Option<f64>,
    /// The same of the wider Gaussian [default: 1.6 times --sigma]
    #[arg(long)]
    sigma_outer: Option<f64>,
    /// The wave's period in pixels
    #[arg(long)]
    period: Option<f64>,
    /// The wave's phase in degrees [default: 0]
    #[arg(long)]
    phase: Option<f64>,
    /// Degrees from +x toward +y; several give a bank [default: 0]
    #[arg(long, value_name = "A,B,..", value_delimiter = ',', allow_hyphen_values = true)]
    theta: Vec<f64>,
    /// The side in pixels
    #[arg(long, value_name = "N")]
    size: Option<usize>,
    /// The envelope's aspect ratio [default: 0.3]
    #[arg(long)]
    gamma: Option<f64>,
    /// Half periods across the filter [default: 4]
    #[arg(long)]
    div: Option<f64>,
    /// Taps to either side of the middle [default: enough for the sigma]
    #[arg(long, value_name = "R")]
    radius: Option<usize>,
    /// How to scale the taps
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    normalize: Normalize,
}

impl Arguments {
    /// Takes the flags that the kind uses, and refuses any other.
    fn kernel(&mut self) -> Result<Kernel> {
        let needed = |flag: &mut Option<f64>, name| {
            flag.take().with_context(|| format!("this kind needs --{name}"))
        };
        let kernel = match self.kind {
            Kind::Gaussian => Kernel::gaussian(needed(&mut self.sigma, "sigma")?),
            Kind::Dog => Kernel::dog(needed(&mut self.sigma, "sigma")?),
            Kind::Gabor => {
                let kernel = Kernel::gabor(needed(&mut self.period, "period")?);
                let kernel = self.sigma.take().into_iter().fold(kernel, Kernel::sigma);
                let kernel = self.sigma_minor.take().into_iter().fold(kernel, Kernel::sigma_minor);
                self.phase.take().into_iter().fold(kernel, Kernel::phase)
            }
            Kind::Hmax => {
                let kernel = Kernel::hmax(self.size.take().context("this kind needs --size")?);
                let kernel = self.gamma.take().into_iter().fold(kernel, Kernel::gamma);
                self.div.take().into_iter().fold(kernel, Kernel::div)
            }
            Kind::Bandpass => {
                let sigma = needed(&mut self.sigma, "sigma")?;
                Kernel::bandpass(sigma, self.sigma_outer.take().unwrap_or(1.6 * sigma))
            }
        };
        let unused = [
            ("sigma", self.sigma.is_some()),
            ("sigma-minor", self.sigma_minor.is_some()),
            ("sigma-outer", self.sigma_outer.is_some()),
            ("period", self.period.is_some()),
            ("phase", self.phase.is_some()),
            ("size", self.size.is_some()),
            ("gamma", self.gamma.is_some()),
            ("div", self.div.is_some()),
            ("radius", self.radius.is_some() && matches!(self.kind, Kind::Hmax)),
            (
                "theta",
                !self.theta.is_empty() && matches!(self.kind, Kind::Gaussian | Kind::Bandpass),
            ),
        ];
        if let Some((name, _)) = unused.iter().find(|flag| flag.1) {
            bail!("--{name}: this kind does not take it");
        }
        Ok(self.radius.map_or(kernel, |radius| kernel.radius(radius)).normalize(
            match self.normalize {
                Normalize::None => filter::Normalize::None,
                Normalize::Sum => filter::Normalize::Sum,
                Normalize::ZeroMean => filter::Normalize::ZeroMean,
                Normalize::Unit => filter::Normalize::Unit,
            },
        ))
    }
}

pub fn run(mut arguments: Arguments, job: &Job) -> Result<Report> {
    let kernel = arguments.kernel()?;
    job.guard().check(&arguments.output)?;
    let turned: Vec<_> = arguments.theta.iter().map(|&theta| kernel.theta(theta)).collect();
    let filters = if turned.is_empty() { vec![kernel] } else { turned };
    let mut taps = generate(job.device()?, &filters)?.download()?.into_dyn();
    if filters.len() == 1 {
        taps.index_axis_inplace(Axis(0), 0);
    }
    if matches!(arguments.kind, Kind::Gaussian) {
        taps.index_axis_inplace(Axis(0), 0);
    }
    StackFile::save(&arguments.output, taps, None)
}
