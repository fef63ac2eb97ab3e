//! Properties of the parsers that are our own: what is written comes back, and damage is an error
//! that names its file, never a panic. Those of angles are with the beamline's tests.

use std::fs;
use std::io::Cursor;
use std::path::Path;

use cubelens::io::{Picture, Scan, ScanOptions, SliceFolder, SliceSink};
use cubelens_io::{Numbers, write_dxchange};
use cubelens_tests::noise;
use ndarray::{Array2, Array3, ArrayD, IxDyn, ShapeBuilder};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use tempfile::{TempDir, tempdir};
use tiff::tags::Tag;

use crate::seeded;

fn file_of(name: &str, bytes: &[u8]) -> (TempDir, std::path::PathBuf) {
    let folder = tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, bytes).unwrap();
    (folder, path)
}

fn values_in(name: &str, bytes: &[u8]) -> cubelens::io::Result<Vec<f32>> {
    Ok(Picture::open(file_of(name, bytes).1)?.values().into_iter().collect())
}

/// A grey TIFF whose one directory describes the first page of the data.
fn tiff_of(data: &[u8], [height, width, bits]: [u16; 3], description: &str) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    let mut tiff = tiff::encoder::TiffEncoder::new(&mut bytes).unwrap();
    let mut directory = tiff.image_directory().unwrap();
    let start = directory.write_data(data).unwrap() as u16;
    directory.write_tag(Tag::ImageDescription, description).unwrap();
    for (tag, value) in [
        (Tag::ImageWidth, width),
        (Tag::ImageLength, height),
        (Tag::BitsPerSample, bits),
        (Tag::PhotometricInterpretation, 1),
        (Tag::StripOffsets, start),
        (Tag::StripByteCounts, height * (width * bits).div_ceil(8)),
    ] {
        directory.write_tag(tag, value).unwrap();
    }
    directory.finish().unwrap();
    bytes.into_inner()
}

/// A small file of the kind that its name tells.
fn whole_file(path: &Path) -> Vec<u8> {
    let field = Array2::zeros((3, 5));
    let frame = |index| Array2::from_elem((3, 5), index as u16);
    match path.file_name().unwrap().to_str().unwrap() {
        "scan.h5" => {
            write_dxchange(path, &[0.0, 90.0], "", field.view(), field.view(), frame).unwrap()
        }
        "imagej.tif" => return tiff_of(&[7; 48], [2, 3, 16], "ImageJ=1.54f\nimages=4\n"),
        "bits.tif" => return tiff_of(&[7; 6], [3, 7, 2], ""),
        _ => Picture::from_values(noise((2, 6, 5, 1), 1)).save(path).unwrap(),
    }
    fs::read(path).unwrap()
}

const FILES: &[&str] =
    &["a.npy", "a.png", "a.jpg", "a.pgm", "a.tif", "imagej.tif", "bits.tif", "scan.h5"];
