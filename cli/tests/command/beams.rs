//! Cone beam and laminography, from `phantom` and `project` to `recon`.

use cubelens_tests::cases::beams::{BLOBS, setup};
use cubelens_tests::distance;
use serde_json::json;

use crate::Workspace;

const CONE: &str = "--source-to-axis 10 --source-to-detector 40 --pixel-size 200";

#[test]
fn a_projected_volume_comes_back_in_its_own_unit() {
    let folder = Workspace::new();
    let volume = setup([], None, 0.0).volume(&BLOBS, 48);
    folder.save("volume.npy", &volume);
    folder.run(&format!("project volume.npy --views 90 --center 22.4 {CONE} -o scan.npy"));
    let report = folder.run(&format!("recon scan.npy {CONE} --strict -o back.npy"));
    assert!(
        (report["center"].as_f64().unwrap() - 22.4).abs() < 0.1 && report["voxel_size"] == 50.0
    );
    assert!(distance(&folder.load::<f32>("back.npy"), &volume.into_dyn()) < 0.08);
    assert_eq!(folder.run(&format!("center scan.npy {CONE}"))["center"], report["center"]);
    let reversed = format!("recon scan.npy {CONE} --angles 0..-360 --strict");
    assert_eq!(
        folder.run(&format!("{reversed} -o turned.npy"))["corrections"][0]["kind"],
        "direction"
    );
    assert!(distance(&folder.load::<f32>("turned.npy"), &folder.load::<f32>("back.npy")) < 1e-4);
    let refusal = folder.refusal(&format!("{reversed} --no-auto"));
    assert!(refusal.contains("opposite sense"), "{refusal}");
}

#[test]
fn the_phantom_is_sound_in_either_geometry() {
    let folder = Workspace::new();
    for flags in [CONE, "--lamino-angle 30"] {
        folder.run(&format!("phantom --size 64 --rows 48 {flags} -o head.h5"));
        let report = folder
            .run(&format!("recon head.h5 {flags} --dtype u8 --bin 2 --overwrite -o head.zarr"));
        assert_eq!((&report["shape"], &report["warnings"]), (&json!([24, 32, 32]), &json!([])));
        assert!((report["center"].as_f64().unwrap() - 31.5).abs() < 0.2);
    }
    folder.run("recon head.h5 --center 31.5 --try lamino-angle=25,30,35 -o angles/");
    folder.run("center head.h5 --lamino-angle 30 --try 30..33 -o centres/");
    assert!(
        folder.path("angles/lamino-angle_35.tif").exists()
            && folder.path("centres/center_0032.00.tif").exists()
    );
}
