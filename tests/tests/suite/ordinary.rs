//! Scans among the files that people leave beside them, and in a process that moves on.

use std::path::Path;

use cubelens::io::{Guard, Picture, Role, Scan};
use cubelens_io::write_dxchange;
use ndarray::{Array2, Array3, Array4};
use tempfile::tempdir;

use crate::{is_alone, refusal};

fn save_frame(path: impl AsRef<Path>, level: f32) {
    Picture::from_values(Array4::from_elem((1, 2, 3, 1), level)).save(path).unwrap();
}

#[test]
fn a_copy_of_a_frame_is_named_and_never_counted() {
    let folder = tempdir().unwrap();
    (0..12).for_each(|number| save_frame(folder.path().join(format!("p_{number:04}.tif")), 1.0));
    for copy in [
        "p_0007 (1).tif",
        "p_0000(2).tif",
        "p_0007 - Copy.tif",
        "p_0007 copy 2.tif",
        "Copy of p_0007.tif",
        "p_0007 2.tif",
        "p_0011_1.tif",
        "p_0007.1.tif",
        "p_0007_.tif",
        "p_0007.tiff",
        "p_7.tif",
    ] {
        save_frame(folder.path().join(copy), 1.0);
        let message = match Scan::open(folder.path()) {
            Ok(scan) if scan.projections.shape()[0] == 12 => scan.other_series.concat(),
            other => refusal(other),
        };
        assert!(message.contains(copy), "{message}");
        std::fs::remove_file(folder.path().join(copy)).unwrap();
    }
}

#[test]
fn numbers_in_brackets_or_with_decimals_are_a_series_if_they_are_the_rule() {
    let names: [fn(u8) -> String; 3] = [
        |number| format!("scan ({number}).tif"),
        |number| format!("at_{}.tif", 1.5 * f32::from(number)),
        |number| format!("p_2024010112000000000000{number:02}.tif"),
    ];
    for name in names {
        let folder = tempdir().unwrap();
        (1..=12).for_each(|number| save_frame(folder.path().join(name(number)), number.into()));
        let frames = Scan::open(folder.path()).unwrap().projections.samples(0..12, 0..1).unwrap();
        assert!(frames.into_f32().into_iter().step_by(3).eq((1..=12u8).map(f32::from)));
    }
}

#[test]
fn a_scan_keeps_its_files_when_the_working_directory_changes() {
    if !is_alone("a_scan_keeps_its_files_when_the_working_directory_changes") {
        return;
    }
    let [first, second] = [7u16, 9].map(|level| {
        let folder = tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        std::fs::create_dir(at("frames")).unwrap();
        (0..40).for_each(|number| save_frame(at(&format!("frames/p{number}.tif")), level.into()));
        ndarray_npy::write_npy(at("scan.npy"), &Array3::from_elem((40, 2, 3), level)).unwrap();
        let frame = Array2::from_elem((2, 3), level);
        write_dxchange(at("scan.h5"), &[0.0; 40], "", frame.view(), frame.view(), |_| {
            frame.clone()
        })
        .unwrap();
        folder
    });
    for (name, file) in
        [("frames", "frames/new.tif"), ("scan.npy", "scan.npy"), ("scan.h5", "scan.h5")]
    {
        std::env::set_current_dir(&first).unwrap();
        let scan = Scan::open(name).unwrap();
        let flats = scan.open_reference("frames/p1*.tif", Role::Flat).unwrap();
        std::env::set_current_dir(&second).unwrap();
        for stack in [&scan.projections, &flats] {
            let values = stack.samples(0..stack.shape()[0], 0..2).unwrap().into_f32();
            assert!(values.iter().all(|&value| value == 7.0), "{name}");
        }
        let mut guard = Guard::new(true).reads_scan(&scan);
        assert!(
            guard.check(first.path().join(file)).is_err() && guard.check(file).is_ok(),
            "{name}"
        );
    }
}
