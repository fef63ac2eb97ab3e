//! The steps of an iteration of total variation on a volume. In each kernel, a thread owns a voxel.
//!
//! The gradient is the difference to the next voxel along each axis, and zero at that axis's end. So the dual
//! stays zero there too.

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use rayon::prelude::*;

use crate::kernel::{ReadOnly, THREADS, thread_index};
use crate::tomography::iterative::tv::step_length;
use crate::tomography::iterative::vectors::inverse_unit;
use crate::{Device, Result};

/// The dual's step has to be under 2/‖∇‖², which is a sixth.
const DUAL_STEP: f32 = 0.15;
/// The voxels of a task on the CPU.
const PIECE: usize = 1 << 14;

/// Along x, y and z.
pub type Dual = [Buffer<f32>; 3];
/// The sums of squares that [`step_length`] takes.
pub type Powers<'a> = [&'a Buffer<f32>; 2];

#[derive(CubeType, CubeLaunch)]
struct Sizes {
    width: usize,
    pixels: usize,
    len: usize,
}

#[cube]
fn scrambled(bits: u32) -> f32 {
    ((bits ^ bits >> 15) >> 8) as f32 / 16_777_216.0 - 0.5
}

#[cube(launch_unchecked)]
fn scatter_noise(values: &mut Array<f32>, len: usize) {
    let index = thread_index();
    if index < len {
        let bits = index as u32 * 0x2c1b_3c6du32;
        values[index] = scrambled((bits ^ bits >> 16) * 0x297a_2d39u32);
    }
}

#[cube(launch_unchecked)]
fn descend(
    values: &mut Array<f32>,
    ahead: &ReadOnly<f32>,
    last: &ReadOnly<f32>,
    before: &ReadOnly<f32>,
    len: usize,
) {
    let index = thread_index();
    if index < len {
        values[index] = ahead[index] - step_length(last[0], before[0]) * values[index];
    }
}

#[cube(launch_unchecked)]
fn take_primal(
    values: &ReadOnly<f32>,
    across: &ReadOnly<f32>,
    down: &ReadOnly<f32>,
    deep: &ReadOnly<f32>,
    primal: &mut Array<f32>,
    sizes: &Sizes,
    floor: f32,
) {
    let index = thread_index();
    if index < sizes.len {
        // Before a line's first voxel comes the last of another line, whose dual is zero.
        let left = select(index >= 1, across[index.max(1) - 1], 0.0);
        let above = select(index >= sizes.width, down[index.max(sizes.width) - sizes.width], 0.0);
        let below =
            select(index >= sizes.pixels, deep[index.max(sizes.pixels) - sizes.pixels], 0.0);
        let divergence = (across[index] - left) + (down[index] - above) + (deep[index] - below);
        primal[index] = (values[index] + divergence).max(floor);
    }
}

/// What brings a dual back into its ball. `radius` has been multiplied by `scale`.
#[cube]
fn shrinking(x: f32, y: f32, z: f32, radius: f32, scale: f32) -> f32 {
    let (x, y, z) = (scale * x, scale * y, scale * z);
    let length = (x * x + y * y + z * z).sqrt();
    select(length > radius, radius / length, 1.0)
}

#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
fn ascend(
    primal: &ReadOnly<f32>,
    across: &mut Array<f32>,
    down: &mut Array<f32>,
    deep: &mut Array<f32>,
    last: &ReadOnly<f32>,
    before: &ReadOnly<f32>,
    sizes: &Sizes,
    weight: f32,
    scale: f32,
) {
    let index = thread_index();
    if index < sizes.len {
        let own = primal[index];
        let right = select(index % sizes.width + 1 < sizes.width, 1usize, 0usize);
        let below = select(index % sizes.pixels + sizes.width < sizes.pixels, sizes.width, 0usize);
        let above = select(index + sizes.pixels < sizes.len, sizes.pixels, 0usize);
        let x = across[index] + DUAL_STEP * (primal[index + right] - own);
        let y = down[index] + DUAL_STEP * (primal[index + below] - own);
        let z = deep[index] + DUAL_STEP * (primal[index + above] - own);
        let factor = shrinking(x, y, z, weight * step_length(last[0], before[0]), scale);
        across[index] = factor * x;
        down[index] = factor * y;
        deep[index] = factor * z;
    }
}

#[cube(launch_unchecked)]
fn advance(ahead: &mut Array<f32>, volume: &mut Array<f32>, momentum: f32, len: usize) {
    let index = thread_index();
    if index < len {
        let value = ahead[index];
        ahead[index] = value + momentum * (value - volume[index]);
        volume[index] = value;
    }
}

/// The steps for one shape. Each buffer holds just such a volume.
pub struct Steps {
    device: Device,
    width: usize,
    pixels: usize,
    len: usize,
}

/// Calls `change` with the index of each value, on all cores.
fn each(values: &mut Buffer<f32>, change: impl Fn(usize, &mut f32) + Sync) {
    values.host_mut().par_chunks_mut(PIECE).enumerate().for_each(|(piece, values)| {
        values.iter_mut().zip(piece * PIECE..).for_each(|(value, index)| change(index, value));
    });
}

impl Steps {
    pub fn new(device: &Device, [slices, height, width]: [usize; 3]) -> Self {
        Self { device: device.clone(), width, pixels: height * width, len: slices * height * width }
    }

    fn cubes(&self) -> usize {
        self.len.div_ceil(THREADS)
    }

    fn sizes<R: Runtime>(&self) -> SizesLaunch<R> {
        SizesLaunch::new(self.width, self.pixels, self.len)
    }

