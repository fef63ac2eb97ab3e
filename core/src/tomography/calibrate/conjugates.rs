//! The centre and the sense of rotation of a fan beam, from rays that it measures twice.
//!
//! The ray `u` columns beside the axis, at the angle γ in the fan, is met again from its other end at
//! `−u` once the scan has turned by `π − 2γ` (Liu and Malcolm, Optical Engineering 45, 2006). The
//! mismatch of all such pairs is least at the true centre. It is searched for from coarse columns to fine.

use std::f64::consts::PI;
use std::ops::Range;

use ndarray::{Array2, ArrayView2, Axis};
use rayon::prelude::*;

use super::mirror::smooth;
use super::search::Effort;
use crate::blur::gaussian_taps;
use crate::tomography::geometry::{Rays, Turn};
use crate::tomography::statistics::vertex;

/// Every centre is tried on at most so many columns.
const COARSE_COLUMNS: usize = 128;
/// The senses and the edges are compared on at most so many, where noise counts little.
const CALM_COLUMNS: usize = 512;
const VIEWS: usize = 96;
/// In a level's own columns.
const BLUR: f64 = 1.2;
const LEAST_OVERLAP: usize = 8;
/// Rays that vary less than this share of the usual variance count as blank.
const BLANK: f64 = 1e-4;
/// A sure centre has a lesser mismatch, and other measures within so many pixels.
const WORST_MISMATCH: f64 = 0.1;
const AGREEMENT: f64 = 0.6;
/// The opposite sense fits better if its mismatch is below this share. In a full turn both senses compare the
/// same rays, so a search that persists takes the second share there.
const CLEAR_LEAD: [f64; 2] = [0.5, 0.8];

/// What the rays tell.
pub struct Finding {
    /// Among the sinogram's columns, in the sense that fits better.
    pub column: f64,
    pub is_sure: bool,
    pub is_reversed: bool,
    /// In neither sense do the two ends of a ray resemble each other.
    pub is_contradicted: bool,
}

/// The sinogram with so many columns as one.
struct Level {
    bin: usize,
    values: Array2<f32>,
    variance: f64,
}

/// For each of some views, and each half column beside the axis: the two views about the ray's other
/// end, and the weight of the second.
type Partners = Vec<(usize, Vec<Option<([u32; 2], f32)>>)>;

struct Comparison<'a> {
    level: &'a Level,
    partners: Partners,
}

#[derive(Clone, Copy)]
struct Dip {
    column: f64,
    mismatch: f64,
}

/// Which of the rays are compared, and how.
#[derive(Clone)]
struct Measure {
    /// Quarters of the views.
    quarters: Range<usize>,
    by_slopes: bool,
}

const VALUES: Measure = Measure { quarters: 0..4, by_slopes: false };

/// From the finest to the coarsest. With `only_motion`, what stays on the detector is taken away.
fn levels(sinogram: ArrayView2<f32>, only_motion: bool) -> Vec<Level> {
    let taps = gaussian_taps(BLUR);
    let bins = std::iter::successors(Some(1), |bin| {
        (sinogram.ncols() / bin > COARSE_COLUMNS).then_some(2 * bin)
    });
    let level = |bin: usize| {
        let mut values = Array2::zeros((sinogram.nrows(), sinogram.ncols() / bin));
        let lines =
            values.as_slice_mut().expect("it is new").par_chunks_mut(sinogram.ncols() / bin);
        lines.enumerate().for_each(|(view, line): (_, &mut [f32])| {
            let profile = sinogram.row(view);
            let binned = Vec::from_iter(
                profile
                    .exact_chunks(bin)
                    .into_iter()
                    .map(|some| f64::from(some.sum()) / bin as f64),
            );
            let mean = binned.iter().sum::<f64>() / binned.len() as f64;
            line.iter_mut()
                .zip(smooth(&binned, &taps))
                .for_each(|(value, blurred)| *value = (blurred + mean) as f32);
        });
        if only_motion {
            values -= &values.mean_axis(Axis(0)).expect("there are views");
        }
        let variance = values.outer_iter().map(|line| f64::from(line.var(0.0))).sum::<f64>()
            / values.nrows() as f64;
        Level { bin, values, variance }
    };
    bins.map(level).collect()
}

