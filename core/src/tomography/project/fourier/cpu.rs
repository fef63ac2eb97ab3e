//! Projects on the CPU, one pair of slices at a time.

use std::sync::Arc;

use num_complex::Complex32;
use rayon::prelude::*;
use rustfft::{Fft, FftPlanner};

use crate::device::Scratch;
use crate::fft::{cpu, signed};
use crate::tomography::analytic::fourier::design::{Design, Sizes};
use crate::tomography::analytic::fourier::gridding::REACH;
use crate::tomography::analytic::fourier::gridding::cpu::footprint;
use crate::tomography::geometry::directions::Line;
use crate::{Device, Result};

pub struct Projection {
    design: Design,
    /// In the order of their projections.
    lines: Vec<Line>,
    /// The outermost cell that a sample can touch.
    reach: usize,
    /// For each cell from `-reach` to `reach`, its place in the plane and its phase.
    cells: Vec<(usize, Complex32)>,
    grid_forward: Arc<dyn Fft<f32>>,
    kept_inverse: Arc<dyn Fft<f32>>,
    plane: Scratch<Complex32>,
}

impl Projection {
    pub fn new(design: Design) -> Self {
        let Sizes { kept, grid, .. } = design.sizes;
        let reach = grid / 2 + REACH;
        let mut lines = design.directions.lines.clone();
        lines.sort_by_key(|line| line.projection);
        let shifts = design.shifts(&design.x, reach).into_iter().enumerate();
        let cells =
            shifts.map(|(cell, shift)| ((cell + grid - reach) % grid, shift.conj())).collect();
        let mut planner = FftPlanner::new();
        Self {
            design,
            lines,
            reach,
            cells,
            grid_forward: planner.plan_fft_forward(grid),
            kept_inverse: planner.plan_fft_inverse(kept),
            plane: Scratch::default(),
        }
    }

    pub fn run(
        &mut self,
        device: &Device,
        volume: &[f32],
        rows: usize,
        scan: &mut [f32],
    ) -> Result<()> {
        let Sizes { columns, side, kept, grid, .. } = self.design.sizes;
        self.plane.reserve(device, grid * grid)?;
        for (pair, slices) in volume[..rows * side * side].chunks(2 * side * side).enumerate() {
            self.transform(slices);
            let plane = self.plane.buffer().host();
            let work = || {
                (
                    vec![Complex32::ZERO; kept],
                    vec![Complex32::ZERO; self.kept_inverse.get_inplace_scratch_len()],
                )
            };
            let projections = scan.par_chunks_mut(rows * columns).zip(&self.lines);
            projections.for_each_init(work, |(spectrum, work), (projection, line)| {
                self.gather(plane, line, spectrum);
                self.kept_inverse.process_with_scratch(spectrum, work);
                for (part, row) in
                    projection[2 * pair * columns..].chunks_mut(columns).take(2).enumerate()
                {
                    for (column, value) in row.iter_mut().enumerate() {
                        let sample = spectrum[(column + kept - self.design.axis) % kept];
                        *value = if part == 0 { sample.re } else { sample.im };
                    }
                }
            });
        }
        Ok(())
    }

    /// Leaves the spectrum of one or two slices in the plane.
    fn transform(&mut self, slices: &[f32]) {
        let Sizes { side, grid, .. } = self.design.sizes;
        let taper = &self.design.x.taper;
        let plane = self.plane.buffer_mut().host_mut();
        plane.par_chunks_mut(grid).enumerate().for_each(|(y, row)| {
            row.fill(Complex32::ZERO);
            let read = |index: usize| {
                slices.get(index).copied().filter(|value| value.is_finite()).unwrap_or(0.0)
            };
            for (x, cell) in row.iter_mut().enumerate().take(if y < side { side } else { 0 }) {
                *cell = Complex32::new(read(y * side + x), read((side + y) * side + x))
                    * (taper[x] * taper[y]);
            }
        });
        cpu::transform(&mut plane[..side * grid], &*self.grid_forward, 1, 1.0);
        cpu::transform(plane, &*self.grid_forward, grid, 1.0);
    }

    /// A line's samples, in the FFT's order.
    fn gather(&self, plane: &[Complex32], line: &Line, spectrum: &mut [Complex32]) {
        let Sizes { kept, grid, .. } = self.design.sizes;
        let spacing = if line.flipped { -1.0 } else { 1.0 } * grid as f64 / kept as f64;
        let (sine, cosine) = line.direction.sin_cos();
        let around = |position: f64| {
            let (first, weights) = footprint(position, self.reach);
            let cells = &self.cells[(first + self.reach as isize) as usize..][..2 * REACH];
            std::array::from_fn::<_, { 2 * REACH }, _>(|tap| {
                (cells[tap].0, cells[tap].1 * weights[tap])
            })
        };
        for (bin, (sample, factor)) in spectrum.iter_mut().zip(&self.design.radial).enumerate() {
            // Nyquist's is left out.
            let radius = if 2 * bin == kept { 0.0 } else { signed(bin, kept) as f64 * spacing };
            let across = around(radius * cosine);
            let row_sum = |(v, weight): (usize, Complex32)| {
                across.iter().map(|(u, weight)| plane[v * grid + u] * weight).sum::<Complex32>()
                    * weight
            };
            let sum: Complex32 = around(radius * sine).into_iter().map(row_sum).sum();
            *sample = if 2 * bin == kept { Complex32::ZERO } else { sum * factor.conj() };
        }
    }
}
