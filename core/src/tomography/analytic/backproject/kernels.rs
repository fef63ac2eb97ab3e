//! Adds a batch of filtered views `(angles, rows, columns)` to slices `(slices, height, width)`.
//!
//! A cube owns 16 × 16 columns of `depth` voxels, and a thread one such column, in its registers. For
//! each view the cube copies the patch of the detector that it projects to into shared memory, as
//! the straight line from each sample to the one below, which makes that interpolation one product. Cubes
//! lie on a grid from slice 0, and each sum goes through the views in their order, so a voxel has the
//! same bits in whatever slab and batches it is made.

use cubecl::prelude::*;

use crate::kernel::{Complex, Held, ReadOnly, complex, unit_index};
use crate::tomography::geometry::MAX_MAGNIFICATION;

/// The side of a cube's tile.
pub const TILE: usize = 16;
/// The most views of a launch.
pub const BATCH: usize = 64;
/// Half a warp has 4 × 4 threads, which see about five columns of three rows. This pitch gives those
/// different banks.
const PATCH_COLUMNS: usize = 43;
/// The lines that a thread makes at once, and those that its cube does. Few patches need a second piece.
const RUN: usize = 6;
const PIECE_ROWS: usize = TILE * TILE / 32 * RUN;
/// The row of a patch that its lines are reckoned from. The nearer to it, the less they round.
const MIDDLE: f32 = 18.0;
/// Rounding moves a voxel's place on the detector by less than this.
const MARGIN: f32 = 0.25;

/// With the patches' places, as many as fit in 16 KiB or, for the deepest columns, in 32.
const fn patch_rows(depth: usize) -> usize {
    if depth > 16 { 88 } else { 44 }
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
    pub first_angle: Held<usize>,
    pub angles: Held<usize>,
    pub first_row: Held<i32>,
    pub rows: Held<i32>,
    pub columns: Held<i32>,
}

#[derive(CubeType, CubeLaunch)]
pub struct Beam {
    /// Among the columns of the views.
    pub center: Held<f32>,
    pub center_row: Held<f32>,
    pub divergence: Held<f32>,
    pub sine: Held<f32>,
    pub cosine: Held<f32>,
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
            view * *self.rows as usize + (row - *self.first_row).clamp(0, *self.rows - 1) as usize;
        self.values[line * *self.columns as usize + column.clamp(0, *self.columns - 1) as usize]
    }

    /// A thread's samples of a patch's piece that begins at this row and column. A warp takes a band of rows.
    fn fetch(&self, samples: &mut Array<f32>, view: usize, span: &Span, row: usize, column: usize) {
        let row = row + unit_index() / 32 * RUN;
        let column = column + unit_index() % 32;
        if row < span.rows && column < span.columns {
            #[unroll]
            for step in 0..comptime!(RUN + 1) {
                samples[step] =
                    self.at(view, span.top + (row + step) as i32, span.left + column as i32);
            }
        }
    }
}

/// Stores what [`Views::fetch`] gave as lines: each one's value at the row [`MIDDLE`], and its slope.
#[cube]
fn store_lines(
    patch: &mut SharedMemory<Complex>,
    samples: &Array<f32>,
    span: &Span,
    row: usize,
    column: usize,
) {
    let row = row + unit_index() / 32 * RUN;
    let column = column + unit_index() % 32;
    #[unroll]
    for step in 0..RUN {
        let slope = samples[comptime!(step + 1)] - samples[step];
        if row + step < span.rows && column < span.columns {
            patch[(row + step) * PATCH_COLUMNS + column] =
                complex(fma(MIDDLE - f32::cast_from(row + step), slope, samples[step]), slope);
        }
    }
}

/// Where a view's patch lies on the detector, and its lines. It has no rows if it is too large.
#[derive(CubeType)]
struct Span {
    left: i32,
    top: i32,
    columns: usize,
    rows: usize,
}

#[cube]
impl Span {
    fn of(spans: &SharedMemory<i32>, view: usize, #[comptime] most_rows: usize) -> Span {
        let (columns, rows) = (spans[4 * view + 1] as usize, spans[4 * view + 3] as usize);
        let fits = columns <= PATCH_COLUMNS && rows <= most_rows;
        Span {
            left: spans[4 * view],
            top: spans[4 * view + 2],
            columns,
            rows: select(fits, rows - 1, 0),
        }
    }
}

#[cube]
impl Beam {
    fn magnification(&self, s: f32) -> f32 {
        1.0 / (1.0 + s * *self.divergence).max(f32::new(comptime!(1.0 / MAX_MAGNIFICATION)))
    }
}

