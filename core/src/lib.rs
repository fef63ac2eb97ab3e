//! Fast imaging kernels, written once and run on CUDA, wgpu, browser WebGPU or the CPU.
//!
//! Open a [`Device`], upload [`ndarray`] arrays to it, and run an operation's plan on them. A plan
//! checks its options once, keeps its tables and scratch memory, and leaves its result on the
//! device for the next one.
//!
//! ```
//! use cubelens::Device;
//! use cubelens::tomography::{Geometry, Options, Phantom, Plan};
//!
//! let geometry = Geometry::half_turn(128, 200);
//! let sinogram = Phantom::shepp_logan(60.0).sinogram(&geometry);
//! let projections = sinogram.insert_axis(ndarray::Axis(1));
//!
//! let device = Device::best()?;
//! let mut plan = Plan::new(&device, &geometry, Options::default())?;
//! let slices = plan.run(&device.upload(projections.view())?)?.download()?;
//! assert_eq!(slices.dim(), (1, 128, 128));
//! # Ok::<(), cubelens::Error>(())
//! ```
//!
//! Arithmetic is f32, with tables computed in f64. The same input on the same device gives the
//! same bits. Whatever waits for a device has a blocking form, and an `_async` form that is the
//! only one in a browser.
//!
//! | Feature | Adds |
//! |---|---|
//! | `cuda` | the CUDA backend, which needs nothing of NVIDIA's to build |
//! | `io` | files, and the tomographic pipeline that takes a scan from file to file |
//! | `colmap` | `io`, and databases for COLMAP; it compiles SQLite from C |
//!
//! All are on by default. wgpu and the CPU are always there.
#![warn(missing_debug_implementations)]

pub mod blur;
mod border;
mod cache;
pub mod complex;
mod debug;
mod device;
mod error;
pub mod fft;
pub mod filter;
mod holes;
#[cfg(feature = "io")]
pub mod io;
mod job;
mod kernel;
pub mod layout;
pub mod matching;
mod options;
mod pointwise;
pub mod register;
pub mod separable;
pub mod sift;
mod simd;
pub mod tomography;
mod trigonometry;
mod warning;
mod zingers;

pub use border::Border;
pub use cache::{Lent, PlanCache};
pub use device::{
    Backend, Device, DeviceArray, DeviceInfo, DeviceOptions, DeviceView, Element, HostArray, Sample,
};
pub use error::{Error, ErrorKind, Result};
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub use job::batch::{Outcome, for_each_file, is_batch};
pub use job::{Job, JobOptions, Observer};
pub use ndarray;
pub use num_complex::Complex32;
pub use options::{Keywords, Span, spell_options};
pub use warning::{Warning, WarningKind};

/// A range in pieces of `len`, of which the last may be shorter.
fn pieces(
    range: std::ops::Range<usize>,
    len: usize,
) -> impl Iterator<Item = std::ops::Range<usize>> + Clone {
    range.clone().step_by(len).map(move |first| first..range.end.min(first + len))
}

/// Makes the README's example a test.
#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Readme;
