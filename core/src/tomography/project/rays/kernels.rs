//! The pair on a GPU, where both directions gather.
//!
//! Each first copies its input so that z, or the detector's row, varies fastest, and neighbouring threads go
//! that way too. On a circle or a helix their reads then lie side by side, at any angle.

use cubecl::prelude::*;

use crate::kernel::{Quad, ReadOnly, is_finite, saturated, thread_index};

/// The quads of a beamlet in its table.
const ENTRIES: usize = 6;
/// The zeros that a packed volume has along each axis: one before its voxels, and two after.
pub const PADDING: usize = 3;
/// The adjoint reads so many rows at once. A packed column ends with as many zeros, less one.
pub const TAPS: usize = 3;
/// After so many planes the rays of a cube wait for each other. What one has read is then still in the cache
/// for its neighbours.
pub const STRETCH: usize = 4;
/// The bytes of a buffer of at most so many values can be counted in 32 bits.
pub const SHORT: usize = 1 << 30;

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
    fn place(&self, thread: usize) -> Place {
        let line = thread / self.lanes;
        Place {
            outer: line / self.inner % self.outer,
            inner: line % self.inner,
            lane: thread % self.lanes,
            band: line / self.inner / self.outer,
        }
    }
}

#[derive(CubeType, CubeLaunch)]
pub struct Shapes {
    pub rows: usize,
    pub columns: usize,
    pub slices: usize,
    pub height: usize,
    pub width: usize,
    /// The first view of this launch, and the first that the scan's buffer holds.
    pub first_view: usize,
    pub held_view: usize,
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
}

#[cube]
fn evaluate(form: Quad, column: f32, row: f32) -> f32 {
    fma(row, form[2], fma(column, form[1], form[0]))
}

/// The length of a ray from one plane to the next.
#[cube]
fn length(first_slope: f32, second_slope: f32) -> f32 {
    (1.0 + first_slope * first_slope + second_slope * second_slope).sqrt()
}

/// An index into a [`SHORT`] buffer. The mask changes nothing, but makes the addresses of the next values free.
#[cube]
fn short(index: usize) -> usize {
    index & comptime!(SHORT - 1)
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
        Ray {
            axis: slopes[3] as u32,
            inverse_depth,
            first_start: evaluate(self.table[base + 1], i, j) * inverse_depth,
            first_slope: evaluate(slopes, i, j) * inverse_depth,
            second_start: evaluate(self.table[base + 3], i, j) * inverse_depth,
            second_slope: evaluate(self.table[base + 4], i, j) * inverse_depth,
        }
    }
}

/// A thread owns a value of the padded volume `(height, width, slices)`.
#[cube(launch_unchecked)]
pub fn pack_volume(volume: &ReadOnly<f32>, packed: &mut Array<f32>, shapes: &Shapes, walk: &Walk) {
    let place = walk.place(thread_index());
    let (z, y, x) = (place.band * walk.lanes + place.lane, place.outer, place.inner);
    let tall = shapes.slices + PADDING;
    if z < tall {
        let mut value = f32::new(0.0);
        // Each wraps round at 0.
        if z - 1 < shapes.slices && y - 1 < shapes.height && x - 1 < shapes.width {
            value = volume[((z - 1) * shapes.height + y - 1) * shapes.width + x - 1];
        }
        packed[(y * walk.inner + x) * tall + z] = select(is_finite(value), value, 0.0);
    }
}

/// The planes, as real numbers, between which a coordinate of a ray stays within `0..end`.
#[cube]
fn crossing(start: f32, slope: f32, end: f32) -> (f32, f32) {
    let rate = inverse(slope);
    let (a, b) = (-start * rate, (end - start) * rate);
    (a.min(b), a.max(b))
}

