//! Fits the line about which pairs of views are each other's reflections, by Gauss and Newton's method.
//!
//! All of both images takes part. The middles of single rows would not do: those of a squat sample lean the
//! other way than its axis. Each row's mean and trend are left out, since the beam may have changed.

use ndarray::{Array1, Array2, ArrayView1, s};
use rayon::prelude::*;

use super::mirror::smooth;
use super::profiles::Views;
use crate::blur::gaussian_taps;
use crate::tomography::geometry::trajectory::dot;
use crate::tomography::statistics::deviation;

const ITERATIONS: usize = 12;
/// The fewest samples of a row that count.
const SHORTEST: usize = 9;
/// Noise that is blurred by a Gaussian is correlated over so many of its standard deviations.
const CORRELATION: f64 = 3.5;
/// Nothing tells the drift of a sample that is the same at all heights. So it is held to zero with this share
/// of the column's weight.
const DRIFT_PRIOR: f64 = 2e-3;

/// The axis's column in the middle row, its tilt in radians, and half of the rows by which the sample has
/// moved along it between the two views.
pub type Pose = [f64; 3];
type Matrix = [[f64; 3]; 3];

#[derive(Clone, Copy, Debug)]
pub struct Reflection {
    pub pose: Pose,
    /// The standard errors of the column and of the tilt.
    pub errors: [f64; 2],
    /// From 0 for exact reflections to 1 for unrelated views.
    pub mismatch: f64,
    /// The share by which the mismatch would grow without the tilt.
    pub gain: f64,
    /// The mismatch over what the pixels' noise explains.
    pub excess: f64,
}

/// Blurred pairs of views. Each pixel has its value, and its slopes across and down.
pub struct Images {
    pairs: Vec<[Array2<[f64; 3]>; 2]>,
    bin: f64,
    blur: f64,
    /// How far the first band lies below the middle row, and the rows of each.
    top: f64,
    height: f64,
    /// The bands over which noise is correlated.
    tall: f64,
    /// The variance that white noise leaves in the difference of two views.
    noise: f64,
}

/// The sums of one band, over all pairs. The two views' derivatives have independent noise, so only their
/// `cross` products tell how much there is to fit.
#[derive(Clone, Copy, Default)]
struct Sums {
    normal: Matrix,
    cross: Matrix,
    score: [f64; 3],
    misses: f64,
    variation: f64,
    count: f64,
}

/// The inverse of a symmetric matrix. A parameter that nothing depends on stays as it is.
fn inverse(mut m: Matrix) -> Matrix {
    let least = 1e-12 * m[0][0];
    (0..3).for_each(|i| m[i][i] = m[i][i] * (1.0 + 1e-9) + least);
    let minor = |i: usize, j: usize| {
        m[(i + 1) % 3][(j + 1) % 3] * m[(i + 2) % 3][(j + 2) % 3]
            - m[(i + 1) % 3][(j + 2) % 3] * m[(i + 2) % 3][(j + 1) % 3]
    };
    let determinant = dot(m[0], [0, 1, 2].map(|j| minor(0, j)));
    [0, 1, 2].map(|i| [0, 1, 2].map(|j| minor(i, j) / determinant))
}

fn binned(profile: ArrayView1<f64>, bin: usize) -> Array1<f64> {
    profile.exact_chunks(bin).into_iter().map(|some| some.sum() / bin as f64).collect()
}

