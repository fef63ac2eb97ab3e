//! The operations in place, on all cores.

use num_complex::{Complex32, Complex64};
use rayon::prelude::*;

use super::Operation;

pub fn apply<D>(operation: &Operation<D>, values: &mut [Complex32], width: usize) {
    let values = values.par_iter_mut();
    match operation {
        Operation::Add(b) => values.zip(b.buffer.host()).for_each(|(a, b)| *a += b),
        Operation::Mul(b) => values.zip(b.buffer.host()).for_each(|(a, b)| *a *= b),
        Operation::Div(b) => values.zip(b.buffer.host()).for_each(|(a, b)| *a = divide(*a, *b)),
        Operation::Conj => values.for_each(|a| *a = a.conj()),
        Operation::Scale(factor) => values.for_each(|a| *a *= factor),
        Operation::MulSym(half) => {
            let half = half.buffer.host();
            values
                .enumerate()
                .for_each(|(index, a)| *a *= half[(index % width).min(width - index % width)]);
        }
    }
}

/// In f64, no product of two floats overflows or underflows.
fn divide(a: Complex32, b: Complex32) -> Complex32 {
    if b == Complex32::ZERO {
        return Complex32::ZERO;
    }
    let widen = |it: Complex32| Complex64::new(it.re.into(), it.im.into());
    let quotient = widen(a) / widen(b);
    Complex32::new(quotient.re as f32, quotient.im as f32)
}
