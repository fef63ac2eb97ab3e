//! Reconstruction and correction.

use cubelens::tomography::correct::Correction;
use cubelens::tomography::{Filter, Geometry, Method, Options, Phantom, Plan};
use cubelens::{Device, Sample};
use ndarray::{Array2, Array3, ArrayView3, Axis, s};

use super::{Outcome, cpu, expect_close};
use crate::{noise, reference};

/// What is left of the kernel's aliasing at a width of 4 on a grid 1.5 times finer.
pub const GRIDDING_ERROR: f64 = 2e-3;
/// Positions in the plane are f32, so backends differ by about 1e-7 times its side.
pub const BACKEND_ERROR: f64 = 3e-4;

/// Uploads, reconstructs and downloads.
pub async fn reconstruct(
    device: &Device,
    geometry: &Geometry,
    options: Options,
    scan: ArrayView3<'_, f32>,
) -> Outcome<Array3<f32>> {
    let mut plan = Plan::new(device, geometry, options)?;
    Ok(plan.run(&device.upload(scan)?)?.download_async().await?)
}

/// A scan whose rows see phantoms of different sizes.
pub fn phantom_scan(geometry: &Geometry, rows: usize) -> Array3<f32> {
    let mut scan = Array3::zeros((geometry.radians().len(), rows, geometry.columns()));
    for (row, mut sinogram) in scan.axis_iter_mut(Axis(1)).enumerate() {
        let radius = geometry.columns() as f64 * (0.45 - 0.03 * (row % 7) as f64);
        sinogram.assign(&Phantom::shepp_logan(radius).sinogram(geometry));
    }
    scan
}

/// One, two and five pairs, since each takes its own variant of the gather. Only at the first width
/// are the filter and the spectra one kernel.
pub async fn gridding_equals_the_explicit_sum(device: &Device) -> Outcome {
    let angles = (0..70).map(|step| 2.9 * f64::from(step) - 50.0 + f64::from(step % 3));
    for (columns, rows) in [(54, 1), (54, 4), (54, 9), (50, 1)] {
        let geometry = Geometry::from_degrees(columns, angles.clone()).with_center(25.7);
        let scan = phantom_scan(&geometry, rows);
        let volume = reconstruct(device, &geometry, Options::default(), scan.view()).await?;
        for row in [0, rows - 1] {
            let sinogram = scan.slice(s![.., row, ..]);
            let expected =
                reference::tomography::back_projection(sinogram, &geometry, Filter::Ramp);
            expect_close(&volume.slice(s![row, .., ..]), &expected, GRIDDING_ERROR)?;
        }
    }
    Ok(())
}

/// The difference is that of the weight table, which is read with linear interpolation.
pub async fn sinc_equals_its_definition(device: &Device) -> Outcome {
    let geometry = Geometry::half_turn(24, 40).with_center(12.2);
    let scan = phantom_scan(&geometry, 3);
    let options = Options { method: Method::Sinc, ..Default::default() };
    let volume = reconstruct(device, &geometry, options, scan.view()).await?;
    for row in 0..3 {
        let expected =
            reference::tomography::sinc_inversion(scan.slice(s![.., row, ..]), geometry.center());
        expect_close(&volume.slice(s![row, .., ..]), &expected, 2e-5)?;
    }
    Ok(())
}

/// At WebGPU's default limits, these rows and columns take several passes each.
pub async fn long_rows_agree_with_the_cpu(device: &Device) -> Outcome {
    let geometry = Geometry::half_turn(2000, 6).with_center(1010.4);
    let scan = noise((6, 2, 2000), 1);
    let options = Options { roi: Some([900, 1000, 300, 20]), ..Default::default() };
    let expected = reconstruct(&cpu().await?, &geometry, options.clone(), scan.view()).await?;
    let actual = reconstruct(device, &geometry, options, scan.view()).await?;
    expect_close(&actual, &expected, BACKEND_ERROR)
}

/// Each sample type, with a dead pixel inside a row and a pixel without beam at the end of one.
pub async fn counts_become_line_integrals(device: &Device) -> Outcome {
    async fn check<T: Sample + From<u8>>(device: &Device) -> Outcome {
        let mut counts = noise((5, 3, 7), 2).mapv(|value| (130.0 + 100.0 * value) as u8);
        counts[(4, 1, 3)] = 9;
        let (mut flat, dark) = (noise((3, 7), 3) * 5.0 + 245.0, Array2::from_elem((3, 7), 9.0));
        flat[(2, 6)] = 9.0;
        let mut expected = Array3::from_shape_fn(counts.dim(), |at| {
            -((f64::from(counts[at]) - 9.0) / (f64::from(flat[(at.1, at.2)]) - 9.0)).ln()
        });
        expected[(4, 1, 3)] = (expected[(4, 1, 2)] + expected[(4, 1, 4)]) / 2.0;
        for angle in 0..5 {
            expected[(angle, 2, 6)] = expected[(angle, 2, 5)];
        }

        let mut correction = Correction::new(device)?;
        let mut integrals = device.zeros((5, 3, 7))?;
        let raw = device.upload(counts.mapv(T::from).view())?;
        let (flat, dark) = (device.upload(flat.view())?, device.upload(dark.view())?);
        correction.normalize_into(&raw, &flat, &dark, &mut integrals)?;
        expect_close(&integrals.download_async().await?, &expected, 1e-6)?;
        correction.repair_into(&raw, &mut integrals)?;
        expect_close(&integrals.download_async().await?, &counts.mapv(f32::from), 1e-9)?;
        let light = correction.transmission(&raw, &flat, &dark)?;
        expect_close(
            &light.download_async().await?,
            &expected.mapv(|integral| (-integral).exp()),
            1e-6,
        )?;
        expect_close(&correction.minus_log(&light)?.download_async().await?, &expected, 1e-6)?;
        match correction.repaired_async().await? {
            12 => Ok(()),
            other => Err(format!("{other} pixels were repaired, not 12").into()),
        }
    }
    check::<u8>(device).await?;
    check::<u16>(device).await?;
    check::<f32>(device).await
}
