//! Cuts each view into rectangles whose rays all follow one axis of the volume closely.
//!
//! Both directions of the pair read this one table, so they agree on each ray's planes.

use std::ops::Range;

use crate::tomography::geometry::trajectory::{Pose, Trajectory, along};

/// A ray moves by at most so many voxels from one plane to the next.
const STEEPEST: f64 = 1.3;

/// `[constant, factor of the column, factor of the row]`, counted from the beamlet's first pixel.
pub type Form = [f64; 3];

/// The ray of a pixel meets plane `k` across `axis` at `(starts + k·slopes) / depth`, in the two [`others`].
pub struct Beamlet {
    pub view: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// 0 is x, 1 is y and 2 is z.
    pub axis: usize,
    /// It is positive, and at most 1.
    pub depth: Form,
    pub starts: [Form; 2],
    pub slopes: [Form; 2],
}

/// The axes within a plane. z is the second, if it is among them.
pub fn others(axis: usize) -> [usize; 2] {
    [[1, 2], [0, 2], [0, 1]][axis]
}

#[inline(always)]
pub fn evaluate(form: Form, [row, column]: [usize; 2]) -> f64 {
    form[0] + column as f64 * form[1] + row as f64 * form[2]
}

impl Beamlet {
    /// Whether all the rays of a column lie in one plane along z, so that the fast adjoint suits it.
    pub fn is_upright(&self, rows: usize) -> bool {
        let forms = [self.depth, self.starts[0], self.slopes[0]];
        self.axis != 2 && self.rows.len() == rows && forms.iter().all(|form| form[2].abs() < 1e-11)
    }

    /// As the kernels read it.
    pub fn entries(&self) -> [[f32; 4]; 6] {
        let [rows, columns] = [&self.rows, &self.columns].map(|range| range.len() - 1);
        let with = |[a, b, c]: Form, last: f64| [a, b, c, last].map(|it| it as f32);
        [
            with(self.depth, 0.0),
            with(self.starts[0], self.view as f64),
            with(self.slopes[0], self.axis as f64),
            with(self.starts[1], 0.0),
            with(self.slopes[1], 0.0),
            [self.columns.start, self.rows.start, columns, rows].map(|it| it as f32),
        ]
    }
}

/// The beamlets of all views, in their order.
pub fn of(trajectory: &Trajectory) -> Vec<Beamlet> {
    let mut all = Vec::new();
    for (view, pose) in trajectory.poses.iter().enumerate() {
        cut(trajectory, (view, pose), trajectory.detector.map(|len| 0..len), &mut all);
    }
    all
}

fn cut(
    trajectory: &Trajectory,
    (view, pose): (usize, &Pose),
    part: [Range<usize>; 2],
    all: &mut Vec<Beamlet>,
) {
    let lasts = part.each_ref().map(|range| range.len() as f64 - 1.0);
    let ray =
        |offsets: [f64; 2]| trajectory.ray(pose, [0, 1].map(|i| part[i].start as f64 + offsets[i]));
    let [_, central] = ray(lasts.map(|last| last / 2.0));
    let axis = (0..3)
        .max_by(|&a, &b| central[a].abs().total_cmp(&central[b].abs()))
        .expect("there are three");
    let corners = [[0.0, 0.0], [0.0, lasts[1]], [lasts[0], 0.0], lasts].map(|it| ray(it)[1]);
    let is_steep = |&other: &usize| {
        corners
            .iter()
            .any(|step| step[other].abs() > STEEPEST * step[axis] * central[axis].signum())
    };
    if let Some(other) = others(axis).into_iter().find(is_steep) {
        let effect = |side: usize| {
            let step = [pose.down, pose.across][side];
            lasts[side] * (step[other].abs() + step[axis].abs())
        };
        let side = usize::from(effect(1) >= effect(0) && lasts[1] > 0.0);
        let middle = part[side].start + part[side].len() / 2;
        for half in [part[side].start..middle, middle..part[side].end] {
            let mut part = part.clone();
            part[side] = half;
            cut(trajectory, (view, pose), part, all);
        }
        return;
    }
    let rays = [[0.0, 0.0], [0.0, 1.0], [1.0, 0.0]].map(ray);
    let deepest = corners.iter().fold(0.0, |most, step| step[axis].abs().max(most));
    let form = |of_ray: &dyn Fn([f64; 3], [f64; 3]) -> f64| {
        let [first, right, below] = rays.map(|[point, step]| {
            of_ray(along(point, 1.0, trajectory.half_extent()), step)
                / deepest.copysign(central[axis])
        });
        [first, right - first, below - first]
    };
    let [rows, columns] = part;
    all.push(Beamlet {
        view,
        rows,
        columns,
        axis,
        depth: form(&|_, step| step[axis]),
        starts: others(axis)
            .map(|i| form(&|point, step| point[i] * step[axis] - point[axis] * step[i])),
        slopes: others(axis).map(|i| form(&|_, step| step[i])),
    });
}
