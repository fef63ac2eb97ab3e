//! What both methods fuse into their transforms, and the Fourier plane that both fill.
//!
//! Two slices travel as the real and imaginary parts of one complex slice, a *pair*.

use cubecl::prelude::*;

use crate::fft::engine::{Load, Store, StoreMirrored};
use crate::kernel::{
    Complex, Quad, ReadOnly, complex, conjugate, half_of, is_finite, multiply, quad, scale,
    unit_index,
};

/// A cube owns a tile of this many cells across and down. Each warp has 8 × 4 of them, and each
/// eight threads that load together 4 × 2, since a compact patch reads the fewest polar lines.
const TILE: (usize, usize) = (16, 8);
pub const CELL_THREADS: usize = TILE.0 * TILE.1;

/// The cells across and down that one thread owns.
pub type Patch = (usize, usize);

/// The tiles that cover the half plane `v ≥ 0`. Patches begin at a multiple of their size.
pub fn tiles(side: usize, patch: Patch) -> (usize, usize) {
    ((2 * (side / 2).div_ceil(patch.0)).div_ceil(TILE.0), (side / 2 + 1).div_ceil(TILE.1 * patch.1))
}

/// Line integrals `(angles, rows, columns)`, read as padded lines `(pairs, angles)` that start at
/// the rotation axis and wrap round.
#[derive(CubeType, CubeLaunch)]
pub struct Projections {
    pub values: ReadOnly<f32>,
    pub angles: usize,
    pub rows: usize,
    pub first_row: usize,
    pub columns: i32,
    pub axis: i32,
    #[cube(comptime)]
    pub padded: usize,
    /// Pads with the edge values instead of zeros.
    #[cube(comptime)]
    pub extend: bool,
}

#[cube]
impl Load for Projections {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        let row = this.first_row + line / this.angles * 2;
        let has_second = row + 1 < this.rows;
        let start = (line % this.angles * this.rows + row) * this.columns as usize;
        let second_start = start + select(has_second, this.columns as usize, 0);

        let half = comptime!(this.padded / 2);
        let wanted = this.axis + select(index < half, index, index - this.padded) as i32;
        let column = wanted.clamp(0, this.columns - 1);
        let first = this.values[start + column as usize];
        let second = this.values[second_start + column as usize];
        let counts = if comptime!(this.extend) { true.runtime() } else { wanted == column };
        // One NaN would spoil both slices of the pair.
        complex(
            select(counts && is_finite(first), first, 0.0),
            select(counts && has_second && is_finite(second), second, 0.0),
        )
    }
}

/// Keeps the `kept` samples around the axis of each filtered line.
#[derive(CubeType, CubeLaunch)]
pub struct Kept {
    pub values: Array<Complex>,
    #[cube(comptime)]
    pub padded: usize,
    #[cube(comptime)]
    pub kept: usize,
}

#[cube]
impl Store for Kept {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex) {
        let half = comptime!(this.kept / 2);
        let dropped = comptime!(this.padded - this.kept);
        if index < half || index >= half + dropped {
            this.values[line * this.kept + select(index < half, index, index - dropped)] = value;
        }
    }
}

/// Where spectra go in `(pairs, lines, radii, 2)`: the lines by rising direction, and each sample beside
/// its opposite, so that one load serves two cells.
#[derive(CubeType, CubeLaunch)]
pub struct PolarLayout {
    /// For each projection, twice the number of its line, plus one if it is flipped.
    pub slots: ReadOnly<u32>,
    pub shares: ReadOnly<f32>,
    pub radial: ReadOnly<Complex>,
    pub angles: usize,
    #[cube(comptime)]
    pub kept: usize,
}

#[cube]
impl PolarLayout {
    fn start(&self, line: usize) -> usize {
        let angle = line % self.angles;
        (line - angle + self.slots[angle] as usize / 2) * self.kept
    }

    fn flips(&self, line: usize) -> usize {
        self.slots[line % self.angles] as usize % 2
    }

    fn factor(&self, line: usize, index: usize) -> Complex {
        scale(self.radial[index], self.shares[line % self.angles])
    }
}

