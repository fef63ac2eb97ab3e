//! The shift between two pictures, to a fraction of a pixel, by phase correlation (Kuglin and
//! Hines, IEEE Conference on Cybernetics and Society, 1975).
//!
//! Both are faded toward their edges and transformed. The product of their phases transforms back
//! into a peak at the shift. A Gaussian weight on that product makes the peak a Gaussian, whose
//! centre three samples along each axis give exactly.
//!
//! ```
//! use cubelens::{Device, register};
//!
//! let device = Device::best()?;
//! let speckle = |(y, x): (usize, usize)| ((y * 91 + x * 57 + y * x * x) % 101) as f32;
//! let scene = ndarray::Array2::from_shape_fn((70, 70), speckle);
//! let first = device.upload(scene.slice(ndarray::s![3..67, 0..64]))?;
//! let second = device.upload(scene.slice(ndarray::s![0..64, 5..69]))?;
//! let found = register::Plan::new(&device, (64, 64))?.run(&first, &second)?;
//! assert!((found.dy - 3.0).abs() < 0.1 && (found.dx + 5.0).abs() < 0.1);
//! # Ok::<(), cubelens::Error>(())
//! ```

mod kernels;

use std::f64::consts::PI;

use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::{Array2, Ix2};
use num_complex::Complex32;
use rayon::prelude::*;

use crate::fft::{self, RealInversePlan, RealPlan, signed};
use crate::kernel::THREADS;
use crate::pointwise::Pointwise;
use crate::{Border, Device, DeviceArray, Error, Result, Warning, WarningKind, layout};

/// The sigma of the peak in pixels. A wider one ignores more of the noisy high frequencies.
const PEAK_SIGMA: f64 = 1.2;
/// Bins below this share of the mean's are too near rounding error to have their phase trusted.
const FLOOR: f32 = 1e-7;
/// Unrelated pictures give a peak of about 20 over the root of their pixels.
const SURE_PEAK: f64 = 30.0;

/// How the first picture moves onto the second.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Registration {
    /// Down, in pixels, within half the picture's height.
    pub dy: f64,
    /// To the right, within half its width.
    pub dx: f64,
    /// The height of the correlation's peak: 1 for equal pictures, and near 0 for unrelated ones.
    pub peak: f64,
    /// It is false where the peak is hardly higher than that of unrelated pictures.
    pub is_sure: bool,
}

impl Registration {
    /// Its warning, unless it is sure.
    pub fn warning(&self) -> Option<Warning> {
        let message = "the peak is weak: the pictures may not show the same scene";
        (!self.is_sure).then(|| Warning::new(WarningKind::RegisterUnsure, message))
    }
}

/// Registers pairs of grey pictures of one size.
pub struct Plan {
    device: Device,
    window: DeviceArray<f32, Ix2>,
    /// The weight of each row of the half spectrum, then of each column.
    weights: Buffer<f32>,
    forward: RealPlan,
    inverse: RealInversePlan,
    /// Of each picture, then the product of their phases.
    spectra: [DeviceArray<Complex32, Ix2>; 3],
    plane: DeviceArray<f32, Ix2>,
    /// The highest value of each column, and its row as a float's bits.
    peaks: Buffer<[u32; 2]>,
}

/// The Gaussian weights of an axis, with a mean of 1.
fn weights(len: usize) -> Vec<f32> {
    let weight =
        |bin| (-2.0 * (PI * PEAK_SIGMA * signed(bin, len) as f64 / len as f64).powi(2)).exp();
    let mean = (0..len).map(weight).sum::<f64>() / len as f64;
    (0..len).map(|bin| (weight(bin) / mean) as f32).collect()
}

/// The offset of a Gaussian's centre from the middle of three samples, and its height over theirs.
fn vertex(samples: [f32; 3]) -> (f64, f64) {
    let middle = f64::from(samples[1]);
    let [before, after] =
        [samples[0], samples[2]].map(|sample| (f64::from(sample) / middle).clamp(1e-6, 1.0).ln());
    let offset = if before + after < 0.0 { 0.5 * (before - after) / (before + after) } else { 0.0 };
    (offset, (0.25 * (after - before) * offset).exp())
}

