//! A pose for each view, and the grid of voxels that they look at.
//!
//! x, y and z grow with the volume's column, row and slice, from its middle, as in ASTRA (van Aarle et al.,
//! Optics Express 24, 2016).

use serde::{Deserialize, Serialize};

use super::{Beam, Geometry};
use crate::{Error, Result};

/// The longest side of a grid. Places in it are floats, which keep a hundredth of a voxel up to here.
pub const MAX_SIDE: usize = 65_536;
/// In voxels.
const MAX_LENGTH: f64 = 1e12;

/// `[x, y, z]`
pub type Point = [f64; 3];

pub fn dot(a: Point, b: Point) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

pub fn norm(a: Point) -> f64 {
    dot(a, a).sqrt()
}

fn cross(a: Point, b: Point) -> Point {
    [1, 2, 0].map(|i| a[i] * b[(i + 1) % 3] - a[(i + 1) % 3] * b[i])
}

pub fn along(start: Point, steps: f64, step: Point) -> Point {
    [0, 1, 2].map(|i| start[i] + steps * step[i])
}

fn times(factor: f64, a: Point) -> Point {
    a.map(|part| factor * part)
}

/// The least and the greatest.
pub fn extent(values: impl Iterator<Item = f64>) -> [f64; 2] {
    values.fold([f64::MAX, f64::MIN], |[least, most], it| [least.min(it), most.max(it)])
}

/// One view.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pose {
    /// In a parallel beam it is the direction of the rays.
    pub source: Point,
    pub is_parallel: bool,
    /// The detector's middle, and its steps to the next column and the next row.
    pub middle: Point,
    pub across: Point,
    pub down: Point,
}

impl Pose {
    pub fn of(vector: [f64; 12], is_parallel: bool) -> Self {
        let [source, middle, across, down] = bytemuck::cast(vector);
        Self { source, is_parallel, middle, across, down }
    }

    pub fn vector(&self) -> [f64; 12] {
        bytemuck::cast([self.source, self.middle, self.across, self.down])
    }

    /// The direction of the ray through a point.
    pub fn direction(&self, point: Point) -> Point {
        if self.is_parallel { self.source } else { along(point, -1.0, self.source) }
    }

    /// The point of the detector that lies so many rows and columns from its middle.
    pub fn pixel(&self, [rows, columns]: [f64; 2]) -> Point {
        along(along(self.middle, rows, self.down), columns, self.across)
    }

    /// What [`project`](Self::project) gives times a point's depth, and that depth, which is 1 on the detector.
    /// All three are linear in the point.
    pub fn homogeneous(&self, point: Point) -> [f64; 3] {
        let (offset, normal) = (along(point, -1.0, self.middle), cross(self.across, self.down));
        let area = dot(normal, self.direction(self.middle));
        [cross(self.across, offset), cross(offset, self.down), normal]
            .map(|part| dot(part, self.direction(point)) / area)
    }

    /// How many rows and columns from the detector's middle a point's shadow lies.
    pub fn project(&self, point: Point) -> [f64; 2] {
        let [row, column, depth] = self.homogeneous(point);
        [row / depth, column / depth]
    }

    /// How many times nearer to the source than the detector a point is.
    pub fn magnification(&self, point: Point) -> f64 {
        self.homogeneous(point)[2].recip()
    }

    /// With all lengths times `factor`, and then moved by `shift`.
    pub fn mapped(&self, factor: f64, shift: Point) -> Self {
        Self {
            source: if self.is_parallel { self.source } else { along(shift, factor, self.source) },
            middle: along(shift, factor, self.middle),
            across: times(factor, self.across),
            down: times(factor, self.down),
            ..*self
        }
    }

    /// The same rays, on a detector that is so many times as far from the source.
    #[cfg(feature = "io")]
    pub fn magnified(&self, factor: f64) -> Self {
        Self { source: self.source, ..self.mapped(factor, times(1.0 - factor, self.source)) }
    }

    /// For a detector whose middle lies so many rows and columns from this one's, and whose pixels are so many
    /// times as tall and as wide.
    pub fn resampled(&self, middle: [f64; 2], [tall, wide]: [f64; 2]) -> Self {
        let (across, down) = (times(wide, self.across), times(tall, self.down));
        Self { middle: self.pixel(middle), across, down, ..*self }
    }

