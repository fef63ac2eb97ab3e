//! A list of angles as directions on the half turn.
//!
//! Slices have y downward in memory, so the projection at θ fills the line at −θ in the Fourier
//! plane. Opposite projections fill the same line, from opposite ends.

use std::f64::consts::{PI, TAU};
use std::ops::Range;

/// Projections closer than this share of the mean step count as one direction.
const SAME_DIRECTION: f64 = 0.02;

/// A gap is missing data if it is this wide in radians, and this many times the widest of so many gaps
/// to either side.
const WEDGE: f64 = PI / 18.0;
const WEDGE_STEPS: f64 = 10.0;
const NEIGHBOURS: isize = 3;

/// One projection's line in the Fourier plane.
#[derive(Clone, Copy, Debug)]
pub struct Line {
    /// Its place in the scan.
    pub projection: usize,
    /// From 0 to π.
    pub direction: f64,
    /// Its positive frequencies point away from `direction`.
    pub flipped: bool,
}

/// The lines by rising direction, in groups that coincide.
pub struct Directions {
    pub lines: Vec<Line>,
    /// The mean direction of each group, and its lines.
    pub groups: Vec<(f64, Range<usize>)>,
}

impl Directions {
    pub fn new(radians: &[f64]) -> Self {
        let line = |(projection, angle): (usize, &f64)| {
            // The nudge keeps 180° with 0°, whichever way rounding has moved it.
            let turn = (1e-6 - angle).rem_euclid(TAU);
            let flipped = turn >= PI;
            let direction = (turn - if flipped { PI } else { 0.0 } - 1e-6).max(0.0);
            Line { projection, direction, flipped }
        };
        let mut lines: Vec<Line> = radians.iter().enumerate().map(line).collect();
        lines.sort_by(|a, b| a.direction.total_cmp(&b.direction));

        let tolerance = SAME_DIRECTION * PI / lines.len() as f64;
        let mut groups = Vec::new();
        let mut start = 0;
        while let Some(first) = lines.get(start) {
            let rest = &lines[start + 1..];
            let end = start
                + 1
                + rest.partition_point(|line| line.direction - first.direction < tolerance);
            let sum: f64 = lines[start..end].iter().map(|line| line.direction).sum();
            groups.push((sum / (end - start) as f64, start..end));
            start = end;
        }
        Self { lines, groups }
    }

    /// The direction of a group, continued past both ends of the half turn.
    pub fn unwrapped(&self, group: isize) -> f64 {
        let count = self.groups.len() as isize;
        self.groups[group.rem_euclid(count) as usize].0 + PI * group.div_euclid(count) as f64
    }

    /// From a group to the next.
    fn gap(&self, group: isize) -> f64 {
        self.unwrapped(group + 1) - self.unwrapped(group)
    }

    /// Whether the gap after a group is a missing wedge, and not just a long step.
    pub fn is_wedge(&self, group: isize) -> bool {
        let around =
            (1..=NEIGHBOURS).flat_map(|away| [self.gap(group - away), self.gap(group + away)]);
        let gap = self.gap(group);
        gap > WEDGE && gap > WEDGE_STEPS * around.fold(0.0, f64::max)
    }

    #[cfg(any(test, feature = "io"))]
    pub fn has_wedge(&self) -> bool {
        (0..self.groups.len() as isize).any(|group| self.is_wedge(group))
    }

    /// The steps before and after a group. Into a wedge, it takes the one on its other side.
    pub fn steps(&self, group: isize) -> [f64; 2] {
        let (before, after) = (self.gap(group - 1), self.gap(group));
        [
            if self.is_wedge(group - 1) { after } else { before },
            if self.is_wedge(group) { before } else { after },
        ]
    }

    /// Each line's share of the half turn: half of its steps, divided within its group.
    pub fn shares(&self) -> Vec<f64> {
        let shares = self.groups.iter().zip(0..).flat_map(|((_, lines), group)| {
            let share = self.steps(group).iter().sum::<f64>() / 2.0;
            std::iter::repeat_n(share / lines.len() as f64, lines.len())
        });
        shares.collect()
    }

    #[cfg(feature = "io")]
    pub fn widest_gap(&self) -> f64 {
        (0..self.groups.len() as isize).map(|group| self.gap(group)).reduce(f64::max).unwrap_or(PI)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_views_beside_a_missing_wedge_keep_their_own_step() {
        let directions = Directions::new(&Vec::from_iter(
            (0..600).map(|step| (0.2 * f64::from(step)).to_radians()),
        ));
        assert!(directions.has_wedge());
        assert!(directions.shares().iter().all(|share| (share.to_degrees() - 0.2).abs() < 1e-3));
    }

    #[test]
    fn repeated_directions_divide_their_share() {
        let radians = [0.0, 90.0, 180.0, 360.0, 45.0].map(f64::to_radians);
        let directions = Directions::new(&radians);
        let mut degrees = [0.0; 5];
        for (line, share) in directions.lines.iter().zip(directions.shares()) {
            degrees[line.projection] = (share.to_degrees() * 1e6).round() / 1e6;
        }
        assert_eq!(degrees, [22.5, 67.5, 22.5, 22.5, 45.0]);
        assert!((directions.widest_gap() - PI / 2.0).abs() < 1e-9);
    }
}
