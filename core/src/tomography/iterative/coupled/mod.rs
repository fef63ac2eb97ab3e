//! Iterative reconstruction where the rays couple the slices, so that a whole grid is one problem.

mod misfit;
mod steps;

use cubelens_backends::Buffer;
use ndarray::{ArrayView3, Axis, Ix3};

use super::choice::{HELD_OUT, best_weight, held_out_error};
use super::least_squares::LeastSquares;
use super::tv::{POWER_STEPS, momenta};
use super::vectors::Reduction;
use super::{Checkpoint, paced};
use crate::tomography::geometry::slabs::densest;
use crate::tomography::geometry::trajectory::Trajectory;
use crate::tomography::options::{Method, Options};
use crate::tomography::project::{Operator, RayProjector};
use crate::{Device, DeviceArray, Error, Result};
use misfit::{MisfitFilter, SCRATCH_POINTS};
use steps::{Dual, Steps};

/// The dual is carried from one iteration to the next, so a few steps suffice.
const DUAL_STEPS: usize = 4;
/// Held-out views lie in the gaps between the others, so they miss the noise that a low weight lets through along
/// the measured ones. The weight that is best for the volume is about so many times theirs.
const NOISE_ALLOWANCE: f64 = 2.0;

/// The gradient of the misfit ½‖Ax − b‖²_W.
struct Gradient {
    projector: RayProjector,
    filter: MisfitFilter,
    /// The projections of a volume, and their filtered misfit.
    scans: [Buffer<f32>; 2],
}

impl Gradient {
    fn new(device: &Device, trajectory: &Trajectory) -> Result<Self> {
        let projector = RayProjector::new(device, trajectory)?;
        let len = projector.shapes(1)[0].len();
        let filter = MisfitFilter::new(device, trajectory)?;
        Ok(Self { projector, filter, scans: [device.buffer(len)?, device.buffer(len)?] })
    }

    /// Writes AᵀW(A·`volume` − `data`).
    fn take(
        &mut self,
        device: &Device,
        volume: &Buffer<f32>,
        data: Option<&Buffer<f32>>,
        gradient: &mut Buffer<f32>,
    ) -> Result<()> {
        let [projected, filtered] = &mut self.scans;
        self.projector.forward(volume, 1, projected)?;
        self.filter.run(device, projected, data, filtered)?;
        self.projector.adjoint(filtered, 1, gradient)
    }

    /// The sums of squares of the last two powers of AᵀWA on noise.
    fn powers(mut self, device: &Device, checkpoint: &mut Checkpoint) -> Result<[Reduction; 2]> {
        let ([_, shape], [_, volume]) = (self.projector.array_shapes(), self.projector.shapes(1));
        let mut vectors = [device.buffer(volume.len())?, device.buffer(volume.len())?];
        Steps::new(device, shape).scatter_noise(&mut vectors[0])?;
        for _ in 0..POWER_STEPS {
            checkpoint()?;
            let [vector, image] = &mut vectors;
            self.take(device, vector, None, image)?;
            vectors.swap(0, 1);
        }
        let (mut peak, mut powers) = (Reduction::default(), <[Reduction; 2]>::default());
        peak.measure_peaks(device, volume, &vectors[0])?;
        for (squares, vector) in powers.iter_mut().zip(&vectors) {
            squares.measure_squares(device, volume, vector, peak.values())?;
        }
        Ok(powers)
    }
}

/// As [`Tv`](super::tv::Tv), with the total variation in three dimensions.
struct Tv {
    gradient: Gradient,
    steps: Steps,
    floor: f32,
    powers: [Reduction; 2],
    /// The extrapolated volume, which the proximal step overwrites with its primal.
    ahead: Buffer<f32>,
    stepped: Buffer<f32>,
    dual: Dual,
}

impl Tv {
    fn new(
        device: &Device,
        trajectory: &Trajectory,
        options: &Options,
        checkpoint: &mut Checkpoint,
    ) -> Result<Self> {
        let powers = Gradient::new(device, &densest(trajectory))?.powers(device, checkpoint)?;
        let voxels = || device.buffer(trajectory.volume.iter().product());
        Ok(Self {
            gradient: Gradient::new(device, trajectory)?,
            steps: Steps::new(device, trajectory.volume),
            floor: if options.allow_negative == Some(true) { f32::MIN } else { 0.0 },
            powers,
            ahead: voxels()?,
            stepped: voxels()?,
            dual: [voxels()?, voxels()?, voxels()?],
        })
    }

    fn run(
        &mut self,
        device: &Device,
        data: &Buffer<f32>,
        (weight, iterations): (f64, usize),
        volume: &mut Buffer<f32>,
        checkpoint: &mut Checkpoint,
    ) -> Result<()> {
        let Self { gradient, steps, floor, ahead, stepped, dual, powers } = self;
        let powers = powers.each_ref().map(Reduction::values);
        for buffer in dual.iter_mut().chain([&mut *ahead, &mut *volume]) {
            device.fill(buffer, 0)?;
        }
        for momentum in momenta().take(iterations) {
            checkpoint()?;
            gradient.take(device, ahead, Some(data), stepped)?;
            steps.descend(stepped, ahead, powers)?;
            for _ in 0..DUAL_STEPS {
                steps.take_primal(stepped, dual, *floor, ahead)?;
                steps.ascend(ahead, dual, weight as f32, powers)?;
            }
            steps.take_primal(stepped, dual, *floor, ahead)?;
            steps.advance(ahead, volume, momentum)?;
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

/// The volume of finite line integrals, in attenuation per voxel, for resolved options. The data are lost.
pub fn solve(
    device: &Device,
    trajectory: &Trajectory,
    options: &Options,
    data: &mut Buffer<f32>,
    checkpoint: &mut Checkpoint,
) -> Result<Buffer<f32>> {
    let iterations = options.iteration_count().expect("the method is iterative");
    let len = trajectory.volume.iter().product();
    if let Some(weight) = options.weight {
        let (mut tv, mut volume) =
            (Tv::new(device, trajectory, options, checkpoint)?, device.buffer(len)?);
        return tv
            .run(device, data, (weight, iterations), &mut volume, checkpoint)
            .map(|()| volume);
    }
    let mut solver =
        LeastSquares::new(device, RayProjector::new(device, trajectory)?, options.method)?;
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
    let mut tv = Tv::new(device, &fitted, options, &mut paced(device, || progress(0)))?;
    let mut projector = RayProjector::new(device, &held)?;
    let data = device.upload(data.view())?;
    let mut volume = device.buffer(trajectory.volume.iter().product())?;
    let mut predicted = DeviceArray::<f32, Ix3>::unwritten(device, measured.raw_dim())?;
    let score = async |weight: f64, checkpoint: &mut Checkpoint<'_>| {
        tv.run(device, &data.buffer, (weight, iterations), &mut volume, checkpoint)?;
        projector.forward(&volume, 1, &mut predicted.buffer)?;
        Ok(held_out_error(predicted.download_async().await?.view(), measured.view()))
    };
    best_weight(device, usual, score, progress).await.map(|weight| NOISE_ALLOWANCE * weight)
}
