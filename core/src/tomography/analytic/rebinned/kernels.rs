//! The kernels, and the weight of a ray on a helix.

use std::f32::consts::PI;

use cubecl::prelude::*;

use crate::fft::engine::{Load, Store};
use crate::kernel::{Complex, Quad, ReadOnly, complex, keys, saturated, thread_index};
use crate::tomography::geometry::MAX_MAGNIFICATION;

/// The quads of a view in its table, as [`entries`](super::entries) lists them.
pub const ENTRIES: usize = 11;
/// The voxels of a thread.
pub const VOXELS: usize = 8;
/// The radians over which the ends of a helix fade in.
const FADE: f32 = 0.5;

/// Some rows of some views.
#[derive(CubeType, CubeLaunch)]
pub struct Batch {
    pub first_view: usize,
    /// The views that the buffer of line integrals holds before those.
    pub skipped: usize,
    pub views: usize,
    pub first_row: usize,
    pub rows: usize,
    pub columns: usize,
    pub padded: usize,
}

#[cube]
fn evaluate(form: Quad, x: f32, y: f32) -> f32 {
    fma(y, form[1], fma(x, form[0], form[3]))
}

/// A thread owns a pixel of the ideal detectors, which it interpolates and weights.
#[cube(launch_unchecked)]
pub fn rebin(
    integrals: &ReadOnly<f32>,
    table: &ReadOnly<Quad>,
    weights: &ReadOnly<f32>,
    rebinned: &mut Array<f32>,
    batch: &Batch,
) {
    let index = thread_index();
    let (rows, columns) = (batch.rows, batch.columns);
    if index < batch.views * rows * columns {
        let (own, column) = (index / columns / rows, index % columns);
        let base = ENTRIES * (batch.first_view + own);
        let (i, j) =
            (f32::cast_from(column), f32::cast_from(batch.first_row + index / columns % rows));
        let depth = evaluate(table[base + 7], i, j);
        let x = (evaluate(table[base + 5], i, j) / depth).clamp(-2.0, 1e5);
        let y = (evaluate(table[base + 6], i, j) / depth).clamp(-2.0, 1e5);
        let mut sum = f32::new(0.0);
        for down in 0..4i32 {
            let row = y.floor() as i32 + down - 1;
            let line = (batch.skipped + own) * rows
                + (row - batch.first_row as i32).clamp(0, rows as i32 - 1) as usize;
            #[unroll]
            for across in 0..4usize {
                let place = x.floor() as i32 + comptime!(across as i32 - 1);
                let value = integrals[line * columns + place.clamp(0, columns as i32 - 1) as usize];
                sum += keys(y - row as f32) * keys(x - place as f32) * value;
            }
        }
        let (a, b, c) = (
            evaluate(table[base + 8], i, j),
            evaluate(table[base + 9], i, j),
            evaluate(table[base + 10], i, j),
        );
        rebinned[index] = sum * weights[(batch.first_view + own) * columns + column]
            / (a * a + b * b + c * c).sqrt();
    }
}

/// Rows with their edges repeated, and `left` samples before their first.
#[derive(CubeType, CubeLaunch)]
pub struct Padded {
    pub values: ReadOnly<f32>,
    pub first_line: usize,
    pub columns: usize,
    pub left: usize,
}

#[cube]
impl Load for Padded {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        let column = (index.max(this.left) - this.left).min(this.columns - 1);
        complex(this.values[(this.first_line + line) * this.columns + column], 0.0)
    }
}

#[derive(CubeType, CubeLaunch)]
pub struct Whole {
    pub values: Array<Complex>,
    pub first_line: usize,
    pub padded: usize,
}

#[cube]
impl Store for Whole {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex) {
        this.values[(this.first_line + line) * this.padded + index] = value;
    }
}

/// The ideal helix, with heights in half heights of the detector.
#[derive(CubeType, CubeLaunch)]
pub struct Path {
    pub inverse_radius: f32,
    pub height: f32,
    pub rise: f32,
    pub offset: f32,
    /// The thickness of a voxel.
    pub thickness: f32,
    /// Angles count from the middle of the scan, which reaches so far to either side.
    pub reach: f32,
    /// A line is met again within so many half turns.
    pub half_turns: i32,
}

