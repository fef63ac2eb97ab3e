//! The tilt of the axis, from coarse images to fine.

use super::mirror;
use super::profiles::Views;
use super::reflection::{Images, Reflection};

const FEWEST_BANDS: usize = 4;
/// The coarsest images are blurred by this part of their width, and the finest have at most so many columns.
const COARSEST: f64 = 48.0;
const COLUMNS: usize = 640;
/// The pairs that take part in the coarser images, and in the finest.
const PAIRS: [usize; 2] = [4, 16];
/// Unless an upright axis leads to a mismatch below [`GOOD`], the fit also starts from these degrees.
const STARTS: [f64; 6] = [-2.0, 2.0, -6.0, 6.0, -15.0, 15.0];
const GOOD: f64 = 0.01;
const WORST_MISMATCH: f64 = 0.3;
const MAX_DEGREES: f64 = 40.0;
/// No end of the axis is taken to be known better than this, in pixels.
const LEAST_ERROR: f64 = 0.02;
/// A tilt is reported if it matters, or is known to this many degrees.
const TILT_ERROR: f64 = 0.05;

#[derive(Clone, Copy, Debug)]
pub struct Line {
    /// The axis's column in the middle row.
    pub column: f64,
    /// In columns for each row.
    pub slope: f64,
    /// The slope's standard error.
    pub error: f64,
    /// The share by which opposite views would match worse about an upright axis.
    pub gain: f64,
}

impl Line {
    /// Whether the axis surely differs from one of this slope by over a pixel, within so many rows.
    pub fn strays_from(&self, slope: f64, rows: usize) -> bool {
        ((self.slope - slope).abs() - 2.5 * self.error) * (rows as f64 - 1.0) > 1.0
    }

    /// Whether the tilt is sure enough and large enough to be undone unasked.
    pub fn is_tilted(&self, rows: usize) -> bool {
        let size = self.slope.abs();
        size > 3.0 * self.error && size * (rows as f64 - 1.0) > 0.7 && self.gain > 0.05
    }

    pub(super) fn matters(&self, rows: usize) -> bool {
        self.is_tilted(rows) || self.strays_from(0.0, rows)
    }

    /// Between the two ends of a half turn, the sample `may_drift` along the axis.
    fn of(views: &Views, blur: f64, rows: usize, may_drift: bool) -> Option<Self> {
        let columns = views.pairs[0][0].ncols();
        let enough = views.offsets.len() >= FEWEST_BANDS;
        let column =
            enough.then(|| mirror::fit(views.profiles(0..views.offsets.len()), blur))??.column;
        let bin = columns.div_ceil(COLUMNS);
        let finest = blur.max(1.5 * bin as f64);
        let blurs = std::iter::successors(Some((columns as f64 / COARSEST).max(3.0)), |blur| {
            Some(blur / 2.5)
        });
        let coarse = blurs.take_while(|&blur| blur > 1.5 * finest);
        let levels = coarse.map(|blur| Images::new(views, PAIRS[0], (blur / 1.5) as usize, blur));
        let levels = Vec::from_iter(levels.chain([Images::new(views, PAIRS[1], bin, finest)]));
        let from = |degrees: f64| levels[0].fit([column, degrees.to_radians(), 0.0], may_drift);
        let is_better = |fit: &Reflection, best: &Reflection| fit.mismatch < 0.7 * best.mismatch;
        let mut best = from(0.0);
        if best.is_none_or(|best| best.mismatch > GOOD) {
            for fit in STARTS.into_iter().filter_map(from) {
                best = best.filter(|best| !is_better(&fit, best)).or(Some(fit));
            }
        }
        for level in &levels[1..] {
            // Details that the coarser images lack may be all that tells the tilt.
            let known = best.filter(|best| best.pose[1].abs() > 2.0 * best.errors[1]);
            best = level.fit(known.map_or([column, 0.0, 0.0], |best| best.pose), may_drift);
        }
        let Reflection { pose: [column, radians, _], errors, gain, .. } = best.filter(|best| {
            best.mismatch < WORST_MISMATCH && best.pose[1].to_degrees().abs() < MAX_DEGREES
        })?;
        Some(Self {
            column,
            slope: radians.tan(),
            error: errors[1].max(LEAST_ERROR / rows as f64),
            gain,
        })
    }
}

/// The axis, where the views tell it, and the views. Where its tilt matters, they are turned upright.
pub fn fit(views: Views, blur: f64, rows: usize, may_drift: bool) -> (Option<Line>, Views) {
    match Line::of(&views, blur, rows, may_drift) {
        Some(line) if line.matters(rows) => {
            (Some(line), views.upright(line.column, line.slope.atan()))
        }
        line => (line, views),
    }
}

/// The slope of an axis if it matters, or else zero, and the degrees to report of it.
pub fn known(axis: Option<Line>, rows: usize) -> (f64, Option<f64>) {
    let slope = axis.filter(|axis| axis.matters(rows)).map_or(0.0, |axis| axis.slope);
    let known = axis.filter(|axis| slope != 0.0 || axis.error.to_degrees() < TILT_ERROR);
    (slope, known.map(|axis| (1e3 * axis.slope.atan().to_degrees()).round() / 1e3 + 0.0))
}