impl<'a> Comparison<'a> {
    fn new(level: &'a Level, turn: &Turn, rays: Rays) -> Self {
        let columns = level.values.ncols();
        let turns = Vec::from_iter((0..2 * columns - 1).map(|place| {
            PI - 2.0
                * rays.fan_angle((place as f64 - (columns - 1) as f64) / 2.0 * level.bin as f64)
        }));
        let has_partner = |view: &&(f64, usize)| {
            turns.iter().step_by(columns.div_ceil(8)).any(|by| turn.between(view.0 + by).is_some())
        };
        let views = Vec::from_iter(turn.views.iter().filter(has_partner));
        let partners =
            views.par_iter().step_by(views.len().div_ceil(VIEWS).max(1)).map(|&&(angle, view)| {
                let partner = |by: &f64| {
                    turn.between(angle + by)
                        .map(|(views, share)| (views.map(|view| view as u32), share as f32))
                };
                (view, turns.iter().map(partner).collect())
            });
        Self { level, partners: partners.collect() }
    }

    /// Column `x` meets column `doubled − x`. It is from 0 for equal rays to 1 for unrelated ones.
    fn mismatch(&self, doubled: usize, measure: &Measure) -> f64 {
        let values = &self.level.values;
        let columns = values.ncols();
        let [first, end] = [measure.quarters.start, measure.quarters.end]
            .map(|quarter| quarter * self.partners.len() / 4);
        let [mut difference, mut variation, mut samples] = [0.0; 3];
        for (view, partners) in &self.partners[first..end] {
            let [mut count, mut sum_a, mut sum_b, mut squares, mut misses] = [0.0; 5];
            let mut before = None;
            for x in (doubled + 1).saturating_sub(columns)..columns.min(doubled + 1) {
                let ends = partners[2 * x + columns - 1 - doubled].map(|(others, share)| {
                    let [early, late] = others.map(|other| values[(other as usize, doubled - x)]);
                    [values[(*view, x)], early + share * (late - early)].map(f64::from)
                });
                let compared = match (ends, std::mem::replace(&mut before, ends)) {
                    (Some([a, b]), Some([c, d])) if measure.by_slopes => [a - c, b - d],
                    (Some(ends), _) if !measure.by_slopes => ends,
                    _ => continue,
                };
                let [a, b] = compared;
                count += 1.0;
                sum_a += a;
                sum_b += b;
                squares += a * a + b * b;
                misses += (a - b) * (a - b);
            }
            if count > 0.0 {
                difference += misses - (sum_a - sum_b).powi(2) / count;
                variation += squares - (sum_a * sum_a + sum_b * sum_b) / count;
                samples += count;
            }
        }
        let floor =
            1e-30 + if measure.by_slopes { 0.0 } else { BLANK * self.level.variance * samples };
        (difference + floor) / (variation + floor)
    }

    fn candidates(&self) -> Range<usize> {
        LEAST_OVERLAP..(2 * self.level.values.ncols() - 1).saturating_sub(LEAST_OVERLAP)
    }

    fn column_of(&self, doubled: f64) -> f64 {
        (doubled / 2.0 + 0.5) * self.level.bin as f64 - 0.5
    }

    /// The best of all centres, unless another is nearly as good.
    fn best(&self) -> Option<(f64, bool)> {
        let columns = self.level.values.ncols();
        // A short overlap holds few independent samples.
        let cost = |doubled: usize| {
            self.mismatch(doubled, &VALUES)
                + 2.0 * BLUR / (columns - doubled.abs_diff(columns - 1)) as f64
        };
        let costs: Vec<f64> = self.candidates().into_par_iter().map(cost).collect();
        let is_dip =
            |&place: &usize| costs[place] < costs[place - 1] && costs[place] <= costs[place + 1];
        let mut dips = Vec::from_iter((1..costs.len().saturating_sub(1)).filter(is_dip));
        dips.sort_by(|&a, &b| costs[a].total_cmp(&costs[b]));
        let best = *dips.first()?;
        let is_alone = dips.get(1).is_none_or(|&rival| costs[rival] > 1.25 * costs[best]);
        Some((self.column_of((LEAST_OVERLAP + best) as f64), is_alone))
    }

    /// The dip that lies downhill from a column, if it is near.
    fn descend(&self, column: f64, measure: &Measure) -> Option<Dip> {
        let mut doubled = (2.0 * ((column + 0.5) / self.level.bin as f64 - 0.5)).round() as usize;
        for _ in 0..16 {
            if !self.candidates().contains(&doubled) {
                break;
            }
            let at = |doubled: usize| self.mismatch(doubled, measure);
            let (own, (before, after)) =
                rayon::join(|| at(doubled), || rayon::join(|| at(doubled - 1), || at(doubled + 1)));
            if own < before && own <= after {
                let column = self.column_of(doubled as f64 + vertex([before, own, after]));
                return Some(Dip { column, mismatch: own });
            }
            doubled = if before < after { doubled - 1 } else { doubled + 1 };
        }
        None
    }
}

