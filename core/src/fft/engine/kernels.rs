//! One pass over global memory: a cube loads a tile, transforms it and stores it.
//!
//! A line too long for a tile is cut into parts, exactly as a tile is cut into butterflies: part
//! `p` takes the points `p + i·parts`, and leaves its results in Stockham's order.

use cubecl::prelude::*;

use super::hooks::{Load, Store};
use super::recipe::{Order, Tile};
use super::stages::{Exchange, ThreadPosition, transform};
use crate::kernel::{Complex, ReadOnly, complex, multiply};

/// All that a pass's kernel is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pass {
    pub tile: Tile,
    /// Tiles to a line.
    pub parts: usize,
    /// The product of the lengths of the passes before this one.
    pub span: usize,
    pub order: Order,
    /// Swapping real and imaginary parts before and after makes a forward transform an inverse.
    pub swap_in: bool,
    pub swap_out: bool,
    /// The pass ends a forward transform, applies a gain and begins the inverse.
    pub is_round_trip: bool,
}

impl Pass {
    /// The cubes that `lines` lines take, and the threads of each.
    pub fn launch_shape(&self, lines: usize) -> (usize, usize) {
        ((lines * self.parts).div_ceil(self.tile.lanes), self.tile.threads * self.tile.lanes)
    }

    fn load_order(&self) -> Order {
        if self.parts > 1 { Order::Across } else { self.order }
    }

    /// The distance between a part's results.
    fn store_span(&self) -> usize {
        if self.is_round_trip { 1 } else { self.span }
    }

    fn store_order(&self) -> Order {
        if self.store_span() > 1 { Order::Across } else { self.order }
    }

    /// Where the twiddles that join this pass to the one before begin, after the stages' own.
    pub fn joining_table(&self) -> usize {
        self.tile.twiddles() + if self.is_round_trip { self.tile.reversed().twiddles() } else { 0 }
    }
}

/// The part of a line that a thread works on.
#[derive(CubeType)]
pub struct Part {
    pub line: usize,
    number: usize,
    /// A lane past the last line repeats that line's work and stores nothing, because every
    /// thread must reach the barriers.
    pub exists: bool,
}

#[cube]
impl Part {
    pub fn new(position: &ThreadPosition, lines: usize, #[comptime] pass: Pass) -> Part {
        let total = lines * pass.parts;
        let wanted = CUBE_POS * comptime!(pass.tile.lanes) + position.lane;
        let exists = wanted < total;
        let index = wanted.min(total - 1);
        if comptime!(pass.order == Order::Across && pass.parts > 1) {
            Part { line: index % lines, number: index / lines, exists }
        } else {
            Part { line: index / pass.parts, number: index % pass.parts, exists }
        }
    }
}

#[cube]
pub fn swap_if(value: Complex, #[comptime] swap: bool) -> Complex {
    if swap { complex(value[1], value[0]) } else { value }
}

#[cube]
pub fn load_points<L: Load>(
    points: &mut Array<Complex>,
    source: &L,
    twiddles: &Array<Complex>,
    position: &ThreadPosition,
    lines: usize,
    #[comptime] pass: Pass,
) {
    let part = Part::new(position, lines, pass);
    let stage = comptime!(pass.tile.stage(0));
    let column = part.number % pass.span + comptime!(pass.joining_table());
    #[unroll]
    for round in 0..comptime!(stage.rounds) {
        if position.has_butterfly(stage, round) {
            let number = position.butterfly(stage, round);
            #[unroll]
            for k in 0..comptime!(stage.radix) {
                let index = part.number + (number + comptime!(k * stage.count)) * pass.parts;
                let mut value = swap_if(L::load(source, part.line, index), comptime!(pass.swap_in));
                if comptime!(pass.span > 1) {
                    let fine = twiddles[column + number * pass.span];
                    let coarse = twiddles[column + comptime!((stage.count + k) * pass.span)];
                    value = multiply(value, multiply(fine, coarse));
                }
                points[comptime!(round * stage.radix + k)] = value;
            }
        }
    }
}

