//! The resampling to even lines, and the interpolation from them.

use std::f32::consts::{FRAC_PI_2, PI};

use cubecl::prelude::*;

use super::{PHASES, REACH, ROUNDING, TAPS};
use crate::kernel::{Quad, thread_index};
use crate::tomography::kernels::{Plane, swap_halves};

/// `atan(t) / t` for `t` from 0 to 1, as a polynomial in `t²`, good to 5e-8.
const ARC_TANGENT: [f32; 8] = [
    0.999_999_2,
    -0.333_295_37,
    0.199_430_75,
    -0.138_920_08,
    0.096_015_67,
    -0.055_380_434,
    0.021_508_347,
    -0.003_959_998,
];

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
    pub starts: Array<u32>,
    /// Twice the line, plus one if it is opposite.
    pub sources: Array<u32>,
    pub weights: Array<f32>,
}

/// A thread owns one sample of an even line.
#[cube(launch_unchecked)]
pub fn resample(
    polar: &Array<Quad>,
    terms: &Terms,
    even: &mut Array<Quad>,
    rays: &Rays,
    lines: usize,
    pairs: usize,
) {
    let index = thread_index();
    let (column, ray) = (index % rays.length, index / rays.length);
    let (row, pair) = (ray % rays.rows, ray / rays.rows);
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

/// The direction of `(x, y)` for `y ≥ 0`. WGSL's own arc tangent may be off by most of a line.
#[cube]
fn direction(x: f32, y: f32) -> f32 {
    let ratio = x.abs().min(y) / x.abs().max(y).max(1.0);
    let mut sum = f32::new(comptime!(ARC_TANGENT[7]));
    #[unroll]
    for step in 0..7usize {
        sum = sum * ratio * ratio + f32::new(comptime!(ARC_TANGENT[6 - step]));
    }
    let acute = select(y > x.abs(), FRAC_PI_2 - sum * ratio, sum * ratio);
    select(x < 0.0, PI - acute, acute)
}

/// Fills `weights` for the samples around `position`, and gives the first of those.
#[cube]
fn taps(weights: &mut Array<f32>, table: &Array<Quad>, position: f32) -> usize {
    let nearest = (position + ROUNDING).floor();
    let phase = (position + ROUNDING - nearest) * f32::new(comptime!(PHASES as f32));
    let (row, blend) = (usize::cast_from(phase), Quad::new(phase - phase.floor()));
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
    even: &Array<Quad>,
    table: &Array<Quad>,
    plane: &mut Plane,
    rays: &Rays,
    scale: f32,
    offset: f32,
    #[comptime] group: usize,
) {
    let cell = plane.cell(group);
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
