//! Sums and updates in which each slice has a number of its own, and no slice depends on the others.

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use rayon::prelude::*;

use crate::device::Scratch;
use crate::kernel::{ReadOnly, THREADS, thread_index, unit_index};
use crate::tomography::project::Shape;
use crate::{Device, Result};

/// The cubes that share one slice's sum.
const PARTS: usize = 128;

/// What becomes of a value `a`, given the other array's `b` and a factor `f`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Update {
    /// `a + f·b`
    Add,
    /// `a − f·b`
    Subtract,
    /// `b + f·a`
    Scale,
    /// `f·(b − a)`
    Residual,
}

/// Where the factor comes from. It is zero where its divisor is not above a floor.
#[derive(Clone, Copy)]
pub enum Factor<'a> {
    /// For each slice, the first number over the second.
    Ratio(&'a Buffer<f32>, &'a Buffer<f32>),
    /// For each place within a slice, one over that of an array `(outer, inner)`, above this floor.
    Reciprocal(&'a Buffer<f32>, f32),
}

#[cube]
fn updated(a: f32, b: f32, factor: f32, #[comptime] update: Update) -> f32 {
    if comptime!(update == Update::Add) {
        a + factor * b
    } else if comptime!(update == Update::Subtract) {
        a - factor * b
    } else if comptime!(update == Update::Scale) {
        b + factor * a
    } else {
        factor * (b - a)
    }
}

/// A thread owns a value.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
fn update_values(
    values: &mut Array<f32>,
    others: &ReadOnly<f32>,
    dividends: &ReadOnly<f32>,
    divisors: &ReadOnly<f32>,
    floor: f32,
    slices: usize,
    inner: usize,
    len: usize,
    #[comptime] is_ratio: bool,
    #[comptime] update: Update,
) {
    let index = thread_index();
    if index < len {
        let line = index / inner;
        let place =
            if comptime!(is_ratio) { line % slices } else { line / slices * inner + index % inner };
        let dividend = if comptime!(is_ratio) { dividends[place] } else { f32::new(1.0) };
        let divisor = divisors[place];
        values[index] = updated(
            values[index],
            others[index],
            select(divisor > floor, dividend / divisor, 0.0),
            update,
        );
    }
}

impl Update {
    pub fn run(
        self,
        device: &Device,
        shape: Shape,
        values: &mut Buffer<f32>,
        others: &Buffer<f32>,
        factor: Factor,
    ) -> Result<()> {
        const PIECE: usize = 1 << 14;
        let Shape { slices, inner, .. } = shape;
        let len = shape.len();
        let (dividends, divisors, floor, is_ratio) = match factor {
            Factor::Ratio(dividends, divisors) => (dividends, divisors, 1e-30, true),
            Factor::Reciprocal(divisors, floor) => (divisors, divisors, floor, false),
        };
        if device.is_cpu() {
            let quotient = |dividend: f32, divisor: f32| {
                if divisor > floor { dividend / divisor } else { 0.0 }
            };
            let lines =
                values.host_mut()[..len].par_chunks_mut(inner).zip(others.host().par_chunks(inner));
            lines.enumerate().for_each(|(line, (values, others))| {
                let pieces = values.par_chunks_mut(PIECE).zip(others.par_chunks(PIECE));
                pieces.enumerate().for_each(|(piece, (values, others))| {
                    let pairs = values.iter_mut().zip(others);
                    if is_ratio {
                        let factor = quotient(
                            dividends.host()[line % slices],
                            divisors.host()[line % slices],
                        );
                        return pairs.for_each(|(a, &b)| *a = updated(*a, b, factor, self));
                    }
                    let divisors = &divisors.host()[line / slices * inner + piece * PIECE..];
                    pairs.zip(divisors).for_each(|((a, &b), &divisor)| {
                        *a = updated(*a, b, quotient(1.0, divisor), self)
                    });
                });
            });
            return Ok(());
        }
        // Bounds: both arrays have this shape, and the factor's have one for each slice or each place.
        Ok(on_gpu!(device.raw, |gpu| launch!(
            gpu,
            len.div_ceil(THREADS),
            THREADS,
            update_values(
                values.arg_mut(),
                others.arg(),
                dividends.arg(),
                divisors.arg(),
                floor,
                slices,
                inner,
                len,
                is_ratio,
                self
            )
        ))?)
    }
}

/// What is made of the values of a slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Fold {
    Sum,
    /// The sum of their squares, in the unit of [`inverse_unit`].
    Squares,
    /// The greatest of their magnitudes.
    Peak,
}

/// The bits of the power of two that brings a number with these bits near 1. Scaling by it rounds nothing,
/// and keeps the squares of very large or small values within the range of f32.
#[cube]
pub fn inverse_unit(bits: u32) -> u32 {
    (254 - (bits >> 23).min(253)) << 23
}

#[cube]
fn folded(a: f32, b: f32, #[comptime] fold: Fold) -> f32 {
    if comptime!(fold == Fold::Peak) { a.max(b.abs()) } else { a + b }
}

