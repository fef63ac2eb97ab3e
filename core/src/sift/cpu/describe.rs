//! A keypoint's directions and its descriptor, from the gradients of its own level.
//!
//! The pixels go in runs along a row, whose arithmetic has no branch or call and so takes whole vectors.

use std::f32::consts::{SQRT_2, TAU};
use std::ops::Range;

use super::Levels;
use crate::sift::{
    CELL_SIGMAS, CLIP, DIRECTIONS, LENGTH, OctaveKeypoint, PEAK_SHARE, WINDOW_SIGMAS,
};
use crate::simd::widest;

const RUN: usize = 8;
/// In cells from the descriptor's middle. Farther pixels have no weight.
const REACH: f32 = 2.499;

/// `atan2` in turns, to 2e-8 and rounding, by the polynomial of Abramowitz and Stegun's 4.4.49.
#[inline(always)]
fn turns(up: f32, right: f32) -> f32 {
    const TERMS: [f32; 8] = [
        0.002_866_225_7,
        -0.016_165_737,
        0.042_909_615,
        -0.075_289_64,
        0.106_562_64,
        -0.142_089,
        0.199_935_51,
        -0.333_331_45,
    ];
    let is_steep = up.abs() > right.abs();
    let (less, more) = if is_steep { (right.abs(), up.abs()) } else { (up.abs(), right.abs()) };
    let ratio = less / (more + f32::MIN_POSITIVE);
    let square = ratio * ratio;
    let series = TERMS[1..].iter().fold(TERMS[0], |sum, term| sum * square + term);
    let octant = (series * square + 1.0) * ratio * (1.0 / TAU);
    let quadrant = if is_steep { 0.25 - octant } else { octant };
    (if right < 0.0 { 0.5 - quadrant } else { quadrant }).copysign(up)
}

/// The pixels near a keypoint that have four neighbours, with a Gaussian weight.
struct Window<'a> {
    plane: &'a [f32],
    width: usize,
    rows: Range<usize>,
    columns: Range<usize>,
    /// The weight is the product of one for the row and one for the column. The last run's are zero beyond.
    weights: [Vec<f32>; 2],
}

/// The gradients of a run of pixels.
struct Gradients {
    /// Weighted.
    sizes: [f32; RUN],
    /// From −½ to ½.
    turns: [f32; RUN],
}

impl<'a> Window<'a> {
    fn new(
        levels: &Levels<'a>,
        layer: usize,
        found: &OctaveKeypoint,
        radius: f32,
        sigma: f32,
    ) -> Self {
        let radius = radius.round() as usize;
        let near = |at: f32, len: usize| {
            let middle = at.round() as usize;
            middle.saturating_sub(radius).max(1)..(middle + radius + 1).min(len - 1)
        };
        let (rows, columns) = (near(found.y, levels.height), near(found.x, levels.width));
        let weights =
            [(rows.clone(), found.y), (columns.clone(), found.x)].map(|(places, middle)| {
                let weight =
                    |place: usize| (-0.5 * ((place as f32 - middle) / sigma).powi(2)).exp();
                places.map(weight).chain([0.0; RUN]).collect()
            });
        Self { plane: levels.planes[layer], width: levels.width, rows, columns, weights }
    }

    /// From one of its pixels on.
    #[inline(always)]
    fn gradients(&self, row: usize, column: usize) -> Gradients {
        let run = |values: &[f32]| {
            // Only the plane's last row can end before a run does.
            values.first_chunk().copied().unwrap_or_else(|| {
                std::array::from_fn(|lane| values.get(lane).copied().unwrap_or(0.0))
            })
        };
        let at = row * self.width + column;
        let left: [f32; RUN] = run(&self.plane[at - 1..]);
        let right = run(&self.plane[at + 1..]);
        let above = run(&self.plane[at - self.width..]);
        let below = run(&self.plane[at + self.width..]);
        let weights = run(&self.weights[1][column - self.columns.start..]);
        let weight = self.weights[0][row - self.rows.start];
        let mut gradients = Gradients { sizes: [0.0; RUN], turns: [0.0; RUN] };
        for lane in 0..RUN {
            let (right, up) = (right[lane] - left[lane], above[lane] - below[lane]);
            gradients.sizes[lane] = (right * right + up * up).sqrt() * (weight * weights[lane]);
            gradients.turns[lane] = turns(up, right);
        }
        gradients
    }
}

/// The whole number nearest to a value from 0 to 2²², as a float and as itself. Unlike a cast, it takes vectors.
#[inline(always)]
fn nearest(value: f32) -> (f32, u32) {
    const WHOLE: f32 = (1 << 23) as f32;
    let shifted = value + WHOLE;
    (shifted - WHOLE, shifted.to_bits() & 0x3f_ffff)
}

