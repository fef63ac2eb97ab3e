//! The corrections of a whole scan.

use std::f64::consts::{PI, TAU};

use cubelens::Device;
use cubelens::io::{Field, Samples, Scan};
use cubelens::tomography::correct::RingOptions;
use cubelens::tomography::{
    Geometry, Options, Phantom, Pipeline, PipelineOptions, PixelSize, Preview,
};
use ndarray::{Array2, Array3, Axis, s};

use super::tomography::{phantom_scan, reconstruct};
use super::{Outcome, cpu, expect_close};
use crate::noise;

/// A scan in memory, over a half turn and without a flat.
pub fn scan_of(values: &Array3<f32>) -> Scan {
    Scan::from_samples("scan", Samples::F32(values.clone().into_dyn())).expect("it has three axes")
}

/// The corrected sinogram of one row.
pub async fn sinogram(
    device: &Device,
    scan: Scan,
    row: usize,
    options: PipelineOptions,
) -> Outcome<Array2<f32>> {
    let options = PipelineOptions { center: Some(1.0), ..options };
    let job = cubelens::Job::new(Default::default()).with_device(device);
    Ok(Preview::new(scan).sinogram_async(&job, row, &options).await?)
}

/// Adds a narrow stripe, a wide one, two dead columns and a flickering one.
pub fn spoil(scan: &mut Array3<f32>, size: f32) {
    let (angles, rows, columns) = scan.dim();
    let at = |hundredths: usize| columns * hundredths / 100;
    scan.slice_mut(s![.., .., at(25)]).map_inplace(|value| *value += size);
    scan.slice_mut(s![.., .., at(33)..at(38)]).map_inplace(|value| *value -= size);
    scan.slice_mut(s![.., .., at(60)..at(60) + 2]).fill(size);
    scan.slice_mut(s![.., .., at(72)]).scaled_add(10.0 * size, &noise((angles, rows), 7));
}

/// Checks the last row of a noisy scan with every kind of stripe.
pub async fn check_rings(
    device: &Device,
    (angles, rows, columns): (usize, usize, usize),
    seed: u64,
) -> Outcome {
    let mut values = phantom_scan(&Geometry::half_turn(columns, angles), rows)
        + noise((angles, rows, columns), seed) * 0.3;
    spoil(&mut values, 2.0);
    let options = PipelineOptions {
        remove_rings: Some(true),
        rings: RingOptions { ring_size: Some(5), ring_method: None },
        ..Default::default()
    };
    let expected = sinogram(&cpu().await?, scan_of(&values), rows - 1, options.clone()).await?;
    expect_close(&sinogram(device, scan_of(&values), rows - 1, options).await?, &expected, 1e-4)
}

/// The longer columns do not fit a cube, and are merged in global memory.
pub async fn rings_agree_with_the_cpu(device: &Device) -> Outcome {
    check_rings(device, (90, 2, 150), 1).await?;
    check_rings(device, (4100, 1, 12), 2).await
}

/// The last row and column fill no bin.
pub async fn bins_average_the_light(device: &Device) -> Outcome {
    let light = noise((4, 7, 10), 1) * 0.4 + 0.5;
    let mean = |angle, x: usize| {
        light.slice(s![angle, 3..6, 3 * x..3 * x + 3]).mapv(f64::from).sum() / 9.0
    };
    let mut scan = scan_of(&light);
    let options = PipelineOptions { bin: 3, ..Default::default() };
    let plain = sinogram(device, scan.clone(), 4, options.clone()).await?;
    expect_close(&plain, &Array2::from_shape_fn((4, 3), |(angle, x)| mean(angle, x)), 1e-6)?;
    scan.flat = Some(Field::Constant(1.0));
    let integrals = sinogram(device, scan, 4, options).await?;
    expect_close(
        &integrals,
        &Array2::from_shape_fn((4, 3), |(angle, x)| -mean(angle, x).ln()),
        1e-6,
    )
}

/// Away from the edges, a wave loses just what Paganin's formula says.
pub async fn phase_retrieval_damps_a_wave(device: &Device) -> Outcome {
    let wave = |y: usize, x: usize| (TAU * (y as f64 / 16.0 + x as f64 / 10.0)).cos();
    let mut scan =
        scan_of(&Array3::from_shape_fn((2, 60, 80), |(_, y, x)| (0.6 + 0.3 * wave(y, x)) as f32));
    scan.flat = Some(Field::Constant(1.0));
    let options = PipelineOptions {
        plan: Options { pixel_size: Some(PixelSize::Micrometres(2.0)), ..Default::default() },
        paganin: Some(100.0),
        energy: Some(20.0),
        distance: Some(20.0),
        ..Default::default()
    };
    let squared = (1.0 / 256.0 + 1.0 / 100.0) / 4e-12;
    let gain = 1.0 / (1.0 + PI * (1.239_842e-9 / 20.0) * 0.02 * 100.0 * squared);
    let expected =
        Array2::from_shape_fn((2, 40), |(_, x)| -(0.6 + 0.3 * gain * wave(31, x + 20)).ln());
    expect_close(&sinogram(device, scan, 31, options).await?.slice(s![.., 20..60]), &expected, 1e-4)
}

/// A detector that sees either side of the axis gives the slice that a wide one does.
pub async fn half_acquisition_equals_a_wide_detector(device: &Device) -> Outcome {
    let degrees: Vec<f64> = (0..=240).map(|step| 1.5 * f64::from(step)).collect();
    let wide = Geometry::from_degrees(54, degrees.clone()).with_center(26.5);
    let whole = Phantom::shepp_logan(25.0).sinogram(&wide).insert_axis(Axis(1));
    let expected = reconstruct(device, &wide, Options::default(), whole.view()).await?;
    for (seen, center) in [(19..54, 7.5), (0..35, 26.5)] {
        let mut scan = scan_of(&whole.slice(s![.., .., seen]).to_owned());
        scan.degrees = Some(degrees.clone());
        let options = PipelineOptions {
            center: Some(center),
            half_acquisition: Some(true),
            ..Default::default()
        };
        expect_close(
            &Pipeline::new_async(device, scan, options).await?.volume_async().await?,
            &expected,
            1e-4,
        )?;
    }
    Ok(())
}
