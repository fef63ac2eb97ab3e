//! A reconstruction on the CPU, one pair of slices at a time.
//!
//! The Fourier plane is never held whole. Each task fills a band of it, which stays in cache, and
//! transforms the band's rows at once.

use std::ops::Range;
use std::sync::Arc;

use cubelens_backends::Buffer;
use num_complex::Complex32;
use rayon::prelude::*;
use rustfft::{Fft, FftPlanner};

use super::design::{Design, Sizes};
use super::gridding;
use super::sinc::{cpu::Sinc, row_length};
use crate::device::Scratch;
use crate::fft::signed;
use crate::tomography::options::Method;
use crate::{Device, Result};

/// Rows of the plane in one task, and columns in one task of the last transform.
const BLOCK: usize = 16;

/// Some rows of the plane, before it is wrapped round: its cells run from `-reach` to `reach`.
pub struct Band {
    pub rows: Range<isize>,
    pub reach: usize,
    cells: Vec<Complex32>,
}

impl Band {
    /// The cells of row `v` from column `u` on, if the row is in the band.
    pub fn cells_from(&mut self, u: isize, v: isize) -> Option<&mut [Complex32]> {
        let width = 2 * self.reach + 1;
        self.rows.contains(&v).then(|| {
            let row = &mut self.cells[(v - self.rows.start) as usize * width..][..width];
            &mut row[(u + self.reach as isize) as usize..]
        })
    }
}

enum Interpolation {
    Gridding,
    Sinc(Sinc),
}

struct Stages {
    design: Design,
    interpolation: Interpolation,
    /// The outermost cell that a sample can touch.
    reach: usize,
    shifts_x: Vec<Complex32>,
    shifts_y: Vec<Complex32>,
    padded_forward: Arc<dyn Fft<f32>>,
    padded_inverse: Arc<dyn Fft<f32>>,
    kept_forward: Arc<dyn Fft<f32>>,
    grid_inverse: Arc<dyn Fft<f32>>,
}

pub struct Reconstruction {
    stages: Stages,
    scratch: Scratch<Complex32>,
}

impl Reconstruction {
    pub fn new(design: Design) -> Self {
        let Sizes { padded, kept, grid, .. } = design.sizes;
        let mut planner = FftPlanner::new();
        let reach = grid / 2 + gridding::REACH;
        let stages = Stages {
            interpolation: match design.method {
                Method::Sinc => Interpolation::Sinc(Sinc::new(&design)),
                _ => Interpolation::Gridding,
            },
            reach,
            shifts_x: design.shifts(&design.x, reach),
            shifts_y: design.shifts(&design.y, reach),
            padded_forward: planner.plan_fft_forward(padded),
            padded_inverse: planner.plan_fft_inverse(padded),
            kept_forward: planner.plan_fft_forward(kept),
            grid_inverse: planner.plan_fft_inverse(grid),
            design,
        };
        Self { stages, scratch: Scratch::default() }
    }

    /// The lengths of the spectra, the sinc method's rays, the transformed rows and the result.
    fn lengths(&self) -> [usize; 4] {
        let Sizes { angles, kept, region, .. } = self.stages.design.sizes;
        let rays = match &self.stages.interpolation {
            Interpolation::Gridding => 0,
            Interpolation::Sinc(sinc) => sinc.even.rows().saturating_mul(2 * row_length(kept / 2)),
        };
        let columns = |height: usize| height.saturating_mul(region.width);
        [
            angles.saturating_mul(kept),
            rays,
            columns(2 * self.stages.reach + 1),
            columns(region.height),
        ]
    }

    /// The bytes of each scratch buffer for one pair.
    pub fn pair_bytes(&self) -> Vec<u64> {
        vec![Buffer::<Complex32>::bytes(self.lengths().into_iter().fold(0, usize::saturating_add))]
    }

    pub fn run(
        &mut self,
        device: &Device,
        input: &[f32],
        rows: usize,
        output: &mut [f32],
    ) -> Result<()> {
        let lengths = self.lengths();
        let scratch = self.scratch.reserve(device, lengths.iter().sum())?.host_mut();
        let (spectra, rest) = scratch.split_at_mut(lengths[0]);
        let (rays, rest) = rest.split_at_mut(lengths[1]);
        let (lines, columns) = rest.split_at_mut(lengths[2]);
        let stages = &self.stages;
        for (pair, slices) in output.chunks_mut(2 * lengths[3]).enumerate() {
            stages.transform_projections(input, rows, 2 * pair, spectra);
            match &stages.interpolation {
                Interpolation::Gridding => stages.transform_bands(lines, |band| {
                    gridding::cpu::spread(&stages.design, spectra, band);
                }),
                Interpolation::Sinc(sinc) => {
                    sinc.resample(&stages.design, spectra, rays);
                    stages.transform_bands(lines, |band| {
                        sinc.interpolate(&stages.design, rays, band)
                    });
                }
            }
            stages.transform_columns(lines, columns);
            stages.part(columns, slices);
        }
        Ok(())
    }
}

fn zeros(len: usize) -> Vec<Complex32> {
    vec![Complex32::ZERO; len]
}

