//! Which views and rows an iterative method needs for some slices, and the larger grid that their rays cross.
//!
//! Whatever the rays meet outside the grid would otherwise pile up in its last slices and its rim.

use std::f64::consts::{FRAC_PI_4, SQRT_2};
use std::ops::Range;

use super::trajectory::{Point, Pose, Trajectory, along, extent, norm};

/// The slices to either side of a slab whose rays are fitted too.
const MARGIN: f64 = 6.0;
/// A sample that is wider than the detector gets a grid that is so much wider than the field of view.
const WIDENING: f64 = 1.5;
/// Rays that rise more steeply cross too many slices for slabs.
const STEEPEST: f64 = 0.85;

/// A part of the problem.
#[derive(Clone, Debug, PartialEq)]
pub struct Slab {
    pub views: Range<usize>,
    pub rows: Range<usize>,
    /// The slices that are solved for, which may reach beyond the volume's.
    pub slices: Range<isize>,
}

impl Slab {
    /// The numbers of its views, rows and slices.
    pub fn sizes(&self) -> [usize; 3] {
        [self.views.len(), self.rows.len(), self.slices.len()]
    }
}

#[derive(Clone, Debug)]
pub struct Slabs {
    pub whole: Trajectory,
    /// The height and the width of the grid that is solved for.
    pub plane: [usize; 2],
    /// That of the field of view, or of the wider grid.
    radius: f64,
    /// The views go round z, so that some slices need only some rays.
    is_axial: bool,
}

fn slope([x, y, z]: Point) -> f64 {
    z.abs() / x.hypot(y)
}

/// The point of a ray that is nearest to the axis, or for a steep ray to the origin.
fn nearest([point, step]: [Point; 2]) -> Point {
    let axes = if slope(step) < 2.0 * STEEPEST { 0..2 } else { 0..3 };
    let dot = |a: Point, b: Point| axes.clone().map(|i| a[i] * b[i]).sum::<f64>();
    along(point, -dot(point, step) / dot(step, step), step)
}

impl Slabs {
    /// `is_wide` says that the sample leaves the detector at its sides.
    pub fn new(whole: Trajectory, is_wide: bool) -> Self {
        let [rows, columns] = whole.detector.map(|len| len as f64);
        let edges = whole.poses.iter().flat_map(|pose| {
            [0.0, columns - 1.0]
                .map(|column| nearest(whole.ray(pose, [(rows - 1.0) / 2.0, column])))
        });
        let seen = extent(edges.map(|[x, y, _]| x.hypot(y)))[1];
        let is_axial = whole.poses.iter().all(|pose| slope(pose.direction(pose.middle)) < STEEPEST);
        let sources = whole.poses.iter().filter(|pose| !pose.is_parallel);
        let distance =
            |&Pose { source: [x, y, z], .. }: &Pose| norm([x, y, if is_axial { 0.0 } else { z }]);
        let room =
            extent(sources.map(distance))[0] / if is_axial { SQRT_2 } else { 3f64.sqrt() } - 3.0;
        let radius = (seen * if is_wide { WIDENING } else { 1.0 }).min(1e6);
        let plane = [1, 2].map(|axis| widened(whole.volume[axis], radius.min(room)));
        let radius = radius.min(plane[0].max(plane[1]) as f64 / 2.0);
        Self { whole, plane, radius, is_axial }
    }

    /// The least and the greatest row of a view that some slices project to, on a detector with no end.
    fn span(&self, pose: &Pose, slices: &Range<usize>) -> [f64; 2] {
        let middle = self.whole.half_extent()[2];
        let [x, y, _] = pose.direction(pose.middle);
        let rim = (0..8).map(|step| (y.atan2(x) + FRAC_PI_4 * f64::from(step)).sin_cos());
        let heights = [slices.start as f64 - MARGIN, slices.end as f64 - 1.0 + MARGIN];
        let points =
            rim.flat_map(|(y, x)| heights.map(|z| [self.radius * x, self.radius * y, z - middle]));
        extent(
            points
                .map(|point| pose.project(point)[0] + (self.whole.detector[0] as f64 - 1.0) / 2.0),
        )
    }

    /// What it takes to make these slices of the volume.
    pub fn slab(&self, wanted: &Range<usize>) -> Slab {
        let [count, height, _] = self.whole.scan_shape();
        if !self.is_axial {
            let depth = self.whole.volume[0];
            let more = (widened(depth, self.radius) - depth) as isize / 2;
            return Slab { views: 0..count, rows: 0..height, slices: -more..depth as isize + more };
        }
        let last = height as f64 - 1.0;
        let spans = self.whole.poses.iter().map(|pose| self.span(pose, wanted)).zip(0usize..);
        let seeing =
            Vec::from_iter(spans.filter(|([top, bottom], _)| *top <= last && *bottom >= 0.0));
        let own = wanted.start as isize..wanted.end as isize;
        let Some((first, end)) = seeing.first().zip(seeing.last()) else {
            return Slab { views: 0..1, rows: 0..1, slices: own };
        };
        let [top, bottom] = extent(seeing.iter().flat_map(|(span, _)| *span));
        let (views, rows) =
            (first.1..end.1 + 1, top as usize..(bottom.ceil().min(last) as usize + 1));

        let [low, high] = self.crossed(views.clone(), &rows);
        let slices = own.start.min((low + 1e-6).floor() as isize)
            ..own.end.max((high - 1e-6).ceil() as isize + 1);
        Slab { views, rows, slices }
    }

