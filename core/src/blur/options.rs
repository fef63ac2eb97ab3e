//! What a blur can be asked for, and the taps that this gives.

use num_complex::Complex64;
use serde::{Deserialize, Serialize};

use super::Method;
use crate::fft::{WidePlanner, signed};
use crate::{Border, Device, Error, Result, separable};

const MAX_SIGMA: f64 = 1e6;

/// A fixed filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Profile {
    /// The periodic gains of BrookGPU's qfft program.
    Qfft,
}

/// A Gaussian's standard deviation in pixels. As text it is `S`, `Y,X` or `Z,Y,X`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected one, two or three numbers")]
#[non_exhaustive]
pub enum Sigma {
    /// In both directions of each page.
    Round(f64),
    /// Down and across.
    Plane([f64; 2]),
    /// From page to page, down and across.
    Volume([f64; 3]),
}

impl std::str::FromStr for Sigma {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text
            .split(',')
            .map(|word| word.trim().parse())
            .collect::<Result<Vec<_>, _>>()
            .as_deref()
        {
            Ok(&[both]) => Ok(Self::Round(both)),
            Ok(&[y, x]) => Ok(Self::Plane([y, x])),
            Ok(&[z, y, x]) => Ok(Self::Volume([z, y, x])),
            _ => Err("expected S, Y,X or Z,Y,X, with a point for decimals"),
        }
    }
}

/// What a blur does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
pub struct Options {
    /// The Gaussian's standard deviation in pixels, or one for each axis; 0 does not blur
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            value_name = "S|Z,Y,X",
            allow_hyphen_values = true,
            required_unless_present = "profile"
        )
    )]
    pub sigma: Option<Sigma>,
    /// The Gaussian's border, and the method.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub convolution: separable::Options,
    /// A fixed filter instead of a Gaussian
    #[cfg_attr(feature = "clap", arg(long, value_enum, ignore_case = true, conflicts_with_all = ["sigma", "border"]))]
    pub profile: Option<Profile>,
    /// Take the weighted mean of the finite samples, which fills holes
    #[cfg_attr(feature = "clap", arg(long, conflicts_with = "profile"))]
    pub ignore_nan: bool,
    /// The last of two or four channels is alpha, and weights the others
    #[cfg_attr(feature = "clap", arg(long = "no-alpha", action = clap::ArgAction::SetFalse, help = "Take the last channel as data, although it may be alpha"))]
    pub alpha: bool,
    /// Keep the detail instead of the blur
    #[cfg_attr(feature = "clap", arg(skip))]
    pub edges: bool,
}

/// A Gaussian with a sigma of one pixel.
impl Default for Options {
    fn default() -> Self {
        Self::gaussian(1.0)
    }
}

fn gaussian_radius(sigma: f64) -> i64 {
    (4.0 * sigma + 0.5) as i64
}

/// SciPy's Gaussian: sampled, cut at a radius of ⌊4σ + ½⌋, and of sum 1.
pub(crate) fn gaussian_taps(sigma: f64) -> Vec<f64> {
    let radius = gaussian_radius(sigma);
    let tap =
        |offset| if offset == 0 { 1.0 } else { (-0.5 * (offset as f64 / sigma).powi(2)).exp() };
    let sum: f64 = (-radius..=radius).map(tap).sum();
    (-radius..=radius).map(|offset| tap(offset) / sum).collect()
}

impl Options {
    /// The Gaussian of `scipy.ndimage.gaussian_filter`. A sigma of zero copies; the most is 10⁶.
    pub fn gaussian(sigma: f64) -> Self {
        Self {
            sigma: Some(Sigma::Round(sigma)),
            convolution: Default::default(),
            profile: None,
            ignore_nan: false,
            alpha: true,
            edges: false,
        }
    }

    /// The gains of the qfft program, on a picture taken as periodic. With
    /// `r² = (1 − 2|fx|)² + (1 − 2|fy|)²`, they are `exp(−7.2·(2 − r²))`, or `exp(−r²)` for
    /// `edges`.
    pub fn qfft() -> Self {
        Self { sigma: None, profile: Some(Profile::Qfft), ..Self::default() }
    }

    /// The sigmas for the pages, down and across, unless the filter is a fixed one.
    pub(super) fn sigmas(&self) -> Option<[f64; 3]> {
        self.sigma.filter(|_| self.profile.is_none()).map(|sigma| match sigma {
            Sigma::Round(both) => [0.0, both, both],
            Sigma::Plane([y, x]) => [0.0, y, x],
            Sigma::Volume(all) => all,
        })
    }

    /// How far a Gaussian reaches along one of those axes.
    pub(super) fn reach(&self, axis: usize) -> usize {
        self.sigmas().map_or(0, |sigmas| gaussian_radius(sigmas[axis]) as usize)
    }

    /// Refuses what would suit no picture.
    pub fn validate(&self) -> Result<()> {
        if let Some(sigma) =
            self.sigmas().into_iter().flatten().find(|sigma| !(0.0..=MAX_SIGMA).contains(sigma))
        {
            return Err(Error::option("sigma", format!("{sigma} is not from 0 to {MAX_SIGMA}")));
        }
        match self.profile {
            None if self.sigma.is_none() => Err(Error::option("sigma", "a blur needs it")),
            Some(_) if self.ignore_nan => {
                Err(Error::option("ignore-nan", "it is only for a `sigma`"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn subtracts(&self) -> bool {
        self.edges && self.profile.is_none()
    }

    /// Both profiles are a product of one factor for each axis. These are the taps of that factor.
    fn taps(&self, axis: usize, len: usize) -> Vec<f64> {
        if let Some(sigmas) = self.sigmas() {
            return gaussian_taps(sigmas[axis]);
        }
        let gain = |bin| {
            let square = (1.0 - 2.0 * signed(bin, len).abs() as f64 / len as f64).powi(2);
            Complex64::from(if self.edges { -square } else { -7.2 * (1.0 - square) }.exp())
        };
        let mut taps: Vec<_> = (0..len).map(gain).collect();
        WidePlanner::new().plan_fft_inverse(len).process(&mut taps);
        taps.rotate_right(len / 2);
        taps.iter().map(|tap| tap.re / len as f64).collect()
    }

    /// The convolution of planes whose two directions are these of a picture's axes, or are left alone.
    pub(super) fn convolution(
        &self,
        device: &Device,
        shape: (usize, usize),
        axes: [Option<usize>; 2],
    ) -> Result<separable::Plan> {
        self.validate()?;
        separable::check_picture(device, shape)?;
        let taps =
            |len: usize, axis: Option<usize>| axis.map_or(vec![1.0], |axis| self.taps(axis, len));
        let (down, across) = (taps(shape.0, axes[0]), taps(shape.1, axes[1]));
        let border = if self.profile.is_some() { Border::Wrap } else { self.convolution.border };
        // A copy is exact only directly.
        let method =
            if down == [1.0] && across == [1.0] { Method::Direct } else { self.convolution.method };
        separable::Plan::new(device, shape, &down, &across, separable::Options { border, method })
    }
}