impl Plan {
    /// Plans for pictures of `(height, width)`.
    pub fn new(device: &Device, shape: (usize, usize)) -> Result<Self> {
        let (height, width) = shape;
        let options = fft::Options::default();
        let forward = RealPlan::new(device, &[height, width], options.clone())?;
        // Hann's window, divided by the size so that no bin is larger than the picture's values.
        let fade = |len: usize| -> Vec<f32> {
            (0..len)
                .map(|at| ((PI * (at as f64 + 0.5) / len as f64).sin().powi(2) / len as f64) as f32)
                .collect()
        };
        let (down, across) = (fade(height), fade(width));
        let half = || DeviceArray::unwritten(device, Ix2(height, width / 2 + 1));
        Ok(Self {
            device: device.clone(),
            window: device
                .upload(Array2::from_shape_fn(shape, |(y, x)| down[y] * across[x]).view())?,
            weights: device.table(&[weights(height), weights(width)].concat())?,
            forward,
            inverse: RealInversePlan::new(device, &[height, width], options)?,
            spectra: [half()?, half()?, half()?],
            plane: DeviceArray::unwritten(device, Ix2(height, width))?,
            peaks: device.buffer(width)?,
        })
    }

    /// Finds the shift by which `first` moves onto `second`.
    #[cfg(not(target_family = "wasm"))]
    pub fn run(
        &mut self,
        first: &DeviceArray<f32, Ix2>,
        second: &DeviceArray<f32, Ix2>,
    ) -> Result<Registration> {
        pollster::block_on(self.run_async(first, second))
    }

    /// Finds the shift by which `first` moves onto `second`.
    pub async fn run_async(
        &mut self,
        first: &DeviceArray<f32, Ix2>,
        second: &DeviceArray<f32, Ix2>,
    ) -> Result<Registration> {
        let pictures = [("the first picture", first), ("the second picture", second)];
        for ((role, picture), spectrum) in pictures.into_iter().zip(&mut self.spectra) {
            picture.check(role, &self.device, self.window.shape())?;
            picture.to_f32_into(&mut self.plane)?;
            Pointwise::Times.run(&mut self.plane, &self.window, 0.0)?;
            self.forward.run_into(&self.plane, spectrum)?;
        }
        self.multiply_phases()?;
        self.inverse.run_into(&self.spectra[2], &mut self.plane)?;

        let (row, column) = self.find_peak().await?;
        let windows = [(row as isize - 1, 3), (column as isize - 1, 3)];
        let near = layout::window(&self.plane, &windows, Border::Wrap)?.download_async().await?;
        if !(near[(1, 1)].is_finite() && near[(1, 1)] > 0.0) {
            return Err(Error::Input(
                "a picture is all zero, or has values that are not finite".into(),
            ));
        }
        let (down, rise_y) = vertex([0, 1, 2].map(|at| near[(at, 1)]));
        let (across, rise_x) = vertex([0, 1, 2].map(|at| near[(1, at)]));
        let (height, width) = self.plane.dim();
        let peak = (f64::from(near[(1, 1)]) * rise_y * rise_x).min(1.0);
        Ok(Registration {
            dy: signed(row, height) as f64 + down,
            dx: signed(column, width) as f64 + across,
            peak,
            is_sure: peak >= (SURE_PEAK / (self.plane.len() as f64).sqrt()).min(0.5),
        })
    }

    /// The second spectrum's phases less the first's, weighted.
    fn multiply_phases(&mut self) -> Result<()> {
        let [first, second, product] = &mut self.spectra;
        let (height, bins) = first.dim();
        let len = first.len();
        if self.device.is_cpu() {
            let first = first.buffer.host();
            let second = second.buffer.host();
            let weights = self.weights.host();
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
        on_gpu!(self.device.raw, |gpu| launch!(
            gpu,
            len.div_ceil(THREADS),
            THREADS,
            kernels::multiply_phases(
                first.buffer.arg(),
                second.buffer.arg(),
                self.weights.arg(),
                product.buffer.arg_out(),
                height,
                bins
            )
        ))?;
        Ok(())
    }

    /// The row and the column of the correlation's highest value; of equals, the first.
    async fn find_peak(&mut self) -> Result<(usize, usize)> {
        let (height, width) = self.plane.dim();
        if self.device.is_cpu() {
            let values = self.plane.buffer.host();
            let best = (0..values.len())
                .fold(0, |best, at| if values[at] > values[best] { at } else { best });
            return Ok((best / width, best % width));
        }
        // Bounds: there is a record for each column of the plane.
        on_gpu!(self.device.raw, |gpu| launch!(
            gpu,
            width.div_ceil(THREADS),
            THREADS,
            kernels::column_summits(self.plane.buffer.arg(), self.peaks.arg_out(), height, width)
        ))?;
        let peaks = self.peaks.to_vec().await?;
        let value = |column: usize| f32::from_bits(peaks[column][0]);
        let column = (0..width).fold(0, |best, at| if value(at) > value(best) { at } else { best });
        Ok((peaks[column][1] as usize, column))
    }
}
