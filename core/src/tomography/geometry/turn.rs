//! A list of angles as a full turn or an arc of one, and the weight that this gives each ray.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI, TAU};

use super::{Beam, Geometry};
use crate::{Error, Result};

/// Views closer than this share of the mean step are one direction.
const SAME_DIRECTION: f64 = 0.02;
/// A gap is more than a long step if it is this many mean steps wide, or a quarter turn and over two.
const GAP_STEPS: f64 = 10.0;

/// The views in the order in which they lie round the circle, from the end of its widest gap.
pub struct Turn {
    /// For each, how far it is from the first, and its place in the scan.
    pub views: Vec<(f64, usize)>,
    /// The mean step between different directions.
    pub step: f64,
    /// No gap interrupts the circle.
    pub is_full: bool,
}

impl Turn {
    /// For at least one angle.
    pub fn new(radians: &[f64]) -> Self {
        let mut views = Vec::from_iter(radians.iter().map(|angle| angle.rem_euclid(TAU)).zip(0..));
        views.sort_by(|a, b| a.0.total_cmp(&b.0));
        let count = views.len();
        let gap_before = |place: &usize| match place {
            0 => views[0].0 + TAU - views[count - 1].0,
            _ => views[*place].0 - views[place - 1].0,
        };
        let first = (0..count).max_by(|a, b| gap_before(a).total_cmp(&gap_before(b))).unwrap_or(0);
        let (start, gap) = (views[first].0, gap_before(&first));
        views[..first].iter_mut().for_each(|view| view.0 += TAU);
        views.rotate_left(first);
        views.iter_mut().for_each(|view| view.0 -= start);
        let mut turn = Self { views, step: 0.0, is_full: true };
        turn.step = (TAU - gap) / (turn.directions().count() - 1).max(1) as f64;
        turn.is_full = count == 1 || !turn.is_gap(gap);
        turn
    }

    /// Whether most views have an opposite one, because the widest gap is at most a quarter of the circle.
    pub fn has_opposites(&self) -> bool {
        TAU - self.last() <= FRAC_PI_2
    }

    /// The widest gap between two views of an arc, if that is more than a long step.
    #[cfg(feature = "io")]
    pub fn inner_gap(&self) -> Option<f64> {
        let widest = self.views.windows(2).map(|pair| pair[1].0 - pair[0].0).fold(0.0, f64::max);
        self.is_gap(widest).then_some(widest)
    }

    fn is_gap(&self, radians: f64) -> bool {
        radians > (GAP_STEPS * self.step).min(FRAC_PI_2.max(2.0 * self.step))
    }

    fn last(&self) -> f64 {
        self.views[self.views.len() - 1].0
    }

    /// The runs of views that coincide.
    fn directions(&self) -> impl Iterator<Item = &[(f64, usize)]> {
        let tolerance = SAME_DIRECTION * self.last() / self.views.len() as f64;
        self.views.chunk_by(move |a, b| b.0 - a.0 <= tolerance)
    }

    /// The angle that the views stand for, with half a step at either end of an arc.
    pub fn span(&self) -> f64 {
        if self.is_full { TAU } else { self.last() + self.step }
    }

    /// For each view by its place in the scan: its share of the span, and how far into that it is.
    fn shares(&self) -> Vec<[f64; 2]> {
        let directions = Vec::from_iter(self.directions());
        let beyond = self.span() - self.last();
        let mut shares = vec![[0.0; 2]; self.views.len()];
        for (number, views) in directions.iter().enumerate() {
            let before = number.checked_sub(1).map_or(-beyond, |other| directions[other][0].0);
            let after = directions.get(number + 1).map_or(views[0].0 + beyond, |other| other[0].0);
            for &(angle, place) in *views {
                shares[place] = [(after - before) / (2 * views.len()) as f64, angle + beyond / 2.0];
            }
        }
        shares
    }

    /// The two views about an angle from the first, and the weight of the second. Nothing in a gap.
    pub fn between(&self, angle: f64) -> Option<([usize; 2], f64)> {
        let angle = angle.rem_euclid(TAU);
        let after = self.views.partition_point(|view| view.0 <= angle);
        let first = self.views[after - 1];
        let second = self.views.get(after).copied().unwrap_or((TAU, self.views[0].1));
        let gap = second.0 - first.0;
        (gap > 0.0 && !self.is_gap(gap)).then(|| ([first.1, second.1], (angle - first.0) / gap))
    }
}

