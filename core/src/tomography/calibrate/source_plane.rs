//! The row of a cone beam's source, and the roll of its detector.
//!
//! Only in the source's plane is a ray measured again from its other end, as [`conjugates`](super::conjugates)
//! tells. Away from it, a detail is magnified differently in the two views, and their mismatch grows with the
//! square of the distance.

use std::f64::consts::{PI, TAU};

use ndarray::{Array1, Array2, Array3, Axis};
use rayon::prelude::*;

use super::images::{blur_along, read_binned, sample, slopes};
use super::projections::{Frames, spread};
use super::tilt::Line;
use crate::Result;
use crate::tomography::geometry::{Geometry, Turn};
use crate::tomography::statistics::{fit, vertex};

/// The pairs of frames that are read, and the most pixels a side that they keep.
const PAIRS: usize = 28;
const SIDE: usize = 512;
/// Each group of pairs is left out once, for the standard error.
const GROUPS: usize = 4;
/// In the plane, the mismatch is less than this.
const WORST_MISMATCH: f64 = 0.3;
/// A plane that is further off than this many rows, and that moves a voxel by the second number, is used.
const LEAST_MOVE: [f64; 2] = [1.5, 0.25];
/// A sample's few details may pull the plane by this share of the distance at which the mismatch has clearly risen.
const PULL: f64 = 0.55;
const MAX_ROLL: f64 = 5.0;

/// Binned frames that measure some rays twice.
pub struct Pairs {
    images: Array3<f32>,
    bin: f64,
    /// The two images, and how many of their columns beside the axis the ray is in the first.
    pairs: Vec<([usize; 2], f64)>,
    /// The axis's column in the middle row, and the columns beside a ray that nearly share its other end.
    center: f64,
    reach: i32,
    /// Half the angle of the fan.
    half_angle: f64,
}

/// For each row, the energy of the pairs' differences and that of the rays themselves.
type Energies = [Array1<f64>; 2];

/// The row with the least mismatch, and that mismatch.
fn dip([misses, energies]: &Energies) -> (usize, f64) {
    let width = (misses.len() / 40).max(1);
    let floor = 0.05 * (2 * width + 1) as f64 * energies.mean().unwrap_or(0.0) + 1e-30;
    let ratios = misses.windows(2 * width + 1).into_iter().zip(energies.windows(2 * width + 1));
    let ratios = ratios.map(|(misses, energies)| (misses.sum() + floor) / (energies.sum() + floor));
    ratios
        .zip(width..)
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .map_or((0, 1.0), |(ratio, row)| (row, ratio))
}

/// The vertex of the mismatch's parabola about a row, and the rows to either side at which the mismatch has clearly
/// risen, if it does.
fn plane_near([misses, energies]: &Energies, row: usize, least: f64) -> Option<(f64, [usize; 2])> {
    let width = (misses.len() / 40).max(1);
    let sum = |values: &Array1<f64>, at: usize| {
        (at - width..=at + width).map(|it| values[it]).sum::<f64>()
    };
    let has_risen = |&at: &usize| {
        sum(misses, at) > 2.5 * sum(misses, row)
            && sum(misses, at) > (3.0 * least).min(0.5) * sum(energies, at)
    };
    let risen = [(width..row).rev().find(has_risen)?, (row..misses.len() - width).find(has_risen)?];
    let reach = risen.map(|at| at.abs_diff(row)).into_iter().max()?.max(2) + width;
    let near = row.saturating_sub(reach)..misses.len().min(row + reach + 1);
    let usual = near.clone().map(|at| energies[at]).sum::<f64>() / near.len() as f64;
    let [_, linear, square] = fit(near.map(|at| {
        let (offset, scale) = (at as f64 - row as f64, (energies[at] + usual).recip());
        ([1.0, offset, offset * offset].map(|term| term * energies[at] * scale), misses[at] * scale)
    }));
    let offset = -linear / (2.0 * square);
    (square > 0.0 && offset.abs() < reach as f64 / 2.0).then_some((row as f64 + offset, risen))
}

impl Pairs {
    /// For a geometry with the axis's column and the right sense. Nothing, if the cone is too narrow for its
    /// source's row to matter, or if too few rays are measured twice.
    pub fn read(scan: &dyn Frames, geometry: &Geometry) -> Result<Option<Self>> {
        let ([_, height, width], radians, rays) = (scan.shape(), geometry.radians(), geometry.rays);
        let half_angle = rays.fan_angle(width as f64 / 2.0).abs();
        let bin = width.max(height).div_ceil(SIDE);
        if height < 16 * bin || half_angle * (height as f64) < 2.0 {
            return Ok(None);
        }
        let (turn, center) = (Turn::new(radians), geometry.center());
        let overlap = 0.8 * center.min(width as f64 - 1.0 - center);
        let partner = |(&(angle, view), number): (&(f64, usize), usize)| {
            let column = overlap * [0.0, 0.4, -0.4, 0.8, -0.8][number % 5];
            let (others, share) = turn.between(angle + PI - 2.0 * rays.fan_angle(column))?;
            Some([view, others[usize::from(share > 0.5)]])
        };
        let all = Vec::from_iter(turn.views.iter().zip(0..).filter_map(partner));
        let mut frames =
            Vec::from_iter(spread(all.len(), PAIRS).into_iter().flat_map(|it| all[it]));
        frames.sort_unstable();
        frames.dedup();
        let mut pairs = Vec::new();
        for (first, second) in (0..frames.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let fan =
                (PI - (radians[frames[second]] - radians[frames[first]]).rem_euclid(TAU)) / 2.0;
            let column = fan.tan() / rays.divergence;
            pairs
                .extend((column.abs() < overlap).then_some(([first, second], column / bin as f64)));
        }
        if pairs.len() < 2 * GROUPS {
            return Ok(None);
        }
        Ok(Some(Self {
            images: read_binned(scan, &frames, [bin; 2])?,
            bin: bin as f64,
            pairs,
            center: (center + 0.5) / bin as f64 - 0.5,
            reach: (0.5 / half_angle).min(8.0).min(overlap / 4.0 / bin as f64) as i32,
            half_angle,
        }))
    }