    /// What keeps it from being a view of anything.
    pub fn fault(&self) -> Option<&'static str> {
        let normal = cross(self.across, self.down);
        let ray = self.direction(self.middle);
        if !self.vector().iter().all(|part| part.abs() <= MAX_LENGTH) {
            Some("has a number that is not finite, or is past 1e12")
        } else if norm(normal) <= (1e-6 * norm(self.across) * norm(self.down)).max(1e-18) {
            Some("has a detector with no area, since its two steps are parallel or zero")
        } else if dot(normal, ray).abs() <= 1e-6 * norm(normal) * norm(ray) {
            Some("has rays that run within the detector's plane")
        } else {
            None
        }
    }
}

/// A volume's shape, and the side of its voxels in the geometry's unit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    pub shape: [usize; 3],
    pub voxel: f64,
}

/// The views of a grid, with all lengths in its voxels.
#[derive(Clone, Debug, PartialEq)]
pub struct Trajectory {
    pub poses: Vec<Pose>,
    /// Rows and columns.
    pub detector: [usize; 2],
    /// Slices, height and width.
    pub volume: [usize; 3],
}

impl Trajectory {
    /// Views, rows and columns.
    pub fn scan_shape(&self) -> [usize; 3] {
        [self.poses.len(), self.detector[0], self.detector[1]]
    }

    /// Where the first voxel's middle is from the volume's, negated.
    pub fn half_extent(&self) -> Point {
        [2, 1, 0].map(|axis| (self.volume[axis] as f64 - 1.0) / 2.0)
    }

    /// A point of the ray of a row and a column, and its direction.
    pub fn ray(&self, pose: &Pose, place: [f64; 2]) -> [Point; 2] {
        let pixel = pose.pixel([0, 1].map(|i| place[i] - (self.detector[i] as f64 - 1.0) / 2.0));
        [pixel, pose.direction(pixel)]
    }

    /// The first view that cannot be, and why.
    fn fault(&self) -> Option<(usize, &'static str)> {
        let reach = self.half_extent().map(|half| half + 1.0);
        let of_source = |pose: &Pose| {
            let corner = |bits: usize| {
                [0, 1, 2].map(|i| if bits >> i & 1 == 1 { reach[i] } else { -reach[i] })
            };
            if !pose.is_parallel && (0..3).all(|i| pose.source[i].abs() < reach[i]) {
                return Some("has its source inside the volume");
            }
            let is_behind = (0..8).all(|bits| pose.magnification(corner(bits)) < 0.0);
            is_behind.then_some("has the volume behind its source")
        };
        let of_view =
            |(view, pose): (usize, &Pose)| Some((view, pose.fault().or(of_source(pose))?));
        self.poses.iter().enumerate().find_map(of_view)
    }
}

impl Geometry {
    /// A cone beam along any trajectory. A view is twelve numbers, as in ASTRA's `cone_vec`: the source, the
    /// detector's middle, and its steps to the next column and the next row.
    ///
    /// x, y and z grow with the volume's column, row and slice, from its middle. Lengths are in voxels, and the
    /// volume is `(rows, columns, columns)`, unless [`with_grid`](Self::with_grid) says otherwise.
    pub fn cone_vectors([rows, columns]: [usize; 2], vectors: &[[f64; 12]]) -> Self {
        Self::of_poses([rows, columns], vectors.iter().map(|&it| Pose::of(it, false)).collect())
    }

    /// The same for ASTRA's `parallel3d_vec`, which has the direction of the rays in place of a source.
    pub fn parallel_vectors([rows, columns]: [usize; 2], vectors: &[[f64; 12]]) -> Self {
        Self::of_poses([rows, columns], vectors.iter().map(|&it| Pose::of(it, true)).collect())
    }

    /// Its angles are those by which the rays have turned about z, and its centre is the shadow of the origin.
    pub(crate) fn of_poses([rows, columns]: [usize; 2], poses: Vec<Pose>) -> Self {
        let turned = |pose: &Pose| pose.direction(pose.middle).map(|part| -part);
        let radians = poses.iter().map(turned).map(|[x, y, _]| x.atan2(y));
        let half = columns as f64 / 2.0;
        let offset = poses.iter().map(|pose| pose.project([0.0; 3])[1]).sum::<f64>();
        let offset = (offset / poses.len() as f64).max(-half).min(half);
        let plane = Self::from_radians(columns, radians).with_center(half - 0.5 + offset);
        Self {
            beam: if poses.iter().all(|it| it.is_parallel) {
                Beam::Laminography
            } else {
                Beam::Cone
            },
            poses: Some(poses),
            grid: Some(Grid { shape: [rows, columns, columns], voxel: 1.0 }),
            ..plane.laminography(rows, 0.0)
        }
    }

