//! The product of two spectra without a camera's fixed pattern.
//!
//! A pattern of pixels adds the same real amount to every bin of the product. That amount and the level of
//! the noise are measured at high frequencies, where a dim scene has no power. A pattern of rows or columns
//! lies on the spectrum's axes, which are left out.
//!
//! Each bin then counts by how far the power around it rises above the noise. Its own power has no say,
//! since that would favour the bins where the pattern happens to be strong.

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::Ix2;
use num_complex::Complex32;
use rayon::prelude::*;

use crate::kernel::{
    Complex, ReadOnly, THREADS, complex, conjugate, multiply, scale, thread_index,
};
use crate::{DeviceArray, Result};

/// A picture with a shorter side has too few bins to measure.
const MIN_SIDE: usize = 32;
/// The levels are measured in about so many bins.
const SAMPLE: usize = 8192;
/// The window spreads an axis over so many rows or columns to either side, itself included.
const AXIS: usize = 2;
/// A bin's neighbours lie on a square of this side, two bins apart, where the window leaves them independent.
const SIDE: usize = 5;
const NEIGHBOURS: usize = SIDE * SIDE - 1;
/// Noise alone rarely gives the neighbours this many times its mean power.
const NOISE: f32 = 1.4;

/// The place of a neighbour in the half spectrum `(height, bins)`. The missing half is the other, turned.
#[cube]
fn neighbour(row: usize, column: usize, which: usize, height: usize, bins: usize) -> usize {
    let place = select(which < NEIGHBOURS / 2, which, which + 1);
    let y = (row + height + place / SIDE * 2 - (SIDE - 1)) % height;
    let x = (column + place % SIDE * 2) as i32 - (SIDE - 1) as i32;
    select(x < 0, (height - y) % height, y) * bins + (x.max(-x) as usize).min(bins - 1)
}

/// The weight of a bin whose neighbours have this sum of both pictures' powers, in units of their noise.
#[cube]
fn weight(row: usize, column: usize, height: usize, sum: f32) -> f32 {
    let power = (sum / (2 * NEIGHBOURS) as f32).max(NOISE);
    let is_on_axis = column < AXIS || row < AXIS || row + AXIS > height;
    select(is_on_axis, 0.0, (1.0 - NOISE / power) / power)
}

/// Both half spectra, each with the factor that gives its noise a power of 1.
#[derive(CubeType, CubeLaunch)]
struct Spectra {
    first: ReadOnly<Complex>,
    second: ReadOnly<Complex>,
    first_gain: f32,
    second_gain: f32,
}

/// A thread owns a bin.
#[cube(launch_unchecked)]
fn multiply_scenes(
    spectra: &Spectra,
    weights: &ReadOnly<f32>,
    product: &mut Array<Complex>,
    pattern: f32,
    height: usize,
    bins: usize,
) {
    let index = thread_index();
    if index < height * bins {
        let (row, column) = (index / bins, index % bins);
        let mut sum = f32::new(0.0);
        for which in 0..NEIGHBOURS {
            let place = neighbour(row, column, which, height, bins);
            let a = scale(spectra.first[place], spectra.first_gain);
            let b = scale(spectra.second[place], spectra.second_gain);
            sum += a[0] * a[0] + a[1] * a[1] + b[0] * b[0] + b[1] * b[1];
        }
        let both = multiply(
            scale(spectra.second[index], spectra.second_gain),
            conjugate(scale(spectra.first[index], spectra.first_gain)),
        );
        let factor = weight(row, column, height, sum) * weights[row] * weights[height + column];
        product[index] = scale(both - complex(pattern, 0.0), factor);
    }
}

/// Some bins of a high frequency, and the factor that gives their noise a power of 1.
async fn measure(spectrum: &DeviceArray<Complex32, Ix2>) -> Result<(Vec<Complex32>, f32)> {
    let (height, bins) = spectrum.dim();
    let rows = height / 3..height / 3 + (SAMPLE / bins).clamp(1, height / 4);
    let rows = spectrum.view(rows)?.download_async().await?;
    let sample = Vec::from_iter(rows.slice(ndarray::s![.., AXIS..]).iter().copied());
    let mut sizes = Vec::from_iter(sample.iter().map(|bin| bin.norm()));
    let median = *sizes.select_nth_unstable_by(sample.len() / 2, f32::total_cmp).1;
    // The power of noise is distributed exponentially.
    Ok((sample, std::f32::consts::LN_2.sqrt() / median))
}

/// Makes the third half spectrum the product of the first two, times a weight for each row and then each
/// column. It tells whether it could.
pub async fn multiply_without_pattern(
    [first, second, product]: &mut [DeviceArray<Complex32, Ix2>; 3],
    weights: &Buffer<f32>,
) -> Result<bool> {
    let (height, bins) = first.dim();
    if height.min(2 * bins) < MIN_SIDE {
        return Ok(false);
    }
    let ((a, first_gain), (b, second_gain)) = (measure(first).await?, measure(second).await?);
    let both = |a: Complex32, b: Complex32| (b * second_gain) * (a * first_gain).conj();
    let pattern = a.iter().zip(&b).map(|(&a, &b)| both(a, b).re).sum::<f32>() / a.len() as f32;
    if !pattern.is_finite() {
        return Ok(false);
    }
    if first.device().is_cpu() {
        let (first, second, weights) = (first.buffer.host(), second.buffer.host(), weights.host());
        let powers: Vec<f32> = (first, second)
            .into_par_iter()
            .map(|(a, b)| (a * first_gain).norm_sqr() + (b * second_gain).norm_sqr())
            .collect();
        product.buffer.host_mut().par_iter_mut().enumerate().for_each(|(index, value)| {
            let (row, column) = (index / bins, index % bins);
            let factor = weights[row] * weights[height + column];
            // Most bins are so high that they have no weight to speak of.
            let count = if factor > 1e-3 { NEIGHBOURS } else { 0 };
            let sum =
                (0..count).map(|which| powers[neighbour(row, column, which, height, bins)]).sum();
            let factor = factor * weight(row, column, height, sum);
            *value = (both(first[index], second[index]) - pattern) * factor;
        });
        return Ok(true);
    }
    on_gpu!(first.device.raw, |gpu| {
        let spectra =
            SpectraLaunch::new(first.buffer.arg(), second.buffer.arg(), first_gain, second_gain);
        // Bounds: the spectra have one shape, into which neighbours are wrapped or clamped, and there is a
        // weight for each row and column.
        launch!(
            gpu,
            (height * bins).div_ceil(THREADS),
            THREADS,
            multiply_scenes(
                spectra,
                weights.arg(),
                product.buffer.arg_out(),
                pattern,
                height,
                bins
            )
        )
    })?;
    Ok(true)
}
