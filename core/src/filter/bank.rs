//! Ready banks over orientations and scales.

use std::f64::consts::{PI, TAU};

use ndarray::{Array3, Ix3};

use super::generate::GABOR_SIGMA;
use super::{Kernel, Normalize, generate};
use crate::{Device, DeviceArray, Error, Result};

/// The most filters in a generated [`Bank`].
const MAX_FILTERS: usize = 4096;
/// The bands of HMAX's C1 layer.
const HMAX_BANDS: usize = 8;

/// What a bank gives for each of its outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Response {
    Linear,
    /// The energy of two filters' responses.
    Energy,
    S1,
}

/// Filters of one size.
#[derive(Clone, Debug)]
pub(super) enum Scale {
    Generated(Vec<Kernel>),
    Given(Array3<f32>),
}

/// Filters and what to make of their responses, for pictures on the host.
///
/// Its outputs run through the orientations of the first scale, then of the next. Orientation `k`
/// of `n` is at `θ = 180°·k/n`. A generated bank has at most 4096 outputs.
#[derive(Clone, Debug)]
pub struct Bank {
    pub(super) scales: Vec<Scale>,
    pub(super) response: Response,
    /// The outputs of each scale.
    pub(super) orientations: usize,
}

impl Bank {
    fn generated<S: Copy>(
        scales: &[S],
        orientations: usize,
        response: Response,
        filters: impl Fn(S) -> Vec<Kernel>,
    ) -> Result<Self> {
        if scales.is_empty() || scales.len() > MAX_FILTERS {
            return Err(Error::option("scales", format!("there must be from 1 to {MAX_FILTERS}")));
        }
        let most = MAX_FILTERS / scales.len();
        if !(1..=most).contains(&orientations) {
            return Err(Error::option(
                "orientations",
                format!("{orientations} is not from 1 to {most}"),
            ));
        }
        let scale = |&scale: &S| {
            let upright = filters(scale);
            match upright.iter().find_map(|kernel| kernel.side().err()) {
                Some(Error::Option { name, problem }) if name != "phase" => {
                    Err(Error::option("scales", problem))
                }
                Some(other) => Err(other),
                None => {
                    let angles =
                        (0..orientations).map(|step| 180.0 * step as f64 / orientations as f64);
                    Ok(Scale::Generated(
                        angles
                            .flat_map(|theta| upright.iter().map(move |kernel| kernel.theta(theta)))
                            .collect(),
                    ))
                }
            }
        };
        Ok(Self {
            scales: scales.iter().map(scale).collect::<Result<_>>()?,
            response,
            orientations,
        })
    }

    fn gabor_filter(period: f64, phase: f64) -> Kernel {
        let sigma = GABOR_SIGMA * period;
        Kernel::gabor(period)
            .phase(phase)
            .normalize(Normalize::ZeroMean)
            .gain(1.0 / (PI * sigma * sigma))
    }

    /// The quadrature energy of round Gabor filters of these periods, one octave wide and of zero
    /// mean. A grating of a filter's own period and orientation gives its amplitude.
    pub fn gabor(periods: &[f64], orientations: usize) -> Result<Self> {
        let pair = |period| [0.0, 90.0].map(|phase| Self::gabor_filter(period, phase)).into();
        Self::generated(periods, orientations, Response::Energy, pair)
    }

    /// The signed responses of the same filters at one phase, in degrees.
    pub fn gabor_at_phase(periods: &[f64], orientations: usize, phase: f64) -> Result<Self> {
        Self::generated(periods, orientations, Response::Linear, |period| {
            vec![Self::gabor_filter(period, phase)]
        })
    }

    /// The oriented second derivative of the picture blurred by each sigma, times σ², so that the
    /// scales compare. The filters have zero mean.
    pub fn dog(sigmas: &[f64], orientations: usize) -> Result<Self> {
        let filter =
            |sigma| vec![Kernel::dog(sigma).normalize(Normalize::ZeroMean).gain(1.0 / TAU)];
        Self::generated(sigmas, orientations, Response::Linear, filter)
    }

    /// HMAX's [S1 layer](super::s1) for filters of these sizes. γ is 0.3, and `div` falls from 4 at
    /// size 7 to 3.25 at size 37, where it stays. The model has the 16 odd sizes of that range, and
    /// 4 orientations.
    pub fn hmax(sizes: &[usize], orientations: usize) -> Result<Self> {
        let div = |size: usize| 4.0 - 0.025 * (size.clamp(7, 37) - 7) as f64;
        let filter = |size| vec![Kernel::hmax(size).div(div(size)).normalize(Normalize::Unit)];
        Self::generated(sizes, orientations, Response::S1, filter)
    }

    /// The two sizes of one of HMAX's bands, from 1 to 8, and the side of the windows
    /// that its [C1 layer](Self::pool) pools.
    ///
    /// ```
    /// use cubelens::Device;
    /// use cubelens::filter::{Bank, Options};
    ///
    /// let device = Device::best()?;
    /// let bar = ndarray::Array2::from_shape_fn((32, 32), |(y, _)| f32::from(y == 16));
    /// let (bank, side) = Bank::hmax_band(1, 4)?;
    /// let s1 = bank.apply(&device, bar.view(), Options::default())?;
    /// let c1 = bank.pool(&device, s1.view(), side)?;
    /// assert!(c1.dim() == (4, 8, 8) && c1[(0, 4, 4)] > 2.0 * c1[(2, 4, 4)]);
    /// # Ok::<(), cubelens::Error>(())
    /// ```
    pub fn hmax_band(band: usize, orientations: usize) -> Result<(Self, usize)> {
        if !(1..=HMAX_BANDS).contains(&band) {
            return Err(Error::option("c1", format!("band {band} is not from 1 to {HMAX_BANDS}")));
        }
        Ok((Self::hmax(&[4 * band + 3, 4 * band + 5], orientations)?, 2 * band + 6))
    }

    /// The signed responses of one's own filters `(filters, rows, columns)`.
    pub fn from_kernels(kernels: Array3<f32>) -> Result<Self> {
        if kernels.is_empty() || kernels.iter().any(|tap| !tap.is_finite()) {
            let problem =
                format!("its taps {:?} must be finite, and at least one", kernels.shape());
            return Err(Error::option("kernel", problem));
        }
        Ok(Self {
            orientations: kernels.dim().0,
            scales: vec![Scale::Given(kernels)],
            response: Response::Linear,
        })
    }

    /// The number of its outputs.
    pub fn outputs(&self) -> usize {
        self.scales.len() * self.orientations
    }

    /// All its filters at the size of the largest. An energy has two for each output.
    pub fn kernels(&self, device: &Device) -> Result<DeviceArray<f32, Ix3>> {
        let mut all = Vec::new();
        for scale in &self.scales {
            match scale {
                Scale::Given(taps) => return device.upload(taps.view()),
                Scale::Generated(filters) => all.extend(filters),
            }
        }
        generate(device, &all)
    }
}
