//! The steps of one iteration.
//!
//! The gradient is the difference to the right and downward, and zero in the last column and row. So the
//! dual stays zero there too.

use cubecl::prelude::*;

use super::DUAL_STEPS;
use crate::kernel::{ReadOnly, THREADS, saturated, thread_index, unit_index};

/// A thread's strip is one column of so many pixels, so that neighbouring threads read and write side by side. Its
/// edges then fill 16 KiB of shared memory.
const PIXELS: usize = 15;
/// The columns of a cube's tile.
const COLUMNS: usize = 64;
/// Each step of the dual spoils one more pixel along a tile's edges, so tiles overlap. These are the pixels that are
/// lost before its own, and the height and the width of those.
const MARGIN: usize = DUAL_STEPS + 1;
const HEIGHT: usize = THREADS / COLUMNS * PIXELS - MARGIN - DUAL_STEPS;
const WIDTH: usize = COLUMNS - MARGIN - DUAL_STEPS;

/// The tiles of a slice.
pub fn tiles(side: usize) -> usize {
    side.div_ceil(HEIGHT) * side.div_ceil(WIDTH)
}

/// 1/(1.05·‖AᵀWA‖), from the sums of squares of two powers of it on one vector.
#[cube]
pub fn step_length(last: f32, before: f32) -> f32 {
    (before / last).sqrt() / 1.05
}

/// Turns AᵀWA·y into y after a step down the misfit's gradient. A thread owns a pixel.
#[cube(launch_unchecked)]
pub fn descend(
    values: &mut Array<f32>,
    ahead: &ReadOnly<f32>,
    target: &ReadOnly<f32>,
    last: &ReadOnly<f32>,
    before: &ReadOnly<f32>,
    len: usize,
) {
    let index = thread_index();
    if index < len {
        values[index] =
            ahead[index] + step_length(last[0], before[0]) * (target[index] - values[index]);
    }
}

#[derive(CubeType, CubeLaunch)]
pub struct Step {
    /// It has been multiplied by `scale`.
    pub weight: f32,
    pub scale: f32,
    /// No value of a slice is less.
    pub floor: f32,
    pub momentum: f32,
    pub side: usize,
}

/// What a dual makes of a strip's values. The threads to the left and above lend it their edges through `edges`,
/// and find the edges of this result in their place.
#[cube]
fn take_primal(
    values: &Array<f32>,
    dual: &Array<f32>,
    primal: &mut Array<f32>,
    edges: &mut SharedMemory<f32>,
    floor: f32,
) {
    let unit = unit_index();
    let left = (unit + comptime!(THREADS - 1)) % THREADS;
    let above = (unit + comptime!(THREADS - COLUMNS)) % THREADS;
    let bottom = comptime!(PIXELS * THREADS);
    #[unroll]
    for n in 0..PIXELS {
        edges[comptime!(n * THREADS) + unit] = dual[comptime!(2 * n)];
    }
    edges[bottom + unit] = dual[comptime!(2 * PIXELS - 1)];
    sync_cube();
    #[unroll]
    for n in 0..PIXELS {
        let across = dual[comptime!(2 * n)] - edges[comptime!(n * THREADS) + left];
        let upper =
            if comptime!(n == 0) { edges[bottom + above] } else { dual[comptime!(2 * n - 1)] };
        primal[n] = (values[n] + across + (dual[comptime!(2 * n + 1)] - upper)).max(floor);
    }
    #[unroll]
    for n in 0..PIXELS {
        edges[comptime!(n * THREADS) + left] = primal[n];
    }
    edges[bottom + above] = primal[0];
    sync_cube();
}

