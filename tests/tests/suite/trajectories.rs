//! Any trajectory: the projector pair, and the iterative methods in three dimensions.

use cubelens::io::Scan;
use cubelens::tomography::{
    Geometry, Method, Pipeline, PipelineOptions, PixelSize, Projector, SourceOptions, Vectors,
};
use cubelens_tests::cases::trajectories::{check_pair, geometry_of, scan_of};
use cubelens_tests::environment::{cpu, devices};
use cubelens_tests::reference::trajectories::{Blob, Scene, circle};
use cubelens_tests::{distance, noise};
use ndarray::{Array2, Array3, ShapeBuilder, s};
use proptest::prelude::*;

use crate::{refusal, seeded, some_devices};

const BLOBS: [Blob; 3] = [[3.0, -2.0, 1.0, 2.5], [-3.5, 3.0, -2.0, 2.2], [0.0, 4.0, 3.0, 2.0]];

fn scene(views: usize) -> Scene {
    circle(views, [28, 30], [22, 24, 26], Some(70.0))
}

fn volume(scan: &Scan, options: &PipelineOptions) -> Array3<f32> {
    Pipeline::new(&cpu(), scan.clone(), options.clone()).unwrap().volume().unwrap()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_pair_is_matched_for_any_poses(
        detector in [1..20usize, 6..40usize],
        shape in [1..14usize, 4..14usize, 4..14usize],
        source in proptest::option::of(16.0..300.0),
        radians in prop_oneof![Just(0.0), 0.0..3.0],
        seed: u64,
        devices in some_devices(32),
    ) {
        let scene = circle(5, detector, shape, source).askew(radians, seed);
        for device in devices {
            let outcome = pollster::block_on(check_pair(&device, &scene, seed));
            prop_assert!(outcome.is_ok(), "{device:?}: {outcome:?}");
        }
    }

    #[test]
    fn any_rays_integrate_the_blobs(source in proptest::option::of(30.0..1e6), radians in 0.0..3.0, seed: u64) {
        let scene = circle(3, [28, 30], [22, 24, 26], source).askew(radians, seed);
        let voxels = cpu().upload(scene.voxels(&BLOBS).view())?;
        let scan = Projector::new(voxels.device(), &geometry_of(&scene))?.forward(&voxels)?.download()?;
        prop_assert!(distance(&scan, &scene.scan(&BLOBS)) < 0.03);
    }
}

#[test]
fn a_helix_rises_toward_higher_slices_about_the_volumes_middle() {
    let circle = Geometry::from_degrees(8, [90.0, 270.0]).with_center(4.5).cone(5, 20.0);
    let vectors = circle.with_pitch(12.0).with_grid([4; 3], 2.0).vectors();
    let expected = [10.0, 0.0, -1.5, 0.0, 0.5, -1.5, 0.0, -0.5, 0.0, 0.0, 0.0, 0.5];
    assert!(
        vectors[0].iter().zip(expected).all(|(own, it)| (own - it).abs() < 1e-12),
        "{vectors:?}"
    );
}

#[test]
fn each_method_finds_the_blobs_from_views_that_are_askew() {
    for scene in [scene(30).askew(0.1, 1), scene(30).askew(1.5, 2)] {
        let (scan, mut options) = scan_of(&scene, scene.scan(&BLOBS)).unwrap();
        for (method, iterations, limit) in [(Method::Cgls, 20, 0.08), (Method::Sirt, 60, 0.15)] {
            (options.plan.method, options.plan.iterations) = (method, Some(iterations));
            let error = distance(&volume(&scan, &options), &scene.voxels(&BLOBS));
            assert!(error < limit, "{method:?}: {error}");
        }
    }
}

