//! Properties of ring removal, binning, phase retrieval and the search for the centre.

use cubelens::Device;
use cubelens::io::{Field, Scan};
use cubelens::tomography::correct::RingOptions;
use cubelens::tomography::{
    CenterOptions, Filter, Geometry, Options, Phantom, Pipeline, PipelineOptions, PixelSize, Shard,
    find_center,
};
use cubelens_tests::cases::corrections::{check_rings, scan_of, sinogram, spoil};
use cubelens_tests::cases::tomography::GRIDDING_ERROR;
use cubelens_tests::environment::{cpu, data, devices};
use cubelens_tests::reference::tomography::back_projection;
use cubelens_tests::{distance, noise};
use ndarray::{Array3, Axis, s};
use pollster::block_on;
use proptest::prelude::*;

use crate::{refusal, seeded, some_devices};

fn volume(device: &Device, scan: Scan, options: PipelineOptions) -> Array3<f32> {
    Pipeline::new(device, scan, options).unwrap().volume().unwrap()
}

fn turned(degrees: Vec<f64>, center: f64, radius: f64, seed: u64) -> Scan {
    let geometry = Geometry::from_degrees(300, degrees.clone()).with_center(center);
    let sinogram =
        Phantom::shepp_logan(radius).sinogram(&geometry) + noise((degrees.len(), 300), seed) * 0.5;
    let mut scan = scan_of(&sinogram.insert_axis(Axis(1)));
    scan.degrees = Some(degrees);
    scan
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn rings_agree_between_backends(shape in (1..300usize, 1..4usize, 10..130usize), seed in any::<u64>(), devices in some_devices(3)) {
        for device in devices.into_iter().filter(|device| device.info().backend() != cubelens::Backend::Cpu) {
            let outcome = block_on(check_rings(&device, shape, seed));
            prop_assert!(outcome.is_ok(), "{device:?}: {outcome:?}");
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    /// The angles are shuffled, and the largest phantom is twice as wide as the detector.
    #[test]
    fn the_centre_is_found(
        turn in prop::sample::select(vec![180.0, 180.45, 200.0, 360.0]),
        first in -180.0..180.0,
        offset in -70.0..70.0f64,
        radius in 60.0..300.0,
        seed in any::<u64>(),
    ) {
        let degrees = (0..401).map(|step| first + turn * f64::from(step * 7 % 401) / 401.0).collect();
        let found = find_center(&turned(degrees, 149.5 + offset, radius, seed), CenterOptions::default()).unwrap();
        prop_assert!(found.is_sure && (found.column - 149.5 - offset).abs() < 0.3, "{found:?}");
    }
}

#[test]
fn a_centre_without_evidence_is_unsure() {
    let blank =
        find_center(&scan_of(&Array3::zeros((90, 2, 64))), CenterOptions::default()).unwrap();
    assert!(!blank.is_sure && blank.column == 31.5);
    for shape in [(90, 2, 200), (1, 1, 1), (2, 1, 9), (1, 3, 40)] {
        assert!(
            !find_center(&scan_of(&noise(shape, 1)), CenterOptions::default()).unwrap().is_sure,
            "{shape:?}"
        );
    }
    let short = turned((0..120).map(f64::from).collect(), 150.0, 100.0, 1);
    assert!(!find_center(&short, CenterOptions::default()).unwrap().is_sure);
}

#[test]
fn the_tooths_centre_is_tomopys() {
    let Some(path) = data("scans/tooth.h5") else { return };
    let found = find_center(&Scan::open(path).unwrap(), CenterOptions::default()).unwrap();
    assert!(found.is_sure && (295.0..296.0).contains(&found.column), "{found:?}");
}

/// The stripes are 2 to 26 high, and what is left of them has a bound.
///
/// A median of five sorted columns, of which at most two are wrong, lies among the clean ones within
/// two columns: that is twice the steepest slope, and the noise at both ends. Each of a wide
/// stripe's two steps is judged against the median slope of five columns to either side, so it is off
/// by five times the curvature, and by four standard errors of a difference of two columns' means.
#[test]
fn every_kind_of_stripe_is_removed() {
    const HEIGHT: f32 = 3.0;
    const WIDTH: f32 = 45.0;
    const NOISE: f32 = 0.05;
    let slope = HEIGHT * (2.0 / std::f32::consts::E).sqrt() / WIDTH;
    let step_error = 5.0 * 2.0 * HEIGHT / WIDTH.powi(2) + 4.0 * NOISE * (2.0 / 3.0 / 200f32).sqrt();
    let bound = 2.0 * (slope + NOISE + step_error);
    let shadow = |(angle, _, x): (usize, usize, usize)| {
        let shift = 20.0 * (angle as f32 * std::f32::consts::PI / 200.0).cos();
        HEIGHT * (-((x as f32 - 100.0 - shift) / WIDTH).powi(2)).exp()
    };
    let clean = Array3::from_shape_fn((200, 1, 200), shadow) + noise((200, 1, 200), 1) * NOISE;
    let mut striped = clean.clone();
    spoil(&mut striped, 2.0);
    let options = PipelineOptions {
        center: Some(100.0),
        remove_rings: Some(true),
        rings: RingOptions { ring_size: Some(5), ring_method: None },
        ..Default::default()
    };
    for device in devices() {
        let mended = block_on(sinogram(&device, scan_of(&striped), 0, options.clone())).unwrap();
        let worst = (mended - clean.index_axis(Axis(1), 0))
            .into_iter()
            .map(f32::abs)
            .max_by(f32::total_cmp)
            .unwrap();
        assert!(worst < bound, "{device:?}: {worst}");
    }
}

/// In pixels of twice the size, the head has half the radius and the axis is at (51.3 − ½)/2. A
/// phantom's columns are means over their width, as bins are. Values per small pixel are values in
/// cm⁻¹, so the slice is the explicit sum over the sinogram of that smaller head.
#[test]
fn a_binned_slice_keeps_its_place_and_its_unit() {
    let geometry = Geometry::half_turn(109, 170).with_center(51.3);
    let sinogram = Phantom::shepp_logan(48.0).sinogram(&geometry).insert_axis(Axis(1));
    let scan = scan_of(&sinogram.broadcast((170, 5, 109)).unwrap().to_owned());
    let options = |plan: Options| PipelineOptions {
        center: Some(51.3),
        bin: 2,
        plan: Options { pixel_size: Some(PixelSize::Micrometres(1e4)), ..plan },
        ..Default::default()
    };
    let whole = volume(&cpu(), scan.clone(), options(Options::default()));
    let coarse = Geometry::half_turn(54, 170).with_center(25.4);
    let truth =
        back_projection(Phantom::shepp_logan(24.0).sinogram(&coarse).view(), &coarse, Filter::Ramp);
    assert!(
        whole.dim() == (2, 54, 54)
            && distance(&whole.index_axis(Axis(0), 1), &truth) < GRIDDING_ERROR
    );
    let part = volume(
        &cpu(),
        scan,
        PipelineOptions {
            rows: Some(3..4),
            ..options(Options { roi: Some([21, 41, 40, 20]), ..Default::default() })
        },
    );
    assert!(distance(&part, &whole.slice(s![1..2, 20..31, 10..31])) < 1e-4);
}

#[test]
fn phase_retrieval_leaves_no_seams() {
    let mut light = noise((12, 150, 24), 1) * 0.05 + 0.8;
    light.slice_mut(s![.., 41..90, 6..18]).map_inplace(|value| *value *= 0.3);
    light[(3, 70, 9)] = f32::NAN;
    let mut scan = scan_of(&light);
    scan.flat = Some(Field::Constant(1.0));
    let options = PipelineOptions {
        center: Some(11.5),
        plan: Options { pixel_size: Some(PixelSize::Micrometres(2.0)), ..Default::default() },
        paganin: Some(100.0),
        energy: Some(20.0),
        distance: Some(20.0),
        ..Default::default()
    };
    let whole = volume(&cpu(), scan.clone(), options.clone());
    for device in devices() {
        let mut pipeline = Pipeline::new(
            &device,
            scan.clone(),
            PipelineOptions { memory: Some(700_000), ..options.clone() },
        )
        .unwrap();
        assert!(
            device.memory_used() < 700_000 && distance(&pipeline.volume().unwrap(), &whole) < 3e-4,
            "{device:?}"
        );
        assert_eq!(pipeline.bad_pixels().unwrap().0, 1, "margins are not counted");
    }
}

#[test]
fn bad_corrections_are_refused() {
    let refused = |options: PipelineOptions| {
        refusal(Pipeline::new(&cpu(), scan_of(&noise((20, 5, 16), 1)), options))
    };
    let plain = PipelineOptions::default;
    let sized = || PipelineOptions {
        plan: Options { pixel_size: Some(PixelSize::Micrometres(1.0)), ..Default::default() },
        ..Default::default()
    };
    for (options, words) in [
        (PipelineOptions { bin: 0, ..plain() }, "bin"),
        (PipelineOptions { bin: 2, rows: Some(4..5), ..plain() }, "last whole bin"),
        (
            PipelineOptions {
                remove_rings: Some(true),
                rings: RingOptions { ring_size: Some(1000), ring_method: None },
                ..plain()
            },
            "ring-size",
        ),
        (
            PipelineOptions {
                paganin: Some(100.0),
                energy: Some(20.0),
                distance: Some(20.0),
                ..plain()
            },
            "pixel-size",
        ),
        (
            PipelineOptions {
                paganin: Some(100.0),
                energy: Some(-1.0),
                distance: Some(20.0),
                ..sized()
            },
            "energy",
        ),
        (
            PipelineOptions {
                paganin: Some(1e9),
                energy: Some(20.0),
                distance: Some(20.0),
                ..sized()
            },
            "8192",
        ),
        (PipelineOptions { shard: Some(Shard::Part { index: 3, count: 3 }), ..plain() }, "3/3"),
        (PipelineOptions { memory: Some(1000), ..plain() }, "two slices"),
    ] {
        assert!(refused(options).contains(words), "{words}");
    }
    let half_turn = turned((0..180).map(f64::from).collect(), 30.0, 100.0, 1);
    assert!(
        refusal(Pipeline::new(
            &cpu(),
            half_turn,
            PipelineOptions { half_acquisition: Some(true), ..plain() }
        ))
        .contains("full turn")
    );
}
