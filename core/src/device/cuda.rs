//! Lends and borrows CUDA memory, as DLPack needs.

use ndarray::{Dimension, IntoDimension};

use crate::{Device, DeviceArray, Element, Error, Result};

impl Device {
    /// The `CUstream` on which [`DeviceArray::copy_from_cuda`] copies, for a lender to order after its
    /// own work. Other backends have none.
    pub fn cuda_stream(&self) -> Option<u64> {
        self.raw.cuda_stream()
    }

    /// A new array with another library's elements, by [`DeviceArray::copy_from_cuda`].
    ///
    /// # Safety
    /// As there.
    #[expect(unsafe_code, reason = "only the caller can vouch for a foreign address")]
    pub unsafe fn import_from_cuda<T: Element, S: IntoDimension>(
        &self,
        address: u64,
        shape: S,
    ) -> Result<DeviceArray<T, S::Dim>> {
        let mut array = DeviceArray::unwritten(self, shape.into_dimension())?;
        // SAFETY: the caller upholds the same contract.
        unsafe { array.copy_from_cuda(address) }.map(|()| array)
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
    /// bytes.
    ///
    /// This waits for all work on the device, since its stream is private. The address holds until
    /// the array is dropped. The borrower's work must be complete before the array is used again.
    pub fn cuda_address(&self) -> Result<u64> {
        self.buffer.cuda_address()?.ok_or_else(|| self.not_on_cuda())
    }

    /// Overwrites the array with another library's elements, in row-major order at a `CUdeviceptr`.
    ///
    /// Kernels can be given only memory of our own, so this is one copy on the device, at the speed
    /// of its memory. The lender may reuse its memory when this returns.
    ///
    /// # Safety
    /// As many elements as this array has must be readable at `address`. The lender's work on them
    /// must be complete, or [`Device::cuda_stream`] must have been made to wait for it.
    #[expect(unsafe_code, reason = "only the caller can vouch for a foreign address")]
    pub unsafe fn copy_from_cuda(&mut self, address: u64) -> Result<()> {
        // SAFETY: the caller upholds the same contract.
        let is_copied = unsafe { self.buffer.copy_from_cuda(address) }?;
        if is_copied { Ok(()) } else { Err(self.not_on_cuda()) }
    }

    fn not_on_cuda(&self) -> Error {
        Error::Input(format!("the array is on {}, not on cuda", self.device.info().backend()))
    }
}
