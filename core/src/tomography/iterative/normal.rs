//! The misfit's normal equations, AᵀWA·x = AᵀW·b, for a filter W along the detector.
//!
//! On a detector with no end, AᵀWA is a convolution (Fessler et al., IEEE Transactions on Signal
//! Processing 53, 2005). So it is one round trip on a grid of twice the slice's side, whatever the number
//! of angles. W is each angle's share times a ramp, which makes AᵀWA nearly the identity where the views
//! overlap. It is capped where they part, and has a Hamming window.

use std::f64::consts::FRAC_PI_2;
use std::sync::Arc;

use cubecl::prelude::*;
use cubelens_backends::{Buffer, on_gpu};
use ndarray::{ArrayViewMut2, Ix2, Ix3};
use num_complex::{Complex32, Complex64};
use rayon::prelude::*;
use rustfft::{Fft, FftPlanner};

use crate::border::OUTSIDE;
use crate::device::{Scratch, copy};
use crate::fft::engine::{Axis, AxisOut, Load, Order, Route, Transform, fast_length};
use crate::fft::{self, WidePlanner, signed};
use crate::kernel::{Complex, ReadOnly, complex};
use crate::tomography::analytic::fourier::Inversion;
use crate::tomography::analytic::fourier::design::{Design, Sizes};
use crate::tomography::analytic::fourier::kernels::{
    ShortColumns, ShortColumnsLaunch, Slices, SlicesIn, SlicesInLaunch, SlicesLaunch,
};
use crate::tomography::geometry::Geometry;
use crate::tomography::geometry::directions::Directions;
use crate::tomography::options::Filter;
use crate::{Device, DeviceArray, Result, layout};

/// W's taps are computed on a line of so many slices' sides, so that hardly any wrap round.
const LINE: usize = 32;
/// The columns that one of the CPU's tasks gathers.
const BLOCK: usize = 16;

/// W's taps in the FFT's order, without the angles' shares.
fn taps(geometry: &Geometry) -> Vec<Complex64> {
    let directions = Directions::new(geometry.radians());
    let step = directions.shares().iter().sum::<f64>() / directions.groups.len() as f64;
    let cap = 1.0 / (step * geometry.columns() as f64);
    let len = fast_length(LINE * geometry.columns().max(8));
    let gain = |bin| {
        let frequency = signed(bin, len).abs() as f64 / len as f64;
        Complex64::from(frequency.min(cap) * Filter::Hamming.window(frequency) / len as f64)
    };
    let mut taps = Vec::from_iter((0..len).map(gain));
    WidePlanner::new().plan_fft_inverse(len).process(&mut taps);
    taps
}

/// Back-projects through those taps onto a slice of some side.
fn filtering(
    device: &Device,
    geometry: &Geometry,
    side: usize,
    taps: &[Complex64],
) -> Result<Inversion> {
    let sizes = Sizes::endless(geometry, side);
    let tap = |index| taps[signed(index, sizes.padded).unsigned_abs()];
    let mut bins = Vec::from_iter((0..sizes.padded).map(tap));
    WidePlanner::new().plan_fft_forward(sizes.padded).process(&mut bins);
    let gains = bins.iter().map(|bin| (bin.re / sizes.padded as f64) as f32).collect();
    Inversion::new(device, Design::filtered_by(geometry, sizes, gains)?)
}

/// The gain of any column, from a symmetric kernel's real half spectrum `(side, side/2 + 1)`. That is transposed, so
/// that a column's gains lie side by side.
#[derive(CubeType, CubeLaunch)]
struct Transfer {
    half: ReadOnly<f32>,
    side: usize,
}

#[cube]
fn gain_place(row: usize, column: usize, side: usize) -> usize {
    let (half, opposite) = (side / 2 + 1, (side - column) % side);
    let mut place = column * half + row;
    if 2 * row > side {
        place = opposite * half + side - row;
    }
    place
}

#[cube]
impl Load for Transfer {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        complex(this.half[gain_place(index, line % this.side, this.side)], 0.0)
    }
}

enum Engine {
    /// Forward and inverse.
    Cpu([Arc<dyn Fft<f32>>; 2]),
    /// Along the rows, there and back along the columns, and back along the rows.
    Gpu(Box<[Transform; 3]>),
}

