//! FITS and MRC files, written here by their specifications.

use std::fs;

use cubelens::io::{Field, SampleType, Scan};
use proptest::prelude::*;
use proptest::sample::Index;
use tempfile::tempdir;

use crate::{refusal, seeded};

fn unit(cards: &[(&str, &str)], data: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::from_iter(
        cards.iter().flat_map(|(key, value)| format!("{key:8}= {value:>20}{:50}", "").into_bytes()),
    );
    bytes.extend(b"END");
    bytes.resize(bytes.len().next_multiple_of(2880), b' ');
    bytes.extend(data);
    bytes.resize(bytes.len().next_multiple_of(2880), 0);
    bytes
}

/// Frames of 2 × 3 signed words.
fn fits(values: &[i16], more: &[(&str, &str)]) -> Vec<u8> {
    let frames = (values.len() / 6).to_string();
    let cards = [
        ("SIMPLE", "T"),
        ("BITPIX", "16"),
        ("NAXIS", "3"),
        ("NAXIS1", "3"),
        ("NAXIS2", "2"),
        ("NAXIS3", &frames),
    ];
    unit(
        &[&cards, more].concat(),
        &Vec::from_iter(values.iter().flat_map(|value| value.to_be_bytes())),
    )
}

/// Three frames of 2 × 3 signed words, 2.5 Å wide, which count up from −4.
fn mrc(kind: &[u8; 4], extension: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0; 1024];
    let words = [
        (0, 3),
        (4, 2),
        (8, 3),
        (12, 1),
        (28, 3),
        (32, 2),
        (36, 3),
        (92, extension.len() as u32),
        (128, 6 | 1 << 16),
    ];
    for (at, word) in words.into_iter().chain([(40, 7.5f32.to_bits()), (44, 5f32.to_bits())]) {
        bytes[at..at + 4].copy_from_slice(&word.to_le_bytes());
    }
    bytes[104..108].copy_from_slice(kind);
    bytes[208..214].copy_from_slice(b"MAP DD");
    bytes.extend(extension);
    bytes.extend((-4..14i16).flat_map(i16::to_le_bytes));
    bytes
}

fn open(name: &str, bytes: &[u8]) -> cubelens::io::Result<(Scan, Vec<f32>)> {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    let scan = Scan::open(folder.path().join(name))?;
    let [frames, rows, _] = scan.projections.shape();
    let values = scan.projections.samples(0..frames, 0..rows)?.into_f32().into_iter().collect();
    Ok((scan, values))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn fits_values_are_scaled_as_their_header_says(stored: [i16; 12]) {
        for (cards, kind, factor, offset) in [
            (&[][..], SampleType::F32, 1.0, 0.0),
            (&[("BZERO", "32768"), ("BSCALE", "1")], SampleType::U16, 1.0, 32_768.0),
            (&[("BZERO", "-3.0"), ("BSCALE", "0.5")], SampleType::F32, 0.5, -3.0),
        ] {
            let (scan, values) = open("cube.FITS", &fits(&stored, cards))?;
            prop_assert_eq!((scan.projections.shape(), scan.projections.sample_type()), ([2, 2, 3], kind));
            prop_assert_eq!(values, stored.map(|value| offset + factor * f32::from(value)));
        }
        prop_assert!(open("cube.fits", &fits(&stored, &[("BLANK", &stored[4].to_string())]))?.1[4].is_nan());
    }

    #[test]
    fn damage_is_an_error_that_names_the_file(place: Index, byte: u8, is_cut: bool) {
        for (name, mut bytes, header) in [("a.fits", fits(&[7; 12], &[]), 560), ("a.mrc", mrc(b"FEI1", &[9; 330]), 216)] {
            match is_cut {
                true => bytes.truncate(place.index(bytes.len().min(2890))),
                false => bytes[place.index(header)] = byte,
            }
            match open(name, &bytes) {
                Err(error) => prop_assert!(error.to_string().contains(name)),
                Ok(_) => prop_assert!(!is_cut),
            }
        }
    }
}

