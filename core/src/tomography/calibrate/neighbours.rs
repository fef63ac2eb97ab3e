//! A first alignment, by the cross-correlation of views that lie next to each other (Guckenberger,
//! Ultramicroscopy 9, 1982), and the direction of the axis that follows from it.

use std::f64::consts::TAU;

use ndarray::{Array1, Array2, ArrayView3, Axis};
use num_complex::Complex64;
use rayon::prelude::*;

use super::images::{blurred, fade, slopes};
use super::motion::in_order;
use crate::fft::{WidePlanner, signed};
use crate::tomography::statistics::{median, vertex};

/// The cycles a pixel past which details count little.
const FINEST: f64 = 0.2;
/// A rod's outline fits at any shift along it, and would drown its details. So if the edges share one direction to
/// this degree, all waves with over so many times the median power count alike (Knapp and Carter, IEEE Transactions on
/// Acoustics, Speech, and Signal Processing 24, 1976). Among loose grains that would follow the turn of a single one.
const ROD_LIKE: f64 = 0.4;
const WHITE: f64 = 10.0;
/// Neighbours that correlate less than this show nothing but noise.
const LEAST_CORRELATION: f64 = 0.3;
/// The degrees between the directions that are tried first, and the views that take part in that.
const COARSE_STEP: usize = 3;
const VIEWS: usize = 48;
/// The axis's mismatch is at most this share of the usual direction's, and of an upright one's if it is tilted.
const LEAD: [f64; 2] = [0.75, 0.8];
/// An axis that is so many degrees from upright or level is tilted in any case.
const SURELY_TILTED: f64 = 1.5;
/// The pixels by which the neighbours' shifts may be wrong along the axis.
const SLACK: isize = 3;

/// Moves lines of unit energy onto each other, and returns the energy of their mean.
fn agreement(lines: &[Array2<f32>]) -> f64 {
    let len = lines[0].len();
    let transform = WidePlanner::new().plan_fft_forward(len);
    let spectrum = |line: &Array2<f32>| {
        let mut bins = Vec::from_iter(line.iter().map(|&it| Complex64::from(f64::from(it))));
        transform.process(&mut bins);
        Array1::from(bins)
    };
    let mut spectra = Vec::from_iter(lines.iter().map(spectrum));
    let mean = |all: &[Array1<Complex64>]| {
        all.iter().fold(Array1::<Complex64>::zeros(len), |sum, it| sum + it) / all.len() as f64
    };
    for _ in 0..3 {
        let target = mean(&spectra);
        for own in &mut spectra {
            let mut peaks = (own.mapv(|bin| bin.conj()) * &target).to_vec();
            transform.process(&mut peaks);
            let at = |lag: isize| peaks[lag.rem_euclid(len as isize) as usize].re;
            let lag = (-SLACK..=SLACK).max_by(|&a, &b| at(a).total_cmp(&at(b))).unwrap_or(0);
            let offset = vertex([lag - 1, lag, lag + 1].map(at));
            let lag = lag as f64 + if offset.is_finite() { offset.clamp(-1.0, 1.0) } else { 0.0 };
            for (bin, value) in own.indexed_iter_mut() {
                *value *= Complex64::cis(TAU * lag * signed(bin, len) as f64 / len as f64);
            }
        }
    }
    mean(&spectra).iter().map(Complex64::norm_sqr).sum::<f64>() / len as f64
}

/// From 0, if a power spectrum's edges run in all directions alike, to 1 if they run in one.
fn coherence(powers: &Array2<f64>) -> f64 {
    let (height, width) = powers.dim();
    let terms = powers.indexed_iter().map(|((y, x), power)| {
        let [down, across] =
            [(y, height), (x, width)].map(|(bin, len)| signed(bin, len) as f64 / len as f64);
        Complex64::new(down, across).powi(2) * *power
    });
    terms.clone().sum::<Complex64>().norm() / terms.map(|term| term.norm()).sum::<f64>()
}

/// Views of at most a few hundred pixels a side.
pub struct Neighbours {
    /// The views without their background, faded out beyond what they have in common.
    details: Vec<Array2<f32>>,
    radians: Vec<f64>,
    /// The rows and the columns that move each view onto the others, with no mean.
    pub shifts: Vec<[f64; 2]>,
}

