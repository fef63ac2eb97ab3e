//! The times of the projector pair for a cone beam, of a helix, and of total variation.

use std::sync::Arc;

use anyhow::{Result, ensure};
use cubelens::tomography::{
    Geometry, Method, PixelSize, Projector, ReconOptions, reconstruct_on_device, scan_on_device,
};
use cubelens::{Device, DeviceArray, Error, Job, JobOptions};
use ndarray::{Array3, Ix3};

use super::{median, noise};

const SPARSE_VIEWS: usize = 90;

fn degrees(views: usize) -> impl Iterator<Item = f64> {
    (0..views).map(move |view| 360.0 * view as f64 / views as f64)
}

/// A ball of ones, half as wide as its volume, and a circle whose source is two sides from the axis.
fn scene(device: &Device, side: usize, views: usize) -> Result<(DeviceArray<f32, Ix3>, Geometry)> {
    if !device.info().is_hardware_gpu() {
        return Err(Error::Limit("it would take many minutes without a GPU".into()).into());
    }
    let ball = Array3::from_shape_fn([side; 3], |(z, y, x)| {
        let square: f32 =
            [z, y, x].iter().map(|&it| (it as f32 - (side as f32 - 1.0) / 2.0).powi(2)).sum();
        (side as f32 / 4.0 + 0.5 - square.sqrt()).clamp(0.0, 1.0)
    });
    let circle = Geometry::from_degrees(side, degrees(views)).cone(side, 2.0 * side as f64);
    Ok((device.upload(ball.view())?, circle))
}

/// A volume of `side³`, projected into `side` views and back. Views that are askew lean by about a degree.
pub fn pair(device: &Device, side: usize, is_askew: bool) -> Result<f64> {
    let (ball, mut geometry) = scene(device, side, side)?;
    if is_askew {
        let mut vectors = geometry.vectors();
        for (index, part) in vectors.as_flattened_mut().iter_mut().enumerate() {
            *part += f64::from(noise(index)) * if index % 12 < 6 { 4.0 } else { 0.04 };
        }
        geometry = Geometry::cone_vectors([side; 2], &vectors);
    }
    let mut projector = Projector::new(device, &geometry)?;
    let mut scan = projector.forward(&ball)?;
    let mut smeared = projector.adjoint(&scan)?;
    let chord = scan.min_max()?.map_or(0.0, |(_, longest)| longest) / (side as f32 / 2.0);
    let ratio = scan.dot(&scan)? / ball.dot(&smeared)?;
    ensure!(
        (chord - 1.0).abs() < 0.01 && (ratio - 1.0).abs() < 1e-4,
        "the longest chord is {chord} diameters, and the dot products' ratio {ratio}"
    );
    median(device, || {
        projector.forward_into(&ball, &mut scan)?;
        projector.adjoint_into(&scan, &mut smeared)
    })
}

/// The whole call on an array of the device, for views of the ball. It may be off by `limit`.
fn time_call(
    ball: &DeviceArray<f32, Ix3>,
    geometry: &Geometry,
    mut options: ReconOptions,
    limit: f64,
) -> Result<f64> {
    let device = ball.device();
    let projections = Arc::new(Projector::new(device, geometry)?.forward(ball)?);
    let mut scan = scan_on_device(&projections);
    scan.degrees = Some(geometry.radians().iter().map(|angle| angle.to_degrees()).collect());
    let settings = &mut options.pipeline;
    settings.center = Some(geometry.center());
    // A voxel is 1 cm.
    settings.plan.pixel_size = Some(PixelSize::Micrometres(1e4));
    settings.beam.source_to_axis = Some(20.0 * geometry.columns() as f64);
    settings.beam.source_to_detector = settings.beam.source_to_axis;
    let job = Job::new(JobOptions::default()).with_device(device);
    let reconstruct = || reconstruct_on_device(&job, &projections, scan.clone(), &options);

    let (mut miss, _) = reconstruct()?;
    miss.axpy(-1.0, ball)?;
    let error = miss.norm()? / ball.norm()?;
    ensure!(error < limit, "the ball is off by {error}");
    drop(miss);
    median(device, || reconstruct().map(drop))
}

/// Two turns, each of which rises by half the volume.
pub fn helix(device: &Device, side: usize) -> Result<f64> {
    let (ball, _) = scene(device, side, side)?;
    let turns = Geometry::from_degrees(side, degrees(side).map(|angle| 2.0 * angle));
    let geometry = turns.cone(side, 2.0 * side as f64).with_pitch(side as f64 / 2.0);
    let mut options = ReconOptions::default();
    options.pipeline.grid.pitch = Some(5.0 * side as f64);
    options.pipeline.grid.volume = Some([side; 3]);
    time_call(&ball, &geometry, options, 0.15)
}

/// With its weight given.
pub fn tv(device: &Device, side: usize) -> Result<f64> {
    let (ball, geometry) = scene(device, side, SPARSE_VIEWS)?;
    let mut options = ReconOptions::default();
    let method = &mut options.pipeline.plan;
    (method.method, method.iterations, method.weight) = (Method::Tv, Some(20), Some(0.012));
    (method.extend, method.allow_negative) = (Some(false), Some(false));
    time_call(&ball, &geometry, options, 0.08)
}
