//! Filters from their formulas.

mod kernel;
mod kernels;
mod options;

use cubelens_backends::{launch, on_gpu};
use ndarray::Ix3;
use rayon::prelude::*;

use kernel::{Formula, Shape};
pub use kernel::{GABOR_SIGMA, Kernel, MAX_RADIUS, Normalize};
pub use options::{KernelKind, KernelOptions};

use crate::kernel::THREADS;
use crate::{Device, DeviceArray, Error, Result};

/// Evaluates filters on the device, as `(filters, height, width)`.
///
/// Smaller ones are surrounded by zeros, placed so that convolving with them gives the same.
pub fn generate(device: &Device, filters: &[Kernel]) -> Result<DeviceArray<f32, Ix3>> {
    let formulas = filters.iter().map(Kernel::formula).collect::<Result<Vec<_>>>()?;
    let side = |of: fn(&Formula) -> usize| formulas.iter().map(of).max();
    let Some((height, width)) = side(|formula| formula.height).zip(side(|formula| formula.width))
    else {
        return Err(Error::Input("a bank needs at least one filter".into()));
    };
    let mut bank = DeviceArray::unwritten(device, Ix3(filters.len(), height, width))?;
    device.fill(&mut bank.buffer, 0)?;
    let corner = |formula: &Formula| {
        (height / 2 - formula.height / 2) * width + width / 2 - formula.width / 2
    };
    if device.is_cpu() {
        bank.buffer.host_mut().par_chunks_mut(height * width).zip(&formulas).for_each(
            |(taps, formula)| {
                let rows = taps[corner(formula)..].chunks_mut(width);
                for (taps, values) in rows.zip(evaluate(formula).chunks(formula.width)) {
                    taps.iter_mut().zip(values).for_each(|(tap, value)| *tap = *value as f32);
                }
            },
        );
        return Ok(bank);
    }
    let records = formulas
        .iter()
        .zip(0..)
        .map(|(formula, index)| kernels::record(formula, index * height * width + corner(formula)));
    let (numbers, counts): (Vec<_>, Vec<_>) = records.unzip();
    let numbers = device.table(&numbers)?;
    let counts = device.table(&counts)?;
    // Bounds: each record places its filter within that filter's page of the bank.
    on_gpu!(device.raw, |gpu| launch!(
        gpu,
        filters.len(),
        THREADS,
        kernels::generate(numbers.arg(), counts.arg(), bank.buffer.arg_mut(), filters.len(), width)
    ))?;
    Ok(bank)
}

/// The taps on the CPU, row by row.
fn evaluate(formula: &Formula) -> Vec<f64> {
    let (sine, cosine) = formula.theta.sin_cos();
    let taps = |value: &dyn Fn(f64, f64) -> f64| -> Vec<f64> {
        let offset = |at: usize, len: usize| at as f64 - ((len - 1) / 2) as f64;
        let tap = |index| {
            let x = offset(index % formula.width, formula.width);
            let y = offset(index / formula.width, formula.height);
            let is_cut = formula.is_round && 4.0 * (x * x + y * y) > (formula.width as f64).powi(2);
            if is_cut { 0.0 } else { value(x * cosine + y * sine, y * cosine - x * sine) }
        };
        (0..formula.height * formula.width).map(tap).collect()
    };
    let bell = |u: f64, v: f64, sigmas: [f64; 2]| {
        (-0.5 * ((u / sigmas[0]).powi(2) + (v / sigmas[1]).powi(2))).exp()
    };
    let sigmas = formula.sigmas;
    let mut values = match formula.shape {
        Shape::Wave { period, phase } => {
            taps(&|u, v| (std::f64::consts::TAU * u / period + phase).cos() * bell(u, v, sigmas))
        }
        Shape::Ridge => {
            taps(&|u, v| ((u / sigmas[0]).powi(2) - 1.0) / sigmas[0].powi(2) * bell(u, v, sigmas))
        }
        Shape::Bell => normalized(taps(&|u, v| bell(u, v, sigmas)), Normalize::Sum),
        Shape::Band => {
            let [inner, outer] = sigmas
                .map(|sigma| normalized(taps(&|u, v| bell(u, v, [sigma; 2])), Normalize::Sum));
            inner.iter().zip(outer).map(|(inner, outer)| inner - outer).collect()
        }
    };
    values = normalized(values, formula.normalize);
    values.iter().map(|value| value * formula.gain).collect()
}

fn normalized(values: Vec<f64>, normalize: Normalize) -> Vec<f64> {
    let sum: f64 = values.iter().sum();
    let mean = if normalize.removes_mean() { sum / values.len() as f64 } else { 0.0 };
    let divisor = match normalize {
        Normalize::Sum
            if sum.abs()
                > f64::from(kernel::LEAST_SUM)
                    * values.iter().map(|value| value.abs()).sum::<f64>() =>
        {
            sum
        }
        Normalize::Unit => values.iter().map(|value| (value - mean).powi(2)).sum::<f64>().sqrt(),
        _ => 1.0,
    };
    values.iter().map(|value| (value - mean) / if divisor == 0.0 { 1.0 } else { divisor }).collect()
}
