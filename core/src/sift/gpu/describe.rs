//! Directions and descriptors. A cube owns one entry of a list at a time, and its threads share the
//! pixels around it. They add to their histogram in fixed point, so the order does not matter.

use std::f32::consts::TAU;

use cubecl::prelude::*;

use super::levels::{Levels, Octave, append};
use super::{RECORD, rank};
use crate::kernel::{Complex, ReadOnly, complex, unit_index};
use crate::sift::buffer::{COUNTS, DESCRIPTOR_WORDS, KEYPOINT_WORDS};
use crate::sift::{CELL_SIGMAS, CLIP, DIRECTIONS, LENGTH, PEAK_SHARE, WINDOW_SIGMAS};
use crate::trigonometry::{cosine_of_turns, direction};

/// The threads that find one place's directions.
pub const TEAM: usize = 64;
/// Neighbouring pixels mostly add to one bin, so their threads take different copies of it.
const COPIES: usize = 4;
/// One in fixed point. A bin gathers the weight of at most 300 pixels, so its sum fits 32 bits.
const ONE: f32 = 2_097_152.0;

/// The pixels within a radius of a keypoint that have four neighbours.
#[derive(CubeType)]
struct Patch {
    octave: Octave,
    level: usize,
    x: f32,
    y: f32,
    sigma: f32,
    left: usize,
    top: usize,
    width: usize,
    pixels: usize,
    per_width: f32,
}

#[cube]
impl Patch {
    /// Around the entry at `start` of a list, for a radius in its sigmas.
    fn new(levels: &Levels, list: &Array<u32>, start: usize, sigmas: f32) -> Patch {
        let (x, y) = (f32::reinterpret(list[start]), f32::reinterpret(list[start + 1]));
        let sigma = f32::reinterpret(list[start + 2]);
        let octave = levels.octave(list[start + 5] as usize);
        let radius = usize::cast_from(sigmas * sigma + 0.5);
        let column = usize::cast_from(x + 0.5);
        let row = usize::cast_from(y + 0.5);
        let (left, top) = (column.max(radius + 1) - radius, row.max(radius + 1) - radius);
        let width = (column + radius + 1).min(octave.width - 1) - left;
        let pixels = width * ((row + radius + 1).min(octave.height - 1) - top);
        let per_width = 1.0 / f32::cast_from(width);
        Patch {
            octave,
            level: list[start + 6] as usize,
            x,
            y,
            sigma,
            left,
            top,
            width,
            pixels,
            per_width,
        }
    }

    /// A pixel's column and row. A product of floats is exact here, and faster than a division.
    fn pixel(&self, index: usize) -> (usize, usize) {
        let row = usize::cast_from((f32::cast_from(index) + 0.5) * self.per_width);
        (self.left + index - row * self.width, self.top + row)
    }

    /// How far a pixel is to the right of the keypoint, and below it.
    fn offset(&self, index: usize) -> Complex {
        let (column, row) = self.pixel(index);
        complex(f32::cast_from(column) - self.x, f32::cast_from(row) - self.y)
    }

    /// A pixel's gradient: its size in fixed point, and its direction in turns toward the top.
    fn gradient(&self, levels: &Levels, index: usize) -> Complex {
        let (column, row) = self.pixel(index);
        let down = self.octave.width;
        let pixel = row * self.octave.width + column;
        let right = levels.at(&self.octave, self.level, pixel + 1)
            - levels.at(&self.octave, self.level, pixel - 1);
        let up = levels.at(&self.octave, self.level, pixel - down)
            - levels.at(&self.octave, self.level, pixel + down);
        let turns = direction(right, up.abs()) * f32::new(comptime!(1.0 / TAU));
        complex(ONE * (right * right + up * up).sqrt(), select(up < 0.0, 1.0 - turns, turns))
    }
}

