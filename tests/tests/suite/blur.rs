//! Separable convolution and blurs.

use cubelens::blur::{self, Method, Options};
use cubelens::separable;
use cubelens::{Border, Device};
use cubelens_tests::cases::blur::check_separable;
use cubelens_tests::environment::{cpu, device_options, devices};
use cubelens_tests::reference::convolution::{convolve, gaussian};
use cubelens_tests::reference::fourier::transform;
use cubelens_tests::{distance, noise};
use ndarray::{Array2, Array4, Axis, aview1, s};
use proptest::prelude::*;

use crate::{BORDERS, refusal, seeded, some_devices};

fn filtered(device: &Device, picture: &Array2<f32>, options: Options) -> Array2<f32> {
    let mut plan = blur::Plan::new(device, picture.dim(), options).unwrap();
    plan.run(&device.upload(picture.view()).unwrap()).unwrap().download().unwrap()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_taps_equal_the_explicit_sum(
        shape in (1..70usize, prop_oneof![1..10usize, 10..300usize]),
        counts in (1..12usize, prop_oneof![3 => 1..20usize, 1 => 60..150usize]),
        border in prop::sample::select(&BORDERS[..]),
        devices in some_devices(6),
    ) {
        for (device, method) in devices.iter().flat_map(|device| [(device, Method::Direct), (device, Method::Fft)]) {
            let outcome = pollster::block_on(check_separable(device, shape, counts, border, method));
            prop_assert!(outcome.is_ok(), "{method:?} on {device:?}: {outcome:?}");
        }
    }
}

#[test]
fn a_gaussian_far_wider_than_the_picture_is_right_with_every_border() {
    let picture = noise((1, 6), 1) + 1.0;
    for (device, border) in
        devices().iter().flat_map(|device| BORDERS.map(|border| (device, border)))
    {
        for method in [Method::Direct, Method::Fft] {
            let actual = filtered(
                device,
                &picture,
                Options {
                    convolution: separable::Options { border, method },
                    ..Options::gaussian(9.0)
                },
            );
            let error = distance(&actual, &gaussian(&picture, 9.0, border));
            assert!(error < 1e-6, "{border:?}, {method:?} on {device:?}: {error}");
        }
    }
}

#[test]
fn the_qfft_profiles_are_their_gains() {
    let picture = noise((9, 16), 2) + 1.0;
    let near =
        |bin: usize, len: usize| (1.0 - 2.0 * bin.min(len - bin) as f64 / len as f64).powi(2);
    for edges in [false, true] {
        let gains = Array2::from_shape_fn((9, 16), |(y, x)| match near(y, 9) + near(x, 16) {
            square if edges => (-square).exp(),
            square => (-7.2 * (2.0 - square)).exp(),
        });
        let expected = transform(&(transform(&picture, 2, false) * gains), 2, true);
        for device in devices() {
            assert!(
                distance(
                    &filtered(&device, &picture, Options { edges, ..Options::qfft() }),
                    &expected
                ) < 1e-6
            );
        }
    }
}

#[test]
fn auto_sums_few_taps_and_transforms_many() {
    for device in devices() {
        let method = |sigma| {
            blur::Plan::new(&device, (2000, 2000), Options::gaussian(sigma)).unwrap().method()
        };
        assert_eq!([method(2.0), method(100.0)], [Method::Direct, Method::Fft]);
    }
}

#[test]
fn a_picture_too_large_for_the_device_goes_in_tiles_without_seams() {
    let picture: Array4<f32> = noise((2, 120, 150, 4), 3) + 1.0;
    let options = Options { edges: true, ..Options::gaussian(0.7) };
    let expected = blur::picture(&cpu(), picture.view(), options.clone()).unwrap();
    for small in device_options() {
        let device = Device::open(small.memory_budget(130_000)).unwrap();
        let actual = blur::picture(&device, picture.view(), options.clone()).unwrap();
        assert!(distance(&actual, &expected) < 2e-6, "{device:?}");
    }
}

#[test]
fn sigma_zero_copies_even_what_alpha_hides() {
    let mut picture: Array4<f32> = noise((1, 5, 7, 4), 4);
    picture.slice_mut(s![.., .., ..3, 3]).fill(0.0);
    for device in devices() {
        let options = Options {
            convolution: separable::Options { method: Method::Fft, ..Default::default() },
            ..Options::gaussian(0.0)
        };
        assert_eq!(blur::picture(&device, picture.view(), options).unwrap(), picture);
    }
}

#[test]
fn a_nan_spoils_what_the_kernel_reaches_unless_it_is_ignored() {
    let mut plane = noise((30, 41), 5) + 2.0;
    (plane[(1, 20)], plane[(17, 40)]) = (f32::NAN, f32::INFINITY);
    let picture = plane.view().insert_axis(Axis(0)).insert_axis(Axis(3));
    let known = plane.mapv(|value| f32::from(value.is_finite()));
    let values = plane.mapv(|value| if value.is_finite() { value } else { 0.0 });
    for (device, border) in
        devices().iter().flat_map(|device| [(device, Border::Mirror), (device, Border::Wrap)])
    {
        let spoilt = gaussian(&plane, 1.5, border).mapv(|value| !value.is_finite());
        let means = gaussian(&values, 1.5, border) / gaussian(&known, 1.5, border);
        for method in [Method::Direct, Method::Fft] {
            let mut options = Options {
                convolution: separable::Options { border, method },
                ..Options::gaussian(1.5)
            };
            let blurred = blur::picture(device, picture, options.clone()).unwrap();
            assert_eq!(blurred.slice(s![0, .., .., 0]).mapv(f32::is_nan), spoilt);
            options.ignore_nan = true;
            let filled = blur::picture(device, picture, options).unwrap();
            assert!(distance(&filled.slice(s![0, .., .., 0]), &means) < 1e-6, "{device:?}");
        }
    }
}

#[test]
fn a_volume_is_blurred_along_each_axis_by_its_own_sigma() {
    let volume: Array4<f32> = noise((9, 40, 50, 1), 6) + 1.0;
    let sigmas = [1.5, 0.0, 0.7];
    let mut expected = volume.mapv(f64::from);
    for axis in [0, 2] {
        let radius = (4.0 * sigmas[axis] + 0.5) as i32;
        let tap = |offset| (-0.5 * (f64::from(offset) / sigmas[axis]).powi(2)).exp();
        let taps = Vec::from_iter((-radius..=radius).map(tap));
        let taps = (&aview1(&taps) / taps.iter().sum::<f64>()).insert_axis(Axis(0));
        for mut line in expected.lanes_mut(Axis(axis)) {
            let blurred = convolve(&line.view().insert_axis(Axis(0)), &taps, Border::Reflect);
            line.assign(&blurred.row(0));
        }
    }
    for small in device_options() {
        let device = Device::open(small.memory_budget(130_000)).unwrap();
        let actual = blur::picture(
            &device,
            volume.view(),
            Options { sigma: Some(blur::Sigma::Volume(sigmas)), ..Default::default() },
        )
        .unwrap();
        assert!(distance(&actual, &expected) < 1e-6, "{device:?}");
    }
}

#[test]
fn a_bad_sigma_is_named() {
    for sigma in [-1.0, f64::NAN, 1e12] {
        assert!(
            refusal(blur::Plan::new(&cpu(), (4, 4), Options::gaussian(sigma))).contains("sigma")
        );
    }
}
