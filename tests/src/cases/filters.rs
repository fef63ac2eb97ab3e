//! Generators, banks and what is made of their responses.

use std::f64::consts::TAU;

use cubelens::filter::{Bank, Kernel, Method, Normalize, Options, Plan, generate};
use cubelens::{Border, Device};
use ndarray::{Array2, Axis, s};

use super::{Outcome, expect_close};
use crate::noise;
use crate::reference::convolution::convolve;
use crate::reference::filters::{c1, hmax, s1, turned, unit};

/// All five kinds and each normalisation, in one bank whose filters differ in size.
pub async fn generators_equal_their_formulas(device: &Device) -> Outcome {
    let bell = |u: f64, v: f64, sigma: f64| (-(u * u + v * v) / (2.0 * sigma * sigma)).exp();
    let by_sum = |taps: Array2<f64>| &taps / taps.sum();
    let gabor =
        turned(21, -30.0, |u, v| (TAU * (u / 7.0 + 1.0 / 9.0)).cos() * bell(u / 3.0, v / 2.0, 1.0));
    let wave = Kernel::gabor(7.0).sigma(3.0).sigma_minor(2.0).phase(40.0).theta(-30.0);
    let band = by_sum(turned(17, 0.0, |u, v| bell(u, v, 1.0)))
        - by_sum(turned(17, 0.0, |u, v| bell(u, v, 2.0)));
    let pairs = [
        (
            Kernel::gaussian(1.5),
            by_sum(turned(13, 0.0, |u, v| bell(u, v, 1.5)).slice_move(s![6..7, ..])),
        ),
        (
            Kernel::dog(2.0).theta(135.0).radius(5),
            turned(11, 135.0, |u, v| (u * u / 4.0 - 1.0) / 4.0 * bell(u, v, 2.0)),
        ),
        (wave.normalize(Normalize::ZeroMean), &gabor - gabor.sum() / 441.0),
        (wave.normalize(Normalize::Sum), by_sum(gabor.clone())),
        (wave, gabor),
        (
            Kernel::hmax(12).div(3.9).theta(100.0).normalize(Normalize::Unit),
            unit(hmax(12, 100.0, 3.9)),
        ),
        (Kernel::bandpass(1.0, 2.0).normalize(Normalize::Sum), band),
    ];
    let bank = generate(device, &pairs.each_ref().map(|pair| pair.0))?.download_async().await?;
    for (actual, (_, taps)) in bank.outer_iter().zip(pairs) {
        let mut expected = Array2::zeros((21, 21));
        let (top, left) = (10 - taps.nrows() / 2, 10 - taps.ncols() / 2);
        expected.slice_mut(s![top..top + taps.nrows(), left..left + taps.ncols()]).assign(&taps);
        expect_close(&actual, &expected, 1e-5)?;
    }
    Ok(())
}

/// Checks a picture of noise under a random bank of `(filters, rows, columns)`.
pub async fn check_bank(
    device: &Device,
    shape: (usize, usize),
    bank: (usize, usize, usize),
    border: Border,
    method: Method,
) -> Outcome {
    let picture = noise(shape, 1) + 0.5;
    let bank = noise(bank, 2) + 0.5;
    let mut plan =
        Plan::new(device, shape, device.upload(bank.view())?, Options { border, method })?;
    let responses = plan.run(&device.upload(picture.view())?)?.download_async().await?;
    for (actual, taps) in responses.outer_iter().zip(bank.outer_iter()) {
        expect_close(&actual, &convolve(&picture, &taps.mapv(f64::from), border), 3e-6)?;
    }
    Ok(())
}

/// Several tiles and groups, a filter in several parts, and several blocks and strips with an
/// odd filter out.
pub async fn banks_equal_the_explicit_sum(device: &Device) -> Outcome {
    check_bank(device, (40, 45), (11, 3, 4), Border::Mirror, Method::Direct).await?;
    check_bank(device, (9, 12), (1, 2, 30), Border::Constant, Method::Direct).await?;
    check_bank(device, (70, 45), (3, 4, 6), Border::Constant, Method::Fft).await?;
    check_bank(device, (190, 245), (3, 33, 5), Border::Mirror, Method::Fft).await?;
    check_bank(device, (260, 9), (3, 33, 6), Border::Constant, Method::Fft).await
}

/// Band 1 of the model, on a picture with a patch of zeros.
pub async fn hmax_equals_its_definition(device: &Device) -> Outcome {
    let mut picture = noise((22, 27), 3) + 1.0;
    picture.slice_mut(s![..11, ..11]).fill(0.0);
    let (bank, side) = Bank::hmax_band(1, 2)?;
    let simple = bank
        .apply_async(
            device,
            picture.view(),
            Options { method: Method::Direct, ..Default::default() },
        )
        .await?;
    let complex = bank.pool_async(device, simple.view(), side).await?;
    for (orientation, theta) in [0.0, 90.0].into_iter().enumerate() {
        let expected = [(7, 4.0), (9, 3.95)]
            .map(|(size, div)| s1(&picture, size, theta, div, Border::Reflect));
        expect_close(&simple.index_axis(Axis(0), orientation), &expected[0], 1e-5)?;
        expect_close(&simple.index_axis(Axis(0), 2 + orientation), &expected[1], 1e-5)?;
        expect_close(&complex.index_axis(Axis(0), orientation), &c1(&expected, 8), 1e-5)?;
    }
    Ok(())
}

/// A cosine of amplitude 3 on a level of 10, with its wave along `theta` degrees.
pub fn grating(side: usize, period: f64, theta: f64, phase: f64) -> Array2<f32> {
    turned(side, theta, |u, _| 10.0 + 3.0 * (TAU * u / period + phase).cos())
        .mapv(|value| value as f32)
}

/// The energy is the grating's amplitude at every pixel, and the map has its angle.
pub async fn the_orientation_map_finds_a_grating(device: &Device) -> Outcome {
    let bank = Bank::gabor(&[3.5], 3)?;
    let options = Options { method: Method::Direct, ..Default::default() };
    let energies = bank.apply_async(device, grating(30, 3.5, 120.0, 0.4).view(), options).await?;
    let map = bank.orientation_map_async(device, energies.view()).await?;
    expect_close(&map.slice(s![0, 8..22, 8..22]), &Array2::from_elem((14, 14), 120.0), 1e-7)?;
    expect_close(&map.slice(s![1, 8..22, 8..22]), &Array2::from_elem((14, 14), 3.0), 2e-3)
}

/// A GPU takes these sizes in small blocks, in large ones where it has those, and in strips.
pub async fn a_hole_spoils_only_what_the_filters_reach(device: &Device) -> Outcome {
    for (shape, size) in [((70, 61), (4, 7)), ((98, 190), (31, 31)), ((20, 330), (2, 130))] {
        let mut picture = noise(shape, 8) + 0.5;
        (picture[(1, 40)], picture[(shape.0 - 1, 3)]) = (f32::NAN, f32::NEG_INFINITY);
        let taps = noise((3, size.0, size.1), 9) + 1.0;
        let options = Options { border: Border::Mirror, method: Method::Fft };
        let mut plan = Plan::new(device, shape, device.upload(taps.view())?, options)?;
        let responses = plan.run(&device.upload(picture.view())?)?.download_async().await?;
        for (actual, taps) in responses.outer_iter().zip(taps.outer_iter()) {
            let expected = convolve(&picture, &taps.mapv(f64::from), Border::Mirror);
            super::blur::expect_same_holes(actual, &expected)?;
        }
    }
    Ok(())
}
