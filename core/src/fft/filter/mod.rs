//! Filtering in the frequency domain, with any gain.

mod kernels;

use std::sync::Arc;

use cubelens_backends::{Buffer, on_gpu};
use ndarray::{Array2, ArrayView2, Dimension};
use num_complex::Complex32;
use rayon::prelude::*;
use rustfft::{Fft, FftPlanner};

use super::engine::{Dft, Order, Route, Transform, is_smooth};
use super::real::{BinsLaunch, BinsOutLaunch, Layout, Rows};
use super::{Options, cpu, signed, too_large};
use crate::device::Scratch;
use crate::{Device, DeviceArray, Error, Result};
use kernels::{
    BLOCK, Columns, ColumnsLaunch, ColumnsOut, ColumnsOutLaunch, Gained, GainedLaunch, Gains,
    GainsLaunch,
};

/// The rows of the half spectra start on a cache line.
const ALIGNMENT: usize = 16;

enum Vertical {
    Cpu([Arc<dyn Fft<f32>>; 2]),
    /// The last forward pass, the gain and the first inverse pass are one kernel.
    Fused(Transform),
    /// The height has a prime factor above 13.
    Apart(Box<[Dft; 2]>),
}

/// Multiplies the spectrum of real pictures by a gain: `irfft2(rfft2(picture) · gain)`.
///
/// The pictures count as periodic. For a Gaussian with other borders, see [`blur`](crate::blur).
///
/// ```
/// use cubelens::{Device, fft};
///
/// let device = Device::best()?;
/// let stripes = ndarray::Array2::from_shape_fn((16, 16), |(_, x)| [0.0, 2.0][x % 2]);
/// let mut low_pass = fft::Filter::from_fn(&device, (16, 16), |fy, fx| f64::from(fy.hypot(fx) < 0.2))?;
/// let smooth = low_pass.run(&device.upload(stripes.view())?)?.download()?;
/// assert!(smooth.iter().all(|it| (it - 1.0).abs() < 1e-5));
/// # Ok::<(), cubelens::Error>(())
/// ```
pub struct Filter {
    device: Device,
    shape: (usize, usize),
    pitch: usize,
    gains: Buffer<f32>,
    is_real: bool,
    rows: [Rows; 2],
    /// The layouts of the spectra before and after the columns' transform.
    layouts: [Layout; 2],
    columns: Vertical,
    spectra: [Scratch<Complex32>; 2],
}

impl Filter {
    /// Plans for pictures of `(height, width)`, with a `gain` of `(height, width/2 + 1)` in the
    /// layout of a half spectrum.
    pub fn new(
        device: &Device,
        shape: (usize, usize),
        gain: ArrayView2<'_, Complex32>,
    ) -> Result<Self> {
        let (height, width) = shape;
        Options::default().first_axis(device, &[height, width])?;
        if gain.dim() != (height, width / 2 + 1) {
            let problem =
                format!("its shape is {:?}, not {:?}", gain.shape(), [height, width / 2 + 1]);
            return Err(Error::option("gain", problem));
        }
        Self::build(device, shape, gain).map_err(|error| too_large(error, &[height, width]))
    }

    /// Plans with a real gain that is a function of the frequencies `(fy, fx)`, in cycles per
    /// pixel, with `fy` from −½ to below ½ and `fx` from 0 to ½.
    pub fn from_fn(
        device: &Device,
        shape: (usize, usize),
        gain: impl Fn(f64, f64) -> f64,
    ) -> Result<Self> {
        let (height, width) = shape;
        Options::default().first_axis(device, &[height, width])?;
        let gain = Array2::from_shape_fn((height, width / 2 + 1), |(row, column)| {
            let vertical = signed(row, height) as f64 / height as f64;
            Complex32::from(gain(vertical, column as f64 / width as f64) as f32)
        });
        Self::new(device, shape, gain.view())
    }

    fn build(device: &Device, shape: (usize, usize), gain: ArrayView2<Complex32>) -> Result<Self> {
        let (height, width) = shape;
        let pitch = gain.ncols().next_multiple_of(ALIGNMENT);
        let is_real = !device.is_cpu() && gain.iter().all(|bin| bin.im == 0.0);
        let block = if device.is_cpu() { pitch } else { BLOCK };
        let floats = if is_real { 1 } else { 2 };
        let mut gains = vec![0.0; height * pitch * floats];
        for ((row, column), value) in gain.indexed_iter() {
            let position = (column / block * height + row) * block + column % block;
            let scaled = [value.re, value.im].map(|part| part / height as f32);
            gains[position * floats..][..floats].copy_from_slice(&scaled[..floats]);
        }
        let dft = |route| Dft::new(device, height, Order::Across, route);
        let columns = if device.is_cpu() {
            let mut planner = FftPlanner::new();
            Vertical::Cpu([planner.plan_fft_forward(height), planner.plan_fft_inverse(height)])
        } else if is_smooth(height) {
            Vertical::Fused(Transform::new(device, height, Order::Across, Route::RoundTrip)?)
        } else {
            Vertical::Apart([dft(Route::Forward)?, dft(Route::Inverse)?].into())
        };
        // A tile of few columns finds their rows far apart, and takes little from each cache line.
        let is_narrow = matches!(&columns, Vertical::Fused(fused) if fused.lanes() == Some(BLOCK));
        let layouts =
            [16, 2].map(|rows| Layout { pitch, block: (if is_narrow { rows } else { 1 }, BLOCK) });
        Ok(Self {
            layouts,
            device: device.clone(),
            shape,
            pitch,
            gains: device.table(&gains)?,
            is_real,
            rows: [
                Rows::new(device, width, layouts[0], false)?,
                Rows::new(device, width, layouts[1], true)?,
            ],
            columns,
            spectra: Default::default(),
        })
    }

