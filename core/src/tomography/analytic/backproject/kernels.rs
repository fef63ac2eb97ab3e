//! Adds a batch of filtered views `(angles, rows, columns)` to slices `(slices, height, width)`.
//!
//! A cube owns 16 × 16 columns of `depth` voxels, and a thread one such column, in its registers. For
//! each view the cube copies the patch of the detector that it projects to into shared memory. Reading
//! that bounds the speed, so voxels above one another share the rows that they read. Cubes
//! lie on a grid from slice 0, and each sum goes through the views in their order, so a voxel has the
//! same bits in whatever slab and batches it is made.

use cubecl::prelude::*;

use crate::kernel::{Complex, Quad, ReadOnly, complex, quad, saturated, unit_index};
use crate::tomography::geometry::MAX_MAGNIFICATION;

/// The side of a cube's tile.
pub const TILE: usize = 16;
/// A warp has 8 × 4 threads, which see about ten columns of three rows. This pitch gives those
/// different banks.
const PATCH_COLUMNS: usize = 43;
/// Rounding moves a voxel's place on the detector by less than this.
const MARGIN: f32 = 0.25;
/// A row in a patch is a fixed-point number with as many bits of fraction as a float has.
const FRACTION_BITS: u32 = 23;
const ONE_ROW: u32 = 1 << FRACTION_BITS;
const WARPS: usize = TILE * TILE / 32;

/// The most views of a launch.
pub const fn batch(depth: usize) -> usize {
    if depth > 16 { 120 } else { 64 }
}

/// The rows that a thread copies at once. Few patches need a second piece.
const fn run(depth: usize) -> usize {
    if depth > 16 { 7 } else { 5 }
}

/// Whole runs. Two patches and the places of all fit in 16 KiB or, for the deepest columns, in 32.
const fn patch_rows(depth: usize) -> usize {
    run(depth) * if depth > 16 { 12 } else { 8 }
}

/// The deepest column for so much shared memory.
pub fn deepest(shared_bytes: usize) -> usize {
    if shared_bytes >= 32 << 10 { 32 } else { 16 }
}

/// Some rows of some views. Beyond them, their edges are repeated.
#[derive(CubeType, CubeLaunch)]
pub struct Views {
    pub values: ReadOnly<f32>,
    /// The cosine and the sine of each angle of the scan.
    pub directions: ReadOnly<Complex>,
    pub first_angle: usize,
    pub angles: usize,
    pub first_row: i32,
    pub rows: i32,
    pub columns: i32,
}

#[derive(CubeType, CubeLaunch)]
pub struct Beam {
    /// Among the columns of the views.
    pub center: f32,
    pub center_row: f32,
    pub divergence: f32,
    pub sine: f32,
    pub cosine: f32,
}

#[derive(CubeType, CubeLaunch)]
pub struct Voxels {
    /// The x and the y of each slice's first.
    pub left: f32,
    pub top: f32,
    pub width: usize,
    pub height: usize,
    pub first_slice: usize,
    pub slices: usize,
    /// `width · height` once more. Else the compiler keeps each voxel's address from its load to its store.
    pub pixels: usize,
    /// The kernel's own, where the compiler is not to know it.
    pub depth: usize,
    /// Zero if the slices hold nothing yet.
    pub continues: u32,
}

#[cube]
impl Views {
    fn at(&self, view: usize, row: i32, column: i32) -> f32 {
        let line =
            view * self.rows as usize + (row - self.first_row).clamp(0, self.rows - 1) as usize;
        self.values[line * self.columns as usize + column.clamp(0, self.columns - 1) as usize]
    }

    /// A thread's run of a patch, from this row and column.
    fn fetch(
        &self,
        samples: &mut Array<f32>,
        view: usize,
        span: Span,
        row: usize,
        column: usize,
        #[comptime] depth: usize,
    ) {
        let column = (span[0] + column as i32).clamp(0, self.columns - 1);
        let first = view * (self.rows * self.columns) as usize + column as usize;
        let top = span[2] + row as i32 - self.first_row;
        let start = top.clamp(comptime!(-(run(depth) as i32)), self.rows) * self.columns;
        let last = (self.rows - 1) * self.columns;
        #[unroll]
        for step in 0..comptime!(run(depth)) {
            let offset = (start + comptime!(step as i32) * self.columns).min(last).max(0);
            samples[step] = self.values[first + offset as usize];
        }
    }
}

/// Where a view's patch lies on the detector: its first column and their count, and the same of its rows. It has no
/// rows if it is too large.
type Span = Vector<i32, Const<4>>;

/// Stores what [`Views::fetch`] gave, from a place in the patches down.
#[cube]
fn store_samples(
    patches: &mut SharedMemory<f32>,
    place: usize,
    samples: &Array<f32>,
    #[comptime] depth: usize,
) {
    #[unroll]
    for step in 0..comptime!(run(depth)) {
        patches[foldable(place) + comptime!(step * PATCH_COLUMNS)] = samples[step];
    }
}

/// A place in the patches. The mask changes nothing, but lets the compiler fold offsets into addresses.
#[cube]
fn foldable(place: usize) -> usize {
    place & 0xffff
}

