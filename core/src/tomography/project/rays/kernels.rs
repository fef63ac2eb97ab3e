//! The pair on a GPU, where both directions gather.
//!
//! Each first copies its input so that z, or the detector's row, varies fastest, and neighbouring threads go
//! that way too. On a circle or a helix their reads then lie side by side, at any angle.

use cubecl::prelude::*;

use crate::kernel::{Held, Quad, ReadOnly, is_finite, thread_index};

/// The quads of a beamlet in its table.
const ENTRIES: usize = 6;
/// The zeros that a packed volume has along each axis: one before its voxels, and two after.
pub const PADDING: usize = 3;

/// Threads on an array `(outer, inner, tall)`. `lanes` neighbours go along the last axis, in bands that come last,
/// so that a band's reads stay in the cache.
#[derive(CubeType, CubeLaunch)]
pub struct Walk {
    pub lanes: usize,
    pub inner: usize,
    pub outer: usize,
}

#[derive(CubeType)]
struct Place {
    outer: usize,
    inner: usize,
    lane: usize,
    band: usize,
}

#[cube]
impl Walk {
    fn place(&self) -> Place {
        let line = thread_index() / self.lanes;
        Place {
            outer: line / self.inner % self.outer,
            inner: line % self.inner,
            lane: thread_index() % self.lanes,
            band: line / self.inner / self.outer,
        }
    }
}

#[derive(CubeType, CubeLaunch)]
pub struct Shapes {
    pub rows: Held<usize>,
    pub columns: Held<usize>,
    pub slices: Held<usize>,
    pub height: Held<usize>,
    pub width: Held<usize>,
    /// The first view of this launch, and the first that the scan's buffer holds.
    pub first_view: Held<usize>,
    pub held_view: Held<usize>,
}

#[derive(CubeType, CubeLaunch)]
pub struct Beamlets {
    pub table: ReadOnly<Quad>,
    /// For each view its first, and then their count.
    pub firsts: ReadOnly<u32>,
}

/// A pixel's ray, as [`Beamlet`](super::beamlets::Beamlet) describes it.
#[derive(CubeType)]
struct Ray {
    axis: u32,
    inverse_depth: f32,
    first_start: f32,
    first_slope: f32,
    second_start: f32,
    second_slope: f32,
    /// From one plane to the next.
    length: f32,
}

#[cube]
fn evaluate(form: Quad, column: f32, row: f32) -> f32 {
    fma(row, form[2], fma(column, form[1], form[0]))
}

#[cube]
fn inverse(value: f32) -> f32 {
    1.0 / select(value.abs() < 1e-12, f32::new(1e-12), value)
}

#[cube]
impl Beamlets {
    fn ray(&self, view: usize, row: usize, column: usize) -> Ray {
        let (x, y) = (f32::cast_from(column), f32::cast_from(row));
        let mut found = self.firsts[view] as usize;
        for number in self.firsts[view] as usize + 1..self.firsts[view + 1] as usize {
            let bounds = self.table[ENTRIES * number + 5];
            let (i, j) = (x - bounds[0], y - bounds[1]);
            if i >= 0.0 && j >= 0.0 && i <= bounds[2] && j <= bounds[3] {
                found = number;
            }
        }
        let base = ENTRIES * found;
        let bounds = self.table[base + 5];
        let (i, j) = (x - bounds[0], y - bounds[1]);
        let inverse_depth = 1.0 / evaluate(self.table[base], i, j);
        let slopes = self.table[base + 2];
        let first_slope = evaluate(slopes, i, j) * inverse_depth;
        let second_slope = evaluate(self.table[base + 4], i, j) * inverse_depth;
        Ray {
            axis: slopes[3] as u32,
            inverse_depth,
            first_start: evaluate(self.table[base + 1], i, j) * inverse_depth,
            first_slope,
            second_start: evaluate(self.table[base + 3], i, j) * inverse_depth,
            second_slope,
            length: (1.0 + first_slope * first_slope + second_slope * second_slope).sqrt(),
        }
    }
}

/// A thread owns a value of the padded volume `(height, width, slices)`.
#[cube(launch_unchecked)]
pub fn pack_volume(volume: &ReadOnly<f32>, packed: &mut Array<f32>, shapes: &Shapes, walk: &Walk) {
    let place = walk.place();
    let (z, y, x) = (place.band * walk.lanes + place.lane, place.outer, place.inner);
    let tall = *shapes.slices + PADDING;
    if z < tall {
        let mut value = f32::new(0.0);
        // Each wraps round at 0.
        if z - 1 < *shapes.slices && y - 1 < *shapes.height && x - 1 < *shapes.width {
            value = volume[((z - 1) * *shapes.height + y - 1) * *shapes.width + x - 1];
        }
        packed[(y * walk.inner + x) * tall + z] = select(is_finite(value), value, 0.0);
    }
}

