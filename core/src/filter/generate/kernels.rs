//! A cube owns one filter, so that it can sum the taps and normalise them in the same launch.

use std::f64::consts::TAU;

use cubecl::prelude::*;

use super::kernel::{Formula, LEAST_SUM, Normalize, Shape};
use crate::kernel::{Complex, ReadOnly, THREADS, complex, unit_index};
use crate::trigonometry::cosine_of_turns;

const WAVE: u32 = 0;
const RIDGE: u32 = 1;
const BELL: u32 = 2;
const BAND: u32 = 3;

const BY_SUM: u32 = 1;
const ZERO_MEAN: u32 = 2;
const UNIT: u32 = 3;

/// The fields of a [`Filter`] in their order, the floats and the integers apart. `start` is its
/// first tap's place in the bank.
pub fn record(formula: &Formula, start: usize) -> ([f32; 7], [u32; 6]) {
    let (shape, period, phase) = match formula.shape {
        Shape::Wave { period, phase } => (WAVE, period, phase),
        Shape::Ridge => (RIDGE, 1.0, 0.0),
        Shape::Bell => (BELL, 1.0, 0.0),
        Shape::Band => (BAND, 1.0, 0.0),
    };
    let normalize = match formula.normalize {
        Normalize::None => 0,
        Normalize::Sum => BY_SUM,
        Normalize::ZeroMean => ZERO_MEAN,
        Normalize::Unit => UNIT,
    };
    let (sine, cosine) = formula.theta.sin_cos();
    let [along, across] = formula.sigmas;
    (
        [cosine, sine, 1.0 / along, 1.0 / across, 1.0 / period, phase / TAU, formula.gain]
            .map(|number| number as f32),
        [
            shape,
            normalize,
            formula.is_round.into(),
            formula.height as u32,
            formula.width as u32,
            start as u32,
        ],
    )
}

#[derive(CubeType)]
struct Filter {
    cosine: f32,
    sine: f32,
    /// One over each sigma.
    along: f32,
    across: f32,
    frequency: f32,
    /// In turns.
    phase: f32,
    gain: f32,
    shape: u32,
    normalize: u32,
    is_round: bool,
    height: usize,
    width: usize,
    start: usize,
}

#[cube]
fn bell(u: f32, v: f32) -> f32 {
    (-0.5 * (u * u + v * v)).exp()
}

#[cube]
impl Filter {
    /// A tap before any sum divides it, and for a band the tap of the wider bell.
    fn parts(&self, tap: usize) -> Complex {
        let x = f32::cast_from(tap % self.width) - f32::cast_from((self.width - 1) / 2);
        let y = f32::cast_from(tap / self.width) - f32::cast_from((self.height - 1) / 2);
        let (u, v) = (x * self.cosine + y * self.sine, y * self.cosine - x * self.sine);
        let mut value = bell(u * self.along, v * self.across);
        let mut wider = f32::new(0.0);
        if self.shape == WAVE {
            value *= cosine_of_turns(u * self.frequency + self.phase);
        } else if self.shape == RIDGE {
            value *= (u * u * self.along * self.along - 1.0) * self.along * self.along;
        } else if self.shape == BAND {
            value = bell(u * self.along, v * self.along);
            wider = bell(u * self.across, v * self.across);
        }
        let is_cut =
            self.is_round && 4.0 * (x * x + y * y) > f32::cast_from(self.width * self.width);
        complex(select(is_cut, 0.0, value), wider)
    }

    fn position(&self, tap: usize, pitch: usize) -> usize {
        self.start + tap / self.width * pitch + tap % self.width
    }
}

/// The sum over the cube, for each of its threads.
#[cube]
fn total(own: Complex, shared: &mut SharedMemory<Complex>) -> Complex {
    sync_cube();
    shared[unit_index()] = own;
    sync_cube();
    let mut sum = Complex::new(0.0);
    for thread in 0..THREADS {
        sum += shared[thread];
    }
    sum
}

/// A thread evaluates its taps anew in each of three rounds, which costs less than storing them.
#[cube(launch_unchecked)]
pub fn generate(
    numbers: &ReadOnly<f32>,
    counts: &ReadOnly<u32>,
    bank: &mut Array<f32>,
    filters: usize,
    pitch: usize,
) {
    let index = CUBE_POS.min(filters - 1);
    let number = 7 * index;
    let count = 6 * index;
    let filter = Filter {
        cosine: numbers[number],
        sine: numbers[number + 1],
        along: numbers[number + 2],
        across: numbers[number + 3],
        frequency: numbers[number + 4],
        phase: numbers[number + 5],
        gain: numbers[number + 6],
        shape: counts[count],
        normalize: counts[count + 1],
        is_round: counts[count + 2] == 1,
        height: counts[count + 3] as usize,
        width: counts[count + 4] as usize,
        start: counts[count + 5] as usize,
    };
    let first = unit_index();
    let taps = filter.height * filter.width;
    let mut shared = SharedMemory::<Complex>::new(THREADS);

    let mut own = Complex::new(0.0);
    for tap in range_stepped(first, taps, THREADS) {
        own += filter.parts(tap);
    }
    let sums = total(own, &mut shared);
    let near = select(filter.shape >= BELL, 1.0 / sums[0], 1.0);
    let far = select(filter.shape == BAND, 1.0 / sums[1], 0.0);
    let sum = select(filter.shape == BAND, 0.0, sums[0] * near);
    let mean = select(filter.normalize >= ZERO_MEAN, sum / f32::cast_from(taps), 0.0);

    own = Complex::new(0.0);
    for tap in range_stepped(first, taps, THREADS) {
        let parts = filter.parts(tap);
        let value = parts[0] * near - parts[1] * far - mean;
        own += complex(value.abs(), value * value);
    }
    let sizes = total(own, &mut shared);
    let mut factor = filter.gain;
    if filter.normalize == BY_SUM && sum.abs() > LEAST_SUM * sizes[0] {
        factor /= sum;
    } else if filter.normalize == UNIT && sizes[1] > 0.0 {
        factor /= sizes[1].sqrt();
    }

    if CUBE_POS < filters {
        for tap in range_stepped(first, taps, THREADS) {
            let parts = filter.parts(tap);
            bank[filter.position(tap, pitch)] = (parts[0] * near - parts[1] * far - mean) * factor;
        }
    }
}
