//! Arithmetic between two real arrays, for the operations' own use.

use cubecl::prelude::*;
use cubelens_backends::{launch, on_gpu};
use ndarray::Dimension;
use rayon::prelude::*;

use crate::kernel::{Quad, ReadOnly, THREADS, thread_index};
use crate::{DeviceArray, Result};

/// What becomes of a value `a`, given the other array's `b` and a scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pointwise {
    /// `a · b`
    Times,
    /// `a / b`, or zero where `b` is not above the scalar.
    Over,
    /// `b − a`
    From,
    /// `a + scalar · b`
    PlusScaled,
}

#[cube]
fn apply(a: f32, b: f32, scalar: f32, #[comptime] operation: Pointwise) -> f32 {
    if comptime!(operation == Pointwise::Times) {
        a * b
    } else if comptime!(operation == Pointwise::Over) {
        select(b > scalar, a / b, 0.0)
    } else if comptime!(operation == Pointwise::PlusScaled) {
        a + scalar * b
    } else {
        b - a
    }
}

/// A thread owns four values.
#[cube(launch_unchecked)]
fn combine(
    values: &mut Array<Quad>,
    others: &ReadOnly<Quad>,
    scalar: f32,
    #[comptime] operation: Pointwise,
) {
    let index = thread_index();
    if index < values.len() {
        let (mut a, b) = (values[index], others[index]);
        #[unroll]
        for lane in 0..4usize {
            a[lane] = apply(a[lane], b[lane], scalar, operation);
        }
        values[index] = a;
    }
}

impl Pointwise {
    pub fn run<D: Dimension>(
        self,
        a: &mut DeviceArray<f32, D>,
        b: &DeviceArray<f32, D>,
        scalar: f32,
    ) -> Result<()> {
        b.check("the second array", a.device(), a.shape())?;
        if a.device().is_cpu() {
            let pairs = a.buffer.host_mut().par_iter_mut().zip(b.buffer.host());
            pairs.for_each(|(a, &b)| *a = apply(*a, b, scalar, self));
            return Ok(());
        }
        let cubes = a.len().div_ceil(4 * THREADS);
        // Bounds: the kernel tests the length of `a`, and `b` has its shape.
        Ok(on_gpu!(a.device.raw, |gpu| launch!(
            gpu,
            cubes,
            THREADS,
            combine(a.buffer.arg_mut(), b.buffer.arg(), scalar, self)
        ))?)
    }
}
