//! A bank of 32 filters on a picture that is on the device already.

use anyhow::{Result, ensure};
use cubelens::Device;
use cubelens::filter::{Method, Options, Plan};
use ndarray::{Array2, Array3, Axis};

use super::{median, noise, probes, reflect};

const SIDE: usize = 2048;
const FILTERS: usize = 32;

pub fn time(device: &Device, size: usize, method: Method) -> Result<f64> {
    let values = Array2::from_shape_fn((SIDE, SIDE), |(y, x)| noise(y * SIDE + x));
    let taps = Array3::from_shape_fn((FILTERS, size, size), |(filter, y, x)| {
        noise(7 * ((filter * size + y) * size + x))
    });
    let mut plan = Plan::new(
        device,
        (SIDE, SIDE),
        device.upload(taps.view())?,
        Options { method, ..Default::default() },
    )?;
    let picture = device.upload(values.view())?;
    let mut output = plan.run(&picture)?;
    let responses = output.download()?;
    for probe @ [filter, y, x] in probes([FILTERS, SIDE, SIDE], 300) {
        let source = |at: usize, tap: usize| reflect((at + size / 2) as isize - tap as isize, SIDE);
        let term = |((row, column), tap): (_, &f32)| {
            f64::from(*tap) * f64::from(values[(source(y, row), source(x, column))])
        };
        let error = taps.index_axis(Axis(0), filter).indexed_iter().map(term).sum::<f64>()
            - f64::from(responses[probe]);
        ensure!(error.abs() < 1e-6 * size as f64, "pixel {probe:?} is wrong by {error:e}");
    }
    median(device, || plan.run_into(&picture, &mut output))
}
