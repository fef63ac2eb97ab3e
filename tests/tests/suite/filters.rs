//! Properties of filter banks.

use cubelens::filter::{Bank, Kernel, Method, Options, Plan, generate};
use cubelens::{Border, Device};
use cubelens_tests::cases::filters::{check_bank, grating};
use cubelens_tests::environment::{cpu, device_options};
use cubelens_tests::reference::filters::{c1, s1};
use cubelens_tests::{distance, noise};
use ndarray::{Array3, Axis, s};
use proptest::prelude::*;

use crate::{BORDERS, refusal, seeded, some_devices};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn both_methods_equal_the_explicit_sum(
        shape in (1..150usize, 1..80usize),
        bank in (1..12usize, prop_oneof![3 => 1..8usize, 1 => 16..20usize, 1 => 29..36usize], 1..25usize),
        border in prop::sample::select(&BORDERS[..]),
        devices in some_devices(4),
    ) {
        for (device, method) in devices.iter().flat_map(|device| [(device, Method::Direct), (device, Method::Fft)]) {
            let outcome = pollster::block_on(check_bank(device, shape, bank, border, method));
            prop_assert!(outcome.is_ok(), "{method:?} on {device:?}: {outcome:?}");
        }
    }

    #[test]
    fn a_grating_excites_the_filter_of_its_own_period_and_orientation_most(
        (scale, orientation) in (0..3usize, 0..6usize),
        phase in 0.0..6.3f64,
        devices in some_devices(4),
    ) {
        let periods = [4.0, 5.5, 7.0];
        let picture = grating(48, periods[scale], 30.0 * orientation as f64, phase);
        for device in devices {
            let energies = Bank::gabor(&periods, 6).unwrap().apply(&device, picture.view(), Options::default()).unwrap();
            let middle = energies.slice(s![.., 24, 24]);
            let best = (0..18).max_by(|&a, &b| middle[a].total_cmp(&middle[b]));
            prop_assert_eq!(best, Some(6 * scale + orientation), "{:?}", device);
        }
    }

    #[test]
    fn s1_and_c1_equal_a_plain_evaluation(
        shape in (1..40usize, 1..40usize),
        border in prop::sample::select(&BORDERS[..]),
        seed in any::<u64>(),
        devices in some_devices(4),
    ) {
        let picture = noise(shape, seed);
        let (bank, side) = Bank::hmax_band(1, 4).unwrap();
        let expected = [(7, 4.0), (9, 3.95)].map(|(size, div)| s1(&picture, size, 45.0, div, border));
        for device in devices {
            let simple = bank.apply(&device, picture.view(), Options { border, ..Default::default() }).unwrap();
            let complex = bank.pool(&device, simple.view(), side).unwrap();
            // Both layers run from 0 to 1, and a tiny picture's may be all but zero.
            for (actual, expected) in [(simple.index_axis(Axis(0), 5), &expected[1]), (complex.index_axis(Axis(0), 1), &c1(&expected, 8))] {
                prop_assert!((actual.mapv(f64::from) - expected).iter().all(|value| value.abs() < 2e-6), "{device:?}");
            }
        }
    }
}

#[test]
fn s1_is_right_in_the_dark_and_takes_no_nan_for_a_match() {
    let mut spot = ndarray::Array2::from_shape_fn((60, 60), |(y, x)| {
        6e4 * (-((y * y + x * x) as f32) / 200.0).exp()
    });
    let bank = Bank::hmax(&[15], 4).unwrap();
    let expected = s1(&spot, 15, 0.0, 3.8, Border::Reflect);
    let actual = bank.apply(&cpu(), spot.view(), Options::default()).unwrap();
    assert!(distance(&actual.index_axis(Axis(0), 0), &expected) < 1e-5);

    spot[(30, 30)] = f32::NAN;
    let actual = bank.apply(&cpu(), spot.view(), Options::default()).unwrap();
    assert!(actual[(0, 30, 30)].is_nan() && !actual.iter().any(|&value| value == 1.0));
}

#[test]
fn the_dog_bank_takes_second_derivatives() {
    let picture = ndarray::Array2::from_shape_fn((25, 25), |(_, x)| (x as f32 - 12.0).powi(2));
    let responses = Bank::dog(&[1.0, 2.0], 4)
        .unwrap()
        .apply(&cpu(), picture.view(), Options::default())
        .unwrap();
    let expected = ndarray::arr1(&[2.0, 1.0, 0.0, 1.0, 8.0, 4.0, 0.0, 4.0]);
    assert!(distance(&responses.slice(s![.., 12, 12]), &expected) < 0.01);
}

#[test]
fn a_bank_too_large_for_the_device_runs_in_chunks() {
    let picture = noise((90, 70), 4);
    let (bank, side) = Bank::hmax_band(1, 4).unwrap();
    let options = Options { border: Border::Wrap, method: Method::Direct };
    let layers = |device: &Device| -> [Array3<f32>; 3] {
        let simple = bank.apply(device, picture.view(), options.clone()).unwrap();
        [
            bank.pool(device, simple.view(), side).unwrap(),
            bank.orientation_map(device, simple.view()).unwrap(),
            simple,
        ]
    };
    for roomy in device_options() {
        let tight = Device::open(roomy.clone().memory_budget(60_000)).unwrap();
        assert!(layers(&tight) == layers(&Device::open(roomy).unwrap()), "{tight:?}");
    }
}

#[test]
fn auto_sums_small_filters_and_transforms_large_ones() {
    let method = |size| {
        let device = cpu();
        Plan::new(&device, (300, 300), device.zeros((8, size, size)).unwrap(), Options::default())
            .unwrap()
            .method()
    };
    assert_eq!([method(3), method(31)], [Method::Direct, Method::Fft]);
}

#[test]
fn bad_parameters_are_named() {
    for (kernel, name) in [
        (Kernel::gaussian(f64::NAN), "sigma"),
        (Kernel::dog(1e5), "sigma"),
        (Kernel::dog(1.0).radius(usize::MAX), "radius"),
        (Kernel::dog(1.0).theta(f64::INFINITY), "theta"),
        (Kernel::gabor(4.0).sigma_minor(-1.0), "sigma-minor"),
        (Kernel::gabor(0.0).sigma(1.0), "period"),
        (Kernel::hmax(0).div(4.0), "size"),
        (Kernel::hmax(7).div(0.0), "div"),
        (Kernel::bandpass(2.0, 1.0), "sigma-outer"),
    ] {
        assert!(
            refusal(generate(&cpu(), &[kernel])).starts_with(&format!("invalid {name}:")),
            "{kernel:?}"
        );
    }
    assert!(refusal(Bank::gabor(&[-4.0], 4)).contains("scales"));
    assert!(refusal(Bank::dog(&[1.0], usize::MAX)).contains("orientations"));
    assert!(refusal(Bank::from_kernels(Array3::from_elem((1, 1, 1), f32::NAN))).contains("finite"));
}
