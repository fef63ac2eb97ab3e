//! One phase correlation, from two pictures to its peak.

use std::f64::consts::PI;

use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::{Dimension, Ix2};
use num_complex::{Complex32, Complex64};
use rayon::prelude::*;

use super::kernels;
use super::pattern::multiply_without_pattern;
use crate::fft::{self, RealInversePlan, RealPlan, signed};
use crate::kernel::THREADS;
use crate::{Device, DeviceArray, Result};

/// The sigma of the peak in pixels. A wider one ignores more of the noisy high frequencies.
const PEAK_SIGMA: f64 = 1.2;
/// Beyond so many pixels from a peak, a summit is another one.
const PEAK_REACH: usize = 3;
/// Bins below this share of the mean's are too near rounding error to have their phase trusted.
pub const FLOOR: f32 = 1e-7;
/// Each column is searched in so many parts, to give a GPU threads enough.
const BANDS: usize = 8;

#[derive(Clone, Copy)]
pub struct Peak {
    /// Down and across.
    pub shift: [f64; 2],
    pub height: f64,
    /// That of the highest other one.
    pub rival: f64,
}

pub struct Correlation {
    device: Device,
    /// For either picture, a factor for each row and then for each column.
    windows: [Buffer<f32>; 2],
    /// The weight of each row of the half spectrum, then of each column.
    weights: Buffer<f32>,
    forward: RealPlan,
    inverse: RealInversePlan,
    /// The spectrum of each image, then the product of their phases.
    spectra: [DeviceArray<Complex32, Ix2>; 3],
    plane: DeviceArray<f32, Ix2>,
    /// `(bands, columns)`: the bits of the highest value, and its row.
    summits: Buffer<[u32; 2]>,
    near: Buffer<[f32; 3]>,
}

/// The Gaussian weights of an axis, with a mean of 1.
pub fn weights(len: usize) -> Vec<f32> {
    let weight =
        |bin| (-2.0 * (PI * PEAK_SIGMA * signed(bin, len) as f64 / len as f64).powi(2)).exp();
    let mean = (0..len).map(weight).sum::<f64>() / len as f64;
    (0..len).map(|bin| (weight(bin) / mean) as f32).collect()
}

/// Hann's window on the part of an axis that another one still overlaps when it lies `offset` before. It is
/// divided by the length, so that no bin is larger than the picture's values.
fn window(len: usize, offset: isize) -> impl Iterator<Item = f32> {
    let width = len.saturating_sub(offset.unsigned_abs()).max(1);
    // Each phase is the last one turned by a step, since a sine costs more than its pixels on a GPU.
    let step = Complex64::cis(PI / width as f64);
    let phases =
        std::iter::successors(Some(Complex64::cis(0.5 * PI / width as f64)), move |phase| {
            Some(phase * step)
        });
    let bump = phases.take(width).map(move |phase| (phase.im.powi(2) / len as f64) as f32);
    let zeros = || std::iter::repeat(0.0);
    zeros().take(offset.max(0) as usize).chain(bump).chain(zeros()).take(len)
}

/// The offset of a Gaussian's centre from the middle of three samples, and its height over theirs.
pub fn vertex(samples: [f32; 3]) -> (f64, f64) {
    let middle = f64::from(samples[1]);
    let [before, after] =
        [samples[0], samples[2]].map(|sample| (f64::from(sample) / middle).clamp(1e-6, 1.0).ln());
    let offset = if before + after < 0.0 { 0.5 * (before - after) / (before + after) } else { 0.0 };
    (offset, (0.25 * (after - before) * offset).exp())
}