/// Appends a keypoint for each strong direction of each place.
#[cube(launch_unchecked, fast_math = FastMath::all())]
pub fn orient(
    levels: &Levels,
    places: &ReadOnly<u32>,
    keypoints: &mut Array<Atomic<u32>>,
    buckets: &mut Array<Atomic<u32>>,
    room: usize,
    faintest: u32,
    #[comptime] upright: bool,
) {
    let unit = unit_index();
    let bins = SharedMemory::<Atomic<u32>>::new(TEAM);
    let mut smooth = SharedMemory::<f32>::new(TEAM);
    if CUBE_POS + unit == 0 {
        keypoints[1].store(places[0]);
    }
    for entry in range_stepped(CUBE_POS, (places[0] as usize).min(room), CUBE_COUNT) {
        let start = (entry + 1) * RECORD;
        let mut is_peak = unit == 0;
        let mut turns = f32::new(0.0);
        if comptime!(!upright) {
            let patch = Patch::new(levels, places, start, 3.0 * WINDOW_SIGMAS);
            let falloff = -0.5 / (WINDOW_SIGMAS * WINDOW_SIGMAS * patch.sigma * patch.sigma);
            bins[unit].store(0);
            sync_cube();
            for index in range_stepped(unit, patch.pixels, TEAM) {
                let offset = patch.offset(index);
                let gradient = patch.gradient(levels, index);
                let weight = (falloff * (offset[0] * offset[0] + offset[1] * offset[1])).exp();
                let bin =
                    usize::cast_from(gradient[1] * f32::new(comptime!(DIRECTIONS as f32)) + 0.5)
                        % DIRECTIONS;
                bins[bin].fetch_add(u32::cast_from(gradient[0] * weight + 0.5));
            }
            sync_cube();
            let mut own = f32::new(0.0);
            #[unroll]
            for tap in 0..5usize {
                let count = bins[(unit + comptime!(DIRECTIONS - 2 + tap)) % DIRECTIONS].load();
                own += f32::cast_from(count) * f32::new(comptime!([1.0, 4.0, 6.0, 4.0, 1.0][tap]));
            }
            smooth[unit] = own;
            sync_cube();
            let mut highest = own;
            for bin in 0..DIRECTIONS {
                highest = highest.max(smooth[bin]);
            }
            let before = smooth[(unit + DIRECTIONS - 1) % DIRECTIONS];
            let after = smooth[(unit + 1) % DIRECTIONS];
            is_peak =
                unit < DIRECTIONS && own > before && own >= after && own >= PEAK_SHARE * highest;
            let shift = 0.5 * (before - after) / ((before - own) + (after - own));
            turns = (f32::cast_from(unit) + shift) / f32::new(comptime!(DIRECTIONS as f32));
        }
        if is_peak {
            let mut record = Array::<u32>::new(RECORD);
            #[unroll]
            for word in 0..comptime!(RECORD - 1) {
                record[word] = places[start + word];
            }
            record[3] = u32::reinterpret(turns);
            let index = append(keypoints, room, &record);
            if index < room {
                let earlier = rank::join(buckets, index, record[4], faintest);
                keypoints[(index + 1) * RECORD + 7].store(earlier);
            }
        }
    }
}

/// The sum of each thread's value, in a fixed order.
#[cube]
fn total(own: f32, shared: &mut SharedMemory<f32>) -> f32 {
    sync_cube();
    shared[unit_index()] = own;
    sync_cube();
    if unit_index() < 8 {
        let mut sum = f32::new(0.0);
        for row in 0..comptime!(LENGTH / 8) {
            sum += shared[8 * row + unit_index()];
        }
        shared[LENGTH + unit_index()] = sum;
    }
    sync_cube();
    let mut sum = f32::new(0.0);
    for part in 0..8usize {
        sum += shared[LENGTH + part];
    }
    sum
}

