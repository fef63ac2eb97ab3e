//! The picture of a spectrum.

use cubecl::prelude::*;
use cubelens_backends::{launch, on_gpu};
use ndarray::Dimension;
use rayon::prelude::*;

use super::{Options, RealPlan};
use crate::kernel::{Complex, ReadOnly, THREADS, thread_index};
use crate::{DeviceArray, Error, Result};

/// Where a pixel of the centred spectra `(pages, height, width)` is in the half spectra. The
/// missing half is the other, turned about the origin.
#[cube]
fn bin_of(pixel: usize, height: usize, width: usize) -> usize {
    let page = pixel / width / height;
    let y = pixel / width % height;
    let x = pixel % width;
    let middle_y = height / 2;
    let middle_x = width / 2;
    let (mut row, mut column) = (middle_y + height - y, middle_x + width - x);
    if x >= middle_x {
        row = y + height - middle_y;
        column = x + width - middle_x;
    }
    (page * height + row % height) * (middle_x + 1) + column % width
}

/// A thread owns a pixel.
#[cube(launch_unchecked)]
fn log_power(
    half: &ReadOnly<Complex>,
    output: &mut Array<f32>,
    len: usize,
    height: usize,
    width: usize,
) {
    let pixel = thread_index();
    if pixel < len {
        let bin = half[bin_of(pixel, height, width)];
        // Scaled, so that the square of a large bin does not overflow.
        let unit = bin[0].abs().max(bin[1].abs()).max(1.0);
        let one = 1.0 / unit;
        let real = bin[0] / unit;
        let imaginary = bin[1] / unit;
        output[pixel] = 2.0 * unit.ln() + (one * one + real * real + imaginary * imaginary).ln();
    }
}

/// `ln(1 + |F|²)` of the 2-D transform of each picture, with frequency zero at
/// `(height/2, width/2)`.
///
/// ```
/// let ones = cubelens::Device::best()?.upload(ndarray::Array2::ones((4, 6)).view())?;
/// let spectrum = cubelens::fft::log_power_spectrum(&ones)?.download()?;
/// assert!((spectrum[(2, 3)] - (1.0 + 24.0f32 * 24.0).ln()).abs() < 1e-4);
/// # Ok::<(), cubelens::Error>(())
/// ```
pub fn log_power_spectrum<D: Dimension>(
    pictures: &DeviceArray<f32, D>,
) -> Result<DeviceArray<f32, D>> {
    RealPlan::new(pictures.device(), pictures.shape(), Options { dims: Some(2) })?
        .log_power_spectrum(pictures)
}

impl RealPlan {
    /// [`log_power_spectrum`] with this plan, which is to be one of the last two axes.
    pub fn log_power_spectrum<D: Dimension>(
        &mut self,
        pictures: &DeviceArray<f32, D>,
    ) -> Result<DeviceArray<f32, D>> {
        let device = pictures.device();
        let shape = pictures.shape();
        let len = pictures.len();
        let half = self.run(pictures)?;
        let [.., height, width] = *shape else {
            return Err(Error::Input(format!("an array of {shape:?} has no rows and columns")));
        };
        let mut output = DeviceArray::unwritten(device, pictures.raw_dim())?;
        if device.is_cpu() {
            output.buffer.host_mut().par_iter_mut().enumerate().for_each(|(pixel, value)| {
                let bin = half.buffer.host()[bin_of(pixel, height, width)];
                *value = (f64::from(bin.re).powi(2) + f64::from(bin.im).powi(2)).ln_1p() as f32;
            });
        } else {
            // Bounds: `bin_of` reduces its row and its column to those of the half spectrum.
            on_gpu!(device.raw, |gpu| launch!(
                gpu,
                len.div_ceil(THREADS),
                THREADS,
                log_power(half.buffer.arg(), output.buffer.arg_out(), len, height, width)
            ))?;
        }
        Ok(output)
    }
}
