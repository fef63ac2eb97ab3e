//! Convolution by FFT on a GPU, by overlap-save in the largest blocks that a cube can transform.
//!
//! A block's rows are taken as one line, and so are a filter's, at the same pitch. What that carries from
//! one row into the next lands in columns that wrap round anyway. Each pair of filters, as one complex
//! filter, then costs one pass, which writes nothing but the responses.

use cubecl::prelude::*;
use cubelens_backends::{Buffer, Limits, on_gpu};
use num_complex::Complex32;

use super::Workload;
use super::continued::sample;
use super::repair::Repair;
use super::strips::{FilterPairs, FilterPairsLaunch};
use crate::fft::engine::{AxisOut, Load, Order, Route, Store, Transform, is_one_pass};
use crate::kernel::{Complex, ReadOnly, complex, multiply};
use crate::{Device, Result};

/// The rows and the columns of a block.
const SIDE: usize = 128;
const POINTS: usize = SIDE * SIDE;

/// How the continued picture is cut.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    /// The rows and the columns of results that a block gives.
    advance: [usize; 2],
    counts: [usize; 2],
}

impl Cut {
    /// If the filters fit a block, and a block a cube.
    pub fn new(workload: &Workload, limits: &Limits) -> Option<Self> {
        let down = SIDE.checked_sub(workload.rows)? + 1;
        let across = SIDE.checked_sub(workload.columns)? + 1;
        let counts = [workload.height.div_ceil(down), workload.width.div_ceil(across)];
        is_one_pass(POINTS, limits).then_some(Self { advance: [down, across], counts })
    }

    fn blocks(&self) -> usize {
        self.counts[0].saturating_mul(self.counts[1])
    }

    /// The points of all blocks together.
    pub fn points(&self) -> usize {
        self.blocks().saturating_mul(POINTS)
    }

    fn places<R: Runtime>(&self) -> PlacesLaunch<R> {
        PlacesLaunch::new(self.counts[1], self.advance[0], self.advance[1])
    }
}

/// Where the blocks lie, row by row.
#[derive(CubeType, CubeLaunch)]
struct Places {
    in_row: usize,
    down: usize,
    across: usize,
}

#[cube]
impl Places {
    fn row(&self, block: usize, index: usize) -> usize {
        block / self.in_row * self.down + index / SIDE
    }

    fn column(&self, block: usize, index: usize) -> usize {
        block % self.in_row * self.across + index % SIDE
    }
}

/// Each pair of filters, padded with zeros to a block.
#[derive(CubeType, CubeLaunch)]
struct Padded {
    pairs: FilterPairs,
}

#[cube]
impl Load for Padded {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        let (row, rows) = (index / SIDE, this.pairs.rows);
        let taps = FilterPairs::load(&this.pairs, line * rows + row.min(rows - 1), index % SIDE);
        select(row < rows, taps, Complex::new(0.0))
    }
}

/// The blocks of the continued picture.
#[derive(CubeType, CubeLaunch)]
struct Continued {
    values: ReadOnly<f32>,
    rows: ReadOnly<u32>,
    columns: ReadOnly<u32>,
    width: usize,
    places: Places,
}

#[cube]
impl Load for Continued {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        let row = this.rows[this.places.row(line, index)];
        let column = this.columns[this.places.column(line, index)];
        complex(sample(&this.values, this.width, row, column), 0.0)
    }
}

/// Each block's spectrum times each pair's. A block's lines are neighbours, and share it in the cache.
#[derive(CubeType, CubeLaunch)]
struct Products {
    spectra: ReadOnly<Complex>,
    gains: ReadOnly<Complex>,
    pairs: usize,
}

#[cube]
impl Load for Products {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        let own = this.spectra[line / this.pairs * POINTS + index];
        multiply(own, this.gains[line % this.pairs * POINTS + index])
    }
}

/// Keeps the last rows and columns of a block, which did not wrap round, and parts each pair.
#[derive(CubeType, CubeLaunch)]
struct Responses {
    values: Array<f32>,
    filters: usize,
    height: usize,
    width: usize,
    places: Places,
}

#[cube]
impl Store for Responses {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex) {
        let pairs = this.filters.div_ceil(2);
        let (block, filter) = (line / pairs, line % pairs * 2);
        let (above, before) = (SIDE - this.places.down, SIDE - this.places.across);
        let row = this.places.row(block, index) - above;
        let column = this.places.column(block, index) - before;
        let position = (filter * this.height + row) * this.width + column;
        let is_valid = index / SIDE >= above && index % SIDE >= before;
        if is_valid && row < this.height && column < this.width {
            this.values[position] = value[0];
            if filter + 1 < this.filters {
                this.values[position + this.height * this.width] = value[1];
            }
        }
    }
}

pub struct Flattened {
    repair: Repair,
    cut: Cut,
    rows: Buffer<u32>,
    columns: Buffer<u32>,
    forward: Transform,
    inverse: Transform,
    gains: Buffer<Complex32>,
    spectra: Buffer<Complex32>,
}

impl Flattened {
    /// The workload must have a [`Cut`].
    pub fn new(device: &Device, workload: Workload, bank: Buffer<f32>) -> Result<Self> {
        let cut = Cut::new(&workload, device.limits()).expect("the filters fit a block");
        let Workload { height, width, filters, rows, columns, .. } = workload;
        let pairs = filters.div_ceil(2);
        let mut forward = Transform::new(device, POINTS, Order::Along, Route::Forward)?;
        let mut gains = device.buffer(pairs.saturating_mul(POINTS))?;
        on_gpu!(device.raw, |gpu| {
            let taps =
                PaddedLaunch::new(FilterPairsLaunch::new(bank.arg(), filters, rows, columns));
            let target = AxisOut::scaled(gains.arg_out(), POINTS, 1, 1.0 / POINTS as f32);
            forward.run::<Padded, AxisOut, _>(gpu, pairs, taps, target)
        })?;
        Ok(Self {
            repair: Repair { workload, bank, advance: cut.advance },
            cut,
            // The last blocks overhang the picture.
            rows: device.table(&workload.source_rows(height + SIDE))?,
            columns: device.table(&workload.source_columns(width + SIDE))?,
            forward,
            inverse: Transform::new(device, POINTS, Order::Along, Route::Inverse)?,
            gains,
            spectra: device.buffer(cut.points())?,
        })
    }

    pub fn run(
        &mut self,
        device: &Device,
        input: &Buffer<f32>,
        output: &mut Buffer<f32>,
    ) -> Result<()> {
        let Self { repair, cut, rows, columns, forward, inverse, gains, spectra } = self;
        let Workload { height, width, filters, .. } = repair.workload;
        let pairs = filters.div_ceil(2);
        on_gpu!(device.raw, |gpu| {
            let picture =
                ContinuedLaunch::new(input.arg(), rows.arg(), columns.arg(), width, cut.places());
            let target = AxisOut::of(spectra.arg_out(), POINTS, 1);
            forward.run::<Continued, AxisOut, _>(gpu, cut.blocks(), picture, target)?;
            let products = ProductsLaunch::new(spectra.arg(), gains.arg(), pairs);
            let responses =
                ResponsesLaunch::new(output.arg_out(), filters, height, width, cut.places());
            inverse.run::<Products, Responses, _>(gpu, cut.blocks() * pairs, products, responses)
        })?;
        repair.run(device, [rows, columns], input, output)
    }
}
