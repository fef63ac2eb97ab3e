//! The steps of one iteration.
//!
//! The gradient is the difference to the right and downward, and zero in the last column and row. So the
//! dual stays zero there too.

use cubecl::prelude::*;

use super::DUAL_STEPS;
use crate::kernel::{Held, ReadOnly, THREADS, saturated, thread_index, unit_index};

/// A thread's block has so many pixels a side, and a cube's tile so many blocks.
const BLOCK: usize = 4;
const BLOCKS: usize = THREADS.isqrt();
const PIXELS: usize = BLOCK * BLOCK;
/// Each step of the dual spoils one more pixel along a tile's edges, so tiles overlap. These are the pixels that are
/// lost before its own, and the side of those.
const MARGIN: usize = DUAL_STEPS + 1;
pub const TILE: usize = BLOCK * BLOCKS - MARGIN - DUAL_STEPS;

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
    pub weight: Held<f32>,
    pub scale: Held<f32>,
    /// No value of a slice is less.
    pub floor: Held<f32>,
    pub momentum: Held<f32>,
    pub side: Held<usize>,
}

/// What a dual makes of a block's values. The threads to the left and above lend it their edges through `edges`,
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
    let above = (unit + comptime!(THREADS - BLOCKS)) % THREADS;
    #[unroll]
    for row in 0..BLOCK {
        edges[comptime!(row * THREADS) + unit] = dual[comptime!(2 * (row * BLOCK + BLOCK - 1))];
    }
    #[unroll]
    for column in 0..BLOCK {
        edges[comptime!((BLOCK + column) * THREADS) + unit] =
            dual[comptime!(2 * ((BLOCK - 1) * BLOCK + column) + 1)];
    }
    sync_cube();
    #[unroll]
    for n in 0..PIXELS {
        let beside = comptime!(n / BLOCK * THREADS) + left;
        let over = comptime!((BLOCK + n % BLOCK) * THREADS) + above;
        let before =
            if comptime!(n % BLOCK == 0) { edges[beside] } else { dual[comptime!(2 * n - 2)] };
        let upper =
            if comptime!(n < BLOCK) { edges[over] } else { dual[comptime!(2 * (n - BLOCK) + 1)] };
        let across = dual[comptime!(2 * n)] - before;
        primal[n] = (values[n] + across + (dual[comptime!(2 * n + 1)] - upper)).max(floor);
        if comptime!(n % BLOCK == 0) {
            edges[beside] = primal[n];
        }
        if comptime!(n < BLOCK) {
            edges[over] = primal[n];
        }
    }
    sync_cube();
}

/// Takes all the steps of the dual `(slices, 2, side, side)`, up the primal's gradient and back into its disc. Then
/// it writes the iteration's slices, and where their momentum leads.
///
/// A cube owns a tile, and a thread a block of it, in its registers.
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
    let (side, unit) = (*step.side, unit_index());
    let tiles = side.div_ceil(TILE);
    let slice = CUBE_POS / (tiles * tiles);
    // These wrap round before the tile's own pixels, and before the slice's.
    let own_x = unit % BLOCKS * BLOCK - MARGIN;
    let own_y = unit / BLOCKS * BLOCK - MARGIN;
    let (x, y) = (CUBE_POS % tiles * TILE + own_x, CUBE_POS / tiles % tiles * TILE + own_y);
    let (height, pixels) = (select(slice < count, side, 0), side * side);
    let (corner, dual_corner) = ((slice * side + y) * side + x, (2 * slice * side + y) * side + x);

    let mut edges = SharedMemory::<f32>::new(comptime!(2 * BLOCK * THREADS));
    let (mut values, mut primal) = (Array::<f32>::new(PIXELS), Array::<f32>::new(PIXELS));
    // The second has a share of the first's last change added.
    let mut dual = Array::<f32>::new(comptime!(2 * PIXELS));
    let mut lead = Array::<f32>::new(comptime!(2 * PIXELS));
    #[unroll]
    for n in 0..PIXELS {
        let is_inside = x + comptime!(n % BLOCK) < side && y + comptime!(n / BLOCK) < height;
        let offset = comptime!(n / BLOCK) * side + comptime!(n % BLOCK);
        values[n] = select(is_inside, stepped[select(is_inside, corner + offset, 0)], 0.0);
        #[unroll]
        for part in 0..2usize {
            let place = select(is_inside, dual_corner + offset + part * pixels, 0);
            dual[comptime!(2 * n + part)] = select(is_inside, carried[place], 0.0);
            lead[comptime!(2 * n + part)] = dual[comptime!(2 * n + part)];
        }
    }

    let radius = *step.weight * step_length(last[0], before[0]);
    let mut pace = f32::new(1.0);
    for number in 0..DUAL_STEPS {
        take_primal(&values, &lead, &mut primal, &mut edges, *step.floor);
        let faster = 0.5 + (0.25 + pace * pace).sqrt();
        let share = select(number + 1 < DUAL_STEPS, (pace - 1.0) / faster, 0.0);
        pace = faster;
        #[unroll]
        for n in 0..PIXELS {
            let right = if comptime!((n + 1) % BLOCK == 0) {
                edges[comptime!(n / BLOCK * THREADS) + unit]
            } else {
                primal[comptime!(n + 1)]
            };
            let below = if comptime!(n + BLOCK >= PIXELS) {
                edges[comptime!((BLOCK + n % BLOCK) * THREADS) + unit]
            } else {
                primal[comptime!(n + BLOCK)]
            };
            let rightward = select(x + comptime!(n % BLOCK) < side - 1, f32::new(0.125), 0.0);
            let downward = select(y + comptime!(n / BLOCK) < side - 1, f32::new(0.125), 0.0);
            let first = fma(rightward, right - primal[n], lead[comptime!(2 * n)]);
            let second = fma(downward, below - primal[n], lead[comptime!(2 * n + 1)]);
            let (a, b) = (*step.scale * first, *step.scale * second);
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
    take_primal(&values, &lead, &mut primal, &mut edges, *step.floor);

    #[unroll]
    for n in 0..PIXELS {
        let (column, row) = (comptime!(n % BLOCK), comptime!(n / BLOCK));
        if own_x + column < TILE && own_y + row < TILE && x + column < side && y + row < height {
            let offset = row * side + column;
            next[dual_corner + offset] = lead[comptime!(2 * n)];
            next[dual_corner + offset + pixels] = lead[comptime!(2 * n + 1)];
            let change = primal[n] - slices[corner + offset];
            ahead[corner + offset] = fma(*step.momentum, change, primal[n]);
            slices[corner + offset] = primal[n];
        }
    }
}
