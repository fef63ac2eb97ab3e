//! Ranks the keypoints, the strongest first, so that the host has little left to sort.
//!
//! Each keypoint joins the bucket of its response as it is appended. Its rank is then the size of
//! the stronger buckets, plus the members of its own that precede it. A crowded bucket keeps the
//! order of arrival, which bounds the work: the host has the last word.

use cubecl::prelude::*;

use super::RECORD;
use crate::kernel::{ReadOnly, THREADS, unit_index};

/// They span four doublings of the response from the faintest. The first takes all above that.
const BUCKETS: usize = 2048;
const BITS_WITHIN: u32 = 14;
const MEMBERS: usize = 64;
/// The size of each bucket, then the indices of the first members of each.
pub const WORDS: usize = BUCKETS * (1 + MEMBERS);
const SHARE: usize = BUCKETS / THREADS;

/// Each cube sums the buckets for itself, so there are few.
pub fn cubes(room: usize) -> usize {
    room.div_ceil(THREADS).min(256)
}

/// `response` and `faintest` are the bits of floats.
#[cube]
fn bucket_of(response: u32, faintest: u32) -> usize {
    BUCKETS - 1 - (((response - faintest) >> BITS_WITHIN) as usize).min(BUCKETS - 1)
}

/// One cube empties the lists and the buckets.
#[cube(launch_unchecked)]
pub fn clear(places: &mut Array<u32>, keypoints: &mut Array<u32>, buckets: &mut Array<u32>) {
    for bucket in range_stepped(unit_index(), BUCKETS, THREADS) {
        buckets[bucket] = 0;
    }
    if unit_index() == 0 {
        places[0] = 0;
        keypoints[0] = 0;
    }
}

/// Adds a keypoint to its bucket, and gives how many came before it.
#[cube]
pub fn join(buckets: &mut Array<Atomic<u32>>, index: usize, response: u32, faintest: u32) -> u32 {
    let bucket = bucket_of(response, faintest);
    let earlier = buckets[bucket].fetch_add(1);
    if (earlier as usize) < MEMBERS {
        buckets[BUCKETS + bucket * MEMBERS + earlier as usize].store(index as u32);
    }
    earlier
}

/// What orders keypoints of equal response nearly as the host does: the row, then the angle.
#[cube]
fn tie(keypoints: &Array<u32>, start: usize) -> (u32, f32) {
    let turns = 1.0 - f32::reinterpret(keypoints[start + 3]);
    (keypoints[start + 1] + (keypoints[start + 5] << 23), turns - turns.floor())
}

/// A thread owns a keypoint, whose last word it turns from what [`join`] gave into the rank.
#[cube(launch_unchecked)]
pub fn rank(keypoints: &mut Array<u32>, buckets: &ReadOnly<u32>, room: usize, faintest: u32) {
    let unit = unit_index();
    let mut shares = SharedMemory::<u32>::new(THREADS);
    let mut starts = SharedMemory::<u32>::new(BUCKETS);
    let mut total = u32::new(0);
    #[unroll]
    for bucket in 0..SHARE {
        starts[unit * SHARE + bucket] = total;
        total += buckets[unit * SHARE + bucket];
    }
    shares[unit] = total;
    #[unroll]
    for doubling in 0..comptime!(THREADS.ilog2() as usize) {
        let step = comptime!(1usize << doubling);
        sync_cube();
        let before = select(unit >= step, shares[unit.max(step) - step], 0);
        sync_cube();
        shares[unit] += before;
    }
    #[unroll]
    for bucket in 0..SHARE {
        starts[unit * SHARE + bucket] += shares[unit] - total;
    }
    sync_cube();

    let count = (keypoints[0] as usize).min(room);
    for index in range_stepped(CUBE_POS * THREADS + unit, count, CUBE_COUNT * THREADS) {
        let start = (index + 1) * RECORD;
        let response = keypoints[start + 4];
        let mut within = keypoints[start + 7];
        let bucket = bucket_of(response, faintest);
        let (row, angle) = tie(keypoints, start);
        if buckets[bucket] as usize <= MEMBERS {
            within = 0;
            for member in 0..buckets[bucket] as usize {
                let other = buckets[BUCKETS + bucket * MEMBERS + member] as usize;
                let their_response = keypoints[(other + 1) * RECORD + 4];
                let mut precedes = their_response > response;
                if their_response == response {
                    let (their_row, their_angle) = tie(keypoints, (other + 1) * RECORD);
                    let turns_less = their_angle < angle || (their_angle == angle && other < index);
                    precedes = their_row < row || (their_row == row && turns_less);
                }
                within += u32::cast_from(precedes);
            }
        }
        keypoints[start + 7] = starts[bucket] + within;
    }
}
