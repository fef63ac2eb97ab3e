//! Transforms, complex arithmetic and rearrangements.

use std::f64::consts::TAU;

use cubelens::complex::{Operation, abs2};
use cubelens::fft::{Filter, Options, Plan, RealInversePlan, RealPlan, log_power_spectrum};
use cubelens::{Border, Complex32, Device, layout};
use ndarray::{Array, Array2, ArrayD, ArrayView, Axis, Dimension, Slice, Zip, arr1, s};
use num_complex::Complex64;

use super::{Outcome, expect_close};
use crate::reference::convolution::source;
use crate::reference::fourier::transform;
use crate::{Widen, complex_noise, noise};

/// The relative L2 error that any transform stays under.
pub const FFT_ERROR: f64 = 1e-6;

/// Uploads, transforms and downloads.
pub async fn fft<D: Dimension>(
    device: &Device,
    values: ArrayView<'_, Complex32, D>,
    dims: usize,
    inverse: bool,
) -> Outcome<Array<Complex32, D>> {
    let mut plan = if inverse { Plan::inverse } else { Plan::new }(
        device,
        values.shape(),
        Options { dims: Some(dims) },
    )?;
    Ok(plan.run(&device.upload(values)?)?.download_async().await?)
}

/// Checks both directions of a real transform. The inverse is given a half spectrum of noise, whose
/// real bins are not real.
pub async fn check_real(device: &Device, shape: &[usize], dims: usize, seed: u64) -> Outcome {
    let options = Options { dims: Some(dims) };
    let last = Axis(shape.len() - 1);
    let values = noise(shape, seed);
    let len = shape[last.index()];
    let half =
        RealPlan::new(device, shape, options.clone())?.run(&device.upload(values.view())?)?;
    let expected = transform(&values, dims, false);
    expect_close(
        &half.download_async().await?,
        &expected.slice_axis(last, Slice::from(..=len / 2)),
        FFT_ERROR,
    )?;

    let half = complex_noise(half.shape(), seed);
    let actual = RealInversePlan::new(device, shape, options)?.run(&device.upload(half.view())?)?;
    let rows = transform(&transform(&half, dims, true), 1, false);
    let whole = ArrayD::from_shape_fn(shape, |mut at| {
        let bin = at[last.index()];
        at[last.index()] = bin.min(len - bin);
        if 2 * bin > len { rows[at].conj() } else { rows[at] }
    });
    expect_close(
        &actual.download_async().await?,
        &transform(&whole, 1, true).map(|bin| bin.re),
        FFT_ERROR,
    )
}

/// Every butterfly, a strided axis, Bluestein's round trip, and at default limits several passes.
pub async fn transforms_equal_rustfft(device: &Device) -> Outcome {
    let jobs: [(&[usize], _, _); 4] = [
        (&[3, 1001], 1, false),
        (&[2, 17, 6, 15], 3, true),
        (&[2, 1 << 14], 1, true),
        (&[1, 2053], 1, false),
    ];
    for (shape, dims, inverse) in jobs {
        let values = complex_noise(shape, 1);
        expect_close(
            &fft(device, values.view(), dims, inverse).await?,
            &transform(&values, dims, inverse),
            FFT_ERROR,
        )?;
    }
    Ok(())
}

/// Rows that are halved, and odd ones.
pub async fn real_transforms_equal_rustfft(device: &Device) -> Outcome {
    check_real(device, &[6, 72], 2, 2).await?;
    check_real(device, &[4, 15], 1, 3).await
}

/// A real gain in one kernel, and a complex one on a prime height.
pub async fn a_gain_convolves(device: &Device) -> Outcome {
    for (height, shift) in [(20, 0), (17, 3)] {
        let pictures = noise((2, height, 72), 4);
        let gain = Array2::from_shape_fn((height, 37), |(row, column)| {
            let delay = Complex32::cis((-TAU * (shift * row) as f64 / height as f64) as f32);
            delay * (TAU * column as f64 / 72.0).cos() as f32
        });
        let actual = Filter::new(device, (height, 72), gain.view())?
            .run(&device.upload(pictures.view())?)?;
        let expected = Array::from_shape_fn(pictures.dim(), |(page, y, x)| {
            let at = |x: usize| f64::from(pictures[(page, (y + height - shift) % height, x % 72)]);
            (at(x + 1) + at(x + 71)) / 2.0
        });
        expect_close(&actual.download_async().await?, &expected, 2.0 * FFT_ERROR)?;
    }
    Ok(())
}

