//! Weights each row of the projections and convolves it with the ramp, as Feldkamp, Davis and Kress
//! do (Journal of the Optical Society of America A 1, 1984).
//!
//! Rows `2k` and `2k + 1` travel as the two parts of one complex line, which starts at the axis, repeats
//! the detector's edges and wraps round. Of the result, the `kept` columns about the axis are stored.

use std::ops::Range;
use std::sync::Arc;

use cubecl::prelude::*;
use cubelens_backends::{Buffer, on_gpu};
use num_complex::Complex32;
use rayon::prelude::*;
use rustfft::{Fft, FftPlanner};

use super::plan::{Part, Sizes};
use crate::fft::engine::{Load, Order, RealGain, RealGainLaunch, Route, Store, Transform};
use crate::kernel::{Complex, ReadOnly, complex, is_finite};
use crate::tomography::analytic::fourier::gridding::ramp;
use crate::tomography::geometry::Geometry;
use crate::tomography::options::Options;
use crate::{Device, Result};

/// The points in each scratch buffer of a transform that takes several passes.
const SCRATCH_POINTS: usize = 1 << 20;

/// The pairs of rows of one launch, among those of a buffer `(angles, rows, columns)`.
#[derive(CubeType, CubeLaunch)]
struct Pairs {
    first_line: usize,
    /// The pairs that each angle has.
    count: usize,
    /// The rows that are filtered.
    rows: usize,
    /// Where the first of those is in the buffer, in rows.
    start: usize,
    /// The buffer's rows of each angle.
    stride: usize,
}

#[cube]
impl Pairs {
    fn angle(&self, line: usize) -> usize {
        (self.first_line + line) / self.count
    }

    fn row(&self, line: usize) -> usize {
        (self.first_line + line) % self.count * 2
    }

    fn place(&self, line: usize) -> usize {
        self.start + self.angle(line) * self.stride + self.row(line)
    }
}

#[derive(CubeType, CubeLaunch)]
struct Weighted {
    values: ReadOnly<f32>,
    /// `(angles, columns)`, of the whole scan.
    weights: ReadOnly<f32>,
    pairs: Pairs,
    first_angle: usize,
    columns: usize,
    axis: i32,
    center: f32,
    first_row: usize,
    center_row: f32,
    divergence: f32,
    #[cube(comptime)]
    padded: usize,
}

#[cube]
impl Load for Weighted {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        let half = comptime!(this.padded / 2);
        let wanted = this.axis + select(index < half, index, index - this.padded) as i32;
        let column = wanted.clamp(0, this.columns as i32 - 1) as usize;
        let row = this.pairs.row(line);
        let has_second = row + 1 < this.pairs.rows;
        let place = this.pairs.place(line) * this.columns + column;
        let first = this.values[place];
        let second = this.values[place + select(has_second, this.columns, 0)];

        let weight =
            this.weights[(this.first_angle + this.pairs.angle(line)) * this.columns + column];
        let across = (f32::cast_from(column) - this.center) * this.divergence;
        let down = (f32::cast_from(this.first_row + row) - this.center_row) * this.divergence;
        let lower = down + this.divergence;
        let square = 1.0 + across * across;
        complex(
            select(is_finite(first), first, 0.0) * weight / (square + down * down).sqrt(),
            select(has_second && is_finite(second), second, 0.0) * weight
                / (square + lower * lower).sqrt(),
        )
    }
}

#[derive(CubeType, CubeLaunch)]
struct Kept {
    values: Array<f32>,
    pairs: Pairs,
    kept: usize,
    #[cube(comptime)]
    padded: usize,
}

#[cube]
impl Store for Kept {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex) {
        let shifted = index + this.kept / 2;
        let column = select(shifted < this.padded, shifted, shifted - this.padded);
        if column < this.kept {
            let place = this.pairs.place(line) * this.kept + column;
            this.values[place] = value[0];
            if this.pairs.row(line) + 1 < this.pairs.rows {
                this.values[place + this.kept] = value[1];
            }
        }
    }
}

enum Engine {
    Cpu([Arc<dyn Fft<f32>>; 2]),
    /// With the lines that it takes at once.
    Gpu(Transform, usize),
}

pub struct RowFilter {
    sizes: Sizes,
    center: f64,
    center_row: f64,
    divergence: f64,
    weights: Buffer<f32>,
    ramp: Buffer<f32>,
    engine: Engine,
}