impl Neighbours {
    /// Nothing, if the views do not resemble each other.
    pub fn match_up(views: ArrayView3<f32>, radians: &[f64]) -> Option<Self> {
        let (count, height, width) = views.dim();
        let mut details: Vec<_> = (0..count)
            .into_par_iter()
            .map(|view| views.index_axis(Axis(0), view))
            .map(|view| &view - &blurred(view, height.max(width) as f64 / 12.0))
            .collect();
        let size = [height, width].map(|len| (len + len / 2).next_power_of_two());
        let mut planner = WidePlanner::new();
        let transforms = size.map(|len| planner.plan_fft_forward(len));
        let transform = |mut bins: Array2<Complex64>| {
            for axis in [1, 0] {
                transforms[axis].process(bins.as_slice_mut().expect("it is new"));
                bins = bins.t().as_standard_layout().into_owned();
            }
            bins
        };
        let gains = Array2::from_shape_fn(size, |(y, x)| {
            let [down, across] =
                [(y, size[0]), (x, size[1])].map(|(bin, len)| signed(bin, len) as f64 / len as f64);
            (-0.5 * (down.hypot(across) / FINEST).powi(2)).exp()
        });
        let spectrum = |view: usize| {
            let value = |(y, x)| {
                let [down, across] = [(y, height), (x, width)]
                    .map(|(at, len)| fade(at as f64, len, len as f64 / 8.0));
                f64::from(details[view].get((y, x)).map_or(0.0, |it| it * down * across)).into()
            };
            transform(Array2::from_shape_fn(size, value))
        };
        let sampled = Vec::from_iter((0..count).step_by(count.div_ceil(VIEWS)));
        let add = |sum: Array2<f64>, &view: &usize| sum + spectrum(view).mapv(|bin| bin.norm_sqr());
        let sums = sampled.par_chunks(4).map(|views| views.iter().fold(Array2::zeros(size), add));
        let powers = sums.collect::<Vec<_>>().into_iter().reduce(|sum, it| sum + it)?;
        let floor = WHITE * median(powers.iter().copied()) + 1e-30;
        let is_rod = coherence(&(&powers * &gains * &gains)) > ROD_LIKE;
        let whitening =
            powers.mapv(|power: f64| if is_rod { (power + floor).recip() } else { 1.0 });
        let of_pair = |pair: &[usize]| {
            let [before, own] = [pair[0], pair[1]].map(|view| spectrum(view) * &gains);
            let energy =
                |bins: &Array2<Complex64>| bins.iter().map(Complex64::norm_sqr).sum::<f64>();
            let product = before.mapv(|bin| bin.conj()) * &own;
            let peaks = transform(&product * &whitening).mapv(|it| it.re);
            let ((y, x), &peak) =
                peaks.indexed_iter().max_by(|a, b| a.1.total_cmp(b.1)).expect("it has pixels");
            let at = |down: usize, right: usize| {
                peaks[((y + down + size[0] - 1) % size[0], (x + right + size[1] - 1) % size[1])]
            };
            let offsets = [[at(0, 1), peak, at(2, 1)], [at(1, 0), peak, at(1, 2)]].map(vertex);
            let step = [0, 1].map(|axis| {
                signed([y, x][axis], size[axis]) as f64
                    + if offsets[axis].is_finite() { offsets[axis] } else { 0.0 }
            });
            // One value of the product's own transform.
            let [down, across] = [(y, size[0]), (x, size[1])].map(|(lag, len)| {
                Array1::from_shape_fn(len, |bin| {
                    Complex64::cis(-TAU * (bin * lag) as f64 / len as f64)
                })
            });
            let likeness = down.dot(&product.dot(&across)).re;
            (step, likeness / (energy(&before) * energy(&own)).sqrt().max(1e-300))
        };
        let order = in_order(radians);
        let pairs: Vec<_> = order.par_windows(2).map(of_pair).collect();
        let mut shifts = vec![[0.0; 2]; count];
        for (views, (step, correlation)) in order.windows(2).zip(&pairs) {
            let share = f64::from(*correlation > LEAST_CORRELATION / 2.0);
            shifts[views[1]] = [0, 1].map(|axis| shifts[views[0]][axis] + share * step[axis]);
        }
        for axis in 0..2 {
            let mean = shifts.iter().map(|shift| shift[axis]).sum::<f64>() / count as f64;
            shifts.iter_mut().for_each(|shift| shift[axis] -= mean);
        }
        // A window that stood still while the sample moves would make the image's own axes the best.
        let mut sizes = Vec::from_iter(shifts.iter().flatten().map(|shift| shift.abs()));
        sizes.sort_by(f64::total_cmp);
        let margin = sizes[sizes.len() * 9 / 10];
        for (view, shift) in details.iter_mut().zip(&shifts) {
            let window = |at: usize, axis: usize| {
                let len = [height, width][axis];
                let margin = (margin as usize).min(len / 4);
                fade(at as f64 + shift[axis] - margin as f64, len - 2 * margin, len as f64 / 4.0)
            };
            view.indexed_iter_mut().for_each(|((y, x), it)| *it *= window(y, 0) * window(x, 1));
        }
        let resemble = median(pairs.iter().map(|pair| pair.1)) > LEAST_CORRELATION;
        resemble.then(|| Self { details, radians: radians.into(), shifts })
    }