#[test]
fn a_folder_of_fits_has_its_open_beam_and_its_dark_current() {
    let folder = tempdir().unwrap();
    for (name, mark) in [("p_10", 3), ("p_9", 2), ("p_8", 1), ("ob_1", 50), ("dc_1", 4)] {
        fs::write(folder.path().join(format!("{name}.fits")), fits(&[mark, 0, 0, 0, 0, 9], &[]))
            .unwrap();
    }
    let scan = Scan::open(folder.path()).unwrap();
    let first_rows = scan.projections.samples(0..3, 0..1).unwrap().into_f32();
    assert!(first_rows.iter().step_by(3).eq(&[1.0, 2.0, 3.0]));
    let level = |field: Option<Field>| field.unwrap().mean(0..1, 3).unwrap()[(0, 0)];
    assert_eq!([level(scan.flat), level(scan.dark)], [50.0, 4.0]);
}

#[test]
fn a_fits_image_may_be_in_an_extension() {
    let primary = unit(&[("SIMPLE", "T"), ("BITPIX", "8"), ("NAXIS", "0"), ("EXTEND", "T")], &[]);
    let cards = [
        ("BITPIX", "8"),
        ("NAXIS", "2"),
        ("NAXIS1", "2"),
        ("NAXIS2", "2"),
        ("PCOUNT", "0"),
        ("GCOUNT", "1"),
    ];
    let image =
        unit(&[&[("XTENSION", "'IMAGE   '          ")][..], &cards].concat(), &[1, 2, 3, 200]);
    assert_eq!(open("a.fit", &[&primary[..], &image].concat()).unwrap().1, [1.0, 2.0, 3.0, 200.0]);
    assert!(
        refusal(open("a.fit", &[&primary[..], &image, &image].concat())).contains("several images")
    );
    assert!(refusal(open("a.fit", &primary)).contains("no image"));
}

#[test]
fn a_tilt_series_has_its_angles_and_its_pixel_size() {
    let degrees = [-60.0, 1.5, 58.25];
    let of_fei =
        |angle: f64| [&110u32.to_le_bytes()[..], &[0; 96], &angle.to_le_bytes(), &[0; 2]].concat();
    let of_serial_em = |angle: f64| [&((100.0 * angle) as i16).to_le_bytes()[..], &[0; 4]].concat();
    for (kind, records) in [(b"FEI1", degrees.map(of_fei)), (b"SERI", degrees.map(of_serial_em))] {
        let (scan, values) = open("series.st", &mrc(kind, &records.concat())).unwrap();
        assert!(values.into_iter().eq((-4..14i16).map(f32::from)));
        assert_eq!((scan.degrees, scan.pixel_size), (Some(degrees.into()), Some(2.5e-4)));
    }
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("series.mrc"), mrc(b"    ", &[])).unwrap();
    assert_eq!(Scan::open(folder.path().join("series.mrc")).unwrap().degrees, None);
    fs::write(folder.path().join("series.rawtlt"), " -60.00\n 1.50\n 58.25\n").unwrap();
    assert_eq!(Scan::open(folder.path().join("series.mrc")).unwrap().degrees.unwrap(), degrees);
}

fn set_words(bytes: &mut [u8], at: usize, words: &[u32]) {
    let words = Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    bytes[at..][..words.len()].copy_from_slice(&words);
}

#[test]
fn bytes_are_signed_as_the_stamp_the_range_or_the_version_says() {
    const IMOD: u32 = 1_146_047_817;
    for (version, stamp, [least, greatest], expected) in [
        (0, [0, 0], [0.0, 255.0f32], 252.0),
        (0, [0, 0], [0.0, 0.0], 252.0),
        (0, [0, 0], [-4.0, 13.0], -4.0),
        (20140, [0, 0], [0.0, -1.0], -4.0),
        (20141, [0, 0], [0.0, 255.0], 252.0),
        (0, [IMOD, 1], [0.0, 255.0], -4.0),
        (20140, [IMOD, 2], [0.0, 0.0], 252.0),
    ] {
        let mut bytes = mrc(b"    ", &[]);
        set_words(&mut bytes, 12, &[0]);
        set_words(&mut bytes, 76, &[least.to_bits(), greatest.to_bits()]);
        set_words(&mut bytes, 108, &[version]);
        set_words(&mut bytes, 152, &stamp);
        assert_eq!(open("a.mrc", &bytes).unwrap().1[0], expected, "{version} {stamp:?} {greatest}");
    }
}

