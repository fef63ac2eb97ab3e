//! Views, copies and sums of arrays on a device.

use std::fmt::Debug;
use std::ops::Range;

use cubelens::{Device, Element};
use ndarray::{Array1, Array2, s};

use super::{Outcome, expect_close};
use crate::noise;

fn expect_equal<T: PartialEq + Debug>(actual: T, expected: T) -> Outcome {
    if actual == expected { Ok(()) } else { Err(format!("{actual:?} is not {expected:?}").into()) }
}

/// Reads some rows through a view and replaces them, which must leave the others alone.
pub async fn check_part<T: Element + From<u8> + PartialEq + Debug>(
    device: &Device,
    shape: (usize, usize),
    rows: Range<usize>,
) -> Outcome {
    let values =
        |shape, seed| noise(shape, seed).mapv(|value| T::from((127.0 * (value + 1.0)) as u8));
    let mut expected: Array2<T> = values(shape, 1);
    let mut whole = device.upload(expected.view())?;
    let part = whole.view(rows.clone())?.try_clone()?;
    expect_equal(part.download_async().await?.view(), expected.slice(s![rows.clone(), ..]))?;

    let replacement = values((rows.len(), shape.1), 2);
    let source = device.upload(replacement.view())?;
    whole.update(rows.clone(), |part| part.copy_from(&source))?;
    expected.slice_mut(s![rows.clone(), ..]).assign(&replacement);
    expect_equal(whole.view(rows)?.download_async().await?, replacement)?;
    expect_equal(whole.download_async().await?, expected)
}

/// In place, and copied from between two words.
pub async fn parts_are_read_and_written(device: &Device) -> Outcome {
    check_part::<f32>(device, (5, 64), 1..3).await?;
    check_part::<u16>(device, (130, 1), 128..130).await?;
    check_part::<u8>(device, (9, 7), 3..6).await
}

/// Checks dot, axpy and the extremes.
pub async fn check_sums(device: &Device, len: usize, seed: u64) -> Outcome {
    let x = noise(len, seed);
    let mut y = noise(len, !seed);
    let wide = |values: &Array1<f32>| values.mapv(f64::from);
    let on_device = device.upload(x.view())?;
    let mut sum = device.upload(y.view())?;
    // No term passes more roundings than a thread's own sum and a tree of eight levels.
    let roundings = (len >> 18) as f64 + 10.0;
    let bound = roundings * f64::from(f32::EPSILON) * (wide(&x) * wide(&y)).mapv(f64::abs).sum();
    let error = (on_device.dot_async(&sum).await? - (wide(&x) * wide(&y)).sum()).abs();
    expect_equal(error <= bound, true)?;
    sum.axpy(0.25, &on_device)?;
    expect_close(&sum.download_async().await?, &(wide(&y) + 0.25 * wide(&x)), 1e-7)?;

    y.iter_mut().step_by(3).zip([f32::NAN, f32::INFINITY]).for_each(|(value, odd)| *value = odd);
    let finite = || y.iter().copied().filter(|value| value.is_finite());
    let extremes = finite().reduce(f32::min).zip(finite().reduce(f32::max));
    expect_equal(device.upload(y.view())?.min_max_async().await?, extremes)
}

/// More terms than there are threads, and samples narrower than a word.
pub async fn sums_equal_f64(device: &Device) -> Outcome {
    check_sums(device, 300_001, 1).await?;
    let counts = device.upload(ndarray::aview1(&[7u16, 40_000, 9]))?;
    expect_equal(counts.min_max_async().await?, Some((7.0, 40_000.0)))
}
