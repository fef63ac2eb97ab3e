//! Finds the detector's pixels that would draw rings: those that are stuck or erratic, and those whose
//! gain is not the flat's.
//!
//! Each row is judged by itself, from the ratios of neighbouring pixels in a fixed sample of the
//! projections. A stripe is a step in those that is the same at all angles, and that another step undoes
//! a few columns on. The wall of a centred tube stays in its place too, but has its mirror image beyond
//! the axis.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut2, Axis, s};
use rayon::prelude::*;

use super::projections::{Frames, read_some, spread};
use crate::Result;
use crate::tomography::statistics::{deviation, quantile, sort_columns};

/// The projections in the sample. With fewer than the second number, nothing is found.
pub const FRAMES: usize = 64;
const FEWEST_FRAMES: usize = 12;
/// The rows that are in memory at once, unless more are compressed together.
pub const PIECE_ROWS: usize = 16;
/// Lesser transmissions, and those that are not finite, count as this.
const DARKEST: f32 = 1e-4;
/// The sample's own slope is the median of the steps that lie within so many columns.
const REACH: usize = 6;
/// In standard errors: a step that counts, and the height of a stripe that is repaired.
const STEP: f32 = 3.0;
const HEIGHT: f32 = 4.6;
/// No step's standard error is taken to be less.
const LEAST_ERROR: f32 = 0.001;
/// The widest stripe, and the widest run of pixels that their neighbours can stand in for.
const WIDEST: usize = 32;
const WIDEST_DEAD: usize = 8;
/// A feature is the sample's if its mirror image has this share of its size.
const MIRRORED: f32 = 0.3;

/// A pixel that is to be repaired.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault {
    /// From the first row of the survey.
    pub row: usize,
    pub column: usize,
    /// Its response over the flat's, unless it is dead.
    pub gain: Option<f32>,
}

/// The axis, which tells what is concentric in the sample from a stripe.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Axes {
    /// In the detector's middle row: the column that was found and, unless that is close to it, the one in use. Both are heeded.
    pub columns: [f64; 2],
    /// In columns for each row.
    pub slope: f64,
}

/// What the sample shows of one row. Step `i` goes from column `i` to the next, in line integrals.
#[derive(Debug)]
struct Row {
    /// The median over the projections, less the sample's slope.
    steps: Array1<f32>,
    /// The width of the middle 70% of each step's values.
    spreads: Array1<f32>,
    /// The standard deviation of each step in one projection.
    noise: Array1<f32>,
    /// The columns that stay the same while their neighbours change.
    stuck: Vec<usize>,
    /// The first and the last step of each run of columns that change far more than their neighbours.
    erratic: Vec<[usize; 2]>,
    frames: usize,
}

/// What the sample shows of some rows.
#[derive(Debug)]
pub struct Survey {
    pub rows: Range<usize>,
    /// The detector's rows.
    height: usize,
    each: Vec<Row>,
}

impl Survey {
    /// The flat and the dark are those of these rows.
    pub fn read(
        scan: &dyn Frames,
        rows: Range<usize>,
        [flat, dark]: [ArrayView2<f32>; 2],
    ) -> Result<Self> {
        let [angles, height, columns] = scan.shape();
        let mut survey = Self { rows: rows.clone(), height, each: Vec::new() };
        if angles < FEWEST_FRAMES || columns <= 2 * REACH {
            return Ok(survey);
        }
        let chosen = spread(angles, FRAMES);
        for piece in crate::pieces(rows.clone(), PIECE_ROWS.max(scan.rows_together())) {
            let frames = read_some(scan, &chosen, piece.clone())?;
            survey.each.par_extend(piece.clone().into_par_iter().map(|row| {
                let (flat, dark) = (flat.row(row - rows.start), dark.row(row - rows.start));
                let mut transmissions = Array2::zeros((frames.len(), columns));
                for (line, frame) in transmissions.outer_iter_mut().zip(&frames) {
                    ndarray::azip!((to in line, &count in frame.row(row - piece.start), &flat in flat, &dark in dark) {
                        let value = (count - dark) / (flat - dark);
                        *to = if (value > DARKEST) & (value < 1.0 / DARKEST) { value } else { DARKEST };
                    });
                }
                Row::of(transmissions)
            }));
        }
        Ok(survey)
    }