/// A cube owns one of `parts` interleaved parts of a slice's `count` values, and folds them as a tree.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
fn fold_slices(
    values: &ReadOnly<f32>,
    peaks: &ReadOnly<f32>,
    results: &mut Array<f32>,
    slices: usize,
    inner: usize,
    count: usize,
    parts: usize,
    #[comptime] fold: Fold,
) {
    let unit = unit_index();
    let slice = (CUBE_POS / parts).min(slices - 1);
    let peak = peaks[slice].max(peaks[(slice ^ 1).min(slices - 1)]);
    let scale = f32::reinterpret(inverse_unit(u32::reinterpret(peak)));
    let mut own = f32::new(0.0);
    for step in 0..(count - 1) / (parts * THREADS) + 1 {
        let place = (step * parts + CUBE_POS % parts) * THREADS + unit;
        if place < count {
            let value = values[(place / inner * slices + slice) * inner + place % inner];
            if comptime!(fold == Fold::Squares) {
                let scaled = scale * value;
                own += scaled * scaled;
            } else {
                own = folded(own, value, fold);
            }
        }
    }
    let mut shared = SharedMemory::<f32>::new(THREADS);
    shared[unit] = own;
    #[unroll]
    for level in 1..comptime!(THREADS.ilog2() as usize + 1) {
        sync_cube();
        if unit < comptime!(THREADS >> level) {
            let both = folded(shared[unit], shared[unit + comptime!(THREADS >> level)], fold);
            shared[unit] = both;
        }
    }
    if unit == 0 && CUBE_POS < slices * parts {
        results[CUBE_POS] = shared[0];
    }
}

/// One number for each slice, made in an order that its size alone decides.
#[derive(Default)]
pub struct Reduction {
    partial: Scratch<f32>,
    results: Scratch<f32>,
}

impl Reduction {
    /// Each slice's greatest magnitude.
    pub fn measure_peaks(
        &mut self,
        device: &Device,
        shape: Shape,
        values: &Buffer<f32>,
    ) -> Result<()> {
        self.measure(device, shape, values, values, Fold::Peak)
    }

    /// Each slice's sum of squares, in a unit near its entry of `peaks`. The slices of a pair leak into each
    /// other by their rounding, so they share the greater of their units.
    pub fn measure_squares(
        &mut self,
        device: &Device,
        shape: Shape,
        values: &Buffer<f32>,
        peaks: &Buffer<f32>,
    ) -> Result<()> {
        self.measure(device, shape, values, peaks, Fold::Squares)
    }

    fn measure(
        &mut self,
        device: &Device,
        shape: Shape,
        values: &Buffer<f32>,
        peaks: &Buffer<f32>,
        fold: Fold,
    ) -> Result<()> {
        let Shape { outer, slices, inner } = shape;
        let results = self.results.reserve(device, slices)?;
        if device.is_cpu() {
            let of_line = |line: &[f32]| match fold {
                Fold::Peak => line.iter().fold(0.0, |peak, value| value.abs().max(peak)).into(),
                _ => line.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>(),
            };
            let lines: Vec<f64> =
                values.host()[..shape.len()].par_chunks(inner).map(of_line).collect();
            for (slice, result) in results.host_mut()[..slices].iter_mut().enumerate() {
                let own = lines[slice..].iter().step_by(slices).copied();
                let peak = peaks.host()[slice].max(peaks.host()[(slice ^ 1).min(slices - 1)]);
                *result = match fold {
                    Fold::Peak => own.fold(0.0, f64::max),
                    _ => {
                        own.sum::<f64>()
                            * f64::from(f32::from_bits(inverse_unit(peak.to_bits()))).powi(2)
                    }
                } as f32;
            }
            return Ok(());
        }
        let count = outer * inner;
        let parts = PARTS.min(count.div_ceil(THREADS));
        let partial = self.partial.reserve(device, slices * parts)?;
        let last = if fold == Fold::Peak { fold } else { Fold::Sum };
        Ok(on_gpu!(device.raw, |gpu| {
            // Bounds: a place is below `count` and a slice below `slices`, `peaks` has a value for each slice,
            // and only so many results are stored.
            launch!(
                gpu,
                slices * parts,
                THREADS,
                fold_slices(
                    values.arg(),
                    peaks.arg(),
                    partial.arg_out(),
                    slices,
                    inner,
                    count,
                    parts,
                    fold
                )
            )?;
            // Bounds: the same, for the `parts` values of each slice.
            launch!(
                gpu,
                slices,
                THREADS,
                fold_slices(
                    partial.arg(),
                    peaks.arg(),
                    results.arg_out(),
                    slices,
                    parts,
                    parts,
                    1,
                    last
                )
            )
        })?)
    }

    /// The numbers that were last measured.
    pub fn values(&self) -> &Buffer<f32> {
        self.results.buffer()
    }
}
