//! Where a transform's points come from and go to. An operation fuses its padding, filtering and
//! cropping into the FFT by implementing these.
//!
//! The engine asks only for lines below the count that it was given, and for points below its
//! length. For all of those, a hook must stay within its arrays: no access is checked.

use cubecl::prelude::*;
use cubelens_backends::ReadOnlyArg;

use crate::kernel::{Complex, ReadOnly, complex, scale};

/// Gives point `index` of line `line`. It also serves as the gain of a round trip.
#[cube]
pub trait Load: LaunchArg + Send + Sync {
    fn load(this: &Self, line: usize, index: usize) -> Complex;
}

/// Takes point `index` of line `line`, once. Arrays that it only reads are a
/// [`ReadOnly`].
#[cube]
pub trait Store: LaunchArg + Send + Sync {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex);
}

/// Takes point `index` of line `line` together with its opposite, point `−index`.
#[cube]
pub trait StoreMirrored: LaunchArg + Send + Sync {
    fn store(this: &mut Self, line: usize, index: usize, own: Complex, opposite: Complex);
}

/// One axis of an array `(outer, length, inner)`, whose lines count through `outer` and `inner`.
#[derive(CubeType, CubeLaunch)]
pub struct Axis {
    values: ReadOnly<Complex>,
    length: usize,
    inner: usize,
}

impl Axis {
    pub fn of<R: Runtime>(values: ReadOnlyArg<R>, length: usize, inner: usize) -> AxisLaunch<R> {
        AxisLaunch::new(values, length, inner)
    }
}

/// An [`Axis`] to write. Values are stored times `factor`, and those past `length` are dropped.
#[derive(CubeType, CubeLaunch)]
pub struct AxisOut {
    values: Array<Complex>,
    length: usize,
    inner: usize,
    factor: f32,
}

impl AxisOut {
    pub fn of<R: Runtime>(values: ArrayArg<R>, length: usize, inner: usize) -> AxisOutLaunch<R> {
        Self::scaled(values, length, inner, 1.0)
    }

    pub fn scaled<R: Runtime>(
        values: ArrayArg<R>,
        length: usize,
        inner: usize,
        factor: f32,
    ) -> AxisOutLaunch<R> {
        AxisOutLaunch::new(values, length, inner, factor)
    }
}

#[cube]
fn position(line: usize, index: usize, length: usize, inner: usize) -> usize {
    let outer = line / inner;
    outer * length * inner + (line - outer * inner) + index * inner
}

#[cube]
impl Load for Axis {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        this.values[position(line, index, this.length, this.inner)]
    }
}

#[cube]
impl Store for AxisOut {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex) {
        let position = position(line, index, this.length, this.inner);
        if index < this.length {
            this.values[position] = scale(value, this.factor);
        }
    }
}

/// The same real gain for every line.
#[derive(CubeType, CubeLaunch)]
pub struct RealGain {
    pub gains: ReadOnly<f32>,
}

#[cube]
impl Load for RealGain {
    fn load(this: &Self, _line: usize, index: usize) -> Complex {
        complex(this.gains[index], 0.0)
    }
}

/// The same complex gain for every line.
#[derive(CubeType, CubeLaunch)]
pub struct Gain {
    pub gains: ReadOnly<Complex>,
}

#[cube]
impl Load for Gain {
    fn load(this: &Self, _line: usize, index: usize) -> Complex {
        this.gains[index]
    }
}
