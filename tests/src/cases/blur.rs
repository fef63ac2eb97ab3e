//! Separable convolution, and blurs of whole pictures.

use cubelens::separable::{Method, Options, Plan};
use cubelens::{Border, Device, blur};
use ndarray::{Array4, Axis, s};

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
    let mut plan =
        Plan::new(device, shape, &down, &across, Options::default().border(border).method(method))?;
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

/// The edges of grey with alpha take every step that a picture can.
pub async fn alpha_weights_the_colours(device: &Device) -> Outcome {
    let picture: Array4<f32> = noise((1, 12, 19, 2), 2) + 1.0;
    let grey = picture.slice(s![0, .., .., 0]);
    let alpha = picture.slice(s![0, .., .., 1]);
    let coverage = gaussian(&alpha, 0.5, Border::Reflect);
    let blurred = gaussian(&(&grey * &alpha), 0.5, Border::Reflect) / &coverage;
    let expected = picture.mapv(f64::from) - ndarray::stack![Axis(2), blurred, coverage];
    let actual =
        blur::picture_async(device, picture.view(), blur::Options::gaussian(0.5).edges(true))
            .await?;
    expect_close(&actual, &expected, 2e-6)
}