/// The peaks of the histogram of directions, in turns.
pub fn directions(levels: &Levels, layer: usize, found: &OctaveKeypoint) -> Vec<f32> {
    let sigma = WINDOW_SIGMAS * found.sigma;
    let window = Window::new(levels, layer, found, 3.0 * sigma, sigma);
    // From half a turn to one and a half.
    let mut laps = [0.0; 2 * DIRECTIONS];
    widest(
        #[inline(always)]
        || {
            for row in window.rows.clone() {
                for column in window.columns.clone().step_by(RUN) {
                    let Gradients { sizes, turns } = window.gradients(row, column);
                    for lane in 0..RUN {
                        laps[nearest((turns[lane] + 1.0) * DIRECTIONS as f32).1 as usize] +=
                            sizes[lane];
                    }
                }
            }
        },
    );
    let bins: [f32; DIRECTIONS] = std::array::from_fn(|bin| laps[bin] + laps[bin + DIRECTIONS]);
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

/// For each box between 2 × 2 cells and 2 directions, the sums that its eight corners get. The boxes
/// are `(5, 5, 8)`, since those of the rim lie half outside the 4 × 4 cells.
type Boxes = [[f32; 8]; 200];

/// The columns of a row that may lie within [`REACH`] along both of the descriptor's axes, where a
/// column is `slopes` farther along those than the keypoint's is, at `starts`.
#[inline(always)]
fn within_reach(
    columns: &Range<usize>,
    x: f32,
    starts: [f32; 2],
    slopes: [f32; 2],
) -> Range<usize> {
    let (mut first, mut last) = (columns.start as f32, columns.end as f32);
    for (start, slope) in starts.into_iter().zip(slopes).filter(|(_, slope)| slope.abs() > 1e-6) {
        let (middle, half) = (x - start / slope, REACH / slope.abs());
        (first, last) = (first.max(middle - half), last.min(middle + half + 1.0));
    }
    first as usize..last as usize
}

#[inline(always)]
fn gather(window: &Window, found: &OctaveKeypoint, boxes: &mut Boxes) {
    let cell = CELL_SIGMAS * found.sigma;
    let (sine, cosine) = (TAU * found.turns).sin_cos();
    let (sine, cosine) = (sine / cell, cosine / cell);
    for row in window.rows.clone() {
        let y = row as f32 - found.y;
        for column in
            within_reach(&window.columns, found.x, [-y * sine, y * cosine], [cosine, sine])
                .step_by(RUN)
        {
            let Gradients { mut sizes, turns } = window.gradients(row, column);
            let mut places = [0; RUN];
            let mut shares = [[0.0; RUN]; 3];
            for lane in 0..RUN {
                let x = (column as f32 - found.x) + lane as f32;
                let (across, down) = (x * cosine - y * sine, x * sine + y * cosine);
                let is_inside = (across.abs() < REACH) & (down.abs() < REACH);
                sizes[lane] = if is_inside { sizes[lane] } else { 0.0 };
                // Each is counted from the middle of the first box.
                let (across, down) =
                    if is_inside { (across + 2.0, down + 2.0) } else { (0.0, 0.0) };
                let direction = 8.0 * (turns[lane] - found.turns + 2.0) - 0.5;
                // Below zero, the bits of `nearest` would wrap.
                let (first, second, third) =
                    (nearest(down + 1.0), nearest(across + 1.0), nearest(direction));
                places[lane] = (first.1 - 1) * 40 + (second.1 - 1) * 8 + third.1 % 8;
                shares[0][lane] = down + 1.0 - first.0;
                shares[1][lane] = across + 1.0 - second.0;
                shares[2][lane] = direction - third.0;
            }
            for lane in 0..RUN {
                let mut sums = boxes[places[lane] as usize];
                for (corner, sum) in sums.iter_mut().enumerate() {
                    let side = |axis: usize| if corner >> axis & 1 == 1 { 1.0 } else { -1.0 };
                    let weight = |axis: usize| 0.5 + side(axis) * shares[axis][lane];
                    *sum += sizes[lane] * weight(0) * weight(1) * weight(2);
                }
                boxes[places[lane] as usize] = sums;
            }
        }
    }
}

pub fn descriptor(
    levels: &Levels,
    layer: usize,
    found: &OctaveKeypoint,
    root: bool,
) -> [u8; LENGTH] {
    let cell = CELL_SIGMAS * found.sigma;
    let window = Window::new(levels, layer, found, 2.5 * SQRT_2 * cell, 2.0 * cell);
    let mut boxes = [[0.0; 8]; 200];
    widest(
        #[inline(always)]
        || gather(&window, found, &mut boxes),
    );
    let bins: [f32; LENGTH] = std::array::from_fn(|bin| {
        let share = |corner: usize| {
            let row = 1 + bin / 32 - (corner & 1);
            let column = 1 + bin / 8 % 4 - (corner >> 1 & 1);
            boxes[row * 40 + column * 8 + (bin + 8 - (corner >> 2)) % 8][corner]
        };
        (0..8).map(share).sum()
    });
    let ceiling = CLIP * bins.iter().map(|bin| bin * bin).sum::<f32>().sqrt();
    let powers = bins.map(|bin| bin.min(ceiling).powi(if root { 1 } else { 2 }));
    let total: f32 = powers.iter().sum();
    powers.map(|power| (512.0 * (power / total).sqrt() + 0.5) as u8)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::options::tests::seeded())]

        #[test]
        fn turns_are_those_of_atan2(up in -1.0..1.0f32, right in -1.0..1.0f32, power in -20..5) {
            let exact = f64::from(up).atan2(right.into()) / std::f64::consts::TAU;
            let scale = 2f32.powi(power);
            prop_assert!((f64::from(super::turns(up * scale, right * scale)) - exact).abs() < 1e-7);
        }
    }
}
