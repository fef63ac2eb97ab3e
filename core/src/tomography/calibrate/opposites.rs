//! Chooses pairs of views half a turn apart, each a weighted sum of projections.

use std::collections::BTreeSet;
use std::f64::consts::{PI, TAU};

use crate::tomography::geometry::Turn;

/// A view is fitted to as many projections as move the detector's edge by this many pixels.
const FITTED_MOTION: f64 = 3.0;
const MOST_FITTED: f64 = 16.0;
/// With fewer true opposites than this, one carefully fitted pair is less noisy.
const FEWEST_PAIRS: usize = 4;

/// Projections and their weights.
pub type View = Vec<(usize, f64)>;

pub struct Opposites {
    pub pairs: Vec<[View; 2]>,
    /// How far the detector's edge moves between a view and the projections that it is made from.
    pub motion: f64,
    /// No view lies far beyond its projections.
    pub are_close: bool,
    /// The pairs go most of the way round.
    pub go_round: bool,
}

/// The projections that some pairs are made from, rising.
pub fn frames_of(pairs: &[[View; 2]]) -> Vec<usize> {
    let frames = pairs.iter().flatten().flatten().map(|&(frame, _)| frame);
    Vec::from_iter(BTreeSet::from_iter(frames))
}

/// The projections around the circle.
struct Circle(Vec<(f64, usize)>);

impl Circle {
    /// The angle and the projection at a place, continued past both ends.
    fn at(&self, place: isize) -> (f64, usize) {
        let count = self.0.len() as isize;
        let (angle, projection) = self.0[place.rem_euclid(count) as usize];
        (angle + TAU * place.div_euclid(count) as f64, projection)
    }

    /// The `count` nearest projections, with their angles from `angle`.
    fn near(&self, angle: f64, count: usize) -> Vec<(f64, usize)> {
        let angle = angle.rem_euclid(TAU);
        let after = self.0.partition_point(|entry| entry.0 < angle) as isize;
        let count = count.min(self.0.len());
        let places = after - count as isize..after + count as isize;
        let mut near: Vec<_> =
            places.map(|place| self.at(place)).map(|entry| (entry.0 - angle, entry.1)).collect();
        near.sort_by(|a, b| a.0.abs().total_cmp(&b.0.abs()));
        near.truncate(count);
        near
    }

    /// The straight line through the nearest projections, followed for at most their own span.
    fn view(&self, angle: f64, count: usize) -> View {
        let near = self.near(angle, count);
        let count = near.len() as f64;
        let mean = near.iter().map(|entry| entry.0).sum::<f64>() / count;
        let spread: f64 = near.iter().map(|entry| (entry.0 - mean).powi(2)).sum();
        let reach = 4.0 * (spread / count).sqrt();
        let weight = |offset: f64| {
            1.0 / count - mean.clamp(-reach, reach) * (offset - mean) / spread.max(1e-18)
        };
        near.into_iter().map(|(offset, projection)| (projection, weight(offset))).collect()
    }
}

impl Opposites {
    pub fn choose(radians: &[f64], columns: usize, wanted: usize) -> Self {
        let mut circle =
            Circle(radians.iter().map(|angle| angle.rem_euclid(TAU)).zip(0..).collect());
        circle.0.sort_by(|a, b| a.0.total_cmp(&b.0));
        let gap = |place: &isize| circle.at(place + 1).0 - circle.at(*place).0;
        let last =
            (0..radians.len() as isize).max_by(|a, b| gap(a).total_cmp(&gap(b))).unwrap_or(0);
        let end = circle.at(last).0;
        let span = TAU - gap(&last);
        let step = span / radians.len().max(2) as f64;
        let radius = columns as f64 / 2.0;

        let has_opposite = |angle: &f64| circle.near(angle + PI, 1)[0].0.abs() < 0.75 * step;
        let angles: Vec<f64> = circle.0.iter().map(|entry| entry.0).filter(has_opposite).collect();
        if angles.len() >= 2 * FEWEST_PAIRS {
            // Each pair is there twice, and an odd stride takes it once.
            let chosen = angles.iter().step_by((angles.len() / wanted) | 1);
            let pairs =
                chosen.map(|angle| [circle.view(*angle, 1), circle.view(angle + PI, 2)]).collect();
            return Self {
                pairs,
                motion: 0.0,
                are_close: true,
                go_round: Turn::new(radians).has_opposites(),
            };
        }
        let missing = PI - span;
        let motion = step * radius;
        let fitted = (FITTED_MOTION / motion).round().clamp(2.0, MOST_FITTED) as usize;
        let seam = end + missing / 2.0;
        Self {
            pairs: vec![[circle.view(seam, fitted), circle.view(seam + PI, fitted)]],
            motion: motion.max(missing * radius),
            are_close: missing < (3.0 * step).clamp(0.02, 0.2),
            go_round: false,
        }
    }
}