/// Stores spectra in that layout, both samples at once.
#[derive(CubeType, CubeLaunch)]
pub struct PolarPairs {
    pub values: Array<Quad>,
    pub layout: PolarLayout,
}

#[cube]
impl StoreMirrored for PolarPairs {
    fn store(this: &mut Self, line: usize, index: usize, own: Complex, opposite: Complex) {
        let start = this.layout.start(line) / 2;
        let is_flipped = this.layout.flips(line) == 1;
        if index < comptime!(this.layout.kept / 2) {
            let factor = this.layout.factor(line, index);
            let both = quad(multiply(own, factor), multiply(opposite, conjugate(factor)));
            this.values[start + index] = select(is_flipped, swap_halves(both), both);
        }
    }
}

/// Stores them one by one, where a transform takes several passes.
#[derive(CubeType, CubeLaunch)]
pub struct Polar {
    pub values: Array<Complex>,
    pub layout: PolarLayout,
}

#[cube]
impl Store for Polar {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex) {
        let start = this.layout.start(line);
        let flips = this.layout.flips(line);
        let value = multiply(value, this.layout.factor(line, index));
        let kept = comptime!(this.layout.kept);
        let half = comptime!(kept / 2);
        let place = select(index < half, 2 * index, 2 * (kept - index) + 1);
        if index != half {
            this.values[start + (place ^ flips)] = value;
        }
        if index == 0 {
            this.values[start + (1 ^ flips)] = value;
        }
    }
}

/// Trades a sample with its opposite.
#[cube]
pub fn swap_halves(value: Quad) -> Quad {
    quad(half_of(value, 1usize), half_of(value, 0usize))
}

/// Samples lie within half the side of the origin, and reach less than three cells further. No other cell
/// is written or read.
#[cube]
fn is_reached(u: i32, v: i32, side: usize) -> bool {
    let radius = (side / 2) as u32 + 3;
    (u * u) as u32 + (v * v) as u32 <= radius * radius
}

/// The columns that lie side by side in a plane.
pub fn block(side: usize) -> usize {
    if side.is_multiple_of(4) { 4 } else { 2 }
}

#[cube]
fn position(row: usize, column: usize, side: usize, #[comptime] block: usize) -> usize {
    (column / block * side + row) * block + column % block
}

/// The columns of the [`Plane`].
#[derive(CubeType, CubeLaunch)]
pub struct PlaneColumns {
    pub values: ReadOnly<Complex>,
    #[cube(comptime)]
    pub side: usize,
}

#[cube]
impl Load for PlaneColumns {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        let side = comptime!(this.side).runtime();
        let column = line % side;
        let mut value = complex(0.0, 0.0);
        if is_reached(column.min(side - column) as i32, index.min(side - index) as i32, side) {
            let place = position(index, column, side, comptime!(block(this.side)));
            value = this.values[(line - column) * side + place];
        }
        value
    }
}

/// The Fourier planes in the FFT's order, as `(pairs, side / block, side, block)`. A cube of the transform
/// down the columns then reads one run of memory.
#[derive(CubeType, CubeLaunch)]
pub struct Plane {
    pub values: Array<Complex>,
    /// The phases of the cells `-side/2..=side/2` along x, then along y.
    pub shifts: ReadOnly<Complex>,
    pub side: usize,
    pub pairs: usize,
    pub tiles_across: usize,
    pub tiles_down: usize,
    #[cube(comptime)]
    pub block: usize,
}

/// A cell of the half plane, with `u` from `-side/2` to below `side/2` and `v` from 0 to `side/2`.
#[derive(CubeType)]
pub struct Cell {
    pub u: i32,
    pub v: i32,
    pub first_pair: usize,
    pub exists: bool,
}

