//! Page-locked host memory.

use std::sync::{Arc, Mutex};

use cudarc::driver::{CudaContext, sys};
use memmap2::MmapMut;

use super::{CallersContext, describe, failed};
use crate::{Bytes, Error, Result, lanes, lock};

/// So much is kept for the next loans: the blocks of a short reconstruction.
const KEPT_BYTES: usize = 160 << 20;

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
        lanes::fetch_pages(&mut memory)?;
        let _caller = CallersContext::save();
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
        let _caller = CallersContext::save();
        if self.context.bind_to_thread().is_ok() {
            // SAFETY: `new` registered the memory, and transfers end before they return.
            let _ = unsafe { sys::cuMemHostUnregister(self.memory.as_mut_ptr().cast()) };
        }
    }
}

/// Keeps some page-locked memory from one job to the next. Locking and unlocking it takes as long as
/// several transfers, and stalls other threads' calls.
#[derive(Clone, Default)]
pub(super) struct Lender(Arc<Mutex<Vec<Pinned>>>);

impl Lender {
    /// Memory with any contents. `len` is not zero.
    pub fn lend(&self, context: &Arc<CudaContext>, len: usize) -> Result<Loan> {
        let mut idle = lock(&self.0);
        let kept = idle.extract_if(.., |pinned| pinned.memory.len() == len).next();
        if kept.is_none() {
            // What another job has left must not add to this one's peak.
            idle.clear();
        }
        drop(idle);
        let pinned = kept.map_or_else(|| Pinned::new(context.clone(), len), Ok)?;
        Ok(Loan { pinned: Some(pinned), lender: Some(self.clone()) })
    }
}

/// Memory that goes back to its lender, if it has one.
pub(crate) struct Loan {
    pinned: Option<Pinned>,
    lender: Option<Lender>,
}

impl From<Pinned> for Loan {
    fn from(pinned: Pinned) -> Self {
        Self { pinned: Some(pinned), lender: None }
    }
}

const HELD: &str = "a loan has its memory until it is dropped";

impl Loan {
    pub fn bytes(&self) -> &[u8] {
        &self.pinned.as_ref().expect(HELD).memory
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.pinned.as_mut().expect(HELD).memory
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let Some(lender) = &self.lender else { return };
        let mut idle = lock(&lender.0);
        let all = idle.iter().chain(&self.pinned).map(|pinned| pinned.memory.len());
        if all.sum::<usize>() <= KEPT_BYTES {
            idle.extend(self.pinned.take());
        }
    }
}
