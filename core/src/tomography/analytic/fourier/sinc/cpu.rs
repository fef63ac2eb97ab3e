//! Interpolates one band of the plane.

use num_complex::Complex32;
use rayon::prelude::*;

use super::{EvenLines, PHASES, REACH, ROUNDING, TAPS, row_length, weight_table};
use crate::tomography::analytic::fourier::cpu::Band;
use crate::tomography::analytic::fourier::design::Design;

pub struct Sinc {
    pub even: EvenLines,
    weights: Vec<[f32; TAPS + 1]>,
}

impl Sinc {
    pub fn new(design: &Design) -> Self {
        Self { even: EvenLines::new(&design.directions), weights: weight_table() }
    }

    /// Fills `rays` with `(rows, 2, row_length)`: each even line outward along its direction, then
    /// outward against it.
    pub fn resample(&self, design: &Design, spectra: &[Complex32], rays: &mut [Complex32]) {
        let kept = design.sizes.kept;
        let radii = design.sizes.radii();
        rays.par_chunks_mut(row_length(radii)).enumerate().for_each(|(index, ray)| {
            ray.fill(Complex32::ZERO);
            for term in &self.even.terms[index / 2] {
                let spectrum = &spectra[term.line * kept..][..kept];
                let backward =
                    design.directions.lines[term.line].flipped ^ term.opposite ^ (index % 2 == 1);
                for (sample, radius) in ray.iter_mut().zip(-(REACH as isize)..radii as isize) {
                    let bin = if backward { -radius } else { radius };
                    *sample += spectrum[bin.rem_euclid(kept as isize) as usize] * term.weight;
                }
            }
        });
    }

    pub fn interpolate(&self, design: &Design, rays: &[Complex32], band: &mut Band) {
        let radii = design.sizes.radii();
        let length = row_length(radii);
        let (scale, offset) = self.even.row_map();
        let left = -(band.reach as isize);
        for v in band.rows.clone() {
            let cells = band.cells_from(left, v).expect("a row of the band");
            for (cell, u) in cells.iter_mut().zip(left..) {
                let (x, y) = if v < 0 { (-u as f32, -v as f32) } else { (u as f32, v as f32) };
                let radius = (x * x + y * y).sqrt();
                if radius > radii as f32 - 0.5 {
                    continue;
                }
                let (row, around) = self.taps(y.atan2(x) * scale + offset);
                let (column, along) = self.taps(radius + REACH as f32);
                for (row, weight) in (row..).zip(around) {
                    let ray = &rays[(2 * row + usize::from(v < 0)) * length + column..][..TAPS];
                    let sum: Complex32 =
                        ray.iter().zip(along).map(|(sample, weight)| sample * weight).sum();
                    *cell += sum * weight;
                }
            }
        }
    }

    /// The first of the samples around `position`, and their weights.
    fn taps(&self, position: f32) -> (usize, [f32; TAPS]) {
        let nearest = (position + ROUNDING) as usize;
        let phase = (position + ROUNDING - nearest as f32) * PHASES as f32;
        let (low, high) = (&self.weights[phase as usize], &self.weights[phase as usize + 1]);
        let blend = phase - phase as usize as f32;
        (nearest - REACH, std::array::from_fn(|tap| low[tap] + (high[tap] - low[tap]) * blend))
    }
}