/// How much a view counts, by the row in half heights.
#[cube]
pub fn taper(row: f32) -> f32 {
    let inside = saturated(1.0 - row * row);
    inside * inside
}

/// How much it counts by the angle that is left to the scan's end.
#[cube]
pub fn fade(left: f32) -> f32 {
    let share = saturated(left * comptime!(1.0 / FADE));
    share * share * (3.0 - 2.0 * share)
}

#[cube]
impl Path {
    /// For voxels above one another, the share of one angle among all that see them along the same line.
    /// `at` has that angle with its cosine and its sine.
    fn shares(&self, at: Quad, x: f32, y: f32, z: f32, shares: &mut Array<f32>) {
        let depth = (1.0 - (x * at[2] + y * at[1]) * self.inverse_radius)
            .max(f32::new(comptime!(1.0 / MAX_MAGNIFICATION)));
        let slope = (x * at[1] - y * at[2]) * self.inverse_radius / depth;
        let fan = 2.0 * slope.atan();
        let (near, far) = (
            1.0 / depth,
            1.0 / (2.0 / (1.0 + slope * slope) - depth)
                .max(f32::new(comptime!(1.0 / MAX_MAGNIFICATION))),
        );
        let mut totals = Array::<f32>::new(VOXELS);
        let (own, own_fade) = (self.row(near, z, at[0]), fade(self.reach - at[0].abs()));
        #[unroll]
        for n in 0..VOXELS {
            let row = fma(f32::new(comptime!(n as f32)), near * self.thickness, own);
            shares[n] = own_fade * taper(row);
            totals[n] = shares[n] + 1e-12;
        }
        // The fan is under half a turn, so no other line's angle is within the scan.
        let mut half_turns = (((-self.reach - at[0]) / PI) as i32 - 1).max(-self.half_turns);
        let last = (((self.reach - at[0]) / PI) as i32 + 1).min(self.half_turns);
        while half_turns <= last {
            let is_opposite = (half_turns & 1) == 1;
            let angle = at[0] + PI * half_turns as f32 - select(is_opposite, fan, 0.0);
            if half_turns != 0 && angle.abs() < self.reach {
                let m = select(is_opposite, far, near);
                let (first, factor) = (self.row(m, z, angle), fade(self.reach - angle.abs()));
                #[unroll]
                for n in 0..VOXELS {
                    let row = fma(f32::new(comptime!(n as f32)), m * self.thickness, first);
                    totals[n] = fma(factor, taper(row), totals[n]);
                }
            }
            half_turns += 1;
        }
        #[unroll]
        for n in 0..VOXELS {
            // This is quicker than a division.
            let root = totals[n].inverse_sqrt();
            shares[n] *= root * root;
        }
    }

    /// Where a voxel with the magnification `m` is seen from this angle.
    fn row(&self, m: f32, z: f32, angle: f32) -> f32 {
        m * (z * self.thickness - self.height - self.rise * angle) - self.offset
    }
}

/// The part of the grid that is made. Places count from the whole grid's middle.
#[derive(CubeType, CubeLaunch)]
pub struct Voxels {
    pub left: f32,
    pub top: f32,
    /// The z of slice 0.
    pub bottom: f32,
    pub width: usize,
    pub height: usize,
    pub first_slice: usize,
    pub slices: usize,
    /// Zero if the slices hold nothing yet.
    pub continues: u32,
}

