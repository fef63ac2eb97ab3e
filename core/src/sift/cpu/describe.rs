//! A keypoint's directions and its descriptor, from the gradients of its own level.

use std::f32::consts::{SQRT_2, TAU};

use super::Levels;
use crate::sift::{
    CELL_SIGMAS, CLIP, DIRECTIONS, LENGTH, OctaveKeypoint, PEAK_SHARE, WINDOW_SIGMAS,
};

/// Each pixel within `radius` of the keypoint that has four neighbours: how far right and down it
/// is, and its gradient to the right and upward.
fn gradients(
    levels: &Levels,
    layer: usize,
    found: &OctaveKeypoint,
    radius: f32,
    mut visit: impl FnMut([f32; 2], [f32; 2]),
) {
    let plane = levels.planes[layer];
    let width = levels.width;
    let radius = radius.round() as usize;
    let near = |at: f32, len: usize| {
        let middle = at.round() as usize;
        middle.saturating_sub(radius).max(1)..(middle + radius + 1).min(len - 1)
    };
    for y in near(found.y, levels.height) {
        for x in near(found.x, width) {
            let at = y * width + x;
            visit(
                [x as f32 - found.x, y as f32 - found.y],
                [plane[at + 1] - plane[at - 1], plane[at - width] - plane[at + width]],
            );
        }
    }
}

/// The peaks of the histogram of directions, in turns.
pub fn directions(levels: &Levels, layer: usize, found: &OctaveKeypoint) -> Vec<f32> {
    let mut bins = [0.0; DIRECTIONS];
    let sigma = WINDOW_SIGMAS * found.sigma;
    gradients(levels, layer, found, 3.0 * sigma, |[x, y], [right, up]| {
        let bin = ((up.atan2(right) / TAU + 1.0) * DIRECTIONS as f32 + 0.5) as usize % DIRECTIONS;
        bins[bin] +=
            (right * right + up * up).sqrt() * (-(x * x + y * y) / (2.0 * sigma * sigma)).exp();
    });
    let smooth = |bin: usize| -> f32 {
        [1.0, 4.0, 6.0, 4.0, 1.0]
            .iter()
            .zip(bin + DIRECTIONS - 2..)
            .map(|(tap, at)| tap * bins[at % DIRECTIONS])
            .sum()
    };
    let highest = (0..DIRECTIONS).map(smooth).fold(0.0, f32::max);
    let peak = |bin: usize| {
        let [before, own, after] = [bin + DIRECTIONS - 1, bin, bin + 1].map(smooth);
        let is_peak = own > before && own >= after && own >= PEAK_SHARE * highest;
        is_peak.then(|| {
            (bin as f32 + 0.5 * (before - after) / (before - 2.0 * own + after)) / DIRECTIONS as f32
        })
    };
    (0..DIRECTIONS).filter_map(peak).collect()
}

pub fn descriptor(
    levels: &Levels,
    layer: usize,
    found: &OctaveKeypoint,
    root: bool,
) -> [u8; LENGTH] {
    let cell = CELL_SIGMAS * found.sigma;
    let (sine, cosine) = (TAU * found.turns).sin_cos();
    // A border of cells takes what falls outside the 4 × 4.
    let mut cells = [[[0.0f32; 8]; 6]; 6];
    gradients(levels, layer, found, 2.5 * SQRT_2 * cell, |[x, y], [right, up]| {
        let (across, down) = ((x * cosine - y * sine) / cell, (x * sine + y * cosine) / cell);
        if across.abs() < 2.499 && down.abs() < 2.499 {
            let size =
                (right * right + up * up).sqrt() * (-(across * across + down * down) / 8.0).exp();
            let split = |at: f32| [(at as usize, 1.0 - at.fract()), (at as usize + 1, at.fract())];
            let directions = split(8.0 * (up.atan2(right) / TAU - found.turns + 2.0));
            for (row, first) in split(down + 2.5) {
                for (column, second) in split(across + 2.5) {
                    for (direction, third) in directions {
                        cells[row][column][direction % 8] += size * first * second * third;
                    }
                }
            }
        }
    });
    let bins: [f32; LENGTH] =
        std::array::from_fn(|bin| cells[1 + bin / 32][1 + bin / 8 % 4][bin % 8]);
    let ceiling = CLIP * bins.iter().map(|bin| bin * bin).sum::<f32>().sqrt();
    let powers = bins.map(|bin| bin.min(ceiling).powi(if root { 1 } else { 2 }));
    let total: f32 = powers.iter().sum();
    powers.map(|power| (512.0 * (power / total).sqrt()).round() as u8)
}
