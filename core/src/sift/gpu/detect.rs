//! Finds and refines the extrema of many octaves in one launch. A thread owns a few pixels of one
//! column of an octave, in all its layers.

use cubecl::prelude::*;

use super::RECORD;
use super::levels::{Levels, Octave, append};
use crate::kernel::{THREADS, unit_index};
use crate::sift::pyramid::SIGMA;
use crate::sift::{MARGIN, MOVES};

const TILE_WIDTH: usize = 32;
/// A thread's pixels. With all their layers, they are the bits of a word.
const RUN: usize = 4;
const TILE_HEIGHT: usize = RUN * THREADS / TILE_WIDTH;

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
    let mut lowest = value;
    let mut highest = value;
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
    let down = octave.width;
    let margin = f32::new(comptime!(MARGIN as f32));
    let mut pixel = start;
    let mut layer = first_layer;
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
            let next = comptime!((axis + 1) % 3);
            let last = comptime!((axis + 2) % 3);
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
            let next = comptime!((axis + 1) % 3);
            let last = comptime!((axis + 2) % 3);
            offset.push(
                -(diagonal[axis] * slope[axis]
                    + beside[axis] * slope[next]
                    + beside[last] * slope[last])
                    / determinant,
            );
        }

        let x = f32::cast_from(pixel % down) + offset[0];
        let y = f32::cast_from(pixel / down) + offset[1];
        let level = f32::cast_from(layer) + offset[2];
        let layers = f32::new(comptime!(thresholds.layers as f32));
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
                let _index = append(places, room, &record);
            }
            break;
        }
        let column = (x + 0.5).floor();
        let row = (y + 0.5).floor();
        let nearest = (level + 0.5).floor();
        let is_across = column >= margin && column < f32::cast_from(octave.width) - margin;
        let is_down = row >= margin && row < f32::cast_from(octave.height) - margin;
        if !(is_across && is_down && nearest >= 1.0 && nearest <= layers) {
            break;
        }
        pixel = usize::cast_from(row) * down + usize::cast_from(column);
        layer = usize::cast_from(nearest);
    }
}

/// A bit for each layer of each of the `rows` pixels from `pixel` down, if it stands out among its
/// neighbours in the same column. Few do, and that takes few loads. The run may end in the margin.
#[cube]
fn screen(
    levels: &Levels,
    octave: &Octave,
    thresholds: &Thresholds,
    pixel: usize,
    rows: usize,
) -> u32 {
    // Each layer's values, and the extremes of each with those above and below it.
    let mut values = Sequence::<f32>::new();
    let mut highest = Sequence::<f32>::new();
    let mut lowest = Sequence::<f32>::new();
    #[unroll]
    for layer in 0..comptime!(thresholds.layers + 2) {
        let mut column = Sequence::<f32>::new();
        #[unroll]
        for row in 0..comptime!(RUN + 2) {
            column.push(levels.difference(
                octave,
                layer,
                pixel - octave.width + row * octave.width,
            ));
        }
        #[unroll]
        for row in 0..RUN {
            let above = column[row];
            let own = column[comptime!(row + 1)];
            values.push(own);
            highest.push(above.max(own).max(column[comptime!(row + 2)]));
            lowest.push(above.min(own).min(column[comptime!(row + 2)]));
        }
    }
    let mut hopeful = u32::new(0);
    #[unroll]
    for bit in 0..comptime!(thresholds.layers * RUN) {
        let own = comptime!(bit + RUN);
        let next = comptime!(bit + 2 * RUN);
        let value = values[own];
        let stands_out = select(
            value > 0.0,
            value >= highest[bit].max(highest[own]).max(highest[next]),
            value <= lowest[bit].min(lowest[own]).min(lowest[next]),
        );
        let counts = comptime!(bit % RUN) < rows && value.abs() > 0.5 * thresholds.least_response;
        hopeful |= select(stands_out && counts, comptime!(1u32 << bit), 0);
    }
    hopeful
}

#[cube(launch_unchecked)]
pub fn detect(
    levels: &Levels,
    thresholds: &Thresholds,
    places: &mut Array<Atomic<u32>>,
    octaves: usize,
    room: usize,
    first_tile: usize,
) {
    let own = first_tile + CUBE_POS;
    let mut number = usize::new(0);
    let mut tile = own;
    while number + 1 < octaves && own >= levels.octaves[4 * number + 3] as usize {
        tile = own - levels.octaves[4 * number + 3] as usize;
        number += 1;
    }
    let octave = levels.octave(number);
    let across = (octave.width - 2 * MARGIN).div_ceil(TILE_WIDTH);
    let y = MARGIN + tile / across * TILE_HEIGHT + unit_index() / TILE_WIDTH * RUN;
    let x = MARGIN + tile % across * TILE_WIDTH + unit_index() % TILE_WIDTH;
    if y + MARGIN < octave.height && x + MARGIN < octave.width {
        let pixel = y * octave.width + x;
        let mut hopeful = screen(levels, &octave, thresholds, pixel, octave.height - MARGIN - y);
        while hopeful != 0 {
            let bit = hopeful.trailing_zeros() as usize;
            hopeful &= hopeful - 1;
            let layer = 1 + bit / RUN;
            let pixel = pixel + bit % RUN * octave.width;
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
