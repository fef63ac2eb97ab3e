//! The time of one slice, in a batch that is on the device already.

use anyhow::{Result, ensure};
use cubelens::Device;
use cubelens::tomography::{Geometry, Method, Options, Phantom, Plan};
use ndarray::Array3;

use super::median;
use crate::commands::phantom::psnr;

/// Both methods pass this from 512 columns up; an error of half a pixel or of 2% does not.
const LEAST_PSNR: f64 = 37.0;

pub fn time(device: &Device, side: usize, method: Method) -> Result<f64> {
    // A lone slice is the CPU's worst case, since two would share its transforms.
    let rows = if device.info().is_hardware_gpu() { 32 } else { 1 };
    let geometry = Geometry::half_turn(side, side);
    let phantom = Phantom::shepp_logan(side as f64 / 2.0);
    let sinogram = phantom.sinogram(&geometry);
    let truth = phantom.slice(side);
    let gain = |row: usize| 1.0 + row as f32 / 8.0;
    let scan = Array3::from_shape_fn((side, rows, side), |(angle, row, column)| {
        gain(row) * sinogram[(angle, column)]
    });

    let mut plan = Plan::new(device, &geometry, Options::default().method(method))?;
    let projections = device.upload(scan.view())?;
    let mut slices = plan.run(&projections)?;
    for (row, slice) in slices.download()?.outer_iter().enumerate() {
        let quality = psnr((&slice / gain(row)).view(), truth.view());
        ensure!(quality > LEAST_PSNR, "slice {row} is wrong: {quality:.1} dB against the phantom");
    }
    Ok(median(device, || plan.run_into(&projections, &mut slices))? / rows as f64)
}
