//! Paganin's phase retrieval for a sample of one material.

use std::f64::consts::TAU;

use ndarray::Ix3;

use crate::fft::Filter;
use crate::fft::engine::fast_length;
use crate::{Device, DeviceArray, Error, Result};

/// A photon's wavelength in metres, times its energy in keV.
const WAVELENGTH_KEV: f64 = 1.239_841_98e-9;
/// The filter's kernel falls by e in each decay length, and is cut after so many.
const DECAY_LENGTHS: f64 = 10.0;
/// The gain has a kink at Nyquist's frequency, which rings for a few pixels more.
const RINGING: usize = 8;
const MAX_MARGIN: usize = 8192;

/// What the user knows of the beam and the sample.
#[derive(Clone, Copy, Debug)]
pub struct Propagation {
    pub delta_beta: f64,
    pub kev: f64,
    pub millimetres: f64,
}

/// The gain is `1 / (1 + (2π·length·f)²)`, for `f` in cycles per pixel.
#[derive(Clone, Copy, Debug)]
pub struct Decay {
    length: f64,
}

impl Propagation {
    pub fn decay(&self, pixel_micrometres: Option<f64>) -> Result<Decay> {
        for (name, value) in
            [("paganin", self.delta_beta), ("energy", self.kev), ("distance", self.millimetres)]
        {
            if !(value.is_finite() && value > 0.0) {
                return Err(Error::option(name, format!("{value} is not above zero")));
            }
        }
        let pixel = pixel_micrometres
            .ok_or_else(|| Error::option("pixel-size", "phase retrieval needs it"))?;
        let area =
            WAVELENGTH_KEV / self.kev * 1e-3 * self.millimetres * self.delta_beta / (2.0 * TAU);
        let length = area.sqrt() / (1e-6 * pixel);
        if DECAY_LENGTHS * length > MAX_MARGIN as f64 {
            let problem = format!(
                "it would blur over {:.0} pixels, past the limit of {MAX_MARGIN}; the units are keV, mm and µm",
                DECAY_LENGTHS * length
            );
            return Err(Error::option("paganin", problem));
        }
        Ok(Decay { length })
    }
}

impl Decay {
    /// The pixels to either side that matter.
    pub fn margin(&self) -> usize {
        (DECAY_LENGTHS * self.length).ceil() as usize + RINGING
    }
}

/// The length of the transform for `len` pixels between their margins.
pub fn padded(len: usize, margin: usize) -> usize {
    fast_length(len + 2 * margin)
}

/// Filters a batch of padded transmission pictures.
pub struct Retrieval {
    filter: Filter,
    pub input: DeviceArray<f32, Ix3>,
    pub output: DeviceArray<f32, Ix3>,
}

impl Retrieval {
    /// Its memory is at most this many times its input's: the output, the spectra, and the
    /// transforms' scratch.
    pub const COPIES: u64 = 8;

    pub fn new(device: &Device, decay: Decay, shape: Ix3) -> Result<Self> {
        let gain =
            |fy: f64, fx: f64| 1.0 / (1.0 + (TAU * decay.length).powi(2) * (fy * fy + fx * fx));
        Ok(Self {
            filter: Filter::from_fn(device, (shape[1], shape[2]), gain)?,
            input: DeviceArray::unwritten(device, shape)?,
            output: DeviceArray::unwritten(device, shape)?,
        })
    }

    pub fn run(&mut self) -> Result<()> {
        self.filter.run_into(&self.input, &mut self.output)
    }
}
