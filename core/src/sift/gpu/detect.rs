//! Finds and refines the extrema of all octaves in one launch. A thread owns a pixel of an octave,
//! in all its layers.

use cubecl::prelude::*;

use super::RECORD;
use super::levels::{Levels, Octave, append};
use crate::kernel::{THREADS, unit_index};
use crate::sift::pyramid::SIGMA;
use crate::sift::{MARGIN, MOVES};

const TILE_WIDTH: usize = 32;
const TILE_HEIGHT: usize = THREADS / TILE_WIDTH;

/// The tiles that cover an octave, less its margin.
pub fn tiles(height: usize, width: usize) -> usize {
    (height - 2 * MARGIN).div_ceil(TILE_HEIGHT) * (width - 2 * MARGIN).div_ceil(TILE_WIDTH)
}

#[derive(CubeType, CubeLaunch)]
pub struct Thresholds {
    least_response: f32,
    edge_limit: f32,
    #[cube(comptime)]
    layers: usize,
}

/// Whether no sample of the 3 × 3 around a pixel, in a layer, is past `value` on its side of zero.
#[cube]
fn beats(levels: &Levels, octave: &Octave, layer: usize, pixel: usize, value: f32) -> bool {
    let (mut lowest, mut highest) = (value, value);
    #[unroll]
    for near in 0..9usize {
        let other = levels.difference(
            octave,
            layer,
            pixel - octave.width - 1 + octave.width * comptime!(near / 3) + comptime!(near % 3),
        );
        lowest = lowest.min(other);
        highest = highest.max(other);
    }
    value == select(value > 0.0, highest, lowest)
}

/// Fits a quadratic at a sample, and moves to the sample nearest its extremum until that is the
/// one it was fitted at. Then it appends the place, unless that is faint or on an edge.
#[cube]
fn refine(
    levels: &Levels,
    thresholds: &Thresholds,
    places: &mut Array<Atomic<u32>>,
    room: usize,
    number: usize,
    start: usize,
    first_layer: usize,
) {
    let octave = levels.octave(number);
    let (down, margin) = (octave.width, f32::new(comptime!(MARGIN as f32)));
    let (mut pixel, mut layer) = (start, first_layer);
    for _ in 0..MOVES {
        let value = levels.difference(&octave, layer, pixel);
        let mut slope = Sequence::<f32>::new();
        let mut bend = Sequence::<f32>::new();
        let mut twist = Sequence::<f32>::new();
        #[unroll]
        for axis in 0..3usize {
            let step = comptime!(usize::from(axis == 0)) + down * comptime!(usize::from(axis == 1));
            let rise = comptime!(usize::from(axis == 2));
            let after = levels.difference(&octave, layer + rise, pixel + step);
            let before = levels.difference(&octave, layer - rise, pixel - step);
            slope.push(0.5 * (after - before));
            bend.push(after + before - 2.0 * value);
            // With the next axis: xy, ys and sx.
            let turn = down * comptime!(usize::from(axis == 0)) + comptime!(usize::from(axis == 2));
            let lift = comptime!(usize::from(axis == 1));
            let same = levels.difference(&octave, layer + rise + lift, pixel + step + turn)
                + levels.difference(&octave, layer - rise - lift, pixel - step - turn);
            let opposite = levels.difference(&octave, layer + rise - lift, pixel + step - turn)
                + levels.difference(&octave, layer - rise + lift, pixel - step + turn);
            twist.push(0.25 * (same - opposite));
        }
        // The cofactors of the Hessian: on its diagonal, and at xy, ys and sx.
        let mut diagonal = Sequence::<f32>::new();
        let mut beside = Sequence::<f32>::new();
        #[unroll]
        for axis in 0..3usize {
            let (next, last) = (comptime!((axis + 1) % 3), comptime!((axis + 2) % 3));
            diagonal.push(bend[next] * bend[last] - twist[next] * twist[next]);
            beside.push(twist[next] * twist[last] - twist[axis] * bend[last]);
        }
        let determinant = bend[0] * diagonal[0] + twist[0] * beside[0] + twist[2] * beside[2];
        if determinant.abs() < 1e-30 {
            break;
        }
        let mut offset = Sequence::<f32>::new();
        #[unroll]
        for axis in 0..3usize {
            let (next, last) = (comptime!((axis + 1) % 3), comptime!((axis + 2) % 3));
            offset.push(
                -(diagonal[axis] * slope[axis]
                    + beside[axis] * slope[next]
                    + beside[last] * slope[last])
                    / determinant,
            );
        }

        let (x, y) =
            (f32::cast_from(pixel % down) + offset[0], f32::cast_from(pixel / down) + offset[1]);
        let (level, layers) =
            (f32::cast_from(layer) + offset[2], f32::new(comptime!(thresholds.layers as f32)));
        if offset[0].abs().max(offset[1].abs()).max(offset[2].abs()) < 0.5 {
            let response = (value
                + 0.5 * (slope[0] * offset[0] + slope[1] * offset[1] + slope[2] * offset[2]))
                .abs();
            let trace = bend[0] + bend[1];
            if response >= thresholds.least_response
                && trace * trace < thresholds.edge_limit * diagonal[2]
            {
                let sigma = f32::new(comptime!(SIGMA as f32))
                    * (std::f32::consts::LN_2 * level / layers).exp();
                let mut record = Array::<u32>::new(RECORD);
                record[0] = u32::reinterpret(x);
                record[1] = u32::reinterpret(y);
                record[2] = u32::reinterpret(sigma);
                record[3] = 0;
                record[4] = u32::reinterpret(response);
                record[5] = number as u32;
                record[6] = layer as u32;
                append(places, room, &record);
            }
            break;
        }
        let (column, row, nearest) = ((x + 0.5).floor(), (y + 0.5).floor(), (level + 0.5).floor());
        let is_across = column >= margin && column < f32::cast_from(octave.width) - margin;
        let is_down = row >= margin && row < f32::cast_from(octave.height) - margin;
        if !(is_across && is_down && nearest >= 1.0 && nearest <= layers) {
            break;
        }
        pixel = usize::cast_from(row) * down + usize::cast_from(column);
        layer = usize::cast_from(nearest);
    }
}

