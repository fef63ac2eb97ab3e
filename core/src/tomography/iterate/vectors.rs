//! Sums and updates in which each slice has a number of its own, and no slice depends on the others.

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use rayon::prelude::*;

use crate::device::Scratch;
use crate::kernel::{ReadOnly, THREADS, thread_index, unit_index};
use crate::{Device, Result};

/// The cubes that share one slice's sum.
const PARTS: usize = 128;

/// An array `(outer, slices, inner)`: sinograms have the angles outside, and a volume nothing.
#[derive(Clone, Copy)]
pub struct Shape {
    pub outer: usize,
    pub slices: usize,
    pub inner: usize,
}

impl Shape {
    pub fn len(self) -> usize {
        self.outer * self.slices * self.inner
    }
}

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

/// A cube owns one of `parts` interleaved parts of a slice's `count` values, and adds them as a tree.
#[cube(launch_unchecked)]
fn add_up(
    values: &ReadOnly<f32>,
    sums: &mut Array<f32>,
    slices: usize,
    inner: usize,
    count: usize,
    parts: usize,
    #[comptime] squares: bool,
) {
    let unit = unit_index();
    let slice = (CUBE_POS / parts).min(slices - 1);
    let mut own = f32::new(0.0);
    for step in 0..(count - 1) / (parts * THREADS) + 1 {
        let place = (step * parts + CUBE_POS % parts) * THREADS + unit;
        if place < count {
            let value = values[(place / inner * slices + slice) * inner + place % inner];
            own += if comptime!(squares) { value * value } else { value };
        }
    }
    let mut shared = SharedMemory::<f32>::new(THREADS);
    shared[unit] = own;
    #[unroll]
    for level in 1..comptime!(THREADS.ilog2() as usize + 1) {
        sync_cube();
        if unit < comptime!(THREADS >> level) {
            let other = shared[unit + comptime!(THREADS >> level)];
            shared[unit] += other;
        }
    }
    if unit == 0 && CUBE_POS < slices * parts {
        sums[CUBE_POS] = shared[0];
    }
}

/// Each slice's sum of squares, in an order that its size alone decides.
#[derive(Default)]
pub struct Squares {
    partial: Scratch<f32>,
    sums: Scratch<f32>,
}

impl Squares {
    pub fn measure(&mut self, device: &Device, shape: Shape, values: &Buffer<f32>) -> Result<()> {
        let Shape { outer, slices, inner } = shape;
        let sums = self.sums.reserve(device, slices)?;
        if device.is_cpu() {
            let of_line =
                |line: &[f32]| line.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>();
            let lines: Vec<f64> =
                values.host()[..shape.len()].par_chunks(inner).map(of_line).collect();
            for (slice, sum) in sums.host_mut()[..slices].iter_mut().enumerate() {
                *sum = lines[slice..].iter().step_by(slices).sum::<f64>() as f32;
            }
            return Ok(());
        }
        let count = outer * inner;
        let parts = PARTS.min(count.div_ceil(THREADS));
        let partial = self.partial.reserve(device, slices * parts)?;
        // Bounds: a place is below `count` and a slice below `slices`, and only so many sums are stored.
        Ok(on_gpu!(device.raw, |gpu| {
            launch!(
                gpu,
                slices * parts,
                THREADS,
                add_up(values.arg(), partial.arg_out(), slices, inner, count, parts, true)
            )?;
            launch!(
                gpu,
                slices,
                THREADS,
                add_up(partial.arg(), sums.arg_out(), slices, parts, parts, 1, false)
            )
        })?)
    }

    /// After [`measure`](Self::measure).
    pub fn sums(&self) -> &Buffer<f32> {
        self.sums.buffer()
    }
}