/// Stores the results of `tile`, which is the pass's own or its reverse.
#[cube]
fn store_points<S: Store>(
    points: &Array<Complex>,
    target: &mut S,
    position: &ThreadPosition,
    lines: usize,
    #[comptime] pass: Pass,
    #[comptime] tile: Tile,
) {
    let part = Part::new(position, lines, pass);
    let stage = comptime!(tile.last_stage());
    let span = comptime!(pass.store_span());
    let start = part.number / span * comptime!(span * tile.length) + part.number % span;
    #[unroll]
    for round in 0..comptime!(stage.rounds) {
        if part.exists && position.has_butterfly(stage, round) {
            let number = position.butterfly(stage, round);
            #[unroll]
            for k in 0..comptime!(stage.radix) {
                let index = start + (number + comptime!(k * stage.count)) * span;
                let value = points[comptime!(round * stage.radix + k)];
                S::store(target, part.line, index, swap_if(value, comptime!(pass.swap_out)));
            }
        }
    }
}

#[cube(launch_unchecked)]
pub fn fft_pass<L: Load, S: Store>(
    source: &L,
    target: &mut S,
    twiddles: &ReadOnly<Complex>,
    lines: usize,
    #[comptime] pass: Pass,
) {
    let tile = comptime!(pass.tile);
    let first = ThreadPosition::new(tile, comptime!(pass.load_order()));
    let last = ThreadPosition::new(tile, comptime!(pass.store_order()));
    let mut points = Array::<Complex>::new(comptime!(tile.points()));
    let mut exchange = Exchange::new(tile);
    load_points::<L>(&mut points, source, twiddles, &first, lines, pass);
    transform(&mut points, &mut exchange, twiddles, &first, &last, tile, 0usize, false);
    store_points::<S>(&points, target, &last, lines, pass, tile);
}

/// The last forward pass, the gain and the first inverse pass. The spectrum stays in registers.
#[cube(launch_unchecked)]
pub fn fft_round_trip<L: Load, G: Load, S: Store>(
    source: &L,
    gain: &G,
    target: &mut S,
    twiddles: &ReadOnly<Complex>,
    lines: usize,
    #[comptime] pass: Pass,
) {
    let tile = comptime!(pass.tile);
    let first = ThreadPosition::new(tile, comptime!(pass.load_order()));
    let last = ThreadPosition::new(tile, comptime!(pass.store_order()));
    let mut points = Array::<Complex>::new(comptime!(tile.points()));
    let mut exchange = Exchange::new(tile);
    load_points::<L>(&mut points, source, twiddles, &first, lines, pass);
    round_trip::<G>(&mut points, &mut exchange, gain, twiddles, &first, &last, lines, pass);
    store_points::<S>(&points, target, &last, lines, pass, comptime!(tile.reversed()));
}

/// Leaves the results of the reversed tile, with their real and imaginary parts swapped.
#[cube]
#[allow(clippy::too_many_arguments)]
pub fn round_trip<G: Load>(
    points: &mut Array<Complex>,
    exchange: &mut Exchange,
    gain: &G,
    twiddles: &Array<Complex>,
    first: &ThreadPosition,
    last: &ThreadPosition,
    lines: usize,
    #[comptime] pass: Pass,
) {
    let tile = comptime!(pass.tile);
    transform(points, exchange, twiddles, first, first, tile, 0usize, false);

    let part = Part::new(first, lines, pass);
    let stage = comptime!(tile.last_stage());
    #[unroll]
    for round in 0..comptime!(stage.rounds) {
        if first.has_butterfly(stage, round) {
            let number = first.butterfly(stage, round);
            #[unroll]
            for k in 0..comptime!(stage.radix) {
                let bin = part.number + (number + comptime!(k * stage.count)) * pass.parts;
                let register = comptime!(round * stage.radix + k);
                let product = multiply(points[register], G::load(gain, part.line, bin));
                points[register] = swap_if(product, true);
            }
        }
    }

    let back = comptime!(tile.reversed());
    let table = comptime!(tile.twiddles());
    transform(points, exchange, twiddles, first, last, back, table, true);
}
