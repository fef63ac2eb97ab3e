//! A raw half acquisition, and its way through the steps. None of this needs the feature `io`.

use cubelens::ndarray::{Array2, Array3};
use cubelens::tomography::align::Projections;
use cubelens::tomography::correct::{
    Binning, Correction, HalfAcquisition, RingOptions, RingRemoval,
};
use cubelens::tomography::{CenterOptions, Geometry, Options, Phantom, PixelSize, Plan};
use cubelens::{Device, Result};

pub const BIN: usize = 2;
/// The size of the detector's pixels, in micrometres.
pub const PIXEL_SIZE: f64 = 2.0;

/// What a beamline records.
pub struct RawScan {
    pub counts: Array3<u16>,
    pub flat: Array2<f32>,
    pub dark: Array2<f32>,
    pub degrees: Vec<f64>,
}

/// A head that is wider than the detector, which has a dead pixel and a column that has drifted.
pub fn record() -> RawScan {
    let degrees = Vec::from_iter((0..360).map(f64::from));
    let geometry = Geometry::from_degrees(128, degrees.clone()).with_center(30.25);
    let sinogram = Phantom::shepp_logan(90.0).sinogram(&geometry);
    let dark = Array2::from_elem((8, 128), 100.0);
    let flat = Array2::from_shape_fn((8, 128), |(y, x)| 30_000.0 + 20.0 * (x + y) as f32);
    let mut counts = Array3::from_shape_fn((360, 8, 128), |(angle, y, x)| {
        let light = (-0.02 * sinogram[(angle, x)]).exp() * if x == 70 { 1.02 } else { 1.0 };
        (dark[(y, x)] + (flat[(y, x)] - dark[(y, x)]) * light) as u16
    });
    counts[(5, 3, 40)] = 0;
    RawScan { counts, flat, dark, degrees }
}

/// Gives the centre, and the volume in cm⁻¹.
pub fn reconstruct(device: &Device, scan: &RawScan) -> Result<(f64, Array3<f32>)> {
    let geometry = Geometry::from_degrees(scan.flat.ncols(), scan.degrees.clone());
    let on_host = Projections::of_counts(scan.counts.view(), scan.flat.view(), scan.dark.view())?;
    let center = on_host.find_center(&geometry, CenterOptions::default())?.column;
    let geometry = geometry.with_center(center);

    let flat = device.upload(scan.flat.view())?;
    let dark = device.upload(scan.dark.view())?;
    let mut integrals = device.zeros(scan.counts.dim())?;
    Correction::new(device)?.normalize_into(
        &device.upload(scan.counts.view())?,
        &flat,
        &dark,
        &mut integrals,
    )?;

    let binning = Binning::new(device, BIN)?.average_light(true);
    let mut integrals = binning.run(&integrals)?;
    let geometry = binning.geometry(&geometry);

    RingRemoval::new(device, &geometry, RingOptions::default())?.run_in_place(&mut integrals)?;

    let half_acquisition = HalfAcquisition::new(device, &geometry)?;
    let integrals = half_acquisition.run(&integrals)?;

    let options = Options {
        pixel_size: Some(PixelSize::Micrometres(PIXEL_SIZE * BIN as f64)),
        ..Default::default()
    };
    let slices = Plan::new(device, half_acquisition.geometry(), options)?.run(&integrals)?;
    Ok((center, slices.download()?))
}
