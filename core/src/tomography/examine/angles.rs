//! The angles of a scan that has none, or that has them in another unit.

use cubelens_io::Missing;
use ndarray::{ArrayView2, Axis};

use super::Acquisition;
use crate::Span;
use crate::tomography::calibrate::span::{self, Span as Measured};
use crate::tomography::calibrate::spread;

/// Angles that span so little make no sense as degrees, and do as radians.
const RADIANS: std::ops::Range<f64> = 0.5..6.6;
/// Where more than this share of the views is left out, their ends tell nothing.
const FEW: f64 = 0.1;

/// What the frames of a scan without angles show.
#[derive(Clone, Debug, PartialEq)]
pub enum Turning {
    /// Even steps over a range.
    Even {
        range: Span<f64>,
        /// The place of each stored projection among those steps, if frames were lost between them.
        places: Option<Vec<usize>>,
    },
    /// They do not tell.
    Unknown,
    /// They do not fit the default, and do not tell what does.
    Contradicted,
}

pub fn are_radians(angles: &[f64]) -> bool {
    let [least, most] =
        [f64::min, f64::max].map(|pick| angles.iter().copied().reduce(pick).unwrap_or(0.0));
    RADIANS.contains(&(most - least))
}

impl Turning {
    /// `sinogram` has finite line integrals of the scan's projections.
    pub fn of(
        sinogram: ArrayView2<f32>,
        scan: &Acquisition,
        missing: Option<&Missing>,
        expects_full_turn: bool,
        is_parallel: bool,
    ) -> Self {
        let places = match missing {
            Some(Missing::Frames { numbers, .. }) if numbers.len() == scan.stored_count => {
                let own = Vec::from_iter(scan.numbers.iter().map(|&stored| numbers[stored]));
                let is_plausible = numbers[numbers.len() - 1] - numbers[0] < 2 * numbers.len();
                let are_lost =
                    is_plausible && own.is_sorted() && span::jumps_at_gaps(sinogram, &own);
                are_lost.then(|| Vec::from_iter(numbers.iter().map(|number| number - numbers[0])))
            }
            _ => None,
        };
        let all = places.as_ref().map_or(scan.stored_count, |places| places[places.len() - 1] + 1);
        let own = Vec::from_iter(
            scan.numbers.iter().map(|&stored| places.as_ref().map_or(stored, |all| all[stored])),
        );
        if !own.is_sorted() {
            return Self::Unknown;
        }

        // The nearest view stands in for one that is not there.
        let covered = own[own.len() - 1] - own[0] + 1;
        let is_dense = own.len() as f64 >= (1.0 - FEW) * covered as f64;
        let nearest = |place: usize| {
            let after = own.partition_point(|&other| other < own[0] + place);
            after
                - usize::from(
                    after > 0 && own[0] + place - own[after - 1] < own[after] - own[0] - place,
                )
        };
        let views = Vec::from_iter(
            spread(covered, if is_dense { covered } else { own.len() }).into_iter().map(nearest),
        );
        let filled = (own.len() < covered).then(|| sinogram.select(Axis(0), &views));
        let measured = span::measure(
            filled.as_ref().map_or(sinogram.view(), |it| it.view()),
            expects_full_turn,
            is_parallel,
        );

        let turn = |end: f64, inclusive| Span { start: 0.0, end, inclusive };
        let default = turn(if expects_full_turn { 360.0 } else { 180.0 }, false);
        let is_whole = is_dense && covered == all;
        let stride = covered as f64 / views.len() as f64;
        let range = match measured {
            Measured::Steps(steps)
                if is_whole || steps < 0.8 * views.len() as f64 && !expects_full_turn =>
            {
                let miss = |range: &Span<f64>| {
                    (stride * steps * range.end / 180.0
                        - (all - usize::from(range.inclusive)) as f64)
                        .abs()
                };
                let usual = [(180.0, false), (180.0, true), (360.0, false), (360.0, true)]
                    .map(|(end, closed)| turn(end, closed));
                let usual = usual.into_iter().filter(|range| is_dense || !range.inclusive);
                let nearest = usual.min_by(|a, b| miss(a).total_cmp(&miss(b))).unwrap_or(default);
                let found = turn((1800.0 * all as f64 / (stride * steps)).round() / 10.0, false);
                if miss(&nearest)
                    < (0.002 * all as f64).max(if is_dense { 0.7 } else { 3.0 * stride })
                {
                    nearest
                } else {
                    found
                }
            }
            Measured::Other if is_whole => return Self::Contradicted,
            Measured::Unknown if is_whole && places.is_none() => return Self::Unknown,
            _ => default,
        };
        Self::Even { range, places }
    }

    /// The angle of each of the scan's projections.
    pub fn degrees(&self, scan: &Acquisition) -> Option<Vec<f64>> {
        let (count, places) = scan.places();
        let stored = self.stored_degrees(count)?;
        Some(places.map(|place| stored[place]).collect())
    }

    /// The same of all that are stored, which are so many.
    pub fn stored_degrees(&self, count: usize) -> Option<Vec<f64>> {
        match self {
            Self::Even { range, places: None } => Some(range.steps(count)),
            Self::Even { range, places: Some(places) } => {
                let all = range.steps(places.last()? + 1);
                Some(places.iter().map(|&place| all[place]).collect())
            }
            _ => None,
        }
    }
}
