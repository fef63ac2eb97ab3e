//! Cone beam and laminography: exact scans of Gaussian blobs, and back-projection by its explicit sums.

use std::f64::consts::{PI, TAU};

use cubelens::tomography::Geometry;
use ndarray::{Array3, ArrayView3, Axis};

/// A beam, with all lengths in voxels.
#[derive(Clone, Debug)]
pub struct Setup {
    /// The columns, the centre and the angles.
    pub plane: Geometry,
    /// The height of the detector.
    pub rows: usize,
    /// That of the source.
    pub center_row: f64,
    /// To the source of a cone beam.
    pub distance: Option<f64>,
    /// The angle of laminography.
    pub degrees: f64,
}

/// The x, y, slice and σ of a blob whose peak is 1.
pub type Blob = [f64; 4];

fn dot(a: [f64; 3], b: [f64; 3]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Setup {
    /// The product's.
    pub fn geometry(&self) -> Geometry {
        match self.distance {
            Some(distance) => self.plane.clone().cone(self.rows, distance),
            None => self.plane.clone().laminography(self.rows, self.degrees),
        }
        .with_center_row(self.center_row)
    }

    /// The directions of the detector's rows, of its columns, and of the beam.
    fn axes(&self, view: usize) -> [[f64; 3]; 3] {
        let (sin, cos) = self.plane.radians()[view].sin_cos();
        let (sink, level) = self.degrees.to_radians().sin_cos();
        [[cos, sin, 0.0], [-sin * sink, cos * sink, level], [-sin * level, cos * level, -sink]]
    }

    /// The line integrals of blobs.
    pub fn scan(&self, blobs: &[Blob]) -> Array3<f32> {
        let shape = (self.plane.radians().len(), self.rows, self.plane.columns());
        let axes = Vec::from_iter((0..shape.0).map(|view| self.axes(view)));
        Array3::from_shape_fn(shape, |(view, row, column)| {
            let [across, down, beam] = axes[view];
            let [u, v] = [column as f64 - self.plane.center(), row as f64 - self.center_row];
            let pixel = [0, 1, 2].map(|axis| u * across[axis] + v * down[axis]);
            let ray = self
                .distance
                .map_or(beam, |far| [0, 1, 2].map(|axis| pixel[axis] + far * beam[axis]));
            let integral = |&[x, y, z, sigma]: &Blob| {
                let away = [x - pixel[0], y - pixel[1], z - self.center_row - pixel[2]];
                let miss = dot(away, away) - dot(away, ray).powi(2) / dot(ray, ray);
                sigma * TAU.sqrt() * (-miss / (2.0 * sigma * sigma)).exp()
            };
            blobs.iter().map(integral).sum::<f64>() as f32
        })
    }

    /// The blobs, in slices of this side.
    pub fn volume(&self, blobs: &[Blob], side: usize) -> Array3<f32> {
        let middle = (side as f64 - 1.0) / 2.0;
        Array3::from_shape_fn((self.rows, side, side), |(slice, row, column)| {
            let value = |&[x, y, z, sigma]: &Blob| {
                let away = [column as f64 - middle - x, middle - row as f64 - y, slice as f64 - z];
                (-dot(away, away) / (2.0 * sigma * sigma)).exp()
            };
            blobs.iter().map(value).sum::<f64>() as f32
        })
    }

    /// The square of so many voxels about the axis, from even steps round a full turn. The scan is
    /// continued by zeros sideways, and by its edges up and down.
    pub fn back_projection(&self, scan: ArrayView3<f32>, side: usize) -> Array3<f64> {
        let (views, rows, columns) = scan.dim();
        let center = self.plane.center();
        let tap = |lag: usize| match lag {
            0 => 0.25,
            _ => -((lag % 2) as f64) / (PI * lag as f64).powi(2),
        };
        let filtered = Array3::from_shape_fn(scan.dim(), |(view, row, column)| {
            let term = |other: usize| {
                let offset = (other as f64 - center).hypot(row as f64 - self.center_row);
                let obliquity = self.distance.map_or(1.0, |far| far / far.hypot(offset));
                f64::from(scan[(view, row, other)]) * obliquity * tap(other.abs_diff(column))
            };
            (0..columns).map(term).sum::<f64>()
        });
        let middle = (side as f64 - 1.0) / 2.0;
        let mut volume = Array3::zeros((rows, side, side));
        for (view, frame) in filtered.axis_iter(Axis(0)).enumerate() {
            let [across, down, beam] = self.axes(view);
            for ((z, y, x), sum) in volume.indexed_iter_mut() {
                let voxel = [x as f64 - middle, middle - y as f64, z as f64 - self.center_row];
                let m = self.distance.map_or(1.0, |far| far / (far + dot(voxel, beam)));
                let column = center + m * dot(voxel, across);
                let row = (self.center_row + m * dot(voxel, down)).clamp(0.0, rows as f64 - 1.0);
                for (j, i) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                    let (j, i) = (row as usize + j, column as usize + i);
                    let weight = (1.0 - (row - j as f64).abs()) * (1.0 - (column - i as f64).abs());
                    *sum += m * m * weight * frame[(j.min(rows - 1), i)];
                }
            }
        }
        volume * PI / views as f64 * self.degrees.to_radians().cos()
    }
}
