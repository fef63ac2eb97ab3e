//! A filter by the name of its kind, as a person or a stored setting describes it.

use ndarray::{ArrayD, Axis};
use serde::{Deserialize, Serialize};

use super::{Kernel, Normalize, generate};
use crate::{Device, Error, Result};

/// The ratio of a band-pass filter's sigmas that best fits a Laplacian of a Gaussian (Marr and
/// Hildreth, Proceedings of the Royal Society B 207, 1980).
const OUTER_RATIO: f64 = 1.6;

/// A formula of [`Kernel`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum KernelKind {
    /// One row of a Gaussian of sum 1, from sigma.
    Gaussian,
    /// The oriented second derivative of a Gaussian, from sigma and theta.
    Dog,
    /// A wave under a Gaussian, from period, sigma, sigma-minor, phase and theta.
    Gabor,
    /// The filter of HMAX's S1 layer, from size, gamma, div and theta.
    Hmax,
    /// A round Gaussian less a wider one, from sigma and sigma-outer.
    Bandpass,
}

/// The parameters of every [`KernelKind`]. Each kind takes some of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(allow_negative_numbers = true, about = None, long_about = None))]
pub struct KernelOptions {
    /// The Gaussian's standard deviation in pixels; for gabor by default 0.56 periods
    #[cfg_attr(feature = "clap", arg(long))]
    pub sigma: Option<f64>,
    /// The standard deviation along the stripes; by default the sigma
    #[cfg_attr(feature = "clap", arg(long))]
    pub sigma_minor: Option<f64>,
    /// The standard deviation of the wider Gaussian; by default 1.6 times the sigma
    #[cfg_attr(feature = "clap", arg(long))]
    pub sigma_outer: Option<f64>,
    /// The wave's period in pixels
    #[cfg_attr(feature = "clap", arg(long))]
    pub period: Option<f64>,
    /// The wave's phase in degrees; by default 0
    #[cfg_attr(feature = "clap", arg(long))]
    pub phase: Option<f64>,
    /// Degrees from +x toward +y, by default 0; several give a bank
    #[cfg_attr(
        feature = "clap",
        arg(long, value_name = "A,B,..", value_delimiter = ',', allow_hyphen_values = true)
    )]
    pub theta: Vec<f64>,
    /// The filter's side in pixels
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub size: Option<usize>,
    /// The envelope's aspect ratio; by default 0.3
    #[cfg_attr(feature = "clap", arg(long))]
    pub gamma: Option<f64>,
    /// The number of half periods across the filter; by default 4
    #[cfg_attr(feature = "clap", arg(long))]
    pub div: Option<f64>,
    /// The number of taps to either side of the middle; by default enough for the sigma
    #[cfg_attr(feature = "clap", arg(long, value_name = "R"))]
    pub radius: Option<usize>,
    /// How to scale the taps
    #[cfg_attr(feature = "clap", arg(long, value_enum, default_value_t, ignore_case = true))]
    pub normalize: Normalize,
}

impl KernelOptions {
    /// Refuses any that is given although `kind` does not take it.
    pub fn check_unused(&self, kind: KernelKind) -> Result<()> {
        use KernelKind::{Bandpass, Dog, Gabor, Gaussian, Hmax};
        let options: [(_, _, &[KernelKind]); 10] = [
            ("sigma", self.sigma.is_some(), &[Gaussian, Dog, Gabor, Bandpass]),
            ("sigma-minor", self.sigma_minor.is_some(), &[Gabor]),
            ("sigma-outer", self.sigma_outer.is_some(), &[Bandpass]),
            ("period", self.period.is_some(), &[Gabor]),
            ("phase", self.phase.is_some(), &[Gabor]),
            ("size", self.size.is_some(), &[Hmax]),
            ("gamma", self.gamma.is_some(), &[Hmax]),
            ("div", self.div.is_some(), &[Hmax]),
            ("radius", self.radius.is_some(), &[Gaussian, Dog, Gabor, Bandpass]),
            ("theta", !self.theta.is_empty(), &[Dog, Gabor, Hmax]),
        ];
        match options.iter().find(|(_, is_given, takers)| *is_given && !takers.contains(&kind)) {
            Some((name, ..)) => Err(Error::option(name, "this kind does not take it")),
            None => Ok(()),
        }
    }

    /// The filter for each θ. Options that `kind` does not take are ignored.
    pub fn kernels(&self, kind: KernelKind) -> Result<Vec<Kernel>> {
        let missing = |name| Error::option(name, "this kind needs it");
        let sigma = self.sigma.ok_or(missing("sigma"));
        let mut kernel = match kind {
            KernelKind::Gaussian => Kernel::gaussian(sigma?),
            KernelKind::Dog => Kernel::dog(sigma?),
            KernelKind::Gabor => Kernel::gabor(self.period.ok_or(missing("period"))?),
            KernelKind::Hmax => Kernel::hmax(self.size.ok_or(missing("size"))?),
            KernelKind::Bandpass => {
                let sigma = sigma?;
                Kernel::bandpass(sigma, self.sigma_outer.unwrap_or(OUTER_RATIO * sigma))
            }
        };
        kernel = self.sigma.into_iter().fold(kernel, Kernel::sigma);
        kernel = self.sigma_minor.into_iter().fold(kernel, Kernel::sigma_minor);
        kernel = self.phase.into_iter().fold(kernel, Kernel::phase);
        kernel = self.gamma.into_iter().fold(kernel, Kernel::gamma);
        kernel = self.div.into_iter().fold(kernel, Kernel::div);
        kernel = self.radius.into_iter().fold(kernel, Kernel::radius).normalize(self.normalize);
        let angles = if self.theta.is_empty() { &[0.0] } else { &self.theta[..] };
        Ok(angles.iter().map(|&theta| kernel.theta(theta)).collect())
    }

    /// The taps on the host: a Gaussian's row, one filter's square, or a bank of squares.
    pub async fn taps_async(&self, device: &Device, kind: KernelKind) -> Result<ArrayD<f32>> {
        let filters = self.kernels(kind)?;
        let mut taps = generate(device, &filters)?.download_async().await?.into_dyn();
        if kind == KernelKind::Gaussian {
            taps.index_axis_inplace(Axis(1), 0);
        }
        if filters.len() == 1 {
            taps.index_axis_inplace(Axis(0), 0);
        }
        Ok(taps)
    }
}
