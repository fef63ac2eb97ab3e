//! Typed memory on a device.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use bytemuck::Pod;
use cubecl::prelude::{ArrayArg, Runtime};

use crate::allocation::{Allocation, Place};
use crate::budget::Reservation;
use crate::device::Driver;
#[cfg(native)]
use crate::webgpu;
use crate::{Device, Error, ReadOnlyArg, Result, lanes, zeroed};

/// GPU buffers are padded to this many bytes, so a kernel may view any of them as vectors of four.
const PADDING: u64 = 16;

/// WebGPU may refuse to bind a buffer at an offset that is no multiple of this.
const ALIGNMENT: u64 = 256;

/// `len` values of `T` on a device.
#[derive(Debug)]
pub struct Buffer<T> {
    device: Device,
    len: usize,
    storage: Storage<T>,
    /// A part of another buffer has none.
    _reservation: Option<Reservation>,
}

#[derive(Debug)]
enum Storage<T> {
    /// The values from an offset on. Parts share them, until either side writes.
    Host(Arc<Vec<T>>, usize),
    /// The same of values that another owns. They are copied before they are written.
    Lent(Loan<T>, usize),
    Gpu(Box<Allocation>),
}

#[derive(Clone)]
struct Loan<T>(Arc<dyn AsRef<[T]> + Send + Sync>);

