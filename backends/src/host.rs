//! Host memory that a device transfers at full speed.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use crate::buffer::zeroed;
use crate::{Device, Result};

/// A slice on the host, zero at first: page-locked for CUDA, ordinary memory elsewhere.
pub struct HostBuffer<T>(Memory<T>);

enum Memory<T> {
    Paged(Vec<T>),
    #[cfg(cuda)]
    Pinned(crate::cuda::Pinned),
}

impl<T: Pod> HostBuffer<T> {
    /// Allocates `len` values for transfers to and from `device`.
    pub fn new(device: &Device, len: usize) -> Result<Self> {
        match &device.0.driver {
            #[cfg(cuda)]
            crate::device::Driver::Cuda(driver) if len > 0 => {
                let pinned = driver.pin(len.saturating_mul(size_of::<T>()))?;
                Ok(Self(Memory::Pinned(pinned)))
            }
            _ => Ok(Self(Memory::Paged(zeroed(len)?))),
        }
    }
}

impl<T: Pod> Deref for HostBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match &self.0 {
            Memory::Paged(values) => values,
            #[cfg(cuda)]
            Memory::Pinned(pinned) => bytemuck::cast_slice(&pinned.memory),
        }
    }
}

impl<T: Pod> DerefMut for HostBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.0 {
            Memory::Paged(values) => values,
            #[cfg(cuda)]
            Memory::Pinned(pinned) => bytemuck::cast_slice_mut(&mut pinned.memory),
        }
    }
}
