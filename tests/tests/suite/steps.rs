//! The public steps, one at a time, against the pipeline.

#[path = "../../../core/examples/steps/by_hand.rs"]
mod by_hand;

use std::ops::ControlFlow;

use by_hand::{BIN, PIXEL_SIZE};
use cubelens::io::{Field, Scan, sink_fn};
use cubelens::tomography::correct::{
    Binning, Correction, Paganin, Propagation, RingOptions, RingRemoval,
};
use cubelens::tomography::{Geometry, Options, Pipeline, PipelineOptions, PixelSize, Preview};
use cubelens_tests::cases::corrections::{scan_of, sinogram};
use cubelens_tests::environment::{cpu, devices};
use cubelens_tests::{distance, noise};
use ndarray::{Array3, Axis};

use crate::refusal;

const PROPAGATION: Propagation =
    Propagation { delta_beta: 100.0, energy: 20.0, distance: 20.0, pixel_size: 2.0 };

#[test]
fn the_example_equals_the_pipeline() {
    let raw = by_hand::record();
    let mut scan = Scan::from_samples("raw", raw.counts.clone()).unwrap();
    scan.flat = Some(Field::from_samples("flat", raw.flat.clone()).unwrap());
    scan.dark = Some(Field::from_samples("dark", raw.dark.clone()).unwrap());
    scan.degrees = Some(raw.degrees.clone());
    let options = PipelineOptions {
        bin: BIN,
        remove_rings: Some(true),
        half_acquisition: Some(true),
        plan: Options {
            pixel_size: Some(PixelSize::Micrometres(PIXEL_SIZE)),
            ..Default::default()
        },
        ..Default::default()
    };
    for device in devices() {
        let (center, expected) = by_hand::reconstruct(&device, &raw).unwrap();
        let mut pipeline = Pipeline::new(&device, scan.clone(), options.clone()).unwrap();
        let mut volume = Array3::zeros(expected.dim());
        let sink = sink_fn(|row, slice| {
            volume.index_axis_mut(Axis(0), row / BIN).assign(&slice);
            Ok(())
        });
        pipeline.run(sink, |_| ControlFlow::Continue(())).unwrap();
        assert!(center == pipeline.center() && (center - 30.25).abs() < 0.2);
        assert!(volume == expected, "{device:?}: {}", distance(&volume, &expected));
    }
}

/// The pipeline takes the logarithm and undoes it first, and cuts its margins at exp(−10).
#[test]
fn phase_retrieval_alone_equals_the_pipelines() {
    let light = noise((4, 30, 40), 1) * 0.3 + 0.5;
    let mut scan = scan_of(&light);
    scan.flat = Some(Field::Constant(1.0));
    let options = PipelineOptions {
        center: Some(20.0),
        rows: Some(7..8),
        paganin: Some(100.0),
        energy: Some(20.0),
        distance: Some(20.0),
        plan: Options { pixel_size: Some(PixelSize::Micrometres(2.0)), ..Default::default() },
        ..Default::default()
    };
    for device in devices() {
        let mut paganin = Paganin::new(&device, (30, 40), PROPAGATION).unwrap();
        let filtered = paganin.run(&device.upload(light.view()).unwrap()).unwrap();
        let integrals =
            Correction::new(&device).unwrap().minus_log(&filtered).unwrap().download().unwrap();
        let expected =
            pollster::block_on(sinogram(&device, scan.clone(), 7, options.clone())).unwrap();
        assert!(distance(&integrals.index_axis(Axis(1), 7), &expected) < 1e-4, "{device:?}");
    }
}

#[test]
fn a_plan_takes_runs_of_any_size() {
    let values = noise((9, 5, 40), 1) * 0.3 + 0.5;
    for device in devices() {
        let mut paganin = Paganin::new(&device, (5, 40), PROPAGATION).unwrap();
        let all = device.upload(values.view()).unwrap();
        let few = paganin.run(&all.view(2..4).unwrap()).unwrap().download().unwrap();
        let many = paganin.run(&all).unwrap();
        assert!(distance(&few, &many.view(2..4).unwrap().download().unwrap()) < 1e-6);
        assert!(paganin.run(&all.view(0..0).unwrap()).unwrap().is_empty());

        let geometry = Geometry::half_turn(40, 9);
        let mut rings = RingRemoval::new(&device, &geometry, RingOptions::default()).unwrap();
        let [none, one, five] = [0, 1, 5].map(|rows| {
            let mut part = device.upload(values.slice(ndarray::s![.., ..rows, ..])).unwrap();
            rings.run_in_place(&mut part).unwrap();
            part.download().unwrap()
        });
        assert!(none.is_empty() && one.index_axis(Axis(1), 0) == five.index_axis(Axis(1), 0));
        assert!(
            refusal(rings.run_in_place(&mut device.zeros((8, 1, 40)).unwrap())).contains("shape")
        );
        assert!(refusal(Binning::new(&device, 41).unwrap().run(&all)).contains("1 to 40"));
    }
}

#[test]
fn a_preview_equals_the_pipeline_whatever_it_showed_before() {
    let scan = scan_of(&noise((30, 4, 24), 1));
    let mut preview = Preview::new(scan.clone());
    let plain = PipelineOptions { center: Some(11.0), ..Default::default() };
    for options in [
        plain.clone(),
        PipelineOptions { remove_rings: Some(true), ..plain.clone() },
        PipelineOptions { bin: 2, ..plain.clone() },
        PipelineOptions { center: Some(12.5), ..plain },
    ] {
        let expected = Pipeline::new(
            &cpu(),
            scan.clone(),
            PipelineOptions { rows: Some(2..3), ..options.clone() },
        )
        .unwrap()
        .volume()
        .unwrap();
        let slice = preview
            .slice(&cubelens::Job::new(Default::default()).with_device(&cpu()), 2, &options)
            .unwrap();
        assert_eq!(slice, expected.index_axis(Axis(0), 0), "{options:?}");
    }
}
