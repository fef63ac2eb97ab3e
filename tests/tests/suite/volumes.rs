//! What `reconstruct` stores: whole numbers, voxel sizes and OME-Zarr. Python's tests read the formats
//! with other programs.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use cubelens::io::{Picture, Scan};
use cubelens::tomography::{Geometry, Phantom, Pipeline, ReconOptions, ReconReport, reconstruct};
use cubelens::{Device, Job, JobOptions, WarningKind};
use cubelens_tests::cases::volume::{check_circle, check_window};
use cubelens_tests::{distance, environment};
use ndarray::{Array3, s};
use proptest::prelude::*;
use serde_json::{Value, json};
use tempfile::tempdir;
use zarrs::storage::WritableStorageTraits;

use crate::{refusal, seeded};

/// Line integrals of a phantom that is `gain(row)` times as dense.
fn scan(rows: usize, columns: usize, gain: impl Fn(usize) -> f32) -> Scan {
    let sinogram =
        Phantom::shepp_logan(0.4 * columns as f64).sinogram(&Geometry::half_turn(columns, 24));
    let frames = Array3::from_shape_fn((24, rows, columns), |(angle, row, column)| {
        gain(row) * sinogram[(angle, column)]
    });
    Scan::from_samples("scan", frames).unwrap()
}

fn options(scan: &Scan, mut fields: Value) -> ReconOptions {
    fields["center"] = json!((scan.projections.shape()[2] as f64 - 1.0) / 2.0);
    serde_json::from_value(fields).unwrap()
}

fn store(
    device: &Device,
    scan: &Scan,
    fields: Value,
    path: &Path,
) -> cubelens::Result<ReconReport> {
    reconstruct(
        &Job::new(JobOptions::default()).with_device(device),
        scan.clone(),
        &options(scan, fields),
        path,
    )
}

fn floats(device: &Device, scan: &Scan, fields: Value) -> Array3<f32> {
    Pipeline::new(device, scan.clone(), options(scan, fields).pipeline).unwrap().volume().unwrap()
}

fn files_below(folder: &Path) -> Vec<std::path::PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

fn level(path: &Path, number: usize) -> Array3<f32> {
    let memory = Arc::new(zarrs::storage::store::MemoryStore::new());
    for file in files_below(&path.join(number.to_string())) {
        let key = zarrs::storage::StoreKey::new(file.strip_prefix(path).unwrap().to_str().unwrap());
        memory.set(&key.unwrap(), fs::read(&file).unwrap().into()).unwrap();
    }
    let array = zarrs::array::Array::open(memory, &format!("/{number}")).unwrap();
    let shape: [usize; 3] = std::array::from_fn(|axis| array.shape()[axis] as usize);
    Array3::from_shape_vec(shape, array.retrieve_array_subset(&array.subset_all()).unwrap())
        .unwrap()
}

