//! The hooks of a convolution by strips, in the order of their use.

use cubecl::prelude::*;

use super::continued::sample;
use crate::fft::engine::{Load, Store};
use crate::holes::or_zero;
use crate::kernel::{Complex, ReadOnly, complex, multiply};

/// Columns that fill a cache line. The pitch of all spectra is a multiple of it.
pub const BLOCK: usize = 16;

/// The rows of each pair of filters, padded with zeros.
#[derive(CubeType, CubeLaunch)]
pub struct FilterPairs {
    taps: ReadOnly<f32>,
    filters: usize,
    pub rows: usize,
    columns: usize,
}

#[cube]
impl Load for FilterPairs {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        let filter = line / this.rows * 2;
        let has_second = filter + 1 < this.filters;
        let first =
            (filter * this.rows + line % this.rows) * this.columns + index.min(this.columns - 1);
        let second = this.taps[first + select(has_second, this.rows * this.columns, 0)];
        let taps = complex(this.taps[first], select(has_second, second, 0.0));
        select(index < this.columns, taps, Complex::new(0.0))
    }
}

/// The rows of the continued picture.
#[derive(CubeType, CubeLaunch)]
pub struct Continued {
    values: ReadOnly<f32>,
    rows: ReadOnly<u32>,
    columns: ReadOnly<u32>,
    width: usize,
}

#[cube]
impl Load for Continued {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        let (row, column) = (this.rows[line], this.columns[index]);
        complex(or_zero(sample(&this.values, this.width, row, column)), 0.0)
    }
}

/// The columns of strips that start `advance` rows apart, with zeros after `rows` rows.
#[derive(CubeType, CubeLaunch)]
pub struct Overlapping {
    values: ReadOnly<Complex>,
    pitch: usize,
    advance: usize,
    rows: usize,
}

#[cube]
impl Load for Overlapping {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        let row = line / this.pitch * this.advance + index.min(this.rows - 1);
        select(
            index < this.rows,
            this.values[row * this.pitch + line % this.pitch],
            Complex::new(0.0),
        )
    }
}

/// The order of the columns to invert: all pairs and strips for one block of columns, then for the
/// next. Each spectrum then comes from memory once, and after that from the cache.
#[derive(CubeType, CubeLaunch)]
pub struct Walk {
    pairs: usize,
    strips: usize,
    pitch: usize,
}

#[cube]
impl Walk {
    fn pair(&self, line: usize) -> usize {
        line / BLOCK % self.pairs
    }

    fn strip(&self, line: usize) -> usize {
        line / BLOCK / self.pairs % self.strips
    }

    fn column(&self, line: usize) -> usize {
        line / BLOCK / self.pairs / self.strips * BLOCK + line % BLOCK
    }
}

/// Each strip's spectrum times each pair's.
#[derive(CubeType, CubeLaunch)]
pub struct Products {
    spectra: ReadOnly<Complex>,
    gains: ReadOnly<Complex>,
    walk: Walk,
    height: usize,
}

#[cube]
impl Load for Products {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        let plane = this.height * this.walk.pitch;
        let within = index * this.walk.pitch + this.walk.column(line);
        multiply(
            this.spectra[this.walk.strip(line) * plane + within],
            this.gains[this.walk.pair(line) * plane + within],
        )
    }
}

/// Keeps the rows of each strip that did not wrap round, as `(pairs, height, pitch)`.
#[derive(CubeType, CubeLaunch)]
pub struct Valid {
    values: Array<Complex>,
    walk: Walk,
    height: usize,
    wrapped: usize,
    advance: usize,
}

#[cube]
impl Store for Valid {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex) {
        let row = this.walk.strip(line) * this.advance + index - this.wrapped;
        let position =
            (this.walk.pair(line) * this.height + row) * this.walk.pitch + this.walk.column(line);
        if index >= this.wrapped && row < this.height {
            this.values[position] = value;
        }
    }
}

/// Keeps the columns that did not wrap round, and parts each pair.
#[derive(CubeType, CubeLaunch)]
pub struct Responses {
    values: Array<f32>,
    filters: usize,
    height: usize,
    width: usize,
    wrapped: usize,
}

#[cube]
impl Store for Responses {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex) {
        let filter = line / this.height * 2;
        let column = index - this.wrapped;
        let position = (filter * this.height + line % this.height) * this.width + column;
        if index >= this.wrapped && column < this.width {
            this.values[position] = value[0];
            if filter + 1 < this.filters {
                this.values[position + this.height * this.width] = value[1];
            }
        }
    }
}
