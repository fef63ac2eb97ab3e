//! Where a transform's points come from and go to. An operation fuses its padding, filtering and
//! cropping into the FFT by implementing these.

use cubecl::prelude::*;

use crate::kernel::{Complex, complex, scale};

/// Gives point `index` of line `line`. It also serves as the gain of a round trip.
#[cube]
pub trait Load: LaunchArg + Send + Sync {
    fn load(this: &Self, line: usize, index: usize) -> Complex;
}

/// Takes point `index` of line `line`, once. Arrays that it only reads are a
/// [`Table`](crate::kernel::Table).
#[cube]
pub trait Store: LaunchArg + Send + Sync {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex);
}

/// One axis of an array `(outer, length, inner)`, whose lines count through `outer` and `inner`.
///
/// Values are stored times `factor`, and those past `length` are dropped.
#[derive(CubeType, CubeLaunch)]
pub struct Axis {
    values: Array<Complex>,
    length: usize,
    inner: usize,
    factor: f32,
}

impl Axis {
    pub fn of<R: Runtime>(values: ArrayArg<R>, length: usize, inner: usize) -> AxisLaunch<R> {
        Self::scaled(values, length, inner, 1.0)
    }

    pub fn scaled<R: Runtime>(
        values: ArrayArg<R>,
        length: usize,
        inner: usize,
        factor: f32,
    ) -> AxisLaunch<R> {
        AxisLaunch::new(values, length, inner, factor)
    }
}

#[cube]
impl Axis {
    fn position(&self, line: usize, index: usize) -> usize {
        let outer = line / self.inner;
        outer * self.length * self.inner + (line - outer * self.inner) + index * self.inner
    }
}

#[cube]
impl Load for Axis {
    fn load(this: &Self, line: usize, index: usize) -> Complex {
        this.values[this.position(line, index)]
    }
}

#[cube]
impl Store for Axis {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex) {
        let position = this.position(line, index);
        if index < this.length {
            this.values[position] = scale(value, this.factor);
        }
    }
}

/// The same real gain for every line.
#[derive(CubeType, CubeLaunch)]
pub struct RealGain {
    pub gains: Array<f32>,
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
    pub gains: Array<Complex>,
}

#[cube]
impl Load for Gain {
    fn load(this: &Self, _line: usize, index: usize) -> Complex {
        this.gains[index]
    }
}
