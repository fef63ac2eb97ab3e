//! Finds the column about which pairs of profiles are each other's mirror images.
//!
//! For each doubled centre `k`, column `x` of one meets column `k − x` of the other. Their mismatch
//! is one less their correlation where they overlap, so that a sample may be wider than the
//! detector, and empty air matches nothing.

use std::ops::Range;

use rayon::prelude::*;
use rustfft::num_complex::Complex64;

use crate::blur::gaussian_taps;
use crate::fft::WidePlanner;
use crate::fft::engine::fast_length;
use crate::tomography::statistics::vertex;

/// A lesser share of the detector overlaps by chance too easily.
const LEAST_OVERLAP: usize = 25;
/// Where the profiles vary less than this share of their usual variance, they count as blank.
const BLANK: f64 = 1e-3;
/// A fit is unsure past this mismatch, or this standard error in pixels.
const WORST_MISMATCH: f64 = 0.3;
const WORST_ERROR: f64 = 0.5;

#[derive(Clone, Copy, Debug)]
pub struct Fit {
    pub column: f64,
    /// Its standard error.
    pub error: f64,
    /// From 0 for exact mirror images to 1 for unrelated profiles.
    pub mismatch: f64,
    /// The same at the very column, between those that were tried.
    #[cfg_attr(
        not(feature = "io"),
        expect(dead_code, reason = "the span of a scan is told by it")
    )]
    pub least: f64,
    pub is_sure: bool,
}

/// Without lone outliers, blurred, and less its mean.
pub fn smooth(profile: &[f64], taps: &[f64]) -> Vec<f64> {
    let at = |values: &[f64], place: usize, back: usize| {
        values[place.saturating_sub(back).min(values.len() - 1)]
    };
    let median = |x| {
        let [a, b, c] = [0, 1, 2].map(|step| at(profile, x + step, 1));
        a.min(b).max(a.max(b).min(c))
    };
    let medians: Vec<f64> = (0..profile.len()).map(median).collect();
    let mean = medians.iter().sum::<f64>() / medians.len() as f64;
    let places = 0..profile.len() + taps.len();
    let padded = Vec::from_iter(places.map(|place| at(&medians, place, taps.len() / 2) - mean));
    let mut blurred = vec![0.0; profile.len()];
    for (first, tap) in taps.iter().enumerate() {
        blurred.iter_mut().zip(&padded[first..]).for_each(|(sum, value)| *sum += tap * value);
    }
    blurred
}

fn overlap(doubled: usize, columns: usize) -> Range<usize> {
    (doubled + 1).saturating_sub(columns)..columns.min(doubled + 1)
}

/// For each doubled centre, the sums of squares of the difference and of both profiles, each less
/// its mean in the overlap.
fn compare(pairs: Vec<[Vec<f64>; 2]>, blur: f64) -> Vec<[f64; 2]> {
    let columns = pairs[0][0].len();
    let taps = gaussian_taps(blur);
    let length = fast_length(2 * columns);
    let mut planner = WidePlanner::new();
    let (forward, inverse) = (planner.plan_fft_forward(length), planner.plan_fft_inverse(length));
    let compare_pair = |pair: &[Vec<f64>; 2]| -> Vec<[f64; 2]> {
        let [a, b] = pair.each_ref().map(|profile| smooth(profile, &taps));
        // The square of a + ib has twice their convolution as its imaginary part.
        let mut bins: Vec<_> = a.iter().zip(&b).map(|(&a, &b)| Complex64::new(a, b)).collect();
        bins.resize(length, Complex64::ZERO);
        forward.process(&mut bins);
        bins.iter_mut().for_each(|bin| *bin = *bin * *bin / length as f64);
        inverse.process(&mut bins);
        let mut running = vec![[0.0; 3]];
        for (x, (a, b)) in a.iter().zip(&b).enumerate() {
            running.push([running[x][0] + a, running[x][1] + b, running[x][2] + a * a + b * b]);
        }
        let sums = |doubled| {
            let span = overlap(doubled, columns);
            let [a, b, squares] =
                [0, 1, 2].map(|sum| running[span.end][sum] - running[span.start][sum]);
            let count = span.len() as f64;
            [
                squares - bins[doubled].im - (a - b).powi(2) / count,
                squares - (a * a + b * b) / count,
            ]
        };
        (0..2 * columns - 1).map(sums).collect()
    };
    // The order of the sums is fixed, so that every machine gets the same.
    let mut total = vec![[0.0; 2]; 2 * columns - 1];
    for some in pairs.chunks(64) {
        for sums in some.par_iter().map(compare_pair).collect::<Vec<_>>() {
            total
                .iter_mut()
                .zip(sums)
                .for_each(|(total, sums)| *total = [0, 1].map(|sum| total[sum] + sums[sum]));
        }
    }
    total
}

