//! Paganin's phase retrieval for a sample of one material (Paganin, Mayo, Gureyev, Miller and
//! Wilkins, Journal of Microscopy 206, 2002).

use std::f64::consts::TAU;

use ndarray::{Array1, Array2, Ix3, s};
use num_complex::{Complex32, Complex64};

use super::resample::Resampling;
use crate::fft::engine::fast_length;
use crate::fft::{Filter, WidePlanner, signed};
use crate::{Device, DeviceArray, Error, Result};

/// A photon's wavelength in metres, times its energy in keV.
const WAVELENGTH_KEV: f64 = 1.239_841_98e-9;
/// The filter's kernel falls by e in each decay length, and is cut after so many.
const DECAY_LENGTHS: f64 = 10.0;
/// The gain has a kink at Nyquist's frequency, which rings for a few pixels more.
const RINGING: usize = 8;
const MAX_MARGIN: usize = 8192;

/// The padded pictures that are filtered at once hold about this many pixels.
const BATCH_PIXELS: usize = 16 << 20;
/// The filter's memory is at most this many times its input's: the output, the spectra, and the
/// transforms' scratch.
#[cfg(feature = "io")]
pub const COPIES: u64 = 8;

/// What phase retrieval needs to know of the sample, the beam and the detector.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Propagation {
    /// The material's δ/β.
    pub delta_beta: f64,
    /// The beam's energy in keV.
    pub energy: f64,
    /// From the sample to the detector, in millimetres.
    pub distance: f64,
    /// In micrometres, after any binning.
    pub pixel_size: f64,
}

impl Propagation {
    /// In pixels. The gain is `1 / (1 + (2π·length·f)²)`, for `f` in cycles per pixel.
    fn decay_length(&self) -> Result<f64> {
        for (name, value) in [
            ("paganin", self.delta_beta),
            ("energy", self.energy),
            ("distance", self.distance),
            ("pixel-size", self.pixel_size),
        ] {
            if !(value.is_finite() && value > 0.0) {
                return Err(Error::option(name, format!("{value} is not above zero")));
            }
        }
        let area =
            WAVELENGTH_KEV / self.energy * 1e-3 * self.distance * self.delta_beta / (2.0 * TAU);
        let length = area.sqrt() / (1e-6 * self.pixel_size);
        if DECAY_LENGTHS * length > MAX_MARGIN as f64 {
            let problem = format!(
                "it would blur over {:.0} pixels, past the limit of {MAX_MARGIN}; the units are keV, mm and µm",
                DECAY_LENGTHS * length
            );
            return Err(Error::option("paganin", problem));
        }
        Ok(length)
    }

    /// The pixels to either side that matter. Whoever filters a part of a detector's rows needs so
    /// many more above and below it.
    pub fn margin(&self) -> Result<usize> {
        Ok((DECAY_LENGTHS * self.decay_length()?).ceil() as usize + RINGING)
    }
}

/// The length of the transform for `len` pixels between their margins.
pub fn padded(len: usize, margin: usize) -> usize {
    fast_length(len + 2 * margin)
}

/// The gain `1 / (1 + strength·|f|²)` on `shape`, with all of its kernel beyond the margins moved
/// onto them.
///
/// That gain is `∫ exp(−t)·exp(−t·strength·|f|²) dt`, a mixture of Gaussians, and each of those is
/// folded along one axis at a time. The trapezoid rule in `ln t` is good to 1e-8 at this step.
fn folded_gain(
    strength: f64,
    reach: usize,
    margin: [usize; 2],
    shape: (usize, usize),
) -> Array2<Complex32> {
    const STEP: f64 = 0.5;
    const TIMES: i32 = 42;
    let times = Vec::from_iter((0..TIMES).map(|count| (3.0 - STEP * f64::from(count)).exp()));
    let mut planner = WidePlanner::new();
    let mut factors = |margin: usize, len: usize| {
        let whole = fast_length(4 * reach);
        let mut factors = Array2::zeros((times.len(), len));
        for (time, mut factor) in times.iter().zip(factors.outer_iter_mut()) {
            let gaussian =
                |bin| (-time * strength * (signed(bin, whole) as f64 / whole as f64).powi(2)).exp();
            let mut taps =
                Vec::from_iter((0..whole).map(|bin| Complex64::from(gaussian(bin) / whole as f64)));
            planner.plan_fft_inverse(whole).process(&mut taps);
            let mut folded = vec![Complex64::ZERO; len];
            for (place, tap) in taps.iter().enumerate() {
                let offset = signed(place, whole).clamp(-(margin as isize), margin as isize);
                folded[offset.rem_euclid(len as isize) as usize] += tap;
            }
            planner.plan_fft_forward(len).process(&mut folded);
            factor.iter_mut().zip(folded).for_each(|(gain, bin)| *gain = bin.re);
        }
        factors
    };
    let weights = Array1::from_iter(times.iter().map(|time| STEP * time * (-time).exp()));
    let down = factors(margin[0], shape.0).reversed_axes() * weights;
    down.dot(&factors(margin[1], shape.1).slice(s![.., ..=shape.1 / 2]))
        .mapv(|gain| (gain as f32).into())
}

