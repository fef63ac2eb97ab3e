//! Trigonometry for kernels, as accurate on every device as f32 allows.

use std::f32::consts::{FRAC_PI_2, PI, TAU};

use cubecl::prelude::*;

/// `atan(t) / t` for `t` from 0 to 1, as a polynomial in `t²`, good to 5e-8.
const ARC_TANGENT: [f32; 8] = [
    0.999_999_2,
    -0.333_295_37,
    0.199_430_75,
    -0.138_920_08,
    0.096_015_67,
    -0.055_380_434,
    0.021_508_347,
    -0.003_959_998,
];

/// The direction of `(x, y)` for `y ≥ 0`. WGSL's own arc tangent may be off by 1e-3.
#[cube]
pub fn direction(x: f32, y: f32) -> f32 {
    let ratio = x.abs().min(y) / x.abs().max(y).max(1e-30);
    let mut sum = f32::new(comptime!(ARC_TANGENT[7]));
    #[unroll]
    for step in 0..7usize {
        sum = sum * ratio * ratio + f32::new(comptime!(ARC_TANGENT[6 - step]));
    }
    let acute = select(y > x.abs(), FRAC_PI_2 - sum * ratio, sum * ratio);
    select(x < 0.0, PI - acute, acute)
}

/// `cos(2π·turns)` by the sine's series around the nearest zero. WGSL's own may be off by 5e-4.
#[cube]
pub fn cosine_of_turns(turns: f32) -> f32 {
    let angle = TAU * (0.25 - (turns - (turns + 0.5).floor()).abs());
    let mut sum = f32::new(1.0);
    #[unroll]
    for step in 0..6usize {
        let power = comptime!(13 - 2 * step);
        sum = 1.0 - sum * angle * angle * f32::new(comptime!(1.0 / (power * (power - 1)) as f32));
    }
    angle * sum
}