    /// Without an axis, only those are given that no tube could mimic.
    pub fn faults(&self, axes: Option<Axes>) -> Vec<Fault> {
        let of_row = |(row, own): (usize, &Row)| {
            let down = (self.rows.start + row) as f64 - (self.height as f64 - 1.0) / 2.0;
            let centers = Vec::from_iter(
                axes.iter().flat_map(|axes| axes.columns.map(|it| (it + axes.slope * down) as f32)),
            );
            let dead = own.dead(&centers);
            let gains = own
                .stripes(&centers, &dead)
                .into_iter()
                .map(|(x, level)| (x, Some((-level).exp())));
            let all = dead.into_iter().map(|column| (column, None)).chain(gains);
            all.map(move |(column, gain)| Fault { row, column, gain })
        };
        self.each.par_iter().enumerate().flat_map_iter(of_row).collect()
    }
}

/// Makes a flat that has these faults too, so that they cancel. A dead pixel gets the value `mask`.
pub fn fold_into(mut flat: ArrayViewMut2<f32>, dark: ArrayView2<f32>, faults: &[Fault], mask: f32) {
    for &Fault { row, column, gain } in faults {
        let (flat, dark) = (&mut flat[(row, column)], dark[(row, column)]);
        *flat = gain.map_or(mask, |gain| dark + gain * (*flat - dark));
    }
}

fn running_median(values: &Array1<f32>) -> Array1<f32> {
    let last = values.len() - 1;
    let mut shifted = Array2::from_shape_fn((2 * REACH + 1, values.len()), |(shift, x)| {
        values[last - last.abs_diff((x + shift).abs_diff(REACH))]
    });
    sort_columns(&mut shifted);
    shifted.row(REACH).to_owned()
}

/// The values at the mirror images of the steps from `first` to `last`, and about `margin` more to either side,
/// if the detector has those.
fn mirrored(
    values: &Array1<f32>,
    center: f32,
    [first, last]: [usize; 2],
    margin: f32,
) -> Option<ArrayView1<'_, f32>> {
    let [start, end] =
        [2.0 * center - last as f32 - margin - 0.5, 2.0 * center - first as f32 + margin + 0.5];
    (start >= 0.0 && end <= values.len() as f32)
        .then(|| values.slice(s![start as usize..end as usize]))
}

/// The height of the highest bump of this sign that some steps make.
fn bump(steps: ArrayView1<f32>, sign: f32) -> f32 {
    let mut level = 0.0;
    let levels = Vec::from_iter([&0.0].into_iter().chain(steps).map(|step| {
        level += sign * step;
        level
    }));
    let least = |levels: &[f32]| levels.iter().copied().fold(f32::MAX, f32::min);
    (0..levels.len())
        .map(|x| levels[x] - least(&levels[..=x]).max(least(&levels[x..])))
        .fold(0.0, f32::max)
}

fn stuck_columns(transmissions: ArrayView2<f32>) -> Vec<usize> {
    let (frames, columns) = transmissions.dim();
    let mut stillness = Array1::<f32>::zeros(columns);
    for pair in transmissions.axis_windows(Axis(0), 2) {
        ndarray::azip!((sum in &mut stillness, &a in pair.row(0), &b in pair.row(1)) *sum += f32::from(a == b));
    }
    stillness /= (frames - 1) as f32;
    let is_alive = |x: usize| stillness.get(x).is_none_or(|&share| share < 0.5);
    let is_stuck = |run: &&[usize]| {
        let (first, end) = (run[0], run[0] + run.len());
        // The air of a computed scan has no noise.
        let is_air = (transmissions[(0, first)] - 1.0).abs() < LEAST_ERROR;
        let widest =
            if first > 0 && end < columns { WIDEST_DEAD } else { 2 * usize::from(!is_air) };
        run.len() <= widest && is_alive(first.wrapping_sub(1)) && is_alive(end)
    };
    let still = Vec::from_iter((0..columns).filter(|&x| stillness[x] > 0.9));
    still.chunk_by(|a, b| a + 1 == *b).filter(is_stuck).flatten().copied().collect()
}