    /// The lowest and the highest slice that some rays cross within the grid's radius.
    fn crossed(&self, views: Range<usize>, rows: &Range<usize>) -> [f64; 2] {
        let last = self.whole.detector[1] as f64 - 1.0;
        let places = [rows.start, rows.end - 1]
            .map(|row| [0.0, last / 2.0, last].map(|it| [row as f64, it]));
        extent(self.whole.poses[views].iter().flat_map(|pose| {
            places.as_flattened().iter().flat_map(move |&place| {
                let ray = self.whole.ray(pose, place);
                let [x, y, z] = nearest(ray);
                let rise = slope(ray[1]).min(2.0 * STEEPEST)
                    * (self.radius.powi(2) - x * x - y * y).max(0.0).sqrt();
                [z - rise, z + rise].map(|z| (z + self.whole.half_extent()[2]).clamp(-1e6, 1e6))
            })
        }))
    }

    /// All the views and rows, on a grid that holds whatever their rays cross.
    pub fn all(&self) -> Trajectory {
        let [count, height, _] = self.whole.scan_shape();
        let [low, high] = self.crossed(0..count, &(0..height));
        let slices = match self.is_axial {
            true => low.floor() as isize..high.ceil() as isize + 1,
            false => self.slab(&(0..1)).slices,
        };
        self.trajectory(&Slab { views: 0..count, rows: 0..height, slices })
    }

    /// The most rows that any run of so many slices needs.
    pub fn most_rows(&self, slices: usize) -> usize {
        let [depth, height] = [self.whole.volume[0], self.whole.detector[0]];
        let of_run = |first: usize| {
            let [top, bottom] = extent(
                self.whole.poses.iter().flat_map(|pose| self.span(pose, &(first..first + slices))),
            );
            (bottom - top + 4.0).min(height as f64) as usize
        };
        if self.is_axial { of_run(0).max(of_run(depth.saturating_sub(slices))) } else { height }
    }

    /// The slices, the height and the width of a slab's grid.
    pub fn shape(&self, slab: &Slab) -> [usize; 3] {
        [slab.slices.len(), self.plane[0], self.plane[1]]
    }

    /// A slab as a problem of its own.
    pub fn trajectory(&self, slab: &Slab) -> Trajectory {
        let offset = |start: f64, len: usize, all: usize| start + (len as f64 - all as f64) / 2.0;
        let z = offset(slab.slices.start as f64, slab.slices.len(), self.whole.volume[0]);
        let row = offset(slab.rows.start as f64, slab.rows.len(), self.whole.detector[0]);
        let moved = |pose: &Pose| pose.resampled([row, 0.0], [1.0; 2]).mapped(1.0, [0.0, 0.0, -z]);
        Trajectory {
            poses: self.whole.poses[slab.views.clone()].iter().map(moved).collect(),
            detector: [slab.rows.len(), self.whole.detector[1]],
            volume: self.shape(slab),
        }
    }

    /// The slice at which a row of the middle view meets the axis.
    pub fn slice_at(&self, row: usize) -> usize {
        let place = [row as f64, (self.whole.detector[1] as f64 - 1.0) / 2.0];
        let [.., z] = nearest(self.whole.ray(&self.whole.poses[self.whole.poses.len() / 2], place));
        ((z + self.whole.half_extent()[2]) as usize).min(self.whole.volume[0] - 1)
    }
}

/// A problem in which the rays lie as densely as anywhere in a `part` of the `whole`. That is the slab about the
/// whole's middle slice if every view sees that, and else the part.
pub fn densest(part: &Trajectory, whole: &Trajectory) -> Trajectory {
    let slabs = Slabs::new(whole.clone(), false);
    let (middle, half) = (whole.volume[0] / 2, whole.detector[0] as f64 / 2.0);
    let slab = slabs.slab(&(middle..middle + 1));
    let is_seen = whole.poses.iter().all(|pose| pose.project([0.0; 3])[0].abs() < half);
    let [depth, height, width] = part.volume;
    if !is_seen || 2 * slab.slices.len() > depth {
        return part.clone();
    }
    Trajectory { volume: [slab.slices.len(), height, width], ..slabs.trajectory(&slab) }
}

/// A side with the same margin at both ends, so that its voxels reach so far from its middle.
fn widened(side: usize, reach: f64) -> usize {
    side + 2 * (reach - (side as f64 - 1.0) / 2.0 - 1e-6).ceil() as usize
}
