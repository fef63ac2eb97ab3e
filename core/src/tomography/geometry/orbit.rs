//! Views that lie near a circle or a helix about z, and so suit a filtered back-projection.

use std::f64::consts::{PI, TAU};
use std::ops::Range;

use super::trajectory::{Point, Pose, Trajectory, along, dot, extent, norm};
use super::{Beam, Geometry, MAX_MAGNIFICATION, Rays, Turn};
use crate::Result;
use crate::tomography::statistics::median;

/// A source may stray from the ideal path by this share of its radius, and a parallel beam by this slope.
const STRAY: f64 = 0.05;
/// The least cosine between a detector's rows and the path.
const ALIGNED: f64 = 0.95;
/// A source that rises by fewer pixels in the whole scan stays on a circle.
const LEAST_RISE: f64 = 2.0;
/// An axis outside these shares of the detector's width makes a half acquisition.
const MIDDLE: Range<f64> = 0.4..0.6;

/// The ideal path, in voxels.
#[derive(Clone, Copy, Debug)]
pub struct Helix {
    pub radius: f64,
    /// The source's z at the angle 0, and its growth in a radian.
    pub height: f64,
    pub rise: f64,
    /// At the axis: how far the detector's middle is above the source, and half its height.
    pub offset: f64,
    pub half_height: f64,
}

#[derive(Clone, Debug)]
pub struct Orbit {
    pub real: Trajectory,
    /// For each view, a detector that meets the axis, and whose rows follow the source's path.
    pub ideal: Vec<Pose>,
    /// The circle that is nearest. On a helix its angles go on counting.
    pub circle: Geometry,
    pub helix: Option<Helix>,
    /// A row of an ideal detector stays within so many of the same row of the real one.
    margin: f64,
}

/// From the axis toward the source.
fn outward(pose: &Pose) -> Point {
    if pose.is_parallel { pose.source.map(|part| -part / norm(pose.source)) } else { pose.source }
}

fn tangent(angle: f64) -> Point {
    [angle.cos(), -angle.sin(), 0.0]
}

/// The value at 0 and the slope of the straight line that fits best.
fn line(points: &[[f64; 2]]) -> [f64; 2] {
    let [x, y] = [0, 1].map(|i| points.iter().map(|it| it[i]).sum::<f64>() / points.len() as f64);
    let moment =
        |i: usize, mean: f64| points.iter().map(|it| (it[0] - x) * (it[i] - mean)).sum::<f64>();
    let slope = moment(1, y) / moment(0, x).max(1e-30);
    [y - slope * x, slope]
}

impl Orbit {
    /// Nothing, if the views of this checked geometry lie otherwise.
    pub fn of(geometry: &Geometry) -> Option<Self> {
        let real = geometry.trajectory();
        let [count, rows, columns] = real.scan_shape();
        let is_parallel = geometry.beam != Beam::Cone;
        let mut last = geometry.radians()[0];
        let angles =
            Vec::from_iter(real.poses.iter().zip(geometry.radians()).map(|(pose, &given)| {
                let [x, y, _] = outward(pose);
                let near = if geometry.poses.is_some() {
                    last
                } else {
                    given + PI * f64::from(geometry.rays.divergence < 0.0)
                };
                last = near + (x.atan2(y) - near + PI).rem_euclid(TAU) - PI;
                last
            }));
        let radii = Vec::from_iter(real.poses.iter().map(outward).map(|[x, y, _]| x.hypot(y)));
        let radius = median(radii.iter().copied());
        let heights = Vec::from_iter(
            angles.iter().zip(&real.poses).map(|(&angle, pose)| [angle, outward(pose)[2]]),
        );
        let [height, rise] = line(&heights);
        let strays = |view: usize| {
            let (pose, [angle, z]) = (&real.poses[view], heights[view]);
            (radii[view] - radius).hypot(z - height - rise * angle) > STRAY * radius
                || dot(pose.across, tangent(angle)).abs() < ALIGNED * norm(pose.across)
        };
        if radius < 1e-3 || (0..count).any(strays) {
            return None;
        }

        let on_axis = |pose: &Pose| {
            let ([x, y, _], step) = (outward(pose), pose.direction(pose.middle));
            let share = -(x * x + y * y) / (x * step[0] + y * step[1]);
            if is_parallel { *pose } else { pose.magnified(share) }
        };
        let mut ideal = Vec::from_iter(real.poses.iter().map(on_axis));
        let usual = |measure: &dyn Fn(&Pose) -> f64| median(ideal.iter().map(measure));
        let pixel = usual(&|pose| norm(pose.across));
        let [first, end] = extent(angles.iter().copied());
        let [low, high] = extent(ideal.iter().map(|pose| pose.middle[2]));
        let travel = if is_parallel { high - low } else { rise.abs() * (end - first) };
        let helix = (travel > LEAST_RISE * pixel.max(0.005 * radius) || geometry.pitch != 0.0)
            .then(|| Helix {
                radius,
                height,
                rise,
                offset: usual(&|pose| pose.middle[2] - pose.source[2]),
                half_height: usual(&|pose| pose.down[2].abs()) * rows as f64 / 2.0,
            });
        let center = (columns as f64 - 1.0) / 2.0
            + usual(&|pose| pose.project([0.0, 0.0, pose.middle[2]])[1]);
        let is_inclined = usual(&|pose| pose.down[2].abs() / norm(pose.down)) < ALIGNED;
        let is_shifted = !MIDDLE.contains(&((center + 0.5) / columns as f64));
        let turn = Turn::new(&angles);
        let is_half = if geometry.poses.is_some() {
            is_shifted && turn.is_full && !is_inclined
        } else {
            geometry.is_half_acquisition
        };
        let fan =
            if is_parallel { 0.0 } else { 2.0 * (columns as f64 / 2.0 * pixel / radius).atan() };
        let is_covered = match helix {
            // Each voxel of the field of view has to stay on the detector for half a turn and the fan.
            Some(it) => {
                let stay = 2.0 * it.half_height * (1.0 - (fan / 2.0).sin()) / rise.abs();
                !(is_parallel || is_inclined || is_half) && stay.min(end - first) > PI + fan / 2.0
            }
            None => {
                geometry.poses.is_none()
                    || turn.is_full
                    || !is_inclined && turn.span() + 1e-3 > PI + fan
            }
        };
        if !is_covered || !(-0.5..columns as f64 - 0.5).contains(&center) {
            return None;
        }

        for (pose, &angle) in ideal.iter_mut().zip(&angles) {
            let level = tangent(angle);
            let path = along(level, helix.map_or(0.0, |it| it.rise / it.radius), [0.0, 0.0, 1.0]);
            pose.across =
                along([0.0; 3], dot(pose.across, level).signum() * norm(pose.across), path);
            pose.down = match helix {
                Some(_) => [0.0, 0.0, pose.down[2]],
                None => along(pose.down, -dot(pose.down, level), level),
            };
        }
        let corners = [-0.5, 0.5]
            .map(|down| [-0.5, 0.5].map(|across| [down * rows as f64, across * columns as f64]));
        let strayed = ideal.iter().zip(&real.poses).flat_map(|(ideal, real)| {
            corners
                .as_flattened()
                .iter()
                .map(|&place| (real.project(ideal.pixel(place))[0] - place[0]).abs())
        });
        let margin = extent(strayed)[1] + 4.0;
        let sense = dot(real.poses[0].across, tangent(angles[0])).signum();
        let mut circle = Geometry::from_radians(columns, angles)
            .with_center(center)
            .with_half_acquisition(is_half);
        circle.rays = Rays {
            divergence: if is_parallel { 0.0 } else { sense * pixel / radius },
            radians: 0.0,
        };
        Some(Self { real, ideal, circle, helix, margin })
    }

