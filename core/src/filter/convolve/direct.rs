//! The direct sums on a GPU.
//!
//! A cube reads a tile of the picture into shared memory once, and then takes the filters a group
//! at a time. A thread owns [`RUN`] pixels of one column for the whole group, so each value that it
//! loads feeds many sums. A filter larger than [`PART`] is cut into parts, one launch each.

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::Ix3;

use super::Workload;
use super::continued::sample;
use crate::kernel::{Quad, ReadOnly, unit_index};
use crate::{Device, DeviceArray, Result};

/// The side of a tile of results.
const SIDE: usize = 32;
const RUN: usize = 8;
const THREADS: usize = SIDE * SIDE / RUN;
/// The most taps along an axis in one launch, for which the tile and a group fit 16 KiB.
const PART: usize = 15;

/// The filters that a thread takes at once.
pub fn group(filters: usize) -> usize {
    if filters > 4 { 8 } else { 4 }
}

/// All that the kernel is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Part {
    rows: usize,
    columns: usize,
    group: usize,
    /// Adds to the output instead of replacing it.
    adds: bool,
}

/// The picture, with the row and the column that each position of its continuation repeats.
#[derive(CubeType, CubeLaunch)]
pub struct Picture {
    values: ReadOnly<f32>,
    rows: ReadOnly<u32>,
    columns: ReadOnly<u32>,
    height: usize,
    width: usize,
}

/// The bank, and the taps of each filter that this launch skips, counted from its last.
#[derive(CubeType, CubeLaunch)]
pub struct Filters {
    taps: ReadOnly<f32>,
    count: usize,
    rows: usize,
    columns: usize,
    skipped_rows: usize,
    skipped_columns: usize,
}

#[cube]
fn load_tile(
    tile: &mut SharedMemory<f32>,
    picture: &Picture,
    top: usize,
    left: usize,
    #[comptime] part: Part,
) {
    let stride = comptime!(SIDE + part.columns - 1);
    for slot in range_stepped(unit_index(), comptime!((SIDE + part.rows - 1) * stride), THREADS) {
        let row = picture.rows[top + slot / stride];
        let column = picture.columns[left + slot % stride];
        tile[slot] = sample(&picture.values, picture.width, row, column);
    }
}

/// Leaves `(columns, rows, group)` of the filters from `first` on, turned round.
#[cube]
fn load_weights(
    weights: &mut SharedMemory<Quad>,
    filters: &Filters,
    first: usize,
    #[comptime] part: Part,
) {
    let quads = comptime!(part.group / 4);
    for slot in range_stepped(unit_index(), comptime!(part.rows * part.columns * quads), THREADS) {
        let row = filters.rows - 1 - filters.skipped_rows - slot / quads % part.rows;
        let column = filters.columns - 1 - filters.skipped_columns - slot / quads / part.rows;
        let mut four = Quad::empty();
        #[unroll]
        for lane in 0..4usize {
            let filter = (first + slot % quads * 4 + lane).min(filters.count - 1);
            four[lane] = filters.taps[(filter * filters.rows + row) * filters.columns + column];
        }
        weights[slot] = four;
    }
}

#[cube(launch_unchecked)]
fn convolve_bank(
    picture: &Picture,
    filters: &Filters,
    output: &mut Array<f32>,
    #[comptime] part: Part,
) {
    let stride = comptime!(SIDE + part.columns - 1);
    let quads = comptime!(part.group / 4);
    let across = picture.width.div_ceil(SIDE);
    let (top, left) = (CUBE_POS / across * SIDE, CUBE_POS % across * SIDE);
    let mut tile =
        SharedMemory::<f32>::new(comptime!((SIDE + part.rows - 1) * (SIDE + part.columns - 1)));
    let mut weights =
        SharedMemory::<Quad>::new(comptime!(part.rows * part.columns * part.group / 4));
    let first_row = top.min(picture.height) + filters.skipped_rows;
    load_tile(&mut tile, picture, first_row, left + filters.skipped_columns, part);

    let (y, x) = (unit_index() / SIDE * RUN, unit_index() % SIDE);
    let mut sums = Array::<Quad>::new(comptime!(RUN * part.group / 4));
    for first in range_stepped(0usize, filters.count, part.group) {
        sync_cube();
        load_weights(&mut weights, filters, first, part);
        sync_cube();
        #[unroll]
        for sum in 0..comptime!(RUN * part.group / 4) {
            sums[sum] = Quad::new(0.0);
        }
        for column in 0..part.columns {
            let mut samples = Sequence::<f32>::new();
            #[unroll]
            for row in 0..comptime!(RUN + part.rows - 1) {
                samples.push(tile[y * stride + x + column + row * stride]);
            }
            #[unroll]
            for slot in 0..comptime!(part.rows * part.group / 4) {
                let four = weights[column * (part.rows * quads) + slot];
                #[unroll]
                for pixel in 0..RUN {
                    let sum = comptime!(slot % (part.group / 4) * RUN + pixel);
                    sums[sum] = fma(
                        four,
                        Quad::new(samples[comptime!(slot / (part.group / 4) + pixel)]),
                        sums[sum],
                    );
                }
            }
        }
        #[unroll]
        for member in 0..part.group {
            if first + member < filters.count && left + x < picture.width {
                let start =
                    ((first + member) * picture.height + top + y) * picture.width + left + x;
                #[unroll]
                for pixel in 0..RUN {
                    let four = sums[comptime!(member / 4 * RUN + pixel)];
                    if top + y + pixel < picture.height {
                        let mut result = four[comptime!(member % 4)];
                        if comptime!(part.adds) {
                            result += output[start + pixel * picture.width];
                        }
                        output[start + pixel * picture.width] = result;
                    }
                }
            }
        }
    }
}

pub struct Direct {
    workload: Workload,
    bank: DeviceArray<f32, Ix3>,
    rows: Buffer<u32>,
    columns: Buffer<u32>,
}

impl Direct {
    pub fn new(device: &Device, workload: Workload, bank: DeviceArray<f32, Ix3>) -> Result<Self> {
        // The last tiles overhang the picture.
        let rows = device.table(&workload.source_rows(workload.height + workload.rows + SIDE))?;
        Ok(Self {
            workload,
            bank,
            rows,
            columns: device
                .table(&workload.source_columns(workload.width + workload.columns + SIDE))?,
        })
    }

    pub fn run(
        &self,
        device: &Device,
        input: &Buffer<f32>,
        output: &mut Buffer<f32>,
    ) -> Result<()> {
        let Workload { height, width, filters, rows, columns, .. } = self.workload;
        let cubes = height.div_ceil(SIDE) * width.div_ceil(SIDE);
        for top in (0..rows).step_by(PART) {
            on_gpu!(device.raw, |gpu| (0..columns).step_by(PART).try_for_each(|left| {
                let part = Part {
                    rows: (rows - top).min(PART),
                    columns: (columns - left).min(PART),
                    group: group(filters),
                    adds: top + left > 0,
                };
                let picture = PictureLaunch::new(
                    input.arg(),
                    self.rows.arg(),
                    self.columns.arg(),
                    height,
                    width,
                );
                let bank =
                    FiltersLaunch::new(self.bank.buffer.arg(), filters, rows, columns, top, left);
                let output = if part.adds { output.arg_mut() } else { output.arg_out() };
                // Bounds: the tables overhang the picture by a tile, and only its own pixels are stored.
                launch!(gpu, cubes, THREADS, convolve_bank(picture, bank, output, part))
            }))?;
        }
        Ok(())
    }
}
