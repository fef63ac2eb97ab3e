//! The steps of one iteration. In each, a thread owns a pixel.
//!
//! The gradient is the difference to the right and downward, and zero in the last column and row. So the
//! dual stays zero there too.

use cubecl::prelude::*;

use crate::kernel::{ReadOnly, thread_index};

/// 1/(1.05·‖AᵀWA‖), from the sums of squares of two powers of it on one vector.
#[cube]
pub fn step_length(last: f32, before: f32) -> f32 {
    (before / last).sqrt() / 1.05
}

#[cube]
fn norm(first: f32, second: f32) -> f32 {
    (first * first + second * second).sqrt()
}

/// The last two duals `(slices, 2, side, side)`, read with a share of their difference added.
#[derive(CubeType, CubeLaunch)]
pub struct Dual {
    pub newer: ReadOnly<f32>,
    pub older: ReadOnly<f32>,
    pub share: f32,
    /// No value of a slice is less.
    pub floor: f32,
    pub side: usize,
}

#[cube]
impl Dual {
    fn at(&self, place: usize) -> f32 {
        let newer = self.newer[place];
        newer + self.share * (newer - self.older[place])
    }

    /// What the dual makes of the value of pixel `(y, x)`, whose first component is at `place`.
    fn primal(&self, value: f32, place: usize, y: usize, x: usize) -> f32 {
        let second = place + self.side * self.side;
        let left = select(x > 0, self.at(place - x.min(1)), 0.0);
        let above = select(y > 0, self.at(second - self.side), 0.0);
        (value + (self.at(place) - left) + (self.at(second) - above)).max(self.floor)
    }
}

/// Turns AᵀWA·y into y after a step down the misfit's gradient.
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

/// One step of the dual, up the primal's gradient and back into its disc. `weight` has been multiplied by
/// `scale`.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub fn ascend(
    values: &ReadOnly<f32>,
    dual: &Dual,
    next: &mut Array<f32>,
    last: &ReadOnly<f32>,
    before: &ReadOnly<f32>,
    weight: f32,
    scale: f32,
    len: usize,
) {
    let index = thread_index();
    if index < len {
        let side = dual.side;
        let x = index % side;
        let y = index / side % side;
        let place = 2 * index - y * side - x;
        let own = dual.primal(values[index], place, y, x);
        let right = select(x + 1 < side, 1usize, 0usize);
        let down = select(y + 1 < side, 1usize, 0usize);
        let across = dual.primal(values[index + right], place + right, y, x + right) - own;
        let along =
            dual.primal(values[index + down * side], place + down * side, y + down, x) - own;
        let first = dual.at(place) + 0.125 * across;
        let second = dual.at(place + side * side) + 0.125 * along;
        let radius = weight * step_length(last[0], before[0]);
        let length = norm(scale * first, scale * second);
        let shrinking = select(length > radius, radius / length, 1.0);
        next[place] = first * shrinking;
        next[place + side * side] = second * shrinking;
    }
}

/// Writes the iteration's slices, and where their momentum leads.
#[cube(launch_unchecked)]
pub fn take_primal(
    values: &ReadOnly<f32>,
    dual: &Dual,
    slices: &mut Array<f32>,
    ahead: &mut Array<f32>,
    momentum: f32,
    len: usize,
) {
    let index = thread_index();
    if index < len {
        let x = index % dual.side;
        let y = index / dual.side % dual.side;
        let value = dual.primal(values[index], 2 * index - y * dual.side - x, y, x);
        ahead[index] = value + momentum * (value - slices[index]);
        slices[index] = value;
    }
}
