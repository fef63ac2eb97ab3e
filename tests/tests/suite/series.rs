//! Time series, scans of several turns, and volumes that are joined.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cubelens::io::{self, SampleType, SamplesMut, Scan, Stack, Volume, VolumeFile};
use cubelens::tomography::{
    Angles, Method, PixelSize, ReconOptions, Shard, SourceOptions, make_plan, reconstruct,
    reconstruct_to_array, stitch,
};
use cubelens::{Job, JobOptions, WarningKind, register};
use cubelens_tests::cases::calibration::GRAINS;
use cubelens_tests::environment::{cpu, devices};
use cubelens_tests::reference::trajectories::{Scene, circle};
use cubelens_tests::{distance, noise};
use ndarray::{Array3, ArrayD, Axis, concatenate, s};
use proptest::prelude::*;

use crate::{refusal, seeded, some_devices};

const VIEWS: usize = 40;

pub fn job() -> Job {
    Job::new(JobOptions::default()).with_device(&cpu())
}

/// Three turns, in which a blob grows by so much from each to the next.
pub fn turns(source: Option<f64>, growth: f64) -> Scan {
    let scene = circle(VIEWS, [10, 32], [1; 3], source);
    let turns = [0.0, 1.0, 2.0]
        .map(|turn| scene.scan(&[&GRAINS[..], &[[6.0, 5.0, 0.0, 1.0 + growth * turn]]].concat()));
    let frames = concatenate(Axis(0), &turns.each_ref().map(|it| it.view())).unwrap();
    let mut scan = Scan::from_samples("scan", frames).unwrap();
    scan.degrees = Some((0..3 * VIEWS).map(|view| 9.0 * view as f64).collect());
    scan
}

pub fn split(scan: &Scan, views: usize, stride: usize) -> Scan {
    SourceOptions { split: Some([views, stride]), ..Default::default() }
        .apply(scan.clone())
        .unwrap()
}

pub fn centred(source: Option<f64>) -> ReconOptions {
    let mut options = ReconOptions::default();
    let settings = &mut options.pipeline;
    (settings.beam.source_to_axis, settings.beam.source_to_detector) = (source, source);
    (settings.center, settings.plan.pixel_size) = (Some(15.5), Some(PixelSize::Micrometres(1e3)));
    options
}

pub fn array(job: &Job, scan: Scan, options: &ReconOptions) -> ArrayD<f32> {
    reconstruct_to_array(job, scan, options).unwrap().0.into_f32()
}

fn read_whole(path: impl AsRef<Path>) -> ArrayD<f32> {
    let volume = Volume::open(path).unwrap();
    let info = volume.info();
    let values = volume.read(0, 0..info.slice_count(), 0..info.shape[1]).unwrap();
    values.into_shape_clone(info.axes()).unwrap()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_step_is_the_volume_of_its_own_views(
        stride in 30..70usize,
        source in prop_oneof![Just(None), Just(Some(70.0))],
        is_iterative in proptest::bool::weighted(0.2),
        devices in some_devices(4),
    ) {
        let (scan, mut options) = (turns(source, 1.0), centred(source));
        options.pipeline.rows = Some(4..6);
        if is_iterative {
            (options.pipeline.plan.method, options.pipeline.plan.iterations) = (Method::Sirt, Some(2));
            options.pipeline.plan.extend = Some(false);
        }
        for device in devices {
            let job = Job::new(JobOptions::default()).with_device(&device);
            let series = array(&job, split(&scan, VIEWS, stride), &options);
            prop_assert_eq!(series.shape()[0], 2 * VIEWS / stride + 1);
            for (step, volume) in series.outer_iter().enumerate() {
                let projections = Some(step * stride..step * stride + VIEWS);
                let own = SourceOptions { projections, ..Default::default() }.apply(scan.clone())?;
                prop_assert!(volume == array(&job, own, &options), "{device:?}: step {step}");
            }
        }
    }
}

struct Counted(Arc<dyn Stack>, Arc<AtomicUsize>);

impl Stack for Counted {
    fn path(&self) -> &Path {
        self.0.path()
    }

    fn shape(&self) -> [usize; 3] {
        self.0.shape()
    }

    fn sample_type(&self) -> SampleType {
        self.0.sample_type()
    }

