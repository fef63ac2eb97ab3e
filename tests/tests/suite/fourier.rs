//! Properties of the transforms, at random sizes.

use cubelens::complex::Operation;
use cubelens::fft::{Filter, Options, Plan, RealPlan};
use cubelens::{Border, Complex32, Device, layout, register};
use cubelens_tests::cases::fourier::{self as cases, FFT_ERROR, check_real};
use cubelens_tests::environment::{cpu, devices};
use cubelens_tests::reference::convolution::convolve;
use cubelens_tests::reference::fourier::transform;
use cubelens_tests::{Widen, complex_noise, distance, noise};
use ndarray::{Array2, ArrayD, s};
use pollster::block_on;
use proptest::prelude::*;

use crate::{refusal, seeded, some_devices};

fn fft(
    device: &Device,
    values: &ArrayD<Complex32>,
    dims: usize,
    inverse: bool,
) -> ArrayD<Complex32> {
    block_on(cases::fft(device, values.view(), dims, inverse)).unwrap()
}

fn any_length() -> impl Strategy<Value = usize> {
    let factors =
        prop::collection::vec(prop::sample::select(&[2, 2, 2, 3, 3, 5, 7, 11, 13][..]), 0..7);
    prop_oneof![
        1..3000usize,
        prop::sample::select(&[2, 3, 17, 127, 1021, 4099][..]),
        factors
            .prop_map(|factors| factors.into_iter().product())
            .prop_filter("too long", |&length| length < 100_000),
    ]
}

/// A batch, and the axes to transform.
fn any_shape() -> impl Strategy<Value = Vec<usize>> {
    prop_oneof![
        3 => (1..5usize, any_length()).prop_map(|sizes| vec![sizes.0, sizes.1]),
        1 => (any_length(), 1..6usize).prop_map(|sizes| vec![2, sizes.0, sizes.1]),
        1 => prop::collection::vec(1..14usize, 4),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn complex_transforms_are_right_linear_and_undone(shape in any_shape(), seed in any::<u64>(), devices in some_devices(6)) {
        let a = complex_noise(&shape[..], seed);
        let b = complex_noise(&shape[..], !seed);
        let dims = shape.len() - 1;
        let energy = |values: &ArrayD<Complex32>| values.iter().map(|value| value.widen().norm_sqr()).sum::<f64>();
        for device in devices {
            let bins = fft(&device, &a, dims, false);
            prop_assert!(distance(&bins, &transform(&a, dims, false)) < FFT_ERROR, "{device:?}");
            prop_assert!(distance(&fft(&device, &bins, dims, true), &a) < FFT_ERROR, "{device:?}");
            let points = (a.len() / shape[0]) as f64;
            prop_assert!((energy(&bins) / points / energy(&a) - 1.0).abs() < FFT_ERROR, "{device:?}");
            let mixed = fft(&device, &(&a + &b * Complex32::I), dims, false);
            let sum = bins + fft(&device, &b, dims, false) * Complex32::I;
            prop_assert!(distance(&mixed, &sum) < FFT_ERROR, "{device:?}");
        }
    }

    #[test]
    fn real_transforms_are_right(shape in any_shape(), seed in any::<u64>(), devices in some_devices(6)) {
        for device in devices {
            let outcome = block_on(check_real(&device, &shape, shape.len() - 1, seed));
            prop_assert!(outcome.is_ok(), "{device:?}: {outcome:?}");
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_product_of_spectra_is_a_periodic_convolution(height in 1..30usize, width in 1..40usize, seed in any::<u64>(), devices in some_devices(3)) {
        let picture = noise((height, width), seed);
        let kernel = noise((height, width), !seed);
        let expected = convolve(&picture, &kernel.mapv(f64::from), Border::Wrap);
        for device in devices {
            let centred = layout::ifftshift(&device.upload(kernel.view()).unwrap(), 2).unwrap();
            let mut plan = RealPlan::new(&device, centred.shape(), Options::default()).unwrap();
            let gain = plan.run(&centred).unwrap().download().unwrap();
            let mut filter = Filter::new(&device, (height, width), gain.view()).unwrap();
            let actual = filter.run(&device.upload(picture.view()).unwrap()).unwrap().download().unwrap();
            prop_assert!(distance(&actual, &expected) < FFT_ERROR, "{device:?}");
        }
    }
}

/// At WebGPU's default limits the first takes more cubes than an axis has, the second exchanges its
/// mirror in two turns, and the third takes three passes.
#[test]
fn the_largest_cases_of_a_small_device_are_right() {
    for device in devices() {
        let values = noise((4200, 4000), 1);
        let shifted = layout::fftshift(&device.upload(values.view()).unwrap(), 1).unwrap();
        assert!(shifted.download().unwrap().slice(s![.., 2000..]) == values.slice(s![.., ..2000]));
        block_on(check_real(&device, &[3, 4096], 1, 2)).unwrap();
        let long = complex_noise(1 << 21, 3).into_dyn();
        assert!(distance(&fft(&device, &long, 1, false), &transform(&long, 1, false)) < FFT_ERROR);
    }
}

#[test]
fn bad_requests_are_refused() {
    for device in devices() {
        assert!(refusal(Plan::new(&device, &[8], Options { dims: Some(2) })).contains("dims"));
        assert!(refusal(Plan::new(&device, &[8, 0], Options::default())).contains("empty"));
        assert!(refusal(Plan::new(&device, &[1 << 40], Options::default())).contains("too large"));
        assert!(
            refusal(Filter::new(&device, (4, 4), Array2::zeros((4, 4)).view())).contains("[4, 3]")
        );

        let (a, b) = (device.zeros((5, 8)).unwrap(), device.zeros((5, 7)).unwrap());
        assert!(refusal(Operation::Mul(&b).run(&a)).contains("[5, 7]"));
        assert!(refusal(Operation::MulSym(&device.zeros(4).unwrap()).run(&a)).contains("[5]"));
        assert!(
            refusal(Operation::Add(&cpu().zeros((5, 8)).unwrap()).run(&a))
                .contains("another device")
        );
        assert!(refusal(layout::crop(&a, &[0..6, 0..1])).contains("0..6"));
        assert!(refusal(layout::pad(&a, &[(usize::MAX, 1)], Border::Wrap)).contains("shape"));

        let blank = device.zeros((6, 15)).unwrap();
        assert!(
            refusal(register::Plan::new(&device, (6, 15)).unwrap().run(&blank, &blank))
                .contains("all zero")
        );
    }
}
