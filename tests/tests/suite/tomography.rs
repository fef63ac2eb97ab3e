//! Reconstruction against analytic objects and explicit sums, and across backends.

use cubelens::tomography::{Filter, Geometry, Method, Options, Phantom, PixelSize, Plan};
use cubelens::{Device, Error};
use cubelens_tests::cases::tomography::{BACKEND_ERROR, GRIDDING_ERROR, phantom_scan};
use cubelens_tests::environment::{cpu, device_options, devices};
use cubelens_tests::reference::tomography::{back_projection, picture};
use cubelens_tests::{cases, distance, noise};
use ndarray::{Array2, Array3, Axis, s};
use proptest::prelude::*;

use crate::{refusal, seeded, some_devices};

const METHODS: [Method; 2] = [Method::Gridding, Method::Sinc];
const FILTERS: [Filter; 6] =
    [Filter::Ramp, Filter::Shepp, Filter::Cosine, Filter::Hann, Filter::Hamming, Filter::Parzen];

fn volume(
    device: &Device,
    geometry: &Geometry,
    options: Options,
    scan: &Array3<f32>,
) -> Array3<f32> {
    pollster::block_on(cases::tomography::reconstruct(device, geometry, options, scan.view()))
        .unwrap()
}

fn slice(
    device: &Device,
    geometry: &Geometry,
    options: Options,
    sinogram: &Array2<f32>,
) -> Array2<f32> {
    volume(device, geometry, options, &sinogram.clone().insert_axis(Axis(1)))
        .index_axis_move(Axis(0), 0)
}

#[test]
fn the_phantom_comes_back_with_its_own_values() {
    let geometry = Geometry::half_turn(256, 402);
    let phantom = Phantom::shepp_logan(128.0);
    let sinogram = phantom.sinogram(&geometry);
    let truth = phantom.slice(256);
    let inside = picture(256, |x, y| f64::from(x.hypot(y) < 127.0));
    for device in devices() {
        for (method, bias) in [(Method::Gridding, 1e-3), (Method::Sinc, 3e-3)] {
            let actual =
                slice(&device, &geometry, Options { method, ..Default::default() }, &sinogram);
            let squares = (&actual - &truth).mapv(|value| f64::from(value * value)) * &inside;
            let psnr = -10.0 * (squares.sum() / inside.sum()).log10();
            assert!(psnr > 33.8, "{method:?} on {device:?}: {psnr} dB");
            let flat = actual.slice(s![172..186, 159..173]).mean().unwrap();
            assert!((flat / 0.2 - 1.0).abs() < bias, "{method:?} on {device:?}: {flat}");
        }
    }
}

#[test]
fn an_off_centre_gaussian_lands_in_its_place_for_every_kind_of_angle_list() {
    let even = |count: u32, start: f64, step: f64| {
        (0..count).map(move |index| start + step * f64::from(index))
    };
    let lists: [Vec<f64>; 6] = [
        even(150, 0.0, 1.2).collect(),
        even(150, 91.3, -1.2).collect(),
        even(151, 0.0, 1.2).collect(),
        even(301, -400.0, 1.2).collect(),
        even(100, 0.0, 0.6).chain(even(80, 60.0, 1.5)).collect(),
        even(233, 5.0, 111.246_117_975).collect(),
    ];
    let x = 14.3;
    let y = -9.6;
    let sigma = 3.0f64;
    let blob = |distance: f64| (-0.5 * (distance / sigma).powi(2)).exp();
    for (device, side) in devices().iter().flat_map(|device| [(device, 75), (device, 80)]) {
        let inside = picture(side, |x, y| f64::from(x.hypot(y) < 30.0));
        let expected = picture(side, |px, py| blob((px - x).hypot(py - y))) * &inside;
        for (degrees, method) in lists.iter().flat_map(|list| METHODS.map(|method| (list, method)))
        {
            let geometry = Geometry::from_degrees(side, degrees.clone()).with_center(41.3);
            let sinogram = Array2::from_shape_fn((degrees.len(), side), |(angle, column)| {
                let (sine, cosine) = geometry.radians()[angle].sin_cos();
                let miss = column as f64 - 41.3 - x * cosine - y * sine;
                (sigma * std::f64::consts::TAU.sqrt() * blob(miss)) as f32
            });
            let actual =
                slice(device, &geometry, Options { method, ..Default::default() }, &sinogram);
            let error = distance(&(actual.mapv(f64::from) * &inside), &expected);
            assert!(error < 0.01, "{method:?}, {} angles, {device:?}: {error}", degrees.len());
        }
    }
}