    /// The same values from −½ to ½ on each device.
    pub fn scatter_noise(&self, values: &mut Buffer<f32>) -> Result<()> {
        if self.device.is_cpu() {
            each(values, |index, value| {
                let bits = (index as u32).wrapping_mul(0x2c1b_3c6d);
                *value = scrambled((bits ^ bits >> 16).wrapping_mul(0x297a_2d39));
            });
            return Ok(());
        }
        // Bounds: the index is tested.
        Ok(on_gpu!(self.device.raw, |gpu| launch!(
            gpu,
            self.cubes(),
            THREADS,
            scatter_noise(values.arg_out(), self.len)
        ))?)
    }

    /// Turns the misfit's gradient at `ahead` into that volume after a step down it.
    pub fn descend(
        &self,
        values: &mut Buffer<f32>,
        ahead: &Buffer<f32>,
        [last, before]: Powers,
    ) -> Result<()> {
        if self.device.is_cpu() {
            let (step, ahead) = (step_length(last.host()[0], before.host()[0]), ahead.host());
            each(values, |index, value| *value = ahead[index] - step * *value);
            return Ok(());
        }
        // Bounds: the index is tested.
        Ok(on_gpu!(self.device.raw, |gpu| launch!(
            gpu,
            self.cubes(),
            THREADS,
            descend(values.arg_mut(), ahead.arg(), last.arg(), before.arg(), self.len)
        ))?)
    }

    /// What the dual makes of the values. No result is below `floor`.
    pub fn take_primal(
        &self,
        values: &Buffer<f32>,
        dual: &Dual,
        floor: f32,
        primal: &mut Buffer<f32>,
    ) -> Result<()> {
        if self.device.is_cpu() {
            let (values, dual) = (values.host(), dual.each_ref().map(Buffer::host));
            each(primal, |index, value| {
                let change = |part: &[f32], stride: usize| {
                    part[index] - if index >= stride { part[index - stride] } else { 0.0 }
                };
                let (x, y, z) =
                    (change(dual[0], 1), change(dual[1], self.width), change(dual[2], self.pixels));
                *value = (values[index] + (x + y + z)).max(floor);
            });
            return Ok(());
        }
        let [x, y, z] = dual;
        // Bounds: the index is tested, and a neighbour's is clamped to 0.
        Ok(on_gpu!(self.device.raw, |gpu| launch!(
            gpu,
            self.cubes(),
            THREADS,
            take_primal(
                values.arg(),
                x.arg(),
                y.arg(),
                z.arg(),
                primal.arg_out(),
                self.sizes(),
                floor
            )
        ))?)
    }

    /// One step of the dual, up the primal's gradient and back into its ball.
    pub fn ascend(
        &self,
        primal: &Buffer<f32>,
        [x, y, z]: &mut Dual,
        weight: f32,
        [last, before]: Powers,
    ) -> Result<()> {
        // The dual is about as long as the weight, so in this unit its square is within the range of f32.
        let scale = if weight > 0.0 { f32::from_bits(inverse_unit(weight.to_bits())) } else { 1.0 };
        if self.device.is_cpu() {
            let (radius, primal) =
                (weight * scale * step_length(last.host()[0], before.host()[0]), primal.host());
            let [x, y, z] = [x, y, z].map(|part| part.host_mut().par_chunks_mut(self.width));
            x.zip(y).zip(z).enumerate().for_each(|(line, ((x, y), z))| {
                let start = line * self.width;
                let below =
                    if start % self.pixels + self.width < self.pixels { self.width } else { 0 };
                let above = if start + self.pixels < self.len { self.pixels } else { 0 };
                let [own, below, above] =
                    [0, below, above].map(|step| &primal[start + step..][..self.width]);
                for i in 0..self.width {
                    let right = own[(i + 1).min(self.width - 1)];
                    let step = |dual: f32, next: f32| dual + DUAL_STEP * (next - own[i]);
                    let (a, b, c) = (step(x[i], right), step(y[i], below[i]), step(z[i], above[i]));
                    let factor = shrinking(a, b, c, radius, scale);
                    (x[i], y[i], z[i]) = (factor * a, factor * b, factor * c);
                }
            });
            return Ok(());
        }
        // Bounds: the index is tested, and a neighbour is read only where the volume has one.
        Ok(on_gpu!(self.device.raw, |gpu| launch!(
            gpu,
            self.cubes(),
            THREADS,
            ascend(
                primal.arg(),
                x.arg_mut(),
                y.arg_mut(),
                z.arg_mut(),
                last.arg(),
                before.arg(),
                self.sizes(),
                weight * scale,
                scale
            )
        ))?)
    }

    /// Takes `ahead` as the new volume, and moves it on to where the momentum leads.
    pub fn advance(
        &self,
        ahead: &mut Buffer<f32>,
        volume: &mut Buffer<f32>,
        momentum: f32,
    ) -> Result<()> {
        if self.device.is_cpu() {
            let both = ahead.host_mut().par_iter_mut().zip(volume.host_mut()).with_min_len(PIECE);
            both.for_each(|(ahead, own)| {
                (*ahead, *own) = (*ahead + momentum * (*ahead - *own), *ahead)
            });
            return Ok(());
        }
        // Bounds: the index is tested.
        Ok(on_gpu!(self.device.raw, |gpu| launch!(
            gpu,
            self.cubes(),
            THREADS,
            advance(ahead.arg_mut(), volume.arg_mut(), momentum, self.len)
        ))?)
    }
}