    /// How unlike the views' sums across an axis of this tilt are, as the energy of their differences.
    fn mismatch(&self, degrees: f64, stride: usize) -> f64 {
        let (height, width) = self.details[0].dim();
        let (sine, cosine) = degrees.to_radians().sin_cos();
        let len = 2 * (height + width);
        let views = (0..self.radians.len()).step_by(stride);
        let (mut lines, mut energy) = (Vec::new(), 0.0);
        for view in views {
            let mut sums = Array2::<f32>::zeros((1, len));
            let [dy, dx] = self.shifts[view];
            for ((y, x), value) in self.details[view].indexed_iter() {
                let along = (y as f64 + dy - height as f64 / 2.0) * cosine
                    + (x as f64 + dx - width as f64 / 2.0) * sine;
                let place = (along + len as f64 / 2.0).clamp(0.0, len as f64 - 2.0);
                let (bin, share) = (place as usize, (place - place as usize as f64) as f32);
                sums[(0, bin)] += (1.0 - share) * value;
                sums[(0, bin + 1)] += share * value;
            }
            let steps = slopes(blurred(sums.view(), 1.3).view(), 1);
            let own = steps.pow2().sum();
            energy += f64::from(own);
            lines.push(steps / own.sqrt().max(1e-30));
        }
        energy / lines.len() as f64 * (1.0 - agreement(&lines))
    }

    /// The tilt of the axis from −90° to 90°, if the views tell it. The sums across the axis are the same in all
    /// views, which is their common line (Crowther, DeRosier and Klug, Proceedings of the Royal Society A 317, 1970).
    pub fn tilt(&self) -> Option<f64> {
        let stride = self.radians.len().div_ceil(VIEWS);
        let tried = (-90..90).into_par_iter().step_by(COARSE_STEP).map(f64::from);
        let all: Vec<_> = tried.map(|degrees| (degrees, self.mismatch(degrees, stride))).collect();
        let (mut best, least) = all.iter().copied().min_by(|a, b| a.1.total_cmp(&b.1))?;
        if least > LEAD[0] * median(all.iter().map(|it| it.1)) {
            return None;
        }
        for step in [1.5, 0.75, 0.4, 0.2] {
            let three: Vec<_> =
                [-step, 0.0, step].par_iter().map(|by| self.mismatch(best + by, 1)).collect();
            let bend = (three[0] + three[2] - 2.0 * three[1]).abs().max(1e-30);
            best += step * (0.5 * (three[0] - three[2]) / bend).clamp(-1.0, 1.0);
        }
        let square = 90.0 * (best / 90.0).round();
        let is_tilted = (best - square).abs() > SURELY_TILTED
            || self.mismatch(best, 1) < LEAD[1] * self.mismatch(square, 1);
        Some(if is_tilted { (100.0 * best).round() / 100.0 } else { square + 0.0 })
    }
}
