//! Types and small functions that all kernels share.

use cubecl::prelude::*;
pub use cubelens_backends::ReadOnly;

/// Threads in a cube that does one thing for each element.
pub const THREADS: usize = 256;

/// A complex number in a kernel: its real part, then its imaginary part.
pub type Complex = Vector<f32, Const<2>>;

/// Four floats, which is the widest access that a GPU makes at once.
pub type Quad = Vector<f32, Const<4>>;

#[cube]
pub fn complex(real: f32, imaginary: f32) -> Complex {
    let mut value = Complex::empty();
    value[0] = real;
    value[1] = imaginary;
    value
}

#[cube]
pub fn quad(first: Complex, second: Complex) -> Quad {
    let mut value = Quad::empty();
    value[0] = first[0];
    value[1] = first[1];
    value[2] = second[0];
    value[3] = second[1];
    value
}

/// The first (0) or the second (1) complex number of a quad.
#[cube]
pub fn half_of(value: Quad, #[comptime] which: usize) -> Complex {
    complex(value[comptime!(2 * which)], value[comptime!(2 * which + 1)])
}

#[cube]
pub fn multiply(a: Complex, b: Complex) -> Complex {
    complex(a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0])
}

#[cube]
pub fn conjugate(value: Complex) -> Complex {
    complex(value[0], -value[1])
}

#[cube]
pub fn scale(value: Complex, factor: f32) -> Complex {
    value * Complex::new(factor)
}

/// Without squaring the parts themselves, which could overflow or underflow.
#[cube]
pub fn magnitude(value: Complex) -> f32 {
    let unit = value[0].abs().max(value[1].abs()).max(f32::new(comptime!(f32::MIN_POSITIVE)));
    let (real, imaginary) = (value[0] / unit, value[1] / unit);
    unit * (real * real + imaginary * imaginary).sqrt()
}

/// The weight of a sample at this distance, which is at most 2, in Keys's cubic interpolation.
#[cube]
pub fn keys(distance: f32) -> f32 {
    let away = distance.abs();
    select(
        away < 1.0,
        (1.5 * away - 2.5) * away * away + 1.0,
        ((2.5 - 0.5 * away) * away - 4.0) * away + 2.0,
    )
}

/// A [`Sample`](crate::Sample) of `bytes` bytes, from words, since WGSL has no narrower type.
#[cube]
pub fn unpack_sample(words: &Array<u32>, index: usize, #[comptime] bytes: usize) -> f32 {
    if comptime!(bytes == 4) {
        f32::reinterpret(words[index])
    } else {
        let bits = comptime!(8 * bytes);
        let per_word = comptime!(4 / bytes);
        let shifted = words[index / per_word] >> (index % per_word * bits) as u32;
        f32::cast_from(shifted & comptime!((1u32 << bits) - 1))
    }
}

/// By the bits, since a shader compiler may assume that no float is NaN or infinite.
#[cube]
pub fn is_finite(value: f32) -> bool {
    (u32::reinterpret(value) & 0x7f80_0000u32) != 0x7f80_0000u32
}

/// The number of this thread in its cube, which has one axis and at most 1024 threads.
///
/// The mask changes nothing, but shows the compiler that adding an offset cannot overflow. It then
/// folds offsets into addresses; otherwise it holds each address in registers, and spills.
#[cube]
pub fn unit_index() -> usize {
    (UNIT_POS_X & 1023) as usize
}

/// A value that is cut to 0..1. In this order of its steps, CUDA does that as part of the addition before.
#[cube]
#[allow(clippy::manual_clamp)]
pub fn saturated(value: f32) -> f32 {
    value.max(0.0).min(1.0)
}

/// The number of this thread in a launch whose cubes may fill a rectangle.
#[cube]
pub fn thread_index() -> usize {
    CUBE_POS * CUBE_DIM_X as usize + unit_index()
}
