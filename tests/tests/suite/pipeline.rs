//! Whole scans through the pipeline.

use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use cubelens::Device;
use cubelens::io::{self, Field, SampleType, Samples, SamplesMut, Scan, SliceSink, Stack};
use cubelens::tomography::{Filter, Geometry, Options, Pipeline, PipelineOptions};
use cubelens_tests::cases::tomography::{phantom_scan, reconstruct};
use cubelens_tests::environment::{cpu, data, device_options, devices};
use cubelens_tests::{distance, reference};
use ndarray::{Array3, ArrayView3, Axis, s};

use crate::refusal;

/// Gathers the slices in memory.
#[derive(Clone)]
struct Collected(Arc<Mutex<Array3<f32>>>);

impl SliceSink for Collected {
    fn write(&mut self, _rows: &[usize], slices: ArrayView3<'_, f32>) -> io::Result<()> {
        self.0.lock().unwrap().append(Axis(0), slices).unwrap();
        Ok(())
    }

    fn finish(self) -> io::Result<()> {
        Ok(())
    }
}

fn run(device: &Device, scan: Scan, options: PipelineOptions) -> cubelens::Result<Array3<f32>> {
    let mut pipeline = Pipeline::new(device, scan, options)?;
    let [_, height, width] = pipeline.volume_shape();
    let sink = Collected(Arc::new(Mutex::new(Array3::zeros((0, height, width)))));
    pipeline.run(sink.clone(), |_| ControlFlow::Continue(()))?;
    Ok(sink.0.lock().unwrap().clone())
}

fn raw_scan(integrals: &Array3<f32>) -> Scan {
    let counts = integrals.mapv(|value| (100.0 + 60_000.0 * (-value).exp()).round() as u16);
    let mut scan = Scan::from_samples("raw", Samples::U16(counts.into_dyn())).unwrap();
    (scan.flat, scan.dark) = (Some(Field::Constant(60_100.0)), Some(Field::Constant(100.0)));
    scan
}

#[test]
fn raw_counts_give_the_same_bits_in_any_chunks_and_rows() {
    let geometry = Geometry::half_turn(64, 90);
    let integrals = phantom_scan(&geometry, 37) * 0.05;
    let expected =
        pollster::block_on(reconstruct(&cpu(), &geometry, Options::default(), integrals.view()));
    let centered = PipelineOptions { center: Some(31.5), ..Default::default() };
    for options in device_options() {
        let roomy = Device::open(options.clone()).unwrap();
        let whole = run(&roomy, raw_scan(&integrals), centered.clone()).unwrap();
        assert!(distance(&whole, expected.as_ref().unwrap()) < 1e-3, "{roomy:?}");

        let tight = Device::open(options.memory_budget(700_000)).unwrap();
        let part = run(
            &tight,
            raw_scan(&integrals),
            PipelineOptions { rows: Some(3..35), ..centered.clone() },
        )
        .unwrap();
        assert_eq!(distance(&part, &whole.slice(s![3..35, .., ..])), 0.0, "{tight:?}");
    }
}

/// A scan of any height that is never in memory, whose frames are compressed whole.
struct Endless {
    rows: usize,
    reads: AtomicUsize,
}

impl Stack for Endless {
    fn path(&self) -> &Path {
        Path::new("endless")
    }

    fn shape(&self) -> [usize; 3] {
        [30, self.rows, 32]
    }

    fn sample_type(&self) -> SampleType {
        SampleType::F32
    }

    fn read(&self, frames: Range<usize>, rows: Range<usize>, _: SamplesMut<'_>) -> io::Result<()> {
        self.reads.fetch_add(frames.len(), Relaxed);
        if rows.end > 1500 { Err(io::Error::new("endless", "the disk broke")) } else { Ok(()) }
    }

    fn grain(&self) -> [usize; 2] {
        [1, self.rows]
    }
}

/// With angles and a centre, line integrals are not examined.
fn endless(stack: Arc<Endless>) -> Scan {
    let mut scan = Scan::new(stack);
    scan.degrees = Some((0..30).map(|step| 6.0 * f64::from(step)).collect());
    scan
}