/// The line in a patch that a column of voxels projects to.
#[derive(CubeType)]
struct Line {
    /// The place of the column to its left in the patch's first row.
    start: usize,
    /// The weight of that column, and the next one's over it.
    weight: f32,
    ratio: f32,
    /// The first voxel's row, and the step to the next one's.
    row: f32,
    slope: f32,
}

#[cube]
impl Line {
    /// Adds to the sums in groups of `count`, which must drift from a slope of one by at most a row. Then a group
    /// needs two rows more than it has voxels, and each voxel lies within one of its own row.
    fn add(
        &self,
        patches: &SharedMemory<f32>,
        sums: &mut Array<f32>,
        #[comptime] depth: usize,
        #[comptime] count: usize,
    ) {
        let count = comptime!(count.min(depth));
        let drift = self.slope - 1.0;
        let least = (f32::new(comptime!(count as f32 - 1.0)) * drift).min(0.0);
        let unit = f32::new(comptime!(ONE_ROW as f32));
        let first = ((self.row + least) * unit) as u32;
        let step = (self.slope * f32::new(comptime!(count as f32 * ONE_ROW as f32))) as u32;
        #[unroll]
        for group in 0..comptime!(depth / count) {
            let top = first + comptime!(group as u32) * step;
            let index = foldable((top >> FRACTION_BITS) as usize * PATCH_COLUMNS + self.start);
            // Under the exponent of 1, the fraction's bits make a float from 1 to 2.
            let fraction = (top & comptime!(ONE_ROW - 1)) | comptime!(1f32.to_bits());
            let past = f32::reinterpret(fraction) - (2.0 + least);
            let mut values = Array::<f32>::new(comptime!(count + 2));
            #[unroll]
            for n in 0..comptime!(count + 2) {
                let place = index + comptime!(n * PATCH_COLUMNS);
                values[n] = fma(self.ratio, patches[place + 1], patches[place]);
            }
            #[unroll]
            for n in 0..count {
                let own = values[comptime!(n + 1)];
                let up = saturated(fma(f32::new(comptime!(-(n as f32))), drift, -past));
                let down = saturated(fma(f32::new(comptime!(n as f32)), drift, past));
                let value = fma(-up, own - values[n], own);
                let value = fma(down, values[comptime!(n + 2)] - own, value);
                let z = comptime!(group * count + n);
                sums[z] = fma(self.weight, value, sums[z]);
            }
        }
    }
}

#[cube]
impl Beam {
    fn magnification(&self, s: f32) -> f32 {
        1.0 / (1.0 + s * self.divergence).max(f32::new(comptime!(1.0 / MAX_MAGNIFICATION)))
    }
}

/// The first and the count of the samples that `origin + m·(middle ± reach)` lies between, for any `m` from `near` to
/// `far`, and of so many `more` to either side.
#[cube]
fn extent(origin: f32, middle: f32, reach: f32, near: f32, far: f32, more: f32) -> (i32, i32) {
    let (low, high) = (middle - reach, middle + reach);
    let first = (origin + (near * low).min(far * low) - MARGIN - more).floor() as i32;
    (first, (origin + (near * high).max(far * high) + MARGIN + more).floor() as i32 + 2 - first)
}

