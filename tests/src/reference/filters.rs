//! The generators' formulas, and HMAX.

use std::f64::consts::TAU;

use cubelens::Border;
use ndarray::{Array2, ArrayRef2, s};

use super::convolution::convolve;

/// Evaluates `value(u, v)` on a square of `side`, turned by `theta` degrees.
pub fn turned(side: usize, theta: f64, value: impl Fn(f64, f64) -> f64) -> Array2<f64> {
    let (sine, cosine) = theta.to_radians().sin_cos();
    let origin = ((side - 1) / 2) as f64;
    Array2::from_shape_fn((side, side), |(y, x)| {
        let (x, y) = (x as f64 - origin, y as f64 - origin);
        value(x * cosine + y * sine, y * cosine - x * sine)
    })
}

/// Zero mean and norm 1.
pub fn unit(taps: Array2<f64>) -> Array2<f64> {
    let centred = &taps - taps.sum() / taps.len() as f64;
    &centred / centred.pow2().sum().sqrt()
}

/// HMAX's filter, with γ = 0.3.
pub fn hmax(size: usize, theta: f64, div: f64) -> Array2<f64> {
    let period = 2.0 * size as f64 / div;
    turned(size, theta, |q, p| {
        let is_inside = p.hypot(q) <= size as f64 / 2.0 + 1e-9;
        f64::from(is_inside)
            * (-(p * p + 0.09 * q * q) / (2.0 * (0.8 * period).powi(2))).exp()
            * (TAU * p / period).cos()
    })
}

/// One map of the S1 layer.
pub fn s1(
    picture: &ArrayRef2<f32>,
    size: usize,
    theta: f64,
    div: f64,
    border: Border,
) -> Array2<f64> {
    let energies = convolve(&picture.mapv(f64::from).pow2(), &Array2::ones((size, size)), border);
    let ratios = convolve(picture, &unit(hmax(size, theta, div)), border).abs() / energies.sqrt();
    ratios.mapv(|value| if value.is_nan() { 0.0 } else { value })
}

/// One map of the C1 layer, for an even `pool`.
pub fn c1(scales: &[Array2<f64>], pool: usize) -> Array2<f64> {
    let (height, width) = scales[0].dim();
    let step = pool / 2;
    Array2::from_shape_fn((height.div_ceil(step), width.div_ceil(step)), |(y, x)| {
        let window =
            s![y * step..height.min(y * step + pool), x * step..width.min(x * step + pool)];
        scales.iter().flat_map(|map| map.slice(window)).fold(0.0, |most, value| value.max(most))
    })
}
