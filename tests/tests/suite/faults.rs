//! Faulty scans with `auto` off: each fault is a warning, until an option corrects it.

use cubelens::io::{Field, Scan};
use cubelens::tomography::{
    CenterOptions, FlatMethod, Geometry, Method, Options, Phantom, Pipeline, PipelineOptions,
    ReconOptions, Tilt, find_center, reconstruct,
};
use cubelens::{Job, JobOptions, WarningKind};
use cubelens_tests::cases::faults::{check_references, check_tilt, check_zinger};
use cubelens_tests::cases::tomography;
use cubelens_tests::environment::{cpu, devices};
use cubelens_tests::{distance, noise};
use ndarray::{Array1, Array3, Axis, s};
use pollster::block_on;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::seeded;

pub const CENTER: f64 = 66.25;
pub const BEAM: f32 = 20_000.0;
pub const DARK: f32 = 400.0;

/// The counts of two heads beside the axis, which has this tilt.
pub fn counts(turn: f64, rows: usize, tilt: f64) -> Array3<f32> {
    let mut light = Array3::zeros((150, rows, 128));
    for ((angle, row), _) in ndarray::Array2::<u8>::zeros((150, rows)).indexed_iter() {
        let radians = (turn * angle as f64 / 150.0).to_radians();
        let axis = CENTER + (row as f64 - (rows as f64 - 1.0) / 2.0) * tilt.to_radians().tan();
        let head = |radius: f64, away: f64, bearing: f64| {
            let view = Geometry::from_radians(128, [radians])
                .with_center(axis + away * (radians - bearing).cos());
            Phantom::shepp_logan(radius).sinogram(&view)
        };
        let integrals = head(35.0, 10.0, 0.5) + head(12.0, 32.0, 2.5);
        light
            .slice_mut(s![angle, row, ..])
            .assign(&integrals.row(0).mapv(|integral| (-0.06 * integral).exp()));
    }
    light * BEAM + DARK + noise((150, rows, 128), 1) * 50.0
}

fn frames(level: f32, count: usize, rows: usize) -> Array3<f32> {
    noise((count, rows, 128), level as u64) * 10.0 + level
}

pub fn scan_of(counts: &Array3<f32>) -> Scan {
    let rows = counts.dim().1;
    let mut scan = Scan::from_samples("scan", counts.mapv(|count| count as u16)).unwrap();
    scan.flat = Some(Field::from_samples("flats", frames(BEAM + DARK, 4, rows)).unwrap());
    scan.dark = Some(Field::from_samples("darks", frames(DARK, 3, rows)).unwrap());
    scan
}

/// The volume, and the kinds of its warnings.
fn recon(scan: Scan, change: impl FnOnce(&mut PipelineOptions)) -> (Array3<f32>, Vec<WarningKind>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("volume.npy");
    let mut options = ReconOptions::default();
    options.pipeline.center = Some(CENTER);
    options.pipeline.auto = false;
    change(&mut options.pipeline);
    let job = Job::new(JobOptions::default()).with_device(&cpu());
    reconstruct(&job, scan, &options, &path).unwrap();
    (
        ndarray_npy::read_npy(path).unwrap(),
        job.warnings().iter().map(|warning| warning.kind).collect(),
    )
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_step_equals_its_definition(
        shape in (prop_oneof![Just(1), 3..9usize], 10..40usize),
        place: (Index, Index),
        count in 1..12usize,
        (center, degrees) in (15.0..35.0, -8.0..8.0),
        seed: u64,
    ) {
        // Near the ends of a lone row, a speck is mirrored among its own neighbours.
        let column = if shape.0 == 1 { 3 + place.1.index(shape.1 - 6) } else { place.1.index(shape.1) };
        for device in devices() {
            let outcome = block_on(check_zinger(&device, shape, (place.0.index(shape.0), column), seed))
                .and(block_on(check_references(&device, count, seed)))
                .and(block_on(check_tilt(&device, center, degrees)));
            prop_assert!(outcome.is_ok(), "{device:?}: {outcome:?}");
        }
    }
}

