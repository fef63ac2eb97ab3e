//! Blurs of pictures that are on the device already.

use std::f64::consts::PI;

use anyhow::{Result, ensure};
use cubelens::blur::{Method, Options, Plan};
use cubelens::fft::Filter;
use cubelens::separable;
use cubelens::{Device, DeviceArray};
use ndarray::{Array3, Ix3};

use super::{median, noise, probes, reflect};

const SIDE: usize = 4096;

fn pictures(pages: usize) -> Array3<f32> {
    Array3::from_shape_fn((pages, SIDE, SIDE), |(page, y, x)| noise((page * SIDE + y) * SIDE + x))
}

/// Checks against the sum over `taps` along both axes, where `source` continues the picture.
fn check(
    output: &DeviceArray<f32, Ix3>,
    input: &Array3<f32>,
    taps: &[f64],
    source: fn(isize) -> usize,
) -> Result<()> {
    let output = output.download()?;
    for probe @ [page, y, x] in probes(input.dim().into(), 200) {
        let near = |at: usize| {
            let first = at as isize - taps.len() as isize / 2;
            taps.iter().zip(first..).map(|(tap, position)| (tap, source(position)))
        };
        let row = |row| {
            near(x).map(|(tap, column)| tap * f64::from(input[(page, row, column)])).sum::<f64>()
        };
        let error = near(y).map(|(tap, at)| tap * row(at)).sum::<f64>() - f64::from(output[probe]);
        ensure!(error.abs() < 1e-6, "pixel {probe:?} is wrong by {error:e}");
    }
    Ok(())
}

/// The gain is that of the taps ¼ ½ ¼, but the filter knows it only as a table.
pub fn periodic(device: &Device) -> Result<f64> {
    let mut filter =
        Filter::from_fn(device, (SIDE, SIDE), |y, x| ((PI * y).cos() * (PI * x).cos()).powi(2))?;
    let values = pictures(3);
    let input = device.upload(values.view())?;
    let mut output = filter.run(&input)?;
    check(&output, &values, &[0.25, 0.5, 0.25], |position| {
        position.rem_euclid(SIDE as isize) as usize
    })?;
    median(device, || filter.run_into(&input, &mut output))
}

pub fn gaussian(device: &Device, sigma: f64, method: Method) -> Result<f64> {
    let mut plan = Plan::new(
        device,
        (SIDE, SIDE),
        Options {
            convolution: separable::Options { method, ..Default::default() },
            ..Options::gaussian(sigma)
        },
    )?;
    let values = pictures(1);
    let input = device.upload(values.view())?;
    let mut output = plan.run(&input)?;
    let radius = (4.0 * sigma + 0.5) as i32;
    let raw: Vec<f64> = (-radius..=radius)
        .map(|offset| (-0.5 * (f64::from(offset) / sigma).powi(2)).exp())
        .collect();
    let taps: Vec<f64> = raw.iter().map(|tap| tap / raw.iter().sum::<f64>()).collect();
    check(&output, &values, &taps, |position| reflect(position, SIDE))?;
    median(device, || plan.run_into(&input, &mut output))
}
