//! Transforms and complex products of arrays that are on the device already.

use std::f64::consts::TAU;

use anyhow::{Result, ensure};
use cubelens::complex::Operation;
use cubelens::fft::{Options, Plan};
use cubelens::{Complex32, Device, DeviceArray};
use ndarray::{Array3, Ix3, s};
use num_complex::Complex64;

use super::{median, noise, probes};

const POINTS: usize = 1 << 26;

/// The same noise on the device and on the host.
fn input(
    device: &Device,
    shape: [usize; 3],
    seed: usize,
) -> Result<(DeviceArray<Complex32, Ix3>, Array3<Complex32>)> {
    let mut array = device.zeros(shape)?;
    let values = (seed..seed + array.len())
        .map(|index| Complex32::new(noise(2 * index), noise(2 * index + 1)));
    let values = Array3::from_shape_vec(shape, values.collect())?;
    array.write(values.view())?;
    Ok((array, values))
}

fn widen(value: &Complex32) -> Complex64 {
    Complex64::new(value.re.into(), value.im.into())
}

pub fn rows(device: &Device, length: usize) -> Result<f64> {
    transform(device, [POINTS / length, 1, length], 1)
}

/// For one dimension, the middle axis has length one.
pub fn transform(device: &Device, shape: [usize; 3], dims: usize) -> Result<f64> {
    let mut plan = Plan::new(device, &shape, Options { dims: Some(dims) })?;
    let (array, values) = input(device, shape, 0)?;
    let mut output = plan.run(&array)?;
    let bins = output.download()?;
    let wave = |bin: usize, len: usize| -> Vec<_> {
        (0..len).map(|at| Complex64::cis(-TAU * (at * bin % len) as f64 / len as f64)).collect()
    };
    for probe @ [batch, y, x] in probes(shape, 12) {
        let (down, across) = (wave(y, shape[1]), wave(x, shape[2]));
        let terms = values.slice(s![batch, .., ..]);
        let sum: Complex64 =
            terms.indexed_iter().map(|(at, point)| widen(point) * down[at.0] * across[at.1]).sum();
        let error = (widen(&bins[probe]) - sum).norm() / (terms.len() as f64).sqrt();
        ensure!(error < 2e-6, "bin {probe:?} is wrong by {error:e}");
    }
    median(device, || plan.run_into(&array, &mut output))
}

pub fn multiply(device: &Device) -> Result<f64> {
    let (a, first) = input(device, [1, 1, POINTS], 0)?;
    let (b, second) = input(device, [1, 1, POINTS], POINTS)?;
    let mut output = Operation::Mul(&b).run(&a)?;
    let products = output.download()?;
    let mut errors =
        products.iter().zip(&first).zip(&second).map(|((product, a), b)| product - a * b);
    ensure!(errors.all(|error| error.l1_norm() < 1e-6), "a product is wrong");
    median(device, || Operation::Mul(&b).run_into(&a, &mut output))
}
