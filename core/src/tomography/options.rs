//! What a reconstruction can be asked for.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use crate::options::{OrAuto, text};
use crate::tomography::geometry::Region;
use crate::{Error, Result};

#[cfg(feature = "clap")]
const ITERATION: &str = "Iterative methods";
const MAX_ITERATIONS: usize = 100_000;
/// The iterations of SIRT, CGLS and TV, unless they are given. The manual shows how each converges.
const ITERATIONS: [usize; 3] = [200, 20, 50];

/// How slices are made: directly from the projections' spectra, or by iteration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Method {
    /// Filters each projection and spreads its spectrum with a compact kernel. The result equals
    /// filtered back-projection, for any list of angles.
    #[default]
    Gridding,
    /// Interpolates with a windowed sinc: the classic direct Fourier method. Uneven angles are
    /// first resampled to even ones.
    Sinc,
    /// The simultaneous iterative reconstruction technique. It converges slowly, smooth parts first.
    Sirt,
    /// Least squares, by conjugate gradients. More iterations fit more of the noise.
    Cgls,
    /// Least squares with a penalty on each slice's total variation, for few views or a low dose.
    Tv,
}

impl Method {
    /// Whether it is one of `Sirt`, `Cgls` and `Tv`.
    pub fn is_iterative(self) -> bool {
        !matches!(self, Self::Gridding | Self::Sinc)
    }
}

/// A window on the ramp filter, as a function of `f` in cycles per pixel. Later ones give less
/// noise and less detail.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Filter {
    /// No window.
    #[default]
    Ramp,
    /// Shepp and Logan's `sin(πf) / πf`.
    Shepp,
    /// `cos(πf)`.
    Cosine,
    /// `0.54 + 0.46·cos(2πf)`.
    Hamming,
    /// `½ + ½·cos(2πf)`.
    Hann,
    /// `(1 − 2|f|)³`.
    Parzen,
}

impl Filter {
    pub(crate) fn window(self, frequency: f64) -> f64 {
        let phase = PI * frequency;
        match self {
            Self::Shepp if frequency != 0.0 => phase.sin() / phase,
            Self::Ramp | Self::Shepp => 1.0,
            Self::Cosine => phase.cos(),
            Self::Hamming => 0.54 + 0.46 * (2.0 * phase).cos(),
            Self::Hann => 0.5 + 0.5 * (2.0 * phase).cos(),
            Self::Parzen => (1.0 - 2.0 * frequency.abs()).powi(3),
        }
    }
}

/// The size of a pixel at the sample. As text it is a number or `auto`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum PixelSize {
    /// What the scan's file says.
    Auto,
    /// In µm.
    #[serde(untagged)]
    Micrometres(f64),
}

impl std::str::FromStr for PixelSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let auto = text.eq_ignore_ascii_case("auto").then_some(Self::Auto);
        auto.or(text.parse().ok().map(Self::Micrometres)).ok_or("expected micrometres, or auto")
    }
}

/// The settings of a [`Plan`](super::Plan).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
pub struct Options {
    /// How the slices are made
    #[cfg_attr(feature = "clap", arg(long, value_enum, default_value_t, ignore_case = true))]
    pub method: Method,
    /// The window on the ramp filter
    #[cfg_attr(feature = "clap", arg(long, value_enum, default_value_t, ignore_case = true))]
    pub filter: Filter,
    /// Keep only this rectangle of each slice: its left column, top row, width and height
    #[cfg_attr(feature = "clap", arg(long, value_name = "X,Y,W,H", value_parser = text::rectangle))]
    #[serde(deserialize_with = "text::rectangle_field")]
    pub roi: Option<[usize; 4]>,
    /// The size of a pixel in micrometres, or auto for the scan's own; values are then in cm⁻¹
    #[cfg_attr(feature = "clap", arg(long, value_name = "UM|auto", allow_negative_numbers = true))]
    #[serde(deserialize_with = "text::parsed_field")]
    pub pixel_size: Option<PixelSize>,
    /// The number of iterations; by default 200 for sirt, 20 for cgls, and 50 for tv or 30 where the rays cross the slices
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", help_heading = ITERATION))]
    pub iterations: Option<usize>,
    /// The weight of the total variation; by default the one that best predicts held-out angles
    #[cfg_attr(feature = "clap", arg(long, value_name = "auto|W", default_value = "auto", allow_negative_numbers = true, value_parser = text::number_or_auto, help_heading = ITERATION))]
    #[serde(deserialize_with = "text::number_or_auto_field")]
    pub weight: OrAuto<f64>,
    /// Let tv's values fall below zero; by default they may where the projections show negative values
    #[cfg_attr(feature = "clap", arg(long, value_name = "true|false", num_args = 0..=1, require_equals = true, default_missing_value = "true", help_heading = ITERATION))]
    pub allow_negative: Option<bool>,
    /// Pad the projections, for a sample wider than the detector; by default where their edges show one
    #[cfg_attr(feature = "clap", arg(long, value_name = "auto|true|false", default_value = "auto", value_parser = text::switch_or_auto, help_heading = ITERATION))]
    #[serde(deserialize_with = "text::switch_or_auto_field")]
    pub extend: OrAuto<bool>,
}