/// Divides the spectrum of each picture of transmissions by `1 + πλz(δ/β)|f|²`. Past the detector,
/// its edge is repeated.
///
/// ```
/// use cubelens::Device;
/// use cubelens::tomography::correct::{Paganin, Propagation};
///
/// let device = Device::best()?;
/// let fringes = ndarray::Array3::from_shape_fn((1, 8, 200), |(.., x)| [0.4, 0.6][x % 2]);
/// let propagation = Propagation { delta_beta: 100.0, energy: 20.0, distance: 20.0, pixel_size: 1.0 };
/// let light = Paganin::new(&device, (8, 200), propagation)?.run(&device.upload(fringes.view())?)?;
/// assert!((light.download()?[(0, 4, 100)] - 0.5).abs() < 0.01);
/// # Ok::<(), cubelens::Error>(())
/// ```
pub struct Paganin {
    device: Device,
    /// The rows and the columns of a picture.
    size: [usize; 2],
    /// Down, and across.
    margin: [usize; 2],
    filter: Filter,
    /// The padded pictures, before and after.
    batch: Option<[DeviceArray<f32, Ix3>; 2]>,
}

impl Paganin {
    /// Plans for projections of `(rows, columns)`.
    pub fn new(device: &Device, shape: (usize, usize), propagation: Propagation) -> Result<Self> {
        Self::for_slab(device, shape.into(), shape.0, propagation)
    }

    /// Plans for `size` pixels of a detector that is `height` rows high.
    pub(crate) fn for_slab(
        device: &Device,
        size: [usize; 2],
        height: usize,
        propagation: Propagation,
    ) -> Result<Self> {
        crate::separable::check_picture(device, size.into())?;
        let length = propagation.decay_length()?;
        let margin = Self::margins([height, size[1]], propagation)?;
        let shape = (padded(size[0], margin[0]), padded(size[1], margin[1]));
        let reach = propagation.margin()?;
        let strength = (TAU * length).powi(2);
        let filter = if margin == [reach; 2] {
            Filter::from_fn(device, shape, |fy, fx| 1.0 / (1.0 + strength * (fy * fy + fx * fx)))
        } else {
            device.check_floats(&[shape.0, shape.1])?;
            Filter::new(device, shape, folded_gain(strength, reach, margin, shape).view())
        }?;
        Ok(Self { device: device.clone(), size, margin, filter, batch: None })
    }

    /// Down, and across. Whatever lies a whole detector away is its edge, so no margin is wider.
    pub(crate) fn margins(detector: [usize; 2], propagation: Propagation) -> Result<[usize; 2]> {
        let reach = propagation.margin()?;
        Ok(detector.map(|len| reach.min(len.saturating_sub(1))))
    }

    /// Filters each projection of `transmissions`.
    pub fn run(&mut self, transmissions: &DeviceArray<f32, Ix3>) -> Result<DeviceArray<f32, Ix3>> {
        let mut filtered = DeviceArray::unwritten(&self.device, transmissions.raw_dim())?;
        self.run_into(transmissions, &mut filtered).map(|()| filtered)
    }

    /// As [`run`](Self::run), into an existing array.
    pub fn run_into(
        &mut self,
        transmissions: &DeviceArray<f32, Ix3>,
        filtered: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        let device = self.device.clone();
        let shape @ [angles, rows, columns] = [transmissions.dim().0, self.size[0], self.size[1]];
        transmissions.check("the scan", &device, &shape)?;
        filtered.check("the result", &device, &shape)?;
        let step = (BATCH_PIXELS / self.padded_size().iter().product::<usize>()).max(1);
        let step = angles.div_ceil(angles.div_ceil(step).max(1)).max(1);
        self.reserve(step)?;
        for first in (0..angles).step_by(step) {
            let part = Resampling::of(&transmissions.buffer, shape);
            let part = self.apply(part.select(first..angles.min(first + step)))?;
            part.write(&device, [rows, columns], &mut filtered.buffer, first)?;
        }
        Ok(())
    }

    fn padded_size(&self) -> [usize; 2] {
        [0, 1].map(|axis| padded(self.size[axis], self.margin[axis]))
    }

    /// Makes room to filter so many projections at once.
    pub(crate) fn reserve(&mut self, angles: usize) -> Result<()> {
        self.batch.take_if(|[input, _]| input.dim().0 < angles);
        if self.batch.is_none() {
            let [rows, columns] = self.padded_size();
            let array = || DeviceArray::unwritten(&self.device, Ix3(angles, rows, columns));
            self.batch = Some([array()?, array()?]);
        }
        Ok(())
    }

    /// Filters as many projections as there is room for. The window stays where it was.
    pub(crate) fn apply(&mut self, transmissions: Resampling) -> Result<Resampling<'_>> {
        let [rows, columns] = self.padded_size();
        let [down, across] = self.margin.map(|pixels| pixels as i32);
        let angles = transmissions.count();
        let [input, output] = self.batch.as_mut().expect("the room is reserved first");
        let padded = transmissions.shifted([-down, -across]);
        padded.write(&self.device, [rows, columns], &mut input.buffer, 0)?;
        self.filter.run_into(input, output)?;
        Ok(Resampling::of(&output.buffer, [angles, rows, columns]).shifted([down, across]))
    }
}
