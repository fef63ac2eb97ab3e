//! Each axis as one round trip through the FFT. The border is continued as the lines are loaded,
//! and two real lines travel as one complex line, which real taps keep apart.

use std::sync::Arc;

use cubecl::prelude::*;
use cubelens_backends::{Buffer, on_gpu};
use ndarray::{ArrayView3, ArrayViewMut3, Axis};
use num_complex::{Complex32, Complex64};
use rayon::prelude::*;
use rustfft::{Fft, FftPlanner};

use super::Taps;
use crate::border::OUTSIDE;
use crate::device::Scratch;
use crate::fft::WidePlanner;
use crate::fft::engine::{
    Gain, GainLaunch, Load, Order, Route, Store, Transform, fast_length, is_smooth,
};
use crate::holes::{Holes, or_zero};
use crate::kernel::{Complex, ReadOnly, complex};
use crate::{Border, Device, Result};

/// Real lines that the CPU gathers at once.
const BLOCK: usize = 16;

/// The length of the round trip. A line that wraps needs no padding, if it is smooth.
pub fn length(taps: &Taps) -> usize {
    if taps.border == Border::Wrap && is_smooth(taps.len) {
        taps.len
    } else {
        fast_length(taps.extent())
    }
}

/// One axis of the pictures, as pairs of neighbouring lines within a page.
#[derive(CubeType, CubeLaunch)]
pub struct PairLayout {
    len: usize,
    lines: usize,
    /// From one sample of a line to the next, and from one line to the next.
    step: usize,
    line_step: usize,
}

#[cube]
impl PairLayout {
    fn start(&self, pair: usize) -> usize {
        let pairs = self.lines.div_ceil(2);
        pair / pairs * self.lines * self.len + pair % pairs * 2 * self.line_step
    }

    fn has_second(&self, pair: usize) -> bool {
        pair % self.lines.div_ceil(2) * 2 + 1 < self.lines
    }
}

#[derive(CubeType, CubeLaunch)]
pub struct Pairs {
    values: ReadOnly<f32>,
    /// The sample that each point of a padded line repeats.
    sources: ReadOnly<u32>,
    layout: PairLayout,
    /// Only the input has holes. Later, a value that is not finite has overflowed.
    #[cube(comptime)]
    is_input: bool,
}

#[cube]
impl Load for Pairs {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        let source = this.sources[index];
        let position = this.layout.start(line)
            + select(source == OUTSIDE, 0, source as usize) * this.layout.step;
        let second = position + select(this.layout.has_second(line), this.layout.line_step, 0);
        let mut pair = complex(this.values[position], this.values[second]);
        if comptime!(this.is_input) {
            pair = complex(or_zero(pair[0]), or_zero(pair[1]));
        }
        select(source == OUTSIDE, Complex::new(0.0), pair)
    }
}

#[derive(CubeType, CubeLaunch)]
pub struct PairsOut {
    values: Array<f32>,
    layout: PairLayout,
}

#[cube]
impl Store for PairsOut {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex) {
        let position = this.layout.start(line) + index * this.layout.step;
        if index < this.layout.len {
            this.values[position] = value[0];
            if this.layout.has_second(line) {
                this.values[position + this.layout.line_step] = value[1];
            }
        }
    }
}

enum Engine {
    Cpu([Arc<dyn Fft<f32>>; 2]),
    Gpu(Transform),
}

struct Sweep {
    is_vertical: bool,
    sources: Buffer<u32>,
    gains: Buffer<Complex32>,
    engine: Engine,
}

pub struct Spectral {
    shape: (usize, usize),
    sweeps: Vec<Sweep>,
    between: Scratch<f32>,
    holes: Holes,
}

impl Sweep {
    fn new(device: &Device, taps: &Taps, is_vertical: bool) -> Result<Self> {
        let length = length(taps);
        let mut gains = vec![Complex64::ZERO; length];
        gains
            .iter_mut()
            .zip(&taps.weights)
            .for_each(|(gain, weight)| gain.re = weight / length as f64);
        WidePlanner::new().plan_fft_inverse(length).process(&mut gains);
        let gains: Vec<_> =
            gains.iter().map(|gain| Complex32::new(gain.re as f32, gain.im as f32)).collect();
        let engine = if device.is_cpu() {
            let mut planner = FftPlanner::new();
            Engine::Cpu([planner.plan_fft_forward(length), planner.plan_fft_inverse(length)])
        } else {
            let order = if is_vertical { Order::Across } else { Order::Along };
            Engine::Gpu(Transform::new(device, length, order, Route::RoundTrip)?)
        };
        Ok(Self {
            is_vertical,
            sources: device.table(&taps.sources(length))?,
            gains: device.table(&gains)?,
            engine,
        })
    }

    fn run_on_cpu(&self, shape: (usize, usize, usize), input: &[f32], output: &mut [f32]) {
        let Engine::Cpu(plans) = &self.engine else { unreachable!("it was planned for the CPU") };
        let mut input = ArrayView3::from_shape(shape, input).expect("it is checked");
        let mut output = ArrayViewMut3::from_shape(shape, output).expect("it is checked");
        if !self.is_vertical {
            input.swap_axes(1, 2);
            output.swap_axes(1, 2);
        }
        filter_columns(plans, self.sources.host(), self.gains.host(), input, output);
    }