#[cube(launch_unchecked)]
pub fn detect(
    levels: &Levels,
    thresholds: &Thresholds,
    places: &mut Array<Atomic<u32>>,
    octaves: usize,
    room: usize,
) {
    let (mut number, mut tile) = (usize::new(0), CUBE_POS);
    while number + 1 < octaves && CUBE_POS >= levels.octaves[4 * number + 3] as usize {
        tile = CUBE_POS - levels.octaves[4 * number + 3] as usize;
        number += 1;
    }
    let octave = levels.octave(number);
    let across = (octave.width - 2 * MARGIN).div_ceil(TILE_WIDTH);
    let y = MARGIN + tile / across * TILE_HEIGHT + unit_index() / TILE_WIDTH;
    let x = MARGIN + tile % across * TILE_WIDTH + unit_index() % TILE_WIDTH;
    if y + MARGIN < octave.height && x + MARGIN < octave.width {
        let pixel = y * octave.width + x;
        let mut values = Sequence::<f32>::new();
        #[unroll]
        for layer in 0..comptime!(thresholds.layers + 2) {
            values.push(levels.difference(&octave, layer, pixel));
        }
        // A bit for each layer that passes the tests which need no further load.
        let mut hopeful = u32::new(0);
        #[unroll]
        for layer in 1..comptime!(thresholds.layers + 1) {
            let (value, below, above) =
                (values[layer], values[comptime!(layer - 1)], values[comptime!(layer + 1)]);
            let stands_out =
                select(value > 0.0, value >= below.max(above), value <= below.min(above));
            hopeful |= select(
                stands_out && value.abs() > 0.5 * thresholds.least_response,
                comptime!(1u32 << layer),
                0,
            );
        }
        for layer in 1..comptime!(thresholds.layers + 1) {
            if (hopeful >> layer as u32) % 2 == 1 {
                let value = levels.difference(&octave, layer, pixel);
                let mut is_extremum = beats(levels, &octave, layer, pixel, value);
                if is_extremum {
                    is_extremum = beats(levels, &octave, layer - 1, pixel, value)
                        && beats(levels, &octave, layer + 1, pixel, value);
                }
                if is_extremum {
                    refine(levels, thresholds, places, room, number, pixel, layer);
                }
            }
        }
    }
}
