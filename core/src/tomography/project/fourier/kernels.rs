//! From the Fourier planes of pairs of slices to their projections.

use cubecl::prelude::*;

use crate::fft::engine::Store;
use crate::kernel::{Complex, ReadOnly, complex, multiply, scale, unit_index};
use crate::tomography::analytic::fourier::gridding::REACH;
use crate::tomography::analytic::fourier::gridding::kernels::weight;

/// A cube owns so many radii of so many neighbouring lines, which read a compact patch of cells.
pub const TILE: (usize, usize) = (8, 16);

/// Stores the columns of the planes `(pairs, side, side)`, with the phases that put the axis at the origin.
#[derive(CubeType, CubeLaunch)]
pub struct Centred {
    pub values: Array<Complex>,
    /// For each index along an axis.
    pub shifts: ReadOnly<Complex>,
    pub side: usize,
}

#[cube]
impl Store for Centred {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex) {
        let column = line % this.side;
        let shift = multiply(this.shifts[column], this.shifts[index]);
        this.values[(line - column + index) * this.side + column] = multiply(value, shift);
    }
}

#[derive(CubeType, CubeLaunch)]
pub struct Lines {
    /// For each line by rising direction, the cells from one bin of its projection to the next.
    pub steps: ReadOnly<Complex>,
    /// The number of that projection.
    pub projections: ReadOnly<u32>,
    /// The factor of each bin.
    pub radial: ReadOnly<Complex>,
    pub count: usize,
    pub kept: usize,
}

/// A cell's index along one axis. The plane has those from `-side/2` to below `side/2`.
#[cube]
fn place(cell: i32, side: i32) -> usize {
    select(cell < 0, cell + side, cell) as usize
}

/// Beyond them, it repeats with the sign `wrap` that the slice's half-pixel shift gives it.
#[cube]
fn sign(cell: i32, side: i32, wrap: f32) -> f32 {
    select(2 * cell < -side || 2 * cell >= side, wrap, 1.0)
}

/// A thread owns a sample and its opposite, of `group` pairs. It writes `(pairs, angles, kept)`.
#[cube(launch_unchecked)]
pub fn gather_samples(
    planes: &ReadOnly<Complex>,
    lines: &Lines,
    spectra: &mut Array<Complex>,
    side: usize,
    pairs: usize,
    wrap: f32,
    #[comptime] group: usize,
) {
    let radii = lines.kept / 2;
    let tiles_across = (radii + comptime!(TILE.0 - 1)) / comptime!(TILE.0);
    let tiles_down = (lines.count + comptime!(TILE.1 - 1)) / comptime!(TILE.1);
    let radius = CUBE_POS % tiles_across * comptime!(TILE.0) + unit_index() % comptime!(TILE.0);
    let line =
        CUBE_POS / tiles_across % tiles_down * comptime!(TILE.1) + unit_index() / comptime!(TILE.0);
    let first_pair = CUBE_POS / tiles_across / tiles_down * group;
    if radius < radii && line < lines.count && first_pair < pairs {
        let along = f32::cast_from(radius);
        let step = lines.steps[line];
        let left = i32::cast_from((along * step[0]).floor()) - comptime!(REACH as i32 - 1);
        let top = i32::cast_from((along * step[1]).floor()) - comptime!(REACH as i32 - 1);
        let period = side as i32;
        let mut sums = Array::<Complex>::new(comptime!(2 * group));
        #[unroll]
        for number in 0..comptime!(2 * group) {
            sums[number] = complex(0.0, 0.0);
        }
        for down in 0..comptime!(2 * REACH as i32) {
            let v = top + down;
            let of_row = weight(along * step[1] - f32::cast_from(v));
            #[unroll]
            for across in 0..comptime!(2 * REACH as i32) {
                let u = left + across;
                let share = of_row * weight(along * step[0] - f32::cast_from(u));
                let own = place(v, period) * side + place(u, period);
                let own_share = share * sign(u, period, wrap) * sign(v, period, wrap);
                let opposite = place(-v, period) * side + place(-u, period);
                let opposite_share = share * sign(-u, period, wrap) * sign(-v, period, wrap);
                #[unroll]
                for pair in 0..group {
                    let start = (first_pair + pair).min(pairs - 1) * side * side;
                    sums[2 * pair] += scale(planes[start + own], own_share);
                    sums[2 * pair + 1] += scale(planes[start + opposite], opposite_share);
                }
            }
        }
        // The origin is its own opposite, so its thread clears Nyquist's bin instead.
        let mirrored = select(radius == 0, radii, lines.kept - radius);
        #[unroll]
        for pair in 0..group {
            if first_pair + pair < pairs {
                let start = ((first_pair + pair) * lines.count + lines.projections[line] as usize)
                    * lines.kept;
                spectra[start + radius] = multiply(sums[2 * pair], lines.radial[radius]);
                spectra[start + mirrored] = multiply(sums[2 * pair + 1], lines.radial[mirrored]);
            }
        }
    }
}

/// Parts lines `(pairs, angles)`, which start at the axis and wrap round, into `(angles, rows, columns)`.
#[derive(CubeType, CubeLaunch)]
pub struct Detector {
    pub values: Array<f32>,
    pub angles: usize,
    pub rows: usize,
    pub first_row: usize,
    pub columns: usize,
    pub axis: usize,
    pub kept: usize,
}

#[cube]
impl Store for Detector {
    fn store(this: &mut Self, line: usize, index: usize, value: Complex) {
        let row = this.first_row + line / this.angles * 2;
        let ahead = this.axis + index;
        let column = select(ahead < this.kept, ahead, ahead - this.kept);
        if column < this.columns {
            let position = (line % this.angles * this.rows + row) * this.columns + column;
            this.values[position] = value[0];
            if row + 1 < this.rows {
                this.values[position + this.columns] = value[1];
            }
        }
    }
}
