//! Rebinning and back-projection on the CPU.

use std::f64::consts::PI;
use std::ops::Range;

use num_complex::Complex32;
use rayon::prelude::*;
use rustfft::Fft;

use super::kernels::{fade, taper};
use super::{Layout, Weighting};
use crate::kernel::keys;
use crate::tomography::geometry::MAX_MAGNIFICATION;

/// A view's table.
type Entries = [[f32; 4]];

fn evaluate(form: [f32; 4], [x, y, z]: [f64; 3]) -> f64 {
    let [a, b, c, constant] = form.map(f64::from);
    a * x + b * y + c * z + constant
}

/// One row of an ideal detector, from these rows of the real one, as a line that is ready for its transform.
pub fn rebin(
    entries: &Entries,
    frame: &[f32],
    rows: &Range<usize>,
    row: usize,
    weights: &[f32],
    line: &mut [Complex32],
    left: usize,
) {
    let columns = weights.len();
    for (column, weight) in weights.iter().enumerate() {
        let [x, y, depth, a, b, c] =
            [5, 6, 7, 8, 9, 10].map(|it| evaluate(entries[it], [column as f64, row as f64, 0.0]));
        let taps = |place: f64, range: &Range<usize>| {
            [-1.0, 0.0, 1.0, 2.0].map(|step| {
                let own = place.floor() + step;
                (
                    (own as usize).clamp(range.start, range.end - 1) - range.start,
                    keys((place - own) as f32),
                )
            })
        };
        let across = taps(x / depth, &(0..columns));
        let in_row = |row: usize| {
            across.iter().map(|(column, share)| share * frame[row * columns + column]).sum::<f32>()
        };
        let value: f32 =
            taps(y / depth, rows).iter().map(|&(row, share)| share * in_row(row)).sum();
        line[left + column] = (value * weight / (a * a + b * b + c * c).sqrt() as f32).into();
    }
    let [first, last] = [line[left], line[left + columns - 1]];
    line[..left].fill(first);
    line[left + columns..].fill(last);
}

pub fn filter(
    [forward, inverse]: &[std::sync::Arc<dyn Fft<f32>>; 2],
    gains: &[f32],
    line: &mut [Complex32],
) {
    forward.process(line);
    line.iter_mut().zip(gains).for_each(|(bin, gain)| *bin *= gain);
    inverse.process(line);
}

/// The share of one angle among all that see a voxel along the same line, for each of some heights.
fn shares(weighting: &Weighting, at: [f32; 4], [x, y]: [f64; 2]) -> impl Fn(f64) -> f32 {
    let Weighting { helix, reach, half_turns } = *weighting;
    let [angle, cosine, sine, _] = at.map(f64::from);
    let least = 1.0 / f64::from(MAX_MAGNIFICATION);
    let depth = (1.0 - (x * sine + y * cosine) / helix.radius).max(least);
    let fan = ((x * cosine - y * sine) / helix.radius / depth).atan();
    let depths = [depth, (2.0 * fan.cos().powi(2) - depth).max(least)];
    move |z| {
        let weight = |half_turns: i32| {
            let side = (half_turns & 1) as usize;
            let angle = angle + PI * f64::from(half_turns) - 2.0 * fan * side as f64;
            let row = ((z - helix.height - helix.rise * angle) / depths[side] - helix.offset)
                / helix.half_height;
            taper(row as f32) * fade((reach - angle.abs()) as f32)
        };
        match weight(0) {
            0.0 => 0.0,
            own => own / (-half_turns..=half_turns).map(weight).fold(1e-12, |sum, it| sum + it),
        }
    }
}

/// Adds one filtered view to `volume`, whose first voxel is at `corner`.
pub fn back_project(
    layout: &Layout,
    entries: &Entries,
    frame: &[Complex32],
    rows: &Range<usize>,
    corner: [f64; 3],
    volume: &mut [f32],
) {
    let ([.., width, height], padded) = (layout.region, layout.padded);
    let mut lines = Vec::from_iter((0..height).map(|_| Vec::new()));
    volume
        .chunks_mut(width)
        .enumerate()
        .for_each(|(number, line)| lines[number % height].push(line));
    lines.into_par_iter().enumerate().for_each(|(row, mut lines)| {
        for column in 0..width {
            let [x, y] = [corner[0] + column as f64, corner[1] + row as f64];
            let weights = layout
                .weighting
                .as_ref()
                .map(|it| [3, 4].map(|end| shares(it, entries[end], [x, y])));
            for (slice, line) in lines.iter_mut().enumerate() {
                let z = corner[2] + slice as f64;
                let weights = weights.as_ref().map(|ends| ends.each_ref().map(|share| share(z)));
                if weights == Some([0.0; 2]) {
                    continue;
                }
                let [depth, u, v] = [0, 1, 2].map(|it| evaluate(entries[it], [x, y, z]));
                let m = depth.max(1.0 / f64::from(MAX_MAGNIFICATION)).recip();
                let u = (m * u).clamp(0.0, padded as f64 - 2.0);
                let v = (m * v).clamp(rows.start as f64, rows.end as f64 - 1.0);
                let (i, j) = (u as usize, v as usize);
                let in_row = |row: usize| {
                    let pair = &frame[(row.min(rows.end - 1) - rows.start) * padded + i..][..2];
                    pair[0] + (pair[1] - pair[0]) * (u - i as f64) as f32
                };
                let (value, m) =
                    (in_row(j) + (in_row(j + 1) - in_row(j)) * (v - j as f64) as f32, m as f32);
                line[column] += weights.map_or(m * m * value.re, |[before, after]| {
                    m * (m * value.re * entries[4][3] * (before + after)
                        - entries[3][3] * value.im * (after - before))
                });
            }
        }
    });
}
