//! Devices, buffers, transfers and kernel launches over CUDA, wgpu and the CPU.
//!
//! This crate is a part of [`cubelens`](https://docs.rs/cubelens) and follows CubeCL's changes:
//! it makes no promise of stability. Depend on `cubelens` instead.
#![expect(unsafe_code, reason = "the one crate that talks to drivers")]

mod budget;
mod buffer;
mod cpu;
#[cfg(cuda)]
mod cuda;
mod device;
mod error;
mod host;
mod launch;
mod ledger;
mod limits;
mod webgpu;

pub use buffer::Buffer;
pub use device::{Backend, Device, Info, Request, list};
pub use error::{Bytes, Error, Result};
pub use host::HostBuffer;
pub use launch::{Gpu, Grid, Target};
pub use limits::Limits;
