//! Scans as beamlines save them: NeXus, links, folders of TIFF files, and angles in text.

use std::fs::{self, File};
use std::path::Path;

use cubelens::io::{Field, Scan, ScanOptions, Stack, read_angles};
use cubelens_tests::environment::data;
use proptest::prelude::*;
use rust_hdf5::{H5File, Selection};
use tempfile::tempdir;
use tiff::encoder::{Compression, TiffEncoder, colortype};

use crate::{refusal, seeded};

/// The first pixel of each frame's last row.
fn marks(stack: &dyn Stack) -> Vec<f32> {
    let [frames, rows, columns] = stack.shape();
    stack
        .samples(0..frames, rows - 1..rows)
        .unwrap()
        .into_f32()
        .into_iter()
        .step_by(columns)
        .collect()
}

fn field_marks(field: &Option<Field>) -> Vec<f32> {
    let Some(Field::Frames(stack)) = field else { panic!("the field has no frames") };
    marks(stack.as_ref())
}

/// Seven frames of 2 × 3, each filled with its number.
fn write_frames(file: &H5File, name: &str) {
    let values: Vec<u16> = (0..42).map(|index| index / 6).collect();
    file.new_dataset::<u16>().shape([7, 2, 3]).create(name).unwrap().write_raw(&values).unwrap();
}

/// An entry without its frames.
fn write_entry(file: &H5File, entry: &str, angles: &str) {
    for group in ["", "/camera", "/sample"] {
        file.create_group(&format!("{entry}{group}")).unwrap();
    }
    let list = |name: &str, values: [f64; 7]| {
        file.new_dataset::<f64>()
            .shape([7])
            .create(&format!("{entry}/{name}"))
            .unwrap()
            .write_raw(&values)
            .unwrap();
    };
    list("camera/image_key", [2.0, 1.0, 0.0, 0.0, 3.0, 0.0, 1.0]);
    list("sample/mono_theta", [11.0; 7]);
    list(angles, [0.0, 0.0, 0.0, 60.0, 90.0, 120.0, 0.0]);
}

#[test]
fn nexus_is_found_by_its_structure() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("scan.nxs");
    let file = H5File::create(&path).unwrap();
    for (entry, angles) in [("first", "sample/rotation_angle"), ("second", "sample/stage_rot")] {
        write_entry(&file, entry, angles);
        write_frames(&file, &format!("{entry}/camera/data"));
    }
    file.close().unwrap();
    assert!(refusal(Scan::open(&path)).contains("first, second"));
    for options in [
        ScanOptions { data_path: Some("first/camera/data".to_string()), ..Default::default() },
        ScanOptions {
            key_path: Some("/second/camera/image_key".to_string()),
            ..Default::default()
        },
    ] {
        let scan = Scan::open_with(&path, &options).unwrap();
        assert_eq!(marks(scan.projections.as_ref()), [2.0, 3.0, 5.0]);
        assert_eq!((field_marks(&scan.flat), field_marks(&scan.dark)), (vec![1.0, 6.0], vec![0.0]));
        assert_eq!(scan.degrees.unwrap(), [0.0, 60.0, 120.0]);
    }
    assert!(
        refusal(Scan::open_with(
            &path,
            &ScanOptions { data_path: Some("nothing".to_string()), ..Default::default() }
        ))
        .contains("/nothing")
    );
}

/// The frames are virtual, in a linked file of another folder, and beside that is their source.
#[test]
fn a_missing_file_or_dataset_is_never_zeros() {
    let folder = tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::create_dir(at("raw")).unwrap();
    let file = H5File::create(at("scan.nxs")).unwrap();
    write_entry(&file, "entry", "sample/rotation_angle");
    file.create_external_link("entry/camera/data", "raw/virtual.h5", "/data").unwrap();
    file.close().unwrap();
    assert!(refusal(Scan::open(at("scan.nxs"))).contains("virtual.h5"));

    let file = H5File::create(at("raw/virtual.h5")).unwrap();
    let frames = file.new_dataset::<u16>().shape([7, 2, 3]);
    frames
        .virtual_mapping(Selection::All, "part.h5", "frames", [7, 2, 3], Selection::All)
        .create("data")
        .unwrap();
    file.close().unwrap();
    assert!(refusal(Scan::open(at("scan.nxs"))).contains("part.h5"));

    for name in ["other", "frames"] {
        let file = H5File::create(at("raw/part.h5")).unwrap();
        write_frames(&file, name);
        file.close().unwrap();
        match Scan::open(at("scan.nxs")) {
            Ok(scan) => {
                assert!(name == "frames" && marks(scan.projections.as_ref()) == [2.0, 3.0, 5.0])
            }
            Err(error) => {
                assert!(name == "other" && error.to_string().contains("frames of"), "{error}")
            }
        }
    }
}

#[test]
fn diamonds_files_are_read_or_refused() {
    let Some(path) = data("scans/k11_diad/k11-18014.nxs") else { return };
    let scan = Scan::open(&path).unwrap();
    let degrees = scan.degrees.unwrap();
    assert!(
        scan.projections.shape() == [3001, 22, 26]
            && (degrees[3000] - degrees[0] - 180.0).abs() < 0.1
    );
    assert!(
        refusal(Scan::open(data("scans/frames_missing.nxs").unwrap())).contains("pco1-24888.hdf")
    );
}

