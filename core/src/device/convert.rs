//! From a detector's samples to floats, on the device.

use cubecl::prelude::*;
use cubelens_backends::{launch, on_gpu};
use ndarray::Dimension;
use rayon::prelude::*;

use crate::kernel::{ReadOnly, THREADS, thread_index, unpack_sample};
use crate::{DeviceArray, Result, Sample};

/// A thread owns a sample.
#[cube(launch_unchecked)]
fn widen(words: &ReadOnly<u32>, floats: &mut Array<f32>, len: usize, #[comptime] bytes: usize) {
    let index = thread_index();
    if index < len {
        floats[index] = unpack_sample(words, index, bytes);
    }
}

impl<T: Sample, D: Dimension> DeviceArray<T, D> {
    /// The same values as floats, unscaled. If they are floats already, this is a copy.
    ///
    /// ```
    /// let counts = cubelens::Device::best()?.upload(ndarray::aview1(&[7u16, 40_000]))?;
    /// assert_eq!(counts.to_f32()?.download()?.to_vec(), [7.0, 40_000.0]);
    /// # Ok::<(), cubelens::Error>(())
    /// ```
    pub fn to_f32(&self) -> Result<DeviceArray<f32, D>> {
        let mut output = DeviceArray::unwritten(&self.device, self.raw_dim())?;
        self.to_f32_into(&mut output).map(|()| output)
    }

    /// As [`to_f32`](Self::to_f32), into an existing array.
    pub fn to_f32_into(&self, output: &mut DeviceArray<f32, D>) -> Result<()> {
        output.check("the output", &self.device, self.shape())?;
        if self.device.is_cpu() {
            let pairs = output.buffer.host_mut().par_iter_mut().zip(self.buffer.host());
            pairs.for_each(|(float, &sample)| *float = sample.into());
            return Ok(());
        }
        let len = self.len();
        // Bounds: both arrays have `len` elements, and buffers are padded to whole words.
        Ok(on_gpu!(self.device.raw, |gpu| launch!(
            gpu,
            len.div_ceil(THREADS),
            THREADS,
            widen(self.buffer.arg(), output.buffer.arg_out(), len, size_of::<T>())
        ))?)
    }
}
