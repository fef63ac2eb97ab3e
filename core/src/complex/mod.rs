//! Arithmetic on complex arrays, element by element.
//!
//! ```
//! use cubelens::complex::Operation;
//! use cubelens::{Complex32, Device};
//!
//! let device = Device::best()?;
//! let mut a = device.upload(ndarray::aview1(&[Complex32::new(1.0, 2.0)]))?;
//! let b = Operation::Conj.run(&a)?;
//! Operation::Mul(&b).run_in_place(&mut a)?;
//! assert_eq!(a.download()?[0], Complex32::new(5.0, 0.0));
//! assert_eq!(cubelens::complex::abs2(&a)?.download()?[0], 25.0);
//! # Ok::<(), cubelens::Error>(())
//! ```

mod cpu;
mod kernels;

use cubecl::prelude::Runtime;
use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::{Dimension, Ix1};
use num_complex::Complex32;
use rayon::prelude::*;

use crate::kernel::THREADS;
use crate::{DeviceArray, Result};
use kernels::{Kind, OperandLaunch};

/// What is done to each element of an array `a`. A second array has `a`'s shape and device.
#[derive(Debug)]
#[non_exhaustive]
pub enum Operation<'a, D> {
    /// `a + b`
    Add(&'a DeviceArray<Complex32, D>),
    /// `a · b`
    Mul(&'a DeviceArray<Complex32, D>),
    /// `a / b`, or zero where `b` is exactly zero. Nothing overflows or underflows on the way to a
    /// quotient that is a normal float.
    Div(&'a DeviceArray<Complex32, D>),
    /// The conjugate.
    Conj,
    /// `a` times a real number.
    Scale(f32),
    /// Bin `k` of each row of width `W` times `c[min(k, W − k)]`, of `W/2 + 1` real coefficients.
    MulSym(&'a DeviceArray<f32, Ix1>),
}

/// The length of the last axis.
fn width(shape: &[usize]) -> usize {
    shape.last().copied().unwrap_or(1)
}

impl<D: Dimension> Operation<'_, D> {
    /// The result, as a new array.
    pub fn run(&self, a: &DeviceArray<Complex32, D>) -> Result<DeviceArray<Complex32, D>> {
        let mut output = DeviceArray::unwritten(a.device(), a.raw_dim())?;
        self.run_into(a, &mut output).map(|()| output)
    }

    /// Writes the result to an existing array.
    pub fn run_into(
        &self,
        a: &DeviceArray<Complex32, D>,
        output: &mut DeviceArray<Complex32, D>,
    ) -> Result<()> {
        output.check("the output", a.device(), a.shape())?;
        self.check(a)?;
        if a.device().is_cpu() {
            cpu::apply(self, Some(a.buffer.host()), output.buffer.host_mut(), width(a.shape()));
            return Ok(());
        }
        Ok(on_gpu!(a.device().raw, |gpu| {
            let input = a.buffer.arg();
            let cubes = a.len().div_ceil(2 * THREADS);
            // Bounds: the kernel tests the output's length, and the other arrays suit its shape.
            launch!(
                gpu,
                cubes,
                THREADS,
                kernels::combine(
                    input,
                    self.operand(&a.buffer, width(a.shape())),
                    output.buffer.arg_out()
                )
            )
        })?)
    }

    /// Replaces `a` by the result.
    pub fn run_in_place(&self, a: &mut DeviceArray<Complex32, D>) -> Result<()> {
        self.check(a)?;
        if a.device().is_cpu() {
            let width = width(a.shape());
            cpu::apply(self, None, a.buffer.host_mut(), width);
            return Ok(());
        }
        // An operation without an array is given one that is not also written.
        let unused = matches!(self, Self::Conj | Self::Scale(_)).then(|| a.device().buffer(1));
        let unused = unused.transpose()?;
        let width = width(a.shape());
        let cubes = a.len().div_ceil(2 * THREADS);
        Ok(on_gpu!(a.device.raw, |gpu| {
            let operand = self.operand(unused.as_ref().unwrap_or(&a.buffer), width);
            // Bounds: the kernel tests the length of `a`, and the operand suits its shape.
            // Bounds: the kernel tests the length of `a`, and the output has its shape.
            launch!(gpu, cubes, THREADS, kernels::update(a.buffer.arg_mut(), operand))
        })?)
    }

    fn check(&self, a: &DeviceArray<Complex32, D>) -> Result<()> {
        match self {
            Self::Add(b) | Self::Mul(b) | Self::Div(b) => {
                b.check("the second array", a.device(), a.shape())
            }
            Self::MulSym(half) => {
                half.check("the array of coefficients", a.device(), &[width(a.shape()) / 2 + 1])
            }
            Self::Conj | Self::Scale(_) => Ok(()),
        }
    }

    /// `unused` stands in where the operation has no array.
    fn operand<R: Runtime>(&self, unused: &Buffer<Complex32>, width: usize) -> OperandLaunch<R> {
        let (kind, values, factor) = match self {
            Self::Add(b) => (Kind::Add, b.buffer.arg(), 1.0),
            Self::Mul(b) => (Kind::Mul, b.buffer.arg(), 1.0),
            Self::Div(b) => (Kind::Div, b.buffer.arg(), 1.0),
            Self::Conj => (Kind::Conj, unused.arg(), 1.0),
            Self::Scale(factor) => (Kind::Scale, unused.arg(), *factor),
            Self::MulSym(half) => (Kind::MulSym, half.buffer.arg(), 1.0),
        };
        OperandLaunch::new(values, factor, width.max(1), kind)
    }
}

/// The squared magnitude of each element.
pub fn abs2<D: Dimension>(a: &DeviceArray<Complex32, D>) -> Result<DeviceArray<f32, D>> {
    let mut output = DeviceArray::unwritten(a.device(), a.raw_dim())?;
    abs2_into(a, &mut output).map(|()| output)
}

/// As [`abs2`], into an existing array.
pub fn abs2_into<D: Dimension>(
    a: &DeviceArray<Complex32, D>,
    output: &mut DeviceArray<f32, D>,
) -> Result<()> {
    output.check("the output", a.device(), a.shape())?;
    if a.device().is_cpu() {
        let pairs = output.buffer.host_mut().par_iter_mut().zip(a.buffer.host());
        pairs.for_each(|(square, value)| *square = value.norm_sqr());
        return Ok(());
    }
    let cubes = a.len().div_ceil(2 * THREADS);
    // Bounds: the arrays are equally long, and the kernel tests each index against that length.
    Ok(on_gpu!(a.device().raw, |gpu| launch!(
        gpu,
        cubes,
        THREADS,
        kernels::abs2(a.buffer.arg(), output.buffer.arg_out())
    ))?)
}
