//! Reading scans and writing volumes.

use std::fs::{self, File};
use std::path::Path;

use cubelens::io::{SampleType, SamplesMut, Scan, SliceSink, VolumeFile, read_angles};
use cubelens_io::write_dxchange;
use ndarray::{Array1, Array2, Array3, ShapeBuilder, s};
use ndarray_npy::{read_npy, write_npy};
use tempfile::tempdir;
use tiff::encoder::{TiffEncoder, colortype};

use crate::refusal;

fn counts() -> Array3<u16> {
    Array3::from_shape_fn((4, 3, 5), |(frame, row, column)| {
        (40_000 + 100 * frame + 10 * row + column) as u16
    })
}

/// Frames 1 and 2, rows 1 and 2.
fn part(path: &Path) -> Vec<f32> {
    let stack = Scan::open(path).unwrap().projections;
    assert_eq!(stack.shape(), [4, 3, 5], "{path:?}");
    let mut floats = vec![0.0; 20];
    let mut words = vec![0; 20];
    if stack.sample_type() == SampleType::U16 {
        stack.read(1..3, 1..3, SamplesMut::U16(&mut words)).unwrap();
        return words.into_iter().map(f32::from).collect();
    }
    stack.read(1..3, 1..3, SamplesMut::F32(&mut floats)).unwrap();
    floats
}

#[test]
fn every_way_to_store_a_scan_reads_the_same() {
    let folder = tempdir().unwrap();
    let counts = counts();
    let at = |name: &str| folder.path().join(name);
    write_npy(at("u16.npy"), &counts).unwrap();
    write_npy(at("i32.NPY"), &counts.mapv(i32::from)).unwrap();
    write_npy(at("f64.npy"), &counts.mapv(f64::from)).unwrap();
    write_npy(
        at("fortran.npy"),
        &Array3::from_shape_fn(counts.dim().f(), |at| f32::from(counts[at])),
    )
    .unwrap();
    write_npy(at("big.npy"), &counts.mapv(u16::swap_bytes)).unwrap();
    let mut bytes = fs::read(at("big.npy")).unwrap();
    *bytes.iter_mut().find(|byte| **byte == b'<').unwrap() = b'>';
    fs::write(at("big.npy"), bytes).unwrap();

    let mut tiff = TiffEncoder::new(File::create(at("pages.TIF")).unwrap()).unwrap();
    for page in counts.outer_iter() {
        tiff.write_image::<colortype::Gray16>(5, 3, page.as_slice().unwrap()).unwrap();
    }
    let field = Array2::zeros((3, 5));
    let frame = |index| counts.slice(s![index, .., ..]).to_owned();
    write_dxchange(at("raw.h5"), &[0.0, 1.0, 2.0, 3.0], "", field.view(), field.view(), frame)
        .unwrap();
    let file = rust_hdf5::H5File::create(at("i64.hdf5")).unwrap();
    let data =
        file.create_group("exchange").unwrap().new_dataset::<i64>().shape([4, 3, 5]).create("data");
    data.unwrap().write_raw(counts.mapv(i64::from).as_slice().unwrap()).unwrap();
    file.close().unwrap();

    let expected: Vec<f32> =
        counts.slice(s![1..3, 1..3, ..]).iter().map(|&sample| sample.into()).collect();
    for entry in fs::read_dir(folder.path()).unwrap() {
        let path = entry.unwrap().path();
        assert_eq!(part(&path), expected, "{path:?}");
    }
    assert_eq!(Scan::open(at("raw.h5")).unwrap().degrees.unwrap(), [0.0, 1.0, 2.0, 3.0]);
}

#[test]
fn angles_keep_their_precision() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("angles.npy");
    write_npy(&path, &Array1::from(vec![0.1, 36_000.000_001])).unwrap();
    assert_eq!(read_angles(&path).unwrap(), [0.1, 36_000.000_001]);
    write_npy(&path, &Array2::<f64>::zeros((3, 2))).unwrap();
    assert!(refusal(read_angles(&path)).contains("[3, 2]"));
}

#[test]
fn broken_files_are_named() {
    let folder = tempdir().unwrap();
    write_npy(folder.path().join("whole.npy"), &counts()).unwrap();
    let whole = fs::read(folder.path().join("whole.npy")).unwrap();
    let files: [(&str, &[u8]); 5] = [
        ("cut.npy", &whole[..150]),
        ("empty.npy", b""),
        ("text.tif", b"hello"),
        ("text.h5", b"hello"),
        ("a.xyz", b""),
    ];
    for (name, bytes) in files {
        fs::write(folder.path().join(name), bytes).unwrap();
        assert!(refusal(Scan::open(folder.path().join(name))).contains(name));
    }
}

#[test]
fn a_volume_replaces_an_older_file_only_when_it_is_whole() {
    let folder = tempdir().unwrap();
    let volume = counts().mapv(f32::from);
    let path = folder.path().join("volume.npy");
    fs::write(&path, "older").unwrap();
    let begin = |path: &Path| {
        let mut file = VolumeFile::create(path, &[4, 3, 5], "").unwrap();
        file.write(&[0, 1, 2], volume.slice(s![..3, .., ..])).unwrap();
        file
    };
    drop(begin(&path));
    assert!(refusal(begin(&path).finish()).contains("3 of its 4"));
    assert_eq!(fs::read(&path).unwrap(), b"older");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);

    for path in [&path, &path.with_extension("tif")] {
        let mut file = begin(path);
        file.write(&[3], volume.slice(s![3.., .., ..])).unwrap();
        file.finish().unwrap();
        assert_eq!(part(path)[0], 40_110.0);
    }
    assert_eq!(read_npy::<_, Array3<f32>>(&path).unwrap(), volume);
}
