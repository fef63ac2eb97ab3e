//! How far a scan without angles has turned, if its steps are even.
//!
//! Views that are half a turn apart are mirror images. So a longer scan shows the lag at which all its
//! projections have their mirror images, and a half turn ends with the mirror image of its beginning.

use std::f64::consts::PI;

use ndarray::{Array1, ArrayView2, Axis, s};
use rayon::prelude::*;

use super::mirror::{self, Fit};
use super::projections::spread;
use crate::tomography::statistics::median;

const FEWEST_VIEWS: usize = 12;
/// The search is on at most so many columns and views, and its result is refined on more columns.
const COLUMNS: [usize; 2] = [128, 640];
const VIEWS: usize = 240;
const LAGS: usize = 100;
const PAIRS: [usize; 2] = [12, 96];
/// In binned columns.
const BLUR: f64 = 1.5;
/// Views that differ so much from their neighbours are mostly noise.
const NOISY: f64 = 0.5;
/// Views that differ by less in a step do not tell whether a turn is closed.
const LEAST_STEP: f64 = 1e-4;

/// What the projections tell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Span {
    /// So many steps make half a turn.
    Steps(f64),
    /// They are too few, too noisy or too symmetric.
    Unknown,
    /// They clearly do not make the turn that was expected.
    Other,
}

/// A sinogram whose columns are binned, and whose views are each the mean of a `group`.
struct Profiles<'a> {
    sinogram: ArrayView2<'a, f32>,
    bin: usize,
    group: usize,
    blur: f64,
    /// It is subtracted from each profile.
    background: Array1<f64>,
}

impl<'a> Profiles<'a> {
    fn new(sinogram: ArrayView2<'a, f32>, columns: usize, group: usize) -> Self {
        let bin = sinogram.ncols().div_ceil(columns);
        let motion =
            PI * group as f64 / sinogram.nrows() as f64 * (sinogram.ncols() / bin) as f64 / 2.0;
        Self {
            sinogram,
            bin,
            group,
            blur: BLUR.max(motion / 1.5).min((sinogram.ncols() / bin) as f64 / 24.0),
            background: Array1::zeros(sinogram.ncols() / bin),
        }
    }

    /// Without the narrow features that all views share.
    fn without_stripes(self) -> Self {
        let views = spread(self.len(), PAIRS[1]);
        let sum = views.iter().fold(self.background.clone(), |sum, &view| sum + self.at(view));
        let (mean, reach) = (sum / views.len() as f64, self.background.len() / 8);
        let background = Array1::from_shape_fn(mean.len(), |x| {
            let near = mean.slice(s![x.saturating_sub(reach)..mean.len().min(x + reach + 1)]);
            mean[x] - median(near.iter().copied())
        });
        Self { background, ..self }
    }

    fn len(&self) -> usize {
        self.sinogram.nrows() + 1 - self.group
    }

    fn at(&self, view: usize) -> Array1<f64> {
        let sums = self.sinogram.slice(s![view..view + self.group, ..]).sum_axis(Axis(0));
        let bins = sums.exact_chunks(self.bin).into_iter().zip(&self.background);
        bins.map(|(some, background)| f64::from(some.sum()) - background).collect()
    }

    /// Pairs of views as mirror images, without all that stays on the detector.
    fn fit_motion(&self, pairs: &[[Array1<f64>; 2]]) -> Option<Fit> {
        let means = [0, 1].map(|side| {
            pairs
                .iter()
                .fold(Array1::<f64>::zeros(pairs[0][0].len()), |sum, pair| sum + &pair[side])
                / pairs.len() as f64
        });
        let moving =
            pairs.iter().map(|pair| [0, 1].map(|side| (&pair[side] - &means[side]).to_vec()));
        mirror::fit(moving.collect(), self.blur)
    }

    /// `count` of the views before `end`, each with the one that is `lag` later.
    fn pairs(&self, lag: usize, end: usize, count: usize) -> Vec<[Array1<f64>; 2]> {
        spread(end, count)
            .into_iter()
            .map(|view| [view, view + lag].map(|it| self.at(it)))
            .collect()
    }

