//! Small Fourier transforms in registers. A `Sequence` exists only while a kernel is compiled, so
//! these recursions leave straight-line code with constant factors.

use std::f64::consts::TAU;

use cubecl::prelude::*;

use crate::kernel::{Complex, complex, multiply, scale};

fn cosine(step: usize, steps: usize) -> f32 {
    (TAU * step as f64 / steps as f64).cos() as f32
}

fn sine(step: usize, steps: usize) -> f32 {
    (TAU * step as f64 / steps as f64).sin() as f32
}

/// How a radix splits into two smaller ones.
#[derive(Clone, Copy)]
struct Split {
    inner: usize,
    outer: usize,
    /// Coprime factors need no twiddles between them, only Good and Thomas's index maps.
    coprime: bool,
}

impl Split {
    /// `outer` is 1 for a prime.
    fn of(radix: usize) -> Self {
        let prime = (2..=radix).find(|factor| radix.is_multiple_of(*factor)).unwrap_or(1);
        let mut power = prime;
        while prime > 1 && radix.is_multiple_of(power * prime) {
            power *= prime;
        }
        let coprime = power < radix;
        let inner = match (coprime, prime) {
            (true, _) => power,
            (false, 2) if radix > 4 => 4,
            (false, _) => prime,
        };
        Self { inner, outer: radix / inner, coprime }
    }

    fn input(self, row: usize, column: usize) -> usize {
        let step = if self.coprime { self.inner } else { 1 };
        (row * self.outer + column * step) % (self.inner * self.outer)
    }

    fn twiddle(self, row: usize, column: usize) -> usize {
        if self.coprime { 0 } else { row * column }
    }

    fn output(self, bin: usize) -> usize {
        let column = if self.coprime { bin % self.outer } else { bin / self.inner };
        bin % self.inner * self.outer + column
    }
}

/// `value · exp(−2πi·step/steps)`, for `step < steps`.
#[cube]
fn rotate(value: Complex, #[comptime] step: usize, #[comptime] steps: usize) -> Complex {
    if comptime!(step == 0) {
        value
    } else if comptime!(4 * step == steps) {
        complex(value[1], -value[0])
    } else {
        let real = f32::new(comptime!(cosine(step, steps)));
        multiply(value, complex(real, f32::new(comptime!(-sine(step, steps)))))
    }
}

/// The forward transform of `radix` points.
#[cube]
pub fn butterfly(points: &Sequence<Complex>, #[comptime] radix: usize) -> Sequence<Complex> {
    let split = comptime!(Split::of(radix));
    let mut bins = Sequence::<Complex>::new();
    if comptime!(radix == 1) {
        bins.push(points[0]);
    } else if comptime!(radix == 2) {
        bins.push(points[0] + points[1]);
        bins.push(points[0] - points[1]);
    } else if comptime!(split.outer == 1) {
        odd_prime(points, &mut bins, radix);
    } else {
        composite(points, &mut bins, split);
    }
    bins
}

#[cube]
fn composite(points: &Sequence<Complex>, bins: &mut Sequence<Complex>, #[comptime] split: Split) {
    let radix = comptime!(split.inner * split.outer);
    let mut columns = Sequence::<Complex>::new();
    #[unroll]
    for column in 0..comptime!(split.outer) {
        let mut part = Sequence::<Complex>::new();
        #[unroll]
        for row in 0..comptime!(split.inner) {
            part.push(points[comptime!(split.input(row, column))]);
        }
        let part = butterfly(&part, comptime!(split.inner));
        #[unroll]
        for row in 0..comptime!(split.inner) {
            columns.push(rotate(part[row], comptime!(split.twiddle(row, column)), radix));
        }
    }
    let mut rows = Sequence::<Complex>::new();
    #[unroll]
    for row in 0..comptime!(split.inner) {
        let mut part = Sequence::<Complex>::new();
        #[unroll]
        for column in 0..comptime!(split.outer) {
            part.push(columns[comptime!(column * split.inner + row)]);
        }
        let part = butterfly(&part, comptime!(split.outer));
        #[unroll]
        for column in 0..comptime!(split.outer) {
            rows.push(part[column]);
        }
    }
    #[unroll]
    for bin in 0..radix {
        bins.push(rows[comptime!(split.output(bin))]);
    }
}

/// Points `n` and `radix − n` meet the same cosines and opposite sines, and so do such bins.
#[cube]
fn odd_prime(points: &Sequence<Complex>, bins: &mut Sequence<Complex>, #[comptime] radix: usize) {
    let half = comptime!(radix / 2);
    let mut sums = Sequence::<Complex>::new();
    let mut differences = Sequence::<Complex>::new();
    let mut total = points[0];
    #[unroll]
    for pair in 0..half {
        let (low, high) = (points[comptime!(pair + 1)], points[comptime!(radix - pair - 1)]);
        sums.push(low + high);
        differences.push(low - high);
        total += sums[pair];
    }
    bins.push(total);

    let mut upper = Sequence::<Complex>::new();
    #[unroll]
    for bin in 1..comptime!(half + 1) {
        let mut even = points[0] + scale(sums[0], f32::new(comptime!(cosine(bin, radix))));
        let mut odd = scale(differences[0], f32::new(comptime!(sine(bin, radix))));
        #[unroll]
        for pair in 1..half {
            let step = comptime!(bin * (pair + 1));
            even += scale(sums[pair], f32::new(comptime!(cosine(step, radix))));
            odd += scale(differences[pair], f32::new(comptime!(sine(step, radix))));
        }
        let turned = complex(odd[1], -odd[0]);
        bins.push(even + turned);
        upper.push(even - turned);
    }
    #[unroll]
    for bin in 0..half {
        bins.push(upper[comptime!(half - 1 - bin)]);
    }
}
