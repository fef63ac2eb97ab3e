//! In each kernel a thread owns one element of the result.

use cubecl::prelude::*;

use crate::kernel::{ReadOnly, complex, magnitude, thread_index};

#[cube(launch_unchecked)]
pub fn energy(responses: &ReadOnly<f32>, output: &mut Array<f32>, len: usize, pixels: usize) {
    let index = thread_index();
    if index < len {
        let first = index / pixels * pixels + index;
        output[index] = magnitude(complex(responses[first], responses[first + pixels]));
    }
}

/// A response's share of the most that a patch of this sum of squares could give.
#[cube]
pub fn share(response: f32, squares: f32) -> f32 {
    // Unlike `min`, this leaves NaN as it is, instead of making it a perfect match.
    let ratio = response.abs() / squares.sqrt();
    select(squares == 0.0, 0.0, select(ratio > 1.0, 1.0, ratio))
}

#[cube(launch_unchecked)]
pub fn s1(responses: &mut Array<f32>, patches: &ReadOnly<f32>, len: usize, pixels: usize) {
    let index = thread_index();
    if index < len {
        responses[index] = share(responses[index], patches[index % pixels]);
    }
}

#[cube(launch_unchecked)]
pub fn c1(
    responses: &ReadOnly<f32>,
    output: &mut Array<f32>,
    filters: usize,
    orientations: usize,
    height: usize,
    width: usize,
    pool: usize,
) {
    let index = thread_index();
    let step = pool.div_ceil(2);
    let (rows, columns) = (height.div_ceil(step), width.div_ceil(step));
    let orientation = index / columns / rows;
    let top = index / columns % rows * step;
    let left = index % columns * step;
    if orientation < orientations {
        let mut most = responses[(orientation * height + top) * width + left];
        for filter in range_stepped(orientation, filters, orientations) {
            for row in top..(top + pool).min(height) {
                for column in left..(left + pool).min(width) {
                    most = most.max(responses[(filter * height + row) * width + column]);
                }
            }
        }
        output[index] = most;
    }
}

#[cube(launch_unchecked)]
pub fn dominant(
    responses: &ReadOnly<f32>,
    output: &mut Array<f32>,
    filters: usize,
    orientations: usize,
    pixels: usize,
    step: f32,
) {
    let pixel = thread_index();
    if pixel < pixels {
        let mut most = responses[pixel].abs();
        let mut best = usize::new(0);
        for filter in 1..filters {
            let size = responses[filter * pixels + pixel].abs();
            if size > most {
                most = size;
                best = filter;
            }
        }
        output[pixel] = f32::cast_from(best % orientations) * step;
        output[pixels + pixel] = most;
    }
}