/// A thread owns `count` pixels of one column, `lanes` apart, and sums their rays through the planes. It has
/// several only if all beamlets are upright, so that those rays meet the same columns of voxels.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub fn integrate(
    packed: &ReadOnly<f32>,
    beamlets: &Beamlets,
    scan: &mut Array<f32>,
    shapes: &Shapes,
    walk: &Walk,
    stretches: usize,
    #[comptime] count: usize,
    #[comptime] is_short: bool,
) {
    let place = walk.place(thread_index());
    let view = shapes.first_view + place.outer;
    let (top, last_row) = (place.band * walk.lanes * count + place.lane, shapes.rows - 1);
    let ray = beamlets.ray(view, top.min(last_row), place.inner);
    let along_x = shapes.slices + PADDING;
    let along_y = (shapes.width + PADDING) * along_x;
    let (is_x, is_z) = (ray.axis == 0, comptime!(count == 1) && ray.axis == 2);
    let planes = select(is_x, shapes.width, select(is_z, shapes.slices, shapes.height));
    let planes = f32::cast_from(select(top <= last_row, planes, 0));
    let stride = select(is_x, along_x, select(is_z, 1usize, along_y));
    let (first_stride, second_stride) =
        (select(is_x, along_y, along_x), select(is_z, along_y, 1usize));
    let first_end = f32::cast_from(select(is_x, shapes.height, shapes.width) + 1);
    let second_end = f32::cast_from(select(is_z, shapes.height, shapes.slices) + 1);
    let first_start = ray.first_start + 1.0;

    let mut starts = Array::<f32>::new(count);
    let mut slopes = Array::<f32>::new(count);
    let mut sums = Array::<f32>::new(count);
    let (mut earliest, mut latest) = (planes, f32::new(-1.0));
    #[unroll]
    for n in 0..count {
        let own = beamlets.ray(view, (top + n * walk.lanes).min(last_row), place.inner);
        starts[n] = own.second_start + 1.0;
        slopes[n] = own.second_slope;
        sums[n] = 0.0;
        let (enters, leaves) = crossing(starts[n], slopes[n], second_end);
        earliest = earliest.min(enters);
        latest = latest.max(leaves);
    }
    let (enters, leaves) = crossing(first_start, ray.first_slope, first_end);
    let begin = enters.max(earliest).clamp(0.0, planes) as usize;
    let end = (leaves.min(latest) + 1.0).clamp(0.0, planes) as usize;
    for part in 0..stretches {
        if STRETCH * part < end && STRETCH * (part + 1) > begin {
            #[unroll]
            for step in 0..STRETCH {
                // The plane after the last holds zeros.
                let plane = (STRETCH * part + step).min(planes as usize);
                let k = f32::cast_from(plane);
                let first = fma(k, ray.first_slope, first_start).max(0.0).min(first_end);
                let i = first as u32;
                let right = first - f32::cast_from(i);
                let column = (plane + 1) * stride + i as usize * first_stride;
                #[unroll]
                for n in 0..count {
                    let second = fma(k, slopes[n], starts[n]).max(0.0).min(second_end);
                    let j = second as u32;
                    let mut near = column + j as usize * second_stride;
                    let mut far = near + first_stride;
                    if comptime!(is_short && count > 1) {
                        near = short(near);
                        far = short(far);
                    }
                    let (upper, lower) = (packed[near], packed[near + second_stride]);
                    let upper = fma(right, packed[far] - upper, upper);
                    let lower = fma(right, packed[far + second_stride] - lower, lower);
                    sums[n] += fma(second - f32::cast_from(j), lower - upper, upper);
                }
            }
        }
        sync_cube();
    }
    #[unroll]
    for n in 0..count {
        let row = top + n * walk.lanes;
        if row <= last_row {
            let line = (view - shapes.held_view) * shapes.rows + row;
            scan[line * shapes.columns + place.inner] =
                sums[n] * length(ray.first_slope, slopes[n]);
        }
    }
}

/// A thread owns a value of the packed views `(views, columns, rows)`, whose columns end with zeros. It has the
/// factors that a ray's weights share.
#[cube(launch_unchecked)]
pub fn pack_views(
    scan: &ReadOnly<f32>,
    beamlets: &Beamlets,
    packed: &mut Array<f32>,
    shapes: &Shapes,
    walk: &Walk,
) {
    let place = walk.place(thread_index());
    let (view, row) = (shapes.first_view + place.outer, place.band * walk.lanes + place.lane);
    let pitch = shapes.rows + TAPS - 1;
    if row < pitch {
        let mut weighted = f32::new(0.0);
        if row < shapes.rows {
            let ray = beamlets.ray(view, row, place.inner);
            let value = scan[(view * shapes.rows + row) * shapes.columns + place.inner];
            weighted = select(is_finite(value), value, 0.0)
                * length(ray.first_slope, ray.second_slope)
                * (ray.inverse_depth * ray.inverse_depth);
        }
        packed[(place.outer * walk.inner + place.inner) * pitch + row] = weighted;
    }
}