    fn read(&self, frames: Range<usize>, rows: Range<usize>, target: SamplesMut) -> io::Result<()> {
        self.1.fetch_add(frames.len() * rows.len(), Relaxed);
        self.0.read(frames, rows, target)
    }
}

#[test]
fn windows_that_overlap_read_each_frame_once() {
    let (mut scan, rows) = (turns(None, 1.0), Arc::new(AtomicUsize::new(0)));
    scan.projections = Arc::new(Counted(scan.projections, rows.clone()));
    assert_eq!(array(&job(), split(&scan, VIEWS, 5), &centred(None)).shape(), [17, 10, 32, 32]);
    // The examination reads a little too.
    assert!((1200..1300).contains(&rows.load(Relaxed)), "{rows:?}");
}

#[test]
fn four_axes_repeat_the_angles_of_one_step() {
    let scan = turns(None, 1.0);
    let expected = array(&job(), split(&scan, VIEWS, VIEWS), &centred(None));
    let frames = scan.projections.samples(0..3 * VIEWS, 0..10).unwrap().into_f32();
    let frames = frames.into_shape_with_order(vec![3, VIEWS, 10, 32]).unwrap();
    let angles = Some(Angles::Range("0..360".parse().unwrap()));
    let series = Scan::from_samples("series", frames).unwrap();
    let given = SourceOptions { angles, ..Default::default() }.apply(series.clone()).unwrap();
    for scan in [series, given] {
        assert!(distance(&array(&job(), scan, &centred(None)), &expected) < 1e-4);
    }
}

#[test]
fn every_format_holds_a_series_and_reads_it_back() {
    let folder = tempfile::tempdir().unwrap();
    let (mut scan, mut options) = (turns(None, 1.0), centred(None));
    scan.times = Some((0..3 * VIEWS).map(|view| 100.0 + view as f64 / 10.0).collect());
    let scan = split(&scan, VIEWS, VIEWS);
    let expected = array(&job(), scan.clone(), &options);
    for (dtype, limit) in [(SampleType::F32, 1e-9), (SampleType::U16, 1e-3), (SampleType::U8, 0.05)]
    {
        options.storage.dtype = dtype;
        for name in ["s.zarr", "s.h5", "s.ome.tif", "s.tif", "s.mrc", "slices/"] {
            let path = folder.path().join(format!("{dtype}{name}"));
            let report = reconstruct(&job(), scan.clone(), &options, &path).unwrap();
            assert_eq!((report.steps, report.times), (Some([0, 3]), Some(vec![1.95, 5.95, 9.95])));
            assert!(distance(&read_whole(&path), &expected) < limit, "{path:?}");
            let info = Volume::open(&path).unwrap().info().clone();
            assert!(Volume::is_at(&path) && info.voxel_size == Some([1e3; 3]), "{path:?} {info:?}");
            let has_times = ["s.zarr", "s.h5", "s.ome.tif"].contains(&name);
            assert_eq!(info.times.len(), 3 * usize::from(has_times), "{path:?}");
        }
    }
}

#[test]
fn shards_and_a_resumed_run_deal_in_steps() {
    let folder = tempfile::tempdir().unwrap();
    let scan = split(&turns(None, 1.0), VIEWS, 20);
    let expected = array(&job(), scan.clone(), &centred(None));
    for name in ["series.zarr", "slices/"] {
        let (path, mut options) = (folder.path().join(name), centred(None));
        options.pipeline.shard = Some(Shard::Part { index: 1, count: 2 });
        let report = reconstruct(&job(), scan.clone(), &options, &path).unwrap();
        assert_eq!((report.steps, report.written), (Some([2, 5]), 30));
        assert!(Volume::open(&path).is_err());
        (options.pipeline.shard, options.resume) = (None, true);
        assert_eq!(reconstruct(&job(), scan.clone(), &options, &path).unwrap().written, 20);
        assert_eq!(read_whole(&path), expected);

        let (other, options) = (split(&turns(None, 1.0), VIEWS, VIEWS), centred(None));
        assert!(refusal(reconstruct(&job(), other.clone(), &options, &path)).contains("steps"));
        let bold =
            Job::new(JobOptions { overwrite: true, ..Default::default() }).with_device(&cpu());
        reconstruct(&bold, other, &options, &path).unwrap();
        assert_eq!(read_whole(&path), expected.slice(s![..;2, .., .., ..]).into_dyn());
    }
}

