//! Finds dead columns and wide stripes. After the survey, a thread owns a column of a sinogram.

use cubecl::prelude::*;

use super::{FLUCTUATING_RATIO, NOISE_RATIO, UNRESPONSIVE_RATIO, WIDE_STRIPE_RATIO};
use crate::kernel::{Quad, ReadOnly, THREADS, complex, quad, thread_index, unit_index};

/// The columns of a cube of the survey. Its other threads share their angles.
pub const LANES: usize = 32;

/// The window of a median, which repeats the detector's last column past either edge.
#[derive(CubeType, CubeLaunch)]
pub struct Window {
    /// The columns of all rows.
    count: usize,
    columns: usize,
    reach: usize,
}

#[cube]
impl Window {
    /// The column at a place, from 0 to twice the reach, of the window around `own`.
    fn at(&self, own: usize, place: usize) -> usize {
        let column = own % self.columns;
        own - column + ((column + place).max(self.reach) - self.reach).min(self.columns - 1)
    }
}

/// Gives each column's mean, and the sums of the sizes of its first and its second differences.
#[cube(launch_unchecked)]
pub fn survey(
    sinograms: &ReadOnly<f32>,
    order: &ReadOnly<u32>,
    surveys: &mut Array<Quad>,
    angles: usize,
    count: usize,
) {
    let unit = unit_index();
    let parts = comptime!(THREADS / LANES);
    let wanted = CUBE_POS * LANES + unit % LANES;
    let share = angles.div_ceil(parts);
    let column = wanted.min(count - 1);
    let first = (unit / LANES * share).min(angles);
    let mut last = sinograms[order[first.max(1) - 1] as usize * count + column];
    let mut change = last - sinograms[order[first.max(2) - 2] as usize * count + column];
    let mut sums = Quad::new(0.0);
    for step in first..(first + share).min(angles) {
        let value = sinograms[order[step] as usize * count + column];
        sums += quad(
            complex(value / f32::cast_from(angles), (value - last).abs()),
            complex((value - last - change).abs(), 0.0),
        );
        change = value - last;
        last = value;
    }
    let mut shared = SharedMemory::<Quad>::new(THREADS);
    shared[unit] = sums;
    sync_cube();
    if unit < LANES && wanted < count {
        for part in 1..parts {
            sums += shared[part * LANES + unit];
        }
        surveys[column] = sums;
    }
}

#[cube(launch_unchecked)]
pub fn find_dead(surveys: &ReadOnly<Quad>, dead: &mut Array<u32>, window: &Window) {
    let own = thread_index();
    if own < window.count {
        let ours = surveys[own];
        let mut more_variable = usize::new(0);
        let mut less_variable = usize::new(0);
        for place in 0..2 * window.reach + 1 {
            let theirs = surveys[window.at(own, place)];
            more_variable += usize::cast_from(theirs[1] > UNRESPONSIVE_RATIO * ours[1]);
            less_variable += usize::cast_from(FLUCTUATING_RATIO * theirs[1] < ours[1]);
        }
        let fluctuates = less_variable > window.reach && ours[2] > NOISE_RATIO * ours[1];
        dead[own] = u32::cast_from(more_variable > window.reach || fluctuates);
    }
}

/// Gives how far to the left and to the right the live columns are that a column is made from, the
/// share of the right one, and the mean that results. A live column is made from itself.
#[cube(launch_unchecked)]
pub fn bridge(
    surveys: &ReadOnly<Quad>,
    dead: &ReadOnly<u32>,
    bridges: &mut Array<Quad>,
    window: &Window,
) {
    let own = thread_index();
    if own < window.count {
        let (mut left, mut right) = (own, own);
        // From the outside in, so that the nearest stays.
        for place in 0..select(dead[own] == 1, window.reach, 0) {
            let (before, after) = (window.at(own, place), window.at(own, 2 * window.reach - place));
            left = select(dead[before] == 0, before, left);
            right = select(dead[after] == 0, after, right);
        }
        let (back, on) = (f32::cast_from(own - left), f32::cast_from(right - own));
        let share =
            select(left == own, 1.0, select(right == own, 0.0, back / (back + on).max(1.0)));
        let (first, second) = (surveys[left], surveys[right]);
        bridges[own] =
            quad(complex(back, on), complex(share, first[0] + share * (second[0] - first[0])));
    }
}

/// The rise of the mean from the column before.
#[cube]
fn slope(bridges: &Array<Quad>, column: usize, columns: usize) -> f32 {
    let own = bridges[column];
    let before = bridges[column - usize::cast_from(column > column / columns * columns)];
    own[3] - before[3]
}

/// Gives by how much each slope exceeds the median of those around it.
#[cube(launch_unchecked)]
pub fn find_steps(bridges: &ReadOnly<Quad>, steps: &mut Array<f32>, window: &Window) {
    let own = thread_index();
    if own < window.count {
        // The median is the largest value that at most half of the others are below.
        let mut median = f32::new(comptime!(f32::MIN));
        for place in 0..2 * window.reach + 1 {
            let candidate = slope(bridges, window.at(own, place), window.columns);
            let mut below = usize::new(0);
            for other in 0..2 * window.reach + 1 {
                below += usize::cast_from(
                    slope(bridges, window.at(own, other), window.columns) < candidate,
                );
            }
            median = select(below <= window.reach, median.max(candidate), median);
        }
        steps[own] = slope(bridges, own, window.columns) - median;
    }
}

/// The step into a place of the window. There is none past the detector's edges.
#[cube]
fn step_at(steps: &Array<f32>, window: &Window, own: usize, place: usize) -> f32 {
    let reached = own % window.columns + place;
    let is_inside = reached > window.reach && reached < window.columns + window.reach;
    select(is_inside, steps[select(is_inside, own + place - window.reach, own)], 0.0)
}

/// Gives by how much the sum of the steps exceeds its median. A lone step, which is an edge of the
/// sample, stays in the median.
#[cube(launch_unchecked)]
pub fn pair_steps(steps: &ReadOnly<f32>, offsets: &mut Array<f32>, window: &Window) {
    let own = thread_index();
    if own < window.count {
        let mut median = f32::new(comptime!(f32::MIN));
        let mut candidate = f32::new(0.0);
        let mut ours = f32::new(0.0);
        for place in 0..2 * window.reach + 1 {
            candidate += step_at(steps, window, own, place);
            let mut sum = f32::new(0.0);
            let mut below = usize::new(0);
            for other in 0..2 * window.reach + 1 {
                sum += step_at(steps, window, own, other);
                below += usize::cast_from(sum < candidate);
            }
            median = select(below <= window.reach, median.max(candidate), median);
            ours = select(place == window.reach, candidate, ours);
        }
        let offset = ours - median;
        let mut smaller = usize::new(0);
        for place in 0..2 * window.reach + 1 {
            smaller += usize::cast_from(
                WIDE_STRIPE_RATIO * steps[window.at(own, place)].abs() < offset.abs(),
            );
        }
        offsets[own] = select(smaller > window.reach, offset, 0.0);
    }
}
