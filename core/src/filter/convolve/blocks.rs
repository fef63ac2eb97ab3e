//! Convolution with small filters by FFT on a GPU, by overlap-save in square blocks.
//!
//! A cube owns a block of the continued picture, and each of its threads a column. It transforms
//! the block once and keeps the spectrum in registers. Each pair of filters, as one complex filter,
//! then costs one inverse transform, and nothing but the responses is ever written.

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use num_complex::Complex32;

use super::Workload;
use super::continued::sample;
use super::repair::Repair;
use crate::fft::engine::butterfly::butterfly;
use crate::kernel::{Complex, Quad, ReadOnly, complex, half_of, multiply, quad, scale, unit_index};
use crate::{Device, Result};

/// The side of a block, which is the largest butterfly.
const SIDE: usize = 32;
/// Odd, so that a row and a column of shared memory each reach every bank.
const PITCH: usize = SIDE + 1;

/// The rows and the columns of results that a block gives, if the filters fit one.
fn advance(workload: &Workload) -> Option<[usize; 2]> {
    Some([SIDE.checked_sub(workload.rows)? + 1, SIDE.checked_sub(workload.columns)? + 1])
}

/// The points of all blocks together.
pub fn points(workload: &Workload) -> Option<f64> {
    let [down, across] = advance(workload)?;
    Some(
        (SIDE * SIDE) as f64
            * workload.height.div_ceil(down) as f64
            * workload.width.div_ceil(across) as f64,
    )
}

/// The block's forward transform, transposed: a thread gives a column and gets a row.
#[cube]
fn transform(points: &Sequence<Complex>, shared: &mut SharedMemory<Complex>) -> Sequence<Complex> {
    let half_done = butterfly(points, SIDE);
    sync_cube();
    #[unroll]
    for index in 0..SIDE {
        shared[comptime!(index * PITCH) + unit_index()] = half_done[index];
    }
    sync_cube();
    let mut turned = Sequence::<Complex>::new();
    #[unroll]
    for index in 0..SIDE {
        turned.push(shared[unit_index() * PITCH + index]);
    }
    butterfly(&turned, SIDE)
}

/// A cube owns a pair of filters. It leaves their spectrum as threads will read it, two bins at once.
#[cube(launch_unchecked)]
fn transform_filters(
    taps: &ReadOnly<f32>,
    gains: &mut Array<Quad>,
    filters: usize,
    rows: usize,
    columns: usize,
) {
    let unit = unit_index();
    let first = 2 * CUBE_POS;
    let mut shared = SharedMemory::<Complex>::new(comptime!(SIDE * PITCH));
    let mut points = Sequence::<Complex>::new();
    #[unroll]
    for row in 0..SIDE {
        let is_inside = row < rows && unit < columns && first < filters;
        let has_second = is_inside && first + 1 < filters;
        let position = (first * rows + row) * columns + unit;
        let real = taps[select(is_inside, position, 0)];
        let imaginary = taps[select(has_second, position + rows * columns, 0)];
        points.push(complex(select(is_inside, real, 0.0), select(has_second, imaginary, 0.0)));
    }
    let bins = transform(&points, &mut shared);
    let factor = f32::new(comptime!(1.0 / (SIDE * SIDE) as f32));
    if first < filters {
        #[unroll]
        for two in 0..comptime!(SIDE / 2) {
            gains[(CUBE_POS * comptime!(SIDE / 2) + two) * SIDE + unit] = quad(
                scale(bins[comptime!(2 * two)], factor),
                scale(bins[comptime!(2 * two + 1)], factor),
            );
        }
    }
}

/// The picture, with the row and the column that each position of its continuation repeats.
#[derive(CubeType, CubeLaunch)]
pub struct Picture {
    pub values: ReadOnly<f32>,
    pub rows: ReadOnly<u32>,
    pub columns: ReadOnly<u32>,
    pub height: usize,
    pub width: usize,
}

