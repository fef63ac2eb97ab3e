//! The spreading, turned round into a gather: a thread owns a cell and its opposite, finds the
//! samples near them, and shares each weight among `group` pairs of slices. No atomics are needed,
//! and the order of each sum is fixed.

use cubecl::prelude::*;

use super::{COEFFICIENTS, REACH};
use crate::kernel::{Quad, ReadOnly, unit_index};
use crate::tomography::fourier::kernels::{Plane, swap_halves};

/// Cells this near the origin, along both axes, see so many lines that each gets a whole cube.
pub const CORE: usize = 32;
/// The threads of that cube.
pub const TEAM: usize = 64;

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
    let mut sum = q * f32::new(comptime!(COEFFICIENTS[4]));
    #[unroll]
    for step in 0..4usize {
        sum = (sum + f32::new(comptime!(COEFFICIENTS[3 - step]))) * q;
    }
    sum
}

/// Adds the samples of the upper half plane around `(x, y)`, of every `team`th line.
#[cube]
#[allow(clippy::too_many_arguments)]
fn collect(
    sums: &mut Array<Quad>,
    samples: &Samples,
    starts: &Array<usize>,
    x: f32,
    y: f32,
    sign: f32,
    #[comptime] team: usize,
    #[comptime] group: usize,
) {
    let reach = f32::new(comptime!(REACH as f32));
    let (left, right) = (x - reach, x + reach);
    let near = (y - reach).max(0.0);
    let far = y + reach;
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
            let share = sign * weight(along * step[0] - x) * weight(along * step[1] - y);
            #[unroll]
            for pair in 0..group {
                sums[pair] += samples.values[starts[pair] + row + radius] * Quad::new(share);
            }
        }
        line += team;
    }
}

/// The sums of the cell `(u, v)` and its opposite.
///
/// Near the axis `v = 0`, samples of the lower half plane reach the cell too: they are the
/// opposites of those around `(−u, −v)`. And near the plane's edge, so do those across it, with the
/// sign `wrap` that the slice's half-pixel shift gives them.
#[cube]
#[allow(clippy::too_many_arguments)]
fn sum_cell(
    samples: &Samples,
    plane: &Plane,
    u: i32,
    v: i32,
    first_pair: usize,
    wrap: f32,
    #[comptime] team: usize,
    #[comptime] group: usize,
) -> Array<Quad> {
    let mut sums = Array::<Quad>::new(group);
    let mut starts = Array::<usize>::new(group);
    #[unroll]
    for pair in 0..group {
        sums[pair] = Quad::new(0.0);
        starts[pair] = (first_pair + pair).min(plane.pairs - 1) * samples.lines * samples.radii;
    }
    let side = f32::cast_from(plane.side);
    let reach = f32::new(comptime!(REACH as f32));
    let (mut x, mut y) = (f32::cast_from(u), f32::cast_from(v));
    let is_plain = y >= reach && x.abs().max(y) <= 0.5 * side - reach;
    for image in 0..select(is_plain, 1u32, 4u32) {
        let mut image_x = x;
        let mut image_y = y;
        let mut sign = f32::new(1.0);
        if image % 2 == 1 {
            sign = wrap;
            if x.abs() > y.abs() {
                image_x -= select(x > 0.0, side, -side);
            } else {
                image_y -= select(y > 0.0, side, -side);
            }
        }
        let gap_x = (image_x.abs() - reach).max(0.0);
        let gap_y = (image_y - reach).max(0.0);
        if image_y > -reach && gap_x * gap_x + gap_y * gap_y < 0.25 * side * side {
            collect(&mut sums, samples, &starts, image_x, image_y, sign, team, group);
        }
        if image % 2 == 1 {
            x = -x;
            y = -y;
            #[unroll]
            for pair in 0..group {
                sums[pair] = swap_halves(sums[pair]);
            }
        }
    }
    sums
}

/// A thread owns one cell outside the core.
#[cube(launch_unchecked)]
pub fn gather_cells(
    samples: &Samples,
    plane: &mut Plane,
    wrap: f32,
    core: i32,
    #[comptime] group: usize,
) {
    let cell = plane.cell(group);
    if cell.exists && !(cell.u >= -core && cell.u < core && cell.v < core) {
        let sums = sum_cell(samples, plane, cell.u, cell.v, cell.first_pair, wrap, 1usize, group);
        #[unroll]
        for pair in 0..group {
            plane.put(cell.first_pair + pair, cell.u, cell.v, sums[pair]);
        }
    }
}

/// A cube owns one cell of the core, and each of its threads some of the lines.
#[cube(launch_unchecked)]
pub fn gather_core(
    samples: &Samples,
    plane: &mut Plane,
    wrap: f32,
    core: usize,
    #[comptime] group: usize,
) {
    let u = (CUBE_POS % (2 * core)) as i32 - core as i32;
    let v = (CUBE_POS / (2 * core) % core) as i32;
    let first_pair = CUBE_POS / (2 * core * core) * group;
    let sums = sum_cell(samples, plane, u, v, first_pair, wrap, TEAM, group);

    let member = unit_index();
    let mut partial = SharedMemory::<Quad>::new(comptime!(TEAM * group));
    #[unroll]
    for pair in 0..group {
        partial[member * group + pair] = sums[pair];
    }
    sync_cube();
    if member < group {
        let mut total = Quad::new(0.0);
        for other in 0..TEAM {
            total += partial[other * group + member];
        }
        plane.put(first_pair + member, u, v, total);
    }
}
