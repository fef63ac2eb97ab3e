//! The transform of real rows, as a complex one of half the length.
//!
//! Even samples are the real parts and odd samples the imaginary parts. Bin `k` then needs the
//! results `k` and `length − k`, which one more exchange brings together.

use cubecl::prelude::*;

use super::hooks::{Axis, Store};
use super::kernels::{Part, Pass, load_points};
use super::recipe::Order;
use super::stages::{Exchange, ThreadPosition, transform};
use crate::kernel::{Complex, ReadOnly, complex, conjugate, multiply, scale};

#[cube(launch_unchecked)]
pub fn fft_real<S: Store>(
    source: &Axis,
    target: &mut S,
    twiddles: &ReadOnly<Complex>,
    real_twiddles: &ReadOnly<Complex>,
    lines: usize,
    #[comptime] pass: Pass,
) {
    let tile = comptime!(pass.tile);
    let position = ThreadPosition::new(tile, comptime!(Order::Along));
    let mut points = Array::<Complex>::new(comptime!(tile.points()));
    let mut exchange = Exchange::new(tile);
    load_points::<Axis>(&mut points, source, twiddles, &position, lines, pass);
    transform(&mut points, &mut exchange, twiddles, &position, &position, tile, 0usize, false);

    let stage = comptime!(tile.last_stage());
    let start = exchange.lane_start(&position);
    let mut mirrored = Array::<Complex>::new(comptime!(tile.points()));
    #[unroll]
    for phase in 0..exchange.phases() {
        #[unroll]
        for reads in 0..2usize {
            sync_cube();
            #[unroll]
            for round in 0..comptime!(stage.rounds) {
                if position.has_butterfly(stage, round) {
                    #[unroll]
                    for k in 0..comptime!(stage.radix) {
                        let bin = position.butterfly(stage, round) + comptime!(k * stage.count);
                        let register = comptime!(round * stage.radix + k);
                        if comptime!(reads == 1) {
                            let slot = start + select(bin == 0, 0, tile.length - bin);
                            mirrored[register] = exchange.take(slot, mirrored[register], phase);
                        } else {
                            exchange.put(start + bin, points[register], phase);
                        }
                    }
                }
            }
        }
    }

    let part = Part::new(&position, lines, pass);
    #[unroll]
    for round in 0..comptime!(stage.rounds) {
        if part.exists && position.has_butterfly(stage, round) {
            #[unroll]
            for k in 0..comptime!(stage.radix) {
                let bin = position.butterfly(stage, round) + comptime!(k * stage.count);
                let register = comptime!(round * stage.radix + k);
                let (own, other) = (points[register], conjugate(mirrored[register]));
                let odd = multiply(own - other, real_twiddles[bin]);
                let value = scale(own + other + complex(odd[1], -odd[0]), 0.5);
                S::store(target, part.line, bin, value);
            }
        }
    }
    if part.exists && position.thread == 0 {
        let first = points[0];
        let nyquist = comptime!(tile.length).runtime();
        S::store(target, part.line, nyquist, complex(first[0] - first[1], 0.0));
    }
}
