//! Separable convolution, and blurs of whole pictures.

use cubelens::separable::{Method, Options, Plan};
use cubelens::{Border, Device, blur};
use ndarray::{Array2, Array4, ArrayView2, Axis, s};

use super::{Outcome, expect_close};
use crate::noise;
use crate::reference::convolution::{gaussian, separable};

/// Checks two pages of noise under random positive taps, of `counts` down and across.
pub async fn check_separable(
    device: &Device,
    shape: (usize, usize),
    counts: (usize, usize),
    border: Border,
    method: Method,
) -> Outcome {
    let taps = |count| noise(count, count as u64).mapv(|value| f64::from(value) + 1.0).to_vec();
    let (down, across) = (taps(counts.0), taps(counts.1));
    let pictures = noise((2, shape.0, shape.1), 1) + 0.5;
    let mut plan = Plan::new(device, shape, &down, &across, Options { border, method })?;
    let actual = plan.run(&device.upload(pictures.view())?)?.download_async().await?;
    for (actual, picture) in actual.outer_iter().zip(pictures.outer_iter()) {
        expect_close(&actual, &separable(&picture, &down, &across, border), 2e-6)?;
    }
    Ok(())
}

/// Several tiles with both axes fused, more taps than one launch takes, and the FFT.
pub async fn taps_equal_the_explicit_sum(device: &Device) -> Outcome {
    check_separable(device, (41, 300), (5, 8), Border::Constant, Method::Direct).await?;
    check_separable(device, (50, 9), (70, 2), Border::Reflect, Method::Direct).await?;
    check_separable(device, (21, 33), (4, 80), Border::Nearest, Method::Fft).await
}

/// The blur and the edges of grey with alpha take every step that a picture can.
pub async fn alpha_weights_the_colours(device: &Device) -> Outcome {
    let picture: Array4<f32> = noise((1, 12, 19, 2), 2) + 1.0;
    let grey = picture.slice(s![0, .., .., 0]);
    let alpha = picture.slice(s![0, .., .., 1]);
    let coverage = gaussian(&alpha, 0.5, Border::Reflect);
    let blurred = gaussian(&(&grey * &alpha), 0.5, Border::Reflect) / &coverage;
    let options = blur::Options::gaussian(0.5);
    let actual = blur::picture_async(device, picture.view(), options.clone()).await?;
    expect_close(
        &actual.slice(s![0, .., .., ..]),
        &ndarray::stack![Axis(2), blurred, coverage],
        2e-6,
    )?;

    let on_black = &grey * &alpha / alpha.fold(0.0, |most, alpha| alpha.max(most));
    let expected = on_black.mapv(f64::from) - gaussian(&on_black, 0.5, Border::Reflect);
    let actual =
        blur::picture_async(device, picture.view(), blur::Options { edges: true, ..options })
            .await?;
    expect_close(&actual.slice(s![0, .., .., 0]), &expected, 2e-6)
}

/// Fails unless the same values are finite, and those are close.
pub fn expect_same_holes(actual: ArrayView2<f32>, expected: &Array2<f64>) -> Outcome {
    if actual.mapv(f32::is_finite) != expected.mapv(f64::is_finite) {
        return Err("other values are spoilt than those that the kernel reaches".into());
    }
    let or_zero = |value: f64| if value.is_finite() { value } else { 0.0 };
    expect_close(&actual.mapv(|value| or_zero(value.into())), &expected.mapv(or_zero), 2e-6)
}

/// One page has none, and a later run has none at all.
pub async fn a_hole_spoils_only_what_the_taps_reach(device: &Device) -> Outcome {
    let (down, across) = ([1.0, 2.0, 3.0, 0.5], [0.5, 1.0, 2.0, 1.0, 3.0, 1.0, 2.0]);
    let clean = noise((3, 37, 33), 7) + 0.5;
    let mut holed = clean.clone();
    (holed[(0, 0, 31)], holed[(0, 32, 9)]) = (f32::NAN, f32::INFINITY);
    holed[(2, 36, 1)] = f32::NAN;
    for border in [Border::Reflect, Border::Wrap, Border::Constant] {
        let options = Options { border, method: Method::Fft };
        let mut plan = Plan::new(device, (37, 33), &down, &across, options)?;
        for pictures in [&holed, &clean] {
            let actual = plan.run(&device.upload(pictures.view())?)?.download_async().await?;
            for (actual, picture) in actual.outer_iter().zip(pictures.outer_iter()) {
                expect_same_holes(actual, &separable(&picture, &down, &across, border))?;
            }
        }
    }
    Ok(())
}
