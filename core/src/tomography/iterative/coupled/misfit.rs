//! The weight W of the misfit ½‖Ax − b‖²_W: a ramp along the detector's rows, which makes AᵀWA nearly the
//! identity. It is level from half the frequency at which the views leave gaps between them.

use std::f64::consts::PI;
use std::sync::Arc;

use cubecl::prelude::*;
use cubelens_backends::{Buffer, on_gpu};
use num_complex::Complex32;
use rayon::prelude::*;
use rustfft::{Fft, FftPlanner};

use crate::fft::engine::{
    Load, Order, RealGain, RealGainLaunch, Route, Store, Transform, fast_length,
};
use crate::kernel::{Complex, ReadOnly, complex};
use crate::tomography::analytic::fourier::gridding::ramp;
use crate::tomography::geometry::trajectory::{Trajectory, norm};
use crate::tomography::options::Filter;
use crate::{Device, Result};

/// The points in each scratch buffer of a transform that takes several passes.
pub const SCRATCH_POINTS: usize = 1 << 20;

/// Rows `2k` and `2k + 1` of an array `(rows, columns)` are the two parts of one line, padded with zeros.
#[derive(CubeType, CubeLaunch)]
struct Rows {
    first_line: usize,
    rows: usize,
    columns: usize,
}

#[derive(CubeType, CubeLaunch)]
struct Difference {
    projected: ReadOnly<f32>,
    data: ReadOnly<f32>,
    share: f32,
    rows: Rows,
}

#[cube]
impl Load for Difference {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        let row = 2 * (this.rows.first_line + line);
        let first = row * this.rows.columns + index.min(this.rows.columns - 1);
        let (is_inside, has_second) = (index < this.rows.columns, row + 1 < this.rows.rows);
        let second = first + select(has_second, this.rows.columns, 0);
        complex(
            select(is_inside, this.projected[first] - this.share * this.data[first], 0.0),
            select(
                is_inside && has_second,
                this.projected[second] - this.share * this.data[second],
                0.0,
            ),
        )
    }
}

#[derive(CubeType, CubeLaunch)]
struct Cropped {
    values: Array<f32>,
    rows: Rows,
}

#[cube]
impl Store for Cropped {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex) {
        let row = 2 * (this.rows.first_line + line);
        if index < this.rows.columns {
            let place = row * this.rows.columns + index;
            this.values[place] = value[0];
            if row + 1 < this.rows.rows {
                this.values[place + this.rows.columns] = value[1];
            }
        }
    }
}

enum Engine {
    Cpu([Arc<dyn Fft<f32>>; 2]),
    /// With the lines that it takes at once.
    Gpu(Transform, usize),
}

pub struct MisfitFilter {
    rows: usize,
    columns: usize,
    gains: Buffer<f32>,
    engine: Engine,
}

/// The views that see the middle of the volume, and the pixels that a voxel there covers down and across.
fn coverage(trajectory: &Trajectory) -> (f64, [f64; 2]) {
    let half = trajectory.detector[0] as f64 / 2.0;
    let seeing =
        trajectory.poses.iter().filter(|pose| pose.project([0.0; 3])[0].abs() <= half).count();
    let pose = &trajectory.poses[trajectory.poses.len() / 2];
    let pixels =
        [pose.down, pose.across].map(|step| pose.magnification([0.0; 3]).abs() / norm(step));
    (if seeing > 0 { seeing } else { trajectory.poses.len() } as f64, pixels)
}

impl MisfitFilter {
    /// For a scan of this shape, which is a part of the `whole`. So all slabs weigh their misfit alike.
    pub fn new(
        device: &Device,
        [views, height, columns]: [usize; 3],
        whole: &Trajectory,
    ) -> Result<Self> {
        let (rows, padded) = (views * height, fast_length((2 * columns).max(16)));
        let (seeing, [down, across]) = coverage(whole);
        let cap = (0.5 * seeing / (PI * columns as f64) / padded as f64) as f32;
        let factor = (PI / seeing / down) as f32;
        // Detail that the voxels cannot hold would only shorten the step.
        let cap = cap.min((0.5 / across / padded as f64) as f32);
        let gains =
            Vec::from_iter(ramp(padded, Filter::Ramp).iter().map(|gain| factor * gain.min(cap)));
        let engine = if device.is_cpu() {
            let mut planner = FftPlanner::new();
            Engine::Cpu([planner.plan_fft_forward(padded), planner.plan_fft_inverse(padded)])
        } else {
            let mut transform = Transform::new(device, padded, Order::Along, Route::RoundTrip)?;
            let is_one_pass = transform.scratch_lengths(1).is_empty();
            let lines = if is_one_pass { rows } else { SCRATCH_POINTS.div_ceil(padded) }
                .min(rows.div_ceil(2));
            transform.reserve(device, lines)?;
            Engine::Gpu(transform, lines)
        };
        Ok(Self { rows, columns, gains: device.table(&gains)?, engine })
    }

    /// Filters the projections, less any `data`.
    pub fn run(
        &mut self,
        device: &Device,
        projected: &Buffer<f32>,
        data: Option<&Buffer<f32>>,
        filtered: &mut Buffer<f32>,
    ) -> Result<()> {
        let Self { rows, columns, .. } = *self;
        let (share, data) = (f32::from(data.is_some()), data.unwrap_or(projected));
        match &mut self.engine {
            Engine::Cpu([forward, inverse]) => {
                let (gains, inputs) = (self.gains.host(), [projected.host(), data.host()]);
                let pairs =
                    filtered.host_mut()[..rows * columns].par_chunks_mut(2 * columns).enumerate();
                let scratch =
                    forward.get_inplace_scratch_len().max(inverse.get_inplace_scratch_len());
                let buffers = || [gains.len(), scratch].map(|len| vec![Complex32::ZERO; len]);
                pairs.for_each_init(buffers, |[line, scratch], (pair, values)| {
                    let miss = |place: usize| match place < values.len() {
                        true => {
                            let [own, wanted] =
                                inputs.map(|input| input[2 * pair * columns + place]);
                            own - share * wanted
                        }
                        false => 0.0,
                    };
                    line.fill(Complex32::ZERO);
                    (0..columns).for_each(|x| line[x] = Complex32::new(miss(x), miss(columns + x)));
                    forward.process_with_scratch(line, scratch);
                    line.iter_mut().zip(gains).for_each(|(bin, gain)| *bin *= gain);
                    inverse.process_with_scratch(line, scratch);
                    let (first, second) = values.split_at_mut(columns);
                    first.iter_mut().zip(&*line).for_each(|(value, point)| *value = point.re);
                    second.iter_mut().zip(&*line).for_each(|(value, point)| *value = point.im);
                });
                Ok(())
            }
            Engine::Gpu(transform, step) => Ok(on_gpu!(device.raw, |gpu| {
                for lines in crate::pieces(0..rows.div_ceil(2), *step) {
                    let own = || RowsLaunch::new(lines.start, rows, columns);
                    let target =
                        if lines.start == 0 { filtered.arg_out() } else { filtered.arg_mut() };
                    transform.filter::<Difference, RealGain, Cropped, _>(
                        gpu,
                        lines.len(),
                        DifferenceLaunch::new(projected.arg(), data.arg(), share, own()),
                        RealGainLaunch::new(self.gains.arg()),
                        CroppedLaunch::new(target, own()),
                    )?;
                }
                Ok(())
            })?),
        }
    }
}
