//! Buffers for the operations' own use.

use bytemuck::Pod;
use cubecl::prelude::*;
use cubelens_backends::{Buffer, ReadOnlyArg, launch, on_gpu};

use crate::kernel::{THREADS, thread_index};
use crate::{Device, Result};

/// All bits set: NaN as a float, and out of range as an index.
const POISON: u8 = 0xff;

/// A thread owns 16 bytes.
#[cube(launch_unchecked)]
fn fill_words(words: &mut Array<Vector<u32, Const<4>>>, word: u32) {
    let index = thread_index();
    if index < words.len() {
        words[index] = Vector::new(word);
    }
}

impl Device {
    /// A buffer that the caller writes before it reads.
    pub(crate) fn buffer<T: Pod + Send + Sync>(&self, len: usize) -> Result<Buffer<T>> {
        let mut buffer = Buffer::new(&self.raw, len)?;
        if self.poison {
            self.fill(&mut buffer, POISON)?;
        }
        Ok(buffer)
    }

    /// Checks that an array of floats of this shape would fit, before anything is built for it.
    pub(crate) fn check_floats(&self, shape: &[usize]) -> Result<()> {
        let bytes = shape.iter().fold(4u64, |bytes, &len| bytes.saturating_mul(len as u64));
        Ok(self.raw.check_room(&[bytes])?)
    }

    /// A buffer that holds `values`.
    pub(crate) fn table<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        Ok(Buffer::from_slice(&self.raw, values)?)
    }

    /// Sets every byte of `buffer`.
    pub(crate) fn fill<T: Pod + Send + Sync>(
        &self,
        buffer: &mut Buffer<T>,
        byte: u8,
    ) -> Result<()> {
        if self.is_cpu() {
            bytemuck::cast_slice_mut::<T, u8>(buffer.host_mut()).fill(byte);
            return Ok(());
        }
        let cubes = (Buffer::<T>::bytes(buffer.len()) / 16).div_ceil(THREADS as u64) as usize;
        let word = u32::from_ne_bytes([byte; 4]);
        // Bounds: the kernel tests the array's own length.
        Ok(on_gpu!(self.raw, |gpu| launch!(
            gpu,
            cubes,
            THREADS,
            fill_words(buffer.arg_out(), word)
        ))?)
    }
}

/// A plan's working memory. It grows to the largest run so far, and is then reused.
pub(crate) struct Scratch<T>(Option<Buffer<T>>);

impl<T> Default for Scratch<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Pod + Send + Sync> Scratch<T> {
    /// Makes room for `len` values. What was held is lost if it has to grow.
    pub fn reserve(&mut self, device: &Device, len: usize) -> Result<&mut Buffer<T>> {
        let kept = self.0.take().filter(|buffer| buffer.len() >= len);
        Ok(self.0.insert(kept.map_or_else(|| device.buffer(len), Ok)?))
    }

    /// The bytes held.
    pub fn bytes(&self) -> u64 {
        self.0.as_ref().map_or(0, |buffer| Buffer::<T>::bytes(buffer.len()))
    }

    /// The memory, after [`reserve`](Self::reserve).
    pub fn buffer(&self) -> &Buffer<T> {
        self.0.as_ref().expect("a plan reserves its scratch before it launches")
    }

    /// The same, to write.
    pub fn buffer_mut(&mut self) -> &mut Buffer<T> {
        self.0.as_mut().expect("a plan reserves its scratch before it launches")
    }

    /// As [`Buffer::arg`].
    pub fn arg<R: Runtime>(&self) -> ReadOnlyArg<R> {
        self.buffer().arg()
    }

    /// As [`Buffer::arg_out`].
    pub fn arg_out<R: Runtime>(&mut self) -> ArrayArg<R> {
        self.buffer_mut().arg_out()
    }
}