#[test]
fn the_axes_of_a_tilt_series_may_be_stored_in_any_order() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a.mrc");
    // The value at X, Y and Z has them as its digits.
    let lens = [5, 4, 3];
    for order in [[1, 2, 3], [1, 3, 2], [2, 1, 3], [2, 3, 1], [3, 1, 2], [3, 2, 1]] {
        let mut bytes = mrc(b"    ", &[])[..1024].to_vec();
        let [columns, rows, sections] = order.map(|axis: u32| lens[axis as usize - 1]);
        set_words(&mut bytes, 0, &[columns, rows, sections].map(|len| len as u32));
        set_words(&mut bytes, 64, &order);
        let [a, b, c] = order.map(|axis| 10usize.pow(axis - 1));
        for (section, row, column) in ndarray::indices((sections, rows, columns)) {
            bytes.extend(((a * column + b * row + c * section) as i16).to_le_bytes());
        }
        fs::write(&path, bytes).unwrap();
        let frames = Scan::open(&path).unwrap().projections;
        let value = |(z, y, x)| (100 * (z + 1) + 10 * (y + 2) + x) as f32;
        let expected = ndarray::Array3::from_shape_fn((2, 2, 5), value).into_dyn();
        assert_eq!(frames.shape(), [3, 4, 5]);
        assert_eq!(frames.samples(1..3, 2..4).unwrap().into_f32(), expected, "{order:?}");
    }
    let mut bytes = mrc(b"    ", &[]);
    set_words(&mut bytes, 64, &[1, -2i32 as u32, 3]);
    assert!(open("a.mrc", &bytes).unwrap().0.is_flipped_up_down);
    set_words(&mut bytes, 64, &[1, 1, 3]);
    assert!(refusal(open("a.mrc", &bytes)).contains("MAPC"));
}

#[test]
fn a_list_of_tilts_may_have_any_letter_case() {
    for (series, list) in [("TS.MRC", "TS.TLT"), ("ts.st", "ts.RawTlt"), ("Ts.mrc", "tS.tlt")] {
        let folder = tempdir().unwrap();
        fs::write(folder.path().join(series), mrc(b"    ", &[])).unwrap();
        fs::write(folder.path().join(list), "-60\n1\n58\n").unwrap();
        let scan = Scan::open(folder.path().join(series)).unwrap();
        assert_eq!(scan.degrees.unwrap(), [-60.0, 1.0, 58.0]);
    }
}

#[test]
fn a_fits_count_that_is_negative_or_huge_is_named() {
    let image = [("BITPIX", "8"), ("NAXIS", "2"), ("NAXIS1", "3"), ("NAXIS2", "2")];
    let extension =
        [&[("XTENSION", "'IMAGE   '          ")][..], &image, &[("PCOUNT", "0"), ("GCOUNT", "1")]];
    let primary = [&[("SIMPLE", "T")][..], &image].concat();
    for (before, cards) in
        [(Vec::new(), primary.clone()), (unit(&primary, &[0; 6]), extension.concat())]
    {
        for place in 2..cards.len() {
            for count in ["-1", "9223372036854775807"] {
                let mut cards = cards.clone();
                cards[place].1 = count;
                let message =
                    refusal(open("a.fits", &[&before[..], &unit(&cards, &[0; 6])].concat()));
                assert!(
                    message.contains(&format!("its {} is {count}", cards[place].0)),
                    "{message}"
                );
            }
        }
    }
}

/// Only there is a long file without values known to cost nothing.
#[cfg(unix)]
#[test]
fn a_frame_past_the_limit_is_refused_when_it_is_opened() {
    let folder = tempdir().unwrap();
    let mut series = mrc(b"    ", &[]);
    set_words(&mut series, 0, &[60_000, 60_000, 1, 0]);
    let side = "60000";
    let cards = [("SIMPLE", "T"), ("BITPIX", "8"), ("NAXIS", "3")];
    let cube = unit(&[cards, [("NAXIS1", side), ("NAXIS2", side), ("NAXIS3", "1")]].concat(), &[]);
    let npy = |order: &str| {
        let fields =
            format!("{{'descr': '|u1', 'fortran_order': {order}, 'shape': (1, {side}, {side})}}");
        [&b"\x93NUMPY\x01\x00\x76\x00"[..], format!("{fields:117}\n").as_bytes()].concat()
    };
    for (name, header) in
        [("a.mrc", series), ("a.fits", cube), ("c.npy", npy("False")), ("f.npy", npy("True"))]
    {
        let path = folder.path().join(name);
        fs::write(&path, header).unwrap();
        fs::File::options().write(true).open(&path).unwrap().set_len(3_600_002_880).unwrap();
        let message = refusal(Scan::open(&path));
        assert!(message.contains("60000 × 60000 are past the limit"), "{message}");
    }
}
