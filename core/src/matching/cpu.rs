//! Every distance, in integers.

use rayon::prelude::*;

use super::{LENGTH, NONE};

/// For each query: the least squared distance, whose it is, and the next least.
pub fn search(queries: &[u8], candidates: &[u8]) -> Vec<[u32; 4]> {
    let nearest = |query: &[u8; LENGTH]| {
        let (mut best, mut index, mut second) = (NONE, NONE, NONE);
        for (candidate, number) in candidates.as_chunks::<LENGTH>().0.iter().zip(0..) {
            let squares =
                query.iter().zip(candidate).map(|(&a, &b)| (i32::from(a) - i32::from(b)).pow(2));
            let distance = squares.sum::<i32>() as u32;
            second = second.min(distance.max(best));
            if distance < best {
                (best, index) = (distance, number);
            }
        }
        [best, index, second, 0]
    };
    queries.as_chunks().0.par_iter().map(nearest).collect()
}
