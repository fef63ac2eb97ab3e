//! Cone beam and laminography, through the pipeline.

use cubelens::io::{Field, Scan};
use cubelens::tomography::{
    BackProjection, BeamOptions, CenterOptions, Geometry, Method, Options, Pipeline,
    PipelineOptions, PixelSize, Tilt, find_center,
};
use cubelens::{Device, WarningKind};
use cubelens_tests::cases::beams::{BLOBS, back_project, setup, turn};
use cubelens_tests::environment::{cpu, devices};
use cubelens_tests::reference::beams::{Blob, Setup};
use cubelens_tests::{distance, noise};
use ndarray::{Array3, Axis, s};
use pollster::block_on;

use crate::refusal;

/// Interpolation's, and what a cone of this width misses.
const CONE_ERROR: f64 = 0.05;
const SOURCE: f64 = 80.0;

fn arc(degrees: i32) -> impl Iterator<Item = f64> {
    (0..degrees.abs()).step_by(3).map(move |step| 40.0 + f64::from(step * degrees.signum()))
}

/// With voxels of a centimetre, so that values stay per voxel.
fn options_of(setup: &Setup) -> PipelineOptions {
    let (mut beam, pixel) = match setup.distance {
        Some(voxels) => (
            BeamOptions {
                source_to_axis: Some(10.0 * voxels),
                source_to_detector: Some(30.0 * voxels),
                ..Default::default()
            },
            3e4,
        ),
        None => (BeamOptions { lamino_angle: Some(setup.degrees), ..Default::default() }, 1e4),
    };
    beam.center_row = Some(setup.center_row);
    PipelineOptions {
        beam,
        plan: Options { pixel_size: Some(PixelSize::Micrometres(pixel)), ..Default::default() },
        center: Some(setup.plane.center()),
        ..Default::default()
    }
}

fn scan_of(setup: &Setup, integrals: Array3<f32>) -> Scan {
    let mut scan = Scan::from_samples("blobs", integrals).unwrap();
    scan.degrees = Some(setup.plane.radians().iter().map(|angle| angle.to_degrees()).collect());
    scan
}

fn run(device: &Device, scan: Scan, options: PipelineOptions) -> Array3<f32> {
    Pipeline::new(device, scan, options).unwrap().volume().unwrap()
}

fn kinds(scan: Scan, options: PipelineOptions) -> Vec<WarningKind> {
    Pipeline::new(&cpu(), scan, options)
        .unwrap()
        .warnings()
        .iter()
        .map(|warning| warning.kind)
        .collect()
}

#[test]
fn full_turns_and_short_scans_give_the_blobs() {
    for degrees in [360, 220, -290] {
        let setup = setup(arc(degrees), Some(SOURCE), 0.0);
        let scan = scan_of(&setup, setup.scan(&BLOBS));
        let volume = run(&cpu(), scan.clone(), options_of(&setup));
        let error = distance(&volume, &setup.volume(&BLOBS, 48));
        assert!(
            error < if degrees == 360 { CONE_ERROR } else { 2.0 * CONE_ERROR },
            "{degrees}: {error}"
        );
        assert_eq!(kinds(scan, options_of(&setup)), []);
    }
    let short = setup(arc(200), Some(SOURCE), 0.0);
    assert_eq!(
        kinds(scan_of(&short, short.scan(&BLOBS)), options_of(&short)),
        [WarningKind::AngleGap]
    );
}

#[test]
fn a_shifted_detector_sees_twice_its_width() {
    for center in [6.2, 21.0] {
        let mut setup = setup([], Some(SOURCE), 0.0);
        setup.plane = Geometry::from_degrees(28, turn(120)).with_center(center);
        let volume = run(
            &cpu(),
            scan_of(&setup, setup.scan(&BLOBS)),
            PipelineOptions { half_acquisition: Some(true), ..options_of(&setup) },
        );
        let error = distance(&volume, &setup.volume(&BLOBS, 44));
        assert!(error < 2.0 * CONE_ERROR, "{center}: {error}");
    }
}