    /// The least and the greatest row that each view needs for some slices, on a detector with no end.
    fn spans(&self, slices: Range<usize>) -> impl Iterator<Item = [f64; 2]> {
        let [x, y, middle] = self.real.half_extent();
        let heights = [slices.start, slices.end - 1].map(|z| z as f64 - middle);
        self.ideal.iter().map(move |pose| {
            let corners = (0..8)
                .map(|bits: usize| [[-x, x][bits & 1], [-y, y][bits >> 1 & 1], heights[bits >> 2]]);
            let rows = corners.flat_map(|corner| match pose.homogeneous(corner) {
                [row, _, depth] if depth * f64::from(MAX_MAGNIFICATION) > 1.0 => [row / depth; 2],
                _ => [-1e9, 1e9],
            });
            let [top, bottom] =
                extent(rows).map(|row| row + (self.real.detector[0] as f64 - 1.0) / 2.0);
            [top - self.margin, bottom + self.margin]
        })
    }

    /// The views and the rows that some slices are made from.
    pub fn footprint(&self, slices: Range<usize>) -> [Range<usize>; 2] {
        let [count, height, _] = self.real.scan_shape();
        if self.helix.is_some() {
            let sees =
                |(_, [top, bottom]): &(usize, [f64; 2])| *top < height as f64 && *bottom > 0.0;
            let views =
                Vec::from_iter(self.spans(slices).enumerate().filter(sees).map(|(view, _)| view));
            return [
                views.first().zip(views.last()).map_or(0..1, |(&first, last)| first..last + 1),
                0..height,
            ];
        }
        let [top, bottom] = extent(self.spans(slices).flatten());
        let margin = self.margin as usize;
        let first = (top as usize).min(height.saturating_sub(margin));
        [0..count, first..(bottom as usize + 1).max(margin).min(height)]
    }

    /// The most rows that any run of so many slices needs.
    pub fn most_rows(&self, slices: usize) -> usize {
        let of_run = |first: usize| {
            let [top, bottom] = extent(self.spans(first..first + slices).flatten());
            (bottom - top + 3.0).min(self.real.detector[0] as f64) as usize
        };
        match self.helix {
            Some(_) => self.real.detector[0],
            None => of_run(0).max(of_run(self.real.volume[0].saturating_sub(slices))),
        }
    }

    /// The angles between which each view of a helix stands.
    pub fn intervals(&self) -> Vec<[f64; 2]> {
        let angles = self.circle.radians();
        let mut order = Vec::from_iter(0..angles.len());
        order.sort_by(|&a, &b| angles[a].total_cmp(&angles[b]));
        let at = |place: usize| angles[order[place.min(order.len() - 1)]];
        let mut intervals = vec![[0.0; 2]; angles.len()];
        for (place, &view) in order.iter().enumerate() {
            intervals[view] =
                [place.saturating_sub(1), place + 1].map(|other| (at(other) + at(place)) / 2.0);
        }
        intervals
    }

    /// `(views, columns)`: what each ray counts for before it is filtered. A helix is weighted afterwards.
    pub fn ray_weights(&self, scale: f64) -> Result<Vec<f32>> {
        match self.helix {
            Some(_) => Ok(vec![scale as f32; self.ideal.len() * self.real.detector[1]]),
            None => self.circle.ray_weights(scale),
        }
    }
}
