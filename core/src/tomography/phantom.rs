//! An object whose projections are known exactly, to test and to show a reconstruction (Shepp and
//! Logan, IEEE Transactions on Nuclear Science 21, 1974).

use ndarray::Array2;
use rayon::prelude::*;

use crate::tomography::geometry::Geometry;

/// Value, half axes, centre and tilt in degrees, with the contrast that Toft proposed.
const SHEPP_LOGAN: [[f64; 6]; 10] = [
    [1.0, 0.69, 0.92, 0.0, 0.0, 0.0],
    [-0.8, 0.6624, 0.874, 0.0, -0.0184, 0.0],
    [-0.2, 0.11, 0.31, 0.22, 0.0, -18.0],
    [-0.2, 0.16, 0.41, -0.22, 0.0, 18.0],
    [0.1, 0.21, 0.25, 0.0, 0.35, 0.0],
    [0.1, 0.046, 0.046, 0.0, 0.1, 0.0],
    [0.1, 0.046, 0.046, 0.0, -0.1, 0.0],
    [0.1, 0.046, 0.023, -0.08, -0.605, 0.0],
    [0.1, 0.023, 0.023, 0.0, -0.606, 0.0],
    [0.1, 0.023, 0.046, 0.06, -0.605, 0.0],
];

/// Rows sampled within each row of pixels. Along a row, coverage is exact.
const SUBROWS: usize = 8;

#[derive(Clone, Copy, Debug)]
struct Ellipse {
    value: f64,
    half_axes: (f64, f64),
    center: (f64, f64),
    tilt: f64,
}

/// A sum of ellipses around the rotation axis, in attenuation per pixel.
#[derive(Clone, Debug)]
pub struct Phantom(Vec<Ellipse>);

impl Phantom {
    /// Shepp and Logan's head, with values from 0 to 1, inside a circle of `radius` pixels.
    pub fn shepp_logan(radius: f64) -> Self {
        let ellipse = |[value, a, b, x, y, tilt]: [f64; 6]| Ellipse {
            value,
            half_axes: (a * radius, b * radius),
            center: (x * radius, y * radius),
            tilt: tilt.to_radians(),
        };
        Self(SHEPP_LOGAN.map(ellipse).into())
    }

    /// The line integrals `(angles, columns)`, each averaged over the width of its column.
    pub fn sinogram(&self, geometry: &Geometry) -> Array2<f32> {
        self.draw(geometry.radians().len(), geometry.columns(), |ellipse, angle, sums| {
            ellipse.project(geometry.radians()[angle], geometry.center(), sums);
        })
    }

    /// The slice that a perfect reconstruction would give, averaged over each pixel.
    pub fn slice(&self, side: usize) -> Array2<f32> {
        let middle = (side as f64 - 1.0) / 2.0;
        self.draw(side, side, |ellipse, row, sums| {
            for subrow in 0..SUBROWS {
                let y = middle - row as f64 + 0.5 - (subrow as f64 + 0.5) / SUBROWS as f64;
                let (left, right) = ellipse.chord(y);
                let covered = |edge: f64| (edge - middle).clamp(left, right);
                add_differences(sums, (left + middle, right + middle), |edge| {
                    ellipse.value * covered(edge) / SUBROWS as f64
                });
            }
        })
    }

    fn draw(
        &self,
        rows: usize,
        columns: usize,
        add: impl Fn(&Ellipse, usize, &mut [f64]) + Sync,
    ) -> Array2<f32> {
        let mut picture = Array2::zeros((rows, columns));
        let values = picture.as_slice_mut().expect("a new array is contiguous");
        values.par_chunks_mut(columns.max(1)).enumerate().for_each(|(row, values)| {
            let mut sums = vec![0.0; columns];
            self.0.iter().for_each(|ellipse| add(ellipse, row, &mut sums));
            values.iter_mut().zip(sums).for_each(|(value, sum)| *value = sum as f32);
        });
        picture
    }
}

