//! Whether the views jump or drift. That only says where it is worth aligning them.

use ndarray::{Array2, ArrayView1, ArrayView2, Axis, s};
use rayon::prelude::*;

use super::images::{read_binned, sample, slopes};
use super::mirror::smooth;
use super::projections::{Frames, spread};
use crate::Result;
use crate::blur::gaussian_taps;
use crate::tomography::statistics::{deviation, fit, median, vertex};

/// The places in the scan at which it is tested for jumps: in its band, and in whole frames.
const PLACES: [usize; 2] = [48, 12];
/// In pixels. A noisy scan needs the greater.
const BLURS: [f64; 2] = [1.5, 5.0];
const LEAST_JITTER: f64 = 0.25;
/// A view has jumped if its own shift leaves under this share of the mismatch.
const MISMATCH_LEFT: f64 = 0.6;
/// A drift counts from so many pixels, and from this share of the detector.
const LEAST_DRIFT: [f64; 2] = [0.4, 0.0005];

/// The variance of the difference between a profile and another that is moved by `lag`.
fn mismatch(moved: &[f64], other: &[f64], lag: isize) -> f64 {
    let pairs = moved[(-lag).max(0) as usize..].iter().zip(&other[lag.max(0) as usize..]);
    let count = pairs.len() as f64;
    let [sum, squares] =
        pairs.fold([0.0; 2], |[sum, squares], (a, b)| [sum + a - b, squares + (a - b).powi(2)]);
    (squares - sum * sum / count) / count
}

/// The shift of one profile onto another, and their mismatch near it.
struct Lag {
    pixels: f64,
    least: f64,
    bend: f64,
}

impl Lag {
    /// The one that lies downhill from no shift, unless that is far.
    fn of(moved: &[f64], other: &[f64]) -> Option<Self> {
        let at = |lag: isize| mismatch(moved, other, lag);
        let (mut lag, mut three) = (0isize, (moved.len() >= 8).then(|| [-1, 0, 1].map(at))?);
        while three[0].min(three[2]) < three[1] {
            lag += if three[0] < three[2] { -1 } else { 1 };
            three =
                (4 * lag.unsigned_abs() < moved.len()).then(|| [lag - 1, lag, lag + 1].map(at))?;
        }
        let (offset, bend) = (vertex(three), (three[0] + three[2]) / 2.0 - three[1]);
        let least = (three[1] - bend * offset * offset).max(0.0);
        (bend > 0.0).then_some(Self { pixels: lag as f64 + offset, least, bend })
    }

    /// The share of the mismatch at another shift that it leaves.
    fn share_of(&self, pixels: f64) -> f64 {
        self.least / (self.least + self.bend * (self.pixels - pixels).powi(2) + 1e-30)
    }
}

fn profile(line: ArrayView1<f32>, blur: f64) -> Vec<f64> {
    smooth(&line.mapv(f64::from).to_vec(), &gaussian_taps(blur))
}

/// The views in the order of their angles.
pub fn in_order(radians: &[f64]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..radians.len());
    order.sort_by(|&a, &b| radians[a].total_cmp(&radians[b]));
    order
}

/// Whether the second and the third of each four views are further apart than the others suggest, and whether
/// moving them explains that. A sample's own motion carries on from one step to the next.
fn test_jumps<'a>(
    line: impl Fn(usize) -> ArrayView1<'a, f32> + Sync,
    fours: &[[usize; 4]],
    radians: &[f64],
) -> [bool; 2] {
    let at_blur = |blur: f64| {
        let of_four = |views: &[usize; 4]| {
            let lines = views.map(|view| profile(line(view), blur));
            let [before, own, after] =
                [0, 1, 2].map(|step| Lag::of(&lines[step], &lines[step + 1]));
            let [early, step, late] =
                [0, 1, 2].map(|it| radians[views[it + 1]] - radians[views[it]]);
            let (own, expected) = (own?, step * (before?.pixels + after?.pixels) / (early + late));
            expected.is_finite().then(|| (own.pixels - expected, own.share_of(expected)))
        };
        let tests: Vec<_> = fours.par_iter().filter_map(of_four).collect();
        // The difference has five times the variance of a view's own jump.
        let is_uneven = tests.len() >= 8.max(fours.len() / 2)
            && deviation(tests.iter().map(|test| test.0)) > LEAST_JITTER * 5f64.sqrt();
        [is_uneven, is_uneven && median(tests.iter().map(|test| test.1)) < MISMATCH_LEFT]
    };
    let [fine, coarse] = BLURS.map(at_blur);
    [fine[0] && coarse[0], fine[1] || coarse[1]]
}