#[test]
fn a_sound_scan_gives_no_warning_and_a_missing_dark_does() {
    let mut scan = scan_of(&counts(180.0, 6, 0.0));
    assert_eq!(recon(scan.clone(), |options| options.center = None).1, []);
    scan.dark = None;
    assert_eq!(recon(scan, |_| ()).1, [WarningKind::NoDark]);
}

/// The head reaches into the strips at the sides, and noise has the air just above the flat.
#[test]
fn a_sample_that_nearly_fills_the_detector_is_no_change_of_dose() {
    let integrals = Phantom::shepp_logan(256.0).sinogram(&Geometry::half_turn(512, 150));
    let mut scan =
        Scan::from_samples("scan", integrals.mapv(|integral| 1.001 * (-integral / 64.0).exp()))
            .unwrap();
    scan.flat = Some(Field::Constant(1.0));
    let job = Job::new(JobOptions::default());
    cubelens::tomography::examine_center(&job, &scan, &CenterOptions::default()).unwrap();
    assert_eq!(job.warnings(), []);
}

#[test]
fn frames_without_beam_are_left_out() {
    let mut counts = counts(180.0, 2, 0.0);
    let kept = Vec::from_iter((1..150).filter(|&angle| angle != 70));
    let mut rest = scan_of(&counts.select(Axis(0), &kept));
    rest.degrees = Some(kept.iter().map(|&angle| 1.2 * angle as f64).collect());
    counts.slice_mut(s![..71;70, .., ..]).fill(DARK);
    let mut scan = scan_of(&counts);
    let flats = ndarray::concatenate![Axis(0), frames(DARK, 1, 2), frames(BEAM + DARK, 4, 2)];
    scan.flat = Some(Field::from_samples("flats", flats).unwrap());
    let (volume, said) = recon(scan, |_| ());
    assert_eq!(said, [WarningKind::OddReferences, WarningKind::BlankFrames]);
    assert!(distance(&volume, &recon(rest, |_| ()).0) < 1e-5);
}

#[test]
fn a_fading_beam_warns_unless_it_is_corrected() {
    let share = Array1::linspace(1.0, 0.8, 150).into_shape_with_order((150, 1, 1)).unwrap();
    let mut scan = scan_of(&((counts(180.0, 2, 0.0) - DARK) * share + DARK));
    assert_eq!(recon(scan.clone(), |_| ()).1, [WarningKind::Dose]);
    assert_eq!(recon(scan.clone(), |options| options.normalize_dose = Some(true)).1, []);
    let flats =
        ndarray::concatenate![Axis(0), frames(BEAM + DARK, 2, 2), frames(0.8 * BEAM + DARK, 3, 2)];
    scan.flat = Some(Field::from_samples("flats", flats).unwrap());
    scan.flats_around = Some([2, 3]);
    assert_eq!(recon(scan, |options| options.flat_method = FlatMethod::Interpolate).1, []);
}

#[test]
fn one_saturated_sample_warns_unless_it_is_a_zinger() {
    let mut counts = counts(180.0, 12, 0.0);
    counts[(9, 0, 50)] = 65_535.0;
    assert_eq!(recon(scan_of(&counts), |_| ()).1, [WarningKind::BadPixels]);
    assert_eq!(recon(scan_of(&counts), |options| options.remove_zingers = Some(true)).1, []);
}

#[test]
fn a_full_turn_without_angles_warns() {
    let scan = scan_of(&counts(360.0, 1, 0.0));
    let found = find_center(&scan, CenterOptions { auto: false, ..Default::default() }).unwrap();
    assert!(!found.is_sure && (found.column - CENTER).abs() < 0.2, "{found:?}");
    assert_eq!(recon(scan, |_| ()).1, [WarningKind::AnglesAssumed]);
}

