//! The projective map between two views of a plane, by RANSAC (Fischler and Bolles, Communications
//! of the ACM 24, 1981). It runs on the host, in f64.

use std::collections::BTreeSet;

use crate::{Error, Result};

type Point = [f64; 2];
type Matrix = [[f64; 3]; 3];

const MAX_TRIALS: usize = 20_000;
/// A fit is repeated on its inliers until they stay the same, at most this often.
const MAX_REFITS: usize = 20;
/// The chance of never drawing four inliers, at which the search ends.
const RISK: f64 = 1e-4;
/// Any four pairs fit, and a few more do by chance. These many distinct places in each picture do
/// not.
const LEAST_PLACES: usize = 12;

/// The settings of [`Homography::fit`].
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct RansacOptions {
    /// How far an inlier may land from its partner, in pixels.
    pub tolerance: f64,
    /// The same seed and pairs give the same result.
    pub seed: u64,
}

impl Default for RansacOptions {
    fn default() -> Self {
        Self { tolerance: 3.0, seed: 0 }
    }
}

/// A map from the first picture to the second, and the pairs that agree with it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Homography {
    /// By rows, acting on `(x, y, 1)`. It gives the middle of the inliers a third coordinate of 1.
    pub matrix: Matrix,
    /// The places of the inliers among the pairs.
    pub inliers: Vec<usize>,
}

impl Homography {
    /// The matrix with a last element of 1, as OpenCV gives it. Where the first picture's origin
    /// maps to infinity there is no such form, and its elements are not finite.
    pub fn normalized(&self) -> Matrix {
        self.matrix.map(|row| row.map(|value| value / self.matrix[2][2]))
    }

    /// Fits pairs of an `[x, y]` in the first picture and one in the second, of which many may be
    /// wrong, and refines the fit on its inliers. Unrelated pictures give `None`.
    ///
    /// ```
    /// use cubelens::matching::{Homography, RansacOptions};
    ///
    /// let points = (0..25).map(|it| [it % 5, it / 5].map(|it| 40.0 * f64::from(it)));
    /// let mut pairs: Vec<_> = points.map(|[x, y]| [[x, y], [2.0 * x + 7.0, y]]).collect();
    /// pairs[3][1] = [500.0, 500.0];
    /// let fit = Homography::fit(&pairs, RansacOptions::default())?.expect("the pairs are related");
    /// assert!(fit.inliers.len() == 24 && (fit.normalized()[0][2] - 7.0).abs() < 1e-6);
    /// # Ok::<(), cubelens::Error>(())
    /// ```
    pub fn fit(pairs: &[[Point; 2]], options: RansacOptions) -> Result<Option<Self>> {
        let RansacOptions { tolerance, seed: mut state } = options;
        if !(tolerance > 0.0 && tolerance.is_finite()) {
            return Err(Error::option(
                "tolerance",
                format!("{tolerance} is not a positive number"),
            ));
        }
        if pairs.len() < LEAST_PLACES {
            return Ok(None);
        }
        let fitted = |chosen: &[usize]| {
            let matrix =
                least_squares(&chosen.iter().map(|&index| pairs[index]).collect::<Vec<_>>())?;
            let agrees = |&index: &usize| {
                let [from, to] = pairs[index];
                let squared = tolerance * tolerance;
                project(&matrix, from).is_some_and(|landed| {
                    (landed[0] - to[0]).powi(2) + (landed[1] - to[1]).powi(2) < squared
                })
            };
            Some(Self { matrix, inliers: (0..pairs.len()).filter(agrees).collect() })
        };
        let settle = |mut fit: Self| {
            for _ in 0..MAX_REFITS {
                let next = fitted(&fit.inliers)?;
                if next.inliers == fit.inliers {
                    return Some(next);
                }
                fit = next;
            }
            Some(fit)
        };
        let mut best = None;
        let mut most = 0;
        let mut trials = MAX_TRIALS;
        let mut done = 0;
        while done < trials {
            done += 1;
            let sample = [(); 4].map(|()| {
                state = state
                    .wrapping_mul(6_364_136_223_846_793_005)
                    .wrapping_add(1_442_695_040_888_963_407);
                (((state >> 32) * pairs.len() as u64) >> 32) as usize
            });
            let Some(rough) = fitted(&sample).filter(|fit| fit.inliers.len() > most) else {
                continue;
            };
            let Some(refined) = settle(rough) else { continue };
            let places = refined.places(pairs, tolerance);
            if places > most {
                let share = refined.inliers.len() as f64 / pairs.len() as f64;
                trials = ((RISK.ln() / (-share.powi(4)).ln_1p()) as usize).min(MAX_TRIALS);
                (best, most) = (Some(refined), places);
            }
        }
        Ok(best.filter(|_| most >= LEAST_PLACES))
    }