#[test]
fn a_chosen_weight_removes_noise_and_repeats_its_volume() {
    let scene = scene(15);
    let integrals = scene.scan(&BLOBS) + noise(scene.scan_shape(), 1) * 0.5;
    let (scan, mut options) = scan_of(&scene, integrals).unwrap();
    (options.plan.method, options.plan.iterations) = (Method::Tv, Some(20));
    let mut pipeline = Pipeline::new(&cpu(), scan.clone(), options.clone()).unwrap();
    let chosen = pipeline.volume().unwrap();
    options.plan.weight = pipeline.plan().report().weight;
    assert_eq!(volume(&scan, &options), chosen);
    options.plan.weight = Some(0.0);
    let [with, without] =
        [chosen, volume(&scan, &options)].map(|it| distance(&it, &scene.voxels(&BLOBS)));
    assert!(with < 0.15 && with < 0.7 * without, "{with} {without}");
}

/// A rod leaves the volume at both ends, so the rays cross it outside the grid too.
#[test]
fn the_ends_are_clean_and_slabs_leave_no_seams() {
    let scene = circle(24, [60, 24], [56, 20, 20], Some(60.0));
    let rod = Vec::from_iter((-20..=20).map(|step| [2.0, -1.0, 2.5 * f64::from(step), 2.5]));
    let (scan, mut options) = scan_of(&scene, scene.scan(&rod)).unwrap();
    (options.plan.method, options.plan.weight) = (Method::Tv, Some(0.005));
    let (whole, truth) = (volume(&scan, &options), scene.voxels(&rod));
    assert!(distance(&whole.slice(s![..;55, .., ..]), &truth.slice(s![..;55, .., ..])) < 0.08);

    let device = cpu();
    let bounded = PipelineOptions { memory: Some(2_000_000), ..options.clone() };
    let in_slabs = Pipeline::new(&device, scan.clone(), bounded).unwrap().volume().unwrap();
    assert!(in_slabs != whole && distance(&in_slabs, &whole) < 0.02);
    options.rows = Some(40..43);
    assert!(distance(&volume(&scan, &options), &whole.slice(s![40..43, .., ..])) < 0.02);
}

#[test]
fn flags_flips_bins_and_columns_describe_the_same_rays() {
    let scene = circle(24, [28, 30], [11, 12, 12], Some(70.0));
    let (scan, mut options) = scan_of(&scene, scene.scan(&BLOBS)).unwrap();
    (options.grid.voxel_size, options.plan.method, options.plan.iterations) =
        (Some(2e4), Method::Cgls, Some(6));
    let expected = volume(&scan, &options);

    let mut flipped = Scan::from_samples("scan", scene.scan(&BLOBS)).unwrap();
    (flipped.poses, flipped.is_flipped_up_down) = (scan.poses.clone(), true);
    assert!(distance(&volume(&flipped, &options), &expected) < 1e-3);
    let mut narrow = scan.clone();
    narrow.choose_columns(1..30).unwrap();
    assert!(
        distance(&volume(&narrow, &PipelineOptions { bin: 2, ..options.clone() }), &expected)
            < 0.15
    );

    let mut plain = scan;
    (plain.poses, plain.degrees) =
        (None, Some((0..24).map(|view| 15.0 * f64::from(view)).collect()));
    (options.beam.source_to_axis, options.beam.source_to_detector) = (Some(700.0), Some(1400.0));
    (options.plan.pixel_size, options.center) = (Some(PixelSize::Micrometres(2e4)), Some(14.5));
    assert!(distance(&volume(&plain, &options), &expected) < 1e-3);
}