fn write_tiff(path: &Path, mark: u16, width: u32) {
    let compression =
        if mark.is_multiple_of(2) { Compression::Uncompressed } else { Compression::Lzw };
    let mut tiff =
        TiffEncoder::new(File::create(path).unwrap()).unwrap().with_compression(compression);
    let values = [vec![0; width as usize], vec![mark; width as usize]].concat();
    tiff.write_image::<colortype::Gray16>(width, 2, &values).unwrap();
}

#[test]
fn a_folder_is_read_in_natural_order_with_its_flats_and_darks() {
    let folder = tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    for (name, mark) in [
        ("flatworm_10.TIF", 10),
        ("Flatworm_9.tiff", 9),
        ("flatworm_100.tif", 100),
        ("flatworm_dark_1.tif", 1),
        ("flatworm_flat.tif", 2),
    ] {
        write_tiff(&at(name), mark, 3);
    }
    for name in ["Thumbs.db", "._flatworm_9.tiff"] {
        fs::write(at(name), "x").unwrap();
    }
    let scan = Scan::open(folder.path()).unwrap();
    assert_eq!(marks(scan.projections.as_ref()), [9.0, 10.0, 100.0]);
    assert_eq!((field_marks(&scan.flat), field_marks(&scan.dark)), (vec![2.0], vec![1.0]));

    write_tiff(&at("flatworm_11.tif"), 0, 4);
    assert!(refusal(Scan::open(folder.path())).contains("flatworm_11.tif"));
    fs::rename(at("flatworm_11.tif"), at("preview.tif")).unwrap();
    assert!(refusal(Scan::open(folder.path())).contains("preview.tif"));
}

#[test]
fn a_gap_in_the_numbers_is_noticed_and_counts_are_not_inverted() {
    let folder = tempdir().unwrap();
    for number in [1, 2, 3, 4, 9] {
        let compression =
            if number % 2 == 0 { Compression::Uncompressed } else { Compression::Lzw };
        let file = File::create(folder.path().join(format!("p{number}.tif"))).unwrap();
        let mut tiff = TiffEncoder::new(file).unwrap().with_compression(compression);
        let mut page = tiff.new_image::<colortype::Gray16>(1, 1).unwrap();
        page.encoder().write_tag(tiff::tags::Tag::PhotometricInterpretation, 0u16).unwrap();
        page.write_data(&[number]).unwrap();
    }
    let scan = Scan::open(folder.path()).unwrap();
    assert_eq!(marks(scan.projections.as_ref()), [1.0, 2.0, 3.0, 4.0, 9.0]);
    assert!(
        cubelens::tomography::diagnose(&scan).unwrap()[0]
            .message
            .contains("p4.tif is followed by number 9")
    );
}

fn angles_in(bytes: &[u8]) -> cubelens::io::Result<Vec<f64>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    read_angles(file.path())
}

#[test]
fn angles_are_read_as_people_save_them() {
    let wide: Vec<u8> =
        "\u{feff}Winkel\r\n-1.5\r\n0\r\n90\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        "-1.5\n0\n9e1",
        "\u{feff}Angle (°)\r\n-1.5\r\n\r\n0\r\n90\r\n,\r\n",
        "# 3 angles\r-1.5° # first\r0\r90\r",
        "[-1.5, 0,\n 90]",
        "-1.5;0;90",
        "-1,5\n0\n90,0\n",
        "frame,theta\n1,-1.5\n2,0\n3,\"90\"\n",
        "0;-1,5\n1;0\n2;90\n",
    ];
    for bytes in texts.iter().map(|text| text.as_bytes()).chain([&wide[..]]) {
        assert_eq!(
            angles_in(bytes).unwrap(),
            [-1.5, 0.0, 90.0],
            "{}",
            String::from_utf8_lossy(bytes)
        );
    }
    for (text, words) in [
        ("", "no angles"),
        ("0\nnan\n", "line 2"),
        ("0,5\n1,7\n", "commas"),
        ("5 0.1\n3 0.2\n", "columns"),
    ] {
        assert!(refusal(angles_in(text.as_bytes())).contains(words), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, ..seeded() })]

    #[test]
    fn any_text_gives_finite_angles_or_an_error(text in "[-0-9.,; \t\r\n#e°a\\[\\]]{0,40}") {
        prop_assert!(angles_in(text.as_bytes()).ok().is_none_or(|angles| !angles.is_empty() && angles.iter().all(|angle| angle.is_finite())));
    }

    #[test]
    fn numbered_rows_and_decimal_commas_come_back(steps in prop::collection::vec(1..9999u32, 3..20), first in 0..2usize, commas in any::<bool>()) {
        let angles: Vec<f64> = steps.iter().scan(0, |sum, step| { *sum += step; Some(f64::from(*sum) / 100.0 + 0.125) }).collect();
        let row = |(index, angle): (usize, &f64)| format!("{};{angle}\n", first + index).replace('.', if commas { "," } else { "." });
        let text: String = angles.iter().enumerate().map(row).collect();
        prop_assert_eq!(angles_in(format!("frame;angle\n{text}").as_bytes()).unwrap(), angles);
    }

    #[test]
    fn printed_angles_come_back(angles in prop::collection::vec(-720.0..720.0f64, 1..20), gap in "\r?\n|, ?|;|\t| ") {
        let text: Vec<_> = angles.iter().map(f64::to_string).collect();
        prop_assert_eq!(angles_in(text.join(&gap).as_bytes()).unwrap(), angles);
    }
}