/// A thread owns a pixel, and sums its ray through the planes.
#[cube(launch_unchecked)]
pub fn integrate(
    packed: &ReadOnly<f32>,
    beamlets: &Beamlets,
    scan: &mut Array<f32>,
    shapes: &Shapes,
    walk: &Walk,
) {
    let place = walk.place();
    let (view, row) = (*shapes.first_view + place.outer, place.band * walk.lanes + place.lane);
    if row < *shapes.rows {
        let ray = beamlets.ray(view, row, place.inner);
        let along_x = *shapes.slices + PADDING;
        let along_y = (*shapes.width + PADDING) * along_x;
        let (is_x, is_z) = (ray.axis == 0, ray.axis == 2);
        let planes = f32::cast_from(select(
            is_x,
            *shapes.width,
            select(is_z, *shapes.slices, *shapes.height),
        ));
        let stride = select(is_x, along_x, select(is_z, 1usize, along_y));
        let (first_stride, second_stride) =
            (select(is_x, along_y, along_x), select(is_z, along_y, 1usize));
        let first_end = f32::cast_from(select(is_x, *shapes.height, *shapes.width) + 1);
        let second_end = f32::cast_from(select(is_z, *shapes.height, *shapes.slices) + 1);
        let (first_start, second_start) = (ray.first_start + 1.0, ray.second_start + 1.0);

        let (first_rate, second_rate) = (inverse(ray.first_slope), inverse(ray.second_slope));
        let (a, b) = (-first_start * first_rate, (first_end - first_start) * first_rate);
        let (c, d) = (-second_start * second_rate, (second_end - second_start) * second_rate);
        let begin = a.min(b).max(c.min(d)).clamp(0.0, planes) as usize;
        let end = (a.max(b).min(c.max(d)) + 1.0).clamp(0.0, planes) as usize;
        let mut k = f32::cast_from(begin);
        let mut sum = f32::new(0.0);
        for plane in begin..end {
            let first = fma(k, ray.first_slope, first_start).max(0.0).min(first_end);
            let second = fma(k, ray.second_slope, second_start).max(0.0).min(second_end);
            let (i, j) = (first as u32, second as u32);
            let (right, below) = (first - f32::cast_from(i), second - f32::cast_from(j));
            let near =
                (plane + 1) * stride + i as usize * first_stride + j as usize * second_stride;
            let far = near + first_stride;
            let (upper, other) = (packed[near], packed[far]);
            let upper = fma(below, packed[near + second_stride] - upper, upper);
            let other = fma(below, packed[far + second_stride] - other, other);
            sum += fma(right, other - upper, upper);
            k += 1.0;
        }
        scan[((view - *shapes.held_view) * *shapes.rows + row) * *shapes.columns + place.inner] =
            sum * ray.length;
    }
}

/// A thread owns a value of the packed views `(views, columns, rows + 1)`, whose last row is zero. It has the
/// factors that a ray's weights share.
#[cube(launch_unchecked)]
pub fn pack_views(
    scan: &ReadOnly<f32>,
    beamlets: &Beamlets,
    packed: &mut Array<f32>,
    shapes: &Shapes,
    walk: &Walk,
) {
    let place = walk.place();
    let (view, row) = (*shapes.first_view + place.outer, place.band * walk.lanes + place.lane);
    if row <= *shapes.rows {
        let mut weighted = f32::new(0.0);
        if row < *shapes.rows {
            let ray = beamlets.ray(view, row, place.inner);
            let value = scan[(view * *shapes.rows + row) * *shapes.columns + place.inner];
            weighted = select(is_finite(value), value, 0.0)
                * (ray.length * ray.inverse_depth * ray.inverse_depth);
        }
        packed[(place.outer * walk.inner + place.inner) * (*shapes.rows + 1) + row] = weighted;
    }
}

/// The greatest depth among the pixels whose rays pass within a voxel of some point. `own` is the depth of the
/// ray through it, and `growth` the share by which that changes over those pixels.
#[cube]
fn deepest(depth: Quad, own: f32, growth: f32) -> f32 {
    select(growth < 0.5, (own * fma(2.0, growth, 1.0)).min(depth[3]), depth[3])
}

/// The first of the pixels within `reach` of `middle`, and not past `last`.
#[cube]
fn first_within(middle: f32, reach: f32, last: f32) -> f32 {
    (middle - reach).ceil().max(0.0).min(last + 1.0)
}

#[cube]
fn count_within(first: f32, end: f32, last: f32) -> u32 {
    (end.floor().min(last) - first + 1.0).max(0.0) as u32
}

/// The sum over a beamlet for one voxel. Over the depth, `first` and `second` are how far a pixel's ray passes
/// from it. The beamlet's first pixel is at `origin`.
#[cube]
fn gather(
    packed: &ReadOnly<f32>,
    origin: usize,
    pitch: usize,
    bounds: Quad,
    depth: Quad,
    first: Quad,
    second: Quad,
) -> f32 {
    let rate = inverse(first[1] * second[2] - first[2] * second[1]);
    let column = (first[2] * second[0] - first[0] * second[2]) * rate;
    let row = (first[0] * second[1] - first[1] * second[0]) * rate;
    let wide = (first[2].abs() + second[2].abs()) * rate.abs();
    let tall = (first[1].abs() + second[1].abs()) * rate.abs();
    let most =
        deepest(depth, evaluate(depth, column, row), depth[1].abs() * wide + depth[2].abs() * tall);
    let (left, top) =
        (first_within(column, most * wide, bounds[2]), first_within(row, most * tall, bounds[3]));
    let rows = count_within(top, fma(most, tall, row), bounds[3]) as usize;
    let mut start = origin + left as usize * pitch + top as usize;
    let mut i = left;
    let mut sum = f32::new(0.0);
    for _ in 0..count_within(left, fma(most, wide, column), bounds[2]) {
        let mut own = evaluate(depth, i, top);
        let mut a = evaluate(first, i, top);
        let mut b = evaluate(second, i, top);
        for step in 0..rows {
            sum =
                fma((own - a.abs()).max(0.0) * (own - b.abs()).max(0.0), packed[start + step], sum);
            own += depth[2];
            a += first[2];
            b += second[2];
        }
        start += pitch;
        i += 1.0;
    }
    sum
}

