//! What both methods fuse into their transforms, and the Fourier plane that both fill.
//!
//! Two slices travel as the real and imaginary parts of one complex slice, a *pair*.

use cubecl::prelude::*;

use crate::fft::engine::{Load, Store};
use crate::kernel::{
    Complex, Quad, ReadOnly, complex, conjugate, half_of, is_finite, multiply, quad, scale,
    unit_index,
};

/// A cube owns a tile of this many cells across and down. Each warp has 8 × 4 of them, and each
/// eight threads that load together 4 × 2, since a compact patch reads the fewest polar lines.
const TILE: (usize, usize) = (16, 8);
pub const CELL_THREADS: usize = TILE.0 * TILE.1;

/// The tiles that cover the half plane `v ≥ 0`.
pub fn tiles(side: usize) -> (usize, usize) {
    (side.div_ceil(TILE.0), (side / 2 + 1).div_ceil(TILE.1))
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

/// Stores spectra as `(pairs, lines, radii, 2)`: the lines by rising direction, and each sample
/// beside its opposite, so that one load serves two cells.
#[derive(CubeType, CubeLaunch)]
pub struct Polar {
    pub values: Array<Complex>,
    /// For each projection, twice the number of its line, plus one if it is flipped.
    pub slots: ReadOnly<u32>,
    pub shares: ReadOnly<f32>,
    pub radial: ReadOnly<Complex>,
    pub angles: usize,
    #[cube(comptime)]
    pub kept: usize,
}

#[cube]
impl Store for Polar {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex) {
        let angle = line % this.angles;
        let slot = this.slots[angle] as usize;
        let start = (line - angle + slot / 2) * this.kept;
        let value = scale(multiply(value, this.radial[index]), this.shares[angle]);
        let half = comptime!(this.kept / 2);
        let place = select(index < half, 2 * index, 2 * (this.kept - index) + 1);
        if index != half {
            this.values[start + (place ^ (slot % 2))] = value;
        }
        if index == 0 {
            this.values[start + (1 ^ (slot % 2))] = value;
        }
    }
}

/// Trades a sample with its opposite.
#[cube]
pub fn swap_halves(value: Quad) -> Quad {
    quad(half_of(value, 1usize), half_of(value, 0usize))
}

/// The Fourier planes `(pairs, side, side)`, in the FFT's order.
#[derive(CubeType, CubeLaunch)]
pub struct Plane {
    pub values: Array<Complex>,
    /// The phases of the cells `-side/2..=side/2` along x, then along y.
    pub shifts: ReadOnly<Complex>,
    pub side: usize,
    pub pairs: usize,
    pub tiles_across: usize,
    pub tiles_down: usize,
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
    /// This thread's cell. The rows nearest the origin have the most work, and start first.
    pub fn cell(&self, #[comptime] group: usize) -> Cell {
        let unit = unit_index();
        let tile_row = CUBE_POS / self.tiles_across;
        let column = CUBE_POS % self.tiles_across * comptime!(TILE.0)
            + unit / 64 * 8
            + unit / 8 % 2 * 4
            + unit % 4;
        let row = tile_row % self.tiles_down * comptime!(TILE.1) + unit / 16 % 4 * 2 + unit / 4 % 2;
        let first_pair = tile_row / self.tiles_down * group;
        Cell {
            u: column as i32 - (self.side / 2) as i32,
            v: row as i32,
            first_pair,
            exists: column < self.side && row <= self.side / 2 && first_pair < self.pairs,
        }
    }

    /// Writes a cell and its opposite. In the first and last rows the opposite has its own thread.
    pub fn put(&mut self, pair: usize, u: i32, v: i32, both: Quad) {
        let side = self.side as i32;
        let half = (self.side / 2) as i32;
        let shift =
            multiply(self.shifts[(half + u) as usize], self.shifts[(side + 1 + half + v) as usize]);
        let start = pair * self.side * self.side;
        if pair < self.pairs {
            let own = v * side + select(u < 0, u + side, u);
            self.values[start + own as usize] = multiply(half_of(both, 0usize), shift);
            if v > 0 && v < half {
                let opposite = (side - v) * side + select(u > 0, side - u, -u);
                let value = multiply(half_of(both, 1usize), conjugate(shift));
                self.values[start + opposite as usize] = value;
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
        let mut value = complex(0.0, 0.0);
        if index < this.height {
            value = this.values
                [(line / this.width * this.height + index) * this.width + line % this.width];
        }
        value
    }
}
