//! The corrections of a faulty beam, detector or axis, each against its definition.

use std::f64::consts::PI;

use cubelens::Device;
use cubelens::tomography::Geometry;
use cubelens::tomography::correct::{
    Correction, DoseNormalization, Paganin, Propagation, RingMethod, RingOptions, RingRemoval,
    TiltCorrection, ZingerRemoval, mean_frame, median_frame,
};
use ndarray::{Array2, Array3, Axis, s};

use super::{Outcome, expect_close};
use crate::noise;
use crate::reference::fourier::transform;

/// A speck at any place of noisy frames becomes the median of its neighbours, and nothing else changes.
pub async fn check_zinger(
    device: &Device,
    shape: (usize, usize),
    (row, column): (usize, usize),
    seed: u64,
) -> Outcome {
    let mut counts = noise((2, shape.0, shape.1), seed) * 10.0 + 1000.0;
    let mirror = |at: usize, step: isize, len: usize| {
        let ahead = (at as isize + step).unsigned_abs();
        ahead.min(2 * (len - 1) - ahead)
    };
    let offsets = (-4..=4isize).filter(|&step| step != 0).map(|step| match shape.0 {
        1 => (0, step),
        _ => ((step + 4) / 3 - 1, (step + 4) % 3 - 1),
    });
    counts[(1, row, column)] = 3000.0;
    let mut around = Vec::from_iter(offsets.map(|(down, right)| {
        counts[(1, mirror(row, down, shape.0), mirror(column, right, shape.1))]
    }));
    around.sort_by(f32::total_cmp);
    let mut expected = counts.mapv(f64::from);
    expected[(1, row, column)] = f64::from(around[3] + around[4]) / 2.0;
    let mended = ZingerRemoval::new(device).run(&device.upload(counts.view())?)?;
    expect_close(&mended.download_async().await?, &expected, 1e-7)?;

    let integrals = device.upload(counts.mapv(|count| -count / 1000.0).view())?;
    let mended = ZingerRemoval::of_integrals(device).run(&integrals)?;
    expect_close(&mended.download_async().await?, &(expected / -1000.0), 1e-7)
}

/// Inside, in a corner, and in a frame of one row.
pub async fn zingers_take_their_neighbours_median(device: &Device) -> Outcome {
    check_zinger(device, (5, 7), (2, 3), 1).await?;
    check_zinger(device, (5, 7), (4, 0), 2).await?;
    check_zinger(device, (1, 20), (0, 19), 3).await
}

/// Checks the mean and the median of so many frames, many of whose values are equal.
pub async fn check_references(device: &Device, count: usize, seed: u64) -> Outcome {
    let frames = noise((count, 3, 5), seed).mapv(|value| (4.0 * value).round() + 100.0);
    let medians = frames.map_axis(Axis(0), |values| {
        let mut sorted = values.to_vec();
        sorted.sort_by(f32::total_cmp);
        (sorted[count / 2] + sorted[(count - 1) / 2]) / 2.0
    });
    let means = frames.mapv(f64::from).sum_axis(Axis(0)) / count as f64;
    let frames = device.upload(frames.view())?;
    expect_close(&median_frame(&frames)?.download_async().await?, &medians, 1e-9)?;
    expect_close(&mean_frame(&frames)?.download_async().await?, &means, 1e-7)
}

/// There is an even number of frames.
pub async fn references_have_their_mean_and_median(device: &Device) -> Outcome {
    check_references(device, 6, 1).await
}

/// The beam fades unevenly, and one sample is saturated.
pub async fn a_drifting_flat_is_followed(device: &Device) -> Outcome {
    let mut expected = noise((5, 2, 9), 1).mapv(|value| f64::from(value) + 1.0);
    let flats = [2, 3].map(|seed| noise((2, 9), seed) * 300.0 + 2000.0);
    let mut counts = Array3::from_shape_fn((5, 2, 9), |(angle, y, x)| {
        let [first, last] = flats.each_ref().map(|flat| f64::from(flat[(y, x)]) - 50.0);
        (50.0 + (first + angle as f64 / 4.0 * (last - first)) * (-expected[(angle, y, x)]).exp())
            as f32
    });
    counts[(3, 1, 4)] = 4095.0;
    expected[(3, 1, 4)] = (expected[(3, 1, 3)] + expected[(3, 1, 5)]) / 2.0;
    let flats = [device.upload(flats[0].view())?, device.upload(flats[1].view())?];
    let dark = device.upload(Array2::from_elem((2, 9), 50.0).view())?;
    let mut integrals = device.zeros((5, 2, 9))?;
    let mut correction = Correction::new(device)?.saturation(4095.0);
    correction.normalize_between_into(
        &device.upload(counts.view())?,
        flats.each_ref(),
        &dark,
        &mut integrals,
    )?;
    expect_close(&integrals.download_async().await?, &expected, 2e-6)
}

