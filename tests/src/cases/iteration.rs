//! Projection, its adjoint, and the iterative methods.

use std::f64::consts::TAU;

use cubelens::Device;
use cubelens::tomography::{Geometry, Method, Options, Projector};
use ndarray::{Array3, ArrayRef3, s};

use super::tomography::{BACKEND_ERROR, GRIDDING_ERROR, reconstruct};
use super::{Outcome, cpu, expect_close};
use crate::noise;
use crate::reference::tomography::picture;

/// The x, y and σ of Gaussian spots, in sides of a slice.
const SPOTS: [[f64; 3]; 2] = [[0.12, -0.08, 0.07], [-0.15, 0.1, 0.05]];

/// A volume of those spots, stronger from row to row, and its exact line integrals.
pub fn spots(geometry: &Geometry, rows: usize) -> (Array3<f32>, Array3<f32>) {
    let side = geometry.columns();
    let spots = SPOTS.map(|spot| spot.map(|length| length * side as f64));
    let bell = |square: f64, sigma: f64| (-square / (2.0 * sigma * sigma)).exp();
    let slice = picture(side, |x, y| {
        spots.iter().map(|[a, b, sigma]| bell((x - a).powi(2) + (y - b).powi(2), *sigma)).sum()
    });
    let integral = |angle: f64, column: usize| -> f64 {
        let across = |[a, b, sigma]: &[f64; 3]| {
            let miss = column as f64 - geometry.center() - a * angle.cos() - b * angle.sin();
            sigma * TAU.sqrt() * bell(miss * miss, *sigma)
        };
        spots.iter().map(across).sum()
    };
    let angles = geometry.radians();
    (
        Array3::from_shape_fn((rows, side, side), |(row, y, x)| {
            (slice[(y, x)] * (row + 1) as f64) as f32
        }),
        Array3::from_shape_fn((angles.len(), rows, side), |(view, row, column)| {
            (integral(angles[view], column) * (row + 1) as f64) as f32
        }),
    )
}

/// The spots' line integrals, and ⟨Ax, y⟩ = ⟨x, Aᵀy⟩ for noise.
pub async fn check_projector(
    device: &Device,
    geometry: &Geometry,
    rows: usize,
    seed: u64,
) -> Outcome {
    let mut projector = Projector::new(device, geometry)?;
    let (volume, integrals) = spots(geometry, rows);
    let projected = projector.forward(&device.upload(volume.view())?)?.download_async().await?;
    expect_close(&projected, &integrals, GRIDDING_ERROR)?;

    let x = noise(volume.dim(), seed);
    let forward = projector.forward(&device.upload(x.view())?)?.download_async().await?;
    // A part of Ax keeps the product from vanishing by chance.
    let y = noise(integrals.dim(), !seed) + 0.1 * &forward;
    let adjoint = projector.adjoint(&device.upload(y.view())?)?.download_async().await?;
    let dot = |a: &ArrayRef3<f32>, b: &ArrayRef3<f32>| -> f64 {
        a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
    };
    match (dot(&forward, &y) / dot(&x, &adjoint) - 1.0).abs() {
        error if error < 1e-5 => Ok(()),
        error => Err(format!("the adjoint is {error:e} off").into()),
    }
}

/// At uneven angles from both sides, for one pair and for several.
pub async fn the_projector_integrates_and_has_its_adjoint(device: &Device) -> Outcome {
    let angles = (0..50).map(|step| 7.3 * f64::from(step) - 50.0 + f64::from(step % 3));
    let geometry = Geometry::from_degrees(54, angles).with_center(25.7);
    check_projector(device, &geometry, 1, 1).await?;
    check_projector(device, &geometry, 9, 2).await
}

/// From twelve views, where back-projection is mostly streaks. An empty row stays empty, and the unit of
/// the values does not matter.
pub async fn iteration_finds_the_spots(device: &Device) -> Outcome {
    let geometry = Geometry::half_turn(54, 12).with_center(25.7);
    let (mut volume, mut scan) = spots(&geometry, 3);
    volume.slice_mut(s![2, .., ..]).fill(0.0);
    scan.slice_mut(s![.., 2, ..]).fill(0.0);
    let direct = reconstruct(device, &geometry, Options::default(), scan.view()).await?;
    let streaks = crate::distance(&direct, &volume);
    let by =
        |method, iterations| Options { method, iterations: Some(iterations), ..Default::default() };
    // From its sixth step until it has converged, CGLS magnifies rounding here, up to a thousandfold.
    for options in [
        by(Method::Sirt, 30),
        by(Method::Cgls, 4),
        Options { weight: Some(1e-3), ..by(Method::Tv, 15) },
    ] {
        let slices = reconstruct(device, &geometry, options.clone(), scan.view()).await?;
        expect_close(&slices, &volume, streaks)?;
        let expected = reconstruct(&cpu().await?, &geometry, options.clone(), scan.view()).await?;
        expect_close(&slices, &expected, BACKEND_ERROR)?;
        for unit in [1e-22f32, 1e18] {
            let mut options = options.clone();
            options.weight = options.weight.map(|weight| weight * f64::from(unit));
            let scaled = reconstruct(device, &geometry, options, (unit * &scan).view()).await?;
            expect_close(&(scaled / unit), &slices, BACKEND_ERROR)?;
        }
    }
    Ok(())
}
