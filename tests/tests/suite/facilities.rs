//! What files and their names say of a scan, and flats and darks from elsewhere.

use std::path::Path;

use cubelens::io::{Field, Picture, Role, Scan, Stack};
use ndarray::Array4;
use proptest::prelude::*;
use rust_hdf5::H5File;
use tempfile::tempdir;

use crate::{refusal, seeded};

/// The first pixel of each frame.
fn marks(stack: &dyn Stack) -> Vec<f32> {
    let [frames, _, columns] = stack.shape();
    stack.samples(0..frames, 0..1).unwrap().into_f32().into_iter().step_by(columns).collect()
}

fn write_frame(folder: &Path, name: &str, mark: usize) {
    Picture::from_values(Array4::from_elem((1, 2, 3, 1), mark as f32))
        .save(folder.join(format!("{name}.tif")))
        .unwrap();
}

/// Each dataset counts up from zero, unless it has one value, which is given.
fn write_file(path: &Path, datasets: &[(&str, &[u64], f64)]) -> H5File {
    let file = H5File::create(path).unwrap();
    let mut groups = std::collections::BTreeSet::new();
    for &(name, shape, first) in datasets {
        for (end, _) in name.match_indices('/').filter(|&(end, _)| groups.insert(&name[..end])) {
            file.create_group(&name[..end]).unwrap();
        }
        let values =
            Vec::from_iter((0..shape.iter().product()).map(|count: u64| first + count as f64));
        file.new_dataset::<f64>().shape(shape).create(name).unwrap().write_raw(&values).unwrap();
    }
    file
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn frames_are_in_the_order_of_their_taking(count in 7..15usize, style in 0..5usize) {
        let folder = tempdir().unwrap();
        let step = 180.0 / count as f64;
        let golden = |taken: usize| taken as f64 * 111.25 % 180.0;
        for taken in 0..count {
            let angle = step * taken as f64;
            let name = [
                format!("rock-{taken}"),
                format!("scan1.{taken}"),
                format!("rock_{}", (angle * 100.0).round() / 100.0),
                format!("rock_{:.1}", angle - 90.0),
                format!("run7_{:.2}deg_{taken:03}", golden(taken)),
            ];
            write_frame(folder.path(), &name[style], taken);
        }
        let scan = Scan::open(folder.path()).unwrap();
        prop_assert_eq!(marks(&*scan.projections), Vec::from_iter((0..count).map(|taken| taken as f32)));
        let second = scan.degrees.map(|degrees| degrees[1]);
        let expected = [None, None, None, Some(step - 90.0), Some(golden(1))][style];
        prop_assert!(second.is_some() == expected.is_some() && (second.unwrap_or(0.0) - expected.unwrap_or(0.0)).abs() < 0.06);
    }
}

#[test]
fn only_the_frames_of_a_role_are_taken() {
    let [own, other] = [(); 2].map(|()| tempdir().unwrap());
    (0..5).for_each(|taken| write_frame(own.path(), &format!("bone_{taken}"), taken));
    let scan = Scan::open(own.path()).unwrap();
    assert!(refusal(scan.open_reference(own.path(), Role::Flat)).contains("named as a flat"));

    for (name, mark) in [("ob_1", 11), ("ob_2", 12), ("ob_10", 13), ("bonedrk", 20)] {
        write_frame(other.path(), name, mark);
    }
    let taken = |source: &Path, role| marks(&*scan.open_reference(source, role).unwrap());
    assert_eq!(taken(other.path(), Role::Flat), [11.0, 12.0, 13.0]);
    assert_eq!(taken(other.path(), Role::Dark), [20.0]);
    assert_eq!(taken(&other.path().join("ob_?.tif"), Role::Flat), [11.0, 12.0]);
    assert!(
        refusal(scan.open_reference(other.path().join("x*.tif"), Role::Flat))
            .contains("no file matches")
    );

    let path = other.path().join("scan.h5");
    let datasets: [(_, &[u64], _); 3] = [
        ("exchange/data", &[4, 2, 3], 0.0),
        ("exchange/data_white_pre", &[1, 2, 3], 100.0),
        ("exchange/data_white_post", &[2, 2, 3], 200.0),
    ];
    write_file(&path, &datasets).close().unwrap();
    assert_eq!(taken(&path, Role::Flat), [100.0, 200.0, 206.0]);
    assert_eq!(Scan::open(&path).unwrap().flats_around, Some([1, 2]));
    assert!(refusal(scan.open_reference(&path, Role::Dark)).contains("without a dark"));
    assert_eq!(taken(&other.path().join("scan.h5:/exchange/data_white_pre"), Role::Dark), [100.0]);
}

