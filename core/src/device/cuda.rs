//! Lends and borrows CUDA memory, as DLPack needs.

use std::any::Any;
use std::sync::Arc;

use cubelens_backends::Buffer;
use ndarray::{Dimension, IntoDimension};

use super::array::count;
use crate::{Device, DeviceArray, Element, Error, Result};

impl Device {
    /// The `CUstream` of its launches, for a lender to order after its own work. Other backends have none.
    pub fn cuda_stream(&self) -> Option<u64> {
        self.raw.cuda_stream()
    }

    /// Another library's elements, in row-major order at a `CUdeviceptr`, as an array to read. They are
    /// copied only if they are not aligned to 16 bytes.
    ///
    /// Dropping the array waits for the launches so far, and then drops `keeper`.
    ///
    /// # Safety
    /// The elements must be on this device, and stay as they are until `keeper` is dropped. The lender's
    /// work on them must be complete, or [`cuda_stream`](Self::cuda_stream) must have been made to wait
    /// for it. The array must not be written.
    #[expect(unsafe_code, reason = "only the caller can vouch for a foreign address")]
    pub unsafe fn borrow_from_cuda<T: Element, S: IntoDimension>(
        &self,
        address: u64,
        shape: S,
        keeper: impl Any + Send + Sync,
    ) -> Result<Arc<DeviceArray<T, S::Dim>>> {
        let dim = shape.into_dimension();
        // SAFETY: the caller upholds the same contract.
        let buffer =
            unsafe { Buffer::borrowed(&self.raw, address, count(&dim)?, Box::new(keeper)) };
        let buffer = buffer?.ok_or_else(|| self.not_cuda())?;
        Ok(Arc::new(DeviceArray { buffer, device: self.clone(), dim }))
    }

    fn not_cuda(&self) -> Error {
        Error::Input(format!("the device is {}, not cuda", self.info().backend()))
    }

    /// Waits for the work of all CUDA libraries on this GPU, as before a lent array is dropped. On
    /// other backends it does nothing.
    pub fn wait_for_borrowers(&self) -> Result<()> {
        Ok(self.raw.sync_cuda_context()?)
    }
}

impl<T: Element, D: Dimension> DeviceArray<T, D> {
    /// Lends the elements to another CUDA library, as a `CUdeviceptr` in the primary context of the
    /// device's [index](crate::DeviceInfo::index). They are in row-major order, and aligned to 256
    /// bytes unless they are borrowed.
    ///
    /// This waits for all work on the device. The address holds until
    /// the array is dropped. The borrower's work must be complete before the array is used again.
    pub fn cuda_address(&self) -> Result<u64> {
        self.buffer.cuda_address()?.ok_or_else(|| self.device.not_cuda())
    }
}