/// Nothing, if the profiles are blank or too short.
pub fn fit(pairs: Vec<[Vec<f64>; 2]>, blur: f64) -> Option<Fit> {
    let columns = pairs[0][0].len();
    let count = pairs.len() as f64;
    let sums = compare(pairs, blur);
    let variance =
        Some(sums[columns - 1][1] / columns as f64).filter(|&variance| variance > 1e-20)?;
    let width = |doubled| overlap(doubled, columns).len() as f64;
    let mismatch = |doubled: usize| {
        let floor = BLANK * variance * width(doubled);
        (sums[doubled][0] + floor) / (sums[doubled][1] + floor)
    };
    // A short overlap holds few independent samples.
    let cost = |doubled: usize| mismatch(doubled) + 2.0 * blur / width(doubled);
    let least = (columns / LEAST_OVERLAP).max(8);
    let candidates = least..(2 * columns - 1).saturating_sub(least);
    let is_dip = |&doubled: &usize| {
        mismatch(doubled) < mismatch(doubled - 1) && mismatch(doubled) <= mismatch(doubled + 1)
    };
    let mut dips: Vec<usize> = candidates.filter(is_dip).collect();
    dips.sort_by(|a, b| cost(*a).total_cmp(&cost(*b)));

    let best = *dips.first()?;
    let [before, own, after] = [best - 1, best, best + 1].map(mismatch);
    let bend = before - 2.0 * own + after;
    let samples = count * width(best) / (3.5 * blur);
    let error = (2.0 * (own - BLANK).max(0.0) / bend / samples).sqrt() / 2.0;
    let has_rival = dips.get(1).is_some_and(|&rival| cost(rival) < 1.25 * cost(best));
    Some(Fit {
        column: (best as f64 + vertex([before, own, after])) / 2.0,
        error,
        mismatch: own,
        least: (own - BLANK - (before - after).powi(2) / (8.0 * bend)).max(0.0),
        is_sure: own < WORST_MISMATCH && error < WORST_ERROR && !has_rival,
    })
}

/// As [`fit`], by the profiles' slopes. That heeds edges, and is blind to a beam whose profile has
/// tipped since the flats, which moves the top of a smooth shadow.
pub fn fit_slopes(pairs: Vec<[Vec<f64>; 2]>, blur: f64) -> Option<Fit> {
    let taps = gaussian_taps(blur);
    // The blur has repeated the ends, which bends them.
    let margin = (2.0 * blur) as usize;
    let slopes = |profile: &[f64], sign: f64| {
        let blurred = smooth(profile, &taps);
        let inner = blurred.get(margin..blurred.len().saturating_sub(margin)).unwrap_or_default();
        Vec::from_iter(inner.windows(2).map(|pair| sign * (pair[1] - pair[0])))
    };
    let pairs: Vec<_> = pairs.par_iter().map(|[a, b]| [slopes(a, 1.0), slopes(b, -1.0)]).collect();
    let found = (pairs[0][0].len() > 1).then(|| fit(pairs, blur))??;
    Some(Fit { column: found.column + margin as f64 + 0.5, ..found })
}
