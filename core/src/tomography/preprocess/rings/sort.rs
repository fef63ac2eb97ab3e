//! Sorts the columns of some sinograms by a bitonic network, and takes medians across them.
//!
//! The entries are `(lines, padded)`, where a line is one column of one sinogram. Each is a key
//! that orders as its value does, and its projection, which makes the order total. Level `k` of the
//! network compares across bits `k − 1` down to 0 of an entry's place. A thread holds eight entries,
//! and so takes three of those bits at a time.

use cubecl::prelude::*;

use crate::kernel::{Quad, ReadOnly, THREADS, thread_index, unit_index};

/// The entries of a cube, which make 16 KiB.
pub const TILE: usize = 8 * THREADS;
pub const TILE_BITS: u32 = TILE.ilog2();
/// A line is padded to at least this.
pub const SHORTEST: usize = 8;
/// The ranks in a cube of the median. Its other threads take neighbouring lines, and share loads.
pub const RANKS: usize = 32;

type Entry = Vector<u32, Const<2>>;

#[derive(CubeType, CubeLaunch)]
pub struct Batch {
    angles: usize,
    /// The pixels of a projection.
    frame: usize,
    columns: usize,
    /// The pixel of a projection that line 0 is.
    first: usize,
    lines: usize,
    padded: usize,
}

#[cube]
fn key_of(value: f32) -> u32 {
    let bits = u32::reinterpret(value);
    bits ^ select(bits >= 0x8000_0000u32, 0xffff_ffffu32, 0x8000_0000u32)
}

#[cube]
fn value_of(key: u32) -> f32 {
    f32::reinterpret(key ^ select(key >= 0x8000_0000u32, 0x8000_0000u32, 0xffff_ffffu32))
}

/// The place of a thread's first entry, when its eight differ in the three bits from `low` up.
#[cube]
fn first_place(thread: usize, low: u32) -> usize {
    let below = thread & ((1usize << low as usize) - 1);
    (thread - below) * 8 + below
}

/// Spreads each such eight over all the banks of shared memory.
#[cube]
fn banked(place: usize) -> usize {
    place ^ (place / 8 % 16)
}

/// Runs a level's comparisons across those of the bits from `low` up that are in `from..to`.
/// `first` is the first entry's place. The eight may be from several lines.
#[cube]
fn exchange(
    held: &mut Array<Entry>,
    first: usize,
    padded: usize,
    level: u32,
    low: u32,
    from: u32,
    to: u32,
) {
    // Runs rise and fall by turns, except that a whole line rises.
    let direction_bit = (1usize << level as usize) & (padded - 1);
    #[unroll]
    for step in 0..3u32 {
        let bit = comptime!(2 - step);
        if low + bit >= from && low + bit < to {
            #[unroll]
            for lower in 0..8usize {
                if comptime!(lower >> bit & 1 == 0) {
                    let upper = comptime!(lower + (1 << bit));
                    let falls = (first + (lower << low as usize)) & direction_bit != 0;
                    let (a, b) = (held[lower], held[upper]);
                    let swaps = (a[0] > b[0] || (a[0] == b[0] && a[1] > b[1])) != falls;
                    held[lower] = select(swaps, b, a);
                    held[upper] = select(swaps, a, b);
                }
            }
        }
    }
}

/// Runs the part of a level that stays within this cube's tile.
#[cube]
fn merge_tile(tile: &mut SharedMemory<Entry>, padded: usize, level: u32) {
    let bits = level.min(TILE_BITS);
    let mut held = Array::<Entry>::new(8usize);
    let trips = bits.div_ceil(3);
    for trip in 0..trips {
        let from = 3 * (trips - 1 - trip);
        let low = from.min(comptime!(TILE_BITS - 3));
        let first = first_place(unit_index(), low);
        sync_cube();
        #[unroll]
        for entry in 0..8usize {
            held[entry] = tile[banked(first + (entry << low as usize))];
        }
        exchange(&mut held, CUBE_POS * TILE + first, padded, level, low, from, bits);
        #[unroll]
        for entry in 0..8usize {
            tile[banked(first + (entry << low as usize))] = held[entry];
        }
    }
}

#[cube]
fn store_tile(tile: &SharedMemory<Entry>, entries: &mut Array<Entry>, batch: &Batch) {
    sync_cube();
    for place in range_stepped(unit_index(), TILE, THREADS) {
        if CUBE_POS * TILE + place < batch.lines * batch.padded {
            entries[CUBE_POS * TILE + place] = tile[banked(place)];
        }
    }
}

