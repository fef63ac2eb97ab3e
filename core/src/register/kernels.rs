//! The window, the product of two spectra's phases, and the search for its peak.

use cubecl::prelude::*;

use super::correlation::FLOOR;
use crate::kernel::{Complex, ReadOnly, conjugate, magnitude, multiply, scale, thread_index};

#[cube]
fn phase(bins: &Array<Complex>, index: usize) -> Complex {
    let size = magnitude(bins[index]) + FLOOR * magnitude(bins[0]);
    bins[index] / Complex::new(size.max(f32::new(comptime!(f32::MIN_POSITIVE))))
}

/// A thread owns a pixel. `window` has a factor for each row, and then for each column.
#[cube(launch_unchecked)]
pub fn fade(
    picture: &ReadOnly<f32>,
    window: &ReadOnly<f32>,
    faded: &mut Array<f32>,
    height: usize,
    width: usize,
) {
    let index = thread_index();
    if index < height * width {
        faded[index] = picture[index] * (window[index / width] * window[height + index % width]);
    }
}

/// A thread owns a bin of the half spectrum `(height, bins)`.
#[cube(launch_unchecked)]
pub fn multiply_phases(
    first: &ReadOnly<Complex>,
    second: &ReadOnly<Complex>,
    weights: &ReadOnly<f32>,
    product: &mut Array<Complex>,
    height: usize,
    bins: usize,
) {
    let index = thread_index();
    if index < height * bins {
        let difference = multiply(phase(second, index), conjugate(phase(first, index)));
        product[index] = scale(difference, weights[index / bins] * weights[height + index % bins]);
    }
}

/// A thread owns `rows` of a column, and writes the bits of their highest value and that value's row.
#[cube(launch_unchecked)]
pub fn column_summits(
    values: &ReadOnly<f32>,
    peaks: &mut Array<u32>,
    height: usize,
    width: usize,
    rows: usize,
) {
    let index = thread_index();
    let (first, column) = (index / width * rows, index % width);
    if first < height {
        let mut highest = values[first * width + column];
        let mut peak_row = first as u32;
        for row in first + 1..height.min(first + rows) {
            let value = values[row * width + column];
            if value > highest {
                highest = value;
                peak_row = row as u32;
            }
        }
        peaks[2 * index] = u32::reinterpret(highest);
        peaks[2 * index + 1] = peak_row;
    }
}

/// Copies the 3 × 3 values around a place of a periodic plane. A thread owns one of them.
#[cube(launch_unchecked)]
pub fn surroundings(
    values: &ReadOnly<f32>,
    near: &mut Array<f32>,
    row: usize,
    column: usize,
    height: usize,
    width: usize,
) {
    let index = thread_index();
    let y = (row + height - 1 + index / 3) % height;
    near[index] = values[y * width + (column + width - 1 + index % 3) % width];
}
