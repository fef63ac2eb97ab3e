//! Convolution with banks of filters, and the filters of early vision: Gabor, oriented
//! derivatives of a Gaussian, and HMAX (Daugman, Journal of the Optical Society of America A 2,
//! 1985; Serre, Wolf, Bileschi, Riesenhuber and Poggio, IEEE Transactions on Pattern Analysis and
//! Machine Intelligence 29, 2007).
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
#[cfg(all(feature = "io", not(target_family = "wasm")))]
mod files;
mod generate;
mod planned;
mod ready;
mod responses;
#[cfg(all(feature = "io", not(target_family = "wasm")))]
mod stack_file;

pub use bank::Bank;
pub use convolve::Plan;
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub use files::{FileOptions, file, write_kernel};
use generate::MAX_RADIUS;
pub use generate::{Kernel, KernelKind, KernelOptions, Normalize, generate};
pub use planned::BankPlan;
pub use ready::{BankKind, BankOptions};
pub use responses::{c1, dominant, energy, s1};

pub use crate::separable::{Method, Options};
