//! A tile's transform, from registers to registers.
//!
//! A thread's butterfly of round `r` is number `seat.place + r·threads`, and its points are
//! `points[r·radix..][..radix]`. Between stages the threads trade points through shared memory.

use cubecl::prelude::*;

use super::butterfly::butterfly;
use super::recipe::{Order, Stage, Tile};
use crate::kernel::{Complex, complex, multiply, unit_index};

/// Which line of the tile a thread works on, and which of that line's threads it is.
#[derive(CubeType)]
pub struct Seat {
    pub lane: usize,
    pub place: usize,
}

#[cube]
impl Seat {
    /// Neighbouring threads sit so that their accesses in `order` coalesce.
    pub fn new(#[comptime] tile: Tile, #[comptime] order: Order) -> Seat {
        let unit = unit_index();
        if comptime!(order == Order::Across) {
            Seat { lane: unit % tile.lanes, place: unit / tile.lanes }
        } else {
            Seat { lane: unit / tile.threads, place: unit % tile.threads }
        }
    }

    /// The number of this thread's butterfly in a round.
    pub fn butterfly(&self, #[comptime] stage: Stage, #[comptime] round: usize) -> usize {
        self.place + comptime!(round * stage.threads)
    }

    /// Whether that butterfly exists. In a full round the test compiles to nothing.
    pub fn is_busy(&self, #[comptime] stage: Stage, #[comptime] round: usize) -> bool {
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
        let slots = comptime!((tile.lanes * tile.lane_stride()).max(1));
        Exchange {
            whole: SharedMemory::new(comptime!(if tile.split { 1 } else { slots })),
            parts: SharedMemory::new(comptime!(if tile.split { slots } else { 1 })),
            tile,
        }
    }

    /// How often the threads write and read to trade all of their points.
    pub fn turns(&self) -> comptime_type!(usize) {
        comptime!(if self.tile.split { 2 } else { 1 })
    }

    pub fn lane_start(&self, seat: &Seat) -> usize {
        seat.lane * comptime!(self.tile.lane_stride())
    }

    pub fn put(&mut self, slot: usize, value: Complex, #[comptime] turn: usize) {
        if comptime!(self.tile.split) {
            self.parts[slot] = value[turn];
        } else {
            self.whole[slot] = value;
        }
    }

    /// `held`, with what this turn carries replaced from `slot`.
    pub fn take(&self, slot: usize, held: Complex, #[comptime] turn: usize) -> Complex {
        if comptime!(!self.tile.split) {
            self.whole[slot]
        } else if comptime!(turn == 0) {
            complex(self.parts[slot], held[1])
        } else {
            complex(held[0], self.parts[slot])
        }
    }
}

/// Transforms the tile forward. A thread starts in the seat `first` and ends in `last`.
///
/// `twiddles[table..]` is the tile's table. `reused` says that shared memory may still be read.
#[cube]
#[allow(clippy::too_many_arguments)]
pub fn transform(
    points: &mut Array<Complex>,
    exchange: &mut Exchange,
    twiddles: &Array<Complex>,
    first: &Seat,
    last: &Seat,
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
        for turn in 0..exchange.turns() {
            if comptime!(reused || index > 1 || turn > 0) {
                sync_cube();
            }
            if comptime!(index == 1) {
                scatter(points, exchange, first, before, turn);
            } else {
                scatter(points, exchange, last, before, turn);
            }
            sync_cube();
            gather(points, exchange, last, before, stage, turn);
        }
        butterflies(points, twiddles, last, stage, table);
    }
}

#[cube]
fn butterflies(
    points: &mut Array<Complex>,
    twiddles: &Array<Complex>,
    seat: &Seat,
    #[comptime] stage: Stage,
    #[comptime] table: usize,
) {
    #[unroll]
    for round in 0..comptime!(stage.rounds) {
        if seat.is_busy(stage, round) {
            let start = comptime!(round * stage.radix);
            let column = seat.butterfly(stage, round) % stage.span + table;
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
    if comptime!(stage.stored_powers().any(|it| it == power)) {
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
    seat: &Seat,
    #[comptime] stage: Stage,
    #[comptime] turn: usize,
) {
    let block = comptime!(stage.span * stage.radix + usize::from(stage.is_padded()));
    #[unroll]
    for round in 0..comptime!(stage.rounds) {
        if seat.is_busy(stage, round) {
            let number = seat.butterfly(stage, round);
            let slot =
                exchange.lane_start(seat) + number / stage.span * block + number % stage.span;
            #[unroll]
            for k in 0..comptime!(stage.radix) {
                let point = points[comptime!(round * stage.radix + k)];
                exchange.put(slot + comptime!(k * stage.span), point, turn);
            }
        }
    }
}

/// Reads the points of `stage` from where the stage `before` left them.
#[cube]
fn gather(
    points: &mut Array<Complex>,
    exchange: &Exchange,
    seat: &Seat,
    #[comptime] before: Stage,
    #[comptime] stage: Stage,
    #[comptime] turn: usize,
) {
    let gaps = comptime!(if before.is_padded() { stage.count / before.radix } else { 0 });
    #[unroll]
    for round in 0..comptime!(stage.rounds) {
        if seat.is_busy(stage, round) {
            let number = seat.butterfly(stage, round);
            let mut slot = exchange.lane_start(seat) + number;
            if comptime!(before.is_padded()) {
                slot += number / before.radix;
            }
            #[unroll]
            for k in 0..comptime!(stage.radix) {
                let register = comptime!(round * stage.radix + k);
                let from = slot + comptime!(k * (stage.count + gaps));
                points[register] = exchange.take(from, points[register], turn);
            }
        }
    }
}
