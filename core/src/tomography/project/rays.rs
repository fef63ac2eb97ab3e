//! The line integrals of a volume along the rays of a cone beam or of laminography, by the method of
//! Joseph (IEEE Transactions on Medical Imaging 1, 1982): a ray is sampled in each plane of voxels
//! across the axis that it follows most closely.

use std::ops::Range;

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::{ArrayView3, Ix3};
use rayon::prelude::*;

use crate::kernel::{Complex, ReadOnly, THREADS, is_finite, thread_index};
use crate::tomography::geometry::Geometry;
use crate::tomography::options::Options;
use crate::{Device, DeviceArray, Result};

/// A launch takes about so many samples, so that a display's watchdog does not end it.
const LAUNCH_SAMPLES: u64 = 1 << 32;

/// Projects a volume along the rays of a cone beam or of laminography, to simulate a scan. It is not the transpose of
/// [`BackProjection`](crate::tomography::BackProjection), which has an example of both.
pub struct RayProjector {
    device: Device,
    geometry: Geometry,
    directions: Buffer<[f32; 2]>,
}

#[derive(CubeType, CubeLaunch)]
struct Setup {
    first_angle: usize,
    /// Where that is among the views of the result.
    first_view: usize,
    views: usize,
    rows: usize,
    columns: usize,
    side: usize,
    center: f32,
    center_row: f32,
    divergence: f32,
    sine: f32,
    cosine: f32,
}

/// A ray along one axis of the volume's array.
#[derive(CubeType, Clone, Copy)]
struct Along {
    start: f32,
    step: f32,
    len: i32,
    stride: usize,
}

#[cube]
fn choose(is_first: bool, first: Along, second: Along) -> Along {
    Along {
        start: select(is_first, first.start, second.start),
        step: select(is_first, first.step, second.step),
        len: select(is_first, first.len, second.len),
        stride: select(is_first, first.stride, second.stride),
    }
}

/// A thread owns a pixel of the projections.
#[cube(launch_unchecked)]
fn integrate(
    volume: &ReadOnly<f32>,
    directions: &ReadOnly<Complex>,
    scan: &mut Array<f32>,
    setup: &Setup,
) {
    let index = thread_index();
    let pixels = setup.rows * setup.columns;
    if index < setup.views * pixels {
        let direction = directions[setup.first_angle + index / pixels];
        let u = f32::cast_from(index % setup.columns) - setup.center;
        let v = f32::cast_from(index % pixels / setup.columns) - setup.center_row;
        let across = u * setup.divergence;
        let middle = 0.5 * (f32::cast_from(setup.side) - 1.0);
        let x = Along {
            start: middle + u * direction[0],
            step: across * direction[0] - direction[1],
            len: setup.side as i32,
            stride: 1usize,
        };
        let y = Along {
            start: middle - u * direction[1],
            step: -across * direction[1] - direction[0],
            len: setup.side as i32,
            stride: setup.side,
        };
        let z = Along {
            start: setup.center_row + v / setup.cosine,
            step: (v * setup.divergence - setup.sine) / setup.cosine,
            len: setup.rows as i32,
            stride: setup.side * setup.side,
        };
        let is_wide = x.step.abs() >= y.step.abs();
        let (level, first) = (choose(is_wide, x, y), choose(is_wide, y, x));
        let is_level = level.step.abs() >= z.step.abs();
        let (main, second) = (choose(is_level, level, z), choose(is_level, z, level));

        let mut sum = f32::new(0.0);
        for plane in 0..main.len {
            let s = (plane as f32 - main.start) / main.step;
            let a = (first.start + s * first.step).clamp(-2.0, first.len as f32 + 1.0);
            let b = (second.start + s * second.step).clamp(-2.0, second.len as f32 + 1.0);
            #[unroll]
            for corner in 0..4usize {
                let i = a.floor() as i32 + comptime!((corner % 2) as i32);
                let j = b.floor() as i32 + comptime!((corner / 2) as i32);
                if i >= 0 && i < first.len && j >= 0 && j < second.len {
                    let value = volume[plane as usize * main.stride
                        + i as usize * first.stride
                        + j as usize * second.stride];
                    let weight = (1.0 - (a - i as f32).abs()) * (1.0 - (b - j as f32).abs());
                    sum += select(is_finite(value), weight * value, 0.0);
                }
            }
        }
        let length = (x.step * x.step + y.step * y.step + z.step * z.step).sqrt();
        scan[setup.first_view * pixels + index] = sum * length / main.step.abs();
    }
}

