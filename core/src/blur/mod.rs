//! Gaussian blur and edges, and the periodic filters of BrookGPU's qfft program.
//!
//! A [`Plan`] filters planes that are on the device. [`picture`] takes a picture on the host, of
//! any size and with colours and alpha.
//!
//! ```
//! use cubelens::{Device, blur};
//!
//! let device = Device::best()?;
//! let grey = ndarray::Array2::from_elem((40, 60), 7.0);
//! let mut plan = blur::Plan::new(&device, grey.dim(), blur::Options::gaussian(2.5))?;
//! let blurred = plan.run(&device.upload(grey.view())?)?.download()?;
//! assert!((blurred[(0, 0)] - 7.0).abs() < 1e-4);
//! # Ok::<(), cubelens::Error>(())
//! ```

mod picture;

use ndarray::Dimension;
use num_complex::Complex64;
use rustfft::FftPlanner;
use serde::{Deserialize, Serialize};

#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub use picture::file;
#[cfg(not(target_family = "wasm"))]
pub use picture::picture;
pub use picture::picture_async;

use crate::fft::signed;
use crate::pointwise::Pointwise;
pub use crate::separable::Method;
use crate::{Border, Device, DeviceArray, Error, Result, separable};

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

/// What a blur does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
#[non_exhaustive]
pub struct Options {
    /// The Gaussian's standard deviation in pixels; 0 does not blur
    #[cfg_attr(
        feature = "clap",
        arg(
            long,
            value_name = "S",
            allow_negative_numbers = true,
            required_unless_present = "profile"
        )
    )]
    pub sigma: Option<f64>,
    /// The Gaussian's border, and the method.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub convolution: separable::Options,
    /// A fixed filter instead of a Gaussian
    #[cfg_attr(feature = "clap", arg(long, value_enum, ignore_case = true, conflicts_with_all = ["sigma", "border"]))]
    pub profile: Option<Profile>,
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
        Self { sigma: Some(sigma), convolution: Default::default(), profile: None, edges: false }
    }

    /// The gains of the qfft program, on a picture taken as periodic. With
    /// `r² = (1 − 2|fx|)² + (1 − 2|fy|)²`, they are `exp(−7.2·(2 − r²))`, or `exp(−r²)` for
    /// [`edges`](Self::edges).
    pub fn qfft() -> Self {
        Self { sigma: None, profile: Some(Profile::Qfft), ..Self::default() }
    }

    /// Keeps the detail instead: for a Gaussian, the picture minus its blur.
    pub fn edges(mut self, edges: bool) -> Self {
        self.edges = edges;
        self
    }

    /// The border of a Gaussian. The default is [`Border::Reflect`].
    pub fn border(mut self, border: Border) -> Self {
        self.convolution.border = border;
        self
    }

    /// The default is [`Method::Auto`].
    pub fn method(mut self, method: Method) -> Self {
        self.convolution.method = method;
        self
    }

    /// The sigma in use, unless the filter is a fixed one.
    fn gaussian_sigma(&self) -> Option<f64> {
        self.sigma.filter(|_| self.profile.is_none())
    }

    fn validate(&self) -> Result<()> {
        match self.gaussian_sigma() {
            Some(sigma) if !(0.0..=MAX_SIGMA).contains(&sigma) => {
                Err(Error::option("sigma", format!("{sigma} is not from 0 to {MAX_SIGMA}")))
            }
            None if self.profile.is_none() => Err(Error::option("sigma", "a blur needs it")),
            _ => Ok(()),
        }
    }

    fn subtracts(&self) -> bool {
        self.edges && self.profile.is_none()
    }

    /// Both profiles are a product of one factor for each axis. These are the taps of that factor.
    fn taps(&self, len: usize) -> Vec<f64> {
        if let Some(sigma) = self.gaussian_sigma() {
            return gaussian_taps(sigma);
        }
        let gain = |bin| {
            let square = (1.0 - 2.0 * signed(bin, len).abs() as f64 / len as f64).powi(2);
            Complex64::from(if self.edges { -square } else { -7.2 * (1.0 - square) }.exp())
        };
        let mut taps: Vec<_> = (0..len).map(gain).collect();
        FftPlanner::new().plan_fft_inverse(len).process(&mut taps);
        taps.rotate_right(len / 2);
        taps.iter().map(|tap| tap.re / len as f64).collect()
    }

    /// The convolution along those of the two axes that are chosen.
    fn convolution(
        &self,
        device: &Device,
        shape: (usize, usize),
        axes: [bool; 2],
    ) -> Result<separable::Plan> {
        self.validate()?;
        separable::check_picture(device, shape)?;
        let taps = |len: usize, chosen| if chosen { self.taps(len) } else { vec![1.0] };
        let (down, across) = (taps(shape.0, axes[0]), taps(shape.1, axes[1]));
        let border = if self.profile.is_some() { Border::Wrap } else { self.convolution.border };
        // A copy is exact only directly.
        let method =
            if down == [1.0] && across == [1.0] { Method::Direct } else { self.convolution.method };
        separable::Plan::new(
            device,
            shape,
            &down,
            &across,
            separable::Options::default().border(border).method(method),
        )
    }
}

/// Filters planes of one size, any number at a time.
pub struct Plan {
    convolution: separable::Plan,
    subtracts: bool,
}

impl Plan {
    /// Plans for planes of `(height, width)`.
    pub fn new(device: &Device, shape: (usize, usize), options: Options) -> Result<Self> {
        Ok(Self {
            convolution: options.convolution(device, shape, [true; 2])?,
            subtracts: options.subtracts(),
        })
    }

    /// [`Method::Direct`] or [`Method::Fft`], whichever is in use.
    pub fn method(&self) -> Method {
        self.convolution.method()
    }

    /// Filters each plane of `input`, whose last two axes are the plan's.
    pub fn run<D: Dimension>(
        &mut self,
        input: &DeviceArray<f32, D>,
    ) -> Result<DeviceArray<f32, D>> {
        let mut output = DeviceArray::unwritten(input.device(), input.raw_dim())?;
        self.run_into(input, &mut output).map(|()| output)
    }

    /// As [`run`](Self::run), into an existing array.
    pub fn run_into<D: Dimension>(
        &mut self,
        input: &DeviceArray<f32, D>,
        output: &mut DeviceArray<f32, D>,
    ) -> Result<()> {
        self.convolution.run_into(input, output)?;
        if self.subtracts { Pointwise::From.run(output, input, 0.0) } else { Ok(()) }
    }
}
