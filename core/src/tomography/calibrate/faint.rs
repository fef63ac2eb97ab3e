//! The centre of a sample that is too faint for trial slices, where a tipped beam outweighs its shadow.
//!
//! Such a sample shows only its coarse shape, and that changes slowly with the angle. So each view is fitted
//! to more projections, and blurred more, until the standard error is least.

use std::ops::Range;

use ndarray::{Array2, ArrayView2};

use super::mirror;
use super::opposites::Opposites;
use super::profiles::Views;
use super::reflection::{Images, Reflection};

/// In pixels.
const BLURS: [usize; 3] = [2, 4, 8];
const PAIRS: usize = 64;
/// A sure centre has a lesser standard error, and leaves little more than the noise.
const WORST_ERROR: f64 = 0.25;
const WORST_EXCESS: f64 = 3.0;

/// The column, if it is sure, for finite line integrals `(angles, columns)` of which `lit` are used.
pub fn center(integrals: ArrayView2<f32>, radians: &[f64], lit: Range<usize>) -> Option<f64> {
    let fit = |blur: usize| {
        let opposites = Opposites::choose(radians, lit.len() / blur, PAIRS);
        let views = Views::of_sinogram(integrals, lit.clone(), &opposites.pairs);
        let level = |view: &Array2<f64>| {
            let (line, end) = (view.row(0).to_vec(), lit.len() / 8);
            let rise =
                line[lit.len() - end..].iter().sum::<f64>() - line[..end].iter().sum::<f64>();
            let slope = rise / (end * (lit.len() - end)) as f64;
            Vec::from_iter(line.iter().enumerate().map(|(x, value)| value - slope * x as f64))
        };
        let levelled = views.pairs.iter().map(|pair| pair.each_ref().map(level));
        let start = mirror::fit(levelled.collect(), 2.0 * blur as f64)?.column;
        let fit =
            Images::new(&views, PAIRS, blur / 2, blur as f64).fit([start, 0.0, 0.0], false)?;
        let place = fit.pose[0] / lit.len() as f64;
        (fit.excess < WORST_EXCESS && (0.25..0.75).contains(&place)).then_some(fit)
    };
    let fits =
        Vec::from_iter(BLURS.into_iter().filter(|blur| 24 * blur <= lit.len()).filter_map(fit));
    let best = fits.iter().min_by(|a, b| a.errors[0].total_cmp(&b.errors[0]))?;
    let agrees =
        |other: &Reflection| (other.pose[0] - best.pose[0]).abs() < 0.2 + 2.0 * other.errors[0];
    (best.errors[0] < WORST_ERROR && fits.len() > 1 && fits.iter().all(agrees))
        .then(|| best.pose[0] + lit.start as f64)
}
