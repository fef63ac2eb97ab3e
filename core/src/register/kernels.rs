//! The product of two spectra's phases, and the search for its peak.

use cubecl::prelude::*;

use super::FLOOR;
use crate::kernel::{Complex, ReadOnly, conjugate, magnitude, multiply, scale, thread_index};

#[cube]
fn phase(bins: &Array<Complex>, index: usize) -> Complex {
    let size = magnitude(bins[index]) + FLOOR * magnitude(bins[0]);
    bins[index] / Complex::new(size.max(f32::new(comptime!(f32::MIN_POSITIVE))))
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

/// A thread owns a column, and writes the bits of its highest value and that value's row.
#[cube(launch_unchecked)]
pub fn column_summits(values: &ReadOnly<f32>, peaks: &mut Array<u32>, height: usize, width: usize) {
    let column = thread_index();
    if column < width {
        let mut highest = values[column];
        let mut peak_row = u32::new(0);
        for row in 1..height {
            let value = values[row * width + column];
            if value > highest {
                highest = value;
                peak_row = row as u32;
            }
        }
        peaks[2 * column] = u32::reinterpret(highest);
        peaks[2 * column + 1] = peak_row;
    }
}
