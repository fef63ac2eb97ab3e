//! Reads any bytes as the file that `FUZZ_FILE` names, such as `a.tif`, in every way that we read one.
#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use cubelens_io::{NumbersFile, PictureFile, Scan, read_angles};

/// Larger pages are within the limits, but only slow the search.
const SAMPLES: usize = 1 << 22;

static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_FILE").expect("FUZZ_FILE names the kind of file");
    tempfile::tempdir().expect("there is a temporary folder").keep().join(name)
});

fn is_small(shape: &[usize]) -> bool {
    shape.iter().try_fold(1usize, |count, &len| count.checked_mul(len)).is_some_and(|count| count <= SAMPLES)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    std::fs::write(&*PATH, bytes).expect("the file can be written");
    if let Ok(mut file) = PictureFile::open(&*PATH)
        && is_small(&file.shape())
    {
        let _ = file.read(usize::MAX).map(|picture| picture.grey());
    }
    if let Ok(mut file) = NumbersFile::open(&*PATH)
        && is_small(file.shape())
    {
        let _ = file.read(1);
    }
    if let Ok(scan) = Scan::open(&*PATH)
        && is_small(&scan.projections.shape())
    {
        let [frames, rows, _] = scan.projections.shape();
        let _ = (scan.projections.samples(0..frames, 0..rows), scan.looks_raw());
    }
    let _ = read_angles(&*PATH);
});