#[test]
fn flipped_frames_give_the_same_volume() {
    for (source, degrees) in [(Some(SOURCE), 0.0), (None, 30.0)] {
        let setup = setup(turn(20), source, degrees);
        let integrals = setup.scan(&BLOBS);
        let expected = run(&cpu(), scan_of(&setup, integrals.clone()), options_of(&setup));
        let mut flipped = scan_of(
            &setup,
            integrals.slice(s![.., ..;-1, ..;-1]).as_standard_layout().into_owned(),
        );
        (flipped.is_flipped_up_down, flipped.is_flipped_left_right) = (true, true);
        let mut options = PipelineOptions { center: Some(47.0 - 24.3), ..options_of(&setup) };
        options.beam.center_row = Some(35.0 - 16.8);
        let inside = s![.., 8..40, 8..40];
        assert!(
            distance(&run(&cpu(), flipped, options).slice(inside), &expected.slice(inside)) < 1e-4
        );
    }
}

#[test]
fn slabs_passes_and_rows_keep_the_bits() {
    for (source, degrees, removes_rings) in [(Some(50.0), 0.0, false), (None, -25.0, true)] {
        let setup = setup(turn(70), source, degrees);
        let light =
            (setup.scan(&BLOBS) * -0.1).exp() + 0.02 * noise(setup.geometry().scan_shape(), 1);
        let mut scan = scan_of(&setup, light);
        scan.flat = Some(Field::Constant(1.0));
        let options = PipelineOptions { remove_rings: Some(removes_rings), ..options_of(&setup) };
        for device in devices() {
            let whole = run(&device, scan.clone(), options.clone());
            assert!(
                distance(&whole, &run(&cpu(), scan.clone(), options.clone())) < 1e-2,
                "{device:?}"
            );
            let part = run(
                &device,
                scan.clone(),
                PipelineOptions { rows: Some(29..34), ..options.clone() },
            );
            assert_eq!(part, whole.slice(s![29..34, .., ..]), "{device:?}");
            // The volume alone has 330 kB, and the filtered views 650.
            let held = device.memory_used();
            let mut tight = Pipeline::new(
                &device,
                scan.clone(),
                PipelineOptions { memory: Some(600_000), ..options.clone() },
            )
            .unwrap();
            assert!(device.memory_used() - held < 600_000);
            assert_eq!(tight.volume().unwrap(), whole, "{device:?}");
        }
    }
}

#[test]
fn parts_of_a_plans_run_have_the_bits_of_the_whole() {
    let setup = setup(turn(20), Some(SOURCE), 0.0);
    let scan = setup.scan(&BLOBS);
    for device in devices() {
        let whole =
            block_on(back_project(&device, &setup.geometry(), Options::default(), scan.view()))
                .unwrap();
        let mut plan = BackProjection::new(&device, &setup.geometry(), Options::default()).unwrap();
        let mut slab = device.upload(noise((7, 48, 48), 1).view()).unwrap();
        for (part, views) in scan.axis_chunks_iter(Axis(0), 13).enumerate() {
            plan.run_part(&device.upload(views).unwrap(), 13 * part, &mut slab, 28).unwrap();
        }
        assert_eq!(slab.download().unwrap(), whole.slice(s![28..35, .., ..]));
        let views = device.upload(scan.view()).unwrap();
        assert!(refusal(plan.run_part(&views, 0, &mut slab, 30)).contains("30..37"));
    }
}

fn search(setup: &Setup, integrals: Array3<f32>) -> cubelens::tomography::Center {
    let PipelineOptions { beam, plan, .. } = options_of(setup);
    let mut options = CenterOptions::default();
    (options.beam, options.pixel_size) = (beam, plan.pixel_size);
    find_center(&scan_of(setup, integrals), options).unwrap()
}

