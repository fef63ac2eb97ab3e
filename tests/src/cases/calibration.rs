//! The steps that apply a calibration, and the alignment that finds one.

use cubelens::Device;
use cubelens::io::Scan;
use cubelens::tomography::correct::{BeamHardening, TiltCorrection};
use cubelens::tomography::{Pipeline, PipelineOptions};
use ndarray::Array2;

use super::{Outcome, expect_close};
use crate::noise;
use crate::reference::trajectories::{Blob, Scene, circle};

/// A sample with no symmetry, within 11 voxels of the axis.
pub const GRAINS: [Blob; 5] = [
    [5.0, -3.0, 1.0, 1.8],
    [-6.0, 4.0, -3.0, 1.6],
    [0.0, 7.0, 3.0, 1.5],
    [-3.0, -6.0, 2.0, 1.7],
    [2.0, 1.0, -2.0, 2.0],
];

/// The scene with each detector moved, so that its frame has to be moved by these rows and columns.
pub fn shaken(scene: &Scene, shifts: &[[f64; 2]]) -> Scene {
    let mut scene = scene.clone();
    for (vector, [dy, dx]) in scene.vectors.iter_mut().zip(shifts) {
        (3..6).for_each(|part| vector[part] += dx * vector[part + 3] + dy * vector[part + 6]);
    }
    scene
}

/// Shifts of up to so many pixels, for even steps round a turn. They move neither the axis nor the whole sample.
pub fn jitter(views: usize, pixels: f64, seed: u64) -> Vec<[f64; 2]> {
    let chances = noise((views, 2), seed).mapv(f64::from) * pixels;
    without_common(&Vec::from_iter(chances.outer_iter().map(|it| [it[0], it[1]])))
}

fn without_common(shifts: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let (count, mut left) = (shifts.len() as f64, shifts.to_vec());
    let angle = |view: usize| std::f64::consts::TAU * view as f64 / count;
    let waves: [(usize, &dyn Fn(usize) -> f64); 4] = [
        (0, &|_| 1.0),
        (1, &|_| 1.0),
        (1, &|view| 2f64.sqrt() * angle(view).cos()),
        (1, &|view| 2f64.sqrt() * angle(view).sin()),
    ];
    for (axis, wave) in waves {
        let size = shifts.iter().zip(0..).map(|(it, view)| it[axis] * wave(view)).sum::<f64>();
        left.iter_mut().zip(0..).for_each(|(it, view)| it[axis] -= size / count * wave(view));
    }
    left
}

/// The root mean square of what two lists of shifts differ in, other than a move of the axis or the sample.
pub fn misfit(found: &[[f64; 2]], expected: &[[f64; 2]]) -> f64 {
    let gaps = Vec::from_iter(found.iter().zip(expected).map(|(a, b)| [a[0] - b[0], a[1] - b[1]]));
    let squares = without_common(&gaps).as_flattened().iter().map(|it| it * it).sum::<f64>();
    (squares / gaps.len() as f64).sqrt()
}

/// A scan of line integrals, in even steps round a turn.
pub fn full_turn(scene: &Scene, blobs: &[Blob]) -> Outcome<Scan> {
    let (mut scan, count) = (Scan::from_samples("scan", scene.scan(blobs))?, scene.vectors.len());
    scan.degrees = Some((0..count).map(|view| 360.0 * view as f64 / count as f64).collect());
    Ok(scan)
}

/// The scanner's polynomial comes first.
pub async fn hardening_follows_its_polynomial(device: &Device) -> Outcome {
    let values: Array2<f32> = noise((3, 211), 1) + 1.0;
    let mut integrals = device.upload(values.view())?;
    BeamHardening::new(device, 0.3)?
        .after([0.1, 0.9, 0.2, -0.05, 0.01])
        .run_in_place(&mut integrals)?;
    let expected = values
        .mapv(f64::from)
        .mapv(|p| 0.1 + 0.9 * p + 0.2 * p.powi(2) - 0.05 * p.powi(3) + 0.01 * p.powi(4))
        .mapv(|p| p + 0.3 * p * p);
    expect_close(&integrals.download_async().await?, &expected, 1e-6)
}

/// Cubic interpolation suits such blobs to under a percent.
pub async fn shifted_frames_are_moved_back(device: &Device) -> Outcome {
    let (scene, shifts) = (circle(6, [24, 33], [1; 3], None), jitter(6, 2.5, 1));
    let frames = device.upload(shaken(&scene, &shifts).scan(&GRAINS).view())?;
    let moved = TiltCorrection::new(device, (24, 33), 16.0, 0.0)?.with_shifts(&shifts)?;
    expect_close(&moved.run(&frames)?.download_async().await?, &scene.scan(&GRAINS), 0.01)
}

/// It is found unasked.
pub async fn matching_finds_the_jitter(device: &Device) -> Outcome {
    let (scene, shifts) = (circle(31, [18, 32], [1; 3], None), jitter(31, 1.5, 2));
    let scan = full_turn(&shaken(&scene, &shifts), &GRAINS)?;
    let pipeline = Pipeline::new_async(device, scan, PipelineOptions::default()).await?;
    match misfit(&pipeline.plan().shifts(), &shifts) {
        pixels if pixels < 0.1 => Ok(()),
        pixels => Err(format!("the shifts are {pixels} pixels off").into()),
    }
}