/// Whether a scan's views jump from side to side. `band` has the finite line integrals of a few of its rows.
pub fn jumps(scan: &dyn Frames, band: ArrayView2<f32>, radians: &[f64]) -> Result<bool> {
    let order = in_order(radians);
    let [many, few] = PLACES.map(|count| {
        let places = spread(order.len().saturating_sub(3), count).into_iter();
        Vec::from_iter(places.map(|first| [0, 1, 2, 3].map(|step| order[first + step])))
    });
    let [is_uneven, is_explained] = test_jumps(|view| band.row(view), &many, radians);
    if is_explained || !is_uneven {
        return Ok(is_explained);
    }
    // Jumps along the axis change what those rows show, but not the sum of all.
    let frames = few.as_flattened();
    let sums = read_binned(scan, frames, [scan.shape()[1], 1])?;
    let line =
        |view| sums.slice(s![frames.iter().position(|&it| it == view).expect("it is read"), 0, ..]);
    Ok(test_jumps(line, &few, radians)[1])
}

/// The same sinogram, whose views are in the order of their angles, without its quick jumps.
pub fn steadied(sinogram: ArrayView2<f32>) -> Array2<f32> {
    let lines = Vec::from_iter(sinogram.outer_iter().map(|line| profile(line, BLURS[0])));
    let lags =
        lines.windows(2).map(|pair| Lag::of(&pair[0], &pair[1]).map_or(0.0, |lag| lag.pixels));
    let mut place = 0.0;
    let places = Vec::from_iter([0.0].into_iter().chain(lags).map(|lag| {
        place += lag;
        place
    }));
    let jumps = Vec::from_iter((0..places.len()).map(|view| {
        let reach = (places.len() / 12).max(4);
        let near = view.saturating_sub(reach)..places.len().min(view + reach + 1);
        let steps = |other: usize| other as f64 - view as f64;
        places[view] - fit(near.map(|it| ([1.0, steps(it), steps(it).powi(2)], places[it])))[0]
    }));
    Array2::from_shape_fn(sinogram.dim(), |(view, x)| {
        sample(sinogram, [view as f64, x as f64 + jumps[view]])
    })
}

/// Whether the centre of mass strays from its circle, for line integrals with zero air on both sides. In a cone
/// beam its shadow has a second harmonic too.
pub fn drifts_sideways(sinogram: ArrayView2<f32>, radians: &[f64], is_cone: bool) -> bool {
    let middle = |line: ArrayView1<f32>| {
        let sum = |power: i32| {
            line.iter()
                .zip(0..)
                .map(|(&it, x)| f64::from(it) * f64::from(x).powi(power))
                .sum::<f64>()
        };
        sum(1) / sum(0)
    };
    let terms = |angle: f64| {
        let second = f64::from(is_cone);
        [1.0, angle.cos(), angle.sin(), second * (2.0 * angle).cos(), second * (2.0 * angle).sin()]
    };
    let samples =
        Vec::from_iter(radians.iter().map(|&it| terms(it)).zip(sinogram.outer_iter().map(middle)));
    let factors = fit(samples.iter().copied());
    let miss = |(terms, own): &([f64; 5], f64)| {
        own - terms.iter().zip(factors).map(|(a, b)| a * b).sum::<f64>()
    };
    let misses = Vec::from_iter(samples.iter().map(miss));
    let noise = deviation(misses.windows(2).map(|pair| pair[1] - pair[0]));
    deviation(misses)
        > LEAST_DRIFT[0].max(LEAST_DRIFT[1] * sinogram.ncols() as f64).max(2.0 * noise)
}

/// Whether the sample has moved along the axis from the first view to the last. Each row of a parallel beam
/// holds the same mass in any view.
pub fn drifts_along(scan: &dyn Frames) -> Result<bool> {
    let [count, height, columns] = scan.shape();
    if height < 16 {
        return Ok(false);
    }
    let masses = read_binned(scan, &[0, count - 1], [1, columns])?;
    let steps = slopes(masses.index_axis(Axis(2), 0), 1);
    let [first, last] = [0, 1].map(|view| profile(steps.slice(s![view, 1..height - 1]), BLURS[0]));
    let least = 2.0 * LEAST_DRIFT[0].max(LEAST_DRIFT[1] * height as f64);
    Ok(Lag::of(&first, &last)
        .is_some_and(|lag| lag.pixels.abs() > least && lag.share_of(0.0) < 0.25))
}
