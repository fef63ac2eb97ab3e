//! Reading and writing pictures and arrays.

use std::fs;

use cubelens::io::Picture;
use cubelens_io::Numbers;
use cubelens_tests::environment::data;
use cubelens_tests::{complex_noise, noise};
use ndarray::{Array4, arr2, s};
use ndarray_npy::write_npy;
use tempfile::tempdir;

use crate::refusal;

#[test]
fn depth_and_channels_survive_every_lossless_format() {
    let folder = tempdir().unwrap();
    let source = folder.path().join("source.npy");
    for (channels, white) in (1..=4).flat_map(|channels| [(channels, 255.0), (channels, 65_535.0)])
    {
        let values = noise((5, 7, channels), 1).mapv(|value| (value.abs() * white).round());
        match white {
            255.0 => write_npy(&source, &values.mapv(|value| value as u8)).unwrap(),
            _ => write_npy(&source, &values.mapv(|value| value as u16)).unwrap(),
        }
        let picture = Picture::open(&source).unwrap();
        for name in ["a.png", "a.TIF", "a.pnm"].into_iter().take(2 + channels % 2) {
            picture.save(folder.path().join(name)).unwrap();
            let read = Picture::open(folder.path().join(name)).unwrap();
            assert_eq!(
                read.samples(),
                picture.samples(),
                "{name} of {channels} channels up to {white}"
            );
        }
    }
}

#[test]
fn bounded_values_are_rounded_and_unbounded_ones_scaled() {
    let folder = tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::write(at("grey.pgm"), "P2 3 1 255 0 0 0\n").unwrap();
    let values = Array4::from_shape_vec((1, 1, 3, 1), vec![-100.0, 1.6, 410.0]).unwrap();
    let picture = Picture::open(at("grey.pgm")).unwrap().with_values(values);
    let saved = |picture: &Picture, name| {
        picture.save(at(name)).unwrap();
        Picture::open(at(name)).unwrap().values().flatten().to_vec()
    };
    assert_eq!(saved(&picture, "a.png"), [0.0, 2.0, 255.0]);
    assert_eq!(saved(&picture, "a.npy"), [-100.0, 1.6, 410.0]);
    assert_eq!(saved(&picture.clone().unbounded(), "a.png"), [0.0, 51.0, 255.0]);
    assert_eq!(saved(&picture.unbounded(), "a.tif"), [-100.0, 1.6, 410.0]);
}

#[test]
fn a_tiff_is_turned_by_its_orientation() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("turned.tif");
    let mut tiff = tiff::encoder::TiffEncoder::new(fs::File::create(&path).unwrap()).unwrap();
    let mut page = tiff.new_image::<tiff::encoder::colortype::Gray8>(3, 2).unwrap();
    page.encoder().write_tag(tiff::tags::Tag::Orientation, 6u16).unwrap();
    page.write_data(&[1, 2, 3, 4, 5, 6]).unwrap();
    let expected = arr2(&[[4.0, 1.0], [5.0, 2.0], [6.0, 3.0]]);
    assert_eq!(Picture::open(&path).unwrap().grey().slice(s![0, .., ..]), expected);
}

#[test]
fn all_exif_orientations_give_the_same_upright_photo() {
    let Some(folder) = data("formats/exif") else { return };
    let open =
        |number| Picture::open(folder.join(format!("Landscape_{number}.jpg"))).unwrap().grey();
    let upright = open(1);
    for number in 2..=8 {
        // The photos differ in the number painted on them.
        assert!((open(number) - &upright).abs().mean().unwrap() < 5.0, "orientation {number}");
    }
}

#[test]
fn a_column_major_complex_array_reads_as_it_was() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("bins.npy");
    let values = complex_noise((3, 4, 5), 1).reversed_axes();
    write_npy(&path, &values.mapv(cubelens_tests::Widen::widen)).unwrap();
    assert_eq!(Numbers::open(&path).unwrap(), Numbers::Complex(values.into_dyn()));
    assert!(refusal(Picture::open(&path)).contains("complex"));
}

#[test]
fn empty_cut_and_absurd_files_are_named() {
    let folder = tempdir().unwrap();
    let picture = Picture::from_values(noise((1, 64, 64, 3), 2));
    for name in ["a.png", "a.jpg", "a.tif", "a.ppm", "a.npy"] {
        let path = folder.path().join(name);
        picture.save(&path).unwrap();
        Picture::open(&path).unwrap();
        let whole = fs::read(&path).unwrap();
        for kept in [0, 9, whole.len() / 2, whole.len() * 9 / 10] {
            fs::write(&path, &whole[..kept]).unwrap();
            assert!(refusal(Picture::open(&path)).contains(name), "{kept} bytes of {name}");
        }
    }
    let path = folder.path().join("huge.pgm");
    fs::write(&path, "P5 900000 900000 255\n0").unwrap();
    assert!(refusal(Picture::open(&path)).contains("huge.pgm"));
}
