//! What a scan tells of its own geometry and spectrum.

use cubelens::io::Scan;
use cubelens::tomography::{
    CorrectionKind, Geometry, Hardening, Pipeline, PipelineOptions, PixelSize, ReconOptions,
    SourceOptions, Tilt, Vectors, find_beam_hardening, find_shifts, make_plan, reconstruct,
};
use cubelens::{Job, JobOptions, WarningKind};
use cubelens_tests::cases::calibration::{GRAINS, full_turn, jitter, misfit, shaken};
use cubelens_tests::environment::cpu;
use cubelens_tests::reference::trajectories::circle;
use cubelens_tests::{distance, noise};
use ndarray::{Array2, Array3, Axis, s};

use crate::refusal;

fn job() -> Job {
    Job::new(JobOptions::default()).with_device(&cpu())
}

fn volume(scan: &Scan, options: &PipelineOptions) -> Array3<f32> {
    Pipeline::new(&cpu(), scan.clone(), options.clone()).unwrap().volume().unwrap()
}

/// For a source that is so many voxels from the axis, if there is one.
fn beam(source: Option<f64>) -> PipelineOptions {
    let mut options = PipelineOptions::default();
    (options.beam.source_to_axis, options.beam.source_to_detector) = (source, source);
    options.plan.pixel_size = source.map(|_| PixelSize::Micrometres(1e3));
    options
}

#[test]
fn jitter_is_undone_and_a_steady_scan_is_left_alone() {
    for source in [None, Some(60.0)] {
        let (scene, shifts) = (circle(45, [22, 34], [1; 3], source), jitter(45, 2.0, 3));
        let [steady, mut scan] =
            [&scene, &shaken(&scene, &shifts)].map(|it| full_turn(it, &GRAINS).unwrap());
        let options = PipelineOptions { center: Some(16.5), ..beam(source) };
        let found = find_shifts(&job(), scan.clone(), &options).unwrap();
        assert!(misfit(&found, &shifts) < 0.1, "{source:?}: {}", misfit(&found, &shifts));
        assert_eq!(find_shifts(&job(), steady.clone(), &options).unwrap(), [[0.0; 2]; 45]);
        scan.shifts = Some(shifts);
        assert!(distance(&volume(&scan, &options), &volume(&steady, &options)) < 0.04);
    }
}

/// The scan of a dense rod on the axis with faint grains in it, in a noise of this size.
fn rod(shifts: &[[f64; 2]], noisiness: f32) -> Scan {
    let scene = shaken(&circle(shifts.len(), [32, 48], [1; 3], None), shifts);
    let mut frames = 0.3 * scene.scan(&GRAINS) + noisiness * noise(scene.scan_shape(), 7);
    for ((view, _, column), value) in frames.indexed_iter_mut() {
        let aside = column as f64 + shifts[view][1] - 23.5;
        *value += 2.0 * (225.0 - aside * aside).max(0.0).sqrt() as f32;
    }
    let mut scan = Scan::from_samples("rod", frames).unwrap();
    scan.degrees = full_turn(&scene, &[]).unwrap().degrees;
    scan
}

#[test]
fn a_rod_is_aligned_along_its_length_by_its_faint_details() {
    let shifts = jitter(60, 2.5, 5);
    let options = PipelineOptions { center: Some(23.5), ..Default::default() };
    let found = find_shifts(&job(), rod(&shifts, 0.3), &options).unwrap();
    assert!(misfit(&found, &shifts) < 0.3, "{}", misfit(&found, &shifts));
}

/// Any shift would smooth the noise. The views of a tilt series are always tried.
#[test]
fn the_steady_views_of_a_noisy_scan_are_not_moved() {
    let mut scan = rod(&[[0.0; 2]; 60], 6.0);
    scan.is_tilt_series = true;
    let pipeline = PipelineOptions { tilt: Some(Tilt::Degrees(0.0)), ..Default::default() };
    let plan = make_plan(&job(), scan, &ReconOptions { pipeline, ..Default::default() }).unwrap();
    let made = plan.report().corrections;
    assert!(made.iter().all(|it| it.kind != CorrectionKind::Alignment), "{made:?}");
}

#[test]
fn found_shifts_are_saved_stored_and_resumed() {
    let folder = tempfile::tempdir().unwrap();
    let scene = shaken(&circle(31, [18, 32], [1; 3], None), &jitter(31, 1.5, 2));
    let (scan, path) = (full_turn(&scene, &GRAINS).unwrap(), folder.path().join("shifts.txt"));
    let mut options = ReconOptions { save_shifts: Some(path.clone()), ..Default::default() };
    let report =
        reconstruct(&job(), scan.clone(), &options, folder.path().join("slices/")).unwrap();
    assert!(report.corrections.iter().any(|made| made.kind == CorrectionKind::Alignment));

    let given = SourceOptions { shifts: Some(Vectors::File(path)), ..Default::default() };
    let moved = given.apply(scan.clone()).unwrap();
    let fixed = PipelineOptions { center: Some(report.center), ..Default::default() };
    assert_eq!(volume(&moved, &fixed), volume(&scan, &PipelineOptions::default()));

    std::fs::remove_file(folder.path().join("slices/slice_00007.tif")).unwrap();
    (options.resume, options.save_shifts) = (true, None);
    let resumed = reconstruct(&job(), scan.clone(), &options, folder.path().join("slices/"));
    assert_eq!(resumed.unwrap().written, 1);

    for (rows, cause) in [(vec![vec![0.0; 2]; 30], "30"), (vec![vec![0.0; 3]; 31], "dy and dx")] {
        let given = SourceOptions { shifts: Some(Vectors::List(rows)), ..Default::default() };
        assert!(refusal(given.apply(scan.clone())).contains(cause));
    }
}