#[cube]
impl Plane {
    /// The first cell of this thread's patch. The rows nearest the origin have the most work, and start first.
    pub fn cell(&self, #[comptime] patch: Patch, #[comptime] group: usize) -> Cell {
        let unit = unit_index();
        let tile_row = CUBE_POS / self.tiles_across;
        let column = CUBE_POS % self.tiles_across * comptime!(TILE.0)
            + unit / 64 * 8
            + unit / 8 % 2 * 4
            + unit % 4;
        let row = tile_row % self.tiles_down * comptime!(TILE.1) + unit / 16 % 4 * 2 + unit / 4 % 2;
        let first_pair = tile_row / self.tiles_down * group;
        let half = self.side / 2;
        let u =
            (column as i32 - half.div_ceil(comptime!(patch.0)) as i32) * comptime!(patch.0 as i32);
        let v = (row * comptime!(patch.1)) as i32;
        let nearest = select(u < 0, u + comptime!(patch.0 as i32 - 1), u);
        let is_inside = u < half as i32 && v <= half as i32 && is_reached(nearest, v, self.side);
        Cell { u, v, first_pair, exists: is_inside && first_pair < self.pairs }
    }

    /// Writes a cell and its opposite, if the planes have it. In the first and last rows the opposite has
    /// its own thread.
    pub fn put(&mut self, pair: usize, u: i32, v: i32, both: Quad) {
        let side = self.side as i32;
        let half = (self.side / 2) as i32;
        if pair < self.pairs && u >= -half && u < half && v <= half {
            let shift = multiply(
                self.shifts[(half + u) as usize],
                self.shifts[(side + 1 + half + v) as usize],
            );
            let start = pair * self.side * self.side;
            let column = select(u < 0, u + side, u) as usize;
            let own = position(v as usize, column, self.side, self.block);
            self.values[start + own] = multiply(half_of(both, 0usize), shift);
            if v > 0 && v < half {
                let column = select(u > 0, side - u, -u) as usize;
                let opposite = position((side - v) as usize, column, self.side, self.block);
                self.values[start + opposite] = multiply(half_of(both, 1usize), conjugate(shift));
            }
        }
    }
}

/// Crops lines `(pairs, height)` to the region, undoes the shading and parts each pair into the
/// volume `(rows, height, width)`.
#[derive(CubeType, CubeLaunch)]
pub struct Slices {
    pub values: Array<f32>,
    /// The factor of each column, then of each row.
    pub tapers: ReadOnly<f32>,
    pub width: usize,
    pub height: usize,
    pub rows: usize,
    pub first_row: usize,
}

#[cube]
impl Store for Slices {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex) {
        let row = this.first_row + line / this.height * 2;
        let y = line % this.height;
        let taper = this.tapers[index.min(this.width - 1)] * this.tapers[this.width + y];
        let position = (row * this.height + y) * this.width + index;
        if index < this.width {
            this.values[position] = value[0] * taper;
            if row + 1 < this.rows {
                this.values[position + this.height * this.width] = value[1] * taper;
            }
        }
    }
}

/// The transpose of [`Slices`]: pairs the volume's rows into lines, shades them, and pads them with zeros.
#[derive(CubeType, CubeLaunch)]
pub struct SlicesIn {
    pub values: ReadOnly<f32>,
    /// The factor of each column, then of each row.
    pub tapers: ReadOnly<f32>,
    pub side: usize,
    pub rows: usize,
    pub first_row: usize,
}

#[cube]
impl Load for SlicesIn {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        let row = this.first_row + line / this.side * 2;
        let has_second = row + 1 < this.rows;
        let y = line % this.side;
        let x = index.min(this.side - 1);
        let position = (row * this.side + y) * this.side + x;
        let first = this.values[position];
        let second = this.values[position + select(has_second, this.side * this.side, 0)];
        let pair = complex(
            select(index == x && is_finite(first), first, 0.0),
            select(index == x && has_second && is_finite(second), second, 0.0),
        );
        scale(pair, this.tapers[x] * this.tapers[this.side + y])
    }
}

/// The columns of `(pairs, height, width)`, continued downward by zeros.
#[derive(CubeType, CubeLaunch)]
pub struct ShortColumns {
    pub values: ReadOnly<Complex>,
    pub height: usize,
    pub width: usize,
}

#[cube]
impl Load for ShortColumns {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        let (height, width) = (this.height, this.width);
        let place = (line / width * height + index) * width + line % width;
        let mut value = complex(0.0, 0.0);
        if index < height {
            value = this.values[place];
        }
        value
    }
}
