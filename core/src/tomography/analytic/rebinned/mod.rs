//! Filtered back-projection of views near a circle or a helix, onto any grid.
//!
//! Each view is first interpolated onto an ideal detector, whose rows follow the source's path. Near a circle
//! the rest is the method of Feldkamp, Davis and Kress.
//!
//! On a helix, a voxel's weight `w` in a view is that view's share among all that see it along the same line, as
//! in Stierstorfer et al. (Physics in Medicine and Biology 49, 2004). Such a weight may follow the filter in the
//! formula of Noo, Defrise, Clackdoyle and Kudo (ibid. 47, 2002), which differentiates between views.
//! Integrating that by parts leaves each view by itself:
//!
//! ```text
//! f = ∫ w·m²·ramp(g) dθ − ∫ m·hilbert(g) / (2πD) dw
//! ```
//!
//! Here `g` has Feldkamp's cosine, `m` is the voxel's magnification, and `D` the radius. The two filtered rows
//! are the real and the imaginary part of one.

mod cpu;
mod kernels;

use std::f64::consts::{PI, TAU};
use std::ops::Range;
use std::sync::Arc;

use cubelens_backends::{Buffer, launch, on_gpu};
use num_complex::{Complex32, Complex64};
use rayon::prelude::*;
use rustfft::{Fft, FftPlanner};

use super::backproject::Part;
use super::fourier::gridding::ramp;
use crate::device::Scratch;
use crate::fft::engine::{Order, RealGain, RealGainLaunch, Route, Transform, fast_length};
use crate::fft::{WidePlanner, signed};
use crate::kernel::THREADS;
use crate::tomography::geometry::orbit::{Helix, Orbit};
use crate::tomography::geometry::trajectory::{Point, dot, extent, norm};
use crate::tomography::options::Options;
use crate::{Device, Result, pieces};
use kernels::{
    BatchLaunch, ENTRIES, Padded, PaddedLaunch, PathLaunch, VOXELS, VoxelsLaunch, Whole,
    WholeLaunch, back_project, rebin,
};

/// The views that are filtered and back-projected at once.
const BATCH: usize = 32;
/// The points in each scratch buffer of a transform that takes several passes.
const SCRATCH_POINTS: usize = 1 << 20;

/// What the weights of a helix depend on. Its angles count from the middle of the scan.
#[derive(Clone, Copy, Debug)]
struct Weighting {
    helix: Helix,
    /// From there to either end.
    reach: f64,
    /// A line is met again within so many.
    half_turns: i32,
}

/// The sizes of a reconstruction, as plain data.
#[derive(Clone, Debug)]
pub struct Layout {
    pub orbit: Orbit,
    /// The left column, the top row, the width and the height of the part of each slice that is made.
    pub region: [usize; 4],
    /// The samples of a filtered row, and those before the detector's first.
    padded: usize,
    left: usize,
    midway: f64,
    weighting: Option<Weighting>,
}

impl Layout {
    pub fn new(orbit: Orbit, region: [usize; 4]) -> Self {
        let padded = fast_length((2 * orbit.circle.side() + 4).max(16));
        let left = (padded / 2 - orbit.circle.center().round() as usize)
            .min(padded - orbit.circle.columns());
        let [first, last] = extent(orbit.circle.radians().iter().copied());
        let (midway, reach) = ((first + last) / 2.0, (last - first) / 2.0);
        let weighting = orbit.helix.map(|helix| {
            let [x, y, _] = orbit.real.half_extent();
            let nearest = (x.hypot(y) / helix.radius).min(1.0);
            let apart =
                (helix.half_height + helix.offset.abs()) * 2.0 * (1.0 + nearest) / helix.rise.abs();
            let helix = Helix { height: helix.height + helix.rise * midway, ..helix };
            Weighting { helix, reach, half_turns: (apart.min(2.0 * reach) / PI + nearest) as i32 }
        });
        Self { orbit, region, padded, left, midway, weighting }
    }

    /// The bytes of each buffer that it holds, for parts of so many views and rows.
    pub fn bytes(&self, views: usize, rows: usize) -> [u64; 5] {
        let [count, _, columns] = self.orbit.real.scan_shape().map(|len| len as u64);
        let lines = (views.min(BATCH) * rows) as u64;
        let filtered = 8 * lines * self.padded as u64;
        let transform = filtered.min(8 * SCRATCH_POINTS as u64);
        [
            4 * lines * columns,
            filtered,
            4 * count * (columns + 4 * ENTRIES as u64),
            transform,
            transform,
        ]
    }