#[test]
fn memory_is_bounded_and_otherwise_spent_on_reading_once() {
    let measure = |rows, options: PipelineOptions| {
        let device = cpu();
        let stack = Arc::new(Endless { rows, reads: 0.into() });
        let mut pipeline = Pipeline::new(
            &device,
            endless(stack.clone()),
            PipelineOptions { center: Some(15.5), ..options },
        )
        .unwrap();
        assert_eq!(pipeline.volume().unwrap().dim(), (rows, 32, 32));
        (device.memory_used(), stack.reads.load(Relaxed))
    };
    let [short, tall] = [100, 1000].map(|rows| {
        measure(rows, PipelineOptions { memory: Some(400_000), ..Default::default() }).0
    });
    assert!(short == tall && tall < 400_000, "{short} {tall}");
    // Three more reads show that the last frame is there, and that the values are no counts.
    assert_eq!(measure(1000, PipelineOptions::default()).1, 33);
}

#[test]
fn a_failed_read_or_a_break_ends_all_threads() {
    let scan = || endless(Arc::new(Endless { rows: 2000, reads: 0.into() }));
    let options =
        PipelineOptions { center: Some(15.5), memory: Some(400_000), ..Default::default() };
    assert!(refusal(run(&cpu(), scan(), options.clone())).contains("the disk broke"));
    let sink = Collected(Arc::new(Mutex::new(Array3::zeros((0, 32, 32)))));
    let stopped =
        Pipeline::new(&cpu(), scan(), options).unwrap().run(sink, |_| ControlFlow::Break(()));
    assert!(matches!(stopped, Err(cubelens::Error::Stopped)));
}

#[test]
fn a_scan_that_contradicts_itself_is_refused() {
    let changed = |change: fn(&mut Scan)| {
        let mut scan = raw_scan(&Array3::zeros((90, 2, 16)));
        change(&mut scan);
        refusal(run(&cpu(), scan, PipelineOptions { auto: false, ..Default::default() }))
    };
    let message = changed(|scan| scan.degrees = Some(vec![0.0; 77]));
    assert!(message.contains("77 angles") && message.contains("90 projections"), "{message}");
    assert!(changed(|scan| scan.flat = None).contains("needs a flat"));
    let message = changed(|scan| {
        scan.flat = Some(Field::Frames(raw_scan(&Array3::zeros((1, 2, 15))).projections));
    });
    assert!(message.contains("[2, 15]") && message.contains("[2, 16]"), "{message}");
}

#[test]
fn the_tooth_equals_its_filtered_back_projection() {
    let Some(path) = data("scans/tooth.h5") else { return };
    let file = rust_hdf5::H5File::open(&path).unwrap();
    let read = |name: &str, frames: usize| {
        let values = file.dataset(&format!("exchange/{name}")).unwrap().read_raw::<f32>().unwrap();
        Array3::from_shape_vec((frames, 2, 640), values).unwrap().index_axis_move(Axis(1), 1)
    };
    let [flat, dark] =
        ["data_white", "data_dark"].map(|name| read(name, 10).mean_axis(Axis(0)).unwrap());
    let sinogram = ((read("data", 181) - &dark) / (flat - &dark)).mapv(|value| -value.ln());
    let geometry = Geometry::half_turn(640, 181).with_center(295.0);
    let region = s![280..360, 200..440];
    let expected = reference::tomography::back_projection_in(
        sinogram.view(),
        &geometry,
        Filter::Ramp,
        (280..360, 200..440),
    );

    for device in devices() {
        let volume = run(
            &device,
            Scan::open(&path).unwrap(),
            PipelineOptions { center: Some(295.0), ..Default::default() },
        );
        let error = distance(&volume.unwrap().index_axis(Axis(0), 1).slice(region), &expected);
        assert!(error < cubelens_tests::cases::tomography::GRIDDING_ERROR, "{device:?}: {error}");
    }
}
