//! The spreading, turned round into a gather: a thread owns a patch of cells and their opposites, and
//! finds the samples near them. It shares each sample among its cells, and each weight among `group` pairs
//! of slices. No atomics are needed, and the order of each sum is fixed.

use cubecl::prelude::*;

use super::{COEFFICIENTS, REACH};
use crate::kernel::{Quad, ReadOnly, unit_index};
use crate::tomography::analytic::fourier::kernels::{Patch, Plane, swap_halves};

/// Cells this near the origin, along both axes, see so many lines that each patch gets a whole cube.
pub const CORE: usize = 64;
/// The threads of that cube.
pub const TEAM: usize = 64;
/// With more cells, the sums take too many registers.
pub const PATCH: Patch = (1, 2);

/// The polar spectra and the tables to search them by.
#[derive(CubeType, CubeLaunch)]
pub struct Samples {
    /// `(pairs, lines, radii)` of a sample and its opposite, the lines by rising direction.
    pub values: ReadOnly<Quad>,
    /// For each line, the cells from one sample to the next along x and y, and their reciprocals.
    pub steps: ReadOnly<Quad>,
    /// For each of `bins + 2` even steps of [`pseudo_angle`], the first line at or past it.
    pub first_lines: ReadOnly<u32>,
    pub bins: f32,
    pub lines: usize,
    pub radii: usize,
}

/// Rises with the direction from 0 to 1 over the half turn `y ≥ 0`. Unlike an arc tangent, it is
/// accurate on every device.
#[cube]
pub fn pseudo_angle(x: f32, y: f32) -> f32 {
    (0.5 - 0.5 * x / (x.abs() + y)).clamp(0.0, 1.0)
}

#[cube]
pub fn weight(distance: f32) -> f32 {
    let q = 1.0 - distance * distance * f32::new(comptime!(1.0 / (REACH * REACH) as f32));
    let q = q.max(0.0);
    let mut sum = q * f32::new(comptime!(COEFFICIENTS[4]));
    #[unroll]
    for step in 0..4usize {
        sum = (sum + f32::new(comptime!(COEFFICIENTS[3 - step]))) * q;
    }
    sum
}

/// The middle of a patch, or of one of its images.
#[derive(CubeType)]
struct Image {
    x: f32,
    y: f32,
    /// Negative where its cells are in reverse order.
    turn: f32,
    /// The factor of its samples.
    sign: f32,
}

/// From a patch's middle to its cell `index` of `len`.
const fn offset(index: usize, len: usize) -> f32 {
    index as f32 - (len as f32 - 1.0) / 2.0
}

/// From that middle to the farthest sample that counts.
const fn reach(len: usize) -> f32 {
    REACH as f32 - offset(0, len)
}

/// Adds the samples of the upper half plane around an image, of every `team`th line.
#[cube]
fn collect(
    sums: &mut Array<Quad>,
    samples: &Samples,
    starts: &Array<usize>,
    image: &Image,
    #[comptime] team: usize,
    #[comptime] patch: Patch,
    #[comptime] group: usize,
) {
    let wide = f32::new(comptime!(reach(patch.0)));
    let high = f32::new(comptime!(reach(patch.1)));
    let (left, right) = (image.x - wide, image.x + wide);
    let near = (image.y - high).max(0.0);
    let far = image.y + high;
    // The corners of the kernel's square bound the directions that cross it.
    let low = pseudo_angle(right, select(right > 0.0, near, far));
    let high = pseudo_angle(left, select(left < 0.0, near, far));
    let mut line = samples.first_lines[usize::cast_from(low * samples.bins)] as usize;
    let end = samples.first_lines[usize::cast_from(high * samples.bins) + 1] as usize;
    line += unit_index() % team;

    let radii = f32::cast_from(samples.radii);
    while line < end {
        let step = samples.steps[line];
        let (a, b) = (left * step[2], right * step[2]);
        let enters = a.min(b).max(near * step[3]).min(radii);
        let leaves = (a.max(b).min(far * step[3]) + 1.0).clamp(0.0, radii);
        let row = line * samples.radii;
        for radius in usize::cast_from(enters.ceil())..usize::cast_from(leaves) {
            let along = f32::cast_from(radius);
            let mut across = Sequence::<f32>::new();
            #[unroll]
            for column in 0..comptime!(patch.0) {
                let x = image.x + image.turn * f32::new(comptime!(offset(column, patch.0)));
                across.push(image.sign * weight(along * step[0] - x));
            }
            let mut values = Sequence::<Quad>::new();
            #[unroll]
            for pair in 0..group {
                values.push(samples.values[starts[pair] + row + radius]);
            }
            #[unroll]
            for down in 0..comptime!(patch.1) {
                let y = image.y + image.turn * f32::new(comptime!(offset(down, patch.1)));
                let share = weight(along * step[1] - y);
                #[unroll]
                for column in 0..comptime!(patch.0) {
                    #[unroll]
                    for pair in 0..group {
                        let sum = comptime!((down * patch.0 + column) * group + pair);
                        sums[sum] += values[pair] * Quad::new(share * across[column]);
                    }
                }
            }
        }
        line += team;
    }
}