/// Takes all the steps of the dual `(slices, 2, side, side)`, up the primal's gradient and back into its disc. Then
/// it writes the iteration's slices, and where their momentum leads.
///
/// A cube owns a tile, and a thread a strip of it, in its registers.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub fn denoise(
    stepped: &ReadOnly<f32>,
    carried: &ReadOnly<f32>,
    next: &mut Array<f32>,
    slices: &mut Array<f32>,
    ahead: &mut Array<f32>,
    last: &ReadOnly<f32>,
    before: &ReadOnly<f32>,
    step: &Step,
    count: usize,
) {
    let (side, unit) = (step.side, unit_index());
    let (across, down) = (side.div_ceil(WIDTH), side.div_ceil(HEIGHT));
    let slice = CUBE_POS / (across * down);
    // These wrap round before the tile's own pixels, and before the slice's.
    let (own_x, own_y) = (unit % COLUMNS - MARGIN, unit / COLUMNS * PIXELS - MARGIN);
    let (x, y) = (CUBE_POS % across * WIDTH + own_x, CUBE_POS / across % down * HEIGHT + own_y);
    let (height, pixels) = (select(slice < count, side, 0), side * side);
    let (corner, dual_corner) = ((slice * side + y) * side + x, (2 * slice * side + y) * side + x);

    let mut edges = SharedMemory::<f32>::new(comptime!((PIXELS + 1) * THREADS));
    let (mut values, mut primal) = (Array::<f32>::new(PIXELS), Array::<f32>::new(PIXELS));
    // The second has a share of the first's last change added.
    let mut dual = Array::<f32>::new(comptime!(2 * PIXELS));
    let mut lead = Array::<f32>::new(comptime!(2 * PIXELS));
    #[unroll]
    for n in 0..PIXELS {
        let is_inside = x < side && y + n < height;
        let offset = n * side;
        values[n] = select(is_inside, stepped[select(is_inside, corner + offset, 0)], 0.0);
        #[unroll]
        for part in 0..2usize {
            let place = select(is_inside, dual_corner + offset + part * pixels, 0);
            dual[comptime!(2 * n + part)] = select(is_inside, carried[place], 0.0);
            lead[comptime!(2 * n + part)] = dual[comptime!(2 * n + part)];
        }
    }

    let radius = step.weight * step_length(last[0], before[0]);
    let rightward = select(x < side - 1, f32::new(0.125), 0.0);
    let mut pace = f32::new(1.0);
    for number in 0..DUAL_STEPS {
        take_primal(&values, &lead, &mut primal, &mut edges, step.floor);
        let faster = 0.5 + (0.25 + pace * pace).sqrt();
        let share = select(number + 1 < DUAL_STEPS, (pace - 1.0) / faster, 0.0);
        pace = faster;
        #[unroll]
        for n in 0..PIXELS {
            let right = edges[comptime!(n * THREADS) + unit];
            let below = if comptime!(n + 1 == PIXELS) {
                edges[comptime!(PIXELS * THREADS) + unit]
            } else {
                primal[comptime!(n + 1)]
            };
            let downward = select(y + n < side - 1, f32::new(0.125), 0.0);
            let first = fma(rightward, right - primal[n], lead[comptime!(2 * n)]);
            let second = fma(downward, below - primal[n], lead[comptime!(2 * n + 1)]);
            let (a, b) = (step.scale * first, step.scale * second);
            let square = fma(a, a, fma(b, b, f32::new(1e-36)));
            let shrinking = saturated(radius * square.inverse_sqrt());
            #[unroll]
            for part in 0..2usize {
                let new = shrinking * if comptime!(part == 0) { first } else { second };
                lead[comptime!(2 * n + part)] =
                    fma(share, new - dual[comptime!(2 * n + part)], new);
                dual[comptime!(2 * n + part)] = new;
            }
        }
    }
    take_primal(&values, &lead, &mut primal, &mut edges, step.floor);

    // All loads come first, since one that follows a store would wait for it.
    let rows = select(own_x < WIDTH && x < side, height, 0);
    #[unroll]
    for n in 0..PIXELS {
        if own_y + n < HEIGHT && y + n < rows {
            values[n] = slices[corner + n * side];
        }
    }
    #[unroll]
    for n in 0..PIXELS {
        if own_y + n < HEIGHT && y + n < rows {
            next[dual_corner + n * side] = lead[comptime!(2 * n)];
            next[dual_corner + n * side + pixels] = lead[comptime!(2 * n + 1)];
            ahead[corner + n * side] = fma(step.momentum, primal[n] - values[n], primal[n]);
            slices[corner + n * side] = primal[n];
        }
    }
}
