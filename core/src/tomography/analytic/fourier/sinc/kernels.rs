//! The resampling to even lines, and the interpolation from them.

use cubecl::prelude::*;

use super::{PHASES, REACH, ROUNDING, TAPS};
use crate::kernel::{Quad, ReadOnly, thread_index};
use crate::tomography::analytic::fourier::kernels::{Plane, swap_halves};
use crate::trigonometry::direction;

/// The sizes of the even lines, which are `(pairs, rows, length)` of a sample and its opposite.
#[derive(CubeType, CubeLaunch)]
pub struct Rays {
    pub rows: usize,
    pub length: usize,
    pub radii: usize,
}

/// The terms of each even line: those from `starts[row]` up to `starts[row + 1]`.
#[derive(CubeType, CubeLaunch)]
pub struct Terms {
    pub starts: ReadOnly<u32>,
    /// Twice the line, plus one if it is opposite.
    pub sources: ReadOnly<u32>,
    pub weights: ReadOnly<f32>,
}

/// A thread owns one sample of an even line.
#[cube(launch_unchecked)]
pub fn resample(
    polar: &ReadOnly<Quad>,
    terms: &Terms,
    even: &mut Array<Quad>,
    rays: &Rays,
    lines: usize,
    pairs: usize,
) {
    let index = thread_index();
    let column = index % rays.length;
    let ray = index / rays.length;
    let row = ray % rays.rows;
    let pair = ray / rays.rows;
    if pair < pairs {
        let behind = column < REACH;
        let radius = select(behind, REACH - column, column - REACH);
        let mut sum = Quad::new(0.0);
        if radius < rays.radii {
            for term in terms.starts[row] as usize..terms.starts[row + 1] as usize {
                let source = terms.sources[term] as usize;
                let mut value = polar[(pair * lines + source / 2) * rays.radii + radius];
                if (source % 2 == 1) != behind {
                    value = swap_halves(value);
                }
                sum += value * Quad::new(terms.weights[term]);
            }
        }
        even[index] = sum;
    }
}

/// Fills `weights` for the samples around `position`, and gives the first of those.
#[cube]
fn taps(weights: &mut Array<f32>, table: &Array<Quad>, position: f32) -> usize {
    let nearest = (position + ROUNDING).floor();
    let phase = (position + ROUNDING - nearest) * f32::new(comptime!(PHASES as f32));
    let row = usize::cast_from(phase);
    let blend = Quad::new(phase - phase.floor());
    #[unroll]
    for half in 0..2usize {
        let low = table[2 * row + half];
        let four = low + (table[2 * row + 2 + half] - low) * blend;
        #[unroll]
        for tap in 0..4usize {
            weights[comptime!(4 * half + tap)] = four[tap];
        }
    }
    usize::cast_from(nearest) - REACH
}

/// A thread owns a cell and its opposite, and shares its weights among `group` pairs of slices.
#[cube(launch_unchecked)]
pub fn interpolate(
    even: &ReadOnly<Quad>,
    table: &ReadOnly<Quad>,
    plane: &mut Plane,
    rays: &Rays,
    scale: f32,
    offset: f32,
    #[comptime] group: usize,
) {
    let cell = plane.cell(comptime!((1usize, 1usize)), group);
    if cell.exists {
        let (x, y) = (f32::cast_from(cell.u), f32::cast_from(cell.v));
        let radius = (x * x + y * y).sqrt();
        let mut around = Array::<f32>::new(comptime!(TAPS + 1));
        let mut along = Array::<f32>::new(comptime!(TAPS + 1));
        let row = taps(&mut around, table, direction(x, y) * scale + offset);
        let column = taps(&mut along, table, radius + f32::new(comptime!(REACH as f32)));
        for pair in cell.first_pair..(cell.first_pair + group).min(plane.pairs) {
            let mut sum = Quad::new(0.0);
            if radius <= f32::cast_from(rays.radii) - 0.5 {
                #[unroll]
                for line in 0..TAPS {
                    let start = (pair * rays.rows + row + line) * rays.length + column;
                    let mut part = Quad::new(0.0);
                    #[unroll]
                    for tap in 0..TAPS {
                        part += even[start + tap] * Quad::new(along[tap]);
                    }
                    sum += part * Quad::new(around[line]);
                }
            }
            plane.put(pair, cell.u, cell.v, sum);
        }
    }
}
