//! Convolution with banks of filters, and the filters of early vision: Gabor, oriented
//! derivatives of a Gaussian, and HMAX.
//!
//! A [`Bank`] does it all for a picture on the host, in chunks that fit the device. Its steps also
//! stand alone, for arrays that stay on a device: [`generate`], [`Plan`], [`energy`], [`s1`],
//! [`c1`] and [`dominant`].
//!
//! ```
//! use cubelens::Device;
//! use cubelens::filter::{Bank, Options};
//!
//! let stripes = ndarray::Array2::from_shape_fn((64, 64), |(_, x)| [1.0, 0.0, -1.0, 0.0][x % 4]);
//! let bank = Bank::gabor(&[4.0], 2)?;
//! let energies = bank.apply(&Device::best()?, stripes.view(), Options::default())?;
//! assert!(energies[(0, 32, 32)] > 0.99 && energies[(1, 32, 32)] < 0.01);
//! # Ok::<(), cubelens::Error>(())
//! ```

mod bank;
mod chunks;
mod convolve;
mod generate;
mod responses;

pub use bank::Bank;
pub use convolve::Plan;
use generate::MAX_RADIUS;
pub use generate::{Kernel, Normalize, generate};
pub use responses::{c1, dominant, energy, s1};

use crate::Border;
pub use crate::separable::Method;

/// The settings of a convolution with a bank.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    border: Border,
    method: Method,
}

impl Options {
    /// The default is [`Border::Reflect`].
    pub fn border(mut self, border: Border) -> Self {
        self.border = border;
        self
    }

    /// The default is [`Method::Auto`].
    pub fn method(mut self, method: Method) -> Self {
        self.method = method;
        self
    }
}
