//! Moves an array's elements without changing them: shifts, padding, cropping and transposing.
//!
//! The arrays are of `f32` or [`Complex32`]. The first three work on their last one, two or three axes.
//!
//! ```
//! use cubelens::{Border, Device, layout};
//!
//! let line = Device::best()?.upload(ndarray::aview1(&[1.0f32, 2.0, 3.0]))?;
//! let padded = layout::pad(&line, &[(2, 0)], Border::Mirror)?;
//! assert_eq!(padded.download()?.to_vec(), [3.0, 2.0, 1.0, 2.0, 3.0]);
//! assert_eq!(layout::crop(&padded, &[1..3])?.download()?.to_vec(), [2.0, 1.0]);
//! assert_eq!(layout::fftshift(&line, 1)?.download()?.to_vec(), [3.0, 1.0, 2.0]);
//! # Ok::<(), cubelens::Error>(())
//! ```

mod axes;
#[cfg(feature = "io")]
pub(crate) mod block;
mod kernels;

use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::Dimension;
use num_complex::Complex32;
use rayon::prelude::*;

pub use axes::{permute, to_complex};

use crate::border::OUTSIDE;
use crate::kernel::THREADS;
use crate::{Border, DeviceArray, Element, Error, Result};

/// An element of whole 32-bit words: `f32` or [`Complex32`].
pub trait Float: Element {}

impl Float for f32 {}
impl Float for Complex32 {}

/// Moves frequency zero to the middle of the last `dims` axes, as NumPy's `fftshift`.
pub fn fftshift<T: Float, D: Dimension>(
    array: &DeviceArray<T, D>,
    dims: usize,
) -> Result<DeviceArray<T, D>> {
    let windows = last_axes(array, dims)?.iter().map(|&len| (-(len as isize / 2), len));
    window(array, &windows.collect::<Vec<_>>(), Border::Wrap)
}

/// Undoes [`fftshift`], also for odd lengths.
pub fn ifftshift<T: Float, D: Dimension>(
    array: &DeviceArray<T, D>,
    dims: usize,
) -> Result<DeviceArray<T, D>> {
    let windows = last_axes(array, dims)?.iter().map(|&len| (len as isize / 2, len));
    window(array, &windows.collect::<Vec<_>>(), Border::Wrap)
}

/// Adds `(before, after)` elements to each of the last axes.
pub fn pad<T: Float, D: Dimension>(
    array: &DeviceArray<T, D>,
    widths: &[(usize, usize)],
    border: Border,
) -> Result<DeviceArray<T, D>> {
    let grow = |(&len, &(before, after)): (&usize, &(usize, usize))| {
        ((before as isize).wrapping_neg(), len.saturating_add(before).saturating_add(after))
    };
    window(
        array,
        &last_axes(array, widths.len())?.iter().zip(widths).map(grow).collect::<Vec<_>>(),
        border,
    )
}

/// Keeps these ranges of the last axes.
pub fn crop<T: Float, D: Dimension>(
    array: &DeviceArray<T, D>,
    ranges: &[std::ops::Range<usize>],
) -> Result<DeviceArray<T, D>> {
    let lens = last_axes(array, ranges.len())?;
    if ranges.iter().zip(lens).any(|(range, &len)| range.start > range.end || range.end > len) {
        return Err(Error::Input(format!(
            "{ranges:?} lies outside an array of {:?}",
            array.shape()
        )));
    }
    window(
        array,
        &ranges.iter().map(|range| (range.start as isize, range.len())).collect::<Vec<_>>(),
        Border::Constant,
    )
}

fn last_axes<T: Float, D: Dimension>(array: &DeviceArray<T, D>, dims: usize) -> Result<&[usize]> {
    let shape = array.shape();
    if !(1..=shape.len().min(3)).contains(&dims) || array.is_empty() {
        let problem =
            format!("an array of {shape:?} is empty, or {dims} is not 1, 2 or 3 of its axes");
        return Err(Error::Input(problem));
    }
    Ok(&shape[shape.len() - dims..])
}

/// For each of the last axes, takes `(start, len)` of the array continued by `border`.
fn window<T: Float, D: Dimension>(
    array: &DeviceArray<T, D>,
    windows: &[(isize, usize)],
    border: Border,
) -> Result<DeviceArray<T, D>> {
    let device = array.device();
    let mut dim = array.raw_dim();
    // Three axes always: those that are missing have one element.
    let mut from = [1; 3];
    let mut to = [1; 3];
    let mut starts = [0; 3];
    for ((axis, len), &(start, wanted)) in
        (0..3).rev().zip(dim.slice_mut().iter_mut().rev()).zip(windows.iter().rev())
    {
        (from[axis], to[axis], starts[axis], *len) = (*len, wanted, start, wanted);
    }
    let mut output = DeviceArray::<T, D>::unwritten(device, dim)?;
    if output.is_empty() {
        return Ok(output);
    }
    let sources = [0, 1, 2].map(|axis| border.sources((starts[axis]..).take(to[axis]), from[axis]));
    let len = output.len();
    select(array, from, sources, &mut output.buffer, len).map(|()| output)
}

/// Writes `len` elements to the start of `output`. Along each of the array's last axes, which are
/// `from`, they have these indices, or `OUTSIDE` for zero.
pub(crate) fn select<T: Float, D: Dimension, W: bytemuck::Pod + Send + Sync>(
    array: &DeviceArray<T, D>,
    from: [usize; 3],
    sources: [Vec<u32>; 3],
    output: &mut Buffer<W>,
    len: usize,
) -> Result<()> {
    let device = array.device();
    let to = sources.each_ref().map(Vec::len);
    let [pages, rows, columns] = sources;
    if device.is_cpu() {
        let output: &mut [T] = bytemuck::cast_slice_mut(output.host_mut());
        output[..len].par_chunks_mut(to[2]).enumerate().for_each(|(line, values)| {
            let batch = line / to[1] / to[0];
            let page = pages[line / to[1] % to[0]];
            let row = rows[line % to[1]];
            for (value, &column) in values.iter_mut().zip(&columns) {
                *value = if [page, row, column].contains(&OUTSIDE) {
                    T::zeroed()
                } else {
                    let line = (batch * from[0] + page as usize) * from[1] + row as usize;
                    array.buffer.host()[line * from[2] + column as usize]
                };
            }
        });
        return Ok(());
    }
    let sources = device.table(&[pages, rows, columns].concat())?;
    on_gpu!(device.raw, |gpu| {
        let shape =
            |[pages, rows, columns]: [usize; 3]| kernels::ShapeLaunch::new(pages, rows, columns);
        let input = array.buffer.arg();
        let words = size_of::<T>() / 4;
        // Bounds: the border gives only indices within `from`, or `OUTSIDE`, which reads element 0.
        launch!(
            gpu,
            len.div_ceil(THREADS),
            THREADS,
            kernels::rearrange(
                input,
                sources.arg(),
                output.arg_out(),
                shape(from),
                shape(to),
                len,
                words
            )
        )
    })?;
    Ok(())
}
