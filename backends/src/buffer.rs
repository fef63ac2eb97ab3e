//! Typed memory on a device.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use bytemuck::Pod;
use cubecl::prelude::{ArrayArg, ComputeClient, Runtime};
use cubecl::server::{ComputeServer, Handle};
use cubecl_runtime::storage::ComputeStorage;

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
    Gpu(Box<Allocation>),
}

#[derive(Debug)]
struct Allocation {
    handle: Handle,
    place: Place,
    /// The number, in the device's ledger, of the last work that had it.
    used: AtomicU64,
}

/// Where the driver has an allocation. It stays there while the handle lives.
#[derive(Debug)]
enum Place {
    Wgpu(wgpu::Buffer, u64),
    #[cfg(cuda)]
    Cuda(u64),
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
        let storage = match &device.0.driver {
            Driver::Cpu => Storage::Host(zeroed(len)?),
            Driver::Wgpu(driver) => Storage::Gpu(allocate(device, &driver.client, bytes, |it| {
                Place::Wgpu(it.buffer.clone(), it.offset)
            })?),
            #[cfg(cuda)]
            Driver::Cuda(driver) => {
                Storage::Gpu(allocate(device, &driver.client, bytes, |it| Place::Cuda(it.ptr))?)
            }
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

    /// Overwrites the first values, after all launches so far that have the buffer. From a
    /// [`HostBuffer`](crate::HostBuffer) this runs at the speed of the bus.
    pub fn write(&mut self, values: &[T]) -> Result<()> {
        let bytes = bytemuck::cast_slice(values);
        match (self.prepare_transfer(values.len())?, &self.device.0.driver) {
            (Some(Place::Wgpu(buffer, start)), Driver::Wgpu(driver)) => {
                driver.write(buffer, *start, bytes)
            }
            #[cfg(cuda)]
            (Some(Place::Cuda(address)), Driver::Cuda(driver)) => driver.write(*address, bytes),
            _ => {
                self.host_mut()[..values.len()].copy_from_slice(values);
                Ok(())
            }
        }
    }

    /// Fills `values` with the first values, after all launches so far that have the buffer. If one
    /// of them failed, this fails too.
    pub async fn read(&self, values: &mut [T]) -> Result<()> {
        match (self.prepare_transfer(values.len())?, &self.device.0.driver) {
            (Some(Place::Wgpu(buffer, start)), Driver::Wgpu(driver)) => {
                driver.read(buffer, *start, bytemuck::cast_slice_mut(values)).await
            }
            #[cfg(cuda)]
            (Some(Place::Cuda(address)), Driver::Cuda(driver)) => {
                driver.read(*address, bytemuck::cast_slice_mut(values))
            }
            _ => {
                values.copy_from_slice(&self.host()[..values.len()]);
                Ok(())
            }
        }
    }

    /// All values, copied to the host.
    pub async fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = zeroed(self.len)?;
        self.read(&mut values).await?;
        Ok(values)
    }

    /// Gives the buffer's place, if that is on a GPU.
    fn prepare_transfer(&self, len: usize) -> Result<Option<&Place>> {
        if len > self.len {
            let held = self.len;
            return Err(Error::Limit(format!("{len} values exceed a buffer of {held}")));
        }
        let Storage::Gpu(allocation) = &self.storage else { return Ok(None) };
        self.device.settle(allocation.used.load(SeqCst)).map(|()| Some(&allocation.place))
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

    /// The buffer, padding included, as a kernel's array of 32-bit scalars or vectors of them. Call
    /// it inside the [`on_gpu!`](crate::on_gpu) that launches the kernel, so that transfers wait.
    ///
    /// # Panics
    /// On the CPU, which [`on_gpu!`](crate::on_gpu) rules out.
    pub fn arg<R: Runtime>(&self) -> ArrayArg<R> {
        let Storage::Gpu(allocation) = &self.storage else {
            panic!("a host buffer cannot be a kernel's argument");
        };
        allocation.used.store(self.device.0.ledger.latest(), SeqCst);
        let scalars = (Self::bytes(self.len) / 4) as usize;
        // SAFETY: the handle was allocated with exactly this many bytes.
        unsafe { ArrayArg::from_raw_parts(allocation.handle.clone(), scalars) }
    }
}

pub(crate) fn zeroed<T: Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| {
        let bytes = Bytes(Buffer::<T>::bytes(len));
        Error::Limit(format!("the host has no {bytes} of memory to spare"))
    })
}

type Resource<R> = <<<R as Runtime>::Server as ComputeServer>::Storage as ComputeStorage>::Resource;

fn allocate<R: Runtime>(
    device: &Device,
    client: &ComputeClient<R>,
    bytes: u64,
    locate: fn(&Resource<R>) -> Place,
) -> Result<Box<Allocation>> {
    // CubeCL's pools keep dropped pages until they are told to free them.
    if device.0.budget.take_released() {
        client.memory_cleanup();
        client.flush().map_err(Error::failed)?;
    }
    let allocation = exclusive(client, || {
        // Allocation is asynchronous too, and launches may still have the page from its last owner.
        let (used, handle) = (device.0.ledger.begin().into(), client.empty(bytes as usize));
        let place = locate(client.get_resource(handle.clone()).ok()?.resource());
        Some(Box::new(Allocation { handle, place, used }))
    });
    allocation
        .ok()
        .flatten()
        .ok_or_else(|| Error::Limit(format!("the device has no {} to spare", Bytes(bytes))))
}
