//! Both axes of a convolution in one kernel.
//!
//! A cube owns a tile of `rows` by `width()` results. First each thread sums down one column,
//! straight from global memory, into shared memory. Then each sums along a segment of one row, and
//! last the tile is written out by columns again, so that global accesses coalesce. A sample is
//! read once for all the sums in a thread's registers.

use cubecl::prelude::*;

use crate::border::OUTSIDE;
use crate::kernel::{ReadOnly, unit_index};

/// All that the kernel is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    /// Also the columns that are read.
    pub threads: usize,
    pub rows: usize,
    pub taps_down: usize,
    pub taps_across: usize,
    /// Adds to the output instead of replacing it.
    pub adds: bool,
    /// Some sources may be [`OUTSIDE`].
    pub pads: bool,
}

impl Tile {
    /// Results in a thread's segment of a row.
    fn segment(&self) -> usize {
        (self.threads + 1 - self.taps_across) / (self.threads / self.rows)
    }

    pub fn width(&self) -> usize {
        self.segment() * (self.threads / self.rows)
    }

    /// Rows that are read.
    pub fn reach(&self) -> usize {
        self.rows + self.taps_down - 1
    }

    /// Odd, so that threads on different rows use different banks.
    fn stride(&self) -> usize {
        self.threads + 1
    }
}

/// Pictures `(pages, height, width)`, and how tiles cover each.
#[derive(CubeType, CubeLaunch)]
pub struct Extent {
    pub pages: usize,
    pub height: usize,
    pub width: usize,
    pub tiles_down: usize,
    pub tiles_across: usize,
    /// Where the pictures begin in the input, and in the output.
    pub from: usize,
    pub to: usize,
}

/// Adds sample number `step` to each of the `count` sums whose taps reach it.
#[cube]
fn feed(
    sums: &mut Array<f32>,
    sample: f32,
    weights: &Sequence<f32>,
    #[comptime] step: usize,
    #[comptime] count: usize,
    #[comptime] taps: usize,
) {
    #[unroll]
    for sum in comptime!((step + 1).saturating_sub(taps))..comptime!(count.min(step + 1)) {
        if comptime!(sum == step) {
            sums[sum] = sample * weights[0];
        } else {
            sums[sum] = fma(sample, weights[comptime!(step - sum)], sums[sum]);
        }
    }
}

#[cube]
fn unless_outside<T: CubePrimitive>(
    source: u32,
    value: T,
    otherwise: T,
    #[comptime] tile: Tile,
) -> T {
    if comptime!(tile.pads) { select(source == OUTSIDE, otherwise, value) } else { value }
}

/// A weight is an argument, which CUDA multiplies by without a register. WGSL would load it again
/// for each product, were it not the result of an operation.
#[cube]
fn loaded(weight: f32) -> f32 {
    weight * 1.0
}

/// `weights` holds the taps down, then those across. `sources` holds the row for each position
/// down, and from `columns_at` on the column for each position across.
#[cube(launch_unchecked)]
pub fn convolve_tiles(
    input: &ReadOnly<f32>,
    weights: &Sequence<f32>,
    sources: &ReadOnly<u32>,
    output: &mut Array<f32>,
    extent: &Extent,
    rows_at: usize,
    columns_at: usize,
    #[comptime] tile: Tile,
) {
    let unit = unit_index();
    let left = CUBE_POS % extent.tiles_across * comptime!(tile.width());
    let top = CUBE_POS / extent.tiles_across % extent.tiles_down * tile.rows;
    let page = CUBE_POS / extent.tiles_across / extent.tiles_down;
    let start = page.min(extent.pages - 1) * extent.height * extent.width;
    let stride = comptime!(tile.stride());
    let mut between = SharedMemory::<f32>::new(comptime!(tile.rows * stride));
    let mut source_rows = SharedMemory::<u32>::new(comptime!(tile.reach()));
    if unit < comptime!(tile.reach()) {
        let row = sources[rows_at + top + unit];
        source_rows[unit] = unless_outside::<u32>(row, row * extent.width as u32, OUTSIDE, tile);
    }
    sync_cube();

    let column = sources[columns_at + left + unit];
    let first = extent.from + start + unless_outside::<u32>(column, column, 0u32, tile) as usize;
    let mut sums = Array::<f32>::new(tile.rows);
    let mut down = Sequence::<f32>::new();
    #[unroll]
    for step in 0..comptime!(tile.reach()) {
        if comptime!(step < tile.taps_down) {
            down.push(loaded(weights[step]));
        }
        let row = source_rows[step];
        let sample = input[first + unless_outside::<u32>(row, row, 0u32, tile) as usize];
        feed(
            &mut sums,
            unless_outside::<f32>(row, sample, 0.0f32, tile),
            &down,
            step,
            tile.rows,
            tile.taps_down,
        );
    }
    #[unroll]
    for row in 0..tile.rows {
        between[comptime!(row * stride) + unit] =
            unless_outside::<f32>(column, sums[row], 0.0f32, tile);
    }
    sync_cube();

    let segment = comptime!(tile.segment());
    let slot = unit % tile.rows * stride + unit / tile.rows * segment;
    let mut across = Sequence::<f32>::new();
    #[unroll]
    for step in 0..comptime!(segment + tile.taps_across - 1) {
        if comptime!(step < tile.taps_across) {
            across.push(loaded(weights[comptime!(tile.taps_down + step)]));
        }
        feed(&mut sums, between[slot + step], &across, step, segment, tile.taps_across);
    }
    sync_cube();
    #[unroll]
    for index in 0..segment {
        between[slot + index] = sums[index];
    }
    sync_cube();

    if page < extent.pages && unit < comptime!(tile.width()) && left + unit < extent.width {
        let corner = extent.to + start + top * extent.width + left + unit;
        #[unroll]
        for row in 0..tile.rows {
            if top + row < extent.height {
                let position = corner + row * extent.width;
                let mut result = between[comptime!(row * stride) + unit];
                if comptime!(tile.adds) {
                    result += output[position];
                }
                output[position] = result;
            }
        }
    }
}