    /// A view's table. Each form has its factors and then its constant.
    ///
    /// | Entries | Of | Are |
    /// |---|---|---|
    /// | 0 to 2 | a voxel's x, y and z | its depth, and times that its place in a filtered row and its row |
    /// | 3 and 4 | | each end of its interval with its cosine and sine; and the factors of the two filters |
    /// | 5 to 7 | an ideal column and row | the real column and row times a depth, and that depth |
    /// | 8 to 10 | likewise | a vector whose length divides the ray's value |
    fn entries(&self, view: usize, [start, end]: [f64; 2]) -> [[f32; 4]; ENTRIES] {
        let (ideal, real) = (&self.orbit.ideal[view], &self.orbit.real.poses[view]);
        let [down, across] = self.orbit.real.detector.map(|len| (len as f64 - 1.0) / 2.0);
        let forms = |map: &dyn Fn(Point) -> Point| {
            let [x, y, z, own] =
                [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [0.0; 3]].map(map);
            [0, 1, 2].map(|i| [x[i] - own[i], y[i] - own[i], z[i] - own[i], own[i]])
        };
        let pixel = |[column, row, _]: Point| ideal.pixel([row - down, column - across]);
        let of_voxel = forms(&|point| {
            let [row, column, depth] = ideal.homogeneous(point);
            [depth, column + (across + self.left as f64) * depth, row + down * depth]
        });
        let of_pixel = forms(&|place| {
            let [row, column, depth] = real.homogeneous(pixel(place));
            [column + across * depth, row + down * depth, depth]
        });
        let radius = ideal.source[0].hypot(ideal.source[1]);
        let of_ray = forms(&|place| {
            ideal.direction(pixel(place)).map(|part| part * norm(ideal.across) / radius)
        });
        let (sine, cosine) = start.sin_cos();
        let hilbert =
            dot(ideal.across, [cosine, -sine, 0.0]) / (TAU * radius) * (2.0 * across + 1.0);
        let ends = [(start, hilbert), (end, (end - start) / 2.0)]
            .map(|(angle, factor)| [angle - self.midway, angle.cos(), angle.sin(), factor]);
        let all = [&of_voxel[..], &ends, &of_pixel, &of_ray].concat();
        std::array::from_fn(|entry| all[entry].map(|it| it as f32))
    }

    /// The ramp, and as the imaginary part the Hilbert transform over the number of columns.
    fn gains(&self, options: &Options) -> Vec<f32> {
        let tap = |index: usize| match signed(index, self.padded) {
            offset if offset % 2 == 0 || 2 * index == self.padded || self.weighting.is_none() => {
                0.0
            }
            offset => 2.0 / (PI * offset as f64),
        };
        let mut bins = Vec::from_iter((0..self.padded).map(|index| Complex64::from(tap(index))));
        WidePlanner::new().plan_fft_forward(self.padded).process(&mut bins);
        let scale = (self.padded * self.orbit.circle.columns()) as f64;
        ramp(self.padded, options.filter)
            .iter()
            .zip(bins)
            .map(|(gain, bin)| gain - (bin.im / scale) as f32)
            .collect()
    }
}

enum Engine {
    Cpu([Arc<dyn Fft<f32>>; 2]),
    Gpu(Transform),
}

pub struct RebinnedBackProjection {
    device: Device,
    pub layout: Arc<Layout>,
    table: Buffer<[f32; 4]>,
    weights: Buffer<f32>,
    gains: Buffer<f32>,
    engine: Engine,
    rebinned: Scratch<f32>,
    filtered: Scratch<Complex32>,
}

impl RebinnedBackProjection {
    /// It takes the options' filter, and their pixel size as that of a voxel.
    pub fn new(device: &Device, layout: Arc<Layout>, options: &Options) -> Result<Self> {
        let intervals = layout.orbit.intervals().into_iter().enumerate();
        let table =
            Vec::from_iter(intervals.flat_map(|(view, interval)| layout.entries(view, interval)));
        let engine = if device.is_cpu() {
            let mut planner = FftPlanner::new();
            Engine::Cpu([
                planner.plan_fft_forward(layout.padded),
                planner.plan_fft_inverse(layout.padded),
            ])
        } else {
            Engine::Gpu(Transform::new(device, layout.padded, Order::Along, Route::RoundTrip)?)
        };
        Ok(Self {
            device: device.clone(),
            table: device.table(&table)?,
            weights: device.table(&layout.orbit.ray_weights(options.unit()?)?)?,
            gains: device.table(&layout.gains(options))?,
            layout,
            engine,
            rebinned: Scratch::default(),
            filtered: Scratch::default(),
        })
    }