/// In each projection, the ratio of neighbouring pixels over the median of the six ratios beside it. That
/// takes out most of what the sample adds.
fn ratios(transmissions: ArrayView2<f32>) -> Array2<f32> {
    let mut ratios = &transmissions.slice(s![.., ..-1]) / &transmissions.slice(s![.., 1..]);
    let len = ratios.ncols();
    let order = |a: f32, b: f32| if a < b { [a, b] } else { [b, a] };
    let mut usual = vec![0.0; len];
    let mut threes = [0; 3].map(|_| vec![0.0; len - 2]);
    for line in ratios.as_slice_mut().expect("it is new").chunks_exact_mut(len) {
        let [low, middle, high] = &mut threes;
        for x in 0..len - 2 {
            let [less, more] = order(line[x], line[x + 1]);
            let [least, other] = order(less, line[x + 2]);
            (low[x], [middle[x], high[x]]) = (least, order(other, more));
        }
        for (x, usual) in usual[3..len - 3].iter_mut().enumerate() {
            let [a, b, c] = [
                order(low[x], high[x + 4]),
                order(middle[x], middle[x + 4]),
                order(high[x], low[x + 4]),
            ];
            *usual =
                (order(order(a[0], b[0])[1], c[0])[1] + order(order(a[1], b[1])[0], c[1])[0]) / 2.0;
        }
        let [first, last] = [usual[3], usual[len - 4]];
        usual[..3].fill(first);
        usual[len - 3..].fill(last);
        line.iter_mut().zip(&usual).for_each(|(ratio, usual)| *ratio /= usual);
    }
    ratios
}

/// Whether a column flickers against its neighbour, or hardly follows that. The rim of a sample does neither,
/// since it sweeps over the columns slowly.
fn is_erratic(transmissions: ArrayView2<f32>, column: usize, neighbour: usize) -> bool {
    let [own, other] = [column, neighbour].map(|x| transmissions.column(x).mapv(f64::from));
    let spread = |values: &Array1<f64>| {
        quantile(values.iter().copied(), 0.85) - quantile(values.iter().copied(), 0.15)
    };
    let steps = (&own / &other).mapv(f64::ln);
    let jumps = steps.windows(2).into_iter().map(|pair| (pair[1] - pair[0]).abs());
    quantile(jumps, 0.5) > 0.3 * spread(&steps) || spread(&own) < 0.3 * spread(&other)
}

impl Row {
    fn of(mut transmissions: Array2<f32>) -> Self {
        let (frames, columns) = transmissions.dim();
        let stuck = stuck_columns(transmissions.view());
        // A stuck column repeats its neighbour, so that it hides no stripe beside it.
        let leading = stuck.iter().enumerate().take_while(|(place, x)| place == *x).count();
        for &x in &stuck {
            let source = if x < leading { leading } else { x - 1 };
            transmissions.outer_iter_mut().for_each(|mut line| line[x] = line[source]);
        }
        let mut ratios = ratios(transmissions.view());
        sort_columns(&mut ratios);
        let width =
            |rank: usize| (&ratios.row(frames - 1 - rank) / &ratios.row(rank)).mapv(f32::ln);
        let medians =
            (&ratios.row(frames / 2) * &ratios.row((frames - 1) / 2)).mapv(|it| it.ln() / 2.0);
        let (spreads, ranges) = (width(3 * frames / 20), width(1));
        let mut noise = running_median(&spreads);
        noise.zip_mut_with(&spreads, |usual, &own| *usual = usual.max(own) / 2.07);

        // What moves in the sample has to pass the columns beside it too.
        let stands_out = |step: usize, beside: usize| {
            spreads[step] > 2.0 * ranges[beside].max(3.0 * LEAST_ERROR)
        };
        let run_from = |first: usize| {
            let closes = |&last: &usize| {
                stands_out(last, last + 1)
                    && (0.5..2.0).contains(&(spreads[last] / spreads[first]))
                    && is_erratic(transmissions.view(), first + 1, first)
                    && is_erratic(transmissions.view(), last, last + 1)
            };
            Some([first, (first + 1..(columns - 2).min(first + WIDEST_DEAD + 1)).find(closes)?])
        };
        let starts = (1..columns - 2).filter(|&first| stands_out(first, first - 1));
        let erratic = starts.filter_map(run_from).collect();
        Self { steps: &medians - running_median(&medians), spreads, noise, stuck, erratic, frames }
    }

    /// The stuck columns, and the erratic ones unless their mirror images are erratic too.
    fn dead(&self, centers: &[f32]) -> Vec<usize> {
        let is_alone = |&&[first, last]: &&[usize; 2]| {
            let mut opposites = centers
                .iter()
                .filter_map(|&center| mirrored(&self.spreads, center, [first, last], 2.0));
            opposites.all(|spreads| spreads.iter().all(|&it| it < MIRRORED * self.spreads[first]))
        };
        let erratic =
            self.erratic.iter().filter(is_alone).flat_map(|&[first, last]| first + 1..=last);
        let mut dead = Vec::from_iter(erratic.chain(self.stuck.iter().copied()));
        dead.sort_unstable();
        dead.dedup();
        dead
    }

