//! A card's memory, from a pool of the driver's that keeps some of what is freed.

use std::sync::Arc;

use cudarc::driver::result::{self, mem_pool};
use cudarc::driver::{CudaStream, sys};

use super::failed;
use crate::Result;

/// Mapping memory takes longer than most kernels do, so a loop should find its last arrays' memory.
/// Beyond this share of the card, that is left to other libraries.
const KEPT_SHARE: u64 = 16;

#[derive(Debug)]
pub(super) struct Pool {
    stream: Arc<CudaStream>,
    /// Virtual GPUs may have none.
    raw: Option<sys::CUmemoryPool>,
    kept: u64,
    used: u64,
    /// The most that was used since the last trimming.
    peak: u64,
}

// SAFETY: the driver takes a pool's handle from any thread.
unsafe impl Send for Pool {}

impl Pool {
    /// It lives as long as the process.
    pub fn new(stream: Arc<CudaStream>) -> Result<Self> {
        let context = stream.context();
        context.bind_to_thread().map_err(failed)?;
        // SAFETY: zeros are valid properties, and the threshold is of the type that the driver reads.
        let create = || unsafe {
            let mut properties: sys::CUmemPoolProps = std::mem::zeroed();
            properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
            properties.location.id = context.ordinal() as i32;
            let pool = mem_pool::create(&properties)?;
            let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            let mut never = u64::MAX;
            mem_pool::set_attribute(pool, threshold, (&raw mut never).cast()).map(|()| pool)
        };
        let raw = context.has_async_alloc().then(create).transpose().map_err(failed)?;
        let kept = result::mem_get_info().map_err(failed)?.1 as u64 / KEPT_SHARE;
        Ok(Self { stream, raw, kept, used: 0, peak: 0 })
    }

    pub fn allocate(&mut self, bytes: u64) -> Result<u64> {
        self.stream.context().bind_to_thread().map_err(failed)?;
        // SAFETY: the pool and the stream are live.
        let address = unsafe {
            match self.raw {
                Some(pool) => mem_pool::alloc_async(pool, bytes as usize, self.stream.cu_stream()),
                None => result::malloc_sync(bytes as usize),
            }
        };
        let address = address.map_err(failed)?;
        self.used += bytes;
        self.peak = self.peak.max(self.used);
        Ok(address)
    }

    /// The address is from [`allocate`](Self::allocate), and only the stream may still use it.
    pub fn free(&mut self, address: u64, bytes: u64) -> Result<()> {
        self.used -= bytes;
        self.stream.context().bind_to_thread().map_err(failed)?;
        // SAFETY: as required above. Either call comes after the stream's work.
        unsafe {
            match self.raw {
                Some(_) => result::free_async(address, self.stream.cu_stream()),
                None => self.stream.synchronize().and_then(|()| result::free_sync(address)),
            }
        }
        .map_err(failed)
    }

    pub fn trim(&mut self) {
        let allowed = self.used + self.kept;
        if let Some(pool) = self.raw.filter(|_| self.peak > allowed) {
            // SAFETY: the pool is live. If this fails, it only stays larger.
            let _ = unsafe { mem_pool::trim_to(pool, allowed as usize) };
            self.peak = allowed;
        }
    }
}
