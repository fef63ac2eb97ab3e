//! The search as a matrix product that keeps only each row's two least values.
//!
//! For one query, `|b|² − 2·a·b` orders the candidates as their distances do. Every sum stays below
//! 2²⁴, so floats hold it exactly, and all backends agree to the bit.

use cubecl::prelude::*;

use super::{LENGTH, NONE};
use crate::kernel::{Quad, ReadOnly, THREADS, complex, quad, thread_index, unit_index};

/// Queries and candidates that a cube compares at once.
pub const TILE: usize = 128;
/// Threads that share a query. Each thread owns 4 queries by 16 candidates of a tile, which leaves
/// the registers for two cubes at once.
const PARTS: usize = 8;
/// Bytes of each descriptor that are in shared memory at once, which makes 16 KiB.
const DEPTH: usize = 16;
pub const WORDS: usize = LENGTH / 4;
/// Past any real score.
pub const FAR: f32 = 1e9;

pub type Words = Vector<u32, Const<4>>;

#[derive(CubeType, CubeLaunch)]
pub struct Sets {
    queries: ReadOnly<u32>,
    candidates: ReadOnly<u32>,
    /// `|b|²` of each candidate.
    norms: ReadOnly<f32>,
    count: usize,
    others: usize,
}

#[cube]
fn byte(word: u32, #[comptime] place: usize) -> f32 {
    f32::cast_from((word >> comptime!(8 * place as u32)) & 255)
}

#[cube]
fn norm(descriptors: &Array<Words>, row: usize) -> f32 {
    let mut sum = f32::new(0.0);
    #[unroll]
    for index in 0..comptime!(WORDS / 4) {
        let words = descriptors[row * comptime!(WORDS / 4) + index];
        #[unroll]
        for place in 0..16usize {
            let value = byte(words[comptime!(place / 4)], comptime!(place % 4));
            sum += value * value;
        }
    }
    sum
}

/// A thread owns a descriptor.
#[cube(launch_unchecked)]
pub fn norms(descriptors: &ReadOnly<Words>, norms: &mut Array<f32>, count: usize) {
    let row = thread_index();
    if row < count {
        norms[row] = norm(descriptors, row);
    }
}

/// A thread's share of a step: one word, at `depth`, of four descriptors. The first half of the
/// cube takes the queries. Rows past the last repeat it.
#[cube]
fn fetch(sets: &Sets, first_query: usize, first_candidate: usize, depth: usize) -> Words {
    let first = unit_index() % TILE / 4 * 4;
    let word = depth / 4 + unit_index() % 4;
    let mut words = Words::empty();
    if unit_index() < comptime!(THREADS / 2) {
        #[unroll]
        for row in 0..4usize {
            words[row] =
                sets.queries[(first_query + first + row).min(sets.count - 1) * WORDS + word];
        }
    } else {
        #[unroll]
        for row in 0..4usize {
            words[row] = sets.candidates
                [(first_candidate + first + row).min(sets.others - 1) * WORDS + word];
        }
    }
    words
}

/// Where a group of four descriptors lies in a row of shared memory. The four threads that write
/// one group at once would otherwise meet in the same banks.
#[cube]
fn scattered(group: usize, word: usize) -> usize {
    group ^ (2 * word)
}

/// Spreads what [`fetch`] gave into `shared`, which is `(2, DEPTH, TILE)`.
#[cube]
fn unpack(shared: &mut SharedMemory<Quad>, words: Words) {
    let set = unit_index() / TILE;
    let group = unit_index() % TILE / 4;
    let word = unit_index() % 4;
    #[unroll]
    for place in 0..4usize {
        let mut four = Quad::empty();
        #[unroll]
        for row in 0..4usize {
            four[row] = byte(words[row], place);
        }
        shared[(set * DEPTH + 4 * word + place) * comptime!(TILE / 4) + scattered(group, word)] =
            four;
    }
}

/// The least score so far, whose that is, and the next least.
#[derive(CubeType)]
pub struct NearestTwo {
    pub best: f32,
    pub index: u32,
    pub second: f32,
}

#[cube]
impl NearestTwo {
    fn new() -> NearestTwo {
        NearestTwo { best: f32::new(FAR), index: NONE.runtime(), second: f32::new(FAR) }
    }

    pub fn insert(&mut self, best: f32, index: u32, second: f32) {
        let wins = best < self.best || (best == self.best && index < self.index);
        self.second = self.second.min(second).min(best.max(self.best));
        self.index = select(wins, index, self.index);
        self.best = self.best.min(best);
    }

    pub fn record(&self) -> Words {
        let mut record = Words::new(0);
        record[0] = u32::reinterpret(self.best);
        record[1] = self.index;
        record[2] = u32::reinterpret(self.second);
        record
    }
}

