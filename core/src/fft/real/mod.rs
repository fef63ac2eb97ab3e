//! Transforms between real arrays and their half spectra.

mod kernels;
mod rows;

use cubelens_backends::Buffer;
use ndarray::Dimension;
use num_complex::Complex32;

pub(super) use kernels::{Bins, BinsLaunch, BinsOut, BinsOutLaunch, Layout};
pub(super) use rows::Rows;

use super::axes::Axes;
use super::{Options, too_large};
use crate::{Device, DeviceArray, Error, Result};

/// What both directions have: the last axis, and the others with the memory between the two.
struct Steps {
    device: Device,
    real: Vec<usize>,
    half: Vec<usize>,
    rows: Rows,
    others: Option<(Axes, Buffer<Complex32>)>,
}

impl Steps {
    fn new(device: &Device, shape: &[usize], options: Options, inverse: bool) -> Result<Self> {
        let (first, last) = (options.first_axis(device, shape)?, shape.len() - 1);
        let half = [&shape[..last], &[shape[last] / 2 + 1]].concat();
        let build = || {
            let others = || -> Result<_> {
                Ok((
                    Axes::new(device, &half, first..last, inverse)?,
                    device.buffer(half.iter().product())?,
                ))
            };
            let mut rows = Rows::new(device, shape[last], Layout::plain(half[last]), inverse)?;
            rows.reserve(device, shape[..last].iter().product())?;
            let others = (first < last).then(others).transpose()?;
            Ok(Self {
                device: device.clone(),
                real: shape.into(),
                half: half.clone(),
                rows,
                others,
            })
        };
        build().map_err(|error| too_large(error, shape))
    }

    fn lines(&self) -> usize {
        self.real.iter().rev().skip(1).product()
    }

    fn allocate<T: crate::Element, D: Dimension>(
        &self,
        shape: &[usize],
    ) -> Result<DeviceArray<T, D>> {
        let dim = D::from_dimension(&ndarray::IxDyn(shape));
        let dim =
            dim.ok_or_else(|| Error::Input(format!("the input has other axes than {shape:?}")))?;
        DeviceArray::unwritten(&self.device, dim)
    }
}

/// Transforms real arrays of one shape into half spectra, as NumPy's `rfftn`.
///
/// ```
/// use cubelens::Device;
/// use cubelens::fft::{Options, RealInversePlan, RealPlan};
///
/// let device = Device::best()?;
/// let line = device.upload(ndarray::aview1(&[1.0, 2.0, 3.0, 4.0, 5.0]))?;
/// let half = RealPlan::new(&device, &[5], Options::default())?.run(&line)?;
/// assert_eq!(half.shape(), [3]);
/// let back = RealInversePlan::new(&device, &[5], Options::default())?.run(&half)?;
/// assert!((back.download()?[3] - 4.0).abs() < 1e-5);
/// # Ok::<(), cubelens::Error>(())
/// ```
pub struct RealPlan(Steps);

impl RealPlan {
    /// `shape` is the real array's.
    pub fn new(device: &Device, shape: &[usize], options: Options) -> Result<Self> {
        Steps::new(device, shape, options, false).map(Self)
    }

    /// The half spectrum, whose last axis has `N/2 + 1` bins.
    pub fn run<D: Dimension>(
        &mut self,
        input: &DeviceArray<f32, D>,
    ) -> Result<DeviceArray<Complex32, D>> {
        let mut output = self.0.allocate(&self.0.half)?;
        self.run_into(input, &mut output).map(|()| output)
    }

    /// As [`run`](Self::run), into an existing array.
    pub fn run_into<D: Dimension>(
        &mut self,
        input: &DeviceArray<f32, D>,
        output: &mut DeviceArray<Complex32, D>,
    ) -> Result<()> {
        let lines = self.0.lines();
        let Steps { device, real, half, rows, others } = &mut self.0;
        input.check("the input", device, real)?;
        output.check("the output", device, half)?;
        let Some((axes, between)) = others else {
            return rows.forward(device, lines, &input.buffer, &mut output.buffer);
        };
        rows.forward(device, lines, &input.buffer, between)?;
        axes.run(device, between, &mut output.buffer)
    }
}

/// Transforms half spectra back into real arrays of one shape, as NumPy's `irfftn`.
pub struct RealInversePlan(Steps);

impl RealInversePlan {
    /// `shape` is the real array's, since a half spectrum does not tell whether that is odd.
    pub fn new(device: &Device, shape: &[usize], options: Options) -> Result<Self> {
        Steps::new(device, shape, options, true).map(Self)
    }

    /// The real array.
    pub fn run<D: Dimension>(
        &mut self,
        input: &DeviceArray<Complex32, D>,
    ) -> Result<DeviceArray<f32, D>> {
        let mut output = self.0.allocate(&self.0.real)?;
        self.run_into(input, &mut output).map(|()| output)
    }

    /// As [`run`](Self::run), into an existing array.
    pub fn run_into<D: Dimension>(
        &mut self,
        input: &DeviceArray<Complex32, D>,
        output: &mut DeviceArray<f32, D>,
    ) -> Result<()> {
        let lines = self.0.lines();
        let Steps { device, real, half, rows, others } = &mut self.0;
        input.check("the input", device, half)?;
        output.check("the output", device, real)?;
        let Some((axes, between)) = others else {
            return rows.inverse(device, lines, &input.buffer, &mut output.buffer);
        };
        axes.run(device, &input.buffer, between)?;
        rows.inverse(device, lines, between, &mut output.buffer)
    }
}