impl<T> std::fmt::Debug for Loan<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Loan").finish_non_exhaustive()
    }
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
            Driver::Cpu => Storage::Host(zeroed(len)?.into(), 0),
            Driver::Wgpu(driver) => Storage::Gpu(Allocation::on_wgpu(driver, bytes).into()),
            #[cfg(cuda)]
            Driver::Cuda(driver) => {
                Storage::Gpu(Allocation::on_cuda(device, driver, bytes)?.into())
            }
        };
        Ok(Self { device: device.clone(), len, storage, _reservation: Some(reservation) })
    }

    /// Allocates a buffer that holds `values`.
    pub fn from_slice(device: &Device, values: &[T]) -> Result<Self> {
        let mut buffer = Self::new(device, values.len())?;
        buffer.write(values)?;
        Ok(buffer)
    }

    /// The same, but the CPU reads them where they lie.
    pub fn lent(device: &Device, values: Arc<dyn AsRef<[T]> + Send + Sync>) -> Result<Self> {
        if !matches!(device.0.driver, Driver::Cpu) {
            return Self::from_slice(device, (*values).as_ref());
        }
        let (len, storage) = ((*values).as_ref().len(), Storage::Lent(Loan(values), 0));
        Ok(Self { device: device.clone(), len, storage, _reservation: None })
    }

    /// The memory of a buffer on the CPU that shares it with no other. Any other buffer comes back.
    pub fn into_host(mut self) -> Result<Vec<T>, Self> {
        if let Storage::Host(values, 0) = &mut self.storage
            && let Some(values) = Arc::get_mut(values).filter(|values| values.len() == self.len)
        {
            return Ok(std::mem::take(values));
        }
        Err(self)
    }

    /// A buffer for reading `range` of this one where it lies, unless a GPU cannot bind that place.
    ///
    /// # Panics
    /// If the range is not within the buffer.
    pub fn part(&self, range: Range<usize>) -> Option<Self> {
        assert!(range.start <= range.end && range.end <= self.len);
        let storage = match &self.storage {
            Storage::Host(values, first) => Storage::Host(values.clone(), first + range.start),
            Storage::Lent(values, first) => Storage::Lent(values.clone(), first + range.start),
            Storage::Gpu(whole) => {
                let offset = range.start as u64 * size_of::<T>() as u64;
                if range.is_empty() || !offset.is_multiple_of(ALIGNMENT) {
                    return None;
                }
                let after = Self::bytes(self.len) - offset - Self::bytes(range.len());
                Storage::Gpu(whole.part(offset, after).into())
            }
        };
        Some(Self { device: self.device.clone(), len: range.len(), storage, _reservation: None })
    }

    /// As [`part`](Self::part), for writing too. That takes a GPU, and a range whose padding holds
    /// none of the other values. Give it back with [`rejoin`](Self::rejoin).
    pub fn part_mut(&mut self, range: Range<usize>) -> Option<Self> {
        let ends_whole = range.end == self.len
            || ((range.len() * size_of::<T>()) as u64).is_multiple_of(PADDING);
        self.part(range).filter(|_| ends_whole && matches!(self.storage, Storage::Gpu(_)))
    }

    /// Whether `part` is the memory of this buffer from `first` on. If so, this now counts as written
    /// by whatever wrote that.
    pub fn rejoin(&mut self, part: &Self, first: usize) -> bool {
        let (Storage::Gpu(whole), Storage::Gpu(part)) = (&mut self.storage, &part.storage) else {
            return false;
        };
        let offset = whole.handle.offset_start.unwrap_or(0) + (first * size_of::<T>()) as u64;
        let is_ours =
            Arc::ptr_eq(&whole.used, &part.used) && part.handle.offset_start == Some(offset);
        if is_ours {
            whole.ready = whole.ready.max(part.ready);
        }
        if is_ours && self.device.0.ledger.failure(whole.written).is_none() {
            whole.written = whole.written.max(part.written);
        }
        is_ours
    }

    /// Where a CUDA device has the values, once all work on it is done. Other devices give nothing.
    pub fn cuda_address(&self) -> Result<Option<u64>> {
        #[cfg(cuda)]
        if let (Storage::Gpu(allocation), Driver::Cuda(driver)) =
            (&self.storage, &self.device.0.driver)
            && let Place::Cuda { address, .. } = allocation.place
        {
            self.device.collect(|| driver.sync())?;
            return self.device.0.ledger.check(allocation.written).map(|()| Some(address));
        }
        Ok(None)
    }

    /// Another library's values at a CUDA address, which `keeper` keeps there. They are copied if they
    /// are not aligned as kernels need. Other devices give nothing.
    ///
    /// # Safety
    /// So many values must be there for the device's stream, and stay as they are until `keeper` is
    /// dropped. The buffer must not be written.
    pub unsafe fn borrowed(
        device: &Device,
        address: u64,
        len: usize,
        keeper: Box<dyn std::any::Any + Send + Sync>,
    ) -> Result<Option<Self>> {
        #[cfg(cuda)]
        if let Driver::Cuda(driver) = &device.0.driver {
            // Its padding then lies in the page of its last value.
            if len > 0 && address.is_multiple_of(PADDING) {
                let bytes = Self::bytes(len);
                device.check_buffer(bytes)?;
                let allocation = Allocation::borrowed(device, driver, address, bytes, keeper);
                let storage = Storage::Gpu(allocation.into());
                return Ok(Some(Self { device: device.clone(), len, storage, _reservation: None }));
            }
            let copy = Self::new(device, len)?;
            let target = copy.cuda_address()?.expect("it is on CUDA");
            // SAFETY: the caller answers for the source, and no launch has the target any more.
            unsafe { driver.copy(address, target, len * size_of::<T>()) }?;
            return Ok(Some(copy));
        }
        let _ = (device, address, len, keeper);
        Ok(None)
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
        let outcome = match (self.prepare_transfer(values.len(), true)?, &self.device.0.driver) {
            (Some(Allocation { place: Place::Wgpu(memory, start), .. }), Driver::Wgpu(driver)) => {
                driver.write(&memory.buffer, *start, bytes)
            }
            #[cfg(cuda)]
            (Some(Allocation { place: Place::Cuda { address, .. }, .. }), Driver::Cuda(driver)) => {
                driver.write(*address, bytes)
            }
            _ => {
                let target = &mut self.host_mut()[..values.len()];
                return lanes::copy(bytes, bytemuck::cast_slice_mut(target));
            }
        };
        outcome.map_err(|error| self.device.after_failed_transfer(error))?;
        if let Storage::Gpu(allocation) = &mut self.storage
            && values.len() == self.len
        {
            allocation.written = 0;
        }
        Ok(())
    }

    /// Fills `values` with the first values, after all launches so far that write the buffer. If the
    /// last one to write it failed, this fails too, until the buffer is written again.
    pub async fn read(&self, values: &mut [T]) -> Result<()> {
        let Some(allocation) = self.prepare_transfer(values.len(), false)? else {
            let source = bytemuck::cast_slice(&self.host()[..values.len()]);
            return lanes::copy(source, bytemuck::cast_slice_mut(values));
        };
        let settled = self.device.0.ledger.settled();
        let bytes = bytemuck::cast_slice_mut(values);
        let outcome = match (&allocation.place, &self.device.0.driver) {
            (Place::Wgpu(memory, start), Driver::Wgpu(driver)) => {
                driver.read(&memory.buffer, *start, bytes).await
            }
            #[cfg(cuda)]
            (Place::Cuda { address, .. }, Driver::Cuda(driver)) => driver.read(*address, bytes),
            _ => unreachable!("a buffer is on its own device"),
        };
        self.finish_read(outcome, settled)
    }

    /// As [`read`](Self::read), on wgpu.
    #[cfg(native)]
    pub(crate) async fn read_mapped(
        &self,
        target: &mut webgpu::Readback,
        len: usize,
    ) -> Result<()> {
        let place = self.prepare_transfer(len, false)?.map(|allocation| &allocation.place);
        let (Some(Place::Wgpu(memory, start)), Driver::Wgpu(driver)) =
            (place, &self.device.0.driver)
        else {
            unreachable!("a readback is of its buffers' device")
        };
        let settled = self.device.0.ledger.settled();
        let outcome =
            driver.read_mapped(&memory.buffer, *start, len * size_of::<T>(), target).await;
        self.finish_read(outcome, settled)
    }

    /// `settled` is the last work that came before the download.
    fn finish_read(&self, outcome: Result<()>, settled: u64) -> Result<()> {
        let ledger = &self.device.0.ledger;
        outcome.map_err(|error| self.device.after_failed_transfer(error))?;
        ledger.verify(settled);
        ledger.check(self.allocation().written)
    }

    /// All values, copied to the host.
    pub async fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = zeroed(self.len)?;
        self.read(&mut values).await?;
        Ok(values)
    }

    /// Gives the buffer's allocation, if that is on a GPU.
    fn prepare_transfer(&self, len: usize, writes: bool) -> Result<Option<&Allocation>> {
        if len > self.len {
            let held = self.len;
            return Err(Error::Limit(format!("{len} values exceed a buffer of {held}")));
        }
        let Storage::Gpu(allocation) = &self.storage else { return Ok(None) };
        let last = if writes { allocation.used.load(SeqCst) } else { allocation.ready };
        self.device.settle(last).map(|()| Some(&**allocation))
    }

    /// The values of a buffer on the CPU.
    ///
    /// # Panics
    /// On a GPU. Operations check the device of their arguments first.
    pub fn host(&self) -> &[T] {
        match &self.storage {
            Storage::Host(values, first) => &values[*first..][..self.len],
            Storage::Lent(Loan(values), first) => &(**values).as_ref()[*first..][..self.len],
            Storage::Gpu(_) => panic!("a GPU buffer has no host memory"),
        }
    }

    /// The values of a buffer on the CPU, to change.
    ///
    /// # Panics
    /// As [`host`](Self::host).
    pub fn host_mut(&mut self) -> &mut [T] {
        if let Storage::Lent(..) = self.storage {
            self.storage = Storage::Host(self.host().to_vec().into(), 0);
        }
        match &mut self.storage {
            Storage::Host(values, first) => &mut Arc::make_mut(values)[*first..][..self.len],
            _ => panic!("a GPU buffer has no host memory"),
        }
    }

    /// The buffer, padding included, as an array of 32-bit scalars or vectors that a kernel reads.
    /// If the buffer comes from work that failed, so does all that the kernel writes.
    ///
    /// Call this and the two below inside the [`on_gpu!`](crate::on_gpu) that launches the kernel,
    /// so that transfers wait for it.
    ///
    /// # Panics
    /// On the CPU, which [`on_gpu!`](crate::on_gpu) rules out.
    pub fn arg<R: Runtime>(&self) -> ReadOnlyArg<R> {
        self.inherit_failure();
        ReadOnlyArg(self.bind())
    }

    /// The buffer as an array that a kernel reads and writes.
    pub fn arg_mut<R: Runtime>(&mut self) -> ArrayArg<R> {
        self.inherit_failure();
        self.arg_out()
    }

    /// The buffer as an array that a kernel writes, without regard to what it held.
    pub fn arg_out<R: Runtime>(&mut self) -> ArrayArg<R> {
        if let Storage::Gpu(allocation) = &mut self.storage {
            allocation.written = self.device.0.ledger.latest();
            allocation.ready = allocation.written;
        }
        self.bind()
    }

    fn allocation(&self) -> &Allocation {
        match &self.storage {
            Storage::Gpu(allocation) => allocation,
            _ => panic!("a host buffer cannot be a kernel's argument"),
        }
    }

    fn inherit_failure(&self) {
        let ledger = &self.device.0.ledger;
        if let Some(cause) = ledger.failure(self.allocation().written) {
            ledger.fail_latest(&cause);
        }
    }

    fn bind<R: Runtime>(&self) -> ArrayArg<R> {
        let allocation = self.allocation();
        allocation.used.store(self.device.0.ledger.latest(), SeqCst);
        let scalars = (Self::bytes(self.len) / 4) as usize;
        // SAFETY: the handle has exactly this many bytes.
        unsafe { ArrayArg::from_raw_parts(allocation.handle.clone(), scalars) }
    }
}