#[test]
fn each_filter_equals_the_explicit_sum() {
    let geometry = Geometry::half_turn(45, 61).with_center(20.4);
    let sinogram = Phantom::shepp_logan(20.0).sinogram(&geometry);
    for filter in FILTERS {
        let expected = back_projection(sinogram.view(), &geometry, filter);
        for device in devices() {
            let actual =
                slice(&device, &geometry, Options { filter, ..Default::default() }, &sinogram);
            let error = distance(&actual, &expected);
            assert!(error < GRIDDING_ERROR, "{filter:?} on {device:?}: {error}");
        }
    }
}

/// Their filters share a kernel with the spectra: with the radices reordered, and in three stages.
#[test]
fn widths_whose_lines_are_cropped_in_registers_agree_with_the_cpu() {
    for columns in [45, 1024] {
        let geometry = Geometry::half_turn(columns, 7).with_center(0.4 * columns as f64);
        let scan = noise((7, 2, columns), 3);
        let expected = volume(&cpu(), &geometry, Options::default(), &scan);
        for device in devices() {
            let error = distance(&volume(&device, &geometry, Options::default(), &scan), &expected);
            assert!(error < BACKEND_ERROR, "{columns} on {device:?}: {error}");
        }
    }
}

#[test]
fn neither_a_bright_slice_nor_a_nan_reaches_its_partner() {
    let geometry = Geometry::half_turn(64, 90).with_center(30.3);
    let mut scan = noise((90, 4, 64), 5);
    scan.slice_mut(s![.., 1..3, ..]).fill(0.0);
    (scan[(3, 0, 20)], scan[(7, 3, 0)]) = (f32::NAN, f32::INFINITY);
    for (device, method) in
        devices().iter().flat_map(|device| METHODS.map(|method| (device, method)))
    {
        let actual = volume(device, &geometry, Options { method, ..Default::default() }, &scan);
        let energy = |row| actual.index_axis(Axis(0), row).mapv(|value| value * value).sum().sqrt();
        assert!(
            energy(1) < 2e-5 * energy(0) && energy(2) < 2e-5 * energy(3),
            "{method:?} on {device:?}"
        );
    }
}

#[test]
fn a_region_is_a_crop_and_a_pixel_size_is_a_factor() {
    let geometry = Geometry::half_turn(64, 90);
    let scan = phantom_scan(&geometry, 3);
    for (device, method) in
        devices().iter().flat_map(|device| METHODS.map(|method| (device, method)))
    {
        let options = Options { method, ..Default::default() };
        let whole = volume(device, &geometry, options.clone(), &scan);
        let part = volume(
            device,
            &geometry,
            Options {
                roi: Some([5, 30, 41, 34]),
                pixel_size: Some(PixelSize::Micrometres(2.5)),
                ..options
            },
            &scan,
        );
        assert!(distance(&part, &(&whole.slice(s![.., 30.., 5..46]) * 4000.0)) < 1e-5);
    }
}

#[test]
fn a_small_budget_gives_the_same_bits_in_more_chunks_and_later_runs_allocate_nothing() {
    let geometry = Geometry::half_turn(64, 90);
    let scan = noise((90, 21, 64), 6);
    for options in device_options() {
        let expected =
            volume(&Device::open(options.clone()).unwrap(), &geometry, Options::default(), &scan);
        let device = Device::open(options.memory_budget(1_250_000)).unwrap();
        let mut plan = Plan::new(&device, &geometry, Options::default()).unwrap();
        let projections = device.upload(scan.view()).unwrap();
        let mut slices = plan.run(&projections).unwrap();
        let used = device.memory_used();
        plan.run_into(&projections, &mut slices).unwrap();
        assert_eq!(device.memory_used(), used);
        assert!(slices.download().unwrap() == expected, "{device:?}");
    }
}