impl Stages {
    /// Fills `spectra` with a line for each direction, from the rows `first_row` and the next.
    fn transform_projections(
        &self,
        input: &[f32],
        rows: usize,
        first_row: usize,
        spectra: &mut [Complex32],
    ) {
        let Design { sizes, directions, axis, ramp, radial, extends, .. } = &self.design;
        let Sizes { columns, padded, kept, .. } = *sizes;
        let plans = [&self.padded_forward, &self.padded_inverse, &self.kept_forward];
        let work = plans.iter().fold(0, |most, plan| plan.get_inplace_scratch_len().max(most));
        let lines = spectra.par_chunks_mut(kept).zip(&directions.lines);
        lines.for_each_init(
            || (zeros(padded), zeros(work)),
            |(samples, work), (spectrum, line)| {
                let projection = &input[line.projection * rows * columns..][..rows * columns];
                let read = |row: usize, column: usize| {
                    let value = projection.get(row * columns + column).copied();
                    value.filter(|value| value.is_finite()).unwrap_or(0.0)
                };
                for (index, sample) in samples.iter_mut().enumerate() {
                    let wanted = *axis as isize + signed(index, padded);
                    let column = wanted.clamp(0, columns as isize - 1) as usize;
                    *sample = if *extends || wanted == column as isize {
                        Complex32::new(read(first_row, column), read(first_row + 1, column))
                    } else {
                        Complex32::ZERO
                    };
                }
                if !ramp.is_empty() {
                    self.padded_forward.process_with_scratch(samples, work);
                    samples.iter_mut().zip(ramp).for_each(|(bin, gain)| *bin *= gain);
                    self.padded_inverse.process_with_scratch(samples, work);
                }
                spectrum[..kept / 2].copy_from_slice(&samples[..kept / 2]);
                spectrum[kept / 2..].copy_from_slice(&samples[padded - kept / 2..]);
                self.kept_forward.process_with_scratch(spectrum, work);
                spectrum.iter_mut().zip(radial).for_each(|(bin, factor)| *bin *= factor);
            },
        );
    }

    /// Where a cell of `0..=2·reach` lies in the wrapped plane.
    fn wrapped(&self, cell: usize) -> usize {
        let grid = self.design.sizes.grid;
        let index = cell.wrapping_sub(self.reach);
        if index < grid { index } else { index.wrapping_add(grid) }
    }

    /// Has `fill` add to each band, and leaves the region's columns of its transformed rows.
    fn transform_bands(&self, lines: &mut [Complex32], fill: impl Fn(&mut Band) + Sync) {
        let Sizes { grid, region, .. } = self.design.sizes;
        let reach = self.reach;
        let plan = &self.grid_inverse;
        lines.par_chunks_mut(BLOCK * region.width).enumerate().for_each_init(
            || {
                let band = Band { rows: 0..0, reach, cells: zeros(BLOCK * (2 * reach + 1)) };
                (band, zeros(grid), zeros(plan.get_inplace_scratch_len()))
            },
            |(band, row, work), (block, lines)| {
                let top = (block * BLOCK) as isize - reach as isize;
                band.rows = top..top + (lines.len() / region.width) as isize;
                band.cells.fill(Complex32::ZERO);
                fill(band);
                for (cells, line) in
                    band.cells.chunks(2 * reach + 1).zip(lines.chunks_mut(region.width))
                {
                    row.fill(Complex32::ZERO);
                    for (cell, (value, shift)) in cells.iter().zip(&self.shifts_x).enumerate() {
                        row[self.wrapped(cell)] += value * shift;
                    }
                    plan.process_with_scratch(row, work);
                    line.copy_from_slice(&row[..region.width]);
                }
            },
        );
    }

    /// Leaves the pair transposed, as `(width, height)`.
    fn transform_columns(&self, lines: &[Complex32], columns: &mut [Complex32]) {
        let Sizes { grid, region, .. } = self.design.sizes;
        let plan = &self.grid_inverse;
        // A stride of a power of two would put all the columns into one set of the cache.
        let stride = grid + 8;
        columns.par_chunks_mut(BLOCK * region.height).enumerate().for_each_init(
            || (zeros(BLOCK * stride), zeros(plan.get_inplace_scratch_len())),
            |(whole, work), (block, columns)| {
                whole.fill(Complex32::ZERO);
                for (cell, (line, shift)) in
                    lines.chunks(region.width).zip(&self.shifts_y).enumerate()
                {
                    let targets = whole[self.wrapped(cell)..].iter_mut().step_by(stride);
                    targets
                        .zip(&line[block * BLOCK..])
                        .for_each(|(sum, value)| *sum += value * shift);
                }
                for (whole, column) in
                    whole.chunks_mut(stride).zip(columns.chunks_mut(region.height))
                {
                    plan.process_with_scratch(&mut whole[..grid], work);
                    column.copy_from_slice(&whole[..region.height]);
                }
            },
        );
    }

    /// Transposes the pair into its one or two `slices`, and undoes the shading.
    fn part(&self, columns: &[Complex32], slices: &mut [f32]) {
        let Design { x, y, sizes: Sizes { region, .. }, .. } = &self.design;
        for (part, slice) in slices.chunks_mut(columns.len()).enumerate() {
            slice.par_chunks_mut(8 * region.width).enumerate().for_each(|(block, rows)| {
                for (index, column) in columns.chunks(region.height).enumerate() {
                    let targets = rows[index..].iter_mut().step_by(region.width);
                    for (target, row) in targets.zip(8 * block..) {
                        let value = if part == 0 { column[row].re } else { column[row].im };
                        *target = value * (x.taper[index] * y.taper[row]);
                    }
                }
            });
        }
    }
}