    /// Where a point of the first picture is in the second, unless it is beyond the horizon.
    pub fn map(&self, point: Point) -> Option<Point> {
        project(&self.matrix, point)
    }

    /// The inliers' distinct places, in the picture that has fewer. A map that collapses many points
    /// onto one has many inliers, but few places.
    fn places(&self, pairs: &[[Point; 2]], tolerance: f64) -> usize {
        let count = |side: usize| {
            let cell = |&index: &usize| {
                pairs[index][side].map(|coordinate| (coordinate / (2.0 * tolerance)).floor() as i64)
            };
            self.inliers.iter().map(cell).collect::<BTreeSet<_>>().len()
        };
        count(0).min(count(1))
    }
}

fn project(matrix: &Matrix, [x, y]: Point) -> Option<Point> {
    let [across, down, depth] = matrix.map(|row| row[0] * x + row[1] * y + row[2]);
    (depth > 0.0).then(|| [across / depth, down / depth])
}

fn product(a: &Matrix, b: &Matrix) -> Matrix {
    a.map(|row| std::array::from_fn(|column| (0..3).map(|k| row[k] * b[k][column]).sum()))
}

/// The direct linear transform, with each picture's points centred and scaled to keep it well
/// conditioned.
fn least_squares(pairs: &[[Point; 2]]) -> Option<Matrix> {
    let frames = [0, 1].map(|side| {
        let mean = |of: &dyn Fn(Point) -> f64| {
            pairs.iter().map(|pair| of(pair[side])).sum::<f64>() / pairs.len() as f64
        };
        let middle = [mean(&|point| point[0]), mean(&|point| point[1])];
        (middle, mean(&|point| (point[0] - middle[0]).hypot(point[1] - middle[1])))
    });
    let mut system = [[0.0; 9]; 8];
    for pair in pairs {
        let [[x, y], [u, v]] = [0, 1].map(|side| {
            [0, 1].map(|axis| (pair[side][axis] - frames[side].0[axis]) / frames[side].1)
        });
        for equation in [
            [x, y, 1.0, 0.0, 0.0, 0.0, -u * x, -u * y, u],
            [0.0, 0.0, 0.0, x, y, 1.0, -v * x, -v * y, v],
        ] {
            for (row, factor) in system.iter_mut().zip(equation) {
                row.iter_mut().zip(equation).for_each(|(sum, term)| *sum += factor * term);
            }
        }
    }
    let h = solve(system)?;
    let [(from, shrink), (to, grow)] = frames;
    let inward = [
        [1.0 / shrink, 0.0, -from[0] / shrink],
        [0.0, 1.0 / shrink, -from[1] / shrink],
        [0.0, 0.0, 1.0],
    ];
    let outward = [[grow, 0.0, to[0]], [0.0, grow, to[1]], [0.0, 0.0, 1.0]];
    Some(product(
        &outward,
        &product(&[[h[0], h[1], h[2]], [h[3], h[4], h[5]], [h[6], h[7], 1.0]], &inward),
    ))
}

/// Solves normal equations, which need no pivoting, unless they are singular or not finite.
fn solve(mut system: [[f64; 9]; 8]) -> Option<[f64; 8]> {
    for step in 0..8 {
        let pivot = Some(system[step][step]).filter(|&pivot| pivot > 1e-9)?;
        let unit = system[step].map(|entry| entry / pivot);
        for row in &mut system {
            let factor = row[step];
            row.iter_mut().zip(unit).for_each(|(value, term)| *value -= factor * term);
        }
        system[step] = unit;
    }
    Some(system.map(|row| row[8]))
}