/// The greatest depth among the pixels whose rays pass within a voxel of some point. `own` is the depth of the
/// ray through it, and `growth` the share by which that changes over those pixels.
#[cube]
fn deepest(own: f32, growth: f32) -> f32 {
    select(growth < 0.5, saturated(own * fma(2.0, growth, 1.0)), 1.0)
}

/// The first of the pixels `0..=last` that lies past `place`, or else the one after them all.
#[cube]
fn first_past(place: f32, last: f32) -> usize {
    (place + 1.0).max(0.0).min(last + 1.0) as usize
}

/// A beamlet as one voxel sees it. Over the depth, `first` and `second` are how far a pixel's ray passes from it.
#[derive(CubeType)]
struct Footprint {
    /// Where the beamlet begins in the packed views, and the step to its next column.
    origin: usize,
    pitch: usize,
    bounds: Quad,
    depth: Quad,
    first: Quad,
    second: Quad,
}

#[cube]
impl Footprint {
    /// The weighted sum of the pixels.
    fn gather(&self, packed: &ReadOnly<f32>) -> f32 {
        let (depth, first, second) = (self.depth, self.first, self.second);
        let rate = inverse(first[1] * second[2] - first[2] * second[1]);
        let column = (first[2] * second[0] - first[0] * second[2]) * rate;
        let row = (first[0] * second[1] - first[1] * second[0]) * rate;
        let wide = (first[2].abs() + second[2].abs()) * rate.abs();
        let tall = (first[1].abs() + second[1].abs()) * rate.abs();
        let most =
            deepest(evaluate(depth, column, row), depth[1].abs() * wide + depth[2].abs() * tall);
        let left = first_past(column - most * wide, self.bounds[2]);
        let right = first_past(column + most * wide, self.bounds[2]);
        let mut top = first_past(row - most * tall, self.bounds[3]);
        let bottom = first_past(row + most * tall, self.bounds[3]);
        let mut sum = f32::new(0.0);
        while top < bottom {
            let (i, j) = (f32::cast_from(left), f32::cast_from(top));
            let (mut own, mut a, mut b) =
                (evaluate(depth, i, j), evaluate(first, i, j), evaluate(second, i, j));
            let mut sums = Array::<f32>::new(TAPS);
            #[unroll]
            for tap in 0..TAPS {
                sums[tap] = 0.0;
            }
            let mut start = self.origin + left * self.pitch + top;
            let end = self.origin + right * self.pitch;
            while start < end {
                #[unroll]
                for tap in 0..TAPS {
                    let down = f32::new(comptime!(tap as f32));
                    let own = own + down * depth[2];
                    let weight = saturated(own - (a + down * first[2]).abs())
                        * saturated(own - (b + down * second[2]).abs());
                    sums[tap] = fma(weight, packed[short(start) + tap], sums[tap]);
                }
                own += depth[1];
                a += first[1];
                b += second[1];
                start += self.pitch;
            }
            #[unroll]
            for tap in 0..TAPS {
                sum += select(top + tap < bottom, sums[tap], 0.0);
            }
            top += TAPS;
        }
        sum
    }

    /// For an upright beamlet, adds to the sums of this voxel and of those above it, which are `rise` apart.
    /// They share their columns of the detector.
    fn gather_above(
        &self,
        packed: &ReadOnly<f32>,
        rise: f32,
        sums: &mut Array<f32>,
        #[comptime] count: usize,
    ) {
        let (depth, first, second) = (self.depth, self.first, self.second);
        let (rate, row_rate) = (inverse(first[1]), inverse(second[2]));
        let column = -first[0] * rate;
        let reach = rate.abs() * deepest(fma(column, depth[1], depth[0]), (depth[1] * rate).abs());
        let mut index = first_past(column - reach, self.bounds[2]);
        let end = first_past(column + reach, self.bounds[2]);
        while index < end {
            let i = f32::cast_from(index);
            let own = fma(i, depth[1], depth[0]);
            let weight = saturated(own - fma(i, first[1], first[0]).abs());
            // The rows within `half` of a voxel's own count. A window of `taps` holds them, and stays on the detector.
            let (slope, half) = (second[2].abs(), own * row_rate.abs());
            let taps = (2.0 * half).ceil().min(self.bounds[3] + 1.0).max(2.0);
            let last = (self.bounds[3] + 1.0 - taps).max(0.0);
            let edge = 1.0 - half - fma(i, second[1], second[0]) * row_rate;
            let start = self.origin + index * self.pitch;
            let window =
                Window { start, edge, step: rise * own * row_rate, last, own, slope, weight };
            // A loop would cost as much as these few taps.
            if taps == 2.0 {
                window.add(packed, 0usize, sums, count, 2usize);
            } else if taps == 3.0 {
                window.add(packed, 0usize, sums, count, 3usize);
            } else {
                let mut tap = 0usize;
                while tap < taps as usize {
                    window.add(packed, tap, sums, count, 2usize);
                    tap += 2;
                }
            }
            index += 1;
        }
    }
}

