//! `sift` and `match`.

use cubelens_tests::cases::sift::texture;
use ndarray::{Array2, s};

use crate::Workspace;

#[test]
fn sift_writes_both_arrays() {
    let folder = Workspace::new();
    folder.save("picture.npy", &texture((80, 80), 1));
    assert_eq!(folder.run("sift picture.npy --max-features 20 -o found.npz")["features"], 20);
    let mut archive =
        ndarray_npy::NpzReader::new(std::fs::File::open(folder.path("found.npz")).unwrap())
            .unwrap();
    let (keypoints, descriptors): (Array2<f32>, Array2<u8>) =
        (archive.by_name("keypoints").unwrap(), archive.by_name("descriptors").unwrap());
    assert_eq!((keypoints.dim(), descriptors.dim()), ((20, 5), (20, 128)));
    assert!(folder.refusal("sift picture.npy --contrast -1").contains("--contrast"));
}

#[test]
fn match_finds_a_shift_and_nothing_between_strangers() {
    let (folder, scene) = (Workspace::new(), texture((120, 120), 2));
    folder.save("a.npy", &scene);
    folder.save("b.npy", &scene.slice(s![7.., 12..]));
    folder.save("stranger.npy", &texture((120, 120), 3));
    let report = folder.run("match a.npy b.npy");
    let shift = |row: usize| report["homography"][row][2].as_f64().unwrap();
    assert!((shift(0) + 12.0).hypot(shift(1) + 7.0) < 0.1, "{report}");
    assert!(folder.run("match a.npy stranger.npy")["homography"].is_null());
}