impl Images {
    /// Takes up to `count` of the pairs, with `bin` columns as one, and blurs them by so many pixels.
    pub fn new(views: &Views, count: usize, bin: usize, blur: f64) -> Self {
        let height = views.offsets.get(1).map_or(1.0, |second| second - views.offsets[0]);
        let is_whole =
            |(band, offset): (usize, &f64)| *offset == views.offsets[0] + band as f64 * height;
        let bands = views.offsets.iter().enumerate().filter(|&it| is_whole(it)).count();
        let passes = (2.0 * (blur / height).powi(2)).round().clamp(1.0, bands as f64 / 4.0 + 1.0);
        let taps = gaussian_taps(blur / bin as f64);
        let image = |view: &Array2<f64>| {
            let columns = view.ncols() / bin;
            let mut values = Array2::zeros((bands, columns));
            for (mut line, profile) in values.outer_iter_mut().zip(view.outer_iter()) {
                let profile = binned(profile, bin);
                line.assign(
                    &(Array1::from(smooth(&profile.to_vec(), &taps))
                        + profile.sum() / columns as f64),
                );
            }
            for _ in 0..if bands > 2 { passes as usize } else { 0 } {
                let around = &values.slice(s![..bands - 2, ..]) + &values.slice(s![2.., ..]);
                values
                    .slice_mut(s![1..bands - 1, ..])
                    .zip_mut_with(&around, |own, around| *own = *own / 2.0 + around / 4.0);
            }
            Array2::from_shape_fn(values.dim(), |(y, x)| {
                let [left, right] = [x.saturating_sub(1), (x + 1).min(columns - 1)];
                let [above, below] = [y.saturating_sub(1), (y + 1).min(bands - 1)];
                let across = (values[(y, right)] - values[(y, left)]) / (2 * bin) as f64;
                let down =
                    (values[(below, x)] - values[(above, x)]) / (below - above).max(1) as f64;
                [values[(y, x)], across, down / height]
            })
        };
        let chosen = views.pairs.par_iter().step_by(views.pairs.len().div_ceil(count));
        let line = views.pairs[0][0].row(bands / 2);
        let bends = line.windows(3).into_iter().map(|it| it[0] - 2.0 * it[1] + it[2]);
        let tall = (CORRELATION * (passes / 2.0).sqrt()).min(bands as f64);
        Self {
            pairs: chosen.map(|pair| pair.each_ref().map(image)).collect(),
            bin: bin as f64,
            blur,
            top: views.offsets[0],
            height,
            tall,
            noise: deviation(bends).powi(2) / 3.0 / (CORRELATION * blur * tall),
        }
    }

    /// The value at a place beside and along the axis, and its derivatives by the pose.
    fn sample(
        &self,
        image: &Array2<[f64; 3]>,
        column: f64,
        [right, down]: [f64; 2],
    ) -> Option<[f64; 4]> {
        let (bands, columns) = image.dim();
        let (x, y) = ((column + right + 0.5) / self.bin - 0.5, (down - self.top) / self.height);
        // The blur has repeated the ends.
        let margin = 1.5 * self.blur / self.bin;
        if !(x >= margin && x < columns as f64 - 1.0 - margin && y > -0.3 && y < bands as f64 - 0.7)
        {
            return None;
        }
        let y = y.clamp(0.0, bands as f64 - 1.0);
        let (left, above) = (x as usize, y as usize);
        let mix =
            |a: [f64; 3], b: [f64; 3], share: f64| [0, 1, 2].map(|i| a[i] + share * (b[i] - a[i]));
        let in_band =
            |band: usize| mix(image[(band, left)], image[(band, left + 1)], x - left as f64);
        let [value, across, along] =
            mix(in_band(above), in_band((above + 1).min(bands - 1)), y - above as f64);
        Some([value, across, across * down - along * right, along])
    }

