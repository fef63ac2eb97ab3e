//! A pass that stores each result together with its opposite. One more exchange brings the results `k`
//! and `length − k` to the same thread.

use cubecl::prelude::*;

use super::hooks::{Load, StoreMirrored};
use super::kernels::{Part, Pass, load_points};
use super::recipe::Order;
use super::stages::{Exchange, ThreadPosition, transform};
use crate::kernel::{Complex, ReadOnly};

#[cube(launch_unchecked)]
pub fn fft_mirrored<L: Load, S: StoreMirrored>(
    source: &L,
    target: &mut S,
    twiddles: &ReadOnly<Complex>,
    lines: usize,
    #[comptime] pass: Pass,
) {
    let tile = comptime!(pass.tile);
    let position = ThreadPosition::new(tile, comptime!(Order::Along));
    let mut points = Array::<Complex>::new(comptime!(tile.points()));
    let mut exchange = Exchange::new(tile);
    load_points::<L>(&mut points, source, twiddles, &position, lines, pass);
    transform(&mut points, &mut exchange, twiddles, &position, &position, tile, 0usize, false);
    store_mirrored::<S>(&points, &mut exchange, target, &position, lines, pass);
}

/// Stores the results of a pass that has whole lines.
#[cube]
pub fn store_mirrored<S: StoreMirrored>(
    points: &Array<Complex>,
    exchange: &mut Exchange,
    target: &mut S,
    position: &ThreadPosition,
    lines: usize,
    #[comptime] pass: Pass,
) {
    let tile = comptime!(pass.tile);
    let stage = comptime!(tile.last_stage());
    let start = exchange.lane_start(position);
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

    let part = Part::new(position, lines, pass);
    #[unroll]
    for round in 0..comptime!(stage.rounds) {
        if part.exists && position.has_butterfly(stage, round) {
            #[unroll]
            for k in 0..comptime!(stage.radix) {
                let bin = position.butterfly(stage, round) + comptime!(k * stage.count);
                let register = comptime!(round * stage.radix + k);
                S::store(target, part.line, bin, points[register], mirrored[register]);
            }
        }
    }
}
