//! The description of a filter, and its checks.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The largest radius of a generated filter, in pixels.
pub const MAX_RADIUS: usize = 1024;
/// A Gabor filter's sigma in periods, for a bandwidth of one octave.
pub const GABOR_SIGMA: f64 = 0.56;

/// A sum below this share of the taps' magnitudes is zero, but for rounding.
pub const LEAST_SUM: f32 = 1e-5;

/// How a filter's taps are scaled after they are evaluated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Normalize {
    /// As the formula gives them.
    #[default]
    None,
    /// Divided by their sum. Taps that sum to zero are left as they are.
    Sum,
    /// Less their mean.
    ZeroMean,
    /// Less their mean, then divided by their L2 norm.
    Unit,
}

impl Normalize {
    pub(super) fn removes_mean(self) -> bool {
        matches!(self, Self::ZeroMean | Self::Unit)
    }
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Gaussian { sigma: f64 },
    Dog { sigma: f64 },
    Gabor { sigma: f64, sigma_minor: Option<f64>, period: f64, phase: f64 },
    Hmax { size: usize, gamma: f64, div: f64 },
    Bandpass { sigma: f64, sigma_outer: f64 },
}

/// A filter, by its formula. x runs right and y down from its middle; lengths are in pixels and
/// angles in degrees; `u = x·cos θ + y·sin θ` and `v = y·cos θ − x·sin θ`.
///
/// A setter that is for another kind of filter does nothing. A radius is at most 1024.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    kind: Kind,
    theta: f64,
    radius: Option<usize>,
    normalize: Normalize,
    gain: f64,
}

/// What multiplies the Gaussian envelope.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// A cosine along `u`; the phase is in radians.
    Wave { period: f64, phase: f64 },
    /// What makes it the second derivative along `u`.
    Ridge,
    /// One over its sum.
    Bell,
    /// Two round bells, of the two sigmas, the second subtracted.
    Band,
}

/// A checked filter, in the terms that all kinds share.
#[derive(Clone, Copy, Debug)]
pub struct Formula {
    pub shape: Shape,
    /// Along `u` and along `v`.
    pub sigmas: [f64; 2],
    /// In radians.
    pub theta: f64,
    pub height: usize,
    pub width: usize,
    /// Zero outside the circle that fits its square.
    pub is_round: bool,
    pub normalize: Normalize,
    pub gain: f64,
}

fn length(name: &'static str, value: f64) -> Result<f64> {
    let is_sane = (1e-3..=1e6).contains(&value);
    is_sane
        .then_some(value)
        .ok_or_else(|| Error::option(name, format!("{value} is not from 0.001 to 1e6")))
}

fn angle(name: &'static str, degrees: f64) -> Result<f64> {
    let radians = degrees.is_finite().then(|| (degrees % 360.0).to_radians());
    radians.ok_or_else(|| Error::option(name, format!("{degrees} is not finite")))
}

impl Kernel {
    fn new(kind: Kind) -> Self {
        Self { kind, theta: 0.0, radius: None, normalize: Normalize::None, gain: 1.0 }
    }

    /// One row of `exp(−x²/2σ²)`, of sum 1. The default radius is ⌊4σ + ½⌋.
    pub fn gaussian(sigma: f64) -> Self {
        Self::new(Kind::Gaussian { sigma })
    }

    /// The second derivative of a Gaussian along `u`: `(u²/σ² − 1)/σ² · exp(−(u² + v²)/2σ²)`. The
    /// default radius is ⌈4σ⌉.
    pub fn dog(sigma: f64) -> Self {
        Self::new(Kind::Dog { sigma })
    }

    /// `cos(2πu/period + phase) · exp(−u²/2σ² − v²/2σₘ²)`. The default radius is √10 times the
    /// larger sigma, rounded up.
    pub fn gabor(period: f64) -> Self {
        Self::new(Kind::Gabor {
            sigma: GABOR_SIGMA * period,
            sigma_minor: None,
            period,
            phase: 0.0,
        })
    }

    /// HMAX's S1 filter of `size × size`: `exp(−(v² + γ²u²)/2σ²) · cos(2πv/λ)`, with
    /// `λ = 2·size/div` and `σ = 0.8λ`, and zero beyond a radius of `size/2`.
    pub fn hmax(size: usize) -> Self {
        Self::new(Kind::Hmax { size, gamma: 0.3, div: 4.0 })
    }

    /// A round Gaussian less a wider one, each of sum 1. The default radius is ⌈4σ⌉ of the wider.
    pub fn bandpass(sigma: f64, sigma_outer: f64) -> Self {
        Self::new(Kind::Bandpass { sigma, sigma_outer })
    }

    /// A Gabor filter's σ. The default is 0.56 periods, for a bandwidth of one octave.
    pub fn sigma(mut self, pixels: f64) -> Self {
        if let Kind::Gabor { sigma, .. } = &mut self.kind {
            *sigma = pixels;
        }
        self
    }

