//! Gridding: filtered back-projection, carried out in the Fourier plane (O'Sullivan, IEEE
//! Transactions on Medical Imaging 4, 1985).
//!
//! It is a type-1 NUFFT, from the polar samples of the filtered projections' spectra to the slice.
//! Each sample is spread over an oversampled grid by a compact kernel. After the inverse transform,
//! dividing by the kernel's own transform deapodises the result. The kernel is the "exponential of
//! a semicircle" of Barnett, Magland and af Klinteberg (SIAM Journal on Scientific Computing 41,
//! 2019).

pub mod cpu;
pub mod gpu;
pub mod kernels;

use std::f64::consts::PI;

use rustfft::num_complex::Complex64;

use crate::fft::{WidePlanner, signed};
use crate::tomography::options::Filter;

/// The plane has this many times the cells that a slice has pixels, along each axis.
pub const OVERSAMPLING: f64 = 1.5;

/// The kernel reaches this many cells to either side.
pub const REACH: usize = 2;

/// The kernel `exp(β(√q − 1))`, where `q = 1 − (distance / REACH)²`, as a polynomial in `q` from
/// its first power up. It is as good a kernel, costs no root and no exponential, and falls to
/// exactly zero, so that rounding at its edge changes nothing.
const COEFFICIENTS: [f32; 5] = [0.039_482_5, -0.067_991_8, 0.856_312_8, -0.719_754, 0.891_818_3];

/// The kernel at a distance of at most [`REACH`] cells.
fn weight(distance: f32) -> f32 {
    let q = 1.0 - distance * distance / (REACH * REACH) as f32;
    COEFFICIENTS.iter().rev().fold(0.0, |sum, coefficient| (sum + coefficient) * q)
}

/// The reciprocal of the kernel's transform, at a position given in sides of the plane.
pub fn taper(position: f64) -> f32 {
    const NODES: usize = 64;
    let step = REACH as f64 / NODES as f64;
    // Each node's phase comes from the one before, since a viewer needs these anew for each centre.
    let half = Complex64::cis(PI * step * position);
    let phases = std::iter::successors(Some(half), |phase| Some(phase * (half * half)));
    let term = |(node, phase): (usize, Complex64)| {
        f64::from(weight(((node as f64 + 0.5) * step) as f32)) * phase.re
    };
    (0.5 / (step * phases.take(NODES).enumerate().map(term).sum::<f64>())) as f32
}

/// The windowed ramp, divided by `length` for the round trip. It is the transform of the spatial
/// kernel: sampling `|f|` instead would shift all values of the slice.
pub fn ramp(length: usize, filter: Filter) -> Vec<f32> {
    let tap = |index| match signed(index, length) {
        0 => 0.25,
        offset if offset % 2 == 0 => 0.0,
        offset => -(PI * offset as f64).powi(-2),
    };
    let mut bins: Vec<Complex64> = (0..length).map(|index| tap(index).into()).collect();
    WidePlanner::new().plan_fft_forward(length).process(&mut bins);
    let gain = |(bin, value): (usize, &Complex64)| {
        let window = filter.window(signed(bin, length) as f64 / length as f64);
        (value.re * window / length as f64) as f32
    };
    bins.iter().enumerate().map(gain).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_polynomial_is_the_exponential_of_a_semicircle() {
        let beta = 0.97 * PI * (2 * REACH) as f64 * (1.0 - 0.5 / OVERSAMPLING);
        for step in 0..=1000 {
            let z = f64::from(step) / 1000.0;
            let exact = (beta * ((1.0 - z * z).sqrt() - 1.0)).exp();
            assert!((f64::from(weight(z as f32 * REACH as f32)) - exact).abs() < 4e-4, "{z}");
        }
    }
}
