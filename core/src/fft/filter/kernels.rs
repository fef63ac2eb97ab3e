//! The gain of a filter, as hooks of the transform along the columns.

use cubecl::prelude::*;

use crate::fft::engine::{Load, Store};
use crate::fft::real::{Bins, BinsOut};
use crate::kernel::{Complex, ReadOnly, complex, multiply};

/// Half spectra by columns, whose lines count through the pages and the pitch.
#[derive(CubeType, CubeLaunch)]
pub struct Columns {
    pub bins: Bins,
    #[cube(comptime)]
    pub pitch: usize,
    #[cube(comptime)]
    pub height: usize,
}

#[cube]
impl Load for Columns {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        Bins::load(&this.bins, line / this.pitch * this.height + index, line % this.pitch)
    }
}

/// [`Columns`] to write.
#[derive(CubeType, CubeLaunch)]
pub struct ColumnsOut {
    pub bins: BinsOut,
    #[cube(comptime)]
    pub pitch: usize,
    #[cube(comptime)]
    pub height: usize,
}

#[cube]
impl Store for ColumnsOut {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex) {
        BinsOut::store(
            &mut this.bins,
            line / this.pitch * this.height + index,
            line % this.pitch,
            value,
        );
    }
}

/// Columns whose gains lie side by side, as the threads of a tile read them.
pub const BLOCK: usize = 4;

/// The gains `(pitch / BLOCK, height, BLOCK)`, the same for each page.
#[derive(CubeType, CubeLaunch)]
pub struct Gains {
    pub values: ReadOnly<f32>,
    #[cube(comptime)]
    pub height: usize,
    #[cube(comptime)]
    pub pitch: usize,
    /// Each gain is one float instead of two.
    #[cube(comptime)]
    pub is_real: bool,
}

#[cube]
impl Load for Gains {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        let column = line % this.pitch;
        let position = (column / BLOCK * this.height + index) * BLOCK + column % BLOCK;
        if comptime!(this.is_real) {
            complex(this.values[position], 0.0)
        } else {
            complex(this.values[2 * position], this.values[2 * position + 1])
        }
    }
}

/// A spectrum times the gains, where the height allows no round trip in one kernel.
#[derive(CubeType, CubeLaunch)]
pub struct Gained {
    pub spectrum: Columns,
    pub gains: Gains,
}

#[cube]
impl Load for Gained {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        multiply(Columns::load(&this.spectrum, line, index), Gains::load(&this.gains, line, index))
    }
}