/// A thread owns some voxels above one another, on a grid from slice 0, and adds the views in their order. So a
/// voxel has the same bits in whatever slab and batches it is made.
#[cube(launch_unchecked)]
pub fn back_project(
    filtered: &ReadOnly<Complex>,
    table: &ReadOnly<Quad>,
    volume: &mut Array<f32>,
    batch: &Batch,
    voxels: &Voxels,
    path: &Path,
    #[comptime] is_helix: bool,
) {
    let pixels = voxels.width * voxels.height;
    let pixel = thread_index() % pixels;
    let lowest = (voxels.first_slice / VOXELS + thread_index() / pixels) * VOXELS;
    if lowest < voxels.first_slice + voxels.slices {
        let x = voxels.left + f32::cast_from(pixel % voxels.width);
        let y = voxels.top + f32::cast_from(pixel / voxels.width);
        let z = voxels.bottom + f32::cast_from(lowest);
        // It wraps round for the voxels below the first slice, which are then past the last.
        let first = lowest - voxels.first_slice;
        let mut sums = Array::<f32>::new(VOXELS);
        #[unroll]
        for n in 0..VOXELS {
            sums[n] = 0.0;
            if voxels.continues != 0 && first + n < voxels.slices {
                sums[n] = volume[(first + n) * pixels + pixel];
            }
        }
        let mut before = Array::<f32>::new(VOXELS);
        let mut after = Array::<f32>::new(VOXELS);
        let mut known = f32::new(1e30);
        for own in 0..batch.views {
            let base = ENTRIES * (batch.first_view + own);
            let (depths, columns, rows) = (table[base], table[base + 1], table[base + 2]);
            let (start, end) = (table[base + 3], table[base + 4]);
            let (depth, column, row) =
                (evaluate(depths, x, y), evaluate(columns, x, y), evaluate(rows, x, y));
            let mut is_seen = true;
            if comptime!(is_helix) {
                // With a margin for the steps of the angle and of the voxels.
                let above = (z * path.thickness - path.height - path.rise * start[0]).abs();
                let margin = (path.rise * (end[0] - start[0])).abs()
                    + f32::new(comptime!(VOXELS as f32)) * path.thickness;
                is_seen = above < (1.1 + path.offset.abs()) * depth.max(0.2) + margin;
                // An interval mostly begins where the last has ended, whose shares are then known.
                let mut entry = select(known == start[0], 4usize, 3usize);
                while is_seen && entry < 5 {
                    #[unroll]
                    for n in 0..VOXELS {
                        before[n] = after[n];
                    }
                    path.shares(table[base + entry], x, y, z, &mut after);
                    known = end[0];
                    entry += 1;
                }
            }
            if is_seen {
                #[unroll]
                for n in 0..VOXELS {
                    let z = z + f32::new(comptime!(n as f32));
                    // A helix has upright detectors, so its voxels share what follows.
                    let (depth, column) = if comptime!(is_helix) {
                        (depth, column)
                    } else {
                        (fma(z, depths[2], depth), fma(z, columns[2], column))
                    };
                    let m = 1.0 / depth.max(f32::new(comptime!(1.0 / MAX_MAGNIFICATION)));
                    let u = (m * column).max(0.0).min(f32::cast_from(batch.padded - 2));
                    let v = (m * fma(z, rows[2], row) - f32::cast_from(batch.first_row))
                        .max(0.0)
                        .min(f32::cast_from(batch.rows - 1));
                    let (i, j) = (u as u32, v as u32);
                    let top = own * batch.rows * batch.padded + i as usize;
                    let place = top + j as usize * batch.padded;
                    let below = top + (j as usize + 1).min(batch.rows - 1) * batch.padded;
                    let right = Complex::new(u - f32::cast_from(i));
                    let upper = filtered[place] + right * (filtered[place + 1] - filtered[place]);
                    let lower = filtered[below] + right * (filtered[below + 1] - filtered[below]);
                    let value = upper + Complex::new(v - f32::cast_from(j)) * (lower - upper);
                    if comptime!(is_helix) {
                        let ramp = m * value[0] * end[3] * (before[n] + after[n]);
                        sums[n] += m * (ramp - start[3] * value[1] * (after[n] - before[n]));
                    } else {
                        sums[n] += m * m * value[0];
                    }
                }
            }
        }
        #[unroll]
        for n in 0..VOXELS {
            if first + n < voxels.slices {
                volume[(first + n) * pixels + pixel] = sums[n];
            }
        }
    }
}
