//! The operations on all cores.

use num_complex::{Complex32, Complex64};
use rayon::prelude::*;

use super::Operation;

/// Elements that stay in the first cache between their copy and the operation.
const PIECE: usize = 2048;

/// Takes `a` from `input`, or else from `values` themselves.
pub fn apply<D>(
    operation: &Operation<D>,
    input: Option<&[Complex32]>,
    values: &mut [Complex32],
    width: usize,
) where
    D: Sync,
{
    values.par_chunks_mut(PIECE).enumerate().for_each(|(piece, values)| {
        let span = piece * PIECE..piece * PIECE + values.len();
        if let Some(input) = input {
            values.copy_from_slice(&input[span.clone()]);
        }
        let values = values.iter_mut();
        match operation {
            Operation::Add(b) => values.zip(&b.buffer.host()[span]).for_each(|(a, b)| *a += b),
            Operation::Mul(b) => values.zip(&b.buffer.host()[span]).for_each(|(a, b)| *a *= b),
            Operation::Div(b) => {
                values.zip(&b.buffer.host()[span]).for_each(|(a, b)| *a = divide(*a, *b))
            }
            Operation::Conj => values.for_each(|a| *a = a.conj()),
            Operation::Scale(factor) => values.for_each(|a| *a *= factor),
            Operation::MulSym(half) => values.zip(span).for_each(|(a, index)| {
                *a *= half.buffer.host()[(index % width).min(width - index % width)]
            }),
        }
    });
}

/// In f64, no product of two floats overflows or underflows.
fn divide(a: Complex32, b: Complex32) -> Complex32 {
    if b == Complex32::ZERO {
        return Complex32::ZERO;
    }
    let widen = |value: Complex32| Complex64::new(value.re.into(), value.im.into());
    let quotient = widen(a) / widen(b);
    Complex32::new(quotient.re as f32, quotient.im as f32)
}
