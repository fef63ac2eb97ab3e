//! The search as a matrix product that keeps only each row's two least values.
//!
//! For one query, `|b|² − 2·a·b` orders the candidates as their distances do. Every sum stays below
//! 2²⁴, so floats hold it exactly, and all backends agree to the bit.

use cubecl::prelude::*;

use super::{LENGTH, NONE};
use crate::kernel::{Quad, THREADS, thread_index, unit_index};

/// Queries and candidates that a cube compares at once.
pub const TILE: usize = 128;
/// Threads that share a query. Each thread owns 8 queries by 8 candidates of a tile.
pub const PARTS: usize = 16;
/// Bytes of each descriptor that are in shared memory at once, which makes 16 KiB.
const DEPTH: usize = 16;
const WORDS: usize = LENGTH / 4;
/// Past any real score.
const FAR: f32 = 1e9;

type Words = Vector<u32, Const<4>>;

#[derive(CubeType, CubeLaunch)]
pub struct Sets {
    queries: Array<u32>,
    candidates: Array<u32>,
    /// `|b|²` of each candidate.
    norms: Array<f32>,
    count: usize,
    others: usize,
}

#[cube]
fn byte(word: u32, #[comptime] place: usize) -> f32 {
    f32::cast_from((word >> comptime!(8 * place as u32)) & 255)
}

#[cube]
fn norm(descriptors: &Array<u32>, row: usize) -> f32 {
    let mut sum = f32::new(0.0);
    for index in 0..WORDS {
        let word = descriptors[row * WORDS + index];
        #[unroll]
        for place in 0..4usize {
            sum += byte(word, place) * byte(word, place);
        }
    }
    sum
}

/// A thread owns a descriptor.
#[cube(launch_unchecked)]
pub fn norms(descriptors: &Array<u32>, norms: &mut Array<f32>, count: usize) {
    let row = thread_index();
    if row < count {
        norms[row] = norm(descriptors, row);
    }
}

/// Unpacks one word of four descriptors into `shared`, which is `(DEPTH, TILE)`. Rows past `last`
/// repeat it.
#[cube]
fn unpack(
    shared: &mut SharedMemory<Quad>,
    start: usize,
    descriptors: &Array<u32>,
    first: usize,
    last: usize,
    depth: usize,
) {
    let (group, word) = (unit_index() % TILE / 4, unit_index() % 4);
    let mut words = Sequence::<u32>::new();
    #[unroll]
    for row in 0..4usize {
        words.push(descriptors[(first + 4 * group + row).min(last) * WORDS + depth / 4 + word]);
    }
    #[unroll]
    for place in 0..4usize {
        let mut four = Quad::empty();
        #[unroll]
        for row in 0..4usize {
            four[row] = byte(words[row], place);
        }
        shared[start + (4 * word + place) * comptime!(TILE / 4) + group] = four;
    }
}

/// A cube owns a tile of queries and `span` candidates. Each thread writes, for each of its queries,
/// the bits of its least score, whose that is, and the bits of its next least, into
/// `(splits, PARTS, count)`.
#[cube(launch_unchecked)]
pub fn search(sets: &Sets, partial: &mut Array<Words>, span: usize) {
    let tiles = sets.count.div_ceil(TILE);
    let (first_query, split) = (CUBE_POS % tiles * TILE, CUBE_POS / tiles);
    let (part, band) = (unit_index() % PARTS, unit_index() / PARTS);
    let (pitch, half) = (comptime!(TILE / 4), comptime!(DEPTH * TILE / 4));
    let mut shared = SharedMemory::<Quad>::new(comptime!(DEPTH * TILE / 2));
    let mut products = Array::<Quad>::new(16usize);
    let mut best = Array::<f32>::new(8usize);
    let mut second = Array::<f32>::new(8usize);
    let mut owner = Array::<u32>::new(8usize);
    #[unroll]
    for query in 0..8usize {
        best[query] = FAR;
        second[query] = FAR;
        owner[query] = NONE;
    }

    for first in range_stepped(split * span, ((split + 1) * span).min(sets.others), TILE) {
        #[unroll]
        for product in 0..16usize {
            products[product] = Quad::new(0.0);
        }
        for depth in range_stepped(0usize, LENGTH, DEPTH) {
            sync_cube();
            if unit_index() < comptime!(THREADS / 2) {
                unpack(&mut shared, 0usize, &sets.queries, first_query, sets.count - 1, depth);
            } else {
                unpack(&mut shared, half, &sets.candidates, first, sets.others - 1, depth);
            }
            sync_cube();
            for level in 0..DEPTH {
                #[unroll]
                for block in 0..4usize {
                    let ours = shared[level * pitch + band + comptime!(block / 2 * PARTS)];
                    let theirs = shared[half + level * pitch + part + comptime!(block % 2 * PARTS)];
                    #[unroll]
                    for row in 0..4usize {
                        let product = comptime!((block / 2 * 4 + row) * 2 + block % 2);
                        products[product] = fma(Quad::new(ours[row]), theirs, products[product]);
                    }
                }
            }
        }
        #[unroll]
        for column in 0..8usize {
            let candidate = first + 4 * part + comptime!(column / 4 * 4 * PARTS + column % 4);
            let norm = sets.norms[candidate.min(sets.others - 1)];
            #[unroll]
            for query in 0..8usize {
                let four = products[comptime!(2 * query + column / 4)];
                let score =
                    select(candidate < sets.others, norm - 2.0 * four[comptime!(column % 4)], FAR);
                second[query] = second[query].min(score.max(best[query]));
                owner[query] = select(score < best[query], candidate as u32, owner[query]);
                best[query] = best[query].min(score);
            }
        }
    }

    #[unroll]
    for query in 0..8usize {
        let row = first_query + 4 * band + comptime!(query / 4 * 4 * PARTS + query % 4);
        if row < sets.count && split * span < sets.others {
            let mut record = Words::new(0);
            record[0] = u32::reinterpret(best[query]);
            record[1] = owner[query];
            record[2] = u32::reinterpret(second[query]);
            partial[(split * PARTS + part) * sets.count + row] = record;
        }
    }
}

/// A thread owns a query, and makes its partial scores into squared distances.
#[cube(launch_unchecked)]
pub fn merge(
    queries: &Array<u32>,
    partial: &Array<Words>,
    found: &mut Array<Words>,
    count: usize,
    parts: usize,
) {
    let row = thread_index();
    if row < count {
        let (mut best, mut second, mut owner) = (f32::new(FAR), f32::new(FAR), NONE.runtime());
        for part in 0..parts {
            let record = partial[part * count + row];
            let (score, next) = (f32::reinterpret(record[0]), f32::reinterpret(record[2]));
            second = second.min(next).min(score.max(best));
            owner = select(score < best || (score == best && record[1] < owner), record[1], owner);
            best = best.min(score);
        }
        let own = norm(queries, row);
        let mut record = Words::new(0);
        record[0] = u32::cast_from(best + own);
        record[1] = owner;
        record[2] = select(second < FAR, u32::cast_from(second + own), NONE);
        found[row] = record;
    }
}