#[test]
fn vectors_are_read_as_people_save_them() {
    let folder = tempfile::tempdir().unwrap();
    let vectors = scene(5).askew(0.3, 1).vectors;
    let table = |between: &str| {
        Vec::from_iter(vectors.iter().map(|it| it.map(|part| format!("{part:?}")).join(between)))
            .join("\r\n")
    };
    let texts =
        [format!("srcX,srcY\n{}\n\n", table(",")), table("\t"), table(";").replace('.', ",")];
    let by_columns = Array2::from_shape_fn((5, 12).f(), |(view, part)| vectors[view][part]);
    ndarray_npy::write_npy(folder.path().join("3.npy"), &by_columns).unwrap();
    for (name, text) in ["0.csv", "1.txt", "2.geom"].iter().zip(texts) {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    for file in folder.path().read_dir().unwrap() {
        let mut options = SourceOptions::default();
        options.vectors.cone_vectors = Some(Vectors::File(file.unwrap().path()));
        let scan =
            options.apply(Scan::from_samples("scan", Array3::<f32>::zeros((5, 2, 3))).unwrap());
        assert_eq!(scan.unwrap().poses.unwrap().vectors, vectors, "{options:?}");
    }
}

#[test]
fn a_view_that_cannot_be_is_named() {
    type Change = fn(&mut [f64; 12]);
    let changes: [(Change, &str); 5] = [
        (|view| view[4] = f64::NAN, "not finite"),
        (|view| view.copy_within(6..9, 9), "no area"),
        (|view| view[..3].iter_mut().for_each(|part| *part /= 10.0), "inside the volume"),
        (|view| (0..3).for_each(|axis| view[3 + axis] = 2.0 * view[axis]), "behind its source"),
        (|view| (0..3).for_each(|axis| view[axis] = 50.0 * view[6 + axis]), "plane"),
    ];
    for (change, cause) in changes {
        let mut scene = scene(9);
        change(&mut scene.vectors[7]);
        let (scan, options) = scan_of(&scene, Array3::zeros(scene.scan_shape())).unwrap();
        for message in [
            refusal(Projector::new(&cpu(), &geometry_of(&scene))),
            refusal(Pipeline::new(&cpu(), scan, options)),
        ] {
            assert!(message.contains("view 7") && message.contains(cause), "{message}");
        }
    }
    let huge = Scene { volume: [70_000, 24, 24], ..scene(9) };
    let (scan, options) = scan_of(&huge, Array3::zeros(huge.scan_shape())).unwrap();
    assert!(refusal(Pipeline::new(&cpu(), scan, options)).contains("65536"));
}

/// A rod is the same at all heights, so the formula is exact for it, at any pitch and in either sense.
#[test]
fn a_helix_gives_a_rod_without_shading() {
    let rod = Vec::from_iter((-30..=30).map(|step| [4.0, -2.0, 4.0 * f64::from(step), 4.0]));
    for (turns, pitch, sign) in [(3, 14.0, 1.0), (3, -18.0, -1.0), (7, 5.0, 1.0)] {
        let mut scene = circle(48, [16, 44], [6, 24, 24], Some(60.0)).helix(turns, pitch);
        scene.vectors.iter_mut().for_each(|view| (6..9).for_each(|part| view[part] *= sign));
        let (scan, options) = scan_of(&scene, scene.scan(&rod)).unwrap();
        let error = distance(&volume(&scan, &options), &scene.voxels(&rod));
        assert!(error < 0.015, "{pitch}: {error}");
    }
}

#[test]
fn a_back_projected_slice_has_the_same_bits_in_any_slab() {
    let helix = circle(24, [10, 30], [22, 24, 26], Some(70.0)).helix(4, 8.0);
    for scene in [scene(40).askew(0.03, 1), helix] {
        let (scan, options) = scan_of(&scene, noise(scene.scan_shape(), 1)).unwrap();
        for device in devices() {
            let run =
                |options| Pipeline::new(&device, scan.clone(), options).unwrap().volume().unwrap();
            let whole = run(options.clone());
            for rows in [0..1, 5..14, 21..22] {
                let part = run(PipelineOptions {
                    rows: Some(rows.clone()),
                    memory: Some(400_000),
                    ..options.clone()
                });
                assert!(part == whole.slice(s![rows, .., ..]), "{device:?}");
            }
        }
    }
}