/// The second spectrum's phases less the first's, weighted, into the third. There is a weight for each row, and
/// then for each column.
pub fn multiply_phases(
    spectra: &mut [DeviceArray<Complex32, impl Dimension>; 3],
    weights: &Buffer<f32>,
) -> Result<()> {
    let [first, second, product] = spectra;
    let (device, len) = (first.device().clone(), first.len());
    let bins = *first.shape().last().expect("it has axes");
    let height = len / bins;
    if device.is_cpu() {
        let first = first.buffer.host();
        let second = second.buffer.host();
        let weights = weights.host();
        let phase = |bins: &[Complex32], at: usize| {
            bins[at].unscale((bins[at].norm() + FLOOR * bins[0].norm()).max(f32::MIN_POSITIVE))
        };
        product.buffer.host_mut().par_iter_mut().enumerate().for_each(|(at, value)| {
            *value = phase(second, at)
                * phase(first, at).conj()
                * weights[at / bins]
                * weights[height + at % bins];
        });
        return Ok(());
    }
    // Bounds: the spectra have one shape, and there is a weight for each row and column.
    on_gpu!(device.raw, |gpu| launch!(
        gpu,
        len.div_ceil(THREADS),
        THREADS,
        kernels::multiply_phases(
            first.buffer.arg(),
            second.buffer.arg(),
            weights.arg(),
            product.buffer.arg_out(),
            height,
            bins
        )
    ))?;
    Ok(())
}

impl Correlation {
    pub fn new(device: &Device, (height, width): (usize, usize)) -> Result<Self> {
        let options = fft::Options::default();
        let forward = RealPlan::new(device, &[height, width], options.clone())?;
        let half = || DeviceArray::unwritten(device, Ix2(height, width / 2 + 1));
        Ok(Self {
            device: device.clone(),
            windows: [device.buffer(height + width)?, device.buffer(height + width)?],
            weights: device.table(&[weights(height), weights(width)].concat())?,
            forward,
            inverse: RealInversePlan::new(device, &[height, width], options)?,
            spectra: [half()?, half()?, half()?],
            plane: DeviceArray::unwritten(device, Ix2(height, width))?,
            summits: device.buffer(height.div_ceil(height.div_ceil(BANDS)) * width)?,
            near: device.buffer(3)?,
        })
    }

    /// The second picture's window lies `offset` beyond the first's. Both have the plan's shape.
    pub fn transform(
        &mut self,
        pictures: [&DeviceArray<f32, Ix2>; 2],
        offset: [isize; 2],
    ) -> Result<()> {
        let (height, width) = self.plane.dim();
        for (buffer, sign) in self.windows.iter_mut().zip([-1, 1]) {
            buffer.write(&Vec::from_iter(
                window(height, sign * offset[0]).chain(window(width, sign * offset[1])),
            ))?;
        }
        for (number, picture) in pictures.into_iter().enumerate() {
            self.fade(picture, number)?;
            self.forward.run_into(&self.plane, &mut self.spectra[number])?;
        }
        Ok(())
    }

    /// The peak of the pictures that were transformed last.
    pub async fn by_phase(&mut self) -> Result<Option<Peak>> {
        multiply_phases(&mut self.spectra, &self.weights)?;
        let peak = self.find_peak().await?;
        Ok(peak.map(|peak| Peak { height: peak.height.min(1.0), ..peak }))
    }

    /// The same without a camera's fixed pattern. Its heights count standard deviations of the correlation.
    pub async fn without_pattern(&mut self) -> Result<Option<Peak>> {
        if !multiply_without_pattern(&mut self.spectra, &self.weights).await? {
            return Ok(None);
        }
        let Some(Peak { shift, height, rival }) = self.find_peak().await? else { return Ok(None) };
        let deviation = self.plane.norm_async().await? / (self.plane.len() as f64).sqrt();
        Ok(Some(Peak { shift, height: height / deviation, rival: rival / deviation }))
    }

