//! The two halves of an iteration of total variation on a volume: the gradient of the misfit, and the step.

use cubelens_backends::Buffer;

use super::misfit::MisfitFilter;
use super::steps::{Dual, Steps};
use crate::tomography::geometry::Geometry;
use crate::tomography::geometry::slabs::densest;
use crate::tomography::geometry::trajectory::Trajectory;
use crate::tomography::iterative::Checkpoint;
use crate::tomography::iterative::tv::{POWER_STEPS, momenta};
use crate::tomography::iterative::vectors::Reduction;
use crate::tomography::project::{FourierProjector, Operator, RayProjector, Shape};
use crate::{Device, Result};

/// The dual is carried from one iteration to the next, so a few steps suffice.
const DUAL_STEPS: usize = 4;

/// The gradient of the misfit ½‖Ax − b‖²_W.
pub struct Gradient {
    device: Device,
    /// With the separate problems that it takes.
    operator: (Box<dyn Operator + Send>, usize),
    volume: [usize; 3],
    filter: MisfitFilter,
    /// The projections of a volume, and a filtered misfit.
    pub projected: Buffer<f32>,
    pub filtered: Buffer<f32>,
}

impl Gradient {
    fn new(
        device: &Device,
        [part, whole]: [&Trajectory; 2],
        operator: (Box<dyn Operator + Send>, usize),
    ) -> Result<Self> {
        let scan = || device.buffer(part.scan_shape().iter().product());
        Ok(Self {
            device: device.clone(),
            operator,
            volume: part.volume,
            filter: MisfitFilter::new(device, part.scan_shape(), whole)?,
            projected: scan()?,
            filtered: scan()?,
        })
    }

    /// For a part of a problem, which may be the whole.
    pub fn of_rays(device: &Device, [part, whole]: [&Trajectory; 2]) -> Result<Self> {
        Self::new(device, [part, whole], (Box::new(RayProjector::new(device, part)?), 1))
    }

    /// For a smaller problem that has at least the norm of that part.
    pub fn of_densest_rays(device: &Device, [part, whole]: [&Trajectory; 2]) -> Result<Self> {
        Self::of_rays(device, [&densest(part, whole), whole])
    }

    /// For so many rows of a parallel beam.
    pub fn of_slices(device: &Device, geometry: &Geometry, rows: usize) -> Result<Self> {
        let operator = Box::new(FourierProjector::new(device, geometry)?);
        let whole = geometry.clone().laminography(rows, 0.0).trajectory();
        Self::new(device, [&whole; 2], (operator, rows))
    }

    pub fn project(&mut self, volume: &Buffer<f32>) -> Result<()> {
        self.operator.0.forward(volume, self.operator.1, &mut self.projected)
    }

    pub fn filter(&mut self, misfit: &Buffer<f32>) -> Result<()> {
        self.filter.run(&self.device, misfit, None, &mut self.filtered)
    }

    pub fn back_project(&mut self, gradient: &mut Buffer<f32>) -> Result<()> {
        self.operator.0.adjoint(&self.filtered, self.operator.1, gradient)
    }

    /// Writes AᵀW(A·`volume` − `data`).
    pub fn take(
        &mut self,
        volume: &Buffer<f32>,
        data: Option<&Buffer<f32>>,
        gradient: &mut Buffer<f32>,
    ) -> Result<()> {
        self.project(volume)?;
        self.filter.run(&self.device, &self.projected, data, &mut self.filtered)?;
        self.back_project(gradient)
    }

    /// The sums of squares of the last two powers of AᵀWA on noise.
    fn powers(mut self, checkpoint: &mut Checkpoint) -> Result<[Reduction; 2]> {
        let device = &self.device.clone();
        let volume = Shape { outer: 1, slices: 1, inner: self.volume.iter().product() };
        let mut vectors = [device.buffer(volume.len())?, device.buffer(volume.len())?];
        Steps::new(device, self.volume).scatter_noise(&mut vectors[0])?;
        for _ in 0..POWER_STEPS {
            checkpoint()?;
            let [vector, image] = &mut vectors;
            self.take(vector, None, image)?;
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

/// The state of FISTA on a volume.
pub struct Descent {
    device: Device,
    steps: Steps,
    floor: f32,
    powers: [Reduction; 2],
    dual: Dual,
    pub volume: Buffer<f32>,
    /// The extrapolated volume, and the misfit's gradient there. A step overwrites both.
    pub ahead: Buffer<f32>,
    pub gradient: Buffer<f32>,
}

impl Descent {
    /// The length of its steps comes from the `probe`.
    pub fn new(
        probe: Gradient,
        shape: [usize; 3],
        allows_negative: bool,
        checkpoint: &mut Checkpoint,
    ) -> Result<Self> {
        let device = probe.device.clone();
        let powers = probe.powers(checkpoint)?;
        let voxels = || device.buffer(shape.iter().product());
        Ok(Self {
            steps: Steps::new(&device, shape),
            floor: if allows_negative { f32::MIN } else { 0.0 },
            powers,
            dual: [voxels()?, voxels()?, voxels()?],
            volume: voxels()?,
            ahead: voxels()?,
            gradient: voxels()?,
            device,
        })
    }

    /// Empties the volume, and gives the momentum of each step from there.
    pub fn restart(&mut self) -> Result<impl Iterator<Item = f32> + use<>> {
        for buffer in self.dual.iter_mut().chain([&mut self.ahead, &mut self.volume]) {
            self.device.fill(buffer, 0)?;
        }
        Ok(momenta())
    }

    /// Goes down the gradient, and then lessens the total variation, which has this weight.
    pub fn step(&mut self, weight: f64, momentum: f32) -> Result<()> {
        let Self { steps, floor, ahead, gradient, dual, powers, volume, .. } = self;
        let powers = powers.each_ref().map(Reduction::values);
        steps.descend(gradient, ahead, powers)?;
        for _ in 0..DUAL_STEPS {
            steps.take_primal(gradient, dual, *floor, ahead)?;
            steps.ascend(ahead, dual, weight as f32, powers)?;
        }
        steps.take_primal(gradient, dual, *floor, ahead)?;
        steps.advance(ahead, volume, momentum)
    }
}
