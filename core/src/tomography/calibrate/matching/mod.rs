//! Finds a shift for each view by projection matching: the views are moved to fit the projections of their own
//! volume, from coarse pixels to fine (Odstrčil, Holler, Raabe and Guizar-Sicairos, Optics Express 27, 2019).
//!
//! The volume and the shifts descend one misfit together, as in Gürsoy et al. (Scientific Reports 7, 2017). The
//! volume's total variation keeps it from explaining a view's jump by streaks.

mod comparison;
mod level;

use std::ops::Range;

use ndarray::{Array2, Array3, ArrayView3};

use super::images::binned;
use super::neighbours::Neighbours;
use crate::tomography::geometry::slabs::Slabs;
use crate::tomography::geometry::trajectory::Trajectory;
use crate::tomography::geometry::{Beam, Geometry};
use crate::tomography::iterative::paced;
use crate::tomography::options::{Method, Options};
use crate::tomography::statistics::fit;
use crate::{Device, Result};
use level::{Level, each_view};

/// The coarsest level has at least so many columns, and the neighbours are compared on at most the second number.
const COLUMNS: [usize; 2] = [48, 192];
/// The iterations at the coarsest level, and at each finer one.
const ITERATIONS: [usize; 2] = [32, 16];
/// The slices of a sample that is wider than the detector are so much wider too.
const WIDENING: f64 = 1.5;
/// Shifts that are under this share of a pixel of the finest level are its noise, and so are those under the second
/// number of the scan's own pixels.
const LEAST_SHIFT: [f64; 2] = [0.05, 0.15];
/// Shifts that nobody has asked for must leave less than this share of the misfit.
const MISFIT_LEFT: f64 = 0.8;
/// Any shift smooths the noise, so they must also leave less than this share of what the opposite shifts leave.
const OPPOSITE_LEFT: f64 = 0.9;

/// The rows and the columns by which each view is moved.
pub type Shifts = Vec<[f64; 2]>;

/// What is known of a scan that is to be aligned.
pub struct Task {
    /// The geometry of the frames, which may be binned, with the best centre so far.
    pub geometry: Geometry,
    /// The scan's pixels in one of theirs, down and across.
    pub bin: [usize; 2],
    /// In degrees. It is not yet undone.
    pub tilt: f64,
    /// The centre is only a guess, since no views lie opposite each other.
    pub lacks_center: bool,
    /// Shifts count only if they make the views more consistent than those that the scan has.
    pub needs_proof: bool,
    /// In the scan's own pixels.
    pub shifts: Option<Shifts>,
}

/// What it has found, in the scan's own pixels.
#[derive(Clone, Debug, PartialEq)]
pub enum Matched {
    /// The views show too little.
    Unsure,
    /// The axis has this column.
    Steady(f64),
    /// Likewise, once the views are moved.
    Moved(f64, Shifts),
}

/// The shapes of one level.
pub struct Layout {
    geometry: Geometry,
    /// Unless the beam is parallel. Its grid holds all that the rays cross.
    trajectory: Option<Trajectory>,
    /// The columns that are the detector's. A parallel beam has more, since its slices are as wide as it is.
    lit: Range<usize>,
    tilt: f64,
    allows_negative: bool,
}

impl Layout {
    fn new(mut geometry: Geometry, tilt: f64, bounds: &Options) -> Self {
        let (is_wide, columns) = (bounds.extend == Some(true), geometry.columns());
        let allows_negative = is_wide || bounds.allow_negative == Some(true);
        if geometry.beam != Beam::Parallel {
            let trajectory = Slabs::new(geometry.trajectory(), is_wide).all();
            return Self {
                geometry,
                trajectory: Some(trajectory),
                lit: 0..columns,
                tilt,
                allows_negative,
            };
        }
        let center = geometry.center();
        let reach = (center + 0.5).max(columns as f64 - 0.5 - center)
            * if is_wide { WIDENING } else { 1.0 };
        let left = (reach - center - 0.5).ceil() as usize;
        let side = (2 * reach.ceil() as usize).max(left + columns);
        let rows = geometry.rows;
        geometry = Geometry::from_radians(side, geometry.radians().to_vec())
            .with_center(center + left as f64);
        geometry.rows = rows;
        Self { geometry, trajectory: None, lit: left..left + columns, tilt, allows_negative }
    }
}