    fn of_lag(&self, lag: usize, end: usize, count: usize) -> f64 {
        mismatch(self.fit_motion(&self.pairs(lag, end, count)))
    }

    /// Whether what moves is mirrored about the same column as the whole shadow. The rim of an oval is
    /// also its own mirror image a quarter turn later, but about a column within that rim.
    fn is_about_axis(&self, lag: usize) -> bool {
        let pairs = self.pairs(lag, self.len() - lag, PAIRS[0]);
        let whole = pairs.iter().map(|pair| pair.each_ref().map(|view| view.to_vec()));
        let fits = self.fit_motion(&pairs).zip(mirror::fit(whole.collect(), self.blur));
        fits.is_some_and(|(moving, whole)| (moving.column - whole.column).abs() < 2.0 * self.blur)
    }

    /// The mismatch that noise alone would leave: that of views with the mean of their neighbours.
    fn noise(&self) -> f64 {
        let step = self.group;
        let pairs = spread(self.len() - 2 * step, 2 * PAIRS[0]).into_iter().map(|view| {
            [self.at(view + step), flipped((self.at(view) + self.at(view + 2 * step)) / 2.0)]
        });
        mismatch(self.fit_motion(&Vec::from_iter(pairs))) * 4.0 / 3.0
    }

    /// The mismatch of the edges of two views, about the best centre or at the best shift.
    fn of_pair(&self, a: usize, b: usize, are_opposite: bool) -> f64 {
        let b = if are_opposite { self.at(b) } else { flipped(self.at(b)) };
        let fit = mirror::fit_slopes(vec![[self.at(a).to_vec(), b.to_vec()]], self.blur);
        // Near the detector's edge, a lone stripe is its own mirror image.
        mismatch(fit.filter(|fit| (0.15..0.85).contains(&(fit.column / b.len() as f64))))
    }

    /// By how much the edges of the first and the last view miss each other, and by how much they miss what their
    /// neighbours predict for a full turn that is open. Noise makes both the same.
    fn misses_at_seam(&self) -> [f64; 2] {
        let taps = crate::blur::gaussian_taps(self.blur);
        let energy = |miss: Array1<f64>| -> f64 {
            let miss = mirror::smooth(&miss.to_vec(), &taps);
            miss.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)).sum()
        };
        let views = [0, 1, 2, 3, 4, 5].map(|step| self.at((self.len() - 3 + step) % self.len()));
        let bend = |it: &[Array1<f64>]| &it[2] - (4.0 * (&it[1] + &it[3]) - &it[0] - &it[4]) / 6.0;
        [energy(&views[3] - &views[2]), views.windows(5).map(bend).map(energy).sum::<f64>() / 2.0]
    }

    /// [`of_pair`](Self::of_pair) for the first and the last view, each with the one that is so many steps inward.
    fn of_ends(&self, steps: usize) -> [f64; 2] {
        let last = self.len() - 1;
        [self.of_pair(0, steps, false), self.of_pair(last, last - steps, false)]
    }
}

fn flipped(profile: Array1<f64>) -> Array1<f64> {
    profile.slice_move(s![..;-1])
}

fn mismatch(fit: Option<Fit>) -> f64 {
    fit.map_or(1.0, |fit| fit.least.min(1.0))
}