/// A thread owns `count` voxels above one another, `lanes` apart, and adds these beamlets to them. If all are
/// upright, those voxels share their columns of the detector.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub fn smear(
    packed: &ReadOnly<f32>,
    table: &ReadOnly<Quad>,
    volume: &mut Array<f32>,
    shapes: &Shapes,
    walk: &Walk,
    first_beamlet: usize,
    end_beamlet: usize,
    #[comptime] count: usize,
    #[comptime] is_upright: bool,
) {
    let place = walk.place();
    let lowest = place.band * walk.lanes * count + place.lane;
    if lowest < *shapes.slices {
        let (x, y) = (f32::cast_from(place.inner), f32::cast_from(place.outer));
        let (bottom, rise) = (f32::cast_from(lowest), f32::cast_from(walk.lanes));
        let pitch = *shapes.rows + 1;
        let mut sums = Array::<f32>::new(count);
        #[unroll]
        for n in 0..count {
            sums[n] = 0.0;
        }
        for number in first_beamlet..end_beamlet {
            let base = ENTRIES * number;
            let (depth, starts, slopes) = (table[base], table[base + 1], table[base + 2]);
            let (other_starts, other_slopes, bounds) =
                (table[base + 3], table[base + 4], table[base + 5]);
            let line =
                (starts[3] as usize - *shapes.first_view) * *shapes.columns + bounds[0] as usize;
            let origin = line * pitch + bounds[1] as usize;
            let (is_x, is_z) = (slopes[3] == 0.0, slopes[3] == 2.0);
            let (level, beside) = (select(is_x, x, y), select(is_x, y, x));
            if comptime!(is_upright) {
                let first = starts + Quad::new(level) * slopes - Quad::new(beside) * depth;
                let second = other_starts + Quad::new(level) * other_slopes;
                let (rate, row_rate) = (inverse(first[1]), inverse(second[2]));
                let column = -first[0] * rate;
                let reach = rate.abs()
                    * deepest(depth, fma(column, depth[1], depth[0]), (depth[1] * rate).abs());
                let mut i = first_within(column, reach, bounds[2]);
                let mut start = origin + i as usize * pitch;
                let columns = count_within(i, column + reach, bounds[2]);
                for _ in 0..columns {
                    let own = fma(i, depth[1], depth[0]);
                    let weight =
                        (own - fma(i, first[1], first[0]).abs()).max(0.0) * second[2].abs();
                    let half = own * row_rate.abs();
                    let middle = (bottom * own - fma(i, second[1], second[0])) * row_rate;
                    let mut tops = Array::<usize>::new(count);
                    let mut offsets = Array::<f32>::new(count);
                    #[unroll]
                    for n in 0..count {
                        let row = fma(f32::new(comptime!(n as f32)), rise * own * row_rate, middle);
                        let top = first_within(row, half, bounds[3]);
                        tops[n] = top as usize;
                        offsets[n] = top - row;
                    }
                    let mut down = f32::new(0.0);
                    for tap in 0..(2.0 * half).ceil().min(bounds[3] + 1.0) as usize {
                        #[unroll]
                        for n in 0..count {
                            let share = (half - (offsets[n] + down).abs()).max(0.0);
                            let value = packed[start + (tops[n] + tap).min(*shapes.rows)];
                            sums[n] = fma(weight * share, value, sums[n]);
                        }
                        down += 1.0;
                    }
                    start += pitch;
                    i += 1.0;
                }
            } else {
                #[unroll]
                for n in 0..count {
                    let z = fma(f32::new(comptime!(n as f32)), rise, bottom);
                    let plane = Quad::new(select(is_z, z, level));
                    let first = starts + plane * slopes - Quad::new(beside) * depth;
                    let second =
                        other_starts + plane * other_slopes - Quad::new(select(is_z, y, z)) * depth;
                    sums[n] += gather(packed, origin, pitch, bounds, depth, first, second);
                }
            }
        }
        #[unroll]
        for n in 0..count {
            let z = lowest + n * walk.lanes;
            if z < *shapes.slices {
                let index = (z * *shapes.height + place.outer) * *shapes.width + place.inner;
                let mut before = f32::new(0.0);
                if first_beamlet > 0 {
                    before = volume[index];
                }
                volume[index] = before + sums[n];
            }
        }
    }
}