#[test]
fn bad_requests_are_refused_with_their_values() {
    let geometry = Geometry::half_turn(64, 90);
    for device in devices() {
        let plan = |geometry: &Geometry, options| Plan::new(&device, geometry, options);
        let refused = |geometry: Geometry| refusal(plan(&geometry, Options::default()));
        assert!(refused(geometry.clone().with_center(63.6)).contains("63.6"));
        assert!(refused(geometry.clone().with_center(f64::NAN)).contains("NaN"));
        assert!(refused(Geometry::from_degrees(64, [0.0, f64::INFINITY])).contains("angle 1"));
        assert!(refused(Geometry::half_turn(64, 0)).contains("empty"));
        assert!(refused(Geometry::half_turn(70_000, 9)).contains("65536"));
        assert!(
            refusal(plan(&geometry, Options { roi: Some([60, 0, 5, 1]), ..Default::default() }))
                .contains("60,0,5,1")
        );
        assert!(
            refusal(plan(
                &geometry,
                Options { roi: Some([1, 1, usize::MAX, 1]), ..Default::default() }
            ))
            .contains("roi")
        );
        assert!(
            refusal(plan(
                &geometry,
                Options { pixel_size: Some(PixelSize::Micrometres(-1.0)), ..Default::default() }
            ))
            .contains("-1")
        );

        let mut plan = plan(&geometry, Options::default()).unwrap();
        assert!(refusal(plan.run(&device.zeros((77, 1, 64)).unwrap())).contains("77"));
        assert!(refusal(plan.run(&cpu().zeros((90, 1, 64)).unwrap())).contains("another device"));
        assert!(plan.run(&device.zeros((90, 0, 64)).unwrap()).unwrap().is_empty());
    }
}

#[test]
fn a_slice_past_the_devices_limit_is_refused_with_that_limit() {
    for options in device_options() {
        let device = Device::open(options.portable_limits(true).memory_budget(128 << 20)).unwrap();
        let Err(Error::Limit(message)) =
            Plan::new(&device, &Geometry::half_turn(4096, 10), Options::default())
        else {
            panic!("{device:?} accepts it");
        };
        assert!(message.contains("4096") && message.contains("128 MiB"), "{message}");
    }
}

prop_compose! {
    fn any_scan()(columns in prop_oneof![1..20usize, 20..300usize])(
        columns in Just(columns),
        center in -0.5..columns as f64 - 0.5,
        degrees in prop_oneof![
            prop::collection::vec(-400.0..400.0f64, 1..120),
            (1..200u32, 1..3u32).prop_map(|(count, turns)| {
                (0..=count).map(|step| f64::from(180 * turns * step) / f64::from(count)).collect()
            }),
        ],
        rows in 1..11usize,
        seed in any::<u64>(),
    ) -> (Geometry, Array3<f32>) {
        let scan = noise((degrees.len(), rows, columns), seed);
        (Geometry::from_degrees(columns, degrees).with_center(center), scan)
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn backends_agree(
        (geometry, scan) in any_scan(),
        method in prop::sample::select(&METHODS[..]),
        filter in prop::sample::select(&FILTERS[..]),
        devices in some_devices(8),
    ) {
        let options = Options { method, filter, ..Default::default() };
        let expected = volume(&cpu(), &geometry, options.clone(), &scan);
        prop_assert!(expected.iter().all(|value| value.is_finite()));
        for device in devices.into_iter().filter(|device| device.info().backend() != cubelens::Backend::Cpu) {
            let error = distance(&volume(&device, &geometry, options.clone(), &scan), &expected);
            prop_assert!(error < BACKEND_ERROR, "{device:?}: {error}");
        }
    }
}
