//! Cone beam and laminography.

use cubelens::Device;
use cubelens::tomography::{BackProjection, Geometry, Options, Projector};
use ndarray::{Array3, ArrayView3, s};

use super::tomography::BACKEND_ERROR;
use super::{Outcome, cpu, expect_close};
use crate::noise;
use crate::reference::beams::{Blob, Setup};

/// A place on the detector is an f32, and off by about 1e-6 here, which noise feels in full.
const ROUNDING: f64 = 2e-5;
/// Linear interpolation adds a variance of 1/6 along two axes, which is a few hundredths of a blob's.
pub const INTERPOLATION_ERROR: f64 = 0.03;

/// Blobs of different sizes, on all sides of the axis of a volume of 36 slices.
pub const BLOBS: [Blob; 3] =
    [[7.0, -3.0, 17.0, 2.5], [-6.0, 5.0, 20.0, 3.0], [-1.0, -8.0, 14.0, 2.5]];

/// A detector of 36 × 48, off its middle both ways.
pub fn setup(degrees: impl IntoIterator<Item = f64>, distance: Option<f64>, lamino: f64) -> Setup {
    let plane = Geometry::from_degrees(48, degrees).with_center(24.3);
    Setup { plane, rows: 36, center_row: 16.8, distance, degrees: lamino }
}

/// Even steps round a circle.
pub fn turn(views: usize) -> impl Iterator<Item = f64> {
    (0..views).map(move |view| 7.0 + 360.0 * view as f64 / views as f64)
}

/// Uploads, reconstructs and downloads.
pub async fn back_project(
    device: &Device,
    geometry: &Geometry,
    options: Options,
    scan: ArrayView3<'_, f32>,
) -> Outcome<Array3<f32>> {
    let mut plan = BackProjection::new(device, geometry, options)?;
    Ok(plan.run(&device.upload(scan)?)?.download_async().await?)
}

/// Checks the sums of noise in the middle of a detector of 48 columns, for the voxels that stay on it.
pub async fn check_sums(device: &Device, setup: &Setup, seed: u64) -> Outcome {
    let mut scan = Array3::zeros(setup.geometry().scan_shape());
    let (views, rows, _) = scan.dim();
    scan.slice_mut(s![.., .., 4..44]).assign(&noise((views, rows, 40), seed));
    let volume = back_project(
        device,
        &setup.geometry(),
        Options { roi: Some([15, 15, 18, 18]), ..Default::default() },
        scan.view(),
    )
    .await?;
    expect_close(&volume, &setup.back_projection(scan.view(), 18), ROUNDING)
}

/// For each depth of the kernel, and for more views than one launch takes.
pub async fn back_projection_equals_the_explicit_sum(device: &Device) -> Outcome {
    check_sums(device, &setup(turn(70), Some(60.0), 0.0), 1).await?;
    check_sums(device, &Setup { rows: 11, ..setup(turn(9), None, -35.0) }, 2).await?;
    check_sums(device, &Setup { rows: 1, center_row: 0.0, ..setup(turn(20), Some(45.0), 0.0) }, 3)
        .await
}

/// Near its source, a tile projects to more than shared memory holds.
pub async fn a_wide_cone_agrees_with_the_cpu(device: &Device) -> Outcome {
    let setup = setup(turn(12), Some(35.0), 0.0);
    let (geometry, scan) = (setup.geometry(), setup.scan(&BLOBS));
    let expected = back_project(&cpu().await?, &geometry, Options::default(), scan.view()).await?;
    let volume = back_project(device, &geometry, Options::default(), scan.view()).await?;
    expect_close(&volume, &expected, BACKEND_ERROR)
}

/// At 55°, laminography's rays follow the axis more closely than the slices.
pub async fn rays_integrate_the_blobs(device: &Device) -> Outcome {
    for (distance, degrees) in [(Some(50.0), 0.0), (None, -20.0), (None, 55.0)] {
        let setup = setup(turn(7), distance, degrees);
        let volume = device.upload(setup.volume(&BLOBS, 48).view())?;
        let scan = Projector::new(device, &setup.geometry())?.forward(&volume)?;
        expect_close(&scan.download_async().await?, &setup.scan(&BLOBS), INTERPOLATION_ERROR)?;
    }
    Ok(())
}
