//! Spreads the samples that touch one band of the plane.

use num_complex::Complex32;

use super::{REACH, weight};
use crate::tomography::analytic::fourier::cpu::Band;
use crate::tomography::analytic::fourier::design::Design;

/// `spectra` holds `kept` bins in the FFT's order for each line, in the order of the directions.
pub fn spread(design: &Design, spectra: &[Complex32], band: &mut Band) {
    let sizes = &design.sizes;
    let spacing = sizes.grid as f64 / sizes.kept as f64;
    let outermost = sizes.radii() as f64 - 1.0;
    let top = band.rows.start - REACH as isize;
    let bottom = band.rows.end + REACH as isize;
    let lines =
        design.directions.lines.iter().zip(&design.shares).zip(spectra.chunks_exact(sizes.kept));
    for ((line, &share), spectrum) in lines {
        let (sine, cosine) = line.direction.sin_cos();
        let step_x = cosine * spacing;
        let step_y = (sine * spacing).max(1e-30);
        let first = (top as f64 / step_y).max(-outermost).ceil() as isize;
        let last = (bottom as f64 / step_y).min(outermost).floor() as isize;
        for radius in first..=last {
            let bin = if line.flipped { -radius } else { radius };
            let bin = if bin < 0 { bin + sizes.kept as isize } else { bin };
            let value = spectrum[bin as usize] * share as f32;
            let (left, across) = footprint(radius as f64 * step_x, band.reach);
            let (upper, down) = footprint(radius as f64 * step_y, band.reach);
            let spread = across.map(|weight| value * weight);
            for (row, weight) in (upper..).zip(down) {
                if let Some(cells) = band.cells_from(left, row) {
                    for (cell, value) in cells[..2 * REACH].iter_mut().zip(spread) {
                        *cell += value * weight;
                    }
                }
            }
        }
    }
}

/// The first cell that a sample at `position` touches, and the weights from there on.
pub fn footprint(position: f64, reach: usize) -> (isize, [f32; 2 * REACH]) {
    // Truncating a positive number is its floor, and unlike `floor` is one instruction everywhere.
    let first = (position + reach as f64) as isize - reach as isize + 1 - REACH as isize;
    let distance = (first as f64 - position) as f32;
    (first, std::array::from_fn(|cell| weight(distance + cell as f32)))
}