    /// Filters each picture of `input`, whose last two axes are the plan's.
    pub fn run<D: Dimension>(
        &mut self,
        input: &DeviceArray<f32, D>,
    ) -> Result<DeviceArray<f32, D>> {
        let mut output = DeviceArray::unwritten(&self.device, input.raw_dim())?;
        self.run_into(input, &mut output).map(|()| output)
    }

    /// As [`run`](Self::run), into an existing array.
    pub fn run_into<D: Dimension>(
        &mut self,
        input: &DeviceArray<f32, D>,
        output: &mut DeviceArray<f32, D>,
    ) -> Result<()> {
        let pages = input.pages("the input", &self.device, self.shape)?;
        output.check("the output", &self.device, input.shape())?;
        if pages == 0 {
            return Ok(());
        }
        let device = &self.device.clone();
        let lines = pages * self.shape.0;
        self.rows.iter_mut().try_for_each(|rows| rows.reserve(device, lines))?;
        let len = self.layouts[0].len(lines).max(self.layouts[1].len(lines));
        let spectra = self.spectra[0].reserve(device, len)?;
        self.rows[0].forward(device, lines, &input.buffer, spectra)?;
        let filtered = self.filter_columns(pages, len)?;
        self.rows[1].inverse(device, lines, self.spectra[filtered].buffer(), &mut output.buffer)
    }

    /// Takes the first of the spectra, and says which holds the result.
    fn filter_columns(&mut self, pages: usize, len: usize) -> Result<usize> {
        let Self {
            device,
            shape: (height, _),
            pitch,
            gains,
            is_real,
            columns,
            spectra,
            layouts,
            ..
        } = self;
        let [first, second] = spectra;
        let lines = pages * *pitch;
        let pitch = *pitch;
        let height = *height;
        macro_rules! axis {
            ($spectra:expr) => {
                ColumnsLaunch::new(BinsLaunch::new($spectra.arg(), layouts[0]), pitch, height)
            };
        }
        macro_rules! axis_out {
            ($spectra:expr) => {
                ColumnsOutLaunch::new(
                    BinsOutLaunch::new($spectra.arg_out(), layouts[1]),
                    pitch,
                    height,
                )
            };
        }
        match columns {
            Vertical::Cpu([forward, inverse]) => {
                let values = &mut first.reserve(device, len)?.host_mut()[..len];
                let gains: &[Complex32] = bytemuck::cast_slice(gains.host());
                cpu::transform(values, forward.as_ref(), pitch, 1.0);
                values.par_chunks_mut(pitch).enumerate().for_each(|(row, bins)| {
                    bins.iter_mut()
                        .zip(&gains[row % height * pitch..])
                        .for_each(|(bin, gain)| *bin *= gain);
                });
                cpu::transform(values, inverse.as_ref(), pitch, 1.0);
                Ok(0)
            }
            Vertical::Fused(transform) => {
                transform.reserve(device, lines)?;
                second.reserve(device, len)?;
                on_gpu!(device.raw, |gpu| {
                    let gains = GainsLaunch::new(gains.arg(), height, pitch, *is_real);
                    transform.filter::<Columns, Gains, ColumnsOut, _>(
                        gpu,
                        lines,
                        axis!(first),
                        gains,
                        axis_out!(second),
                    )
                })?;
                Ok(1)
            }
            Vertical::Apart(dfts) => {
                dfts.iter_mut().try_for_each(|dft| dft.transform.reserve(device, lines))?;
                second.reserve(device, len)?;
                on_gpu!(device.raw, |gpu| {
                    dfts[0].run::<Columns, ColumnsOut, _>(
                        gpu,
                        lines,
                        axis!(first),
                        axis_out!(second),
                    )?;
                    let gains = GainsLaunch::new(gains.arg(), height, pitch, *is_real);
                    dfts[1].run::<Gained, ColumnsOut, _>(
                        gpu,
                        lines,
                        GainedLaunch::new(axis!(second), gains),
                        axis_out!(first),
                    )
                })?;
                Ok(0)
            }
        }
    }
}
