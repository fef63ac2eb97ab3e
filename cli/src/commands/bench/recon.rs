//! The time of one slice, in a batch that is on the device already.

use anyhow::{Result, ensure};
use cubelens::Device;
use cubelens::tomography::{Geometry, Method, Options, Phantom, Plan, Projector};
use ndarray::{Array3, Axis};

use super::median;
use crate::commands::phantom::psnr;

/// Each method passes this from 512 columns up; an error of half a pixel or of 2% does not.
const LEAST_PSNR: f64 = 37.0;

/// A lone slice is the CPU's worst case, since two would share its transforms.
fn rows_for(device: &Device) -> usize {
    if device.info().is_hardware_gpu() { 32 } else { 1 }
}

fn gain(row: usize) -> f32 {
    1.0 + row as f32 / 8.0
}

pub fn project(device: &Device, side: usize) -> Result<f64> {
    let rows = rows_for(device);
    let geometry = Geometry::half_turn(side, side);
    let phantom = Phantom::shepp_logan(side as f64 / 2.0);
    let slice = phantom.slice(side);
    let volume = device.upload(
        Array3::from_shape_fn((rows, side, side), |(row, y, x)| gain(row) * slice[(y, x)]).view(),
    )?;
    let mut projector = Projector::new(device, &geometry)?;
    let mut scan = projector.forward(&volume)?;
    let mut smeared = projector.adjoint(&scan)?;

    let exact = phantom.sinogram(&geometry).mapv(f64::from);
    for (row, sinogram) in scan.download()?.axis_iter(Axis(1)).enumerate() {
        let misses = sinogram.mapv(|value| f64::from(value / gain(row))) - &exact;
        let error = (misses.pow2().sum() / exact.pow2().sum()).sqrt();
        ensure!(error < 0.005, "the projections of slice {row} are {error:.1e} off the phantom's");
    }
    let ratio = scan.dot(&scan)? / volume.dot(&smeared)?;
    ensure!(
        (ratio - 1.0).abs() < 1e-4,
        "back-projection is not the transpose: their products' ratio is {ratio}"
    );
    let both = || {
        projector
            .forward_into(&volume, &mut scan)
            .and_then(|()| projector.adjoint_into(&scan, &mut smeared))
    };
    Ok(median(device, both)? / rows as f64)
}

pub fn time(device: &Device, side: usize, method: Method) -> Result<f64> {
    let rows = rows_for(device);
    let geometry = Geometry::half_turn(side, side);
    let phantom = Phantom::shepp_logan(side as f64 / 2.0);
    let sinogram = phantom.sinogram(&geometry);
    let truth = phantom.slice(side);
    let scan = Array3::from_shape_fn((side, rows, side), |(angle, row, column)| {
        gain(row) * sinogram[(angle, column)]
    });

    let options = Options { method, ..Default::default() };
    let options = if method == Method::Tv {
        Options { iterations: Some(20), weight: Some(0.002), ..options }
    } else {
        options
    };
    let mut plan = Plan::new(device, &geometry, options)?;
    let projections = device.upload(scan.view())?;
    let mut slices = plan.run(&projections)?;
    for (row, slice) in slices.download()?.outer_iter().enumerate() {
        let quality = psnr((&slice / gain(row)).view(), truth.view());
        ensure!(quality > LEAST_PSNR, "slice {row} is wrong: {quality:.1} dB against the phantom");
    }
    Ok(median(device, || plan.run_into(&projections, &mut slices))? / rows as f64)
}
