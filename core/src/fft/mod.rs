//! Fourier transforms of any length, over the last one, two or three axes of an array.
//!
//! Sign, scaling and layout are NumPy's: the forward transform has `exp(−2πi·nk/N)` and no factor,
//! the inverse divides by the number of points, and a real transform keeps the `N/2 + 1` bins from
//! frequency zero up. The relative L2 error is under 1e-6.
//!
//! ```
//! use cubelens::{Complex32, Device, fft};
//!
//! let device = Device::best()?;
//! let ones = ndarray::Array2::from_elem((3, 17), Complex32::ONE);
//! let mut plan = fft::Plan::new(&device, ones.shape(), fft::Options { dims: Some(1), ..Default::default() })?;
//! let bins = plan.run(&device.upload(ones.view())?)?.download()?;
//! assert!((bins[(2, 0)] - 17.0).norm() < 1e-5 && bins[(2, 1)].norm() < 1e-5);
//! # Ok::<(), cubelens::Error>(())
//! ```

mod axes;
pub(crate) mod cpu;
pub(crate) mod engine;
mod filter;
mod real;
mod spectrum;

use ndarray::Dimension;
use num_complex::Complex32;
use serde::{Deserialize, Serialize};

use axes::Axes;
pub use filter::Filter;
pub use real::{RealInversePlan, RealPlan};
pub use spectrum::log_power_spectrum;

use crate::{Device, DeviceArray, Error, Result};

/// Plans the transforms of tables and searches, in double precision.
#[cfg(not(target_family = "wasm"))]
pub(crate) type WidePlanner = rustfft::FftPlanner<f64>;
/// A browser would have to download the vector code once more.
#[cfg(target_family = "wasm")]
pub(crate) type WidePlanner = rustfft::FftPlannerScalar<f64>;

/// The signed frequency or position of an index in the FFT's order.
pub(crate) fn signed(index: usize, length: usize) -> isize {
    index as isize - if 2 * index < length { 0 } else { length as isize }
}

/// The settings of a transform.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
pub struct Options {
    /// How many of the last axes to transform; by default 2, or 1 for a vector
    #[cfg_attr(feature = "clap", arg(long, value_name = "1|2|3"))]
    pub dims: Option<usize>,
}

impl Options {
    /// The number of the last axes that are transformed, in an array of so many.
    pub fn transformed_axes(&self, axes: usize) -> usize {
        self.dims.unwrap_or(axes.clamp(1, 2))
    }

    /// The first axis to transform, if `shape` has room for the transform on `device`.
    fn first_axis(&self, device: &Device, shape: &[usize]) -> Result<usize> {
        let dims = self.transformed_axes(shape.len());
        if !(1..=shape.len().min(3)).contains(&dims) {
            let problem = format!("{dims} is not from 1 to 3 and within the axes of {shape:?}");
            return Err(Error::option("dims", problem));
        }
        if shape.contains(&0) {
            return Err(Error::Input(format!("an array of {shape:?} is empty")));
        }
        let floats = crate::device::count(&ndarray::IxDyn(shape))? as u64;
        let room = device.raw.check_room(&[floats.saturating_mul(4)]);
        room.map_err(|error| too_large(error.into(), shape))?;
        Ok(shape.len() - dims)
    }
}

/// The samples that `bins` of a real transform come from: `length` if that fits them, and by default
/// the even number.
pub fn real_length(bins: usize, length: Option<usize>) -> Result<usize> {
    let even = bins.saturating_sub(1).saturating_mul(2);
    match length.unwrap_or(even.max(1)) {
        length if length / 2 + 1 == bins => Ok(length),
        length => {
            let problem = format!(
                "{bins} bins come from {even} or {} samples, not {length}",
                even.saturating_add(1)
            );
            Err(Error::option("length", problem))
        }
    }
}

fn too_large(error: Error, shape: &[usize]) -> Error {
    error.during(format!("a transform of {shape:?}"))
}

/// Transforms complex arrays of one shape, in one direction.
pub struct Plan {
    device: Device,
    shape: Vec<usize>,
    axes: Axes,
}

impl Plan {
    /// Plans the forward transform.
    pub fn new(device: &Device, shape: &[usize], options: Options) -> Result<Self> {
        Self::towards(device, shape, options, false)
    }

    /// Plans the inverse transform.
    pub fn inverse(device: &Device, shape: &[usize], options: Options) -> Result<Self> {
        Self::towards(device, shape, options, true)
    }

    fn towards(device: &Device, shape: &[usize], options: Options, inverse: bool) -> Result<Self> {
        let axes = options.first_axis(device, shape)?..shape.len();
        let axes =
            Axes::new(device, shape, axes, inverse).map_err(|error| too_large(error, shape))?;
        Ok(Self { device: device.clone(), shape: shape.into(), axes })
    }

    /// Transforms `input`.
    pub fn run<D: Dimension>(
        &mut self,
        input: &DeviceArray<Complex32, D>,
    ) -> Result<DeviceArray<Complex32, D>> {
        let mut output = DeviceArray::unwritten(&self.device, input.raw_dim())?;
        self.run_into(input, &mut output).map(|()| output)
    }

    /// As [`run`](Self::run), into an existing array.
    pub fn run_into<D: Dimension>(
        &mut self,
        input: &DeviceArray<Complex32, D>,
        output: &mut DeviceArray<Complex32, D>,
    ) -> Result<()> {
        input.check("the input", &self.device, &self.shape)?;
        output.check("the output", &self.device, &self.shape)?;
        self.axes.run(&self.device, &input.buffer, &mut output.buffer)
    }
}
