//! A second opinion on the centre, from all the angles: about the right one, a slice is sharpest.
//!
//! A wrong centre smears each edge without changing the slice's energy, so the measure is how sparse
//! the gradient is: the mean root of its size. Donath, Beckmann and Schreyer compare such measures
//! (Journal of the Optical Society of America A 23, 2006).

use std::ops::Range;
use std::task::{Context, Poll, Waker};

use ndarray::{Array2, Array3, ArrayView2, Axis};
use rayon::prelude::*;

use crate::tomography::analytic::fourier::Inversion;
use crate::tomography::geometry::Geometry;
use crate::tomography::options::{Filter, Options};
use crate::tomography::statistics::vertex;
use crate::{Backend, Device, DeviceOptions, Result};

/// A trial is the middle of the slice, of at most this side, from about so many angles.
const SIDE: usize = 256;
const ANGLES: usize = 400;
/// The centres go so many whole columns to either side, so that none is blurred by interpolation.
const REACH: usize = 6;
/// The best trial must lead those so many columns away by this many times the measure's own scatter,
/// which for noise is one over the root of the pixels.
const AWAY: usize = 3;
const LEAD: f64 = 2.5;

/// A centre that the slices favour.
#[derive(Clone, Copy, Debug)]
pub struct Sharpest {
    pub column: f64,
    /// The columns that made one pixel of the trials.
    pub bin: usize,
}

/// The CPU never has to wait, so this serves in a browser too.
fn finish<T>(work: impl Future<Output = T>) -> T {
    match std::pin::pin!(work).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => unreachable!("the CPU's work is done when it is asked for"),
    }
}

/// The means of projections at neighbouring angles, of which there are at most twice [`ANGLES`].
fn fewer_angles(integrals: ArrayView2<f32>, radians: &[f64]) -> (Array2<f32>, Vec<f64>) {
    let mut order = Vec::from_iter(0..radians.len());
    order.sort_by(|&a, &b| radians[a].total_cmp(&radians[b]));
    let groups = order.chunks((radians.len() / ANGLES).max(1));
    let mut means = Array2::zeros((groups.len(), integrals.ncols()));
    for (mut mean, group) in means.outer_iter_mut().zip(groups.clone()) {
        group
            .iter()
            .for_each(|&angle| mean.scaled_add(1.0 / group.len() as f32, &integrals.row(angle)));
    }
    (
        means,
        groups
            .map(|group| {
                group.iter().map(|&angle| radians[angle]).sum::<f64>() / group.len() as f64
            })
            .collect(),
    )
}

/// The pixels well within the ellipse that fits a slice.
fn inscribed((height, width): (usize, usize)) -> Vec<(usize, usize)> {
    let [tall, wide] = [height, width].map(|len| (len / 2).saturating_sub(2));
    let is_inside = |&(y, x): &(usize, usize)| {
        let [down, across] = [y.abs_diff(height / 2) * wide, x.abs_diff(width / 2) * tall];
        (down as u64).pow(2) + (across as u64).pow(2) < ((tall * wide) as u64).pow(2)
    };
    ndarray::indices((height, width)).into_iter().filter(is_inside).collect()
}

/// The squared sum of the roots of the gradient's size, at these pixels.
fn smear(slice: ArrayView2<f32>, pixels: &[(usize, usize)]) -> f64 {
    let size = |&(y, x): &(usize, usize)| {
        let steps =
            [slice[(y + 1, x)], slice[(y, x + 1)]].map(|next| f64::from(next - slice[(y, x)]));
        (steps[0] * steps[0] + steps[1] * steps[1]).sqrt().sqrt()
    };
    pixels.iter().map(size).sum::<f64>().powi(2)
}

/// The contrast of a slice over its smear for each pixel, after a slight blur against the noise. It has no unit.
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub fn sharpness(slice: ArrayView2<f32>) -> Option<f64> {
    let taps = ndarray::array![[1.0, 2.0, 1.0], [2.0, 4.0, 2.0], [1.0, 2.0, 1.0]];
    let blurred = ndarray::Zip::from(slice.windows((3, 3)))
        .map_collect(|near| near.iter().zip(&taps).map(|(value, tap)| value * tap).sum::<f32>());
    let pixels = inscribed(blurred.dim());
    let values = ndarray::Array::from_iter(pixels.iter().map(|&at| f64::from(blurred[at])));
    let contrast = values.mean().map(|_| values.std(0.0))?;
    Some(contrast * (pixels.len() as f64).powi(2) / smear(blurred.view(), &pixels))
        .filter(|it| it.is_finite())
}

/// Tries centres near `guess`, with ever larger pixels until the slices tell or the trial covers the
/// detector. Only the columns `lit` are used.
pub fn sharpest(
    integrals: ArrayView2<f32>,
    radians: &[f64],
    lit: Range<usize>,
    guess: f64,
) -> Result<Option<Sharpest>> {
    let device = finish(Device::open_async(DeviceOptions::default().backend(Backend::Cpu)))?;
    let (sinogram, radians) = fewer_angles(integrals, radians);
    let room = (guess - lit.start as f64).min(lit.end as f64 - 1.0 - guess).max(0.0) as usize;
    for bin in (0..).map(|level| 1 << level).take_while(|bin| bin * SIDE / 4 < room || *bin == 1) {
        let half = (room / bin).saturating_sub(REACH).min(SIDE / 2);
        if half < 16 {
            break;
        }
        let first = guess.round() as usize - (half + REACH) * bin;
        let trials =
            Array3::from_shape_fn((radians.len(), 2 * REACH + 1, 2 * half), |(angle, trial, x)| {
                (0..bin)
                    .map(|step| sinogram[(angle, first + (trial + x) * bin + step)])
                    .sum::<f32>()
            });
        let center = (guess - first as f64 + 0.5) / bin as f64 - 0.5 - REACH as f64;
        let geometry = Geometry::from_radians(2 * half, radians.clone()).with_center(center);
        let options = Options { filter: Filter::Hann, ..Options::default() };
        let mut slices = device.zeros((2 * REACH + 1, 2 * half, 2 * half))?;
        let trials = device.upload(trials.view())?;
        Inversion::of(&device, &geometry, &options)?.run(
            &device,
            &trials.buffer,
            2 * REACH + 1,
            &mut slices.buffer,
        )?;
        let slices = finish(slices.download_async())?;

        let pixels = inscribed((2 * half, 2 * half));
        let smear = |trial: usize| smear(slices.index_axis(Axis(0), trial), &pixels);
        let smears: Vec<f64> = (0..=2 * REACH).into_par_iter().map(smear).collect();
        let best = (0..smears.len()).min_by(|&a, &b| smears[a].total_cmp(&smears[b])).unwrap_or(0);
        let rivals = smears[best.saturating_sub(AWAY)].min(smears[(best + AWAY).min(2 * REACH)]);
        if (rivals / smears[best] - 1.0) * (pixels.len() as f64).sqrt() > LEAD {
            let shift = best as f64 - REACH as f64
                + vertex([best - 1, best, best + 1].map(|trial| smears[trial]));
            return Ok(Some(Sharpest { column: guess + shift * bin as f64, bin }));
        }
    }
    Ok(None)
}