impl Options {
    /// As given, or else the method's usual number.
    pub(crate) fn iteration_count(&self) -> Option<usize> {
        let usual = [Method::Sirt, Method::Cgls, Method::Tv]
            .into_iter()
            .zip(ITERATIONS)
            .find(|(method, _)| *method == self.method);
        usual.map(|(_, count)| self.iterations.unwrap_or(count))
    }

    /// Whether nothing is left for the data to decide.
    pub(crate) fn is_resolved(&self) -> bool {
        let has_penalty = self.weight.is_some() && self.allow_negative.is_some();
        !self.method.is_iterative()
            || self.extend.is_some() && (self.method != Method::Tv || has_penalty)
    }

    /// Refuses values that make no sense, and options that the method does not take.
    pub(crate) fn check(&self) -> Result<()> {
        let is_iterative = self.method.is_iterative();
        for (name, is_stray, takers) in [
            ("filter", self.filter != Filter::Ramp && is_iterative, "gridding and sinc"),
            ("iterations", self.iterations.is_some() && !is_iterative, "sirt, cgls and tv"),
            ("extend", self.extend.is_some() && !is_iterative, "sirt, cgls and tv"),
            ("weight", self.weight.is_some() && self.method != Method::Tv, "tv"),
        ] {
            if is_stray {
                return Err(Error::option(name, format!("it is only for `method` {takers}")));
            }
        }
        if let Some(count) = self.iterations.filter(|count| !(1..=MAX_ITERATIONS).contains(count)) {
            return Err(Error::option(
                "iterations",
                format!("{count} is not from 1 to {MAX_ITERATIONS}"),
            ));
        }
        match self.weight.filter(|weight| !(0.0..=1e30).contains(weight)) {
            Some(weight) => Err(Error::option("weight", format!("{weight} is not from 0 to 1e30"))),
            None => Ok(()),
        }
    }

    pub(crate) fn region(&self, side: usize) -> Result<Region> {
        let [x, y, width, height] = self.roi.unwrap_or([0, 0, side, side]);
        let fits = |start: usize, len: usize| len > 0 && start.saturating_add(len) <= side;
        if !(fits(x, width) && fits(y, height)) {
            let problem =
                format!("{x},{y},{width},{height} is empty or outside the {side} × {side} slice");
            return Err(Error::option("roi", problem));
        }
        Ok(Region { x, y, width, height })
    }

    /// The pixel size, if there is one.
    pub(crate) fn micrometres(&self) -> Result<Option<f64>> {
        let problem = match self.pixel_size {
            None => return Ok(None),
            Some(PixelSize::Micrometres(size)) if (1e-6..=1e9).contains(&size) => {
                return Ok(Some(size));
            }
            Some(PixelSize::Micrometres(size)) => format!("{size} µm is not from 1e-6 to 1e9"),
            Some(PixelSize::Auto) => "the scan does not say what it is; give it in µm".into(),
        };
        Err(Error::option("pixel-size", problem))
    }

    /// What turns attenuation per pixel into the unit of the result.
    pub(crate) fn unit(&self) -> Result<f64> {
        Ok(self.micrometres()?.map_or(1.0, |size| 1e4 / size))
    }
}

#[cfg(feature = "io")]
impl Options {
    pub(crate) fn binned_pixel_size(&self, factor: usize) -> Result<Option<f64>> {
        Ok(self.micrometres()?.map(|size| size * factor as f64))
    }

    /// For the slice of `binned_side` that binning makes of one of `side`. Both have the axis at
    /// their middle, and the region keeps every pixel that it touches.
    pub(crate) fn binned(&self, factor: usize, side: usize, binned_side: usize) -> Result<Self> {
        let region = self.region(side)?;
        let span = |start: usize, len: usize| {
            let edge = |at: usize| {
                (at as f64 - side as f64 / 2.0) / factor as f64 + binned_side as f64 / 2.0
            };
            let first = (edge(start).floor() as usize).min(binned_side - 1);
            (first, (edge(start + len).ceil() as usize).clamp(first + 1, binned_side) - first)
        };
        let (x, width) = span(region.x, region.width);
        let (y, height) = span(region.y, region.height);
        let roi = self.roi.map(|_| [x, y, width, height]);
        let pixel_size = self.binned_pixel_size(factor)?.map(PixelSize::Micrometres);
        Ok(Self { roi, pixel_size, ..self.clone() })
    }
}