fn is_image(path: &Path) -> bool {
    [".zattrs", "zarr.json"].iter().any(|name| {
        fs::read_to_string(path.join(name)).is_ok_and(|text| text.contains("multiscales"))
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn windows_and_circles_follow_their_definitions(
        len in 1..700usize, low in -10.0..10.0f64, width in 0.1..30.0f64, side in 1..70usize, ratio in 0.05..1.5f64, seed: u64,
    ) {
        for device in environment::devices() {
            pollster::block_on(check_window(&device, len, [low, low + width], seed)).unwrap();
            pollster::block_on(check_circle(&device, side, ratio)).unwrap();
        }
    }
}

#[test]
fn every_format_holds_the_same_whole_numbers() {
    let scan = scan(7, 33, |row| 1.0 + row as f32);
    let settings = json!({ "rows": { "start": 1, "end": 6 }, "circle": 0.9, "roi": [1, 2, 31, 27], "memory": 2_000_000 });
    for device in environment::devices() {
        let values = floats(&device, &scan, settings.clone());
        assert!(values[(0, 0, 0)] == 0.0 && values[(0, 14, 15)] > 0.1);
        for (dtype, greatest) in [("u8", 255.0), ("u16", 65_535.0)] {
            let expected = values.mapv(|value| greatest * ((value + 0.5) / 4.0).clamp(0.0, 1.0));
            let folder = tempdir().unwrap();
            let mut fields = settings.clone();
            fields["dtype"] = json!(dtype);
            fields["window"] = json!([-0.5, 3.5]);
            for name in ["v.npy", "v.tif", "v.ome.tif", "v.h5", "v.mrc", "slices/"] {
                let path = folder.path().join(name);
                assert_eq!(
                    store(&device, &scan, fields.clone(), &path).unwrap().window,
                    Some([-0.5, 3.5])
                );
                let stored =
                    Scan::open(&path).unwrap().projections.samples(0..5, 0..27).unwrap().into_f32();
                assert!(
                    (stored - &expected).iter().all(|error| error.abs() < 0.52),
                    "{name} of {dtype}"
                );
            }
            store(&device, &scan, fields, &folder.path().join("v.png")).unwrap();
            let shown = Picture::open(folder.path().join("v.png")).unwrap().grey();
            assert!((shown - expected.slice(s![2, .., ..])).iter().all(|error| error.abs() < 0.52));
        }
    }
}

#[test]
fn a_chosen_window_is_the_whole_scans_and_warns_where_it_clips() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("v.npy");
    let scan = scan(80, 32, |row| if row == 41 { 40.0 } else { 1.0 });
    let job = Job::new(JobOptions::default()).with_device(&environment::cpu());
    let window = |fields| {
        reconstruct(&job, scan.clone(), &options(&scan, fields), &path).unwrap().window.unwrap()
    };
    assert!(window(json!({ "dtype": "u16" }))[1] > 20.0 && job.warnings().is_empty());
    let of_one = window(json!({ "dtype": "u16", "auto": false, "rows": { "start": 3, "end": 4 } }));
    assert!(job.warnings().is_empty() && of_one[0] < 0.0 && (0.5..2.0).contains(&of_one[1]));
    assert_eq!(window(json!({ "dtype": "u16", "auto": false })), of_one);
    assert!(
        job.warnings()[0].kind == WarningKind::Clipped
            && job.warnings()[0].message.contains("slice 41;")
    );
}

#[test]
fn a_zarr_has_a_pyramid_of_means_whoever_writes_its_blocks() {
    let folder = tempdir().unwrap();
    let device = environment::cpu();
    let scan = scan(133, 521, |row| 1.0 + (row % 7) as f32);
    let roi = json!([0, 250, 521, 11]);
    let volume = floats(&device, &scan, json!({ "roi": roi }));
    for format in [2, 3] {
        let path = folder.path().join(format!("v{format}.zarr"));
        let run = |mut fields: Value| {
            fields["roi"] = roi.clone();
            fields["zarr_format"] = json!(format);
            store(&device, &scan, fields, &path).map(|report| report.written)
        };
        assert_eq!(run(json!({ "shard": { "index": 1, "count": 2 } })).unwrap(), 69);
        assert!(!is_image(&path));
        assert!(
            refusal(run(json!({ "shard": { "index": 0, "count": 2 }, "filter": "hann" })))
                .contains("filter")
        );
        assert_eq!(run(json!({ "resume": true })).unwrap(), 64);
        let chunk = path.join(if format == 2 { "2/4/0/0" } else { "2/c/4/0/0" });
        fs::write(&chunk, &fs::read(&chunk).unwrap()[..9]).unwrap();
        assert_eq!([0; 2].map(|_| run(json!({ "resume": true })).unwrap()), [5, 0]);

        assert!(is_image(&path) && level(&path, 0) == volume && !path.join("3").exists());
        for number in [1, 2] {
            let fine = level(&path, number - 1).mapv(f64::from);
            let (depth, height, width) = fine.dim();
            let means = Array3::from_shape_fn(
                (depth.div_ceil(2), height.div_ceil(2), width.div_ceil(2)),
                |(z, y, x)| {
                    fine.slice(s![
                        2 * z..depth.min(2 * z + 2),
                        2 * y..height.min(2 * y + 2),
                        2 * x..width.min(2 * x + 2)
                    ])
                    .mean()
                    .unwrap()
                },
            );
            assert!(distance(&level(&path, number), &means) < 1e-6);
        }
    }
}

#[test]
fn a_zarr_replaces_only_what_can_be_made_again() {
    let folder = tempdir().unwrap();
    let device = environment::cpu();
    let path = folder.path().join("v.zarr");
    let small = scan(3, 16, |_| 1.0);
    store(&device, &scan(70, 16, |_| 2.0), json!({ "zarr_format": 3 }), &path).unwrap();
    let overwriting = JobOptions { overwrite: true, ..Default::default() };
    let job = Job::new(overwriting).with_device(&device);
    reconstruct(&job, small.clone(), &options(&small, json!({})), &path).unwrap();
    assert!(
        level(&path, 0) == floats(&device, &small, json!({})) && !path.join("zarr.json").exists()
    );

    fs::create_dir(path.join("labels")).unwrap();
    let inside = path.join("labels/scan.npy");
    store(&device, &small, json!({}), &inside).unwrap();
    assert!(
        refusal(reconstruct(
            &job,
            Scan::open(&inside).unwrap(),
            &options(&small, json!({})),
            &path
        ))
        .contains("holds the input")
    );

    fs::write(path.join(".zattrs"), "{}").unwrap();
    assert!(
        refusal(store(&device, &small, json!({}), &path)).contains("no volume of ours")
            && inside.exists()
    );
    reconstruct(&job, small.clone(), &options(&small, json!({})), &path).unwrap();
    assert!(is_image(&path) && !inside.exists());

    let other = folder.path().join("notes.zarr");
    fs::create_dir(&other).unwrap();
    fs::write(other.join("notes.txt"), "precious").unwrap();
    assert!(
        refusal(reconstruct(&job, small.clone(), &options(&small, json!({})), &other))
            .contains("no Zarr store")
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_in_memory_has_the_bytes_of_one_on_the_disk() {
    let folders = [tempdir().unwrap(), tempfile::tempdir_in("/dev/shm").unwrap()];
    let scan = scan(9, 37, |row| row as f32);
    for name in ["v.tif", "v.h5", "v.mrc"] {
        let [on_disk, in_memory] = folders.each_ref().map(|folder| {
            store(&environment::cpu(), &scan, json!({}), &folder.path().join(name)).unwrap();
            fs::read(folder.path().join(name)).unwrap()
        });
        assert!(on_disk == in_memory, "{name}");
    }
}