#[cube(launch_unchecked, fast_math = FastMath::all())]
pub fn back_project(
    views: &Views,
    beam: &Beam,
    voxels: &Voxels,
    volume: &mut Array<f32>,
    #[comptime] depth: usize,
) {
    let mut spans = SharedMemory::<Span>::new(comptime!(batch(depth)));
    // Each view's direction, and where the central ray meets its patch.
    let mut poses = SharedMemory::<Quad>::new(comptime!(batch(depth)));
    let most_rows = comptime!(patch_rows(depth));
    // One is written while slower threads still read the other.
    let mut patches = SharedMemory::<f32>::new(comptime!(2 * most_rows * PATCH_COLUMNS));
    let unit = unit_index();
    let (across, down) = (voxels.width.div_ceil(TILE), voxels.height.div_ceil(TILE));
    let (tile_column, tile_row) = (CUBE_POS % across * TILE, CUBE_POS / across % down * TILE);
    let first_slice = (voxels.first_slice / depth + CUBE_POS / (across * down)) * depth;
    let height = (f32::cast_from(first_slice) - beam.center_row) * beam.cosine;
    let steps = f32::new(comptime!(depth as f32 - 1.0));

    if unit < views.angles {
        let direction = views.directions[views.first_angle + unit];
        let half = f32::new(comptime!((TILE as f32 - 1.0) / 2.0));
        let x = voxels.left + f32::cast_from(tile_column) + half;
        let y = voxels.top - f32::cast_from(tile_row) - half;
        let s = y * direction[0] - x * direction[1];
        let reach = half * (direction[0].abs() + direction[1].abs());
        let (near, far) = (beam.magnification(s - reach), beam.magnification(s + reach));
        let t = x * direction[0] + y * direction[1];
        let (left, columns) = extent(beam.center, t, reach, near, far, 0.0);
        let rise = 0.5 * steps * beam.cosine;
        let middle = height + rise + s * beam.sine;
        let spread = rise + reach * beam.sine.abs();
        let (top, rows) = extent(beam.center_row, middle, spread, near, far, 1.0);
        let fits =
            columns <= comptime!(PATCH_COLUMNS as i32) && rows <= comptime!(most_rows as i32);
        let mut span = Span::new(left);
        span[1] = columns;
        span[2] = top;
        span[3] = select(fits, rows, 0);
        spans[unit] = span;
        poses[unit] =
            quad(direction, complex(beam.center - left as f32, beam.center_row - top as f32));
    }

    let column = tile_column + unit % 4 + unit / 16 % 4 * 4;
    let row = tile_row + unit / 4 % 4 + unit / 64 * 4;
    let x = voxels.left + f32::cast_from(column);
    let y = voxels.top - f32::cast_from(row);
    let pixels = voxels.width * voxels.height;
    let pixel = row * voxels.width + column;
    let slices = select(column < voxels.width && row < voxels.height, voxels.slices, 0);
    // It wraps round for the voxels above the first slice, which are then past the last.
    let first = first_slice - voxels.first_slice;
    let mut sums = Array::<f32>::new(depth);
    #[unroll]
    for z in 0..depth {
        sums[z] = 0.0;
        if voxels.continues != 0 && first + z < slices {
            sums[z] = volume[(first + z) * pixels + pixel];
        }
    }

    sync_cube();
    // A warp copies a band of rows.
    let (own_row, own_column) = (unit / 32 * comptime!(run(depth)), unit % 32);
    let piece_rows = comptime!(WARPS * run(depth));
    let mut samples = Array::<f32>::new(comptime!(run(depth)));
    let mut span = spans[0];
    views.fetch(&mut samples, 0usize, span, own_row, own_column, depth);
    for view in 0..views.angles {
        let (pose, left, top, fits) = (poses[view], span[0], span[2], span[3] > 0);
        let patch = view % 2 * comptime!(most_rows * PATCH_COLUMNS);
        // All of the first piece is copied, which is quicker than to test what is needed.
        store_samples(&mut patches, patch + own_row * PATCH_COLUMNS + own_column, &samples, depth);
        if span[3] as usize > piece_rows || span[1] > 32 {
            for piece in 1..4usize {
                let (row, column) = (own_row + piece / 2 * piece_rows, own_column + piece % 2 * 32);
                if row < span[3] as usize && column < span[1] as usize {
                    views.fetch(&mut samples, view, span, row, column, depth);
                    store_samples(
                        &mut patches,
                        patch + row * PATCH_COLUMNS + column,
                        &samples,
                        depth,
                    );
                }
            }
        }
        // The next view's samples arrive while this one is summed.
        let next = (view + 1).min(views.angles - 1);
        span = spans[next];
        views.fetch(&mut samples, next, span, own_row, own_column, depth);

        let s = y * pose[0] - x * pose[1];
        let m = beam.magnification(s);
        let u = fma(m, x * pose[0] + y * pose[1], pose[2]);
        let v = fma(m, height + s * beam.sine, pose[3]);
        let (slope, whole) = (m * beam.cosine, u.floor());
        let right = (u - whole).min(0.99999);
        let (weight, ratio) = (m * m * (1.0 - right), right / (1.0 - right));
        let drift = (slope - 1.0).abs();
        sync_cube();

        if fits && drift <= 1.0 {
            // The clamps change nothing, but hold each access within the patch whatever the rounding.
            let start = (whole as i32).clamp(0, comptime!(PATCH_COLUMNS as i32 - 2)) as usize;
            let row = v.min(f32::new(comptime!(most_rows as f32 - 2.01)) - steps * slope).max(1.0);
            let line = Line { start: patch + start, weight, ratio, row, slope };
            if drift < 0.142 {
                line.add(&patches, &mut sums, depth, 8usize);
            } else if drift < 0.333 {
                line.add(&patches, &mut sums, depth, 4usize);
            } else {
                line.add(&patches, &mut sums, depth, 2usize);
            }
        } else {
            // Near the source of a wide cone. Unrolled, this loop would take the other's registers, so the
            // sums pass through the first in turn.
            let start = left + whole as i32;
            for z in 0..voxels.depth {
                let place = fma(f32::cast_from(z), slope, v);
                let fraction = place - place.floor();
                let above = top + place.floor() as i32;
                let (first, second) =
                    (views.at(view, above, start), views.at(view, above, start + 1));
                let first = fma(fraction, views.at(view, above + 1, start) - first, first);
                let second = fma(fraction, views.at(view, above + 1, start + 1) - second, second);
                let sum = fma(weight, fma(ratio, second, first), sums[0]);
                #[unroll]
                for later in 1..depth {
                    sums[comptime!(later - 1)] = sums[later];
                }
                sums[comptime!(depth - 1)] = sum;
            }
        }
    }

    #[unroll]
    for z in 0..depth {
        if first + z < slices {
            volume[(first + z) * voxels.pixels + pixel] = sums[z];
        }
    }
}