    fn run_on_gpu(
        &mut self,
        device: &Device,
        (pages, height, width): (usize, usize, usize),
        is_input: bool,
        input: &Buffer<f32>,
        output: &mut Buffer<f32>,
    ) -> Result<()> {
        let Engine::Gpu(transform) = &mut self.engine else {
            unreachable!("it was planned for a GPU")
        };
        let (len, lines, step, line_step) =
            if self.is_vertical { (height, width, width, 1) } else { (width, height, 1, width) };
        let pairs = pages * lines.div_ceil(2);
        transform.reserve(device, pairs)?;
        Ok(on_gpu!(device.raw, |gpu| {
            let layout = || PairLayoutLaunch::new(len, lines, step, line_step);
            let source = PairsLaunch::new(input.arg(), self.sources.arg(), layout(), is_input);
            let target = PairsOutLaunch::new(output.arg_out(), layout());
            let gain = GainLaunch::new(self.gains.arg());
            transform.filter::<Pairs, Gain, PairsOut, _>(gpu, pairs, source, gain, target)
        })?)
    }
}

/// Filters along the middle axis.
fn filter_columns(
    [forward, inverse]: &[Arc<dyn Fft<f32>>; 2],
    sources: &[u32],
    gains: &[Complex32],
    input: ArrayView3<f32>,
    output: ArrayViewMut3<f32>,
) {
    let from = input.into_outer_iter().flat_map(|page| page.into_axis_chunks_iter(Axis(1), BLOCK));
    let to = output
        .into_outer_iter_mut()
        .flat_map(|page| page.into_axis_chunks_iter_mut(Axis(1), BLOCK));
    let length = gains.len();
    let work = forward.get_inplace_scratch_len().max(inverse.get_inplace_scratch_len());
    from.zip(to).collect::<Vec<_>>().into_par_iter().for_each_init(
        || (Vec::new(), vec![Complex32::ZERO; work]),
        |(lines, work), (from, mut to)| {
            lines.clear();
            lines.resize(from.ncols().div_ceil(2) * length, Complex32::ZERO);
            let place =
                |column: usize, index: usize| 2 * (column / 2 * length + index) + column % 2;
            let parts: &mut [f32] = bytemuck::cast_slice_mut(lines);
            for (index, &source) in
                sources.iter().enumerate().filter(|(_, source)| **source != OUTSIDE)
            {
                for (column, value) in from.row(source as usize).iter().enumerate() {
                    parts[place(column, index)] = *value;
                }
            }
            for line in lines.chunks_mut(length) {
                forward.process_with_scratch(line, work);
                line.iter_mut().zip(gains).for_each(|(bin, gain)| *bin *= gain);
                inverse.process_with_scratch(line, work);
            }
            let parts: &[f32] = bytemuck::cast_slice(lines);
            for (index, mut row) in to.outer_iter_mut().enumerate() {
                row.iter_mut()
                    .enumerate()
                    .for_each(|(column, value)| *value = parts[place(column, index)]);
            }
        },
    );
}

impl Spectral {
    pub fn new(device: &Device, [down, across]: &[Taps; 2]) -> Result<Self> {
        let mut sweeps = Vec::new();
        if !down.is_identity() {
            sweeps.push(Sweep::new(device, down, true)?);
        }
        if !across.is_identity() || sweeps.is_empty() {
            sweeps.push(Sweep::new(device, across, false)?);
        }
        let sources = [down, across].map(|taps| taps.sources(taps.extent()));
        let holes = Holes::new(device, [down.len, across.len], sources)?;
        Ok(Self { shape: (down.len, across.len), sweeps, between: Scratch::default(), holes })
    }

    pub fn run(
        &mut self,
        device: &Device,
        pages: usize,
        input: &Buffer<f32>,
        output: &mut Buffer<f32>,
    ) -> Result<()> {
        let shape = (pages, self.shape.0, self.shape.1);
        let (last, others) = self.sweeps.split_last_mut().expect("there is at least one");
        let first = match others.first_mut() {
            Some(first) => Some((first, self.between.reserve(device, input.len())?)),
            None => None,
        };
        if device.is_cpu() {
            return self.holes.around(device, [pages, 1], input, output, |input, output| {
                let Some((first, between)) = first else {
                    return last.run_on_cpu(shape, input, output);
                };
                first.run_on_cpu(shape, input, between.host_mut());
                last.run_on_cpu(shape, between.host(), output);
            });
        }
        match first {
            Some((first, between)) => {
                first.run_on_gpu(device, shape, true, input, between)?;
                last.run_on_gpu(device, shape, false, between, output)?;
            }
            None => last.run_on_gpu(device, shape, true, input, output)?,
        }
        self.holes.spoil(device, [pages, 1], input, output)
    }
}
