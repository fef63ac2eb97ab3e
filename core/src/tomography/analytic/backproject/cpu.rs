//! Back-projection on the CPU, from filtered views `(angles, columns, rows + 1)`.
//!
//! A column of voxels sees one line between two columns of the detector. That is blended first, and
//! then resampled along its length; both loops run over neighbours in memory.

use std::ops::Range;

use ndarray::{ArrayViewMut3, Axis, s};
use rayon::prelude::*;

use super::plan::{Part, ProjectionParameters};
use crate::simd::widest;
use crate::tomography::geometry::MAX_MAGNIFICATION;

/// The voxels of a column that are summed together.
pub const DEPTH: usize = 64;
/// So many columns across and down stay in the cache, with the part of a view that they see.
const TILE: usize = 8;
/// A power of two above the rows that [`DEPTH`] voxels can span.
const LINE: usize = 512;
/// Adding this to a float from -0.5 to 2²² leaves the nearest whole number in its last bits. A cast
/// would saturate, which keeps the compiler from using vectors.
const ROUNDER: f32 = 12_582_912.0;

/// A place that is not negative as a whole number and a fraction, which may be one.
#[inline(always)]
fn split(place: f32) -> (u32, f32) {
    let rounded = place - 0.5 + ROUNDER;
    (rounded.to_bits() & 0x3f_ffff, place - (rounded - ROUNDER))
}

/// Adds to `volume`, which holds these slices, unless the views are the scan's first.
pub fn back_project(
    parameters: &ProjectionParameters,
    directions: &[[f32; 2]],
    views: Part<&[f32]>,
    slices: Range<usize>,
    mut volume: ArrayViewMut3<f32>,
) {
    const { assert!(DEPTH as f32 * MAX_MAGNIFICATION + 3.0 < LINE as f32) };
    let mut tasks = Vec::new();
    for (layer, part) in volume.axis_chunks_iter_mut(Axis(0), DEPTH).enumerate() {
        let mut rest = part;
        for top in (0..rest.dim().1).step_by(TILE) {
            let rows = TILE.min(rest.dim().1);
            let (strip, below) = rest.split_at(Axis(1), rows);
            tasks.push((slices.start + layer * DEPTH, top, strip));
            rest = below;
        }
    }
    tasks.into_par_iter().for_each(|(first_slice, top, mut strip)| {
        let (depth, rows, width) = strip.dim();
        let heights = Vec::from_iter(
            (first_slice..first_slice + depth)
                .map(|z| (z as f32 - parameters.center_row) * parameters.cosine),
        );
        let mut line = [0.0; LINE + 1];
        for left in (0..width).step_by(TILE) {
            let mut tile = strip.slice_mut(s![.., .., left..width.min(left + TILE)]);
            let columns = tile.dim().2;
            let mut sums = [[0.0; DEPTH]; TILE * TILE];
            if views.angles.start > 0 {
                tile.indexed_iter().for_each(|((z, y, x), &sum)| sums[y * TILE + x][z] = sum);
            }
            let frames = views.values.chunks_exact(parameters.kept * (views.rows.len() + 1));
            for (frame, &[cosine, sine]) in frames.zip(&directions[views.angles.clone()]) {
                widest(
                    #[inline(always)]
                    || {
                        for row in 0..rows {
                            for column in 0..columns {
                                let x = parameters.left + (left + column) as f32;
                                let y = parameters.top - (top + row) as f32;
                                let [t, s] = [x * cosine + y * sine, y * cosine - x * sine];
                                let sums = &mut sums[row * TILE + column][..depth];
                                add_view(
                                    parameters,
                                    frame,
                                    &views.rows,
                                    [t, s],
                                    &heights,
                                    &mut line,
                                    sums,
                                );
                            }
                        }
                    },
                );
            }
            tile.indexed_iter_mut().for_each(|((z, y, x), sum)| *sum = sums[y * TILE + x][z]);
        }
    });
}

#[inline(always)]
fn add_view(
    parameters: &ProjectionParameters,
    frame: &[f32],
    rows: &Range<usize>,
    [t, s]: [f32; 2],
    heights: &[f32],
    line: &mut [f32; LINE + 1],
    sums: &mut [f32],
) {
    let at_most = |value: f32, limit: f32| if value < limit { value } else { limit };
    let at_least = |value: f32, limit: f32| if value > limit { value } else { limit };
    let m = 1.0 / at_least(1.0 + s * parameters.divergence, 1.0 / MAX_MAGNIFICATION);
    let (column, fraction) =
        split(at_least(at_most(parameters.center + m * t, parameters.kept as f32 - 1.01), 0.0));
    let right_weight = m * m * fraction;
    let left_weight = m * m - right_weight;
    let origin = parameters.center_row + m * s * parameters.sine;
    // The first row is even, so that this leaves it whole.
    let [top, bottom] = [rows.start as f32, (rows.end - 1) as f32];
    let row_of = |height: f32| split(at_least(at_most(origin + m * height, bottom), top));

    let first = row_of(heights[0]).0;
    let len = (row_of(heights[heights.len() - 1]).0 - first) as usize + 2;
    let pitch = rows.len() + 1;
    let start = column as usize * pitch + first as usize - rows.start;
    let pairs = frame[start..][..len].iter().zip(&frame[start + pitch..][..len]);
    for (blend, (left, right)) in line.iter_mut().zip(pairs) {
        *blend = left_weight * left + right_weight * right;
    }
    for (sum, &height) in sums.iter_mut().zip(heights) {
        let (row, fraction) = row_of(height);
        let place = row.wrapping_sub(first) as usize % LINE;
        *sum += line[place] + fraction * (line[place + 1] - line[place]);
    }
}
