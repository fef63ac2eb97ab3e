//! Builds all levels of a small octave in one launch, where a launch costs more than its sums.
//!
//! Each level comes straight from the first, by the product of the blurs between them. A cube owns
//! a tile of one level: its threads sum down the columns into shared memory, then along the rows.

use cubecl::prelude::*;

use crate::kernel::{ReadOnly, THREADS, unit_index};

/// Up to this size, that is faster than a launch for each level.
pub const MAX_PIXELS: usize = 100_000;
/// The farthest tap.
pub const REACH: usize = 64;
/// The floats for each level in the table of taps: its reach, then its taps.
pub const PITCH: usize = 2 * REACH + 2;
const WIDTH: usize = 32;
const HEIGHT: usize = THREADS / WIDTH;

pub fn tiles(height: usize, width: usize) -> usize {
    height.div_ceil(HEIGHT) * width.div_ceil(WIDTH)
}

#[derive(CubeType, CubeLaunch)]
pub struct Extent {
    start: usize,
    height: usize,
    width: usize,
    layers: usize,
    /// Where the next octave starts, or zero if there is none.
    next: usize,
}

/// The sample at `reach` before `position`, on a line that is mirrored at its ends.
#[cube]
fn mirrored(position: usize, reach: usize, len: usize) -> usize {
    let folded = (position.max(reach) - position.min(reach)) % (2 * len - 2);
    folded.min(2 * len - 2 - folded)
}

#[cube(launch_unchecked)]
pub fn build_octave(
    even: &mut Array<f32>,
    odd: &mut Array<f32>,
    taps: &ReadOnly<f32>,
    octave: &Extent,
) {
    let unit = unit_index();
    let height = octave.height;
    let width = octave.width;
    let (across, down) = (width.div_ceil(WIDTH), height.div_ceil(HEIGHT));
    let (left, top) = (CUBE_POS % across * WIDTH, CUBE_POS / across % down * HEIGHT);
    let wanted = CUBE_POS / across / down + 1;
    let last = octave.layers + 2;
    let table = (wanted.min(last) - 1) * PITCH;
    let reach = usize::cast_from(taps[table]);
    let count = 2 * reach + 1;
    let span = WIDTH + 2 * reach;

    let mut rows = SharedMemory::<u32>::new(THREADS);
    let mut weights = SharedMemory::<f32>::new(THREADS);
    let mut between = SharedMemory::<f32>::new(comptime!(HEIGHT * (WIDTH + 2 * REACH)));
    rows[unit] = (octave.start + mirrored(top + unit, reach, height) * width) as u32;
    weights[unit] = taps[table + 1 + unit.min(2 * REACH)];
    sync_cube();
    for index in range_stepped(unit, HEIGHT * span, THREADS) {
        let (row, column) = (index / span, mirrored(left + index % span, reach, width));
        let mut sum = f32::new(0.0);
        for tap in 0..count {
            sum = fma(even[rows[row + tap] as usize + column], weights[tap], sum);
        }
        between[index] = sum;
    }
    sync_cube();
    let mut sum = f32::new(0.0);
    for tap in 0..count {
        sum = fma(between[unit / WIDTH * span + unit % WIDTH + tap], weights[tap], sum);
    }

    let (y, x) = (top + unit / WIDTH, left + unit % WIDTH);
    if y < height && x < width && wanted <= last {
        let position = octave.start + (wanted / 2 * height + y) * width + x;
        if wanted % 2 == 1 {
            odd[position] = sum;
        } else {
            even[position] = sum;
        }
        let is_kept = (y | x) % 2 == 0 && y + 1 < height && x + 1 < width;
        if is_kept && wanted == octave.layers && octave.next > 0 {
            even[octave.next + y / 2 * (width / 2) + x / 2] = sum;
        }
    }
}
