//! Convolution with one list of taps down the columns and another along the rows.
//!
//! It equals `scipy.ndimage.convolve1d` along each of the last two axes. [`blur`](crate::blur) is
//! this with a Gaussian.
//!
//! ```
//! use cubelens::Device;
//! use cubelens::separable::{Options, Plan};
//!
//! let device = Device::best()?;
//! let ramp = ndarray::Array2::from_shape_fn((8, 8), |(_, x)| 3.0 * x as f32);
//! let (smooth, slope) = ([0.25, 0.5, 0.25], [0.5, 0.0, -0.5]);
//! let mut sobel = Plan::new(&device, (8, 8), &smooth, &slope, Options::default())?;
//! assert_eq!(sobel.run(&device.upload(ramp.view())?)?.download()?[(4, 4)], 3.0);
//! # Ok::<(), cubelens::Error>(())
//! ```

mod cost;
mod cpu;
mod direct;
mod kernels;
mod spectral;
mod taps;

use ndarray::Dimension;
use serde::{Deserialize, Serialize};

pub(crate) use cpu::{convolve as convolve_on_cpu, sum_lines};
use direct::Direct;
pub(crate) use direct::{MAX_TAPS, Sweep};
use spectral::Spectral;
pub(crate) use taps::Taps;

use crate::{Border, Device, DeviceArray, Error, Result};

/// How a convolution is computed. The results agree to rounding, and a value that is not finite spoils
/// only what the kernel reaches from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Method {
    /// The faster one, by a fixed model of their costs.
    #[default]
    Auto,
    /// Sums the taps, in time that grows with their number.
    Direct,
    /// Multiplies spectra, in time that hardly does.
    Fft,
}

/// The settings of a convolution.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
pub struct Options {
    /// What lies past the picture's edges
    #[cfg_attr(feature = "clap", arg(long, value_enum, default_value_t, ignore_case = true))]
    pub border: Border,
    /// How the convolution is computed
    #[cfg_attr(feature = "clap", arg(long, value_enum, default_value_t, ignore_case = true))]
    pub method: Method,
}

fn too_large(error: Error, (height, width): (usize, usize)) -> Error {
    error.during(format!("a picture of {height} × {width}"))
}

/// Checks that a picture has pixels and fits the device, before taps are made for it.
pub(crate) fn check_picture(device: &Device, shape: (usize, usize)) -> Result<()> {
    let (height, width) = shape;
    if height == 0 || width == 0 {
        return Err(Error::Input(format!("a picture of {height} × {width} is empty")));
    }
    device.check_floats(&[height, width]).map_err(|error| too_large(error, shape))
}

enum Engine {
    Cpu([Taps; 2]),
    Direct(Direct),
    Spectral(Box<Spectral>),
}

/// Convolves pictures of one size, any number at a time.
pub struct Plan {
    device: Device,
    shape: (usize, usize),
    engine: Engine,
}

impl Plan {
    /// Plans for pictures of `(height, width)`. Either list may be of any length but zero, and
    /// longer than the picture; its origin is tap `len / 2`.
    pub fn new(
        device: &Device,
        shape: (usize, usize),
        vertical: &[f64],
        horizontal: &[f64],
        options: Options,
    ) -> Result<Self> {
        check_picture(device, shape)?;
        let taps = [
            Taps::new(vertical, shape.0, options.border)?,
            Taps::new(horizontal, shape.1, options.border)?,
        ];
        let by_fft = options.method == Method::Fft
            || (options.method == Method::Auto && cost::prefers_fft(&taps, device.is_cpu()));
        let engine = if by_fft {
            Spectral::new(device, &taps).map(Box::new).map(Engine::Spectral)
        } else if device.is_cpu() {
            Ok(Engine::Cpu(taps))
        } else {
            Direct::new(device, &taps).map(Engine::Direct)
        };
        let engine = engine.map_err(|error| too_large(error, shape))?;
        Ok(Self { device: device.clone(), shape, engine })
    }

    /// [`Method::Direct`] or [`Method::Fft`], whichever is in use.
    pub fn method(&self) -> Method {
        if matches!(self.engine, Engine::Spectral(_)) { Method::Fft } else { Method::Direct }
    }

    /// Convolves each picture of `input`, whose last two axes are the plan's.
    pub fn run<D: Dimension>(
        &mut self,
        input: &DeviceArray<f32, D>,
    ) -> Result<DeviceArray<f32, D>> {
        let mut output = DeviceArray::unwritten(&self.device, input.raw_dim())?;
        self.run_into(input, &mut output).map(|()| output)
    }

    /// As [`run`](Self::run), into an existing array.
    pub fn run_into<D: Dimension>(
        &mut self,
        input: &DeviceArray<f32, D>,
        output: &mut DeviceArray<f32, D>,
    ) -> Result<()> {
        let pages = input.pages("the input", &self.device, self.shape)?;
        output.check("the output", &self.device, input.shape())?;
        let input = &input.buffer;
        let output = &mut output.buffer;
        match &mut self.engine {
            _ if pages == 0 => {}
            Engine::Cpu(taps) => cpu::convolve(taps, input.host(), output.host_mut()),
            Engine::Direct(direct) => direct.run(&self.device, pages, input, output)?,
            Engine::Spectral(spectral) => spectral.run(&self.device, pages, input, output)?,
        }
        Ok(())
    }
}
