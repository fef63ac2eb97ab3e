//! The search of [`kernels`](super::kernels) on a card's matrix units, which multiply bytes exactly.
//!
//! A warp owns 32 queries, in its registers, and passes the candidates by them eight at a time. In PTX's
//! `mma.m16n8k32`, four neighbouring threads share a query or a candidate, and the one in place `part`
//! gets the products with candidates `2·part` and `2·part + 1`. Any order of the 128 bytes gives the
//! same sum, so each thread takes the quarter that it can load the fastest.

use cubecl::cmma::MmaDefinition;
use cubecl::prelude::*;

use super::NONE;
use super::kernels::{FAR, NearestTwo, TILE, WORDS, Words};
use crate::kernel::{ReadOnly, unit_index};

/// The candidates of one round of the loop, whose loads are under way together.
const ROUND: usize = 32;

type Bytes = Vector<u8, Const<4>>;

/// A thread's eight words of a descriptor. Rows past the last repeat it.
#[cube]
fn quarter(descriptors: &Array<Words>, row: usize, count: usize) -> Array<u32> {
    let first = row.min(count - 1) * comptime!(WORDS / 4) + unit_index() % 4;
    let mut words = Array::<u32>::new(8usize);
    #[unroll]
    for half in 0..2usize {
        let four = descriptors[first + comptime!(4 * half)];
        #[unroll]
        for place in 0..4usize {
            words[comptime!(4 * half + place)] = four[place];
        }
    }
    words
}

/// A cube of [`TILE`] threads owns as many queries, and `span` candidates. It writes each query's
/// [`NearestTwo`] into `(splits, count)`.
#[cube(launch_unchecked)]
pub fn search(
    queries: &ReadOnly<Words>,
    candidates: &ReadOnly<Words>,
    norms: &ReadOnly<f32>,
    partial: &mut Array<Words>,
    count: usize,
    others: usize,
    span: usize,
) {
    let unit = MmaDefinition::<u8, u8, i32>::new(16usize, 8usize, 32usize);
    let tiles = count.div_ceil(TILE);
    let split = CUBE_POS / tiles;
    let group = unit_index() % 32 / 4;
    let part = unit_index() % 4;
    // A thread's four queries lie eight apart.
    let first_query = CUBE_POS % tiles * TILE + unit_index() / 32 * 32 + group;
    let mut ours = Sequence::<Array<u32>>::new();
    let mut best = Array::<f32>::new(4usize);
    let mut second = Array::<f32>::new(4usize);
    let mut owner = Array::<u32>::new(4usize);
    #[unroll]
    for query in 0..4usize {
        ours.push(quarter(queries, first_query + comptime!(8 * query), count));
        best[query] = FAR;
        second[query] = FAR;
        owner[query] = NONE;
    }

    for round in range_stepped(split * span, ((split + 1) * span).min(others), ROUND) {
        #[unroll]
        for block in 0..comptime!(ROUND / 8) {
            let first = round + comptime!(8 * block);
            let theirs = quarter(candidates, first + group, others);
            #[unroll]
            for pair in 0..2usize {
                let mut products = Array::<Vector<i32, Const<2>>>::new(2usize);
                products[0] = Vector::new(0);
                products[1] = Vector::new(0);
                #[unroll]
                for step in 0..4usize {
                    let mut left = Array::<Bytes>::new(4usize);
                    let mut right = Array::<Bytes>::new(2usize);
                    #[unroll]
                    for register in 0..4usize {
                        let word = comptime!(2 * step + register / 2);
                        let words = ours.index(comptime!(2 * pair + register % 2));
                        left[register] = Bytes::reinterpret(words[word]);
                        right[comptime!(register / 2)] = Bytes::reinterpret(theirs[word]);
                    }
                    unit.execute_inplace(&left, &right, &mut products);
                }
                #[unroll]
                for entry in 0..4usize {
                    let query = comptime!(2 * pair + entry / 2);
                    let candidate = first + 2 * part + comptime!(entry % 2);
                    let norm =
                        select(candidate < others, norms[candidate.min(others - 1)], 2.0 * FAR);
                    let two = products[comptime!(entry / 2)];
                    let score = norm - 2.0 * f32::cast_from(two[comptime!(entry % 2)]);
                    second[query] = second[query].min(score.max(best[query]));
                    owner[query] = select(score < best[query], candidate as u32, owner[query]);
                    best[query] = best[query].min(score);
                }
            }
        }
    }

    #[unroll]
    for query in 0..4usize {
        let mut nearest =
            NearestTwo { best: best[query], index: owner[query], second: second[query] };
        #[unroll]
        for mask in 1..3u32 {
            nearest.insert(
                plane_shuffle_xor(nearest.best, mask),
                plane_shuffle_xor(nearest.index, mask),
                plane_shuffle_xor(nearest.second, mask),
            );
        }
        let row = first_query + comptime!(8 * query);
        if part == 0 && row < count && split * span < others {
            partial[split * count + row] = nearest.record();
        }
    }
}
