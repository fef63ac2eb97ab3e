//! Cone beam and laminography, from `phantom` and `project` to `recon`.

use cubelens_tests::cases::beams::{BLOBS, setup};
use cubelens_tests::distance;
use cubelens_tests::reference::trajectories::circle;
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

#[test]
fn a_helix_and_its_vectors_give_a_volume_back_in_any_output() {
    let folder = Workspace::new();
    let scene = circle(30, [16, 36], [20, 22, 24], Some(200.0)).helix(3, 12.0);
    let volume = scene.voxels(&[[3.0, -2.0, 4.0, 3.0]]).into_dyn();
    folder.save("volume.npy", &volume);
    folder.save("views.npy", &(ndarray::Array2::from(scene.vectors) * 0.05));
    let helix = format!("{CONE} --pitch 0.6 --angles 0..1080 --center 17.5");
    folder.run(&format!("project volume.npy {helix} --views 90 --detector 16,36 -o scan.npy"));
    for flags in [&helix, "--cone-vectors views.npy"] {
        let recon = format!("recon scan.npy {flags} --volume 20,22,24 --strict");
        let report = folder.run(&format!("{recon} --save-config found.toml -o back.npy"));
        assert!(report["voxel_size"] == 50.0 && report["iterations"].is_null(), "{report}");
        assert!(distance(&folder.load::<f32>("back.npy"), &volume) < 0.08, "{flags}");
        folder.run("recon scan.npy --config found.toml -o again.npy");
        assert_eq!(folder.load::<f32>("again.npy"), folder.load::<f32>("back.npy"));
        assert_eq!(folder.run(&format!("{recon} -o middle.png"))["rows"], json!([10, 11]));
        folder.run(&format!("{recon} --dtype u8 --shard 0/2 --overwrite -o slices/"));
        assert_eq!(folder.run(&format!("{recon} --dtype u8 --resume -o slices/"))["written"], 10);
    }
    assert!(
        folder.refusal("recon scan.npy --cone-vectors views.npy --center 3").contains("--center")
    );
}
