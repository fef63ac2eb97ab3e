//! The last axis of a real transform.

use std::sync::Arc;

use cubelens_backends::{Buffer, on_gpu};
use num_complex::Complex32;
use rayon::prelude::*;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};

use super::kernels::{
    BinsLaunch, BinsOut, BinsOutLaunch, Continued, ContinuedLaunch, Halved, HalvedLaunch, Layout,
    Reals, RealsLaunch, RealsOut, RealsOutLaunch, Untangled, UntangledLaunch,
};
use crate::fft::engine::{Axis, AxisOut, Dft, Order, Route, is_smooth, phasor};
use crate::{Device, Result};

enum Engine {
    Cpu(Arc<dyn RealToComplex<f32>>, Arc<dyn ComplexToReal<f32>>),
    /// With a table of twiddles, a row is a complex line of half its length.
    Gpu(Box<Dft>, Option<Buffer<Complex32>>),
}

/// Real rows of `length` samples, and their half spectra, which on the CPU have a plain layout.
pub struct Rows {
    length: usize,
    layout: Layout,
    engine: Engine,
}

impl Rows {
    pub fn new(device: &Device, length: usize, layout: Layout, inverse: bool) -> Result<Self> {
        if device.is_cpu() {
            let mut planner = RealFftPlanner::new();
            let engine =
                Engine::Cpu(planner.plan_fft_forward(length), planner.plan_fft_inverse(length));
            return Ok(Self { length, layout, engine });
        }
        let route = if inverse { Route::Inverse } else { Route::Forward };
        if length.is_multiple_of(2) && (inverse || is_smooth(length)) {
            let route = if inverse && is_smooth(length) { Route::GatheringInverse } else { route };
            let dft = Dft::new(device, length / 2, Order::Along, route)?;
            if inverse || dft.transform.can_mirror() {
                let real_twiddles: Vec<_> =
                    (0..length / 2).map(|bin| phasor(-(bin as f64) / length as f64)).collect();
                return Ok(Self {
                    length,
                    layout,
                    engine: Engine::Gpu(dft.into(), Some(device.table(&real_twiddles)?)),
                });
            }
        }
        Ok(Self {
            length,
            layout,
            engine: Engine::Gpu(Dft::new(device, length, Order::Along, route)?.into(), None),
        })
    }

    pub fn reserve(&mut self, device: &Device, lines: usize) -> Result<()> {
        match &mut self.engine {
            Engine::Cpu(..) => Ok(()),
            Engine::Gpu(dft, _) => dft.transform.reserve(device, lines),
        }
    }

    pub fn forward(
        &mut self,
        device: &Device,
        lines: usize,
        input: &Buffer<f32>,
        output: &mut Buffer<Complex32>,
    ) -> Result<()> {
        let Self { length, layout, .. } = *self;
        match &mut self.engine {
            Engine::Cpu(plan, _) => {
                let rows = input
                    .host()
                    .par_chunks(length)
                    .zip(output.host_mut().par_chunks_mut(layout.pitch));
                rows.for_each_init(
                    || (plan.make_input_vec(), plan.make_scratch_vec()),
                    |(samples, work), (row, bins)| {
                        samples.copy_from_slice(row);
                        let done =
                            plan.process_with_scratch(samples, &mut bins[..=length / 2], work);
                        done.expect("the lengths are the plan's");
                    },
                );
                Ok(())
            }
            Engine::Gpu(dft, real_twiddles) => Ok(on_gpu!(device.raw, |gpu| {
                let target = BinsOutLaunch::new(output.arg_out(), layout);
                match real_twiddles {
                    Some(real_twiddles) => {
                        let source = Axis::of(input.arg(), length / 2, 1);
                        let target = UntangledLaunch::new(target, real_twiddles.arg(), length / 2);
                        dft.transform.run_mirrored::<Axis, Untangled, _>(gpu, lines, source, target)
                    }
                    None => {
                        let source = RealsLaunch::new(input.arg(), length);
                        dft.run::<Reals, BinsOut, _>(gpu, lines, source, target)
                    }
                }
            })?),
        }
    }

    /// The result is divided by `length`.
    pub fn inverse(
        &mut self,
        device: &Device,
        lines: usize,
        input: &Buffer<Complex32>,
        output: &mut Buffer<f32>,
    ) -> Result<()> {
        let length = self.length;
        let layout = self.layout;
        let factor = (1.0 / self.length as f64) as f32;
        match &mut self.engine {
            Engine::Cpu(_, plan) => {
                let rows = input
                    .host()
                    .par_chunks(layout.pitch)
                    .zip(output.host_mut().par_chunks_mut(length));
                rows.for_each_init(
                    || (plan.make_input_vec(), plan.make_scratch_vec()),
                    |(half, work), (bins, row)| {
                        half.iter_mut().zip(bins).for_each(|(to, from)| *to = from * factor);
                        half[0].im = 0.0;
                        if length.is_multiple_of(2) {
                            half[length / 2].im = 0.0;
                        }
                        plan.process_with_scratch(half, row, work).expect("the end bins are real");
                    },
                );
                Ok(())
            }
            Engine::Gpu(dft, real_twiddles) => {
                Ok(on_gpu!(device.raw, |gpu| match real_twiddles {
                    Some(real_twiddles) => {
                        let source = HalvedLaunch::new(
                            BinsLaunch::new(input.arg(), layout),
                            real_twiddles.arg(),
                            length / 2,
                        );
                        let target = AxisOut::scaled(output.arg_out(), length / 2, 1, factor);
                        dft.run::<Halved, AxisOut, _>(gpu, lines, source, target)
                    }
                    None => {
                        let source =
                            ContinuedLaunch::new(BinsLaunch::new(input.arg(), layout), length);
                        let target = RealsOutLaunch::new(output.arg_out(), length, factor);
                        dft.run::<Continued, RealsOut, _>(gpu, lines, source, target)
                    }
                })?)
            }
        }
    }
}