#[cfg(all(feature = "io", not(target_family = "wasm")))]
impl Phantom {
    /// One view of the head as a solid, whose slice at the centre row is this one. Each ellipse becomes
    /// an ellipsoid, within `half_height` of that. A pixel is the mean of four rays.
    pub(super) fn view(
        &self,
        geometry: &Geometry,
        trajectory: &super::geometry::trajectory::Trajectory,
        half_height: f64,
        view: usize,
    ) -> Array2<f32> {
        const HALF_HEIGHTS: [f64; 10] = [0.9, 0.87, 0.22, 0.28, 0.41, 0.05, 0.05, 0.05, 0.02, 0.02];
        let (pose, middle) = (&trajectory.poses[view], trajectory.half_extent()[2]);
        let solids = Vec::from_iter(
            self.0
                .iter()
                .zip(HALF_HEIGHTS)
                .map(|(ellipse, share)| (ellipse, ellipse.tilt.sin_cos(), share * half_height)),
        );
        let integral = |row: f64, column: f64| -> f64 {
            let [[x, y, z], step] = trajectory.ray(pose, [row, column]).map(|[x, y, z]| [x, -y, z]);
            let dot = |a: [f64; 3], b: [f64; 3]| a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
            let chords = solids.iter().map(|&(ellipse, (sine, cosine), half_height)| {
                let (a, b) = ellipse.half_axes;
                let in_ball = |[x, y, z]: [f64; 3]| {
                    [(x * cosine + y * sine) / a, (y * cosine - x * sine) / b, z / half_height]
                };
                let point = in_ball([
                    x - ellipse.center.0,
                    y - ellipse.center.1,
                    z + middle - geometry.center_row,
                ]);
                let along = in_ball(step);
                let square =
                    dot(point, along).powi(2) - dot(along, along) * (dot(point, point) - 1.0);
                if square > 0.0 {
                    2.0 * ellipse.value * square.sqrt() / dot(along, along)
                } else {
                    0.0
                }
            });
            chords.sum::<f64>() * dot(step, step).sqrt()
        };
        let mut picture = Array2::zeros((geometry.rows, geometry.columns()));
        let lines = picture.as_slice_mut().expect("it is new").par_chunks_mut(geometry.columns());
        lines.enumerate().for_each(|(row, values): (_, &mut [f32])| {
            for (column, value) in values.iter_mut().enumerate() {
                let rays = [[-0.25, -0.25], [-0.25, 0.25], [0.25, -0.25], [0.25, 0.25]];
                *value = rays
                    .iter()
                    .map(|[down, across]| integral(row as f64 + down, column as f64 + across) / 4.0)
                    .sum::<f64>() as f32;
            }
        });
        picture
    }
}

/// Adds to each column within `extent` the growth of `integral` from its left edge to its right.
fn add_differences(sums: &mut [f64], extent: (f64, f64), integral: impl Fn(f64) -> f64) {
    let (first, end) = ((extent.0 + 0.5) as usize, (extent.1 + 1.5) as usize);
    let mut before = integral(first as f64 - 0.5);
    for (column, sum) in sums.iter_mut().enumerate().take(end).skip(first) {
        let after = integral(column as f64 + 0.5);
        *sum += after - before;
        before = after;
    }
}

impl Ellipse {
    /// Half the width of its shadow at an angle.
    fn half_width(&self, angle: f64) -> f64 {
        let (sine, cosine) = (angle - self.tilt).sin_cos();
        (self.half_axes.0 * cosine).hypot(self.half_axes.1 * sine)
    }

    fn project(&self, angle: f64, axis: f64, sums: &mut [f64]) {
        let middle = axis + self.center.0 * angle.cos() + self.center.1 * angle.sin();
        let reach = self.half_width(angle);
        let (a, b) = self.half_axes;
        if reach > 0.0 {
            add_differences(sums, (middle - reach, middle + reach), |edge| {
                let t = ((edge - middle) / reach).clamp(-1.0, 1.0);
                self.value * a * b * (t * (1.0 - t * t).sqrt() + t.asin())
            });
        }
    }

    /// Where the line at height `y` enters and leaves it; the same point if it misses.
    fn chord(&self, y: f64) -> (f64, f64) {
        let (a, b) = self.half_axes;
        let dy = y - self.center.1;
        let height = self.half_width(std::f64::consts::FRAC_PI_2).powi(2);
        if dy * dy < height {
            let middle =
                self.center.0 + dy * (a * a - b * b) * (2.0 * self.tilt).sin() / (2.0 * height);
            let half = (a * b).abs() * (height - dy * dy).sqrt() / height;
            (middle - half, middle + half)
        } else {
            (0.0, 0.0)
        }
    }
}
