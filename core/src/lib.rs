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

pub mod blur;
mod border;
pub mod complex;
mod device;
mod error;
pub mod fft;
pub mod filter;
mod kernel;
pub mod layout;
pub mod matching;
mod pointwise;
pub mod register;
pub mod separable;
pub mod sift;
pub mod tomography;
mod trigonometry;

pub use border::Border;
#[cfg(feature = "io")]
pub use cubelens_io as io;
pub use device::{
    Backend, Device, DeviceArray, DeviceInfo, DeviceOptions, Element, HostArray, Sample,
};
pub use error::{Error, Result};
pub use ndarray;
pub use num_complex::Complex32;
