//! Page-locked host memory.

use std::sync::Arc;

use cudarc::driver::{CudaContext, sys};
use memmap2::MmapMut;

use super::{describe, failed};
use crate::{Bytes, Error, Result, lanes};

/// Memory of our own, registered with the driver. On huge pages that is several times faster to get
/// and to free than the driver's.
pub(crate) struct Pinned {
    context: Arc<CudaContext>,
    pub memory: MmapMut,
}

impl Pinned {
    /// Zeros. `len` is not zero.
    pub fn new(context: Arc<CudaContext>, len: usize) -> Result<Self> {
        let refused = |cause| {
            Error::Limit(format!(
                "{} of host memory cannot be page-locked: {cause}",
                Bytes(len as u64)
            ))
        };
        let mut memory = MmapMut::map_anon(len).map_err(|error| refused(error.to_string()))?;
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        // The driver would fetch the pages under a lock that stalls every other thread's calls.
        let lane = lanes::bytes_of_each(len, 8 << 20, 8).unwrap_or(len);
        lanes::run(memory.chunks_mut(lane), |_, part| {
            part.iter_mut().step_by(4096).for_each(|byte| *std::hint::black_box(byte) = 0);
            Ok(())
        })?;
        context.bind_to_thread().map_err(failed)?;
        // SAFETY: the mapping has `len` bytes, and `drop` unregisters it before it is unmapped.
        unsafe {
            sys::cuMemHostRegister_v2(
                memory.as_mut_ptr().cast(),
                len,
                sys::CU_MEMHOSTREGISTER_PORTABLE,
            )
        }
        .result()
        .map_err(|error| refused(describe(error)))?;
        Ok(Self { context, memory })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if self.context.bind_to_thread().is_ok() {
            // SAFETY: `new` registered the memory, and transfers end before they return.
            let _ = unsafe { sys::cuMemHostUnregister(self.memory.as_mut_ptr().cast()) };
        }
    }
}
