//! The tilt of the axis: the line through the centres that the bands of rows have on their own.

use rayon::prelude::*;

use super::mirror;
use super::profiles::Views;
use crate::tomography::statistics::{deviation, median};

/// Each round turns the views by the tilt so far, since opposites are mirror images only about the
/// tilted axis.
const ROUNDS: usize = 5;
/// No band's centre is taken to be better than this, in pixels.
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
}

impl Line {
    /// Whether the axis surely differs from one of this slope by over a pixel, within so many rows.
    pub fn strays_from(&self, slope: f64, rows: usize) -> bool {
        ((self.slope - slope).abs() - 2.5 * self.error) * (rows as f64 - 1.0) > 1.0
    }

    /// Theil and Sen's line, whose slope is the median of those of all pairs of points.
    fn through(views: &Views, blur: f64) -> Option<Self> {
        let center = |(band, &offset): (usize, &f64)| {
            mirror::fit(views.profiles(band..band + 1), blur)
                .filter(|fit| fit.is_sure)
                .map(|fit| (offset, fit))
        };
        let points: Vec<_> = views.offsets.par_iter().enumerate().filter_map(center).collect();
        if points.len() < 4 {
            return None;
        }
        let slopes = points.iter().enumerate().flat_map(|(count, (y, fit))| {
            points[..count]
                .iter()
                .map(move |(above, other)| (fit.column - other.column) / (y - above))
        });
        let slope = median(slopes);
        let column = median(points.iter().map(|(y, fit)| fit.column - slope * y));
        let scatter = deviation(points.iter().map(|(y, fit)| fit.column - slope * y - column));
        let expected = median(points.iter().map(|(_, fit)| fit.error));
        let middle = points.iter().map(|(y, _)| y).sum::<f64>() / points.len() as f64;
        let lever = points.iter().map(|(y, _)| (y - middle).powi(2)).sum::<f64>().sqrt();
        Some(Self { column, slope, error: scatter.max(expected).max(LEAST_ERROR) / lever })
    }
}

/// The axis, where enough bands tell it, and the views. Where it strays, they are turned upright.
pub fn fit(views: Views, blur: f64, rows: usize) -> (Option<Line>, Views) {
    let first = Line::through(&views, blur);
    let Some(mut line) = first.filter(|line| line.strays_from(0.0, rows)) else {
        return (first, views);
    };
    for _ in 0..ROUNDS {
        let Some(rest) = Line::through(&views.upright(line.column, line.slope.atan()), blur) else {
            break;
        };
        line = Line { slope: line.slope + rest.slope, ..rest };
        if rest.slope.abs() < rest.error {
            break;
        }
    }
    (Some(line), views.upright(line.column, line.slope.atan()))
}

/// The slope of an axis if it strays, or else zero, and the degrees to report of it.
pub fn known(axis: Option<Line>, rows: usize) -> (f64, Option<f64>) {
    let slope = axis.filter(|axis| axis.strays_from(0.0, rows)).map_or(0.0, |axis| axis.slope);
    let known = axis.filter(|axis| slope != 0.0 || axis.error.to_degrees() < TILT_ERROR);
    (slope, known.map(|axis| (1e3 * axis.slope.atan().to_degrees()).round() / 1e3 + 0.0))
}
