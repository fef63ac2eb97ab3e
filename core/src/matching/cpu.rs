//! Every distance, in integers.

use rayon::prelude::*;

use super::{LENGTH, NONE};
use crate::simd::widest;

/// For each query: the least squared distance, whose it is, and the next least.
pub fn search(queries: &[u8], candidates: &[u8]) -> Vec<[u32; 4]> {
    let queries = queries.as_chunks().0;
    let candidates = candidates.as_chunks().0;
    let search = |query| {
        widest(
            #[inline(always)]
            || nearest(query, candidates),
        )
    };
    queries.par_iter().map(search).collect()
}

#[inline(always)]
fn nearest(query: &[u8; LENGTH], candidates: &[[u8; LENGTH]]) -> [u32; 4] {
    let mut best = NONE;
    let mut index = NONE;
    let mut second = NONE;
    for (candidate, number) in candidates.iter().zip(0..) {
        let mut distance = 0;
        for (&a, &b) in query.iter().zip(candidate) {
            distance += i32::from(i16::from(a) - i16::from(b)).pow(2) as u32;
        }
        second = second.min(distance.max(best));
        if distance < best {
            (best, index) = (distance, number);
        }
    }
    [best, index, second, 0]
}