/// The shifts along the axis and across it, or with the opposite tilt the reverse of that.
fn turned(shifts: &[[f64; 2]], degrees: f64) -> Shifts {
    let (sine, cosine) = degrees.to_radians().sin_cos();
    shifts
        .iter()
        .map(|[down, across]| [down * cosine + across * sine, across * cosine - down * sine])
        .collect()
}

/// Takes out what would move the whole sample, or all views across the axis, and gives the latter. Only in a
/// parallel beam does a move across the axis shift each view as a whole, so elsewhere that may have to stay.
fn take_common(shifts: &mut Shifts, radians: &[f64], tilt: f64, moves_sample: bool) -> f64 {
    let mut upright = turned(shifts, tilt);
    let terms = |angle: &f64| [1.0, angle.cos(), angle.sin()];
    let [common, x, y] = fit(radians.iter().map(terms).zip(upright.iter().map(|it| it[1])));
    let rise = upright.iter().map(|it| it[0]).sum::<f64>() / upright.len() as f64;
    for (shift, [_, cosine, sine]) in upright.iter_mut().zip(radians.iter().map(terms)) {
        *shift = [
            shift[0] - rise,
            shift[1] - common - f64::from(moves_sample) * (x * cosine + y * sine),
        ];
    }
    *shifts = turned(&upright, -tilt);
    common
}

fn scaled(shifts: &[[f64; 2]], factors: [f64; 2]) -> Shifts {
    shifts.iter().map(|shift| [0, 1].map(|axis| shift[axis] * factors[axis])).collect()
}

/// The root mean square of their lengths.
pub fn size_of(shifts: &[[f64; 2]]) -> f64 {
    (shifts.as_flattened().iter().map(|part| part * part).sum::<f64>() / shifts.len() as f64).sqrt()
}

/// The block of pixels that is one at a coarser level. A detector of few rows keeps them.
fn block(frames: ArrayView3<f32>, factor: usize) -> [usize; 2] {
    [if frames.dim().1 >= 4 * factor { factor } else { 1 }, factor]
}

impl Task {
    /// The shifts to begin with, in the frames' pixels.
    fn start(&self, frames: ArrayView3<f32>, is_wide: bool) -> Option<Shifts> {
        let (_, height, width) = frames.dim();
        let bin = block(frames, width.max(height).div_ceil(COLUMNS[1]).min(width));
        let small = each_view(frames, |_, frame| binned(frame, bin));
        let found = Neighbours::match_up(small.view(), self.geometry.radians())?.shifts;
        let mut shifts = scaled(&found, bin.map(|it| it as f64));
        if !self.lacks_center {
            take_common(&mut shifts, self.geometry.radians(), self.tilt, true);
        } else if !is_wide {
            // The neighbours have left the centre of mass in one place, so the axis has to go through that.
            let mut sums = [0.0; 3];
            for ((view, y, x), &value) in frames.indexed_iter() {
                let terms = [y as f64 + shifts[view][0], x as f64 + shifts[view][1], 1.0];
                (0..3).for_each(|i| sums[i] += terms[i] * f64::from(value));
            }
            let middle = [(height as f64 - 1.0) / 2.0, self.geometry.center()];
            let across =
                turned(&[[0, 1].map(|axis| middle[axis] - sums[axis] / sums[2])], self.tilt)[0][1];
            let [dy, dx] = turned(&[[0.0, across.max(-middle[1]).min(middle[1])]], -self.tilt)[0];
            shifts.iter_mut().for_each(|shift| *shift = [shift[0] + dy, shift[1] + dx]);
        }
        Some(shifts)
    }

