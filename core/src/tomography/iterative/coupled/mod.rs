//! Iterative reconstruction where the rays couple the slices, so that a whole grid is one problem.

mod descent;
mod misfit;
mod steps;

use cubelens_backends::Buffer;
use ndarray::{ArrayView3, Axis, Ix3};

use super::choice::{HELD_OUT, best_weight, held_out_error};
use super::least_squares::LeastSquares;
use super::{Checkpoint, paced};
use crate::tomography::geometry::trajectory::Trajectory;
use crate::tomography::options::{Method, Options};
use crate::tomography::project::{Operator, RayProjector};
use crate::{Device, DeviceArray, Error, Result};
pub use descent::{Descent, Gradient};
use misfit::SCRATCH_POINTS;

/// Held-out views lie in the gaps between the others, so they miss the noise that a low weight lets through along
/// the measured ones. The weight that is best for the volume is about so many times theirs.
const NOISE_ALLOWANCE: f64 = 2.0;

/// As [`Tv`](super::tv::Tv), with the total variation in three dimensions.
struct Tv {
    descent: Descent,
    gradient: Gradient,
}

impl Tv {
    fn new(
        device: &Device,
        rays @ [part, _]: [&Trajectory; 2],
        options: &Options,
        checkpoint: &mut Checkpoint,
    ) -> Result<Self> {
        let probe = Gradient::of_densest_rays(device, rays)?;
        let allows_negative = options.allow_negative == Some(true);
        let descent = Descent::new(probe, part.volume, allows_negative, checkpoint)?;
        Ok(Self { descent, gradient: Gradient::of_rays(device, rays)? })
    }

    /// The result is the descent's volume.
    fn run(
        &mut self,
        data: &Buffer<f32>,
        (weight, iterations): (f64, usize),
        checkpoint: &mut Checkpoint,
    ) -> Result<()> {
        let Self { descent, gradient } = self;
        for momentum in descent.restart()?.take(iterations) {
            checkpoint()?;
            gradient.take(&descent.ahead, Some(data), &mut descent.gradient)?;
            descent.step(weight, momentum)?;
        }
        Ok(())
    }
}

/// The bytes of each kind of buffer that [`solve`] holds, with its data and its result, and how many there are.
pub fn bytes(method: Method, scan: [usize; 3], volume: [usize; 3]) -> Vec<(u64, u64)> {
    let [rays, voxels] = [scan, volume]
        .map(|shape| shape.iter().fold(4u64, |bytes, &len| bytes.saturating_mul(len as u64)));
    let transform = if method == Method::Tv { 8 * SCRATCH_POINTS as u64 } else { 0 };
    vec![
        (rays, 3),
        (voxels, if method == Method::Tv { 6 } else { 3 }),
        (RayProjector::scratch_bytes(scan, volume), 1),
        (transform.min(rays.saturating_mul(4)), 2),
    ]
}

/// The volume of a part of a problem from finite line integrals, in attenuation per voxel, for resolved options. The
/// data are lost.
pub fn solve(
    device: &Device,
    [part, whole]: [&Trajectory; 2],
    options: &Options,
    data: &mut Buffer<f32>,
    checkpoint: &mut Checkpoint,
) -> Result<Buffer<f32>> {
    let iterations = options.iteration_count().expect("the method is iterative");
    let len = part.volume.iter().product();
    if let Some(weight) = options.weight {
        let mut tv = Tv::new(device, [part, whole], options, checkpoint)?;
        return tv.run(data, (weight, iterations), checkpoint).map(|()| tv.descent.volume);
    }
    let mut solver = LeastSquares::new(device, RayProjector::new(device, part)?, options.method)?;
    let mut volume = device.buffer(len)?;
    device.fill(&mut volume, 0)?;
    solver.run(device, data, 1, iterations, &mut volume, checkpoint).map(|()| volume)
}

/// The weight with which three quarters of the views best predict the others. `progress` hears how many weights
/// have been tried.
pub async fn choose_weight(
    device: &Device,
    trajectory: &Trajectory,
    options: &Options,
    scan: ArrayView3<'_, f32>,
    progress: &mut dyn FnMut(usize) -> Result<()>,
) -> Result<f64> {
    let count = trajectory.poses.len();
    if count < HELD_OUT {
        return Err(Error::option(
            "weight",
            format!("of {count} views none can be held out; give it"),
        ));
    }
    let [(fitted, data), (held, measured)] = [false, true].map(|is_held| {
        let views =
            Vec::from_iter((0..count).filter(|view| (view % HELD_OUT == HELD_OUT / 2) == is_held));
        let poses = views.iter().map(|&view| trajectory.poses[view]).collect();
        let values =
            scan.select(Axis(0), &views).mapv_into(|it| if it.is_finite() { it } else { 0.0 });
        (Trajectory { poses, ..*trajectory }, values)
    });
    let squares = data.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>();
    let usual = (squares / data.len() as f64).sqrt() / trajectory.volume[2] as f64;
    let iterations = options.iteration_count().expect("the method is iterative");
    let mut tv = Tv::new(device, [&fitted; 2], options, &mut paced(device, || progress(0)))?;
    let mut projector = RayProjector::new(device, &held)?;
    let data = device.upload(data.view())?;
    let mut predicted = DeviceArray::<f32, Ix3>::unwritten(device, measured.raw_dim())?;
    let score = async |weight: f64, checkpoint: &mut Checkpoint<'_>| {
        tv.run(&data.buffer, (weight, iterations), checkpoint)?;
        projector.forward(&tv.descent.volume, 1, &mut predicted.buffer)?;
        Ok(held_out_error(predicted.download_async().await?.view(), measured.view()))
    };
    best_weight(device, usual, score, progress).await.map(|weight| NOISE_ALLOWANCE * weight)
}