/// Spreads a gradient over the eight bins around its place in the grid and its direction.
#[cube]
fn spread(bins: &SharedMemory<Atomic<u32>>, down: f32, across: f32, direction: f32, size: f32) {
    // Rows and columns count from one before the grid, so that none is negative.
    let row = usize::cast_from(down);
    let column = usize::cast_from(across);
    let first = usize::cast_from(direction);
    #[unroll]
    for corner in 0..4usize {
        let lower = comptime!(corner / 2);
        let righter = comptime!(corner % 2);
        let (y, x) = (row + lower, column + righter);
        let share = size
            * (1.0 - (down - f32::cast_from(y)).abs())
            * (1.0 - (across - f32::cast_from(x)).abs());
        if y - 1 < 4 && x - 1 < 4 {
            let cell = 8 * (4 * y + x - 5);
            let later = share * (direction - f32::cast_from(first));
            let own = unit_index() % COPIES;
            bins[(cell + first % 8) * COPIES + own].fetch_add(u32::cast_from(share - later + 0.5));
            bins[(cell + (first + 1) % 8) * COPIES + own].fetch_add(u32::cast_from(later + 0.5));
        }
    }
}

/// Writes a batch, with each keypoint at its rank. After the histogram is full, a thread owns one of
/// its bins.
#[cube(launch_unchecked, fast_math = FastMath::all())]
pub fn describe(
    levels: &Levels,
    keypoints: &ReadOnly<u32>,
    batch: &mut Array<u32>,
    room: usize,
    #[comptime] root: bool,
) {
    let unit = unit_index();
    let bins = SharedMemory::<Atomic<u32>>::new(comptime!(LENGTH * COPIES));
    let mut shared = SharedMemory::<f32>::new(comptime!(LENGTH + 8));
    if CUBE_POS == 0 && unit < COUNTS {
        batch[unit] = keypoints[unit];
    }
    let listed = (keypoints[0] as usize).min(room);
    for entry in range_stepped(CUBE_POS, listed, CUBE_COUNT) {
        let start = (entry + 1) * RECORD;
        let turns = f32::reinterpret(keypoints[start + 3]);
        let (cosine, sine) = (cosine_of_turns(turns), cosine_of_turns(turns - 0.25));
        // The box around the turned grid.
        let reach = cosine.abs() + sine.abs();
        let patch = Patch::new(levels, keypoints, start, 2.5 * CELL_SIGMAS * reach);
        let cell = CELL_SIGMAS * patch.sigma;
        let (cosine, sine) = (cosine / cell, sine / cell);
        #[unroll]
        for copy in 0..COPIES {
            bins[comptime!(copy * LENGTH) + unit].store(0);
        }
        sync_cube();
        for index in range_stepped(unit, patch.pixels, LENGTH) {
            let offset = patch.offset(index);
            let across = offset[0] * cosine - offset[1] * sine;
            let down = offset[0] * sine + offset[1] * cosine;
            if across.abs().max(down.abs()) < 2.499 {
                let gradient = patch.gradient(levels, index);
                let size = gradient[0] * (-0.125 * (across * across + down * down)).exp();
                spread(&bins, down + 2.5, across + 2.5, 8.0 * (gradient[1] - turns + 2.0), size);
            }
        }
        sync_cube();
        let mut count = u32::new(0);
        #[unroll]
        for copy in 0..COPIES {
            count += bins[unit * COPIES + (unit + copy) % COPIES].load();
        }
        let own = f32::cast_from(count);
        let clipped = own.min(CLIP * total(own * own, &mut shared).sqrt());
        let power = if root { clipped } else { clipped * clipped };
        let share = power / total(power, &mut shared).max(1e-6);
        shared[unit] = (512.0 * share.sqrt() + 0.5).min(255.0);
        sync_cube();
        let rank = keypoints[start + 7] as usize;
        if unit < KEYPOINT_WORDS {
            batch[COUNTS + rank * KEYPOINT_WORDS + unit] = keypoints[start + unit];
        }
        if unit < DESCRIPTOR_WORDS {
            let mut word = u32::new(0);
            #[unroll]
            for place in 0..4usize {
                word |= u32::cast_from(shared[4 * unit + place]) << comptime!(8 * place as u32);
            }
            batch[COUNTS + listed * KEYPOINT_WORDS + rank * DESCRIPTOR_WORDS + unit] = word;
        }
    }
}