    /// Gives a geometry whose rays cross the slices a volume of `(slices, height, width)` about the same middle.
    /// Its voxels are `voxel` times as large as the unit of the geometry's lengths.
    pub fn with_grid(self, shape: [usize; 3], voxel: f64) -> Self {
        Self { grid: Some(Grid { shape, voxel }), ..self }
    }

    /// Makes it a helix, on which the source and the detector move so far toward higher slices in each turn.
    /// The volume's middle lies midway between the first and the last view.
    pub fn with_pitch(self, pitch: f64) -> Self {
        Self { pitch, ..self }
    }

    /// Inclines the central ray of a cone beam by so many degrees toward slice 0, for laminography.
    pub fn with_lamino_angle(mut self, degrees: f64) -> Self {
        self.rays.radians = degrees.to_radians();
        self
    }

    /// `(slices, height, width)`. A parallel beam has one slice for each row of any scan, which counts as 1 here.
    pub fn volume_shape(&self) -> [usize; 3] {
        self.grid.map_or([self.rows, self.side(), self.side()], |grid| grid.shape)
    }

    /// Each view's twelve numbers, in voxels. Without vectors of its own, the detector stands on the axis.
    pub fn vectors(&self) -> Vec<[f64; 12]> {
        self.trajectory().poses.iter().map(Pose::vector).collect()
    }

    /// Whether the tuned kernels of a circular scan suit it.
    pub(crate) fn is_circular(&self) -> bool {
        let is_level = self.beam != Beam::Cone || self.rays.radians == 0.0;
        self.grid.is_none() && self.pitch == 0.0 && self.aside == 0.0 && is_level
    }

    fn poses_on_helix(&self) -> Vec<Pose> {
        let midway = extent(self.radians().iter().copied()).iter().sum::<f64>() / 2.0;
        let (sink, level) = self.rays.radians.sin_cos();
        let up = self.center_row - (self.rows as f64 - 1.0) / 2.0;
        let right = self.center() - (self.columns() as f64 - 1.0) / 2.0;
        let pose = |angle: &f64| {
            let (sine, cosine) = angle.sin_cos();
            let rise = self.pitch * (angle - midway) / std::f64::consts::TAU;
            let (middle, beam) = ([0.0, 0.0, up + rise], [-sine * level, -cosine * level, -sink]);
            let is_parallel = self.beam != Beam::Cone;
            let source =
                if is_parallel { beam } else { along(middle, -self.rays.divergence.recip(), beam) };
            let (across, down) = ([cosine, -sine, 0.0], [-sine * sink, -cosine * sink, level]);
            let source = along(source, -self.aside, across);
            Pose { source, is_parallel, middle, across, down }.resampled([-up, -right], [1.0; 2])
        };
        self.radians().iter().map(pose).collect()
    }

    pub(crate) fn trajectory(&self) -> Trajectory {
        let factor = self.grid.map_or(1.0, |grid| grid.voxel.recip());
        let mut poses = self.poses.clone().unwrap_or_else(|| self.poses_on_helix());
        for (pose, &shift) in poses.iter_mut().zip(self.shifts.iter().flatten()) {
            *pose = pose.resampled(shift, [1.0; 2]);
        }
        Trajectory {
            poses: poses.iter().map(|pose| pose.mapped(factor, [0.0; 3])).collect(),
            detector: [self.rows, self.columns()],
            volume: self.volume_shape(),
        }
    }

    /// Refuses a grid past the limits, and names the first view that cannot be one of it.
    pub(crate) fn validate_trajectory(&self) -> Result<()> {
        let shape @ [slices, height, width] = self.volume_shape();
        if shape.iter().any(|side| !(1..=2 * MAX_SIDE).contains(side))
            || self.grid.is_some() && shape.iter().any(|&side| side > MAX_SIDE)
        {
            let problem =
                format!("{slices},{height},{width} has a side that is not from 1 to {MAX_SIDE}");
            return Err(Error::option("volume", problem));
        }
        let Some((view, fault)) = self.trajectory().fault() else { return Ok(()) };
        let name = match (&self.poses, self.beam) {
            (Some(_), Beam::Cone) => "cone-vectors",
            (Some(_), _) => "parallel-vectors",
            (None, _) => "source-to-axis",
        };
        Err(Error::option(
            name,
            format!("view {view} {fault}; lengths are in mm, and sizes of pixels in µm"),
        ))
    }
}
