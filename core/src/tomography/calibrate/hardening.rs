//! The coefficient of beam hardening that makes a sample's materials most even.
//!
//! The volume of p + C·p² is linear in C, as in Kachelrieß, Sourbelle and Kalender (Medical Physics 33, 2006). So
//! two reconstructions give the unevenness for every C, and its least value has a closed form. The materials are
//! the regions between a slice's edges, so that their own differences do not count.

use std::collections::BTreeMap;

use ndarray::{Array2, ArrayView2, ArrayView3};

use super::images::{blurred, slopes};
use crate::tomography::statistics::{median, quantile};

/// A material is denser than this share of the densest.
const BODY: f64 = 0.15;
/// An edge is steeper than so many usual slopes, and than this share of the densest material in a pixel.
const EDGE: [f64; 2] = [4.0, 0.006];
/// The pixels beside an edge that it may have blurred.
const MARGIN: usize = 2;
/// Regions are averaged over squares of this share of a slice, against the noise.
const CELLS: usize = 32;
const FEWEST_CELLS: usize = 24;
/// A coefficient counts if it leaves less than this share of the variance.
const VARIANCE_LEFT: f64 = 0.6;

/// For each pixel inside a material, the number of its region.
fn regions(slice: ArrayView2<f32>) -> Array2<Option<usize>> {
    let smooth = blurred(slice, 1.0);
    let steepness = (slopes(smooth.view(), 0).pow2() + slopes(smooth.view(), 1).pow2()).sqrt();
    let (height, width) = slice.dim();
    let is_inside = |(y, x): (usize, usize)| {
        let [down, across] =
            [(y, height), (x, width)].map(|(place, len)| (place as f64 + 0.5) / len as f64 - 0.5);
        down.hypot(across) < 0.5 - (MARGIN as f64 + 1.0) / height.min(width) as f64
    };
    let inner = smooth.indexed_iter().filter(|(at, _)| is_inside(*at));
    let densest = quantile(inner.clone().map(|(_, &value)| value.into()), 0.98);
    let is_body = |at| is_inside(at) && f64::from(smooth[at]) > BODY * densest;
    let usual = median(inner.filter(|(at, _)| is_body(*at)).map(|(at, _)| steepness[at].into()));
    let steepest = (EDGE[0] * usual).max(EDGE[1] * densest).min(0.08 * densest) as f32;
    let mut is_open = Array2::from_shape_fn(slice.dim(), |(y, x)| {
        let near = || ndarray::s![y - MARGIN / 2..=y + MARGIN / 2, x - MARGIN / 2..=x + MARGIN / 2];
        is_body((y, x)) && steepness.slice(near()).iter().all(|&it| it < steepest)
    });
    let mut regions = Array2::from_elem(slice.dim(), None);
    for (number, seed) in ndarray::indices(slice.dim()).into_iter().enumerate() {
        let mut waiting = vec![seed];
        while let Some((y, x)) = waiting.pop() {
            if std::mem::take(&mut is_open[(y, x)]) {
                regions[(y, x)] = Some(number);
                waiting.extend([(y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)]);
            }
        }
    }
    regions
}

/// For some slices of p, and the same of p². It is zero for a sample that is even as it is, and nothing if the
/// sample has no large regions of one material.
pub fn coefficient(plain: ArrayView3<f32>, squared: ArrayView3<f32>) -> Option<f64> {
    // The sums of both values and of the pixels, in each cell of each region of each slice.
    let mut sums = BTreeMap::<_, BTreeMap<_, [f64; 3]>>::new();
    let cell = (plain.dim().2 / CELLS).max(2);
    for (number, (plain, squared)) in plain.outer_iter().zip(squared.outer_iter()).enumerate() {
        for ((y, x), region) in regions(plain).indexed_iter() {
            let Some(region) = region else { continue };
            let own =
                sums.entry((number, *region)).or_default().entry((y / cell, x / cell)).or_default();
            *own = [
                own[0] + f64::from(plain[(y, x)]),
                own[1] + f64::from(squared[(y, x)]),
                own[2] + 1.0,
            ];
        }
    }
    let ([mut first, mut mixed, mut second], mut masses, mut count) = ([0.0; 3], [0.0; 2], 0);
    for cells in sums.values().filter(|cells| cells.len() >= 4) {
        let total = [0, 1, 2].map(|part| cells.values().map(|cell| cell[part]).sum::<f64>());
        for cell in cells.values() {
            let [a, b] = [0, 1].map(|part| cell[part] / cell[2] - total[part] / total[2]);
            [first, mixed, second] =
                [first + cell[2] * a * a, mixed + cell[2] * a * b, second + cell[2] * b * b];
        }
        (masses, count) = ([masses[0] + total[0], masses[1] + total[1]], count + cells.len());
    }
    // A C that only lessened the contrast would lessen the variance too, so that counts against the mean's square.
    let unevenness =
        |c: f64| (first + 2.0 * c * mixed + c * c * second) / (masses[0] + c * masses[1]).powi(2);
    let best = (first * masses[1] - mixed * masses[0]) / (second * masses[0] - mixed * masses[1]);
    let is_better = best > 0.0
        && best * masses[1] < 10.0 * masses[0]
        && unevenness(best) < VARIANCE_LEFT * unevenness(0.0);
    let rounded = || format!("{best:.2e}").parse().expect("it is a number");
    (count >= FEWEST_CELLS).then(|| if is_better { rounded() } else { 0.0 })
}