#[test]
fn several_turns_are_averaged_only_if_the_sample_is_still() {
    let plan = |scan: Scan, options| make_plan(&job(), scan, &options);
    assert!(plan(turns(None, 0.0), centred(None)).is_ok());
    let message = refusal(plan(turns(None, 1.0), centred(None)));
    assert!(message.contains("split") && message.contains("pitch"), "{message}");

    let (job, mut options) = (job(), centred(None));
    options.pipeline.auto = false;
    make_plan(&job, turns(None, 1.0), &options).unwrap();
    assert_eq!(job.warnings()[0].kind, WarningKind::SampleChanges);

    let mut unturned = turns(None, 1.0);
    unturned.degrees = None;
    assert!(refusal(plan(split(&unturned, VIEWS, VIEWS), centred(None))).contains("angles"));
    let long = SourceOptions { split: Some([121, 1]), ..Default::default() };
    assert!(refusal(long.apply(unturned)).contains("120 projections"));
}

/// So many slices of a rock, from a corner that may lie between its voxels.
fn part(corner: [f64; 3], depth: usize) -> Array3<f32> {
    let places = noise((260, 3), 9).mapv(f64::from);
    let [z, y, x] = corner;
    let top = 45.0 - z - depth as f64 / 2.0;
    let blob = |it: ndarray::ArrayView1<f64>| {
        [16.0 * it[0] - x, 16.0 * it[1] - y, 50.0 * it[2] + top, 1.5]
    };
    let blobs = Vec::from_iter(
        places.outer_iter().map(blob).filter(|it| it[2].abs() < depth as f64 / 2.0 + 7.0),
    );
    Scene { volume: [depth, 32, 32], ..circle(1, [1, 1], [1; 3], None) }.voxels(&blobs)
}

#[test]
fn two_volumes_are_registered_to_a_fraction_of_a_voxel() {
    let open = |values: Array3<f32>| {
        Volume::from_stack(Scan::from_samples("part", values).unwrap().projections).unwrap()
    };
    let [first, second] = [part([13.4, 1.7, -2.5], 36), part([0.0; 3], 40)].map(open);
    for device in devices() {
        let job = Job::new(JobOptions::default()).with_device(&device);
        let found = register::volumes(&job, &first, &second).unwrap();
        let is_right = found.shift.iter().zip([13.4, 1.7, -2.5]).all(|(a, b)| (a - b).abs() < 0.15);
        assert!(found.is_sure && is_right, "{device:?}: {found:?}");
        assert!(!register::volumes(&job, &first, &open(noise((36, 32, 32), 1))).unwrap().is_sure);
    }
}

#[test]
fn parts_are_joined_in_any_order_and_at_one_level() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let parts = [
        ("middle.h5", part([25.0, 0.0, 0.0], 40)),
        ("bottom.mrc", part([50.3, -1.0, 0.6], 40) * 1.2 + 0.1),
        ("top.npy", part([0.0, 2.0, -1.0], 40) * 0.7),
        ("other.tif", noise((40, 32, 32), 1)),
    ];
    parts.iter().for_each(|(name, values)| VolumeFile::save(at(name), values.view(), "").unwrap());
    let paths = parts.map(|(name, _)| at(name));
    for name in ["whole.zarr", "whole/", "whole.h5", "whole.h5"] {
        let report = stitch(&job(), &paths[..3], at(name)).unwrap();
        assert!(
            (report.offsets[1][0] - 25.3).abs() < 0.15
                && (report.offsets[2][0] + 25.0).abs() < 0.15,
            "{report:?}"
        );
        let (whole, expected) = (read_whole(at(name)), part([0.0; 3], 90));
        assert!(
            distance(&whole.slice(s![.., 3..29, 3..29]), &expected.slice(s![.., 3..29, 3..29]))
                < 0.04
        );
    }
    assert!(refusal(stitch(&job(), &paths, at("all.h5"))).contains("other.tif with"));
    assert!(!at("all.h5").exists());
    assert!(refusal(stitch(&job(), &paths[..3], &paths[0])).contains("middle.h5"));
    assert!(
        refusal(stitch(&job(), &[at("whole.zarr"), at("top.npy")], at("whole.zarr")))
            .contains("whole.zarr")
    );
}