/// The sums of the patch from `(u, v)` on and of its opposite, as `(rows, columns, pairs)`.
///
/// Near the axis `v = 0`, samples of the lower half plane reach the cell too: they are the
/// opposites of those around `(−u, −v)`. And near the plane's edge, so do those across it, with the
/// sign `wrap` that the slice's half-pixel shift gives them.
#[cube]
#[allow(clippy::too_many_arguments)]
fn sum_patch(
    samples: &Samples,
    plane: &Plane,
    u: i32,
    v: i32,
    first_pair: usize,
    wrap: f32,
    #[comptime] team: usize,
    #[comptime] patch: Patch,
    #[comptime] group: usize,
) -> Array<Quad> {
    let count = comptime!(patch.0 * patch.1 * group);
    let mut sums = Array::<Quad>::new(count);
    let mut starts = Array::<usize>::new(group);
    #[unroll]
    for sum in 0..count {
        sums[sum] = Quad::new(0.0);
    }
    #[unroll]
    for pair in 0..group {
        starts[pair] = (first_pair + pair).min(plane.pairs - 1) * samples.lines * samples.radii;
    }
    let side = f32::cast_from(plane.side);
    let wide = f32::new(comptime!(reach(patch.0)));
    let high = f32::new(comptime!(reach(patch.1)));
    let x = f32::cast_from(u) - f32::new(comptime!(offset(0, patch.0)));
    let y = f32::cast_from(v) - f32::new(comptime!(offset(0, patch.1)));
    let is_plain = y >= high && (x.abs() + wide).max(y + high) <= 0.5 * side;
    for number in 0..select(is_plain, 1u32, 4u32) {
        let turn = select(number < 2, f32::new(1.0), f32::new(-1.0));
        let is_wrapped = number % 2 == 1;
        let is_sideways = x.abs() > y.abs();
        let image = Image {
            x: turn * (x - select(is_wrapped && is_sideways, select(x > 0.0, side, -side), 0.0)),
            y: turn * (y - select(is_wrapped && !is_sideways, side, 0.0)),
            turn,
            sign: select(is_wrapped, wrap, 1.0),
        };
        let gap_x = (image.x.abs() - wide).max(0.0);
        let gap_y = (image.y - high).max(0.0);
        if image.y > -high && gap_x * gap_x + gap_y * gap_y < 0.25 * side * side {
            collect(&mut sums, samples, &starts, &image, team, patch, group);
        }
        if is_wrapped {
            #[unroll]
            for sum in 0..count {
                sums[sum] = swap_halves(sums[sum]);
            }
        }
    }
    sums
}

/// A thread owns one patch outside the core.
#[cube(launch_unchecked)]
pub fn gather_cells(
    samples: &Samples,
    plane: &mut Plane,
    wrap: f32,
    core: i32,
    #[comptime] patch: Patch,
    #[comptime] group: usize,
) {
    let cell = plane.cell(patch, group);
    if cell.exists && !(cell.u >= -core && cell.u < core && cell.v < core) {
        let sums =
            sum_patch(samples, plane, cell.u, cell.v, cell.first_pair, wrap, 1usize, patch, group);
        #[unroll]
        for sum in 0..comptime!(patch.0 * patch.1 * group) {
            let u = cell.u + comptime!((sum / group % patch.0) as i32);
            let v = cell.v + comptime!((sum / group / patch.0) as i32);
            plane.put(cell.first_pair + comptime!(sum % group), u, v, sums[sum]);
        }
    }
}

/// A cube owns one patch of the core, and each of its threads some of the lines.
#[cube(launch_unchecked)]
pub fn gather_core(
    samples: &Samples,
    plane: &mut Plane,
    wrap: f32,
    core: usize,
    #[comptime] patch: Patch,
    #[comptime] group: usize,
) {
    let wide = comptime!(patch.0);
    let high = comptime!(patch.1);
    let (across, down) = (2 * core / wide, core / high);
    let u = (CUBE_POS % across * wide) as i32 - core as i32;
    let v = (CUBE_POS / across % down * high) as i32;
    let first_pair = CUBE_POS / (across * down) * group;
    let sums = sum_patch(samples, plane, u, v, first_pair, wrap, TEAM, patch, group);

    let member = unit_index();
    let count = comptime!(wide * high * group);
    let mut partial = SharedMemory::<Quad>::new(comptime!(TEAM * count));
    #[unroll]
    for sum in 0..count {
        partial[comptime!(sum * TEAM) + member] = sums[sum];
    }
    sync_cube();
    if member < count {
        // Each begins elsewhere, so as to use other banks. That depends on its cell alone.
        let cell = member / group;
        let mut total = Quad::new(0.0);
        for other in 0..TEAM {
            total += partial[member * TEAM + (other + cell) % TEAM];
        }
        let (u, v) = (u + (cell % wide) as i32, v + (cell / wide) as i32);
        plane.put(first_pair + member % group, u, v, total);
    }
}