    /// The standard error of each step. The noise of the flats is in all of them alike, and near the axis
    /// the sample changes so slowly that few projections are independent.
    fn errors(&self, centers: &[f32]) -> Array1<f32> {
        let stride = self.steps.len().div_ceil(400);
        let some = |values: &Array1<f32>| {
            Vec::from_iter(values.iter().step_by(stride).map(|&it| f64::from(it)))
        };
        let of_flats = deviation(some(&self.steps)).min(quantile(some(&self.noise), 0.5)) as f32;
        Array1::from_shape_fn(self.steps.len(), |x| {
            let radius = centers
                .iter()
                .fold(f32::MAX, |least, center| least.min((x as f32 + 0.5 - center).abs()));
            let independent = (2.0 + 2.0 * radius).min(self.frames as f32);
            let own = self.noise[x] * (1.57 / independent).sqrt();
            own.hypot(1.1 * of_flats).max(LEAST_ERROR)
        })
    }

    /// The columns of stripes, each with the excess of its line integral. The narrowest are matched first.
    fn stripes(&self, centers: &[f32], dead: &[usize]) -> Vec<(usize, f32)> {
        let errors = self.errors(centers);
        let is_live = |x: usize| dead.binary_search(&x).is_err();
        let is_measured = |x: usize| is_live(x) || self.stuck.binary_search(&x).is_ok();
        let counts =
            |&x: &usize| self.steps[x].abs() > STEP * errors[x] && is_measured(x) && is_live(x + 1);
        let mut open = Vec::from_iter((0..self.steps.len()).filter(counts));
        let mut found = Vec::new();
        for widest in (0..=WIDEST.ilog2()).map(|power| 1 << power) {
            let mut rest = &open[..];
            let mut unmatched = Vec::new();
            while let Some(&first) = rest.first() {
                let within = rest.partition_point(|&x| x <= first + widest);
                let stripe =
                    (2..=within).find_map(|len| self.stripe(&rest[..len], &errors, centers));
                let len = stripe.as_ref().map_or(1, |levels| levels.len() + 1);
                for (pair, level) in rest.windows(2).zip(stripe.iter().flatten()) {
                    found.extend(
                        (pair[0] + 1..=pair[1]).filter(|&x| is_live(x)).map(|x| (x, *level)),
                    );
                }
                unmatched.extend(stripe.is_none().then_some(first));
                rest = &rest[len..];
            }
            open = unmatched;
        }
        found
    }

    /// The levels between these steps, if they make a stripe.
    fn stripe(&self, steps: &[usize], errors: &Array1<f32>, centers: &[f32]) -> Option<Vec<f32>> {
        let (first, last) = (steps[0], steps[steps.len() - 1]);
        let left: f32 = steps.iter().map(|&x| self.steps[x]).sum();
        let error = steps.iter().map(|&x| errors[x].powi(2)).sum::<f32>().sqrt();
        let mut level = 0.0;
        let levels = Vec::from_iter(steps[..steps.len() - 1].iter().map(|&x| {
            level += self.steps[x] - left / steps.len() as f32;
            level
        }));
        let peak = levels.iter().copied().max_by(|a, b| a.abs().total_cmp(&b.abs()))?;
        let (height, usual) = (peak.abs(), errors[first].max(errors[last]));
        if height < HEIGHT * usual || left.abs() > 0.15 * height + 2.0 * error {
            return None;
        }
        // The projection of a ring in the sample trails off toward the axis, so it has no two clean steps.
        let beside = |x: usize| self.steps.get(x).map_or(0.0, |step| step.abs() - 2.5 * usual);
        let is_sharp = steps.len() == 2
            && left.abs() < 0.05 * height + 2.0 * error
            && beside(first.wrapping_sub(1)).max(beside(last + 1)) < 0.1 * height;
        let margin = if is_sharp { 1.0 } else { 2.0 };
        let is_detectors = |&center: &f32| {
            let is_centred = ((first + last + 1) as f32 / 2.0 - center).abs()
                < if is_sharp { 0.45 } else { 1.0 };
            let is_alone =
                |opposite| bump(opposite, peak.signum()) < (MIRRORED * height).max(2.0 * usual);
            let is_beside = (first as f32 - 2.0..last as f32 + 3.0).contains(&center);
            // The edges of two rings that lie well apart may match by chance.
            let is_clean = is_sharp
                && last - first <= REACH / 2
                && (left.abs() + 2.0 * error < 0.3 * height || is_beside);
            !is_centred
                && (is_clean
                    || mirrored(&self.steps, center, [first, last], margin)
                        .map_or(is_sharp, is_alone))
        };
        (centers.iter().all(is_detectors) && (is_sharp || !centers.is_empty())).then_some(levels)
    }
}