/// Stores the first and the count of the samples that `origin + m·(middle ± reach)` lies between, for
/// any `m` from `near` to `far`.
#[cube]
fn store_span(
    spans: &mut SharedMemory<i32>,
    place: usize,
    origin: f32,
    middle: f32,
    reach: f32,
    near: f32,
    far: f32,
) {
    let (low, high) = (middle - reach, middle + reach);
    let first = (origin + (near * low).min(far * low) - MARGIN).floor() as i32;
    spans[place] = first;
    spans[place + 1] = (origin + (near * high).max(far * high) + MARGIN).floor() as i32 + 2 - first;
}

#[cube(launch_unchecked)]
pub fn back_project(
    views: &Views,
    beam: &Beam,
    voxels: &Voxels,
    volume: &mut Array<f32>,
    #[comptime] depth: usize,
) {
    let mut spans = SharedMemory::<i32>::new(comptime!(4 * BATCH));
    let most_rows = comptime!(patch_rows(depth));
    let mut patch = SharedMemory::<Complex>::new(comptime!(most_rows * PATCH_COLUMNS));
    let unit = unit_index();
    let (across, down) = (voxels.width.div_ceil(TILE), voxels.height.div_ceil(TILE));
    let (tile_column, tile_row) = (CUBE_POS % across * TILE, CUBE_POS / across % down * TILE);
    let first_slice = (voxels.first_slice / depth + CUBE_POS / (across * down)) * depth;
    let height = (f32::cast_from(first_slice) - *beam.center_row) * *beam.cosine;
    let steps = f32::new(comptime!(depth as f32 - 1.0));

    if unit < *views.angles {
        let direction = views.directions[*views.first_angle + unit];
        let half = f32::new(comptime!((TILE as f32 - 1.0) / 2.0));
        let x = voxels.left + f32::cast_from(tile_column) + half;
        let y = voxels.top - f32::cast_from(tile_row) - half;
        let s = y * direction[0] - x * direction[1];
        let reach = half * (direction[0].abs() + direction[1].abs());
        let (near, far) = (beam.magnification(s - reach), beam.magnification(s + reach));
        let t = x * direction[0] + y * direction[1];
        store_span(&mut spans, 4 * unit, *beam.center, t, reach, near, far);
        let rise = 0.5 * steps * *beam.cosine;
        let middle = height + rise + s * *beam.sine;
        let spread = rise + reach * (*beam.sine).abs();
        store_span(&mut spans, 4 * unit + 2, *beam.center_row, middle, spread, near, far);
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
    let mut samples = Array::<f32>::new(comptime!(RUN + 1));
    views.fetch(&mut samples, 0usize, &Span::of(&spans, 0usize, most_rows), 0usize, 0usize);
    for view in 0..*views.angles {
        let span = Span::of(&spans, view, most_rows);
        let (left, top) = (span.left, span.top);
        let direction = views.directions[*views.first_angle + view];
        let s = y * direction[0] - x * direction[1];
        let m = beam.magnification(s);
        let u = *beam.center + m * (x * direction[0] + y * direction[1]) - left as f32;
        let v = *beam.center_row + m * (height + s * *beam.sine) - top as f32;
        let slope = m * *beam.cosine;
        let whole = u.floor();
        let right_weight = m * m * (u - whole);
        let left_weight = m * m - right_weight;

        sync_cube();
        store_lines(&mut patch, &samples, &span, 0usize, 0usize);
        if span.rows > PIECE_ROWS || span.rows > 0 && span.columns > 32 {
            for piece in 1..4usize {
                let (row, column) = (piece / 2 * PIECE_ROWS, piece % 2 * 32);
                views.fetch(&mut samples, view, &span, row, column);
                store_lines(&mut patch, &samples, &span, row, column);
            }
        }
        sync_cube();
        // The next view's samples arrive while this one is summed.
        let next = (view + 1).min(*views.angles - 1);
        views.fetch(&mut samples, next, &Span::of(&spans, next, most_rows), 0usize, 0usize);

        if span.rows > 0 {
            // The clamps change nothing, but hold each access within the patch whatever the rounding.
            // Nor does the mask, but it lets the compiler fold offsets into addresses.
            let start = (whole as i32).clamp(0, comptime!(PATCH_COLUMNS as i32 - 2)) as usize & 63;
            let v = v.min(f32::new(comptime!(most_rows as f32 - 1.01)) - steps * slope).max(0.0);
            #[unroll]
            for z in 0..depth {
                let steps = f32::new(comptime!(z as f32));
                let place = fma(steps, slope, v - MIDDLE);
                // From 128 to 256, the third byte of a float is its whole part less 128.
                let above = u32::reinterpret(fma(steps, slope, v + 128.0)) >> 16 & 255;
                let index = above as usize * PATCH_COLUMNS + start;
                let (first, second) = (patch[index], patch[index + 1]);
                let first = fma(place, first[1], first[0]);
                let second = fma(place, second[1], second[0]);
                sums[z] = fma(left_weight, first, fma(right_weight, second, sums[z]));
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
                let sum = fma(left_weight, first, fma(right_weight, second, sums[0]));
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
