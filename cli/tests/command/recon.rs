//! `phantom` and `recon`.

use cubelens::tomography::{Geometry, Phantom};
use cubelens_tests::distance;
use cubelens_tests::environment::{backends, data};
use ndarray::{Array1, Array2, Axis, s};

use crate::Workspace;

#[test]
fn a_phantom_gives_the_same_volume_from_every_format() {
    let folder = Workspace::new();
    let truth = Phantom::shepp_logan(48.0).slice(96).into_dyn();
    let mut volumes = Vec::new();
    for name in ["scan.npy", "scan.tif", "scan.h5"] {
        let made = folder.run(&format!("phantom -o {name} --size 96 --rows 3"));
        let report = folder.run(&format!("recon {name} --center 47.5 -o volume.npy"));
        assert_eq!(report["shape"], serde_json::json!([3, 96, 96]));
        volumes
            .push(folder.load::<f32>("volume.npy") / made["attenuation"].as_f64().unwrap() as f32);
    }
    assert!(distance(&volumes[0].index_axis(Axis(0), 2), &truth) < 0.25);
    assert!(volumes[1] == volumes[0] && distance(&volumes[2], &volumes[0]) < 1e-3);
}

#[test]
fn angles_and_fields_can_be_given_in_several_ways() {
    let folder = Workspace::new();
    let degrees = Array1::linspace(-90.0, 270.0, 121);
    let geometry = Geometry::from_degrees(48, degrees.to_vec()).with_center(22.0);
    let integrals = Phantom::shepp_logan(20.0).sinogram(&geometry) * 0.1;
    folder.save("integrals.npy", &integrals);
    folder.save("counts.npy", &integrals.mapv(|value| 900.0 * (-value).exp() - 5.0));
    folder.save("flats.npy", &Array2::from_shape_fn((2, 48), |(frame, _)| [890u16, 900][frame]));
    folder.save("degrees.npy", &degrees);
    folder.save("radians.npy", &degrees.mapv(f64::to_radians));

    folder.run("recon integrals.npy --center 22 --angles degrees.npy -o expected.npy");
    for flags in [
        "integrals.npy --angles -90..=270",
        "integrals.npy --angles radians.npy --radians",
        "integrals.npy --angles radians.npy",
        "counts.npy --angles degrees.npy --flat 895 --dark -5",
        "counts.npy --angles degrees.npy --flat flats.npy --dark -5",
    ] {
        folder.run(&format!("recon {flags} --center 22 -o actual.npy"));
        let error =
            distance(&folder.load::<f32>("actual.npy"), &folder.load::<f32>("expected.npy"));
        assert!(error < 1e-5, "{flags}: {error}");
    }
    let (_, warnings) =
        folder.run_verbosely("recon integrals.npy --angles radians.npy --no-auto -o actual.npy");
    assert!(warnings.contains("--radians") && warnings.contains("--center"), "{warnings}");
}

#[test]
fn bad_requests_name_their_cause() {
    let folder = Workspace::new();
    folder.run("phantom -o scan.npy --size 64 --angles 90");
    folder.save("angles.npy", &Array1::<f64>::zeros(77));
    folder.save("empty.npy", &Array2::<f32>::zeros((0, 64)));
    folder.save("wide.npy", &Array2::<u8>::zeros((2, 70_000)));
    for (line, words) in [
        ("recon absent.h5", &["absent.h5"][..]),
        ("recon empty.npy", &["empty.npy"]),
        ("recon wide.npy", &["70000", "65536"]),
        ("recon scan.npy --angles angles.npy", &["77", "90"]),
        ("recon scan.npy --center -900", &["--center", "-900"]),
        ("recon scan.npy --roi 60,60,10,10", &["--roi", "60,60,10,10"]),
        ("recon scan.npy --rows 1..2", &["--rows", "0..1"]),
        ("recon scan.npy --flat 0", &["--flat", "not above"]),
        ("recon scan.npy --angles 0-180", &["--angles", "0..180"]),
        ("recon scan.npy --radians", &["--radians"]),
        ("phantom --size 100000", &["100000"]),
    ] {
        let message = folder.refusal(line);
        assert!(words.iter().all(|word| message.contains(word)), "{line}: {message}");
    }
}

#[test]
fn the_picture_of_the_tooth_has_bright_enamel_in_dark_air() {
    let Some(path) = data("scans/tooth.h5") else { return };
    let folder = Workspace::new();
    std::fs::copy(path, folder.path("tooth.h5")).unwrap();
    for backend in backends() {
        folder.run(&format!("recon tooth.h5 --center 295 -o tooth.png --backend {backend}"));
        let grey = image::open(folder.path("tooth.png")).unwrap().into_luma8().into_raw();
        let grey = Array2::from_shape_vec((640, 640), grey).unwrap().mapv(f64::from);
        let tooth = grey.slice(s![240..400, 260..400]);
        let air = grey.slice(s![60..120, 260..400]);
        assert!(tooth.mean().unwrap() > air.mean().unwrap() + 60.0, "{backend}");
    }
}

#[test]
fn likely_slips_are_caught() {
    let folder = Workspace::new();
    folder.save("counts.npy", &Array2::from_elem((30, 16), 900u16));
    folder.save("no-beam.npy", &Array1::<f32>::zeros(16));
    assert!(folder.run_verbosely("recon counts.npy -o out.npy").1.contains("--flat"));
    assert!(
        folder
            .run_verbosely("recon counts.npy --flat no-beam.npy -o out.npy")
            .1
            .contains("check the flat")
    );
    assert_eq!(folder.start("recon counts.npy -o ./counts.npy").status.code(), Some(1));
    assert_eq!(folder.load::<u16>("counts.npy").shape(), [30, 16]);
}

#[test]
fn a_scans_own_angles_can_be_declared_radians() {
    let folder = Workspace::new();
    let geometry = Geometry::half_turn(32, 50);
    let counts = Phantom::shepp_logan(15.0)
        .sinogram(&geometry)
        .mapv(|value| (6e4 * (-0.1 * value).exp()) as u16);
    let (flat, dark) = (Array2::from_elem((1, 32), 60_000), Array2::zeros((1, 32)));
    let frame = |angle: usize| counts.slice(s![angle..=angle, ..]).to_owned();
    cubelens_io::write_dxchange(
        folder.path("scan.h5"),
        geometry.radians(),
        "",
        flat.view(),
        dark.view(),
        frame,
    )
    .unwrap();
    folder.run("recon scan.h5 --radians -o declared.npy");
    folder.run("recon scan.h5 --angles 0..180 -o expected.npy");
    assert!(
        distance(&folder.load::<f32>("declared.npy"), &folder.load::<f32>("expected.npy")) < 1e-6
    );
}