const ELEMENTS: &[&str] = &["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f4", "f8"];

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, ..seeded() })]

    #[test]
    fn a_damaged_file_is_read_or_named(name in select(FILES), changes in vec(any::<(Index, u8)>(), 0..4), cut in any::<Option<Index>>()) {
        let (_folder, path) = file_of(name, b"");
        let mut bytes = whole_file(&path);
        changes.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        bytes.truncate(cut.map_or(usize::MAX, |place| place.index(bytes.len())));
        fs::write(&path, bytes).unwrap();
        let first_row = |scan: Scan| scan.projections.samples(0..1, 0..1);
        for error in [Picture::open(&path).err(), Scan::open(&path).and_then(first_row).err()].into_iter().flatten() {
            prop_assert_eq!(error.path(), &path);
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn npy_of_any_element_and_order_reads_as_it_was(element in select(ELEMENTS), shape in vec(1..4usize, 0..4), (is_big, is_fortran) in any::<(bool, bool)>(), first in -60..60i64) {
        let size: usize = element[1..].parse().unwrap();
        let first = if element.starts_with('u') { first.abs() } else { first };
        let values: Vec<i64> = (first..).take(shape.iter().product()).collect();
        let lens: String = shape.iter().map(|len| format!("{len},")).collect();
        let order = if is_big { '>' } else { '<' };
        let fortran = if is_fortran { "True" } else { "False" };
        let header = format!("{{'descr': '{order}{element}', 'fortran_order': {fortran}, 'shape': ({lens})}}\n");
        let mut bytes = [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()].concat();
        for &value in &values {
            let mut stored = match element {
                "f4" => (value as f32).to_le_bytes().to_vec(),
                "f8" => (value as f64).to_le_bytes().to_vec(),
                _ => value.to_le_bytes()[..size].to_vec(),
            };
            if is_big {
                stored.reverse();
            }
            bytes.extend(stored);
        }
        let expected = ArrayD::from_shape_vec(IxDyn(&shape).set_f(is_fortran), values).unwrap();
        prop_assert_eq!(Numbers::open(file_of("a.npy", &bytes).1).unwrap(), Numbers::Real(expected.mapv(|value| value as f32)));
    }

    #[test]
    fn a_pgm_of_eight_bits_or_more_keeps_its_stored_values(white in prop_oneof![128..=256usize, 256..65_536usize], picks in vec(any::<Index>(), 1..20)) {
        let stored: Vec<u16> = picks.iter().map(|pick| pick.index(white + 1) as u16).chain([white as u16]).collect();
        let mut bytes = format!("P5\n# a comment\n{} 1\n{white}\n", stored.len()).into_bytes();
        bytes.extend(stored.iter().flat_map(|sample| sample.to_be_bytes().into_iter().skip(usize::from(white < 256))));
        prop_assert_eq!(values_in("a.pgm", &bytes).unwrap(), Vec::from_iter(stored.into_iter().map(f32::from)));
    }

    #[test]
    fn a_jpeg_is_whole_with_a_trailer_and_refused_at_any_cut(cut in any::<Index>(), trailer in vec(any::<u8>(), 0..20)) {
        let bytes = Picture::from_values(noise((1, 16, 16, 3), 1)).encode("a.jpg").unwrap();
        prop_assert!(values_in("a.jpg", &bytes[..cut.index(bytes.len())]).is_err());
        prop_assert_eq!(values_in("a.jpg", &[&bytes[..], &trailer].concat()).unwrap(), values_in("a.jpg", &bytes).unwrap());
    }

    #[test]
    fn packed_tiff_samples_expand_to_a_byte(bits in select(&[1u16, 2, 4][..]), width in 1..20u16, data in vec(any::<u8>(), 20)) {
        let row_bytes = usize::from(width * bits).div_ceil(8);
        let row = |bytes: &[u8]| {
            let digits: Vec<u8> = bytes.iter().flat_map(|byte| (0..8).rev().map(move |bit| byte >> bit & 1)).collect();
            let value = |digits: &[u8]| f32::from(digits.iter().fold(0, |sum, digit| 2 * sum + digit) * (255 / ((1 << bits) - 1)));
            digits.chunks(bits.into()).take(width.into()).map(value).collect::<Vec<_>>()
        };
        let expected: Vec<f32> = data.chunks(row_bytes).take(2).flat_map(row).collect();
        prop_assert_eq!(values_in("a.tif", &tiff_of(&data, [2, width, bits], "")).unwrap(), expected);
    }

    #[test]
    fn a_stack_with_one_directory_has_all_its_pages(pages in 2..6usize, height in 1..4u16, width in 1..4u16, by_imagej in any::<bool>()) {
        let values: Vec<u16> = (40_000..).take(pages * usize::from(height * width)).collect();
        let description = match by_imagej {
            true => format!("ImageJ=1.54f\nimages={pages}\nslices={pages}\n"),
            false => format!(r#"{{"shape": [{pages}, {height}, {width}], "truncated": true}}"#),
        };
        let data: Vec<u8> = values.iter().flat_map(|value| value.to_ne_bytes()).collect();
        let (_folder, path) = file_of("a.tif", &tiff_of(&data, [height, width, 16], &description));
        let expected = Vec::from_iter(values.into_iter().map(f32::from));
        let frames = Scan::open(&path).unwrap().projections.samples(0..pages, 0..height.into()).unwrap();
        prop_assert_eq!(&Vec::from_iter(frames.into_f32()), &expected);
        prop_assert_eq!(Vec::from_iter(Picture::open(&path).unwrap().values()), expected);
    }

    #[test]
    fn a_series_is_in_the_order_of_its_numbers(stem in "[a-cA-C]{1,4}[-_ ]?", digits in 0..5usize, first in 0..120usize, extension in "tiff?|TIFF?") {
        let folder = tempdir().unwrap();
        for frame in 0..12u8 {
            let name = format!("{stem}{:0digits$}.{extension}", first + usize::from(frame));
            fs::write(folder.path().join(name), tiff_of(&[frame], [1, 1, 8], "")).unwrap();
        }
        let scan = Scan::open(folder.path()).unwrap();
        prop_assert!(scan.projections.samples(0..12, 0..1).unwrap().into_f32().into_iter().eq((0..12u8).map(f32::from)));
        prop_assert!(scan.missing.is_none());
    }

    #[test]
    fn a_dataset_is_found_or_its_file_named(name in "(/|\\.|exchange|data|theta|é| ){0,6}") {
        let (_folder, path) = file_of("scan.h5", b"");
        whole_file(&path);
        match Scan::open_with(&path, &ScanOptions { data_path: Some(name.to_string()), ..Default::default() }) {
            Ok(scan) => prop_assert_eq!(scan.projections.shape(), [2, 3, 5]),
            Err(error) => prop_assert_eq!(error.path(), &path),
        }
    }

    #[test]
    fn a_folder_tells_its_own_slices_from_strays(rows in prop::collection::btree_set(0..200_000usize, 0..4), stray in "\\.?slice_[-+]?[0-9]{0,4}\\.tif(\\.x\\.partial)?", parameters in "[ -~]{0,20}") {
        let (folder, path) = file_of(&stray, &tiff_of(&[1], [1, 1, 8], ""));
        let mut slices = SliceFolder::create(folder.path(), &parameters).unwrap();
        let rows = Vec::from_iter(rows);
        slices.write(&rows, Array3::zeros((rows.len(), 2, 2)).view()).unwrap();
        slices.tidy(&rows).unwrap();
        prop_assert!(slices.slices().unwrap().into_iter().eq(rows.iter().map(|&row| (row, parameters.clone()))));
        prop_assert!(path.exists());
    }
}

/// From the fuzzer. The decoder would ask for 32 bytes for each value, and abort.
#[test]
fn a_tiff_tag_that_claims_billions_of_values_is_refused() {
    let whole = tiff_of(&[7; 6], [2, 3, 8], "");
    let entry =
        [&Tag::PhotometricInterpretation.to_u16().to_le_bytes()[..], &[3, 0, 1, 0, 0, 0]].concat();
    let place = whole.windows(8).position(|bytes| bytes == entry).unwrap();
    for tag in [Tag::Orientation, Tag::Predictor] {
        // It takes the place of the next entry, the description, which a page can do without.
        let mut bytes = whole.clone();
        let last = place + 12;
        bytes[last..last + 2].copy_from_slice(&tag.to_u16().to_le_bytes());
        bytes[last + 2..last + 8].copy_from_slice(&[3, 0, 0xff, 0xff, 0xff, 0xff]);
        let (_folder, path) = file_of("a.tif", &bytes);
        assert_eq!(Picture::open(&path).unwrap_err().path(), path);
    }
}