/// `start` and `step` are in the order of the volume's axes.
fn integrate_on_cpu(volume: ArrayView3<f32>, start: [f64; 3], step: [f64; 3]) -> f32 {
    let main =
        (0..3).max_by(|&a, &b| step[a].abs().total_cmp(&step[b].abs())).expect("there are three");
    let others = [(main + 1) % 3, (main + 2) % 3];
    let volume = volume.permuted_axes([main, others[0], others[1]]);
    let mut sum = 0.0;
    for (number, plane) in volume.outer_iter().enumerate() {
        let s = (number as f64 - start[main]) / step[main];
        // Counted from one before the first, so that a cast rounds down.
        let [a, b] = others.map(|axis| start[axis] + s * step[axis] + 1.0);
        if a < 0.0 || b < 0.0 {
            continue;
        }
        let [i, j] = [a as u32, b as u32];
        let [down, across] = [a - f64::from(i), b - f64::from(j)];
        let at = |i: usize, j: usize| {
            let value = plane.get((i.wrapping_sub(1), j.wrapping_sub(1)));
            value.filter(|value| value.is_finite()).map_or(0.0, |&value| f64::from(value))
        };
        let in_row = |i: usize| {
            (1.0 - across) * at(i, j as usize) + across * at(i, (j as usize).saturating_add(1))
        };
        sum += (1.0 - down) * in_row(i as usize) + down * in_row((i as usize).saturating_add(1));
    }
    (sum * step.iter().map(|step| step * step).sum::<f64>().sqrt() / step[main].abs()) as f32
}

impl RayProjector {
    /// Checks the geometry.
    pub fn new(device: &Device, geometry: &Geometry) -> Result<Self> {
        geometry.validate_crossing()?;
        geometry.footprint(Options::default().region(geometry.side())?)?;
        let directions = device.table(&geometry.directions())?;
        Ok(Self { device: device.clone(), geometry: geometry.clone(), directions })
    }

    /// From `(rows, side, side)`, in attenuation per voxel, to `(angles, rows, columns)`. Outside the
    /// volume there is nothing, and values that are not finite count as zero.
    pub fn forward(&self, volume: &DeviceArray<f32, Ix3>) -> Result<DeviceArray<f32, Ix3>> {
        self.forward_views(volume, 0..self.directions.len())
    }

    /// Only these of the views.
    pub(crate) fn forward_views(
        &self,
        volume: &DeviceArray<f32, Ix3>,
        angles: Range<usize>,
    ) -> Result<DeviceArray<f32, Ix3>> {
        let geometry = &self.geometry;
        let (_, rows, columns) = geometry.scan_shape();
        let side = geometry.side();
        volume.check("the volume", &self.device, &[rows, side, side])?;
        let mut scan = DeviceArray::unwritten(&self.device, Ix3(angles.len(), rows, columns))?;
        if self.device.is_cpu() {
            let voxels = ArrayView3::from_shape(volume.raw_dim(), volume.buffer.host())
                .expect("it is its shape");
            let middle = (side as f64 - 1.0) / 2.0;
            scan.buffer.host_mut().par_chunks_mut(columns).enumerate().for_each(
                |(line, integrals)| {
                    let direction = geometry.radians()[angles.start + line / rows].sin_cos();
                    for (column, integral) in integrals.iter_mut().enumerate() {
                        let [[x, y, z], [dx, dy, dz]] =
                            geometry.ray(direction, (line % rows) as f64, column as f64);
                        *integral =
                            integrate_on_cpu(voxels, [z, middle - y, middle + x], [dz, -dy, dx]);
                    }
                },
            );
            return Ok(scan);
        }
        let (sine, cosine) = geometry.rays.radians.sin_cos();
        let step = (LAUNCH_SAMPLES / (rows as u64 * columns as u64 * side as u64)).clamp(1, 1 << 20)
            as usize;
        for first in (0..angles.len()).step_by(step) {
            let views = step.min(angles.len() - first);
            on_gpu!(self.device.raw, |gpu| {
                let setup = SetupLaunch::new(
                    angles.start + first,
                    first,
                    views,
                    rows,
                    columns,
                    side,
                    geometry.center() as f32,
                    geometry.center_row as f32,
                    geometry.rays.divergence as f32,
                    sine as f32,
                    cosine as f32,
                );
                let target = if first == 0 { scan.buffer.arg_out() } else { scan.buffer.arg_mut() };
                let cubes = (views * rows * columns).div_ceil(THREADS);
                // Bounds: each index into the volume is tested, and the views are among the result's.
                launch!(
                    gpu,
                    cubes,
                    THREADS,
                    integrate(volume.buffer.arg(), self.directions.arg(), target, setup)
                )
            })?;
        }
        Ok(scan)
    }
}