fn common(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

impl RowFilter {
    pub fn new(
        device: &Device,
        geometry: &Geometry,
        options: &Options,
        sizes: Sizes,
    ) -> Result<Self> {
        let padded = sizes.padded;
        device.check_floats(&[sizes.angles, sizes.columns])?;
        let weights = geometry.ray_weights(options.unit()? * geometry.rays.radians.cos())?;
        let engine = if device.is_cpu() {
            let mut planner = FftPlanner::new();
            Engine::Cpu([planner.plan_fft_forward(padded), planner.plan_fft_inverse(padded)])
        } else {
            let mut transform = Transform::new(device, padded, Order::Along, Route::RoundTrip)?;
            let is_one_pass = transform.scratch_lengths(1).is_empty();
            let all = sizes.angles * geometry.rows.div_ceil(2);
            let lines = if is_one_pass { all } else { SCRATCH_POINTS.div_ceil(padded).min(all) };
            transform.reserve(device, lines)?;
            Engine::Gpu(transform, lines)
        };
        Ok(Self {
            sizes,
            center: geometry.center(),
            center_row: geometry.center_row,
            divergence: geometry.rays.divergence,
            weights: device.table(&weights)?,
            ramp: device.table(&ramp(padded, options.filter))?,
            engine,
        })
    }

    /// The bytes that it holds on the device.
    #[cfg(feature = "io")]
    pub fn bytes(&self) -> u64 {
        let scratch = if let Engine::Gpu(transform, _) = &self.engine {
            transform.scratch_bytes()
        } else {
            0
        };
        scratch + Buffer::<f32>::bytes(self.weights.len())
    }

    /// Filters the angles and the rows that both parts have. The rows of each are whole pairs.
    ///
    /// The source is `(angles, rows, columns)`. So is the target on a GPU, of the kept columns, and on
    /// the CPU it is `(angles, columns, rows + 1)`, with its last row once more.
    pub fn run(
        &mut self,
        device: &Device,
        source: Part<&Buffer<f32>>,
        target: Part<&mut Buffer<f32>>,
    ) -> Result<()> {
        let angles = common(&source.angles, &target.angles);
        let rows = common(&source.rows, &target.rows);
        if angles.is_empty() || rows.is_empty() {
            return Ok(());
        }
        let Engine::Gpu(transform, step) = &mut self.engine else {
            self.run_on_cpu(source, target, angles, rows);
            return Ok(());
        };
        let Sizes { columns, axis, padded, kept, .. } = self.sizes;
        let count = rows.len().div_ceil(2);
        let lines = angles.len() * count;
        let begins_target = angles.start == target.angles.start && rows.start == target.rows.start;
        Ok(on_gpu!(device.raw, |gpu| {
            for first_line in (0..lines).step_by(*step) {
                let pairs_in = |own_angles: &Range<usize>, own_rows: &Range<usize>| {
                    let start = (angles.start - own_angles.start) * own_rows.len() + rows.start
                        - own_rows.start;
                    PairsLaunch::new(first_line, count, rows.len(), start, own_rows.len())
                };
                let weighted = WeightedLaunch::new(
                    source.values.arg(),
                    self.weights.arg(),
                    pairs_in(&source.angles, &source.rows),
                    angles.start,
                    columns,
                    axis as i32,
                    self.center as f32,
                    rows.start,
                    self.center_row as f32,
                    self.divergence as f32,
                    padded,
                );
                let values = match begins_target && first_line == 0 {
                    true => target.values.arg_out(),
                    false => target.values.arg_mut(),
                };
                transform.filter::<Weighted, RealGain, Kept, _>(
                    gpu,
                    (lines - first_line).min(*step),
                    weighted,
                    RealGainLaunch::new(self.ramp.arg()),
                    KeptLaunch::new(values, pairs_in(&target.angles, &target.rows), kept, padded),
                )?;
            }
            Ok(())
        })?)
    }

    fn run_on_cpu(
        &self,
        source: Part<&Buffer<f32>>,
        target: Part<&mut Buffer<f32>>,
        angles: Range<usize>,
        rows: Range<usize>,
    ) {
        let Engine::Cpu([forward, inverse]) = &self.engine else { unreachable!("this is the CPU") };
        let Sizes { columns, axis, padded, kept, .. } = self.sizes;
        let pitch = target.rows.len() + 1;
        let slope = |offset: f64| (offset * self.divergence) as f32;
        let squares = Vec::from_iter(
            (0..columns).map(|column| 1.0 + slope(column as f64 - self.center).powi(2)),
        );
        let frames = target.values.host_mut().par_chunks_mut(kept * pitch);
        frames.skip(angles.start - target.angles.start).zip(angles).for_each(|(frame, angle)| {
            let weights = &self.weights.host()[angle * columns..][..columns];
            let mut weighted = [vec![0.0; columns], vec![0.0; columns]];
            let mut line = vec![Complex32::ZERO; padded];
            let mut scratch =
                vec![
                    Complex32::ZERO;
                    forward.get_inplace_scratch_len().max(inverse.get_inplace_scratch_len())
                ];
            for first in rows.clone().step_by(2) {
                let pair = first..rows.end.min(first + 2);
                weighted[1].fill(0.0);
                for (row, weighted) in pair.clone().zip(&mut weighted) {
                    let place =
                        (angle - source.angles.start) * source.rows.len() + row - source.rows.start;
                    let values = &source.values.host()[place * columns..][..columns];
                    let down = slope(row as f64 - self.center_row).powi(2);
                    for (((result, value), weight), square) in
                        weighted.iter_mut().zip(values).zip(weights).zip(&squares)
                    {
                        *result = if value.is_finite() {
                            value * weight / (square + down).sqrt()
                        } else {
                            0.0
                        };
                    }
                }
                for (index, point) in line.iter_mut().enumerate() {
                    let wanted = if index < padded / 2 {
                        axis + index
                    } else {
                        (axis + index).saturating_sub(padded)
                    };
                    let column = wanted.min(columns - 1);
                    *point = Complex32::new(weighted[0][column], weighted[1][column]);
                }
                forward.process_with_scratch(&mut line, &mut scratch);
                line.iter_mut().zip(self.ramp.host()).for_each(|(bin, gain)| *bin *= gain);
                inverse.process_with_scratch(&mut line, &mut scratch);

                let top = first - target.rows.start;
                let points = line[padded - kept / 2..].iter().chain(&line);
                for (column, point) in frame.chunks_exact_mut(pitch).zip(points) {
                    column[top] = point.re;
                    column[top + 1] = if pair.len() == 2 { point.im } else { point.re };
                    if top + 3 == pitch {
                        column[top + 2] = point.im;
                    }
                }
            }
        });
    }
}