/// The weight of Parker (Medical Physics 9, 1982), for any arc. It and that of the same ray from its
/// other end, which is at `position + π + 2·fan` and `−fan`, add up to one.
fn parker(span: f64, position: f64, fan: f64) -> f64 {
    let excess = (span - PI) / 2.0;
    let taper = |from_end: f64, half_width: f64| match from_end < 2.0 * half_width {
        true => (FRAC_PI_4 * from_end / half_width).sin().powi(2),
        false => 1.0,
    };
    taper(position, excess - fan) * taper(span - position, excess + fan)
}

impl Geometry {
    /// Refuses a half acquisition whose views lack their opposites. In a parallel beam, a gap is only a
    /// missing wedge.
    pub(crate) fn check_half_acquisition(&self) -> Result<()> {
        let Some(turn) = self.is_half_acquisition.then(|| Turn::new(self.radians())) else {
            return Ok(());
        };
        let suffices =
            if self.beam == Beam::Parallel { turn.has_opposites() } else { turn.is_full };
        if suffices {
            return Ok(());
        }
        let span = (turn.last() + turn.step).to_degrees();
        Err(Error::option(
            "half-acquisition",
            format!("it needs a full turn, but the angles span {span:.0}°"),
        ))
    }

    /// `(angles, columns)`, such that the rays along each line in the source's plane have weights that
    /// add up to one, times the views' shares of the turn and `scale`.
    pub(crate) fn ray_weights(&self, scale: f64) -> Result<Vec<f32>> {
        let turn = Turn::new(self.radians());
        let (span, center) = (turn.span(), self.center());
        self.check_half_acquisition()?;
        let offsets = Vec::from_iter((0..self.columns()).map(|column| column as f64 - center));
        let fans = Vec::from_iter(offsets.iter().map(|&offset| -self.rays.fan_angle(offset)));
        // The weight of Wang (Medical Physics 29, 2002) rises across the columns that both sides see.
        let [before, after] = [center + 0.5, offsets.len() as f64 - 0.5 - center];
        let overlap = before.min(after).max(1e-9).copysign(after - before);
        let in_full_turn =
            Vec::from_iter(offsets.iter().map(|offset| match self.is_half_acquisition {
                true => 0.5 + 0.5 * (FRAC_PI_2 * (offset / overlap).clamp(-1.0, 1.0)).sin(),
                false => 0.5,
            }));
        let of_view = |[share, position]: [f64; 2]| {
            let weight = move |(&fan, &level)| {
                if turn.is_full { level } else { parker(span, position, fan) }
            };
            fans.iter()
                .zip(&in_full_turn)
                .map(weight)
                .map(move |weight| (scale * share * weight) as f32)
        };
        Ok(turn.shares().into_iter().flat_map(of_view).collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::options::tests::seeded())]

        #[test]
        fn both_ends_of_a_ray_weigh_one(span in 2.0..TAU, share in 0.0..1.0f64, fan in -0.6..0.6f64) {
            let position = share * span;
            let other = (position + PI + 2.0 * fan).rem_euclid(TAU);
            let opposite = if other < span { parker(span, other, -fan) } else { 0.0 };
            prop_assert!((parker(span, position, fan) + opposite - 1.0).abs() < 1e-9);
        }
    }

    #[test]
    fn an_arc_is_found_in_any_order_and_a_closing_view_shares_its_weight() {
        let turn_of = |degrees: Vec<i32>| {
            Turn::new(&Vec::from_iter(
                degrees.into_iter().map(|angle| f64::from(angle).to_radians()),
            ))
        };
        let arc = turn_of((-100..120).rev().collect());
        assert!(
            !arc.is_full && arc.views[0].1 == 219 && (arc.span().to_degrees() - 220.0).abs() < 1e-9
        );
        let closed = turn_of((0..=360).step_by(3).collect());
        let shares = Vec::from_iter(closed.shares().iter().map(|[share, _]| share.to_degrees()));
        assert!(closed.is_full && (shares.iter().sum::<f64>() - 360.0).abs() < 1e-9);
        assert!((shares[0] - 1.5).abs() < 1e-9 && (shares[1] - 3.0).abs() < 1e-9);
    }
}
