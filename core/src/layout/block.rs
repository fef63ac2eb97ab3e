//! Copies a block of one array of three axes into another.

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::{ArrayView3, ArrayViewMut3, Slice};

use crate::kernel::{ReadOnly, THREADS, is_finite, thread_index};
use crate::{Device, Result};

/// The shape of the array at a buffer's beginning, and where a block begins in it.
#[derive(Clone, Copy)]
pub struct Corner {
    pub shape: [usize; 3],
    pub first: [usize; 3],
}

#[derive(CubeType, CubeLaunch)]
struct Strides {
    start: usize,
    outer: usize,
    inner: usize,
}

/// A thread owns a value of the block.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
fn copy_values(
    source: &ReadOnly<f32>,
    target: &mut Array<f32>,
    from: &Strides,
    to: &Strides,
    height: usize,
    width: usize,
    len: usize,
    factor: f32,
) {
    let index = thread_index();
    if index < len {
        let (z, y, x) = (index / width / height, index / width % height, index % width);
        let value = source[from.start + z * from.outer + y * from.inner + x];
        target[to.start + z * to.outer + y * to.inner + x] =
            select(is_finite(value), factor * value, 0.0);
    }
}

/// Multiplies it by `factor`, and makes zeros of values that are not finite. Both arrays hold the block.
pub fn copy_block(
    device: &Device,
    (source, from): (&Buffer<f32>, Corner),
    (target, to): (&mut Buffer<f32>, Corner),
    shape: [usize; 3],
    factor: f32,
) -> Result<()> {
    assert!(
        [from, to]
            .iter()
            .all(|it| (0..3).all(|axis| it.first[axis] + shape[axis] <= it.shape[axis]))
    );
    if device.is_cpu() {
        let part = |corner: Corner| {
            move |axis: ndarray::AxisDescription| {
                let (first, len) = (corner.first[axis.axis.0], shape[axis.axis.0]);
                Slice::from(first..first + len)
            }
        };
        let source =
            ArrayView3::from_shape(from.shape, source.host()).expect("it holds that array");
        let mut target =
            ArrayViewMut3::from_shape(to.shape, target.host_mut()).expect("it holds that array");
        target.slice_each_axis_mut(part(to)).zip_mut_with(
            &source.slice_each_axis(part(from)),
            |to, value| {
                *to = if value.is_finite() { factor * value } else { 0.0 };
            },
        );
        return Ok(());
    }
    let len: usize = shape.iter().product();
    Ok(on_gpu!(device.raw, |gpu| {
        let target = if to.first == [0; 3] { target.arg_out() } else { target.arg_mut() };
        let [from, to] =
            [from, to].map(|Corner { shape: [_, height, width], first: [z, y, x] }| {
                StridesLaunch::new((z * height + y) * width + x, height * width, width)
            });
        // Bounds: the index is tested, and both arrays hold the block.
        launch!(
            gpu,
            len.div_ceil(THREADS),
            THREADS,
            copy_values(source.arg(), target, from, to, shape[1], shape[2], len, factor)
        )
    })?)
}