/// Reads a tile, with dead columns bridged and wide stripes subtracted, and runs the levels that
/// fit it.
#[cube(launch_unchecked)]
pub fn sort_tiles(
    sinograms: &ReadOnly<f32>,
    bridges: &ReadOnly<Quad>,
    offsets: &ReadOnly<f32>,
    entries: &mut Array<Entry>,
    batch: &Batch,
    levels: u32,
) {
    let mut tile = SharedMemory::<Entry>::new(TILE);
    #[unroll]
    for step in 0..8usize {
        let place = unit_index() + comptime!(step * THREADS);
        let position = CUBE_POS * TILE + place;
        let angle = position & (batch.padded - 1);
        let pixel = batch.first + (position >> levels as usize).min(batch.lines - 1);
        let bridge = bridges[pixel];
        let own = angle.min(batch.angles - 1) * batch.frame + pixel;
        let mut value = sinograms[own - usize::cast_from(bridge[0])];
        if bridge[1] > 0.0 {
            value += bridge[2] * (sinograms[own + usize::cast_from(bridge[1])] - value);
        }
        let mut entry = Entry::new(angle as u32);
        entry[0] = select(angle < batch.angles, key_of(value - offsets[pixel]), 0xffff_ffffu32);
        tile[banked(place)] = entry;
    }
    for level in 1..levels.min(TILE_BITS) + 1 {
        merge_tile(&mut tile, batch.padded, level);
    }
    store_tile(&tile, entries, batch);
}

/// Runs the three bits below `top` of a level, as far as they lie above a tile's.
#[cube(launch_unchecked)]
pub fn merge_across(entries: &mut Array<Entry>, batch: &Batch, level: u32, top: u32) {
    let low = top - 3;
    let first = first_place(thread_index(), low);
    let mut held = Array::<Entry>::new(8usize);
    if first < batch.lines * batch.padded {
        #[unroll]
        for entry in 0..8usize {
            held[entry] = entries[first + (entry << low as usize)];
        }
        exchange(&mut held, first, batch.padded, level, low, TILE_BITS, top);
        #[unroll]
        for entry in 0..8usize {
            entries[first + (entry << low as usize)] = held[entry];
        }
    }
}

/// Runs the rest of that level.
#[cube(launch_unchecked)]
pub fn merge_tiles(entries: &mut Array<Entry>, batch: &Batch, level: u32) {
    let mut tile = SharedMemory::<Entry>::new(TILE);
    for place in range_stepped(unit_index(), TILE, THREADS) {
        tile[banked(place)] =
            entries[(CUBE_POS * TILE + place).min(batch.lines * batch.padded - 1)];
    }
    merge_tile(&mut tile, batch.padded, level);
    store_tile(&tile, entries, batch);
}

/// The comparisons of Batcher's merge exchange that the middle of `count` values depends on.
fn median_network(count: usize) -> Vec<(usize, usize)> {
    let mut pairs = Vec::new();
    let top = count.next_power_of_two() / 2;
    for bit in (0..=top.ilog2()).rev().map(|exponent| 1usize << exponent) {
        let later =
            (bit.ilog2() + 1..=top.ilog2()).rev().map(|exponent| ((1 << exponent) - bit, bit));
        for (distance, wanted) in [(bit, 0)].into_iter().chain(later) {
            pairs.extend(
                (0..count - distance)
                    .filter(|place| place & bit == wanted)
                    .map(|place| (place, place + distance)),
            );
        }
    }
    let mut matters: Vec<bool> = (0..count).map(|place| place == count / 2).collect();
    pairs.reverse();
    pairs.retain(|&(a, b)| {
        (matters[a], matters[b]) = (matters[a] || matters[b], matters[a] || matters[b]);
        matters[a]
    });
    pairs.reverse();
    pairs
}

/// A thread owns a rank of a line, and writes the median of its neighbours at that rank to the
/// projection that its entry came from.
#[cube(launch_unchecked)]
pub fn unsort_medians(
    entries: &ReadOnly<u32>,
    sinograms: &mut Array<f32>,
    batch: &Batch,
    #[comptime] reach: usize,
) {
    let cubes = batch.angles.div_ceil(RANKS);
    let rank = CUBE_POS % cubes * RANKS + unit_index() % RANKS;
    let line = CUBE_POS / cubes * comptime!(THREADS / RANKS) + unit_index() / RANKS;
    if rank < batch.angles && line < batch.lines {
        let column = line % batch.columns;
        let mut keys = Array::<u32>::new(comptime!(2 * reach + 1));
        #[unroll]
        for place in 0..comptime!(2 * reach + 1) {
            let neighbour =
                line - column + ((column + place).max(reach) - reach).min(batch.columns - 1);
            keys[place] = entries[2 * (neighbour * batch.padded + rank)];
        }
        let network = comptime!(median_network(2 * reach + 1));
        #[unroll]
        for pair in 0..comptime!(network.len()) {
            let (lower, upper) = comptime!(*network.get(pair).expect("the loop is as long"));
            let (a, b) = (keys[lower], keys[upper]);
            keys[lower] = a.min(b);
            keys[upper] = a.max(b);
        }
        let angle = (entries[2 * (line * batch.padded + rank) + 1] as usize).min(batch.angles - 1);
        sinograms[angle * batch.frame + batch.first + line] = value_of(keys[reach]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_network_finds_the_median_of_every_size() {
        for (count, seed) in
            (3..=101).step_by(2).flat_map(|count| (1..40).map(move |seed| (count, seed)))
        {
            let mut values: Vec<_> = (1..=count)
                .map(|place| (place * place * 7919 + place * seed * 104_729) % 1009)
                .collect();
            let mut sorted = values.clone();
            sorted.sort();
            for (a, b) in median_network(count) {
                (values[a], values[b]) = (values[a].min(values[b]), values[a].max(values[b]));
            }
            assert_eq!(values[count / 2], sorted[count / 2]);
        }
    }
}