pub struct Normal {
    side: usize,
    grid: usize,
    /// AᵀW.
    pub right_side: Inversion,
    gains: Buffer<f32>,
    /// For both axes of a slice, which together undo the transforms' factor.
    scales: Buffer<f32>,
    engine: Engine,
    /// `(pairs, side, grid)`. The CPU needs one.
    lines: [Scratch<Complex32>; 2],
}

impl Normal {
    pub fn new(device: &Device, geometry: &Geometry) -> Result<Self> {
        let side = geometry.columns();
        let reach = 2 * side - 1;
        let grid = fast_length(reach.max(16));
        let taps = taps(geometry);
        // Mirrored directions give the kernel transposed.
        let point = Geometry::from_radians(1, geometry.radians().iter().map(|it| FRAC_PI_2 - it));
        let mut spreading = filtering(device, &point, reach, &taps)?;
        let mut response = DeviceArray::<f32, _>::unwritten(device, Ix2(reach, reach))?;
        spreading.run(
            device,
            &device.table(&vec![1.0; point.radians().len()])?,
            1,
            &mut response.buffer,
        )?;
        drop(spreading);

        // The kernel's middle goes to the grid's origin.
        let source = |index| {
            Some(signed(index, grid) + side as isize - 1)
                .filter(|place| (0..reach as isize).contains(place))
        };
        let sources = Vec::from_iter(
            (0..grid).map(|index| source(index).map_or(OUTSIDE, |place| place as u32)),
        );
        let mut wrapped = DeviceArray::<f32, _>::unwritten(device, Ix2(grid, grid))?;
        layout::select(
            &response,
            [1, reach, reach],
            [vec![0], sources.clone(), sources],
            &mut wrapped.buffer,
            grid * grid,
        )?;
        drop(response);
        let spectrum =
            fft::RealPlan::new(device, &[grid, grid], fft::Options::default())?.run(&wrapped)?;
        drop(wrapped);
        let half = grid / 2 + 1;
        let mut parts = DeviceArray::<f32, _>::unwritten(device, Ix3(grid, half, 2))?;
        copy(device, (&spectrum.buffer, 0), (&mut parts.buffer, 0), grid * half)?;
        drop(spectrum);
        let gains = layout::crop(&parts, &[0..half, 0..1])?.buffer;

        let mut planner = FftPlanner::new();
        let engine = match device.is_cpu() {
            true => Engine::Cpu([planner.plan_fft_forward(grid), planner.plan_fft_inverse(grid)]),
            false => Engine::Gpu(Box::new([
                Transform::new(device, grid, Order::Along, Route::Forward)?,
                Transform::new(device, grid, Order::Across, Route::RoundTrip)?,
                Transform::new(device, grid, Order::Along, Route::Inverse)?,
            ])),
        };
        Ok(Self {
            side,
            grid,
            right_side: filtering(device, geometry, side, &taps)?,
            gains,
            scales: device.table(&vec![(grid as f64).sqrt().recip() as f32; 2 * side])?,
            engine,
            lines: Default::default(),
        })
    }

    pub fn pair_bytes(&mut self) -> Vec<u64> {
        let mut lengths = vec![self.side * self.grid];
        if let Engine::Gpu(transforms) = &self.engine {
            lengths.push(lengths[0]);
            let lines = transforms.iter().zip([self.side, self.grid, self.side]);
            lengths.extend(lines.flat_map(|(transform, lines)| transform.scratch_lengths(lines)));
        }
        lengths
            .into_iter()
            .map(Buffer::<Complex32>::bytes)
            .chain(self.right_side.pair_bytes())
            .collect()
    }