/// An odd number of elements in rows of an odd width, in place and not.
pub async fn arithmetic_equals_f64(device: &Device) -> Outcome {
    let first = complex_noise((3, 11), 5);
    let second = complex_noise((3, 11), 6);
    let half = noise(6, 7);
    let a = device.upload(first.view())?;
    let b = device.upload(second.view())?;
    let c = device.upload(half.view())?;
    type Rule<'a> = &'a dyn Fn(Complex64, Complex64, usize) -> Complex64;
    let rules: [(_, Rule); 6] = [
        (Operation::Add(&b), &|a, b, _| a + b),
        (Operation::Mul(&b), &|a, b, _| a * b),
        (Operation::Div(&b), &|a, b, _| a / b),
        (Operation::Conj, &|a, _, _| a.conj()),
        (Operation::Scale(-2.5), &|a, _, _| a * -2.5),
        (Operation::MulSym(&c), &|a, _, bin| a * f64::from(half[bin.min(11 - bin)])),
    ];
    for (operation, rule) in rules {
        let expected = Zip::indexed(&first)
            .and(&second)
            .map_collect(|at, a, b| rule(a.widen(), b.widen(), at.1));
        expect_close(&operation.run(&a)?.download_async().await?, &expected, 2e-7)?;
        let mut changed = device.upload(first.view())?;
        operation.run_in_place(&mut changed)?;
        expect_close(&changed.download_async().await?, &expected, 2e-7)?;
    }
    expect_close(
        &abs2(&a)?.download_async().await?,
        &first.map(|value| value.widen().norm_sqr()),
        2e-7,
    )
}

/// The squares of these divisors are past a float's range, and one divisor is subnormal.
pub async fn division_survives_the_extremes(device: &Device) -> Outcome {
    let pairs = [
        (1.0, 0.0),
        (3e-25, 1e-25),
        (3e38, 3e38),
        (1e-30, 1e-41),
        (1e-42, 1e-40),
        (1.0, 1e30),
        (0.0, 5.0),
    ];
    let first = arr1(&pairs).map(|pair| Complex32::new(pair.0, -pair.0 / 2.0));
    let second = arr1(&pairs).map(|pair| Complex32::new(pair.1 / 3.0, pair.1));
    let (a, b) = (device.upload(first.view())?, device.upload(second.view())?);
    let quotients = Operation::Div(&b).run(&a)?.download_async().await?;
    for (index, (a, b)) in first.iter().zip(&second).enumerate() {
        let expected = if index == 0 { Complex64::ZERO } else { a.widen() / b.widen() };
        expect_close(&quotients.slice(s![index..=index]), &arr1(&[expected]), 1e-6)?;
    }
    Ok(())
}

/// Shifts of odd and even axes, padding with a border and with zeros, and a crop.
pub async fn elements_move_to_their_places(device: &Device) -> Outcome {
    let values = complex_noise((2, 3, 4, 5), 8);
    let array = device.upload(values.view())?;
    let shifted = layout::fftshift(&array, 3)?;
    let expected = Array::from_shape_fn(values.dim(), |(n, z, y, x)| {
        values[(n, (z + 2) % 3, (y + 2) % 4, (x + 3) % 5)]
    });
    expect_close(&shifted.download_async().await?, &expected, 1e-12)?;
    expect_close(&layout::ifftshift(&shifted, 3)?.download_async().await?, &values, 1e-12)?;

    let values = noise((2, 3, 4), 9);
    for border in [Border::Mirror, Border::Constant] {
        let padded = layout::pad(&device.upload(values.view())?, &[(7, 0), (1, 2)], border)?;
        let expected = Array::from_shape_fn((2, 10, 7), |(page, y, x)| {
            let at = source(y as isize - 7, 3, border).zip(source(x as isize - 1, 4, border));
            at.map_or(0.0, |(y, x)| values[(page, y, x)])
        });
        expect_close(&padded.download_async().await?, &expected, 1e-12)?;
        expect_close(
            &layout::crop(&padded, &[7..10, 1..5])?.download_async().await?,
            &values,
            1e-12,
        )?;
    }
    Ok(())
}

/// Against the whole complex transform, shifted.
pub async fn the_spectrum_is_centred(device: &Device) -> Outcome {
    for (height, width) in [(6, 15), (15, 6)] {
        let pictures = noise((2, height, width), 10);
        let bins = transform(&pictures, 2, false);
        let expected = Array::from_shape_fn(pictures.dim(), |(page, y, x)| {
            bins[(page, (y + height - height / 2) % height, (x + width - width / 2) % width)]
                .norm_sqr()
                .ln_1p()
        });
        expect_close(
            &log_power_spectrum(&device.upload(pictures.view())?)?.download_async().await?,
            &expected,
            1e-5,
        )?;
    }
    Ok(())
}

/// Lengths that end within a word.
pub async fn samples_become_floats(device: &Device) -> Outcome {
    let words = ndarray::Array1::from_iter((0..301u16).map(|index| 211 * index));
    let bytes = words.mapv(|word| word as u8);
    let floats = device.upload(words.view())?.to_f32()?.download_async().await?;
    expect_close(&floats, &words.mapv(f32::from), 1e-12)?;
    let floats = device.upload(bytes.view())?.to_f32()?.download_async().await?;
    expect_close(&floats, &bytes.mapv(f32::from), 1e-12)
}

/// Each element of a complex array of four axes is where NumPy's `transpose` would put it.
pub async fn axes_change_their_order(device: &Device) -> Outcome {
    let values = noise((3, 2, 5, 7), 8);
    let promoted = layout::to_complex(&device.upload(values.view())?)?;
    let moved = layout::permute(&*promoted.reshaped((3, 2, 5, 7))?, &[2, 0, 3, 1])?;
    expect_close(
        &moved.download_async().await?,
        &values.permuted_axes([2, 0, 3, 1]),
        f64::MIN_POSITIVE,
    )
}
