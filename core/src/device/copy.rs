//! Copies between arrays on a device.

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::Dimension;

use crate::kernel::{ReadOnly, THREADS, thread_index};
use crate::{Device, DeviceArray, Element, Result};

/// A run of bytes, in words. WGSL has no narrower type, so the ends are masked.
#[derive(CubeType, CubeLaunch)]
struct Run {
    /// One more than the source's word that holds the first byte of the first word written.
    source_word: usize,
    /// The bits of that word before that byte.
    shift: u32,
    target_word: usize,
    words: usize,
    first_mask: u32,
    last_mask: u32,
}

/// A thread owns a word of the target.
#[cube(launch_unchecked)]
fn copy_bytes(source: &ReadOnly<u32>, target: &mut Array<u32>, run: &Run) {
    let index = thread_index();
    if index < run.words {
        let upper = run.source_word + index;
        let mut word = source[upper.max(1) - 1];
        if run.shift > 0 {
            word = word >> run.shift | source[upper.min(source.len() - 1)] << (32 - run.shift);
        }
        let mask = select(index == 0, run.first_mask, 0xffff_ffffu32)
            & select(index == run.words - 1, run.last_mask, 0xffff_ffffu32);
        if mask != 0xffff_ffffu32 {
            word = word & mask | target[run.target_word + index] & (mask ^ 0xffff_ffffu32);
        }
        target[run.target_word + index] = word;
    }
}

/// Copies `len` values, from one place in a buffer to one in another. Both hold them.
pub(crate) fn copy<T: Element, W: Element>(
    device: &Device,
    (source, from): (&Buffer<T>, usize),
    (target, to): (&mut Buffer<W>, usize),
    len: usize,
) -> Result<()> {
    if len == 0 {
        return Ok(());
    }
    if device.is_cpu() {
        let target: &mut [T] = bytemuck::cast_slice_mut(target.host_mut());
        target[to..to + len].copy_from_slice(&source.host()[from..from + len]);
        return Ok(());
    }
    let is_whole = len * size_of::<T>() == target.len() * size_of::<W>();
    let [from, to, bytes] = [from, to, len].map(|values| values as u64 * size_of::<T>() as u64);
    let start = from + 4 - to % 4;
    let words = ((to + bytes).div_ceil(4) - to / 4) as usize;
    let first_mask = u32::MAX << (8 * (to % 4));
    let last_mask = u32::MAX >> (8 * ((to + bytes).wrapping_neg() % 4));
    Ok(on_gpu!(device.raw, |gpu| {
        let run = RunLaunch::new(
            (start / 4) as usize,
            8 * (start % 4) as u32,
            (to / 4) as usize,
            words,
            first_mask,
            last_mask,
        );
        let target = if is_whole { target.arg_out() } else { target.arg_mut() };
        // Bounds: each word written holds a byte of the run, and reads are clamped to the source.
        launch!(gpu, words.div_ceil(THREADS), THREADS, copy_bytes(source.arg(), target, run))
    })?)
}

impl<T: Element, D: Dimension> DeviceArray<T, D> {
    /// Overwrites the array with another of the same shape and device.
    pub fn copy_from(&mut self, source: &Self) -> Result<()> {
        source.check("the source", &self.device, self.shape())?;
        copy(&self.device, (&source.buffer, 0), (&mut self.buffer, 0), source.len())
    }

    /// A new array with the same elements.
    pub fn try_clone(&self) -> Result<Self> {
        let mut clone = Self::unwritten(&self.device, self.raw_dim())?;
        clone.copy_from(self).map(|()| clone)
    }
}
