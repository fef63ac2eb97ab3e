//! Host memory that downloads land in, and that the host then only reads.

use bytemuck::Pod;

#[cfg(native)]
use crate::webgpu;
use crate::{Buffer, Device, HostBuffer, Result};

/// Room for one download after another. On wgpu that is mapped memory, which spares the host a copy.
pub struct Readback<T>(Memory<T>);

enum Memory<T> {
    /// With the number of values that the last download has brought.
    Host(HostBuffer<T>, usize),
    #[cfg(native)]
    Mapped(webgpu::Readback),
}

impl<T: Pod> Readback<T> {
    /// For up to `len` values of a buffer on `device`.
    pub fn new(device: &Device, len: usize) -> Result<Self> {
        #[cfg(native)]
        if let crate::device::Driver::Wgpu(_) = device.0.driver {
            return Ok(Self(Memory::Mapped(webgpu::Readback::new(Buffer::<T>::bytes(len)))));
        }
        Ok(Self(Memory::Host(HostBuffer::staging(device, len)?, 0)))
    }

    /// Downloads the first `len` values of a buffer, as [`Buffer::read`] does.
    ///
    /// # Panics
    /// If there is no room for so many.
    pub async fn read(&mut self, buffer: &Buffer<T>, len: usize) -> Result<()> {
        match &mut self.0 {
            Memory::Host(values, held) => {
                *held = len;
                buffer.read(&mut values[..len]).await
            }
            #[cfg(native)]
            Memory::Mapped(mapped) => buffer.read_mapped(mapped, len).await,
        }
    }

    /// The values of the last download, if it succeeded.
    pub fn values(&self) -> &[T] {
        match &self.0 {
            Memory::Host(values, held) => &values[..*held],
            #[cfg(native)]
            Memory::Mapped(mapped) => mapped.bytes().map_or(&[], bytemuck::cast_slice),
        }
    }
}