/// The lag near `guess` at which the views mirror each other best, to a fraction of a step.
fn refine(sinogram: ArrayView2<f32>, guess: usize) -> f64 {
    let fine = Profiles::new(sinogram, COLUMNS[1], 1);
    let motion = PI / guess as f64 * (sinogram.ncols() / fine.bin) as f64 / 2.0;
    let mut stride = ((2.0 / motion).round() as usize).clamp(1, guess.div_ceil(32));
    let mut lag = guess;
    for _ in 0..12 {
        let Some(end) = fine.len().checked_sub(lag + stride).filter(|&end| end > 1 && lag > stride)
        else {
            break;
        };
        let around: Vec<f64> = [lag - stride, lag, lag + stride]
            .par_iter()
            .map(|&lag| fine.of_lag(lag, end, PAIRS[1]))
            .collect();
        let [before, own, after] = [0, 1, 2].map(|place| around[place]);
        // The dip has to be deep beside the noise.
        let bend = before + after - 2.0 * own;
        if bend < 0.5 * own && 12 * stride < guess {
            stride *= 2;
        } else if (before - after).abs() < 1.5 * bend {
            // A dip midway between two lags may seem to be just nearer to the other, from either.
            let found = lag as f64 + stride as f64 * (before - after) / (2.0 * bend);
            let is_half = (found - (fine.len() as f64 - 0.5) / 2.0).abs() < 0.2 * stride as f64;
            let [closed, open] = [fine.len() - 1, fine.len()].map(|steps| steps as f64 / 2.0);
            return if is_half { found.clamp(closed, open) } else { found };
        } else {
            lag = if before < after { lag - stride } else { lag + stride };
        }
    }
    guess as f64
}

/// The lag at which all views have their mirror images, and whether they are as much their own.
fn opposite_lag(coarse: &Profiles, noise: f64) -> Option<(f64, bool)> {
    let count = coarse.sinogram.nrows();
    let at = |lag: usize| coarse.of_lag(lag, coarse.len() - lag, PAIRS[0]);
    // A round sample beside the axis fits fairly well at many lags, so the dip has to be a narrow one.
    let confirmed = |guess: usize| {
        let lag = refine(coarse.sinogram, guess);
        let own = at(lag.floor() as usize).min(at(lag.ceil() as usize));
        let aside =
            [5.0 / 6.0, 7.0 / 6.0].map(|share| at(((share * lag) as usize).min(coarse.len() - 2)));
        let rise = aside[0].min(aside[1]) - own;
        let excess = (own - noise).max(0.0);
        (rise > excess + 0.02 + 0.15 * noise)
            .then(|| (lag, at(0) - own < 2.0 * excess + 0.005 + 0.25 * noise))
    };
    confirmed(count / 2).or_else(|| {
        let lags = Vec::from_iter((count / 8..=3 * count / 4).step_by(count.div_ceil(LAGS)));
        let mismatches: Vec<f64> = lags.par_iter().map(|&lag| at(lag)).collect();
        let least = mismatches.iter().copied().fold(1.0, f64::min);
        let is_dip = |three: &[f64]| three[1] <= three[0].min(three[2]).min(2.0 * least + 0.05);
        confirmed(lags[mismatches.windows(3).position(is_dip)? + 1])
    })
}

/// Whether the scan ends where it began, or opposite that. Nothing, if the views do not tell.
fn meets(coarse: &Profiles, is_opposite: bool) -> Option<bool> {
    let count = coarse.len();
    let seam = coarse.of_pair(0, count - 1, is_opposite);
    let [near, far] = [(count / 50).max(2 * coarse.group), count / 8]
        .map(|steps| coarse.of_ends(steps).iter().sum::<f64>() / 2.0);
    if seam < NOISY && seam < near + near.min(0.15) + 0.01 {
        return Some(true);
    }
    (far > 0.02 && seam > 0.7 * far && seam > near + (2.0 * near).min(0.4) + 0.03).then_some(false)
}

