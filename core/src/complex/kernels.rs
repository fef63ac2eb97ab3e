//! A thread owns two successive elements, which is one access of 16 bytes.

use cubecl::prelude::*;

use crate::kernel::{
    Complex, Quad, ReadOnly, complex, conjugate, half_of, multiply, quad, scale, thread_index,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Add,
    Mul,
    Div,
    Conj,
    Scale,
    MulSym,
}

/// The operation, with its second array or its factor.
#[derive(CubeType, CubeLaunch)]
pub struct Operand {
    pub values: ReadOnly<Quad>,
    pub factor: f32,
    pub width: usize,
    #[cube(comptime)]
    pub kind: Kind,
}

#[cube]
impl Operand {
    /// The result for `a`, which is element `2·pair + which`.
    fn apply(&self, a: Complex, pair: usize, #[comptime] which: usize) -> Complex {
        if comptime!(self.kind == Kind::Add) {
            a + half_of(self.values[pair], which)
        } else if comptime!(self.kind == Kind::Mul) {
            multiply(a, half_of(self.values[pair], which))
        } else if comptime!(self.kind == Kind::Div) {
            divide(a, half_of(self.values[pair], which))
        } else if comptime!(self.kind == Kind::Conj) {
            conjugate(a)
        } else if comptime!(self.kind == Kind::Scale) {
            scale(a, self.factor)
        } else {
            let bin = (2 * pair + which) % self.width;
            let index = bin.min(self.width - bin);
            let four = self.values[index / 4];
            let two = select(index % 4 < 2, half_of(four, 0usize), half_of(four, 1usize));
            scale(a, select(index % 2 == 1, two[1], two[0]))
        }
    }

    fn apply_to_pair(&self, both: Quad, pair: usize) -> Quad {
        quad(
            self.apply(half_of(both, 0usize), pair, 0usize),
            self.apply(half_of(both, 1usize), pair, 1usize),
        )
    }
}

/// `2^power`, for a power from −126 to 127.
#[cube]
fn power_of_two(power: i32) -> f32 {
    f32::reinterpret(((power + 127) as u32) << 23)
}

/// The bits of the larger part's magnitude, which order as the floats do.
#[cube]
fn magnitude_bits(value: Complex) -> u32 {
    (u32::reinterpret(value[0]) & 0x7fff_ffffu32).max(u32::reinterpret(value[1]) & 0x7fff_ffffu32)
}

/// `value / 2^power`. A subnormal value goes by its bits, since a GPU may take it for zero.
#[cube]
fn reduce(value: f32, power: i32) -> f32 {
    let bits = u32::reinterpret(value);
    let digits = f32::cast_from(bits & 0x007f_ffffu32) * power_of_two((-149 - power).max(-126));
    let subnormal = select(power > -23, 0.0, select(bits >> 31 == 1, -digits, digits));
    select(bits & 0x7f80_0000u32 == 0, subnormal, value * power_of_two(-power))
}

/// Divides operands that were brought near 1 by powers of two, which is exact.
#[cube]
fn divide(a: Complex, b: Complex) -> Complex {
    let above = ((magnitude_bits(a) >> 23) as i32 - 127).clamp(-126, 126);
    let below = ((magnitude_bits(b) >> 23) as i32 - 127).clamp(-126, 126);
    let top = complex(reduce(a[0], above), reduce(a[1], above));
    let bottom = complex(reduce(b[0], below), reduce(b[1], below));
    let square = bottom[0] * bottom[0] + bottom[1] * bottom[1];
    let quotient = multiply(top, conjugate(bottom)) / Complex::new(square);
    // In two steps, since the whole power may be past a float's range.
    let first = (above - below) / 2;
    let restored = scale(scale(quotient, power_of_two(first)), power_of_two(above - below - first));
    select(magnitude_bits(b) == 0, Complex::new(0.0), restored)
}

#[cube(launch_unchecked)]
pub fn combine(input: &ReadOnly<Quad>, operand: &Operand, output: &mut Array<Quad>) {
    let pair = thread_index();
    if pair < output.len() {
        output[pair] = operand.apply_to_pair(input[pair], pair);
    }
}

#[cube(launch_unchecked)]
pub fn update(values: &mut Array<Quad>, operand: &Operand) {
    let pair = thread_index();
    if pair < values.len() {
        values[pair] = operand.apply_to_pair(values[pair], pair);
    }
}

#[cube(launch_unchecked)]
pub fn abs2(input: &ReadOnly<Quad>, output: &mut Array<Complex>) {
    let pair = thread_index();
    if pair < input.len() {
        let squares = input[pair] * input[pair];
        output[pair] = complex(squares[0] + squares[1], squares[2] + squares[3]);
    }
}
