//! Both methods on the CPU.

use std::sync::Arc;

use cubelens_backends::Buffer;
use ndarray::Ix3;
use num_complex::Complex32;
use rayon::prelude::*;
use rustfft::{Fft, FftPlanner};

use super::Workload;
use super::spectral::Strips;
use crate::fft::cpu::transform;
use crate::separable::sum_lines;
use crate::{Device, DeviceArray, Result};

/// Fills `lines`, each as long as `columns`, with the continued picture's `rows`.
fn continue_rows<T: From<f32> + Send>(
    lines: &mut [T],
    picture: &[f32],
    width: usize,
    rows: &[u32],
    columns: &[u32],
) {
    lines.par_chunks_mut(columns.len()).zip(rows).for_each(|(line, &row)| {
        let row = picture.chunks_exact(width).nth(row as usize).unwrap_or_default();
        for (value, &column) in line.iter_mut().zip(columns) {
            *value = row.get(column as usize).copied().unwrap_or(0.0).into();
        }
    });
}

pub struct Direct {
    workload: Workload,
    /// Each filter turned round.
    bank: DeviceArray<f32, Ix3>,
    continued: Buffer<f32>,
}

impl Direct {
    pub fn new(
        device: &Device,
        workload: Workload,
        mut bank: DeviceArray<f32, Ix3>,
    ) -> Result<Self> {
        bank.buffer
            .host_mut()
            .chunks_mut(workload.rows * workload.columns)
            .for_each(<[f32]>::reverse);
        let continued = device.buffer(
            (workload.height + workload.rows - 1) * (workload.width + workload.columns - 1),
        )?;
        Ok(Self { workload, bank, continued })
    }

    pub fn run(&mut self, input: &[f32], output: &mut [f32]) {
        let workload @ Workload { height, width, rows, columns, .. } = self.workload;
        let stride = width + columns - 1;
        let sources = (workload.source_rows(height + rows - 1), workload.source_columns(stride));
        continue_rows(self.continued.host_mut(), input, width, &sources.0, &sources.1);
        let continued = self.continued.host();
        let bank = self.bank.buffer.host();
        output.par_chunks_mut(width).enumerate().for_each(|(line, sums)| {
            let weights = &bank[line / height * rows * columns..][..rows * columns];
            sum_lines(sums, weights, |tap| {
                Some(&continued[(line % height + tap / columns) * stride + tap % columns..])
            });
        });
    }
}

pub struct Spectral {
    workload: Workload,
    strips: Strips,
    /// Along the rows and along the columns.
    forward: [Arc<dyn Fft<f32>>; 2],
    inverse: [Arc<dyn Fft<f32>>; 2],
    gains: Buffer<Complex32>,
    spectrum: Buffer<Complex32>,
    product: Buffer<Complex32>,
}

fn transform_strips(
    values: &mut [Complex32],
    [rows, columns]: &[Arc<dyn Fft<f32>>; 2],
    factor: f32,
) {
    transform(values, rows.as_ref(), 1, factor);
    transform(values, columns.as_ref(), rows.len(), 1.0);
}

impl Spectral {
    pub fn new(device: &Device, workload: Workload, bank: &[f32]) -> Result<Self> {
        let strips = Strips::new(&workload);
        let mut planner = FftPlanner::new();
        let lengths = [strips.width, strips.height];
        let plane = strips.height * strips.width;
        let forward = lengths.map(|length| planner.plan_fft_forward(length));
        let mut gains =
            device.buffer::<Complex32>(workload.filters.div_ceil(2).saturating_mul(plane))?;
        device.fill(&mut gains, 0)?;
        let parts: &mut [f32] = bytemuck::cast_slice_mut(gains.host_mut());
        for (line, taps) in bank.chunks(workload.columns).enumerate() {
            let filter = line / workload.rows;
            let row = line % workload.rows;
            let start = 2 * (filter / 2 * plane + row * strips.width) + filter % 2;
            parts[start..].iter_mut().step_by(2).zip(taps).for_each(|(part, tap)| *part = *tap);
        }
        transform_strips(gains.host_mut(), &forward, 1.0 / plane as f32);
        let inverse = lengths.map(|length| planner.plan_fft_inverse(length));
        Ok(Self {
            workload,
            strips,
            forward,
            inverse,
            gains,
            spectrum: device.buffer(plane)?,
            product: device.buffer(plane)?,
        })
    }

    pub fn run(&mut self, input: &[f32], output: &mut [f32]) {
        let workload = self.workload;
        let strips = self.strips;
        let rows = workload.source_rows(strips.count * strips.advance + workload.rows - 1);
        let columns = workload.source_columns(strips.width);
        let pixels = workload.height * workload.width;
        let spectrum = self.spectrum.host_mut();
        let product = self.product.host_mut();
        for top in (0..workload.height).step_by(strips.advance) {
            continue_rows(spectrum, input, workload.width, &rows[top..], &columns);
            transform_strips(spectrum, &self.forward, 1.0);
            for (gains, pair) in
                self.gains.host().chunks(spectrum.len()).zip(output.chunks_mut(2 * pixels))
            {
                (&mut *product, &*spectrum, gains)
                    .into_par_iter()
                    .for_each(|(product, bin, gain)| *product = bin * gain);
                transform_strips(product, &self.inverse, 1.0);
                for (part, response) in pair.chunks_mut(pixels).enumerate() {
                    let valid =
                        product[(workload.rows - 1) * strips.width..].par_chunks(strips.width);
                    response[top * workload.width..]
                        .par_chunks_mut(workload.width)
                        .zip(valid)
                        .for_each(|(row, values)| {
                            let values = values[workload.columns - 1..].iter();
                            row.iter_mut()
                                .zip(values)
                                .for_each(|(to, from)| *to = [from.re, from.im][part]);
                        });
                }
            }
        }
    }
}
