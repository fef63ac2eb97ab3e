//! Exact scans of Gaussian blobs along any rays. Lengths are in voxels, from the volume's middle.

use std::f64::consts::TAU;

use ndarray::Array3;

/// The x, y, z and σ of a blob whose peak is 1.
pub type Blob = [f64; 4];

/// Views in ASTRA's vectors, and the grid that they look at.
#[derive(Clone, Debug)]
pub struct Scene {
    /// The source or the direction, the detector's middle, and its steps across and down.
    pub vectors: Vec<[f64; 12]>,
    /// The first three numbers are a direction.
    pub is_parallel: bool,
    /// Rows and columns.
    pub detector: [usize; 2],
    /// Slices, height and width.
    pub volume: [usize; 3],
}

/// Even steps round z, with the detector on the axis. Without a distance to the source, the rays are parallel.
pub fn circle(
    views: usize,
    detector: [usize; 2],
    volume: [usize; 3],
    distance: Option<f64>,
) -> Scene {
    let vector = |view: usize| {
        let (sin, cos) = (TAU * view as f64 / views as f64).sin_cos();
        let far = distance.unwrap_or(-1.0);
        [far * sin, far * cos, 0.0, 0.0, 0.0, 0.0, cos, -sin, 0.0, 0.0, 0.0, 1.0]
    };
    Scene {
        vectors: (0..views).map(vector).collect(),
        is_parallel: distance.is_none(),
        detector,
        volume,
    }
}

fn from_middle(index: usize, len: usize) -> f64 {
    index as f64 - (len as f64 - 1.0) / 2.0
}

impl Scene {
    /// Views, rows and columns.
    pub fn scan_shape(&self) -> [usize; 3] {
        [self.vectors.len(), self.detector[0], self.detector[1]]
    }

    /// With all its views so many times, each turn `pitch` higher than the last.
    pub fn helix(&self, turns: usize, pitch: f64) -> Self {
        let count = turns * self.vectors.len();
        let mut vectors = self.vectors.repeat(turns);
        for (view, vector) in vectors.iter_mut().enumerate() {
            let rise = pitch * from_middle(view, count) / self.vectors.len() as f64;
            (vector[2], vector[5]) = (rise, rise);
        }
        Self { vectors, ..*self }
    }

    /// With each view turned about x and about y by up to so many radians, and its detector moved and sheared.
    pub fn askew(&self, radians: f64, seed: u64) -> Self {
        let chances = crate::noise((self.vectors.len(), 8), seed).mapv(f64::from);
        let mut vectors = self.vectors.clone();
        for (vector, chances) in vectors.iter_mut().zip(chances.outer_iter()) {
            (0..3).for_each(|axis| vector[3 + axis] += 2.0 * radians.min(1.0) * chances[axis]);
            (0..3).for_each(|axis| vector[6 + axis] += 0.2 * radians.min(1.0) * chances[3 + axis]);
            for (axis, part) in (0..2).flat_map(|axis| (0..4).map(move |part| (axis, 3 * part))) {
                let (sin, cos) = (radians * chances[6 + axis]).sin_cos();
                let (a, z) = (vector[part + axis], vector[part + 2]);
                (vector[part + axis], vector[part + 2]) = (cos * a - sin * z, sin * a + cos * z);
            }
        }
        Self { vectors, ..*self }
    }

    /// The line integrals of blobs.
    pub fn scan(&self, blobs: &[Blob]) -> Array3<f32> {
        let dot = |a: [f64; 3], b: [f64; 3]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        Array3::from_shape_fn(self.scan_shape(), |(view, row, column)| {
            let vector = self.vectors[view];
            let [v, u] =
                [from_middle(row, self.detector[0]), from_middle(column, self.detector[1])];
            let pixel = [0, 1, 2].map(|i| vector[3 + i] + u * vector[6 + i] + v * vector[9 + i]);
            let ray =
                [0, 1, 2].map(|i| if self.is_parallel { vector[i] } else { pixel[i] - vector[i] });
            let integral = |blob: &Blob| {
                let away = [0, 1, 2].map(|i| blob[i] - pixel[i]);
                let miss = dot(away, away) - dot(away, ray).powi(2) / dot(ray, ray);
                blob[3] * TAU.sqrt() * (-miss / (2.0 * blob[3].powi(2))).exp()
            };
            blobs.iter().map(integral).sum::<f64>() as f32
        })
    }

    /// The blobs themselves.
    pub fn voxels(&self, blobs: &[Blob]) -> Array3<f32> {
        Array3::from_shape_fn(self.volume, |(z, y, x)| {
            let place =
                [(x, 2), (y, 1), (z, 0)].map(|(index, axis)| from_middle(index, self.volume[axis]));
            let value = |blob: &Blob| {
                let square: f64 = (0..3).map(|i| (place[i] - blob[i]).powi(2)).sum();
                (-square / (2.0 * blob[3].powi(2))).exp()
            };
            blobs.iter().map(value).sum::<f64>() as f32
        })
    }
}
