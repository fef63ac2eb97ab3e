//! Hooks between real rows or half spectra and the complex engine.

use cubecl::prelude::*;

use crate::fft::engine::{Load, Store, StoreMirrored};
use crate::kernel::{Complex, ReadOnly, complex, conjugate, multiply, scale};

/// How rows of `pitch` bins lie in memory: in blocks of so many rows and columns, one after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub pitch: usize,
    pub block: (usize, usize),
}

impl Layout {
    /// One row after another.
    pub fn plain(pitch: usize) -> Self {
        Self { pitch, block: (1, 1) }
    }

    /// The bins that so many rows take.
    pub fn len(&self, rows: usize) -> usize {
        rows.next_multiple_of(self.block.0) * self.pitch
    }
}

#[cube]
fn position(row: usize, column: usize, #[comptime] layout: Layout) -> usize {
    let rows = comptime!(layout.block.0);
    let columns = comptime!(layout.block.1);
    row / rows * comptime!(rows * layout.pitch)
        + row % rows * columns
        + column / columns * comptime!(rows * columns)
        + column % columns
}

/// Half spectra by rows of `pitch` bins.
#[derive(CubeType, CubeLaunch)]
pub struct Bins {
    pub values: ReadOnly<Complex>,
    #[cube(comptime)]
    pub layout: Layout,
}

#[cube]
impl Load for Bins {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        this.values[position(line, index, this.layout)]
    }
}

/// [`Bins`] to write. Bins past the pitch are dropped.
#[derive(CubeType, CubeLaunch)]
pub struct BinsOut {
    pub values: Array<Complex>,
    #[cube(comptime)]
    pub layout: Layout,
}

#[cube]
impl Store for BinsOut {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex) {
        if index < comptime!(this.layout.pitch) {
            this.values[position(line, index, this.layout)] = value;
        }
    }
}

/// Takes the spectra of `even + i·odd` samples, and stores the half spectra of the rows of `2·half`.
#[derive(CubeType, CubeLaunch)]
pub struct Untangled {
    pub bins: BinsOut,
    /// `exp(−πi·k/half)`
    pub real_twiddles: ReadOnly<Complex>,
    #[cube(comptime)]
    pub half: usize,
}

#[cube]
impl StoreMirrored for Untangled {
    fn store(this: &mut Self, line: usize, index: usize, own: Complex, opposite: Complex) {
        let other = conjugate(opposite);
        let odd = multiply(own - other, this.real_twiddles[index]);
        let value = scale(own + other + complex(odd[1], -odd[0]), 0.5);
        BinsOut::store(&mut this.bins, line, index, value);
        if index == 0 {
            let nyquist = comptime!(this.half).runtime();
            BinsOut::store(&mut this.bins, line, nyquist, complex(own[0] - own[1], 0.0));
        }
    }
}

/// Real rows as complex lines.
#[derive(CubeType, CubeLaunch)]
pub struct Reals {
    pub values: ReadOnly<f32>,
    pub length: usize,
}

#[cube]
impl Load for Reals {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        complex(this.values[line * this.length + index], 0.0)
    }
}

/// Real rows from the real parts of lines, times `factor`.
#[derive(CubeType, CubeLaunch)]
pub struct RealsOut {
    pub values: Array<f32>,
    pub length: usize,
    pub factor: f32,
}

#[cube]
impl Store for RealsOut {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex) {
        this.values[line * this.length + index] = value[0] * this.factor;
    }
}

/// Half spectra of an odd `length`, continued by conjugate symmetry.
#[derive(CubeType, CubeLaunch)]
pub struct Continued {
    pub bins: Bins,
    pub length: usize,
}

#[cube]
impl Load for Continued {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        let bin = Bins::load(&this.bins, line, index.min(this.length - index));
        complex(bin[0], select(index == 0, 0.0, select(2 * index < this.length, bin[1], -bin[1])))
    }
}

/// Half spectra of rows of `2·half` samples, as the spectra of `even + i·odd` samples.
#[derive(CubeType, CubeLaunch)]
pub struct Halved {
    pub bins: Bins,
    /// `exp(−πi·k/half)`
    pub real_twiddles: ReadOnly<Complex>,
    #[cube(comptime)]
    pub half: usize,
}

#[cube]
impl Load for Halved {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        let own = Bins::load(&this.bins, line, index);
        let other = Bins::load(&this.bins, line, this.half - index);
        // The first and the last bin of a real row are real, whatever they hold.
        let own = complex(own[0], select(index == 0, 0.0, own[1]));
        let other = complex(other[0], select(index == 0, 0.0, -other[1]));
        let odd = multiply(own - other, conjugate(this.real_twiddles[index]));
        own + other + complex(-odd[1], odd[0])
    }
}