    fn band(&self, band: usize, [column, radians, drift]: Pose, may_drift: bool) -> Sums {
        let (sine, cosine) = radians.sin_cos();
        let along = self.top + band as f64 * self.height;
        let reach = self.pairs[0][0].ncols() as isize / 2;
        let mut sums = Sums::default();
        for pair in &self.pairs {
            let at = |step: isize| {
                let [a, b] = [(0, 1.0), (1, -1.0)].map(|(side, sign)| {
                    let across = sign * step as f64 * self.bin;
                    let place = [
                        across * cosine + along * sine,
                        along * cosine - across * sine + sign * drift,
                    ];
                    self.sample(&pair[side], column, place)
                });
                let (a, b, free) = (a?, b?, f64::from(may_drift));
                Some([a[0], b[0], a[1], a[2], free * a[3], -b[1], -b[2], free * b[3]])
            };
            let mut line = Vec::from_iter((-reach..=reach).filter_map(at));
            if line.len() < SHORTEST {
                continue;
            }
            let count = line.len() as f64;
            let place = |x: usize| x as f64 - (count - 1.0) / 2.0;
            for part in 0..8 {
                let mean = line.iter().map(|it| it[part]).sum::<f64>() / count;
                let moment =
                    line.iter().enumerate().map(|(x, it)| place(x) * it[part]).sum::<f64>();
                let trend = 12.0 * moment / (count * (count * count - 1.0));
                line.iter_mut().enumerate().for_each(|(x, it)| it[part] -= mean + trend * place(x));
            }
            for [a, b, slopes @ ..] in line {
                let both = [0, 1, 2].map(|i| slopes[i] + slopes[3 + i]);
                for i in 0..3 {
                    sums.score[i] += both[i] * (a - b);
                    for j in 0..3 {
                        sums.normal[i][j] += both[i] * both[j];
                        sums.cross[i][j] += 4.0 * slopes[i] * slopes[3 + j];
                    }
                }
                sums.misses += (a - b).powi(2);
                sums.variation += a * a + b * b;
            }
            sums.count += count;
        }
        sums
    }

    /// The fit that lies downhill from a pose. Nothing, if the views are blank or do not overlap there.
    pub fn fit(&self, mut pose: Pose, may_drift: bool) -> Option<Reflection> {
        let (bands, columns) = self.pairs[0][0].dim();
        let radius = (columns as f64 * self.bin).max(bands as f64 * self.height) / 2.0;
        let mut iteration = 0;
        loop {
            let each: Vec<Sums> =
                (0..bands).into_par_iter().map(|band| self.band(band, pose, may_drift)).collect();
            let total = |part: &dyn Fn(&Sums) -> f64| each.iter().map(part).sum::<f64>();
            let mut normal = [0, 1, 2].map(|i| [0, 1, 2].map(|j| total(&|sums| sums.normal[i][j])));
            let pull = DRIFT_PRIOR * normal[0][0];
            normal[2][2] += pull;
            let weights = inverse(normal);
            let step = weights.map(|weights| {
                total(&|sums| dot(weights, sums.score)) + weights[2] * pull * pose[2]
            });
            let length = step[0].hypot(radius * step[1]).hypot(step[2]);
            if !length.is_finite() || total(&|sums| sums.variation) < 1e-20 {
                return None;
            }
            let scale = (3.0 * self.blur / length).min(1.0);
            pose = [0, 1, 2].map(|i| pose[i] - scale * step[i]);
            iteration += 1;
            if length > 0.01 * self.blur && iteration < ITERATIONS {
                continue;
            }
            let misses = total(&|sums| sums.misses);
            let variance = misses / total(&|sums| sums.count);
            let wide = CORRELATION * self.blur / self.bin;
            // A model that does not hold shows in how much the bands disagree.
            let error = |i: usize| {
                let own = weights[i];
                let signal = total(&|sums| dot(own, sums.cross.map(|row| dot(row, own)))) / own[i];
                let of_noise = variance.max(self.noise) * wide * own[i];
                let of_bands = total(&|sums| dot(own, sums.score).powi(2));
                (self.tall * of_noise.max(of_bands)).sqrt() / signal.max(1e-9) + step[i].abs()
            };
            return Some(Reflection {
                pose,
                errors: [0, 1].map(error),
                mismatch: misses / total(&|sums| sums.variation),
                gain: pose[1].powi(2) / weights[1][1] / misses,
                excess: variance / self.noise,
            });
        }
    }
}