    /// The peak of the product, once that is transformed back.
    async fn find_peak(&mut self) -> Result<Option<Peak>> {
        let (height, width) = self.plane.dim();
        self.inverse.run_into(&self.spectra[2], &mut self.plane)?;

        let summits = self.find_summits().await?;
        let place_of = |number: usize| [summits[number][1] as usize, number % width];
        let highest = |counts: &dyn Fn([usize; 2]) -> bool| {
            let mut best = (0.0, [0, 0]);
            for (number, &[bits, _]) in summits.iter().enumerate() {
                if f32::from_bits(bits) > best.0 && counts(place_of(number)) {
                    best = (f32::from_bits(bits), place_of(number));
                }
            }
            best
        };
        let (_, [row, column]) = highest(&|_| true);
        let is_near =
            |a: usize, b: usize, len: usize| a.abs_diff(b).min(len - a.abs_diff(b)) <= PEAK_REACH;
        let (rival, _) = highest(&|[y, x]| !(is_near(y, row, height) && is_near(x, column, width)));

        let near = self.surroundings(row, column).await?;
        if !(near[1][1].is_finite() && near[1][1] > 0.0) {
            return Ok(None);
        }
        let (down, rise_y) = vertex(near.map(|line| line[1]));
        let (across, rise_x) = vertex(near[1]);
        Ok(Some(Peak {
            shift: [signed(row, height) as f64 + down, signed(column, width) as f64 + across],
            height: f64::from(near[1][1]) * rise_y * rise_x,
            rival: rival.into(),
        }))
    }

    fn fade(&mut self, picture: &DeviceArray<f32, Ix2>, number: usize) -> Result<()> {
        let (height, width) = self.plane.dim();
        let window = &self.windows[number];
        if self.device.is_cpu() {
            let (down, across) = window.host().split_at(height);
            let lines = self
                .plane
                .buffer
                .host_mut()
                .par_chunks_mut(width)
                .zip(picture.buffer.host().par_chunks(width));
            lines.zip(down).for_each(|((faded, line), down)| {
                for ((faded, value), across) in faded.iter_mut().zip(line).zip(across) {
                    *faded = value * (down * across);
                }
            });
            return Ok(());
        }
        let cubes = (height * width).div_ceil(THREADS);
        // Bounds: both planes have this shape, and the window a factor for each row and column.
        Ok(on_gpu!(self.device.raw, |gpu| launch!(
            gpu,
            cubes,
            THREADS,
            kernels::fade(
                picture.buffer.arg(),
                window.arg(),
                self.plane.buffer.arg_out(),
                height,
                width
            )
        ))?)
    }

    /// The plane's values around a place in it.
    async fn surroundings(&mut self, row: usize, column: usize) -> Result<[[f32; 3]; 3]> {
        let (height, width) = self.plane.dim();
        let plane = &self.plane.buffer;
        if self.device.is_cpu() {
            let around =
                |at: usize, len: usize| [at + len - 1, at, at + 1].map(|place| place % len);
            let line = |y: usize| around(column, width).map(|x| plane.host()[y * width + x]);
            return Ok(around(row, height).map(line));
        }
        // Bounds: places are wrapped into the plane, and there are nine threads.
        on_gpu!(self.device.raw, |gpu| {
            launch!(
                gpu,
                1,
                9,
                kernels::surroundings(plane.arg(), self.near.arg_out(), row, column, height, width)
            )
        })?;
        let mut near = [[0.0; 3]; 3];
        self.near.read(&mut near).await?;
        Ok(near)
    }

    async fn find_summits(&mut self) -> Result<Vec<[u32; 2]>> {
        let (height, width) = self.plane.dim();
        let rows = height.div_ceil(BANDS);
        if self.device.is_cpu() {
            let bands =
                self.plane.buffer.host().par_chunks(rows * width).enumerate().flat_map_iter(
                    |(band, values)| {
                        let mut summits = vec![(f32::NEG_INFINITY, 0); width];
                        for (line, row) in values.chunks(width).zip((band * rows) as u32..) {
                            for (summit, &value) in summits.iter_mut().zip(line) {
                                *summit = if value > summit.0 { (value, row) } else { *summit };
                            }
                        }
                        summits.into_iter().map(|(value, row)| [value.to_bits(), row])
                    },
                );
            return Ok(bands.collect());
        }
        let cubes = self.summits.len().div_ceil(THREADS);
        // Bounds: there is a record for each column of each band of the plane.
        on_gpu!(self.device.raw, |gpu| launch!(
            gpu,
            cubes,
            THREADS,
            kernels::column_summits(
                self.plane.buffer.arg(),
                self.summits.arg_out(),
                height,
                width,
                rows
            )
        ))?;
        Ok(self.summits.to_vec().await?)
    }
}
