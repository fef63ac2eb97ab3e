//! A GPU's memory, and the work that has used it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use cubecl::server::Handle;

#[cfg(cuda)]
use crate::cuda;
use crate::relay::Span;
use crate::webgpu;
#[cfg(cuda)]
use crate::{Bytes, Device, Error, Result};

#[derive(Debug)]
pub(crate) struct Allocation {
    pub handle: Handle,
    pub place: Place,
    /// The number, in the device's ledger, of the last work that had it or any part of it.
    pub used: Arc<AtomicU64>,
    /// That of the work after which it may be read.
    pub ready: u64,
    /// That of the last work that wrote it, or zero if the host did.
    pub written: u64,
}

/// Where the driver has an allocation. It stays there while this lives.
#[derive(Clone, Debug)]
pub(crate) enum Place {
    Wgpu(Arc<webgpu::Memory>, u64),
    #[cfg(cuda)]
    Cuda {
        address: u64,
        _memory: Arc<cuda::Memory>,
    },
}

impl Allocation {
    /// If launches may still have the memory from its last owner, this is work with a `number`.
    fn new(handle: Handle, place: Place, number: u64) -> Self {
        Self { handle, place, used: Arc::new(number.into()), ready: number, written: 0 }
    }

    pub fn on_wgpu(driver: &webgpu::Driver, bytes: u64) -> Self {
        let memory = driver.client.info().allocate(bytes);
        let handle = Span { address: memory.address(), bytes }.handle();
        Self::new(handle, Place::Wgpu(memory.into(), 0), 0)
    }

    #[cfg(cuda)]
    pub fn on_cuda(device: &Device, driver: &cuda::Driver, bytes: u64) -> Result<Self> {
        let refused = || Error::Limit(format!("the device has no {} to spare", Bytes(bytes)));
        let (memory, is_idle) = driver.allocate(bytes).ok_or_else(refused)?;
        let number =
            if is_idle { 0 } else { driver.runner.between_tasks(|| device.0.ledger.begin()) };
        Ok(Self::of_memory(memory, bytes, number))
    }

    /// The device's stream may yet have to wait for the lender's.
    #[cfg(cuda)]
    pub fn borrowed(
        device: &Device,
        driver: &cuda::Driver,
        address: u64,
        bytes: u64,
        keeper: Box<dyn std::any::Any + Send + Sync>,
    ) -> Self {
        let number = driver.runner.between_tasks(|| device.0.ledger.begin());
        Self::of_memory(driver.borrow(address, keeper), bytes, number)
    }

    #[cfg(cuda)]
    fn of_memory(memory: cuda::Memory, bytes: u64, number: u64) -> Self {
        let address = memory.address;
        let place = Place::Cuda { address, _memory: memory.into() };
        Self::new(Span { address, bytes }.handle(), place, number)
    }

    /// Without its first `before` bytes, and its last `after`.
    pub fn part(&self, before: u64, after: u64) -> Self {
        let mut place = self.place.clone();
        match &mut place {
            Place::Wgpu(_, start) => *start += before,
            #[cfg(cuda)]
            Place::Cuda { address, .. } => *address += before,
        }
        let handle = self.handle.clone().offset_start(before).offset_end(after);
        Self { handle, place, used: self.used.clone(), ready: self.ready, written: self.written }
    }
}
