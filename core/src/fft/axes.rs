//! Complex transforms along successive axes of an array.

use std::ops::Range;
use std::sync::Arc;

use cubelens_backends::{Buffer, on_gpu};
use num_complex::Complex32;
use rustfft::{Fft, FftDirection, FftPlanner};

use super::cpu;
use super::engine::{Axis, AxisOut, Dft, Order, Route};
use crate::device::Scratch;
use crate::{Device, Result};

/// An axis of an array seen as `(outer, length, inner)`.
#[derive(Clone, Copy)]
struct Shape {
    length: usize,
    inner: usize,
    /// What its results are multiplied by.
    factor: f32,
}

enum Engine {
    Cpu(Vec<Arc<dyn Fft<f32>>>),
    /// No buffer may be both read and written by one launch, so the axes alternate between the
    /// output and the scratch memory.
    Gpu(Vec<Dft>, Scratch<Complex32>),
}

pub struct Axes {
    len: usize,
    shapes: Vec<Shape>,
    engine: Engine,
}

impl Axes {
    /// `axes` is not empty. An inverse is scaled.
    pub fn new(
        device: &Device,
        shape: &[usize],
        axes: Range<usize>,
        inverse: bool,
    ) -> Result<Self> {
        let len: usize = shape.iter().product();
        device.raw.check_room(&[Buffer::<Complex32>::bytes(len)])?;
        let describe = |axis: usize| Shape {
            length: shape[axis],
            inner: shape[axis + 1..].iter().product(),
            factor: if inverse { (1.0 / shape[axis] as f64) as f32 } else { 1.0 },
        };
        let shapes: Vec<Shape> = axes.rev().map(describe).collect();
        let engine = if device.is_cpu() {
            let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
            let mut planner = FftPlanner::new();
            Engine::Cpu(
                shapes.iter().map(|shape| planner.plan_fft(shape.length, direction)).collect(),
            )
        } else {
            let route = if inverse { Route::Inverse } else { Route::Forward };
            let plan = |shape: &Shape| {
                let order = if shape.inner == 1 { Order::Along } else { Order::Across };
                let mut dft = Dft::new(device, shape.length, order, route)?;
                dft.transform.reserve(device, len / shape.length).map(|()| dft)
            };
            let mut scratch = Scratch::default();
            if shapes.len() > 1 {
                scratch.reserve(device, len)?;
            }
            Engine::Gpu(shapes.iter().map(plan).collect::<Result<_>>()?, scratch)
        };
        Ok(Self { len, shapes, engine })
    }

    pub fn run(
        &mut self,
        device: &Device,
        input: &Buffer<Complex32>,
        output: &mut Buffer<Complex32>,
    ) -> Result<()> {
        let (dfts, scratch) = match &mut self.engine {
            Engine::Gpu(dfts, scratch) => (dfts, scratch),
            Engine::Cpu(plans) => {
                let output = output.host_mut();
                for (done, (plan, shape)) in plans.iter().zip(&self.shapes).enumerate() {
                    let Shape { inner, factor, .. } = *shape;
                    match done {
                        0 => cpu::transform_into(input.host(), output, &**plan, inner, factor),
                        _ => cpu::transform(output, &**plan, inner, factor),
                    }
                }
                return Ok(());
            }
        };
        let count = dfts.len();
        Ok(on_gpu!(device.raw, |gpu| {
            for (done, (dft, shape)) in dfts.iter_mut().zip(&self.shapes).enumerate() {
                let Shape { length, inner, factor } = *shape;
                let writes_output = (count - done) % 2 == 1;
                let source = match (done, writes_output) {
                    (0, _) => input.arg(),
                    (_, true) => scratch.arg(),
                    (_, false) => output.arg(),
                };
                let target = if writes_output { output.arg_out() } else { scratch.arg_out() };
                let source = Axis::of(source, length, inner);
                let target = AxisOut::scaled(target, length, inner, factor);
                dft.run::<Axis, AxisOut, _>(gpu, self.len / length, source, target)?;
            }
            Ok(())
        })?)
    }
}
