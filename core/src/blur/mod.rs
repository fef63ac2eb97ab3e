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

#[cfg(all(feature = "io", not(target_family = "wasm")))]
mod file;
mod holes;
mod options;
mod picture;

use ndarray::Dimension;

#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub use file::file;
pub(crate) use options::gaussian_taps;
pub use options::{Options, Profile, Sigma};
#[cfg(not(target_family = "wasm"))]
pub use picture::picture;
pub use picture::picture_async;

use crate::pointwise::Pointwise;
pub use crate::separable::Method;
use crate::{Device, DeviceArray, Error, Result, separable};

/// Filters planes of one size, any number at a time.
///
/// A value that is not finite spoils what the kernel reaches from it. [`picture_async`] can leave those
/// out, and also takes a sigma across the pages.
pub struct Plan {
    convolution: separable::Plan,
    subtracts: bool,
}

impl Plan {
    /// Plans for planes of `(height, width)`.
    pub fn new(device: &Device, shape: (usize, usize), options: Options) -> Result<Self> {
        for (name, is_given) in
            [("ignore-nan", options.ignore_nan), ("sigma", options.reach(0) > 0)]
        {
            if is_given {
                return Err(Error::option(name, "only a picture on the host is blurred so"));
            }
        }
        Ok(Self {
            convolution: options.convolution(device, shape, [Some(1), Some(2)])?,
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