    /// Applies AᵀWA to each of some slices. On the CPU they are one pair at most.
    pub fn run(
        &mut self,
        device: &Device,
        slices: &Buffer<f32>,
        rows: usize,
        output: &mut Buffer<f32>,
    ) -> Result<()> {
        let Self { side, grid, .. } = *self;
        let pairs = rows.div_ceil(2);
        let [first, second] = &mut self.lines;
        first.reserve(device, pairs * side * grid)?;
        let [along, down, back] = match &mut self.engine {
            Engine::Cpu(plans) => {
                let lines = &mut first.buffer_mut().host_mut()[..side * grid];
                let len = rows * side * side;
                convolve(
                    plans,
                    self.gains.host(),
                    &slices.host()[..len],
                    lines,
                    &mut output.host_mut()[..len],
                );
                return Ok(());
            }
            Engine::Gpu(transforms) => &mut **transforms,
        };
        second.reserve(device, pairs * side * grid)?;
        along.reserve(device, pairs * side)?;
        down.reserve(device, pairs * grid)?;
        back.reserve(device, pairs * side)?;
        Ok(on_gpu!(device.raw, |gpu| {
            let source = SlicesInLaunch::new(slices.arg(), self.scales.arg(), side, rows, 0);
            along.run::<SlicesIn, AxisOut, _>(
                gpu,
                pairs * side,
                source,
                AxisOut::of(first.arg_out(), grid, 1),
            )?;
            down.filter::<ShortColumns, Transfer, AxisOut, _>(
                gpu,
                pairs * grid,
                ShortColumnsLaunch::new(first.arg(), side, grid),
                TransferLaunch::new(self.gains.arg(), grid),
                AxisOut::of(second.arg_out(), side, grid),
            )?;
            let target =
                SlicesLaunch::new(output.arg_out(), self.scales.arg(), side, side, rows, 0);
            back.run::<Axis, Slices, _>(gpu, pairs * side, Axis::of(second.arg(), grid, 1), target)
        })?)
    }
}

/// Convolves one or two slices. Only the slices' own rows of the grid are ever held.
fn convolve(
    [forward, inverse]: &[Arc<dyn Fft<f32>>; 2],
    gains: &[f32],
    slices: &[f32],
    lines: &mut [Complex32],
    output: &mut [f32],
) {
    let grid = forward.len();
    let side = lines.len() / grid;
    let (real, imaginary) = slices.split_at(side * side);
    lines.par_chunks_mut(grid).enumerate().for_each(|(y, line)| {
        line.fill(Complex32::ZERO);
        line.iter_mut().zip(&real[y * side..][..side]).for_each(|(cell, &value)| cell.re = value);
        line.iter_mut()
            .zip(imaginary.iter().skip(y * side).take(side))
            .for_each(|(cell, &value)| cell.im = value);
    });
    fft::cpu::transform(lines, &**forward, 1, 1.0);

    let rows = ArrayViewMut2::from_shape((side, grid), &mut *lines).expect("it is cut to size");
    let blocks = Vec::from_iter(rows.into_axis_chunks_iter_mut(ndarray::Axis(1), BLOCK));
    // A stride of a power of two would put all the columns into one set of the cache.
    let stride = grid + 8;
    let work = forward.get_inplace_scratch_len().max(inverse.get_inplace_scratch_len());
    let scratch = || (vec![Complex32::ZERO; BLOCK * stride], vec![Complex32::ZERO; work]);
    blocks.into_par_iter().enumerate().for_each_init(
        scratch,
        |(columns, work), (number, mut block)| {
            for (y, row) in block.outer_iter().enumerate() {
                columns[y..].iter_mut().step_by(stride).zip(row).for_each(|(to, from)| *to = *from);
            }
            for (column, place) in
                columns.chunks_mut(stride).zip(number * BLOCK..number * BLOCK + block.ncols())
            {
                let column = &mut column[..grid];
                column[side..].fill(Complex32::ZERO);
                forward.process_with_scratch(column, work);
                column
                    .iter_mut()
                    .enumerate()
                    .for_each(|(row, bin)| *bin *= gains[gain_place(row, place, grid)]);
                inverse.process_with_scratch(column, work);
            }
            for (y, row) in block.outer_iter_mut().enumerate() {
                row.into_iter()
                    .zip(columns[y..].iter().step_by(stride))
                    .for_each(|(to, from)| *to = *from);
            }
        },
    );

    fft::cpu::transform(lines, &**inverse, 1, (grid as f32).powi(-2));
    output.par_chunks_mut(side).enumerate().for_each(|(row, values)| {
        let cells = values.iter_mut().zip(&lines[row % side * grid..]);
        cells.for_each(|(value, cell)| *value = if row < side { cell.re } else { cell.im });
    });
}