    /// The energies of each group, for an axis of this tilt.
    fn energies(&self, radians: f64) -> Vec<Energies> {
        let (_, height, _) = self.images.dim();
        let ((sine, cosine), middle) = (radians.sin_cos(), (height as f64 - 1.0) / 2.0);
        let of_group = |group: usize| {
            let mut sums = [0; 2].map(|_| Array1::zeros(height));
            for &(views, column) in self.pairs.iter().skip(group).step_by(GROUPS) {
                let [a, b] = [(views[0], 1.0), (views[1], -1.0)].map(|(view, side)| {
                    let mut strip =
                        Array2::from_shape_fn((height, 2 * self.reach as usize + 1), |(y, x)| {
                            let (along, across) = (
                                y as f64 - middle,
                                side * (column + x as f64 - f64::from(self.reach)),
                            );
                            let place = [
                                middle + along * cosine - across * sine,
                                self.center + along * sine + across * cosine,
                            ];
                            sample(self.images.index_axis(Axis(0), view), place)
                        });
                    (0..2).for_each(|axis| blur_along(strip.view_mut(), axis, 1.2));
                    slopes(strip.view(), 0).mapv(f64::from)
                });
                sums[0] += &(&a - &b).pow2().sum_axis(Axis(1));
                sums[1] += &(a.pow2() + b.pow2()).sum_axis(Axis(1));
            }
            sums
        };
        (0..GROUPS).into_par_iter().map(of_group).collect()
    }

    fn total(groups: &[Energies], left_out: Option<usize>) -> Energies {
        let kept = groups.iter().enumerate().filter(|(group, _)| Some(*group) != left_out);
        [0, 1].map(|part| {
            kept.clone().fold(Array1::zeros(groups[0][0].len()), |sum, (_, own)| sum + &own[part])
        })
    }

    /// The axis, if it is surely tilted. A full turn has a better measure.
    pub fn roll(&self) -> Option<Line> {
        let step = 1.0 / self.images.dim().2 as f64;
        let at = |steps: i32| dip(&Self::total(&self.energies(f64::from(steps) * step), None)).1;
        let (most, upright) = ((MAX_ROLL.to_radians() / step) as i32, at(0));
        let (best, least) =
            (-most..=most).step_by(2).map(|it| (it, at(it))).min_by(|a, b| a.1.total_cmp(&b.1))?;
        let best = (best - 1..=best + 1).min_by(|&a, &b| at(a).total_cmp(&at(b)))?;
        let radians =
            step * (f64::from(best) + vertex([best - 1, best, best + 1].map(at)).clamp(-1.0, 1.0));
        let column = (self.center + 0.5) * self.bin - 0.5;
        let line =
            Line { column, slope: radians.tan(), error: 0.25 * step, gain: upright / least - 1.0 };
        (least < WORST_MISMATCH && least < 0.6 * upright && best.abs() < most).then_some(line)
    }

    /// The source's row on frames whose tilt is undone, if the rays tell it. It is the `assumed` one unless they
    /// surely tell another.
    pub fn row(&self, radians: f64, assumed: f64) -> Option<f64> {
        let groups = self.energies(radians);
        let all = Self::total(&groups, None);
        let (row, least) = Some(dip(&all)).filter(|dip| dip.1 < WORST_MISMATCH)?;
        let (plane, risen) = plane_near(&all, row, least)?;
        let others =
            (0..GROUPS).map(|group| plane_near(&Self::total(&groups, Some(group)), row, least));
        let variance = others.map(|other| Some((other?.0 - plane).powi(2))).sum::<Option<f64>>()?;
        let (found, error) = ((plane + 0.5) * self.bin - 0.5, variance.sqrt() * self.bin);
        let least =
            (3.0 * error).max(LEAST_MOVE[0] * self.bin).max(LEAST_MOVE[1] / self.half_angle);
        let pull = PULL * (risen[1] - risen[0]) as f64 / 2.0 * self.bin;
        match (found - assumed).abs() > least {
            true => ((found - assumed).abs() > pull).then(|| (10.0 * found).round() / 10.0),
            false => (error * self.half_angle < 0.3).then_some(assumed),
        }
    }
}
