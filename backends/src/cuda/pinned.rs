//! Page-locked host memory.

use std::sync::Arc;

use cudarc::driver::{CudaContext, result, sys};

use super::{describe, failed};
use crate::{Bytes, Error, Result};

/// cudarc's own pinned slices are write-combined, which makes reading them on the host very slow.
pub(crate) struct Pinned {
    context: Arc<CudaContext>,
    start: *mut u8,
    len: usize,
}

// SAFETY: this owns its memory like a `Vec`, and binds its context to whichever thread frees it.
unsafe impl Send for Pinned {}
// SAFETY: shared references only read.
unsafe impl Sync for Pinned {}

impl Pinned {
    /// `len` is not zero.
    pub fn new(context: Arc<CudaContext>, len: usize) -> Result<Self> {
        context.bind_to_thread().map_err(failed)?;
        // SAFETY: the memory is initialised below, before anything can read it.
        let start = unsafe { result::malloc_host(len, sys::CU_MEMHOSTALLOC_PORTABLE) }
            .map_err(|error| {
                let (bytes, cause) = (Bytes(len as u64), describe(error));
                Error::Limit(format!("{bytes} of host memory cannot be page-locked: {cause}"))
            })?
            .cast::<u8>();
        // SAFETY: the allocation has `len` bytes.
        unsafe { start.write_bytes(0, len) };
        Ok(Self { context, start, len })
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `len` initialised bytes live until `drop`.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and the borrow is unique.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if self.context.bind_to_thread().is_ok() {
            // SAFETY: the memory came from `malloc_host`, and transfers end before they return.
            let _ = unsafe { result::free_host(self.start.cast()) };
        }
    }
}
