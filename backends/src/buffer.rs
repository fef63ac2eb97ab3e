//! Typed memory on a device.

use bytemuck::Pod;
use cubecl::prelude::{ArrayArg, ComputeClient, Runtime};
use cubecl::server::Handle;

use crate::budget::Reservation;
use crate::device::Driver;
use crate::launch::exclusive;
use crate::{Bytes, Device, Error, Result};

/// GPU buffers are padded to this many bytes, so a kernel may view any of them as vectors of four.
const PADDING: u64 = 16;

/// `len` values of `T` on a device.
#[derive(Debug)]
pub struct Buffer<T> {
    device: Device,
    len: usize,
    storage: Storage<T>,
    _reservation: Reservation,
}

#[derive(Debug)]
enum Storage<T> {
    Host(Vec<T>),
    Gpu(Handle),
}

impl<T: Pod> Buffer<T> {
    /// The bytes that a buffer of `len` values takes from the budget.
    pub fn bytes(len: usize) -> u64 {
        let exact = (len as u64).saturating_mul(size_of::<T>() as u64);
        exact.max(1).div_ceil(PADDING).saturating_mul(PADDING)
    }

    /// Allocates a buffer whose contents are unspecified.
    pub fn new(device: &Device, len: usize) -> Result<Self> {
        let bytes = Self::bytes(len);
        device.check_room(&[bytes])?;
        let reservation = device.0.budget.reserve(bytes)?;
        let tidy = device.0.budget.take_released();
        let storage = match &device.0.driver {
            Driver::Cpu => Storage::Host(zeroed(len)?),
            Driver::Wgpu(driver) => Storage::Gpu(allocate(&driver.client, bytes, tidy)?),
            #[cfg(cuda)]
            Driver::Cuda(driver) => Storage::Gpu(allocate(&driver.client, bytes, tidy)?),
        };
        Ok(Self { device: device.clone(), len, storage, _reservation: reservation })
    }

    /// Allocates a buffer that holds `values`.
    pub fn from_slice(device: &Device, values: &[T]) -> Result<Self> {
        let mut buffer = Self::new(device, values.len())?;
        buffer.write(values)?;
        Ok(buffer)
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds no value.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Overwrites the first values, after all launches so far. From a
    /// [`HostBuffer`](crate::HostBuffer) this runs at the speed of the bus.
    pub fn write(&mut self, values: &[T]) -> Result<()> {
        self.check_transfer(values.len())?;
        match (&mut self.storage, &self.device.0.driver) {
            (Storage::Host(held), _) => {
                held[..values.len()].copy_from_slice(values);
                Ok(())
            }
            (Storage::Gpu(handle), Driver::Wgpu(driver)) => {
                driver.write(handle, bytemuck::cast_slice(values))
            }
            #[cfg(cuda)]
            (Storage::Gpu(handle), Driver::Cuda(driver)) => {
                driver.write(handle, bytemuck::cast_slice(values))
            }
            (Storage::Gpu(_), Driver::Cpu) => unreachable!("the CPU allocates on the host"),
        }
    }

    /// Fills `values` with the first values, after all launches so far. If one of them failed,
    /// this fails too.
    pub async fn read(&self, values: &mut [T]) -> Result<()> {
        self.check_transfer(values.len())?;
        match (&self.storage, &self.device.0.driver) {
            (Storage::Host(held), _) => {
                values.copy_from_slice(&held[..values.len()]);
                Ok(())
            }
            (Storage::Gpu(handle), Driver::Wgpu(driver)) => {
                driver.read(handle, bytemuck::cast_slice_mut(values)).await
            }
            #[cfg(cuda)]
            (Storage::Gpu(handle), Driver::Cuda(driver)) => {
                driver.read(handle, bytemuck::cast_slice_mut(values))
            }
            (Storage::Gpu(_), Driver::Cpu) => unreachable!("the CPU allocates on the host"),
        }
    }

    /// All values, copied to the host.
    pub async fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = zeroed(self.len)?;
        self.read(&mut values).await?;
        Ok(values)
    }

    fn check_transfer(&self, len: usize) -> Result<()> {
        if len > self.len {
            let held = self.len;
            return Err(Error::Limit(format!("{len} values exceed a buffer of {held}")));
        }
        Ok(())
    }

    /// The values of a buffer on the CPU.
    ///
    /// # Panics
    /// On a GPU. Operations check the device of their arguments first.
    pub fn host(&self) -> &[T] {
        match &self.storage {
            Storage::Host(values) => values,
            Storage::Gpu(_) => panic!("a GPU buffer has no host memory"),
        }
    }

    /// The values of a buffer on the CPU, to change.
    ///
    /// # Panics
    /// As [`host`](Self::host).
    pub fn host_mut(&mut self) -> &mut [T] {
        match &mut self.storage {
            Storage::Host(values) => values,
            Storage::Gpu(_) => panic!("a GPU buffer has no host memory"),
        }
    }

    /// The buffer, padding included, as a kernel's array of 32-bit scalars or vectors of them.
    ///
    /// # Panics
    /// On the CPU, which [`on_gpu!`](crate::on_gpu) rules out.
    pub fn arg<R: Runtime>(&self) -> ArrayArg<R> {
        let Storage::Gpu(handle) = &self.storage else {
            panic!("a host buffer cannot be a kernel's argument");
        };
        let scalars = (Self::bytes(self.len) / 4) as usize;
        // SAFETY: the handle was allocated with exactly this many bytes.
        unsafe { ArrayArg::from_raw_parts(handle.clone(), scalars) }
    }
}

pub(crate) fn zeroed<T: Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| {
        let bytes = Bytes(Buffer::<T>::bytes(len));
        Error::Limit(format!("the host has no {bytes} of memory to spare"))
    })
}

/// CubeCL's pools keep dropped pages until `tidy` frees them.
fn allocate<R: Runtime>(client: &ComputeClient<R>, bytes: u64, tidy: bool) -> Result<Handle> {
    if tidy {
        client.memory_cleanup();
        client.flush().map_err(Error::failed)?;
    }
    exclusive(client, || client.empty(bytes as usize))
        .map_err(|_| Error::Limit(format!("the device has no {} to spare", Bytes(bytes))))
}