    /// A Gabor filter's σₘ, along its stripes. The default is its σ.
    pub fn sigma_minor(mut self, pixels: f64) -> Self {
        if let Kind::Gabor { sigma_minor, .. } = &mut self.kind {
            *sigma_minor = Some(pixels);
        }
        self
    }

    /// A Gabor filter's phase. The default is 0.
    pub fn phase(mut self, degrees: f64) -> Self {
        if let Kind::Gabor { phase, .. } = &mut self.kind {
            *phase = degrees;
        }
        self
    }

    /// An HMAX filter's γ, the aspect ratio of its envelope. The default is 0.3.
    pub fn gamma(mut self, ratio: f64) -> Self {
        if let Kind::Hmax { gamma, .. } = &mut self.kind {
            *gamma = ratio;
        }
        self
    }

    /// An HMAX filter's `div`, the half periods across it. The default is 4.
    #[expect(clippy::should_implement_trait, reason = "HMAX calls it so")]
    pub fn div(mut self, half_periods: f64) -> Self {
        if let Kind::Hmax { div, .. } = &mut self.kind {
            *div = half_periods;
        }
        self
    }

    /// Turns an oriented filter by θ, from +x toward +y.
    pub fn theta(mut self, degrees: f64) -> Self {
        self.theta = degrees;
        self
    }

    /// Evaluates it from `-radius` to `radius`. An HMAX filter has its size instead.
    pub fn radius(mut self, radius: usize) -> Self {
        self.radius = Some(radius);
        self
    }

    /// The default is [`Normalize::None`].
    pub fn normalize(mut self, normalize: Normalize) -> Self {
        self.normalize = normalize;
        self
    }

    /// Multiplies it, after it is normalised.
    pub(crate) fn gain(mut self, gain: f64) -> Self {
        self.gain = gain;
        self
    }

    /// The side of its square, or of its row.
    pub(crate) fn side(&self) -> Result<usize> {
        self.formula().map(|formula| formula.width)
    }

    /// The side for a filter that needs `reach`, which the option `name` has asked for.
    fn side_for(&self, name: &'static str, reach: f64) -> Result<usize> {
        match self.radius.map_or((name, reach as usize), |radius| ("radius", radius)) {
            (_, radius) if radius <= MAX_RADIUS => Ok(2 * radius + 1),
            (name, radius) => Err(Error::option(
                name,
                format!("a radius of {radius} is past the limit of {MAX_RADIUS}"),
            )),
        }
    }

    pub(super) fn formula(&self) -> Result<Formula> {
        let mut theta = angle("theta", self.theta)?;
        let (shape, sigmas, width) = match self.kind {
            Kind::Gaussian { sigma } => {
                theta = 0.0;
                (
                    Shape::Bell,
                    [length("sigma", sigma)?; 2],
                    self.side_for("sigma", 4.0 * sigma + 0.5)?,
                )
            }
            Kind::Dog { sigma } => (
                Shape::Ridge,
                [length("sigma", sigma)?; 2],
                self.side_for("sigma", (4.0 * sigma).ceil())?,
            ),
            Kind::Gabor { sigma, sigma_minor, period, phase } => {
                let sigma_minor = sigma_minor.unwrap_or(sigma);
                let shape = Shape::Wave {
                    period: length("period", period)?,
                    phase: angle("phase", phase)?,
                };
                let sigmas = [length("sigma", sigma)?, length("sigma-minor", sigma_minor)?];
                let name = if sigma >= sigma_minor { "sigma" } else { "sigma-minor" };
                (
                    shape,
                    sigmas,
                    self.side_for(name, (10f64.sqrt() * sigma.max(sigma_minor)).ceil())?,
                )
            }
            Kind::Hmax { size, gamma, div } => {
                if !(1..=2 * MAX_RADIUS + 1).contains(&size) {
                    return Err(Error::option(
                        "size",
                        format!("{size} is not from 1 to {}", 2 * MAX_RADIUS + 1),
                    ));
                }
                let period = 2.0 * size as f64 / length("div", div)?;
                // Its wave runs along v, which is u a quarter turn on.
                theta += std::f64::consts::FRAC_PI_2;
                (
                    Shape::Wave { period, phase: 0.0 },
                    [0.8 * period, 0.8 * period / length("gamma", gamma)?],
                    size,
                )
            }
            Kind::Bandpass { sigma, sigma_outer } => {
                let sigmas = [length("sigma", sigma)?, length("sigma-outer", sigma_outer)?];
                if sigma_outer <= sigma {
                    return Err(Error::option(
                        "sigma-outer",
                        format!("{sigma_outer} is not above the sigma, {sigma}"),
                    ));
                }
                (Shape::Band, sigmas, self.side_for("sigma-outer", (4.0 * sigma_outer).ceil())?)
            }
        };
        let height = if matches!(shape, Shape::Bell) { 1 } else { width };
        let is_round = matches!(self.kind, Kind::Hmax { .. });
        let Self { normalize, gain, .. } = *self;
        Ok(Formula { shape, sigmas, theta, height, width, is_round, normalize, gain })
    }
}