/// The sample covers one side of the detector in half of the projections.
pub async fn the_air_transmits_one(device: &Device) -> Outcome {
    let sample = Array3::from_shape_fn((6, 3, 64), |(angle, _, x)| {
        f32::from(x > 20 && (x < 40 || angle % 2 == 1))
    });
    let faded = &sample + &noise((6, 1, 1), 1);
    let mut integrals = device.upload(faded.view())?;
    DoseNormalization::new(device, faded.index_axis(Axis(1), 1))?.run_in_place(&mut integrals)?;
    expect_close(&integrals.download_async().await?, &sample, 1e-6)
}

/// Keys's cubic is exact for a quadratic, wherever it stays clear of the edges.
pub async fn check_tilt(device: &Device, center: f64, degrees: f64) -> Outcome {
    let shape = |along: f64, across: f64| {
        5.0 + 0.1 * along - 0.2 * across + 0.01 * across * (across + along)
    };
    let (sine, cosine) = degrees.to_radians().sin_cos();
    let tilted = Array3::from_shape_fn((2, 40, 50), |(_, y, x)| {
        let (down, right) = (y as f64 - 19.5, x as f64 - center);
        shape(down * cosine + right * sine, right * cosine - down * sine) as f32
    });
    let expected =
        Array3::from_shape_fn((2, 40, 50), |(_, y, x)| shape(y as f64 - 19.5, x as f64 - center));
    let upright = TiltCorrection::new(device, (40, 50), center, degrees)?
        .run(&device.upload(tilted.view())?)?;
    let inner = s![.., 9..31, 9..41];
    expect_close(&upright.download_async().await?.slice(inner), &expected.slice(inner), 2e-6)
}

/// By a few degrees.
pub async fn a_tilted_picture_is_turned_upright(device: &Device) -> Outcome {
    check_tilt(device, 22.3, -4.0).await
}

/// The finest stripes lose `exp(−f²/2σ²)` at `f` cycles over the scan, with σ = 1.5, and a level shadow
/// loses nothing. The edges reflect stripes into something else.
pub async fn the_wavelet_filter_damps_slow_stripes(device: &Device) -> Outcome {
    let sinogram = |gain: &dyn Fn(f64) -> f64| {
        Array3::from_shape_fn((60, 2, 160), |(angle, row, x)| {
            let mode = |cycles: f64| {
                gain(cycles) * (2.0 * PI * cycles * (angle as f64 + 0.5) / 60.0).cos()
            };
            (row + angle) as f64 / 30.0 + [1.0, -1.0][x % 2] * (mode(0.0) + mode(1.5) + mode(10.0))
        })
    };
    let options = RingOptions { ring_method: Some(RingMethod::Wavelet), ring_size: Some(5) };
    let mut actual = device.upload(sinogram(&|_| 1.0).mapv(|value| value as f32).view())?;
    RingRemoval::new(device, &Geometry::half_turn(160, 60), options)?.run_in_place(&mut actual)?;
    let expected = sinogram(&|cycles| 1.0 - (-cycles * cycles / 4.5).exp());
    let inner = s![.., .., 30..130];
    expect_close(&actual.download_async().await?.slice(inner), &expected.slice(inner), 1e-5)
}

/// The kernel reaches 108 pixels, and is cut at exp(−10). The reference repeats the edges for 250.
pub async fn a_margin_wider_than_the_detector_is_folded(device: &Device) -> Outcome {
    let light = noise((1, 6, 11), 1) * 0.3 + 0.5;
    let edge = |at: usize, len: usize| at.saturating_sub(250).min(len - 1);
    let padded = Array2::from_shape_fn((512, 512), |(y, x)| light[(0, edge(y, 6), edge(x, 11))]);
    let mut spectrum = transform(&padded, 2, false);
    for ((y, x), bin) in spectrum.indexed_iter_mut() {
        let squared: f64 =
            [y, x].iter().map(|&bin| (bin.min(512 - bin) as f64 / 512e-6).powi(2)).sum();
        *bin /= 1.0 + PI * (1.239_842e-9 / 20.0) * 0.1 * 200.0 * squared;
    }
    let propagation =
        Propagation { delta_beta: 200.0, energy: 20.0, distance: 100.0, pixel_size: 1.0 };
    let actual = Paganin::new(device, (6, 11), propagation)?.run(&device.upload(light.view())?)?;
    let expected = transform(&spectrum, 2, true);
    expect_close(
        &actual.download_async().await?.index_axis(Axis(0), 0),
        &expected.slice(s![250..256, 250..261]),
        5e-5,
    )
}