#[test]
fn the_centre_and_the_sense_come_from_conjugate_rays() {
    for (degrees, center) in [(360, 20.6), (240, 26.1), (-250, 22.9)] {
        let mut setup = setup(arc(degrees), Some(SOURCE), 0.0);
        setup.plane = setup.plane.with_center(center);
        let integrals = setup.scan(&BLOBS) + 0.1 * noise(setup.geometry().scan_shape(), 1);
        let found = search(&setup, integrals.clone());
        assert!(found.is_sure && (found.column - center).abs() < 0.15, "{degrees}: {found:?}");

        let mut reversed = scan_of(&setup, integrals);
        reversed.degrees.iter_mut().flatten().for_each(|angle| *angle = -*angle);
        let mut options = options_of(&setup);
        options.center = None;
        assert_eq!(kinds(reversed.clone(), options.clone()), []);
        options.auto = false;
        assert_eq!(kinds(reversed, options), [WarningKind::Direction], "{degrees}");
    }
    let setup = setup(arc(360), Some(SOURCE), 0.0);
    assert!(!search(&setup, noise(setup.geometry().scan_shape(), 2)).is_sure);
}

#[test]
fn laminographys_centre_is_right_or_unsure() {
    let setup = setup(turn(120), None, 30.0);
    let found = search(&setup, setup.scan(&BLOBS));
    assert!(found.is_sure && (found.column - 24.3).abs() < 0.2, "{found:?}");
    // A plate that is far wider than the detector.
    for seed in 0..6 {
        let places = noise((40, 2), seed).mapv(f64::from);
        let plate =
            Vec::from_iter(places.outer_iter().map(|at| [60.0 * at[0], 60.0 * at[1], 16.8, 2.0]));
        let found = search(&setup, setup.scan(&plate));
        assert!(!found.is_sure || (found.column - 24.3).abs() < 1.0, "{seed}: {found:?}");
    }
}

#[test]
fn a_tilted_detector_is_found_and_turned_back() {
    let setup = Setup { rows: 64, center_row: 31.5, ..setup(turn(120), Some(120.0), 0.0) };
    let blobs = Vec::from_iter((0..14).map(|step| -> Blob {
        let (sine, cosine) = (2.4 * f64::from(step)).sin_cos();
        [8.0 * cosine, 8.0 * sine, 5.0 + 4.0 * f64::from(step), 2.5]
    }));
    let device = cpu();
    let leaning =
        cubelens::tomography::correct::TiltCorrection::new(&device, (64, 48), 24.3, -3.0).unwrap();
    let tilted = leaning
        .run(&device.upload(setup.scan(&blobs).view()).unwrap())
        .unwrap()
        .download()
        .unwrap();
    let mut options = options_of(&setup);
    (options.center, options.tilt) = (None, Some(Tilt::Auto));
    let mut pipeline = Pipeline::new(&device, scan_of(&setup, tilted), options).unwrap();
    assert!(
        (pipeline.plan().report().tilt.unwrap() - 3.0).abs() < 0.2
            && (pipeline.center() - 24.3).abs() < 0.15
    );
    let upright = run(&device, scan_of(&setup, setup.scan(&blobs)), options_of(&setup));
    assert!(distance(&pipeline.volume().unwrap(), &upright) < CONE_ERROR);
}

#[test]
fn what_cannot_be_is_refused_by_name() {
    let setup = setup(arc(240), Some(SOURCE), 0.0);
    type Change = fn(&mut PipelineOptions);
    let changes: [(Change, &str); 9] = [
        (|options| options.beam.source_to_detector = Some(799.0), "nearer than the axis"),
        (|options| options.beam.source_to_axis = None, "source-to-axis: a cone beam needs"),
        (
            |options| options.plan.pixel_size = Some(PixelSize::Micrometres(9e4)),
            "inside the volume",
        ),
        (|options| options.grid.volume = Some([9, 0, 9]), "volume"),
        (
            |options| {
                options.beam = BeamOptions { lamino_angle: Some(-90.0), ..Default::default() }
            },
            "lamino-angle",
        ),
        (|options| options.beam.center_row = Some(f64::NAN), "center-row"),
        (|options| options.plan.method = Method::Sinc, "method"),
        (|options| options.half_acquisition = Some(true), "full turn"),
        (|options| options.tilt = Some(Tilt::Degrees(181.0)), "tilt"),
    ];
    for (change, cause) in changes {
        let mut options = options_of(&setup);
        change(&mut options);
        let message = refusal(Pipeline::new(&cpu(), scan_of(&setup, setup.scan(&[])), options));
        assert!(message.contains(cause), "{message}");
    }
}