/// The rows of one column of the detector that some voxels above one another take.
#[derive(CubeType)]
struct Window {
    /// Where that column begins in the packed views.
    start: usize,
    /// The first row of the lowest voxel before it is rounded down, its step to the next voxel, and its limit.
    edge: f32,
    step: f32,
    last: f32,
    /// The depth, and how much further from a voxel each row's ray passes.
    own: f32,
    slope: f32,
    weight: f32,
}

#[cube]
impl Window {
    /// Adds so many rows, from the window's row `first` on.
    fn add(
        &self,
        packed: &ReadOnly<f32>,
        first: usize,
        sums: &mut Array<f32>,
        #[comptime] count: usize,
        #[comptime] taps: usize,
    ) {
        #[unroll]
        for n in 0..count {
            let row = fma(f32::new(comptime!(n as f32)), self.step, self.edge);
            let top = row.max(0.0).min(self.last) as usize + first;
            let (place, below) = (short(self.start + top), f32::cast_from(top) - row);
            let mut sum = f32::new(-0.0);
            #[unroll]
            for tap in 0..taps {
                let offset = f32::new(comptime!(tap as f32 + 1.0)) * self.slope - self.own;
                let share = saturated(self.own - fma(below, self.slope, offset).abs());
                sum = fma(share, packed[place + tap], sum);
            }
            sums[n] = fma(self.weight, sum, sums[n]);
        }
    }
}

/// A thread owns `count` voxels above one another, `lanes` apart, and adds these beamlets to them.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
pub fn smear(
    packed: &ReadOnly<f32>,
    table: &ReadOnly<Quad>,
    volume: &mut Array<f32>,
    shapes: &Shapes,
    walk: &Walk,
    first_thread: usize,
    first_beamlet: usize,
    end_beamlet: usize,
    #[comptime] count: usize,
    #[comptime] is_upright: bool,
) {
    let place = walk.place(first_thread + thread_index());
    let lowest = place.band * walk.lanes * count + place.lane;
    let (x, y) = (f32::cast_from(place.inner), f32::cast_from(place.outer));
    let (z, rise) = (f32::cast_from(lowest), f32::cast_from(walk.lanes));
    let pitch = shapes.rows + TAPS - 1;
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
        let line = (starts[3] as usize - shapes.first_view) * shapes.columns + bounds[0] as usize;
        let origin = line * pitch + bounds[1] as usize;
        let (is_x, is_z) = (slopes[3] == 0.0, comptime!(!is_upright) && slopes[3] == 2.0);
        let plane = Quad::new(select(is_z, z, select(is_x, x, y)));
        let first = starts + plane * slopes - Quad::new(select(is_x, y, x)) * depth;
        let second = other_starts + plane * other_slopes - Quad::new(select(is_z, y, z)) * depth;
        if comptime!(is_upright) {
            let footprint = Footprint { origin, pitch, bounds, depth, first, second };
            footprint.gather_above(packed, rise, &mut sums, count);
        } else {
            let along = Quad::new(select(is_z, rise, 0.0));
            let first_step = along * slopes;
            let second_step = along * other_slopes + (along - Quad::new(rise)) * depth;
            #[unroll]
            for n in 0..count {
                let above = Quad::new(f32::new(comptime!(n as f32)));
                let (first, second) = (first + above * first_step, second + above * second_step);
                let footprint = Footprint { origin, pitch, bounds, depth, first, second };
                sums[n] += footprint.gather(packed);
            }
        }
    }
    #[unroll]
    for n in 0..count {
        let z = lowest + n * walk.lanes;
        if z < shapes.slices {
            let index = (z * shapes.height + place.outer) * shapes.width + place.inner;
            let mut before = f32::new(0.0);
            if first_beamlet > 0 {
                before = volume[index];
            }
            volume[index] = before + sums[n];
        }
    }
}
