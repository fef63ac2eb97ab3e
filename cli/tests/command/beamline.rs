//! `info`, `center`, and `recon` into folders.

use std::process::Command;

use cubelens::io::Picture;
use cubelens_tests::environment::program;
use ndarray::{ArrayD, Axis};

use crate::Workspace;

fn scanned() -> Workspace {
    let folder = Workspace::new();
    folder.run("phantom -o scan.h5 --size 64 --rows 7");
    folder.run("recon scan.h5 -o whole.npy");
    folder
}

fn names(folder: &Workspace, name: &str) -> Vec<String> {
    let entries = std::fs::read_dir(folder.path(name)).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn assert_whole(folder: &Workspace) {
    let whole: ArrayD<f32> = folder.load("whole.npy");
    assert_eq!(names(folder, "slices").len(), 7);
    for (row, expected) in whole.axis_iter(Axis(0)).enumerate() {
        let slice = Picture::open(folder.path(&format!("slices/slice_{row:05}.tif"))).unwrap();
        assert!(slice.grey().iter().eq(expected.iter()), "{row}");
    }
}

#[test]
fn info_and_center_tell_of_a_scan() {
    let folder = scanned();
    let info = folder.run("info scan.h5");
    assert!(
        info["shape"] == serde_json::json!([101, 7, 64])
            && info["flats"] == 1
            && info["type"] == "u16"
    );
    let report = folder.run("center scan.h5 --try 31..32 --step 0.5 -o trials/");
    assert!((report["center"].as_f64().unwrap() - 31.5).abs() < 0.1, "{report}");
    assert_eq!(names(&folder, "trials"), ["center_0031.00.tif", "center_0031.50.tif", "sheet.png"]);
    folder.run("recon scan.h5 --center 31 --rows 3..4 -o expected.npy");
    let trial = Picture::open(folder.path("trials/center_0031.00.tif")).unwrap().grey().into_dyn();
    assert!(cubelens_tests::distance(&trial, &folder.load::<f32>("expected.npy")) < 1e-4);
}

#[test]
fn hdf5_holds_the_volume_and_its_parameters() {
    let folder = scanned();
    folder.run("recon scan.h5 -o volume.h5");
    let data = rust_hdf5::H5File::open(folder.path("volume.h5"))
        .unwrap()
        .dataset("exchange/data")
        .unwrap();
    assert!(data.read_raw::<f32>().unwrap().iter().eq(&folder.load::<f32>("whole.npy")));
    let parameters: serde_json::Value =
        data.attr("parameters").unwrap().read_string().unwrap().parse().unwrap();
    assert!(parameters["input"] == "scan.h5" && parameters["filter"] == "ramp");
    assert!(parameters.get("shape").is_none(), "tifffile takes that key for its own");
}

#[test]
fn a_flat_darker_than_its_dark_gets_a_warning() {
    let folder = scanned();
    folder.save("dark.npy", &ndarray::Array2::from_elem((7, 64), 90u16));
    assert!(folder.run_verbosely("info scan.h5 --flat dark.npy").1.contains("swapped"));
    assert!(!folder.run_verbosely("info scan.h5 --dark dark.npy").1.contains("swapped"));
}

#[test]
fn resuming_makes_only_what_is_missing_or_cut_short() {
    let folder = scanned();
    folder.run("recon scan.h5 --rows 1..5 -o slices/");
    let cut = std::fs::File::options().write(true).open(folder.path("slices/slice_00002.tif"));
    cut.unwrap().set_len(5000).unwrap();
    std::fs::write(folder.path("slices/.slice_00005.tif.Ab12Cd.partial"), "left by a kill")
        .unwrap();
    let refused = folder.start("recon scan.h5 --filter hann --resume -o slices/").stderr;
    assert!(String::from_utf8(refused).unwrap().contains("other parameters"));
    folder.save("flat.npy", &ndarray::Array2::from_elem((7, 64), 49_000u16));
    let refused = folder
        .start("recon scan.h5 --flat flat.npy --center 31.5 --rows 6..7 --resume -o slices/")
        .stderr;
    assert!(String::from_utf8(refused).unwrap().contains("other parameters"));
    assert_eq!(folder.run("recon scan.h5 --resume -o slices/")["written"], 4);
    assert_eq!(folder.run("recon scan.h5 --resume -o slices/")["written"], 0);
    assert_whole(&folder);
    assert!(folder.refusal("recon scan.h5 --resume").contains("folder"));
}

#[test]
fn shards_add_up_also_when_some_are_empty() {
    let folder = scanned();
    (0..9)
        .for_each(|index| drop(folder.run(&format!("recon scan.h5 --shard {index}/9 -o slices/"))));
    assert_whole(&folder);
    folder.run("recon scan.h5 --bin 3 -o binned/");
    assert_eq!(names(&folder, "binned"), ["slice_00000.tif", "slice_00003.tif"]);
}

#[test]
fn mpirun_shares_a_scan_among_its_ranks() {
    let Some(mpirun) = program("mpirun") else { return };
    let folder = scanned();
    let mut command = Command::new(mpirun);
    command.args(["--allow-run-as-root", "--oversubscribe", "-n", "3"]).arg(crate::binary());
    command.args("recon scan.h5 --shard auto --backend cpu -o slices/".split(' '));
    let output = command.current_dir(folder.path("")).output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.success()
            && ["0..2", "2..4", "4..7"].iter().all(|part| stderr.contains(part)),
        "{stderr}"
    );
    assert_whole(&folder);
}

/// The shell's limit on the size of a file stands for a full disk.
#[cfg(unix)]
#[test]
fn a_full_disk_or_a_signal_leaves_nothing_that_looks_whole() {
    let folder = scanned();
    let shell = |script: &str| {
        Command::new("sh")
            .args(["-c", script])
            .arg(crate::binary())
            .current_dir(folder.path(""))
            .output()
            .unwrap()
    };
    std::fs::create_dir(folder.path("out")).unwrap();
    for name in ["", "a.npy", "a.tif", "a.h5"] {
        let output =
            shell(&format!("ulimit -f 10; exec $0 recon scan.h5 --backend cpu -o out/{name}"));
        assert!(
            output.status.code() == Some(1) && names(&folder, "out").is_empty(),
            "{name}: {output:?}"
        );
    }
    folder.run("phantom -o large.h5 --size 512 --rows 200");
    let script = "(until ls -A out | grep -q partial; do sleep 0.01; done; kill $$) >&- 2>&- &
        exec $0 recon large.h5 --backend cpu --memory 60M -o out/a.npy";
    assert!(!shell(script).status.success() && names(&folder, "out").is_empty());
}

#[test]
fn info_refuses_a_detector_past_the_limit() {
    let folder = Workspace::new();
    folder.save("wide.npy", &ndarray::Array3::<f32>::zeros((0, 1, 1 << 45)));
    let done = folder.start("info wide.npy --flat 2 --dark 1");
    assert!(String::from_utf8(done.stderr).unwrap().contains("past the limit"));
}