#[test]
fn views_that_show_nothing_are_not_moved() {
    let (job, scan) = (job(), Scan::from_samples("noise", noise((40, 20, 32), 1)).unwrap());
    let options = PipelineOptions { center: Some(15.5), ..Default::default() };
    assert_eq!(find_shifts(&job, scan, &options).unwrap(), [[0.0; 2]; 40]);
    assert!(job.warnings().iter().any(|warning| warning.kind == WarningKind::AlignmentUnsure));
}

#[test]
fn a_tilt_of_whole_quarters_only_turns_the_frames() {
    let scene = circle(31, [18, 32], [1; 3], None);
    let upright = full_turn(&scene, &GRAINS).unwrap();
    let mut options = PipelineOptions { center: Some(15.5), ..Default::default() };
    let (expected, mut frames) = (volume(&upright, &options), scene.scan(&GRAINS));
    for degrees in [90.0, 180.0, -90.0] {
        // The lower end of the axis goes toward the last column.
        frames = frames.permuted_axes([0, 2, 1]).slice(s![.., ..;-1, ..]).to_owned();
        let mut scan = Scan::from_samples("scan", frames.clone()).unwrap();
        (scan.degrees, options.tilt) = (upright.degrees.clone(), Some(Tilt::Degrees(degrees)));
        assert_eq!(volume(&scan, &options), expected, "{degrees}");
    }
}

#[test]
fn a_cone_beam_tells_the_row_of_its_source() {
    let places = noise((60, 3), 5).mapv(f64::from);
    let blobs = places.outer_iter().map(|it| [13.0 * it[0], 13.0 * it[1], 24.0 * it[2], 1.3]);
    let (blobs, scene) = (Vec::from_iter(blobs), circle(120, [48, 56], [1; 3], Some(70.0)));
    for rows in [0.0, 9.0] {
        let scan = full_turn(&shaken(&scene, &[[rows, 0.0]; 120]), &blobs).unwrap();
        let options = ReconOptions { pipeline: beam(Some(70.0)), ..Default::default() };
        let report = make_plan(&job(), scan, &options).unwrap().report();
        assert!((report.center_row.unwrap() - (23.5 - rows)).abs() < 1.0, "{report:?}");
        assert_eq!(report.corrections.len(), usize::from(rows != 0.0), "{report:?}");
    }
}

/// Few views of few details leave much to chance, and so does a narrow overlap.
#[test]
fn a_sound_cone_beam_of_few_views_keeps_its_angles_its_sense_and_its_row() {
    for seed in 0..12 {
        let places = noise((5, 3), seed).mapv(f64::from);
        let grains = places.outer_iter().map(|it| [12.0 * it[0], 12.0 * it[1], 10.0 * it[2], 2.0]);
        let blobs = Vec::from_iter(grains.chain([[0.0, 1.0, 0.0, 8.0]]));
        let frames = circle(40, [32, 64], [1; 3], Some(90.0)).scan(&blobs);
        let first = if seed % 2 == 0 { 0 } else { 25 };
        let scan =
            Scan::from_samples("scan", frames.slice(s![.., .., first..]).to_owned()).unwrap();
        let pipeline = PipelineOptions { center: Some(31.5 - first as f64), ..beam(Some(90.0)) };
        let plan =
            make_plan(&job(), scan, &ReconOptions { pipeline, ..Default::default() }).unwrap();
        let made = plan.report().corrections;
        assert!(
            made.iter().all(|it| it.kind == CorrectionKind::HalfAcquisition),
            "{seed}: {made:?}"
        );
    }
}

/// A disc of one material, with an insert of another.
#[test]
fn hardening_is_found_only_where_there_is_some() {
    let geometry = Geometry::half_turn(96, 150);
    let linear = Array2::from_shape_fn((150, 96), |(view, column)| {
        let chord = |radius: f64, x: f64| {
            let miss = column as f64 - 47.5 - x * geometry.radians()[view].cos();
            2.0 * (radius * radius - miss * miss).max(0.0).sqrt()
        };
        0.02 * chord(38.0, 2.0) + 0.015 * chord(11.0, -14.0)
    });
    let options = PipelineOptions { center: Some(47.5), ..Default::default() };
    let scan_of = |values: Array2<f64>| {
        Scan::from_samples("disc", values.mapv(|it| it as f32).insert_axis(Axis(1))).unwrap()
    };
    assert_eq!(find_beam_hardening(&job(), scan_of(linear.clone()), &options).unwrap(), 0.0);

    // These give the linear ones as p + 0.4·p².
    let hard = scan_of(linear.mapv(|it| ((1.0 + 1.6 * it).sqrt() - 1.0) / 0.8));
    let found = find_beam_hardening(&job(), hard.clone(), &options).unwrap();
    assert!((found - 0.4).abs() < 0.05, "{found}");
    let given =
        PipelineOptions { beam_hardening: Some(Hardening::Coefficient(0.4)), ..options.clone() };
    assert!(distance(&volume(&hard, &given), &volume(&scan_of(linear), &options)) < 1e-5);
}
