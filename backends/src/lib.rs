//! Devices, buffers, transfers and kernel launches over CUDA, wgpu and the CPU.
//!
//! This crate is a part of [`cubelens`](https://docs.rs/cubelens) and follows CubeCL's changes:
//! it makes no promise of stability. Depend on `cubelens` instead.
#![expect(unsafe_code, reason = "the one crate that talks to drivers")]

mod allocation;
mod argument;
mod budget;
mod buffer;
mod config;
mod cpu;
#[cfg(cuda)]
mod cuda;
mod device;
mod error;
mod host;
mod kernels;
mod lanes;
mod launch;
mod ledger;
mod limits;
#[cfg(native)]
pub mod process;
mod readback;
mod relay;
mod runner;
mod webgpu;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use argument::{ReadOnly, ReadOnlyArg};
pub use buffer::Buffer;
#[cfg(cuda)]
pub use cuda::add_package_folders;
pub use device::{Backend, Device, Info, Request, list};
pub use error::{Bytes, Error, Result};
pub use host::{HostBuffer, check_host_room, host_room, zeroed};
pub use lanes::fetch_pages;
pub use launch::{Background, Gpu, Grid, Target};
pub use limits::Limits;
pub use readback::Readback;

/// What these mutexes guard stays valid when a thread panics.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