/// The last `down` rows and `across` columns of a block have not wrapped round.
#[cube(launch_unchecked)]
fn convolve_blocks(
    picture: &Picture,
    gains: &ReadOnly<Quad>,
    output: &mut Array<f32>,
    filters: usize,
    across: usize,
    #[comptime] down: usize,
) {
    let unit = unit_index();
    let height = picture.height;
    let width = picture.width;
    let blocks = width.div_ceil(across);
    let (top, left) = ((CUBE_POS / blocks * down).min(height), CUBE_POS % blocks * across);
    let mut shared = SharedMemory::<Complex>::new(comptime!(SIDE * PITCH));
    let mut points = Sequence::<Complex>::new();
    let column = picture.columns[left + unit];
    #[unroll]
    for step in 0..SIDE {
        let row = picture.rows[top + step];
        points.push(complex(sample(&picture.values, width, row, column), 0.0));
    }
    let spectrum = transform(&points, &mut shared);

    let x = left + unit + across - SIDE;
    let rows = select(unit + across >= SIDE && x < width, height - top, 0);
    for first in range_stepped(0usize, filters, 2usize) {
        // Swapping real and imaginary parts before and after makes the transform an inverse.
        let mut products = Sequence::<Complex>::new();
        #[unroll]
        for two in 0..comptime!(SIDE / 2) {
            let both = gains[(first * comptime!(SIDE / 4) + two) * SIDE + unit];
            #[unroll]
            for which in 0..2usize {
                let product = multiply(spectrum[comptime!(2 * two + which)], half_of(both, which));
                products.push(complex(product[1], product[0]));
            }
        }
        let results = transform(&products, &mut shared);
        let start = (first * height + top) * width + x;
        let second_rows = select(first + 1 < filters, rows, 0);
        #[unroll]
        for row in 0..down {
            let pair = results[comptime!(SIDE - down + row)];
            if row < rows {
                output[start + row * width] = pair[1];
            }
            if row < second_rows {
                output[start + (height + row) * width] = pair[0];
            }
        }
    }
}

pub struct Blocks {
    repair: Repair,
    rows: Buffer<u32>,
    columns: Buffer<u32>,
    gains: Buffer<Complex32>,
}

impl Blocks {
    /// The workload must have [`points`].
    pub fn new(device: &Device, workload: Workload, bank: Buffer<f32>) -> Result<Self> {
        let Workload { height, width, filters, rows, columns, .. } = workload;
        let pairs = filters.div_ceil(2);
        let mut gains = device.buffer(pairs.saturating_mul(SIDE * SIDE))?;
        // Bounds: only taps of the bank are read, and `gains` has a block for each pair.
        on_gpu!(device.raw, |gpu| launch!(
            gpu,
            pairs,
            SIDE,
            transform_filters(bank.arg(), gains.arg_out(), filters, rows, columns)
        ))?;
        let advance = advance(&workload).expect("the filters fit a block");
        Ok(Self {
            repair: Repair { workload, bank, advance },
            // The last blocks overhang the picture.
            rows: device.table(&workload.source_rows(height + SIDE))?,
            columns: device.table(&workload.source_columns(width + SIDE))?,
            gains,
        })
    }

    pub fn run(
        &self,
        device: &Device,
        input: &Buffer<f32>,
        output: &mut Buffer<f32>,
    ) -> Result<()> {
        let Workload { height, width, filters, .. } = self.repair.workload;
        let [down, across] = self.repair.advance;
        on_gpu!(device.raw, |gpu| {
            let picture =
                PictureLaunch::new(input.arg(), self.rows.arg(), self.columns.arg(), height, width);
            // Bounds: the tables overhang the picture by a block, and only its own pixels are stored.
            launch!(
                gpu,
                height.div_ceil(down) * width.div_ceil(across),
                SIDE,
                convolve_blocks(picture, self.gains.arg(), output.arg_out(), filters, across, down)
            )
        })?;
        self.repair.run(device, [&self.rows, &self.columns], input, output)
    }
}
