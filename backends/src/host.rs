//! Host memory: whether there is room, and the kind that a device transfers at full speed.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use crate::{Buffer, Bytes, Device, Error, Result};

/// Asking the system costs more than a smaller allocation does.
const CHECKED_BYTES: u64 = 64 << 20;

/// The bytes of the host's memory that this process may still take, where the system tells.
pub fn host_room() -> Option<u64> {
    #[cfg(native)]
    return crate::process::Allowance::tightest().map(|allowance| allowance.free());
    #[cfg(not(native))]
    None
}

/// Refuses, with both numbers, a need past what this process may still take.
pub fn check_host_room(bytes: u64) -> Result<()> {
    #[cfg(native)]
    if let Some(allowance) = crate::process::Allowance::tightest()
        && bytes > allowance.free()
    {
        let shortage = crate::process::Shortage { needed: bytes, allowance: Some(allowance) };
        return Err(Error::Limit(shortage.to_string()));
    }
    let _ = bytes;
    Ok(())
}

/// Zeros on the host, or an error where there is no room for them.
pub fn zeroed<T: Pod>(len: usize) -> Result<Vec<T>> {
    let bytes = Buffer::<T>::bytes(len);
    if bytes >= CHECKED_BYTES {
        check_host_room(bytes)?;
    }
    let values = bytemuck::allocation::try_zeroed_vec(len).map_err(|()| {
        Error::Limit(format!("the host has no {} of memory to spare", Bytes(bytes)))
    })?;
    #[cfg(target_os = "linux")]
    prefer_huge_pages(bytemuck::cast_slice(&values));
    Ok(values)
}

/// Fetching small pages one by one takes longer than most operations on them.
#[cfg(target_os = "linux")]
fn prefer_huge_pages(bytes: &[u8]) {
    const HUGE_PAGE: usize = 2 << 20;
    let aligned = bytes.get(bytes.as_ptr().align_offset(HUGE_PAGE)..).unwrap_or_default();
    let len = aligned.len() / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: the pages are within the slice. The advice changes no value, and may be refused.
        unsafe { libc::madvise(aligned.as_ptr().cast_mut().cast(), len, libc::MADV_HUGEPAGE) };
    }
}

/// A slice on the host: page-locked for CUDA, ordinary memory elsewhere.
pub struct HostBuffer<T>(Memory<T>);

enum Memory<T> {
    Paged(Vec<T>),
    #[cfg(cuda)]
    Pinned(crate::cuda::Loan),
}

impl<T: Pod> HostBuffer<T> {
    /// Allocates `len` zeros for transfers to and from `device`.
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

    /// The same with unspecified contents, for transfers whose memory a later job may use again.
    pub fn staging(device: &Device, len: usize) -> Result<Self> {
        #[cfg(cuda)]
        if let (crate::device::Driver::Cuda(driver), 1..) = (&device.0.driver, len) {
            return Ok(Self(Memory::Pinned(
                driver.lend_pinned(len.saturating_mul(size_of::<T>()))?,
            )));
        }
        Self::new(device, len)
    }
}

impl<T: Pod> Deref for HostBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match &self.0 {
            Memory::Paged(values) => values,
            #[cfg(cuda)]
            Memory::Pinned(loan) => bytemuck::cast_slice(loan.bytes()),
        }
    }
}

impl<T: Pod> DerefMut for HostBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.0 {
            Memory::Paged(values) => values,
            #[cfg(cuda)]
            Memory::Pinned(loan) => bytemuck::cast_slice_mut(loan.bytes_mut()),
        }
    }
}
