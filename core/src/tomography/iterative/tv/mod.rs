//! Minimises ½‖Ax − b‖²_W plus a weight times each slice's isotropic total variation, by FISTA with an
//! accelerated dual method for its proximal step (Beck and Teboulle, IEEE Transactions on Image
//! Processing 18, 2009). The dual is carried from one iteration to the next.

mod cpu;
mod kernels;

use cubelens_backends::{Buffer, launch, on_gpu};

use super::Checkpoint;
use super::normal::Normal;
use super::vectors::{Reduction, inverse_unit};
use crate::device::Scratch;
use crate::kernel::THREADS;
use crate::tomography::geometry::Geometry;
use crate::tomography::project::Shape;
use crate::{Device, Result};
pub use kernels::step_length;
use kernels::{StepLaunch, denoise, descend, tiles};

/// The power iterations that measure ‖AᵀWA‖.
pub const POWER_STEPS: usize = 12;
const DUAL_STEPS: usize = 10;

pub struct Tv {
    side: usize,
    pub weight: f32,
    /// No value is less.
    floor: f32,
    normal: Normal,
    /// The norms of the last two powers of AᵀWA on noise.
    powers: [Reduction; 2],
    /// AᵀW·b, the extrapolated slices, and those after the gradient's step.
    volumes: [Scratch<f32>; 3],
    /// The dual `(slices, 2, side, side)`, the one before it, and on the CPU room for the next.
    duals: [Scratch<f32>; 3],
}

/// Nesterov's shares of the last step, from the first iteration on.
pub fn momenta() -> impl Iterator<Item = f32> {
    let next = |t: &f64| 0.5 + (0.25 + t * t).sqrt();
    std::iter::successors(Some(1.0), move |t| Some(next(t)))
        .map(move |t| ((t - 1.0) / next(&t)) as f32)
}

impl Tv {
    pub fn new(
        device: &Device,
        geometry: &Geometry,
        weight: f64,
        allows_negative: bool,
    ) -> Result<Self> {
        let side = geometry.columns();
        let mut normal = Normal::new(device, geometry)?;
        let mut state = 1u64;
        let noise = std::iter::repeat_with(|| {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            (state >> 40) as f32 / (1 << 24) as f32 - 0.5
        });
        let mut vectors =
            [device.table(&Vec::from_iter(noise.take(side * side)))?, device.buffer(side * side)?];
        for _ in 0..POWER_STEPS {
            let [vector, image] = &mut vectors;
            normal.run(device, vector, 1, image)?;
            vectors.swap(0, 1);
        }
        let one = device.table(&[1.0])?;
        let mut powers = <[Reduction; 2]>::default();
        for (squares, vector) in powers.iter_mut().zip(&vectors) {
            squares.measure_squares(
                device,
                Shape { outer: 1, slices: 1, inner: side * side },
                vector,
                &one,
            )?;
        }
        let floor = if allows_negative { f32::MIN } else { 0.0 };
        Ok(Self {
            side,
            weight: weight as f32,
            floor,
            normal,
            powers,
            volumes: Default::default(),
            duals: Default::default(),
        })
    }

    pub fn pair_bytes(&mut self) -> Vec<u64> {
        let own = [1, 1, 1, 2, 2, 2]
            .map(|planes| Buffer::<[f32; 2]>::bytes(planes * self.side * self.side));
        [own.into(), self.normal.pair_bytes()].concat()
    }

    /// The slices of AᵀW·b.
    pub fn back_project(
        &mut self,
        device: &Device,
        data: &Buffer<f32>,
        rows: usize,
    ) -> Result<&Buffer<f32>> {
        let slices = self.volumes[0].reserve(device, rows * self.side * self.side)?;
        self.normal.right_side.run(device, data, rows, slices)?;
        Ok(slices)
    }

    /// `slices` begin as zeros.
    pub fn run(
        &mut self,
        device: &Device,
        data: &Buffer<f32>,
        rows: usize,
        iterations: usize,
        slices: &mut Buffer<f32>,
        checkpoint: &mut Checkpoint,
    ) -> Result<()> {
        self.back_project(device, data, rows)?;
        let Self { side, weight, floor, .. } = *self;
        let len = rows * side * side;
        let [target, ahead, stepped] = &mut self.volumes;
        let target = target.buffer();
        let ahead = ahead.reserve(device, len)?;
        let stepped = stepped.reserve(device, len)?;
        device.fill(ahead, 0)?;
        for dual in &mut self.duals[..2 + usize::from(device.is_cpu())] {
            device.fill(dual.reserve(device, 2 * len)?, 0)?;
        }
        let [last, before] = self.powers.each_ref().map(Reduction::values);
        // The dual is about as long as the weight, so in this unit its square is within the range of f32.
        let scale = if weight > 0.0 { f32::from_bits(inverse_unit(weight.to_bits())) } else { 1.0 };
        for momentum in momenta().take(iterations) {
            checkpoint()?;
            self.normal.run(device, ahead, rows, stepped)?;
            if device.is_cpu() {
                let step = step_length(last.host()[0], before.host()[0]);
                cpu::descend(&mut stepped.host_mut()[..len], ahead.host(), target.host(), step);
                for share in [0.0].into_iter().chain(momenta()).take(DUAL_STEPS) {
                    let [newer, older, next] = &mut self.duals;
                    let [newer, older] = [newer, older].map(|dual| dual.buffer().host());
                    let next = &mut next.buffer_mut().host_mut()[..2 * len];
                    let dual = cpu::Dual { newer, older, share, floor, side };
                    dual.ascend(stepped.host(), step * (weight * scale), scale, next);
                    self.duals.rotate_right(1);
                }
                let newer = self.duals[0].buffer().host();
                let dual = cpu::Dual { newer, older: newer, share: 0.0, floor, side };
                let slices = &mut slices.host_mut()[..len];
                dual.take_primal(stepped.host(), momentum, slices, ahead.host_mut());
                continue;
            }
            let [carried, next, _] = &mut self.duals;
            on_gpu!(device.raw, |gpu| {
                // Bounds: the index is tested.
                launch!(
                    gpu,
                    len.div_ceil(THREADS),
                    THREADS,
                    descend(
                        stepped.arg_mut(),
                        ahead.arg(),
                        target.arg(),
                        last.arg(),
                        before.arg(),
                        len
                    )
                )?;
                let step = StepLaunch::new(weight * scale, scale, floor, momentum, side);
                // Bounds: only pixels of the slices are loaded and stored, and the duals have two values for each.
                launch!(
                    gpu,
                    rows * tiles(side),
                    THREADS,
                    denoise(
                        stepped.arg(),
                        carried.arg(),
                        next.arg_out(),
                        slices.arg_mut(),
                        ahead.arg_out(),
                        last.arg(),
                        before.arg(),
                        step,
                        rows
                    )
                )
            })?;
            self.duals.swap(0, 1);
        }
        Ok(())
    }
}
