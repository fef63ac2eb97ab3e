//! Some of a scan's projections and columns, under the detector's own numbers.

use cubelens::io::{Field, Scan};
use cubelens::tomography::{
    Geometry, Phantom, Pipeline, PipelineOptions, Preview, SourceOptions, open_scan,
};
use cubelens_tests::{distance, environment};
use ndarray::{Array3, Axis, s};
use proptest::prelude::*;

use crate::{refusal, seeded, some_devices};

const CENTER: f64 = 33.25;

/// Counts under a flat of 1000, as `(90, 4, 64)`.
fn counts() -> Array3<f32> {
    let sinogram =
        Phantom::shepp_logan(22.0).sinogram(&Geometry::half_turn(64, 90).with_center(CENTER));
    Array3::from_shape_fn((90, 4, 64), |(angle, row, column)| {
        1e3 * (-0.02 * (row + 1) as f32 * sinogram[(angle, column)]).exp()
    })
}

fn scan_of(counts: Array3<f32>) -> Scan {
    let flat = ndarray::Array2::from_elem((4, counts.dim().2), 1e3f32);
    let mut scan = Scan::from_samples("scan", counts).unwrap();
    scan.flat = Some(Field::from_samples("flat", flat).unwrap());
    scan
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_choice_equals_a_scan_of_only_that(
        is_kept in proptest::collection::vec(proptest::bool::weighted(0.9), 90),
        first in 0..9usize,
        devices in some_devices(2),
    ) {
        let kept = Vec::from_iter((0..90).filter(|&frame| is_kept[frame]));
        let mut alone = scan_of(counts().select(Axis(0), &kept).slice_move(s![.., .., first..first + 55]));
        alone.degrees = Some(kept.iter().map(|&frame| 2.0 * frame as f64).collect());
        let mut chosen = scan_of(counts());
        chosen.choose_projections(&kept)?;
        chosen.choose_columns(first..first + 55)?;
        for device in devices {
            let options = PipelineOptions { center: Some(CENTER), ..Default::default() };
            let expected = Pipeline::new(&device, alone.clone(), PipelineOptions { center: Some(CENTER - first as f64), ..options.clone() })?.volume()?;
            prop_assert_eq!(&Pipeline::new(&device, chosen.clone(), options.clone())?.volume()?, &expected);
            let job = cubelens::Job::new(Default::default()).with_device(&device);
            let slice = Preview::new(chosen.clone()).slice(&job, 2, &options)?;
            prop_assert!(distance(&slice, &expected.index_axis(Axis(0), 2)) < 1e-5);
        }
    }
}

#[test]
fn the_centre_and_blank_frames_keep_the_detectors_numbers() {
    let mut counts = counts();
    counts.index_axis_mut(Axis(0), 50).fill(1.0);
    let mut scan = scan_of(counts);
    scan.choose_projections(&Vec::from_iter((0..90).filter(|frame| !(20..22).contains(frame))))
        .unwrap();
    scan.choose_columns(7..60).unwrap();
    let device = environment::cpu();
    let pipeline = Pipeline::new(&device, scan.clone(), PipelineOptions::default()).unwrap();
    assert!((pipeline.center() - CENTER).abs() < 0.3 && pipeline.plan().report().sure.is_some());
    assert!(pipeline.warnings()[1].message.ends_with("projection 50"), "{:?}", pipeline.warnings());
    assert!(
        refusal(Pipeline::new(
            &device,
            scan,
            PipelineOptions { center: Some(3.0), ..Default::default() }
        ))
        .contains("6.5 to 59.5")
    );
}

#[test]
fn an_empty_or_stray_choice_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("scan.npy");
    ndarray_npy::write_npy(&path, &counts()).unwrap();
    let range = |start: usize, end: usize| serde_json::json!({ "start": start, "end": end });
    for (options, words) in [
        (serde_json::json!({ "projections": range(5, 5) }), "projections: 5..5 is empty"),
        (serde_json::json!({ "projections": range(5, 91) }), "projections: 5..91 is outside"),
        (serde_json::json!({ "skip": [range(90, 91)] }), "skip: 90 is outside"),
        (
            serde_json::json!({ "projections": range(3, 6), "skip": [range(0, 9)] }),
            "skip: it leaves no",
        ),
        (serde_json::json!({ "columns": range(9, 65) }), "columns: 9..65 is outside"),
    ] {
        let options: SourceOptions = serde_json::from_value(options).unwrap();
        assert!(refusal(open_scan(&path, &options)).contains(words), "{words}");
    }
}
