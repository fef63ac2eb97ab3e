//! Transforms of any length.
//!
//! With a prime factor above 13, Bluestein's identity `2nk = n² + k² − (k − n)²` makes the
//! transform a convolution with a chirp. That is a round trip of a smooth length, and so one kernel
//! wherever that length fits a tile (Bluestein, IEEE Transactions on Audio and Electroacoustics 18,
//! 1970).

use cubecl::prelude::*;
use cubelens_backends::{self as backends, Buffer, Gpu};
use num_complex::{Complex32, Complex64};

use super::{
    Argument, Gain, GainLaunch, Load, Order, Route, Store, Transform, fast_length, is_smooth,
};
use crate::fft::WidePlanner;
use crate::kernel::{Complex, ReadOnly, multiply};
use crate::{Device, Result};

/// Multiplies a hook's `length` points by the chirp; beyond them, it loads zeros and stores nothing.
#[derive(CubeType, CubeLaunch)]
pub struct Chirped<Hook: LaunchArg> {
    hook: Hook,
    chirp: ReadOnly<Complex>,
    #[cube(comptime)]
    length: usize,
}

#[cube]
impl<Hook: Load> Load for Chirped<Hook> {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        // Without a branch, all of a thread's loads are under way at once.
        let inside = index < this.length;
        let index = select(inside, index, 0);
        let value = multiply(Hook::load(&this.hook, line, index), this.chirp[index]);
        select(inside, value, Complex::new(0.0))
    }
}

#[cube]
impl<Hook: Store> Store for Chirped<Hook> {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex) {
        let product = multiply(value, this.chirp[select(index < this.length, index, 0)]);
        if index < this.length {
            Hook::store(&mut this.hook, line, index, product);
        }
    }
}

struct Chirp {
    factors: Buffer<Complex32>,
    /// The spectrum of its conjugate, scaled for the round trip.
    spectrum: Buffer<Complex32>,
}

/// A forward or inverse transform of lines of any length.
pub struct Dft {
    pub transform: Transform,
    chirp: Option<Chirp>,
}

impl Dft {
    pub fn new(device: &Device, length: usize, order: Order, route: Route) -> Result<Self> {
        if is_smooth(length) {
            return Ok(Self {
                transform: Transform::new(device, length, order, route)?,
                chirp: None,
            });
        }
        let padded = fast_length(2 * length - 1);
        device.raw.check_room(&[length, padded].map(Buffer::<Complex32>::bytes))?;
        let sign = if route == Route::Inverse { 1.0 } else { -1.0 };
        let factor = |index: u64| {
            // Reduced exactly, since the square outgrows a float's precision.
            let half_turns = (index * index % (2 * length as u64)) as f64 / length as f64;
            Complex64::cis(sign * std::f64::consts::PI * half_turns)
        };
        let factors: Vec<_> = (0..length as u64).map(factor).collect();
        let mut spectrum = vec![Complex64::ZERO; padded];
        for (index, factor) in factors.iter().enumerate() {
            spectrum[index] = factor.conj() / padded as f64;
            spectrum[(padded - index) % padded] = spectrum[index];
        }
        WidePlanner::new().plan_fft_forward(padded).process(&mut spectrum);
        let table = |values: Vec<Complex64>| {
            device.table(
                &values
                    .iter()
                    .map(|value| Complex32::new(value.re as f32, value.im as f32))
                    .collect::<Vec<_>>(),
            )
        };
        Ok(Self {
            transform: Transform::new(device, padded, order, Route::RoundTrip)?,
            chirp: Some(Chirp { factors: table(factors)?, spectrum: table(spectrum)? }),
        })
    }

    pub fn run<L: Load, S: Store, R: Runtime>(
        &mut self,
        gpu: &Gpu<R>,
        lines: usize,
        source: Argument<L, R>,
        target: Argument<S, R>,
    ) -> backends::Result<()> {
        let Some(Chirp { factors, spectrum }) = &self.chirp else {
            return self.transform.run::<L, S, R>(gpu, lines, source, target);
        };
        self.transform.filter::<Chirped<L>, Gain, Chirped<S>, R>(
            gpu,
            lines,
            ChirpedLaunch::new(source, factors.arg(), factors.len()),
            GainLaunch::new(spectrum.arg()),
            ChirpedLaunch::new(target, factors.arg(), factors.len()),
        )
    }
}
