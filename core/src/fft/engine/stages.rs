//! A tile's transform, from registers to registers.
//!
//! A thread's butterfly of round `r` is number `position.thread + r·threads`, and its points are
//! `points[r·radix..][..radix]`. Between stages the threads trade points through shared memory.

use cubecl::prelude::*;

use super::butterfly::butterfly;
use super::recipe::{Order, Stage, Tile};
use crate::kernel::{Complex, complex, multiply, unit_index};

/// Which line of the tile a thread works on, and which of that line's threads it is.
#[derive(CubeType)]
pub struct ThreadPosition {
    pub lane: usize,
    pub thread: usize,
}

#[cube]
impl ThreadPosition {
    /// Neighbouring threads are placed so that their accesses in `order` coalesce.
    pub fn new(#[comptime] tile: Tile, #[comptime] order: Order) -> ThreadPosition {
        let unit = unit_index();
        if comptime!(order == Order::Across) {
            ThreadPosition { lane: unit % tile.lanes, thread: unit / tile.lanes }
        } else {
            ThreadPosition { lane: unit / tile.threads, thread: unit % tile.threads }
        }
    }

    /// The number of this thread's butterfly in a round.
    pub fn butterfly(&self, #[comptime] stage: Stage, #[comptime] round: usize) -> usize {
        self.thread + comptime!(round * stage.threads)
    }

    /// Whether that butterfly exists. In a full round the test compiles to nothing.
    pub fn has_butterfly(&self, #[comptime] stage: Stage, #[comptime] round: usize) -> bool {
        if comptime!(stage.is_ragged(round)) {
            self.butterfly(stage, round) < stage.count
        } else {
            true.runtime()
        }
    }
}

/// A tile's shared memory. It uses one of the two arrays, and the other is never declared.
#[derive(CubeType)]
pub struct Exchange {
    whole: SharedMemory<Complex>,
    parts: SharedMemory<f32>,
    #[cube(comptime)]
    tile: Tile,
}

#[cube]
impl Exchange {
    pub fn new(#[comptime] tile: Tile) -> Exchange {
        let slots = comptime!((tile.lanes / tile.turns * tile.lane_stride()).max(1));
        Exchange {
            whole: SharedMemory::new(comptime!(if tile.split { 1 } else { slots })),
            parts: SharedMemory::new(comptime!(if tile.split { slots } else { 1 })),
            tile,
        }
    }

    /// How often the threads write and read to trade all of their points.
    pub fn phases(&self) -> comptime_type!(usize) {
        comptime!(if self.tile.split { 2 } else { 1 })
    }

    pub fn lane_start(&self, position: &ThreadPosition) -> usize {
        let group = comptime!(self.tile.lanes / self.tile.turns);
        let lane =
            if comptime!(self.tile.turns > 1) { position.lane % group } else { position.lane };
        lane * comptime!(self.tile.lane_stride())
    }

    /// Whether shared memory is this thread's in a turn. With only one, the test compiles to nothing.
    fn is_turn(&self, position: &ThreadPosition, #[comptime] turn: usize) -> bool {
        if comptime!(self.tile.turns > 1) {
            position.lane / comptime!(self.tile.lanes / self.tile.turns) == turn
        } else {
            true.runtime()
        }
    }

    pub fn put(&mut self, slot: usize, value: Complex, #[comptime] phase: usize) {
        if comptime!(self.tile.split) {
            self.parts[slot] = value[phase];
        } else {
            self.whole[slot] = value;
        }
    }

    /// `held`, with what this phase carries replaced from `slot`.
    pub fn take(&self, slot: usize, held: Complex, #[comptime] phase: usize) -> Complex {
        if comptime!(!self.tile.split) {
            self.whole[slot]
        } else if comptime!(phase == 0) {
            complex(self.parts[slot], held[1])
        } else {
            complex(held[0], self.parts[slot])
        }
    }
}