#[test]
fn neither_slits_nor_a_tipped_beam_move_the_centre() {
    let slits = Array1::from_shape_fn(128, |x| if (5..117).contains(&x) { 1.0 } else { 0.01 });
    for profile in [slits, Array1::linspace(0.97, 1.03, 128)] {
        let found = find_center(
            &scan_of(&((counts(180.0, 2, 0.0) - DARK) * profile + DARK)),
            CenterOptions::default(),
        )
        .unwrap();
        assert!(found.is_sure && (found.column - CENTER).abs() < 0.5, "{found:?}");
    }
}

#[test]
fn a_tilt_is_found_and_warns_unless_it_is_corrected() {
    let scan = scan_of(&counts(180.0, 64, 2.0));
    let found = find_center(&scan, CenterOptions::default()).unwrap();
    assert!(
        found.is_sure
            && (found.column - CENTER).abs() < 0.3
            && (found.tilt.unwrap() - 2.0).abs() < 0.1,
        "{found:?}"
    );
    let top = |tilt| {
        recon(scan.clone(), |options| {
            options.rows = Some(4..5);
            options.tilt = tilt;
        })
    };
    let upright = recon(scan_of(&counts(180.0, 1, 0.0)), |_| ()).0;
    let [(skewed, said), (turned, none)] = [None, Some(Tilt::Auto)].map(top);
    assert!(said == [WarningKind::Tilt] && none.is_empty());
    assert!(distance(&turned, &upright) < distance(&skewed, &upright) / 3.0);
}

#[test]
fn a_slice_has_the_same_bits_in_any_part_of_a_corrected_scan() {
    let mut counts = counts(180.0, 24, 1.0);
    counts.iter_mut().step_by(997).for_each(|count| *count += 20_000.0);
    let mut options = PipelineOptions { center: Some(CENTER), bin: 2, ..Default::default() };
    options.remove_zingers = Some(true);
    options.normalize_dose = Some(true);
    options.flat_method = FlatMethod::Median;
    options.tilt = Some(Tilt::Degrees(1.0));
    for device in devices() {
        let volume =
            |options| Pipeline::new(&device, scan_of(&counts), options).unwrap().volume().unwrap();
        assert!(
            volume(PipelineOptions { rows: Some(12..16), ..options.clone() })
                == volume(options.clone()).slice(s![6..8, .., ..]),
            "{device:?}"
        );
    }
}

#[test]
fn flipped_frames_give_the_upright_volume() {
    let counts = counts(180.0, 4, 0.0);
    let with_level_flat = |counts: &Array3<f32>| {
        let mut scan = Scan::from_samples("scan", counts.clone()).unwrap();
        scan.flat = Some(Field::Constant(BEAM));
        scan
    };
    let expected = recon(with_level_flat(&counts), |_| ()).0;
    let mut flipped =
        with_level_flat(&counts.slice(s![.., ..;-1, ..;-1]).as_standard_layout().into_owned());
    flipped.is_flipped_up_down = true;
    flipped.is_flipped_left_right = true;
    let volume = recon(flipped, |options| {
        *options =
            PipelineOptions { center: Some(127.0 - CENTER), rows: Some(0..1), ..options.clone() }
    })
    .0;
    assert!(distance(&volume, &expected.slice(s![3.., .., ..])) < 1e-3);
}

/// Reconstruction is linear, so two parts of a half turn must add up to the whole.
#[test]
fn a_missing_wedge_stays_empty() {
    let slice = |angles: std::ops::Range<u16>, method| {
        let geometry = Geometry::from_degrees(64, angles.map(|step| 0.5 * f64::from(step)));
        let scan = Phantom::shepp_logan(28.0).sinogram(&geometry).insert_axis(Axis(1));
        block_on(tomography::reconstruct(
            &cpu(),
            &geometry,
            Options { method, ..Default::default() },
            scan.view(),
        ))
        .unwrap()
    };
    for method in [Method::Gridding, Method::Sinc] {
        let error =
            distance(&(slice(0..240, method) + slice(240..360, method)), &slice(0..360, method));
        assert!(error < 1e-4, "{method:?}: {error}");
    }
}
