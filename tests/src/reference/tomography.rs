//! Slices by explicit sums.

use std::f64::consts::{PI, TAU};
use std::ops::Range;

use cubelens::tomography::{Filter, Geometry};
use ndarray::{Array2, ArrayView2};
use num_complex::Complex64;

fn turn(turns: f64) -> Complex64 {
    Complex64::cis(TAU * turns)
}

/// Half of the least even product of 2, 3 and 5 that is at least `minimum` and 16.
fn half_length(minimum: f64) -> i64 {
    let is_fast = |length: &i64| 30i128.pow(12) % i128::from(*length) == 0;
    (((minimum / 2.0).ceil() as i64).max(8)..).find(is_fast).expect("there is always one")
}

fn window(filter: Filter, f: f64) -> f64 {
    match filter {
        Filter::Shepp if f != 0.0 => (PI * f).sin() / (PI * f),
        Filter::Cosine => (PI * f).cos(),
        Filter::Hann => (PI * f).cos().powi(2),
        Filter::Hamming => 0.08 + 0.92 * (PI * f).cos().powi(2),
        Filter::Parzen => (1.0 - 2.0 * f.abs()).powi(3),
        _ => 1.0,
    }
}

/// Evaluates `value` at the (x right, y up) of each pixel.
pub fn picture(side: usize, value: impl Fn(f64, f64) -> f64) -> Array2<f64> {
    region(side, (0..side, 0..side), value)
}

/// Some rows and columns of a slice.
pub type Region = (Range<usize>, Range<usize>);

fn region(side: usize, (rows, columns): Region, value: impl Fn(f64, f64) -> f64) -> Array2<f64> {
    let middle = (side as f64 - 1.0) / 2.0;
    Array2::from_shape_fn((rows.len(), columns.len()), |(row, column)| {
        value((columns.start + column) as f64 - middle, middle - (rows.start + row) as f64)
    })
}

/// Filtered back-projection with trigonometric interpolation, for angles of distinct directions.
pub fn back_projection(
    sinogram: ArrayView2<f32>,
    geometry: &Geometry,
    filter: Filter,
) -> Array2<f64> {
    back_projection_in(sinogram, geometry, filter, (0..geometry.columns(), 0..geometry.columns()))
}

/// A region of [`back_projection`].
pub fn back_projection_in(
    sinogram: ArrayView2<f32>,
    geometry: &Geometry,
    filter: Filter,
    part: Region,
) -> Array2<f64> {
    let columns = geometry.columns();
    let angles = geometry.radians();
    let padded = half_length(2.0 * columns as f64);
    let kept = half_length(1.25 * columns as f64);
    let ramp = |n: i64| match n {
        0 => 0.25,
        _ => -((n % 2) as f64 / (PI * n as f64)).powi(2),
    };
    let wave = |a: i64, b: i64| (PI * (a * b) as f64 / padded as f64).cos();
    let gain = |k| {
        window(filter, k as f64 / (2 * padded) as f64)
            * (-padded..padded).map(|n| ramp(n) * wave(n, k)).sum::<f64>()
    };
    let gains: Vec<(i64, f64)> = (-padded..padded).map(|k| (k, gain(k))).collect();
    let tap =
        |n| gains.iter().map(|&(k, gain)| gain * wave(n, k)).sum::<f64>() / (2 * padded) as f64;
    let taps: Vec<f64> = (0..2 * padded).map(tap).collect();

    let axis = geometry.center().round() as i64;
    let spectrum = |projection: ndarray::ArrayView1<f32>| -> Vec<Complex64> {
        let sample =
            |n: i64| f64::from(projection[(axis + n).clamp(0, columns as i64 - 1) as usize]);
        let filtered = |n: i64| -> f64 {
            (-padded..padded)
                .map(|m| sample(m) * taps[(n - m).rem_euclid(2 * padded) as usize])
                .sum()
        };
        let filtered: Vec<_> = (-kept..kept).map(|n| ((axis + n) as f64, filtered(n))).collect();
        let bin = |k: i64| {
            filtered.iter().map(move |(at, value)| value * turn(-at * k as f64 / (2 * kept) as f64))
        };
        (0..kept).map(|k| bin(k).sum()).collect()
    };
    let spectra: Vec<_> = sinogram.outer_iter().map(spectrum).collect();
    let share = |angle: f64| {
        let gaps =
            |sign: f64| angles.iter().map(move |given| (sign * (given - angle)).rem_euclid(PI));
        [1.0, -1.0]
            .map(|sign| gaps(sign).filter(|&gap| gap > 0.0).fold(PI, f64::min))
            .iter()
            .sum::<f64>()
            / 2.0
    };
    let shares: Vec<f64> = angles.iter().copied().map(share).collect();

    region(columns, part, |x, y| {
        let term = |((angle, share), spectrum): ((&f64, &f64), &Vec<Complex64>)| {
            let step =
                turn((geometry.center() + x * angle.cos() + y * angle.sin()) / (2 * kept) as f64);
            let sum = spectrum.iter().rev().fold(Complex64::ZERO, |sum, bin| sum * step + bin);
            share * (2.0 * sum.re - spectrum[0].re) / (2 * kept) as f64
        };
        angles.iter().zip(&shares).zip(&spectra).map(term).sum()
    })
}

/// The sinc method, for even angles from 0° up to 180°.
pub fn sinc_inversion(sinogram: ArrayView2<f32>, center: f64) -> Array2<f64> {
    let angles = sinogram.nrows() as i64;
    let columns = sinogram.ncols();
    let half = half_length(2.0 * columns as f64);
    let side = 2.0 * half as f64;
    let polar = |line: i64, radius: i64| -> Complex64 {
        let radius = if line.div_euclid(angles) % 2 == 0 { radius } else { -radius };
        let projection = sinogram.row(line.rem_euclid(angles) as usize);
        let terms = projection.into_iter().zip(0..).map(|(&value, column)| {
            f64::from(value) * turn(-(f64::from(column) - center) * radius as f64 / side)
        });
        if radius.abs() < half { terms.sum() } else { Complex64::ZERO }
    };
    // Half-way between two samples, the upper one counts as the nearest.
    let taps = |position: f64| {
        let nearest = (position + 0.501).floor() as i64;
        let raw: [_; 7] = std::array::from_fn(|tap| {
            let at = nearest + tap as i64 - 3;
            let x = PI * (at as f64 - position) + 1e-12;
            (at, x.sin() / x * (0.54 + 0.46 * (x / 3.5).cos()))
        });
        let sum: f64 = raw.iter().map(|tap| tap.1).sum();
        raw.map(|(at, weight)| (at, weight / sum))
    };
    let mut cells = Vec::new();
    for (u, v) in (-half..half).flat_map(|u| (-half..half).map(move |v| (u as f64, v as f64))) {
        if u.hypot(v) <= half as f64 - 0.5 {
            let around = taps(v.atan2(u) / PI * angles as f64);
            // Along the radius it is the lower one, which the mirror image gives.
            let along = taps(-u.hypot(v));
            let line = |line| {
                along.iter().map(|&(at, weight)| polar(line, -at) * weight).sum::<Complex64>()
            };
            cells.push((
                u,
                v,
                around.iter().map(|&(at, weight)| line(at) * weight).sum::<Complex64>(),
            ));
        }
    }
    picture(columns, |x, y| {
        cells.iter().map(|(u, v, value)| (value * turn((u * x + v * y) / side)).re).sum::<f64>()
            / (side * side)
    })
}