    /// Aligns the finite line integrals `(views, rows, columns)` of its geometry. `progress` hears the iterations
    /// that are done, and how many there are.
    pub async fn run(
        mut self,
        device: &Device,
        mut frames: Array3<f32>,
        progress: &mut dyn FnMut(usize, usize) -> Result<()>,
    ) -> Result<Matched> {
        let (count, height, width) = frames.dim();
        self.geometry.rows = height;
        let mut bounds = Options { method: Method::Tv, ..Options::default() };
        bounds.choose_bounds(
            frames.view(),
            self.geometry.is_half_acquisition.then_some(self.geometry.center()),
        );
        let is_wide = bounds.extend == Some(true);
        if is_wide && self.lacks_center {
            // A slab grows thicker with the tilt, and no volume of this size could show that.
            frames.outer_iter_mut().for_each(|mut frame| frame -= frame.mean().unwrap_or(0.0));
        }
        let peak = frames.fold(f32::MIN_POSITIVE, |peak, value| value.abs().max(peak));
        frames /= peak;
        let Some(mut shifts) =
            (count >= 8 && width >= 16).then(|| self.start(frames.view(), is_wide)).flatten()
        else {
            return Ok(Matched::Unsure);
        };

        let (pixel, radians) = (self.bin.map(|it| it as f64), self.geometry.radians().to_vec());
        let own = self.shifts.clone().unwrap_or(vec![[0.0; 2]; count]);
        let levels = (width / COLUMNS[0]).max(1).ilog2() as usize + 1;
        let total =
            ITERATIONS[0] + (levels - 1 + 2 * usize::from(self.needs_proof)) * ITERATIONS[1];
        let (mut done, mut is_proven) = (0, !self.needs_proof);
        for power in (0..levels).rev() {
            let bin = block(frames.view(), 1 << power);
            let (factors, geometry) = (bin.map(|it| it as f64), self.geometry.binned(bin));
            let mut layout = Layout::new(geometry, self.tilt, &bounds);
            layout.geometry.rows = height / bin[0];
            let (lit, side) = (layout.lit.clone(), layout.geometry.columns());
            let padded = each_view(frames.view(), |_, frame| {
                let small = binned(frame, bin);
                Array2::from_shape_fn((small.nrows(), side), |(y, x)| {
                    small[(y, x.clamp(lit.start, lit.end - 1) - lit.start)]
                })
            });
            let mut moves = scaled(&shifts, factors.map(f64::recip));
            let iterations = ITERATIONS[usize::from(done > 0)];
            let (before, progress) = (done, &mut *progress);
            let checkpoint = &mut paced(device, move || progress(before, total));
            let mut level = Level::new(device, layout, padded.view(), &moves, checkpoint).await?;
            let misfit = level.run(&mut moves, iterations, true, checkpoint).await?;
            shifts = scaled(&moves, factors);
            if power == 0 && !is_proven {
                let common = turned(
                    &[[0.0, take_common(&mut moves, &radians, self.tilt, false)]],
                    -self.tilt,
                )[0];
                let own = scaled(&own, pixel.map(f64::recip));
                // From the scan's own shifts, this share of the way to those that were found.
                let toward = |share: f64| {
                    Vec::from_iter(own.iter().zip(&moves).map(|(own, found)| {
                        [0, 1].map(|i| common[i] + own[i] + share * (found[i] - own[i]))
                    }))
                };
                let mut misfit_at = async |share: f64| {
                    level.run(&mut toward(share), iterations, false, checkpoint).await
                };
                is_proven = misfit < MISFIT_LEFT * misfit_at(0.0).await?
                    && misfit < OPPOSITE_LEFT * misfit_at(-1.0).await?;
            }
            done += iterations;
        }
        progress(total, total)?;

        let mut shifts = scaled(&shifts, pixel);
        let common =
            take_common(&mut shifts, &radians, self.tilt, self.geometry.beam == Beam::Parallel);
        let center =
            (self.geometry.center() + 0.5) * pixel[1] - 0.5 - common / self.tilt.to_radians().cos();
        let center = (100.0 * center).round() / 100.0;
        let mut change =
            Vec::from_iter(shifts.iter().zip(own).map(|(a, b)| [a[0] - b[0], a[1] - b[1]]));
        take_common(&mut change, &radians, self.tilt, true);
        let has_moved =
            is_proven && size_of(&change) > (LEAST_SHIFT[0] * pixel[1]).max(LEAST_SHIFT[1]);
        let rounded = shifts.iter().map(|shift| shift.map(|it| (100.0 * it).round() / 100.0 + 0.0));
        Ok(match () {
            _ if !(0.0..width as f64 * pixel[1] - 1.0).contains(&center) => Matched::Unsure,
            _ if has_moved => Matched::Moved(center, rounded.collect()),
            _ => Matched::Steady(center),
        })
    }
}