/// Transforms the tile forward. A thread starts at the position `first` and ends in `last`.
///
/// `twiddles[table..]` is the tile's table. `reused` says that shared memory may still be read.
#[cube]
#[allow(clippy::too_many_arguments)]
pub fn transform(
    points: &mut Array<Complex>,
    exchange: &mut Exchange,
    twiddles: &Array<Complex>,
    first: &ThreadPosition,
    last: &ThreadPosition,
    #[comptime] tile: Tile,
    #[comptime] table: usize,
    #[comptime] reused: bool,
) {
    butterflies(points, twiddles, first, comptime!(tile.stage(0)), table);
    #[unroll]
    for index in 1..comptime!(tile.stages) {
        let before = comptime!(tile.stage(index - 1));
        let stage = comptime!(tile.stage(index));
        #[unroll]
        for turn in 0..comptime!(tile.turns) {
            let is_turn = exchange.is_turn(last, turn);
            #[unroll]
            for phase in 0..exchange.phases() {
                if comptime!(reused || index > 1 || turn > 0 || phase > 0) {
                    sync_cube();
                }
                if is_turn {
                    if comptime!(index == 1) {
                        scatter(points, exchange, first, before, phase);
                    } else {
                        scatter(points, exchange, last, before, phase);
                    }
                }
                sync_cube();
                if is_turn {
                    gather(points, exchange, last, before, stage, phase);
                }
            }
        }
        butterflies(points, twiddles, last, stage, table);
    }
}

#[cube]
fn butterflies(
    points: &mut Array<Complex>,
    twiddles: &Array<Complex>,
    position: &ThreadPosition,
    #[comptime] stage: Stage,
    #[comptime] table: usize,
) {
    #[unroll]
    for round in 0..comptime!(stage.rounds) {
        if position.has_butterfly(stage, round) {
            let start = comptime!(round * stage.radix);
            let column = position.butterfly(stage, round) % stage.span + table;
            let mut inputs = Sequence::<Complex>::new();
            #[unroll]
            for k in 0..comptime!(stage.radix) {
                let point = points[comptime!(start + k)];
                if comptime!(k == 0 || stage.span == 1) {
                    inputs.push(point);
                } else {
                    inputs.push(multiply(point, twiddle(twiddles, column, stage, k)));
                }
            }
            let outputs = butterfly(&inputs, comptime!(stage.radix));
            #[unroll]
            for k in 0..comptime!(stage.radix) {
                points[comptime!(start + k)] = outputs[k];
            }
        }
    }
}

#[cube]
fn twiddle(
    twiddles: &Array<Complex>,
    column: usize,
    #[comptime] stage: Stage,
    #[comptime] power: usize,
) -> Complex {
    if comptime!(stage.stored_powers().any(|stored| stored == power)) {
        twiddles[column + comptime!(stage.twiddle_row(power))]
    } else {
        multiply(
            twiddles[column + comptime!(stage.twiddle_row(power % 4))],
            twiddles[column + comptime!(stage.twiddle_row(power / 4 * 4))],
        )
    }
}

/// Writes the results of `stage` to shared memory.
#[cube]
fn scatter(
    points: &Array<Complex>,
    exchange: &mut Exchange,
    position: &ThreadPosition,
    #[comptime] stage: Stage,
    #[comptime] phase: usize,
) {
    let block = comptime!(stage.span * stage.radix + usize::from(stage.is_padded()));
    #[unroll]
    for round in 0..comptime!(stage.rounds) {
        if position.has_butterfly(stage, round) {
            let number = position.butterfly(stage, round);
            let slot =
                exchange.lane_start(position) + number / stage.span * block + number % stage.span;
            #[unroll]
            for k in 0..comptime!(stage.radix) {
                let point = points[comptime!(round * stage.radix + k)];
                exchange.put(slot + comptime!(k * stage.span), point, phase);
            }
        }
    }
}

/// Reads the points of `stage` from where the stage `before` left them.
#[cube]
fn gather(
    points: &mut Array<Complex>,
    exchange: &Exchange,
    position: &ThreadPosition,
    #[comptime] before: Stage,
    #[comptime] stage: Stage,
    #[comptime] phase: usize,
) {
    let gaps = comptime!(if before.is_padded() { stage.count / before.radix } else { 0 });
    #[unroll]
    for round in 0..comptime!(stage.rounds) {
        if position.has_butterfly(stage, round) {
            let number = position.butterfly(stage, round);
            let mut slot = exchange.lane_start(position) + number;
            if comptime!(before.is_padded()) {
                slot += number / before.radix;
            }
            #[unroll]
            for k in 0..comptime!(stage.radix) {
                let register = comptime!(round * stage.radix + k);
                let from = slot + comptime!(k * (stage.count + gaps));
                points[register] = exchange.take(from, points[register], phase);
            }
        }
    }
}