/// A cube owns a tile of queries and `span` candidates. It writes each query's [`NearestTwo`] into
/// `(splits, count)`.
#[cube(launch_unchecked)]
pub fn search(sets: &Sets, partial: &mut Array<Words>, span: usize) {
    let tiles = sets.count.div_ceil(TILE);
    let first_query = CUBE_POS % tiles * TILE;
    let split = CUBE_POS / tiles;
    let part = unit_index() % PARTS;
    let band = unit_index() / PARTS;
    let pitch = comptime!(TILE / 4);
    let half = comptime!(DEPTH * TILE / 4);
    let mut shared = SharedMemory::<Quad>::new(comptime!(DEPTH * TILE / 2));
    let mut products = Array::<Quad>::new(16usize);
    let mut best = Array::<f32>::new(4usize);
    let mut second = Array::<f32>::new(4usize);
    let mut owner = Array::<u32>::new(4usize);
    #[unroll]
    for query in 0..4usize {
        best[query] = FAR;
        second[query] = FAR;
        owner[query] = NONE;
    }

    let mut words = fetch(sets, first_query, split * span, 0usize);
    for first in range_stepped(split * span, ((split + 1) * span).min(sets.others), TILE) {
        #[unroll]
        for product in 0..16usize {
            products[product] = Quad::new(0.0);
        }
        for depth in range_stepped(0usize, LENGTH, DEPTH) {
            sync_cube();
            unpack(&mut shared, words);
            sync_cube();
            // The next step's words arrive while this one multiplies.
            let next = depth + DEPTH;
            words = fetch(sets, first_query, first + next / LENGTH * TILE, next % LENGTH);
            for word in 0..comptime!(DEPTH / 4) {
                let ours_at = 4 * word * pitch + scattered(band, word);
                let theirs_at = half + 4 * word * pitch + scattered(part, word);
                #[unroll]
                for place in 0..4usize {
                    let ours = shared[ours_at + comptime!(place * pitch)];
                    #[unroll]
                    for block in 0..4usize {
                        let theirs = shared[theirs_at + comptime!(place * pitch + block * PARTS)];
                        #[unroll]
                        for row in 0..4usize {
                            let product = comptime!(4 * row + block);
                            products[product] =
                                fma(Quad::new(ours[row]), theirs, products[product]);
                        }
                    }
                }
            }
        }
        #[unroll]
        for column in 0..16usize {
            let candidate = first + 4 * part + comptime!(column / 4 * 4 * PARTS + column % 4);
            let norm = sets.norms[candidate.min(sets.others - 1)];
            #[unroll]
            for query in 0..4usize {
                let four = products[comptime!(4 * query + column / 4)];
                let score =
                    select(candidate < sets.others, norm - 2.0 * four[comptime!(column % 4)], FAR);
                second[query] = second[query].min(score.max(best[query]));
                owner[query] = select(score < best[query], candidate as u32, owner[query]);
                best[query] = best[query].min(score);
            }
        }
    }

    // The parts of each query meet in shared memory, where an index goes as two floats.
    sync_cube();
    #[unroll]
    for query in 0..4usize {
        let halves =
            complex(f32::cast_from(owner[query] >> 16), f32::cast_from(owner[query] & 0xffff));
        shared[part * TILE + 4 * band + query] = quad(complex(best[query], second[query]), halves);
    }
    sync_cube();
    let row = first_query + unit_index();
    if unit_index() < TILE && row < sets.count && split * span < sets.others {
        let mut nearest = NearestTwo::new();
        for other in 0..PARTS {
            let entry = shared[other * TILE + unit_index()];
            nearest.insert(
                entry[0],
                u32::cast_from(entry[2]) << 16 | u32::cast_from(entry[3]),
                entry[1],
            );
        }
        partial[split * sets.count + row] = nearest.record();
    }
}

/// A thread owns a query, and makes its partial scores into squared distances.
#[cube(launch_unchecked)]
pub fn merge(
    queries: &ReadOnly<Words>,
    partial: &ReadOnly<Words>,
    found: &mut Array<Words>,
    count: usize,
    splits: usize,
) {
    let row = thread_index();
    if row < count {
        let mut nearest = NearestTwo::new();
        for split in 0..splits {
            let record = partial[split * count + row];
            nearest.insert(f32::reinterpret(record[0]), record[1], f32::reinterpret(record[2]));
        }
        let own = norm(queries, row);
        let mut record = Words::new(0);
        record[0] = u32::cast_from(nearest.best + own);
        record[1] = nearest.index;
        record[2] = select(nearest.second < FAR, u32::cast_from(nearest.second + own), NONE);
        found[row] = record;
    }
}