/// Whether the last view repeats the first, and does not stop one step short of that.
fn is_closed(sinogram: ArrayView2<f32>, is_opposite: bool) -> bool {
    let fine = Profiles::new(sinogram, 2 * COLUMNS[1], 1);
    // Between these bounds the sample may have drifted, which the best shift allows for.
    match (!is_opposite).then(|| fine.misses_at_seam()) {
        Some([closed, open]) if closed < 0.25 * open => return true,
        Some([closed, open]) if closed > 3.0 * open => return false,
        _ => {}
    }
    let last = fine.len() - 1;
    let across = |a, b| fine.of_pair(a, b, is_opposite);
    let [seam, wider] = [across(0, last), (across(1, last) + across(0, last - 1)) / 2.0];
    let ends = [1, 2].map(|steps| fine.of_ends(steps));
    let [one, two] = ends.map(|[first, last]| (first + last) / 2.0);
    // One end may change far faster than the seam does, as where a grain enters these rows.
    let [calmer, calmer_two] = ends.map(|[first, last]| first.min(last));
    // Mismatches grow with the square of the angle, and noise adds the same to each.
    let of_step = (two - one) / 3.0;
    let noise = (calmer - (calmer_two - calmer) / 3.0).max(0.0);
    let scatter = one * (7.0 * fine.blur / (sinogram.ncols() / fine.bin) as f64).sqrt();
    of_step > 0.5 * scatter
        && calmer > LEAST_STEP
        && seam < (0.65 * calmer).min(noise + 0.4 * (calmer - noise))
        && (seam < one - 0.5 * of_step && wider < two - 1.5 * of_step
            || wider - seam < 1.5 * of_step)
}

/// Measures finite line integrals `(views, columns)`, which are expected to make a full turn or a half.
/// Only in a parallel beam are opposite views mirror images.
pub fn measure(sinogram: ArrayView2<f32>, expects_full_turn: bool, is_parallel: bool) -> Span {
    let (count, columns) = sinogram.dim();
    if count < FEWEST_VIEWS || columns < 2 * FEWEST_VIEWS {
        return Span::Unknown;
    }
    let coarse = Profiles::new(sinogram, COLUMNS[0], count.div_ceil(VIEWS));
    let noise = coarse.noise();
    if noise > NOISY {
        return Span::Unknown;
    }
    let ends_meet = meets(&coarse, !expects_full_turn);
    let lag = is_parallel.then(|| opposite_lag(&coarse, noise)).flatten().filter(|(lag, _)| {
        ends_meet != Some(true) || coarse.is_about_axis((*lag as usize).min(coarse.len() - 2))
    });
    let is_full = |lag: f64| (2.0 * lag / count as f64 - 1.0).abs() < 0.05;
    match (lag, ends_meet) {
        (Some((lag, is_symmetric)), _) if is_full(lag) && (expects_full_turn || !is_symmetric) => {
            Span::Steps(lag)
        }
        // The half turn of a sample with several planes of symmetry looks like a longer one.
        (Some((lag, _)), Some(true)) if !expects_full_turn && lag < count as f64 / 1.9 => {
            Span::Unknown
        }
        (Some((lag, _)), _) => Span::Steps(lag),
        (None, Some(true)) => {
            let steps = count - usize::from(is_closed(sinogram, !expects_full_turn));
            Span::Steps(steps as f64 / if expects_full_turn { 2.0 } else { 1.0 })
        }
        // Stripes keep the ends of a good scan apart too.
        (None, Some(false))
            if meets(&coarse.without_stripes(), !expects_full_turn) == Some(false) =>
        {
            Span::Other
        }
        (None, _) => Span::Unknown,
    }
}

/// Whether the views jump across the gaps in their numbers, as they do if frames were lost. Flats
/// between the projections leave such gaps too, and then nothing jumps.
pub fn jumps_at_gaps(sinogram: ArrayView2<f32>, numbers: &[usize]) -> bool {
    let profiles = Profiles::new(sinogram, COLUMNS[1], 1);
    let taps = crate::blur::gaussian_taps(profiles.blur);
    let smooth = |view: usize| Array1::from(mirror::smooth(&profiles.at(view).to_vec(), &taps));
    let change = |a: usize, b: usize| (smooth(a) - smooth(b)).pow2().sum();
    let mut evidence = 0.0;
    for after in (1..numbers.len()).filter(|&view| numbers[view] > numbers[view - 1] + 1).take(64) {
        let steps = numbers[after] - numbers[after - 1];
        // What a view differs by from those one step and so many steps away, on either side.
        let beside = |steps: usize| {
            let before = change(after - 1, (after - 1).saturating_sub(steps));
            (before + change(after, (after + steps).min(numbers.len() - 1))) / 2.0
        };
        evidence += change(after - 1, after) - (beside(1) * beside(steps)).sqrt();
    }
    evidence >= 0.0
}