/// The search in one sense of rotation.
struct Descent<'a> {
    is_alone: bool,
    calm: Comparison<'a>,
    at_calm: Dip,
    /// At the finest level that has one.
    column: f64,
}

impl<'a> Descent<'a> {
    fn new(levels: &'a [Level], turn: &Turn, rays: Rays) -> Option<Self> {
        let mut found: Option<Self> = None;
        for level in levels.iter().rev() {
            let comparison = Comparison::new(level, turn, rays);
            let (column, is_alone) = match &found {
                Some(coarser) => (coarser.column, coarser.is_alone),
                None => comparison.best()?,
            };
            let Some(dip) = comparison.descend(column, &VALUES) else { break };
            found = Some(match found {
                Some(coarser) if level.values.ncols() > CALM_COLUMNS => {
                    Self { column: dip.column, ..coarser }
                }
                _ => Self { is_alone, calm: comparison, at_calm: dip, column: dip.column },
            });
        }
        found
    }

    /// Whether the edges, and either half of the views, tell the same.
    fn is_confirmed(&self) -> bool {
        let agrees = |measure: Measure, tolerance: f64| {
            let dip = self.calm.descend(self.column, &measure);
            dip.is_some_and(|dip| (dip.column - self.column).abs() < tolerance)
        };
        self.is_alone
            && self.at_calm.mismatch < WORST_MISMATCH
            && agrees(Measure { by_slopes: true, ..VALUES }, AGREEMENT)
            // The halves of a short scan's views hold the same rays, but its quarters do not.
            && [0..1, 1..2].into_iter().all(|quarters| agrees(Measure { quarters, ..VALUES }, 2.0 * AGREEMENT))
    }
}

/// For finite line integrals `(angles, columns)` in the source's plane. Nothing, if they are blank or
/// no ray is measured twice.
pub fn search(
    sinogram: ArrayView2<f32>,
    turn: &Turn,
    rays: Rays,
    effort: Effort,
) -> Option<Finding> {
    if sinogram.ncols() < 2 * LEAST_OVERLAP {
        return None;
    }
    let whole = levels(sinogram, false);
    let lead = CLEAR_LEAD[usize::from(turn.is_full && effort == Effort::Persist)];
    let reversed = Rays { divergence: -rays.divergence, ..rays };
    let (found, rays, is_reversed) = match [rays, reversed]
        .map(|rays| Descent::new(&whole, turn, rays))
    {
        [own, Some(other)]
            if other.at_calm.mismatch
                < lead
                    * own.as_ref().map_or(WORST_MISMATCH, |own| own.at_calm.mismatch.min(0.5)) =>
        {
            (other, reversed, true)
        }
        [own, _] => (own?, rays, false),
    };
    // Stripes and slits stay in their places, and may be symmetric about another column.
    let is_misled = turn.is_full && {
        let moving = levels(sinogram, true);
        let second =
            Descent::new(&moving, turn, rays).filter(|second| second.at_calm.mismatch < 0.3);
        second.is_some_and(|second| (second.column - found.column).abs() > AGREEMENT)
    };
    Some(Finding {
        column: found.column,
        is_sure: found.is_confirmed() && !is_misled,
        is_reversed,
        is_contradicted: found.at_calm.mismatch > 0.5,
    })
}

/// Whether what moves in a full turn clearly fits the opposite sense of rotation, about a known column. A
/// concentric sample shows its sense only in that, and perhaps not in the source's plane.
pub fn moves_in_reverse(sinogram: ArrayView2<f32>, turn: &Turn, rays: Rays, column: f64) -> bool {
    let levels = levels(sinogram, true);
    let coarsest = levels.last().expect("there is one");
    // In a narrow overlap, the fan is too narrow and too little moves.
    let overlap = 2.0 * column.min(sinogram.ncols() as f64 - 1.0 - column) / coarsest.bin as f64;
    if overlap < 4.0 * LEAST_OVERLAP as f64 {
        return false;
    }
    let [own, other] = [1.0, -1.0].map(|sign| {
        let rays = Rays { divergence: sign * rays.divergence, ..rays };
        Comparison::new(coarsest, turn, rays).descend(column, &VALUES)
    });
    let is_near = |dip: &Dip| (dip.column - column).abs() < coarsest.bin as f64;
    let own = own.map_or(0.5, |own| own.mismatch.min(0.5));
    other.filter(is_near).is_some_and(|other| other.mismatch < CLEAR_LEAD[1] * own)
}