#[test]
fn a_sinogram_takes_tomoscans_values() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("scan.h5");
    let datasets: [(_, &[u64], _); 5] = [
        ("exchange/data", &[3, 4], 0.0),
        ("process/acquisition/flat_fields/flat_field_value", &[1], 900.0),
        ("process/acquisition/dark_fields/dark_field_value", &[1], 9.0),
        ("process/acquisition/rotation/rotation_start", &[1], 30.0),
        ("process/acquisition/rotation/rotation_step", &[1], -60.0),
    ];
    write_file(&path, &datasets).close().unwrap();
    let scan = Scan::open(path).unwrap();
    assert!(scan.is_sinogram && marks(&*scan.projections) == [0.0, 4.0, 8.0]);
    assert!(matches!(
        (scan.flat, scan.dark),
        (Some(Field::Constant(900.0)), Some(Field::Constant(9.0)))
    ));
    assert_eq!(scan.degrees.unwrap(), [30.0, -30.0, -90.0]);
}

#[test]
fn a_half_turn_about_y_is_the_flip_that_the_version_says() {
    for (version, flips) in [(1.4, [false, true]), (2.0, [true, false])] {
        let folder = tempdir().unwrap();
        let path = folder.path().join("scan.nx");
        let datasets: [(_, &[u64], _); 3] = [
            ("entry/instrument/detector/data", &[3, 2, 4], 0.0),
            ("entry/instrument/detector/image_key", &[3], 0.0),
            ("entry/instrument/detector/transformations/ry", &[], 180.0),
        ];
        let file = write_file(&path, &datasets);
        file.root_group().group("entry").unwrap().set_attr_numeric("version", &version).unwrap();
        file.close().unwrap();
        let scan = Scan::open(path).unwrap();
        assert_eq!([scan.is_flipped_left_right, scan.is_flipped_up_down], flips, "{version}");
    }
}

#[test]
fn the_setup_is_read_in_its_own_units_or_left_unknown() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("scan.h5");
    let setup = |datasets: &[(&str, &[u64], f64)], units: &[(&str, &str)]| {
        let file = write_file(&path, datasets);
        for (name, unit) in units {
            let attribute = file
                .dataset_writer(name)
                .unwrap()
                .new_attr::<rust_hdf5::VarLenUnicode>()
                .shape(())
                .create("units");
            attribute.unwrap().write_string(unit).unwrap();
        }
        drop(file);
        let scan = Scan::open(&path).unwrap();
        [scan.pixel_size, scan.energy, scan.distance]
    };
    let [size, energy] = [
        "measurement/instrument/detector/actual_pixel_size_x",
        "measurement/instrument/monochromator/energy",
    ];
    let exchange = |values: [f64; 2]| {
        [("exchange/data", &[2, 2, 3][..], 0.0), (size, &[1], values[0]), (energy, &[1], values[1])]
    };
    assert_eq!(
        setup(&exchange([6.5e-7, 25.0 * 1.602_176_634e-16]), &[]),
        [Some(0.65), Some(25.0), None]
    );
    assert_eq!(
        setup(&exchange([650.0, 25e3]), &[(size, "nm"), (energy, "eV")]),
        [Some(0.65), Some(25.0), None]
    );
    // These are no metres and joules.
    assert_eq!(setup(&exchange([0.65, 25.0]), &[]), [None; 3]);

    let [size, distance] =
        ["entry/instrument/detector/x_pixel_size", "entry/instrument/detector/distance"];
    let energy = "entry/beam/incident_energy";
    let nexus = [
        ("entry/instrument/detector/data", &[2, 2, 3][..], 0.0),
        ("entry/instrument/detector/image_key", &[2], 0.0),
        (size, &[1], 0.002),
        (energy, &[1], 30.0),
        (distance, &[1], 12.5),
    ];
    assert_eq!(
        setup(&nexus, &[(size, "mm"), (energy, "keV"), (distance, "Centimetres")]),
        [Some(2.0), Some(30.0), Some(125.0)]
    );
    assert_eq!(setup(&nexus, &[(size, "pixels")]), [None; 3]);
}