    /// Adds views of finite line integrals, with all the rows that they need, to the slices at the beginning of
    /// `volume`. Unless it `continues`, those hold nothing yet.
    pub fn add(
        &mut self,
        Part { values, angles, rows }: Part<&Buffer<f32>>,
        slices: Range<usize>,
        volume: &mut Buffer<f32>,
        continues: bool,
    ) -> Result<()> {
        let (device, layout) = (&self.device, &*self.layout);
        let Layout { region: [x, y, width, height], padded, left, .. } = *layout;
        let (columns, half) = (layout.orbit.circle.columns(), layout.orbit.real.half_extent());
        let corner = [x as f64 - half[0], y as f64 - half[1], -half[2]];
        let transform = match &mut self.engine {
            Engine::Gpu(transform) => transform,
            Engine::Cpu(transforms) => {
                let volume = &mut volume.host_mut()[..slices.len() * height * width];
                if !continues {
                    volume.fill(0.0);
                }
                let filtered = &mut self.filtered.reserve(device, rows.len() * padded)?.host_mut()
                    [..rows.len() * padded];
                for (view, frame) in angles.zip(values.host().chunks(rows.len() * columns)) {
                    let entries = &self.table.host()[ENTRIES * view..][..ENTRIES];
                    let (weights, gains) =
                        (&self.weights.host()[view * columns..][..columns], self.gains.host());
                    filtered.par_chunks_mut(padded).zip(rows.clone()).for_each(|(line, row)| {
                        cpu::rebin(entries, frame, &rows, row, weights, line, left);
                        cpu::filter(transforms, gains, line);
                    });
                    let corner = [corner[0], corner[1], corner[2] + slices.start as f64];
                    cpu::back_project(layout, entries, filtered, &rows, corner, volume);
                }
                return Ok(());
            }
        };
        let most = angles.len().min(BATCH) * rows.len();
        let step = if transform.scratch_lengths(1).is_empty() {
            most
        } else {
            SCRATCH_POINTS.div_ceil(padded).min(most)
        };
        transform.reserve(device, step)?;
        let rebinned = self.rebinned.reserve(device, most * columns)?;
        let filtered = self.filtered.reserve(device, most * padded)?;
        let layers = slices.end.div_ceil(VOXELS) - slices.start / VOXELS;
        Ok(on_gpu!(device.raw, |gpu| {
            for views in pieces(angles.clone(), BATCH) {
                let (count, skipped) = (views.len() * rows.len(), views.start - angles.start);
                let batch = || {
                    BatchLaunch::new(
                        views.start,
                        skipped,
                        views.len(),
                        rows.start,
                        rows.len(),
                        columns,
                        padded,
                    )
                };
                let (table, weights) = (self.table.arg(), self.weights.arg());
                // Bounds: the index is tested, and each tap is clamped to its view.
                launch!(
                    gpu,
                    (count * columns).div_ceil(THREADS),
                    THREADS,
                    rebin(values.arg(), table, weights, rebinned.arg_out(), batch())
                )?;
                for lines in pieces(0..count, step) {
                    let target =
                        if lines.start == 0 { filtered.arg_out() } else { filtered.arg_mut() };
                    transform.filter::<Padded, RealGain, Whole, _>(
                        gpu,
                        lines.len(),
                        PaddedLaunch::new(rebinned.arg(), lines.start, columns, left),
                        RealGainLaunch::new(self.gains.arg()),
                        WholeLaunch::new(target, lines.start, padded),
                    )?;
                }
                let continues = continues || skipped > 0;
                let [x, y, z] = corner.map(|it| it as f32);
                let voxels = VoxelsLaunch::new(
                    x,
                    y,
                    z,
                    width,
                    height,
                    slices.start,
                    slices.len(),
                    continues.into(),
                );
                let [radius, start, rise, offset, thickness, reach] =
                    layout.weighting.map_or([0.0; 6], |Weighting { helix, reach, .. }| {
                        let [start, rise, offset, thickness] =
                            [helix.height, helix.rise, helix.offset, 1.0]
                                .map(|it| it / helix.half_height);
                        [helix.radius.recip(), start, rise, offset, thickness, reach]
                            .map(|it| it as f32)
                    });
                let half_turns = layout.weighting.map_or(0, |it| it.half_turns);
                let path =
                    PathLaunch::new(radius, start, rise, offset, thickness, reach, half_turns);
                let target = if continues { volume.arg_mut() } else { volume.arg_out() };
                // Bounds: places are clamped to their view, and only voxels of the slices are loaded and stored.
                launch!(
                    gpu,
                    (layers * height * width).div_ceil(THREADS),
                    THREADS,
                    back_project(
                        filtered.arg(),
                        self.table.arg(),
                        target,
                        batch(),
                        voxels,
                        path,
                        layout.weighting.is_some()
                    )
                )?;
            }
            Ok(())
        })?)
    }
}
