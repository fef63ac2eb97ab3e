//! The classic method: each cell of the plane is interpolated from the 7 × 7 polar samples around
//! it, with a Hamming-windowed sinc along the radius and along the angle (Stark, Woods, Paul and
//! Hingorani, IEEE Transactions on Acoustics, Speech and Signal Processing 29, 1981).

pub mod cpu;
pub mod gpu;
mod kernels;

use std::f64::consts::PI;

use crate::tomography::geometry::directions::Directions;

const TAPS: usize = 7;
/// Angles that cover less of the half turn than this get no more lines, which bounds the memory.
const LEAST_COVERED: f64 = 0.25;
/// Taps to either side of the nearest sample.
const REACH: usize = TAPS / 2;
/// Rows of the weight table for one sample's distance. It is read with linear interpolation.
const PHASES: usize = 256;
/// Added to a position before it is truncated to the nearest sample. Diagonals and axes fall
/// exactly half-way for many scans; a little under ½, every backend rounds them alike.
const ROUNDING: f32 = 0.499;
/// Even lines before the first and after the last, for the taps of cells near 0° and 180°.
const MARGIN: usize = REACH + 2;

/// For each phase, the normalised weights of the taps, and one unused place.
fn weight_table() -> Vec<[f32; TAPS + 1]> {
    let row = |phase| {
        let offset = phase as f64 / PHASES as f64 - f64::from(ROUNDING);
        let raw: [f64; TAPS] = std::array::from_fn(|tap| {
            let angle = PI * (tap as f64 - REACH as f64 - offset);
            angle.sin() / angle * (0.54 + 0.46 * (angle / (TAPS as f64 / 2.0)).cos())
        });
        let sum: f64 = raw.iter().sum();
        std::array::from_fn(|tap| raw.get(tap).map_or(0.0, |weight| (weight / sum) as f32))
    };
    (0..=PHASES + 1).map(row).collect()
}

/// A scan's line, as a term of an even one.
#[derive(Clone, Copy)]
struct Term {
    /// Its place among the directions.
    line: usize,
    /// It lies half a turn from the even line.
    opposite: bool,
    weight: f32,
}

/// Evenly spaced lines, as dense as the scan's directions are beside any missing wedge. Each is interpolated linearly between
/// the two directions beside it, which for an even scan changes nothing.
pub struct EvenLines {
    count: usize,
    /// The direction of line zero, less than one step.
    origin: f64,
    /// The terms of the lines `-MARGIN..count + MARGIN`.
    terms: Vec<Vec<Term>>,
}

impl EvenLines {
    pub fn new(directions: &Directions) -> Self {
        let groups = &directions.groups;
        let known = groups.len() as isize;
        let covered = directions.shares().iter().sum::<f64>() / PI;
        let count = (known as f64 / covered.max(LEAST_COVERED)).round() as isize;
        let step = PI / count as f64;
        let origin = groups[0].0 % step;
        let terms = |line: isize| {
            let direction = origin + line.rem_euclid(count) as f64 * step;
            let after = groups.partition_point(|group| group.0 <= direction) as isize;
            let (low, high) = (directions.unwrapped(after - 1), directions.unwrapped(after));
            // Each direction fades over its step, so that a missing wedge stays empty.
            let from_low = (direction - low) / directions.steps(after - 1)[1];
            let from_high = (high - direction) / directions.steps(after)[0];
            [(after - 1, 1.0 - from_low), (after, 1.0 - from_high)]
                .into_iter()
                .filter(|&(_, weight)| weight > 1e-8)
                .flat_map(|(group, weight)| {
                    let lines = groups[group.rem_euclid(known) as usize].1.clone();
                    let opposite = (group.div_euclid(known) + line.div_euclid(count)) % 2 != 0;
                    let weight = (weight / lines.len() as f64) as f32;
                    lines.map(move |line| Term { line, opposite, weight })
                })
                .collect()
        };
        let terms = (-(MARGIN as isize)..count + MARGIN as isize).map(terms).collect();
        Self { count: count as usize, origin, terms }
    }

    /// The lines, margins included.
    pub fn rows(&self) -> usize {
        self.terms.len()
    }

    /// The scale and the offset that turn a direction into a position among the rows.
    fn row_map(&self) -> (f32, f32) {
        let scale = self.count as f64 / PI;
        (scale as f32, (MARGIN as f64 - self.origin * scale) as f32)
    }
}

/// The samples of an even line: `REACH` through the origin, and zeros for the taps past Nyquist. It
/// is an odd multiple of four, so that a GPU's cache holds successive lines in different banks.
pub fn row_length(radii: usize) -> usize {
    (radii + TAPS).next_multiple_of(4) | 4
}
