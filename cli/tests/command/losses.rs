//! Nobody else's file is replaced, a volume outlives the runs that fail, and two volumes never mix.

use std::fs;

use ndarray::{Array3, Axis, s};
use serde_json::{Value, json};

use crate::Workspace;
use crate::safety::contents;

const OUTPUTS: [&str; 2] = ["slices/", "volume.zarr"];
const RECON: &str =
    "recon scan.npy --center 7.5 --angles 0..180 --flat 1000 --dark 0 --no-remove-rings";

/// Counts with a dead column, which only the slices' own warning tells of.
fn counts() -> Array3<u16> {
    let mut counts =
        cubelens_tests::noise((12, 70, 16), 1).mapv(|value| (800.0 + 50.0 * value) as u16);
    counts.slice_mut(s![.., .., 3]).fill(0);
    counts
}

fn with_scan() -> Workspace {
    let folder = Workspace::new();
    folder.save("scan.npy", &counts());
    folder
}

fn write_tiff(folder: &Workspace, name: &str) {
    let mut file = fs::File::create(folder.path(name)).unwrap();
    let mut encoder = tiff::encoder::TiffEncoder::new(&mut file).unwrap();
    encoder.write_image::<tiff::encoder::colortype::Gray8>(8, 8, &[7; 64]).unwrap();
}

#[test]
fn only_our_own_tiff_and_mrc_files_are_replaced_unasked() {
    let folder = with_scan();
    fs::create_dir(folder.path("labels")).unwrap();
    for name in ["raw.tif", "raw.ome.tif", "misnamed.npy", "labels/slice_0099.tif"] {
        write_tiff(&folder, name);
    }
    // A program that has processed our volume has added its label.
    folder.run(&format!("{RECON} -o aligned.mrc"));
    let mut bytes = fs::read(folder.path("aligned.mrc")).unwrap();
    bytes[304..312].copy_from_slice(b"NEWSTACK");
    fs::write(folder.path("aligned.mrc"), bytes).unwrap();
    fs::write(folder.path("unsigned.st"), [1; 2000]).unwrap();
    for output in
        ["raw.tif", "raw.ome.tif", "misnamed.npy", "labels/", "aligned.mrc", "unsigned.st"]
    {
        let line = format!("{RECON} --rows 0..4 --dtype u16 -o {output}");
        assert!(folder.harmless(&line).contains("--overwrite"), "{output}");
        folder.run(&format!("{line} --overwrite"));
        folder.run(&line);
    }
    assert_eq!(contents(&folder.path("labels")).len(), 4);

    write_tiff(&folder, "raw.tif");
    assert!(folder.harmless("blur raw.ome.tif --sigma 1 -o raw.tif").contains("--overwrite"));
    folder.run("blur raw.tif --sigma 1 -o raw.tif");
    folder.run("blur raw.ome.tif --sigma 1 -o raw.tif");
}

#[test]
fn a_database_is_replaced_only_as_we_left_it() {
    let folder = Workspace::new();
    fs::create_dir(folder.path("photos")).unwrap();
    for name in ["a", "b"] {
        folder.run(&format!("phantom -o photos/{name}.png --size 64 --angles 64"));
    }
    let change = |name: &str, statement: &str| {
        rusqlite::Connection::open(folder.path(name)).unwrap().execute_batch(statement).unwrap();
        assert!(folder.harmless(&format!("colmap photos -o {name}")).contains("--overwrite"));
        folder.run(&format!("colmap photos -o {name} --overwrite"));
        folder.run(&format!("colmap photos -o {name}"));
    };
    change("lab.db", "CREATE TABLE samples (name)");
    change("lab.db", "UPDATE cameras SET prior_focal_length = 1");
    change("lab.db", "PRAGMA journal_mode = WAL; DELETE FROM matches");
}

#[test]
fn a_whole_volume_outlives_every_other_run() {
    let folder = with_scan();
    folder.save("other.npy", &(counts() / 2));
    for output in OUTPUTS {
        folder.run(&format!("{RECON} -o {output}"));
        let before = contents(folder.0.path());
        for other in ["--filter hann", "--filter hann --rows 2..4", "--filter hann --shard 1/2"] {
            assert!(
                folder.harmless(&format!("{RECON} {other} -o {output}")).contains("--overwrite")
            );
        }
        let other_scan = RECON.replace("scan.npy", "other.npy");
        assert!(folder.harmless(&format!("{other_scan} -o {output}")).contains("another scan"));
        assert!(folder.harmless(&format!("{RECON} --strict -o {output}")).contains("bad-pixels"));
        folder.start(&format!("{RECON} --rows 5..6 -o {output}"));
        assert!(contents(folder.0.path()) == before, "{output}");
    }
}

#[test]
fn shards_may_each_overwrite_and_leave_one_volume() {
    let folder = with_scan();
    for output in OUTPUTS {
        folder.run(&format!("{RECON} -o {output}"));
        for shard in 0..2 {
            folder.run(&format!("{RECON} --filter hann --shard {shard}/2 --overwrite -o {output}"));
        }
        assert_eq!(
            folder.run(&format!("{RECON} --filter hann --resume -o {output}"))["written"],
            0
        );
    }
    folder.run(&format!("{RECON} --rows 2..4 --overwrite -o slices/"));
    assert_eq!(contents(&folder.path("slices")).len(), 2);
}

#[test]
fn a_copy_of_a_scan_is_resumed_and_another_version_is_not() {
    let folder = with_scan();
    folder.save("copy.npy", &counts().mapv(f32::from));
    for output in OUTPUTS {
        let written = &folder.run(&format!("{RECON} --shard 0/2 -o {output}"))["written"];
        let resume = format!("{} --resume -o {output}", RECON.replace("scan.npy", "copy.npy"));
        for frame in [1, 6, 10] {
            let mut changed = counts();
            changed.index_axis_mut(Axis(0), frame).mapv_inplace(|count| count + 1);
            folder.save("changed.npy", &changed);
            assert!(folder.harmless(&resume.replace("copy", "changed")).contains("another scan"));
        }
        assert_eq!(folder.run(&resume)["written"], 70 - written.as_u64().unwrap());
    }
}

#[test]
fn resuming_keeps_what_the_first_run_chose() {
    let folder = with_scan();
    let recon =
        "recon scan.npy --flat 1000 --dark 0 --method tv --iterations 2 --dtype u8 -o slices/";
    let chosen = "--center 6.25 --weight 0.001 --allow-negative --extend false --window=-1..1";
    let first = folder.run(&format!("{recon} {chosen} --rows 0..4"));
    let second = folder.run(&format!("{recon} --resume --rows 0..6"));
    assert_eq!(second["written"], 2);
    for key in ["center", "weight", "allow_negative", "extend", "window"] {
        assert_eq!(first[key], second[key], "{key}");
    }
}

#[test]
fn resuming_removes_all_that_a_killed_run_left() {
    let folder = with_scan();
    let left = [
        "slices/.slice_00003.tif.Ab12Cd.partial",
        "volume.zarr/..zattrs.Ab12Cd.partial",
        "volume.zarr/0/..zarray.Ab12Cd.partial",
        "volume.zarr/0/..block_00001.Ab12Cd.partial",
        "volume.zarr/0/2/0/.0.Ab12Cd.partial",
        "volume.zarr/.cubelens.Ab12Cd.run",
    ];
    for output in OUTPUTS {
        folder.run(&format!("{RECON} -o {output}"));
    }
    let before = contents(folder.0.path());
    left.iter().for_each(|name| fs::write(folder.path(name), "").unwrap());
    for output in OUTPUTS {
        folder.run(&format!("{RECON} --resume -o {output}"));
    }
    assert!(contents(folder.0.path()) == before);
}

#[test]
fn what_others_have_added_to_a_store_stays() {
    for (format, file, place) in [(2, ".zattrs", ""), (3, "zarr.json", "/attributes/ome")] {
        let folder = with_scan();
        let line = format!("{RECON} --zarr-format {format} -o volume.zarr");
        folder.run(&line);
        let path = folder.path("volume.zarr").join(file);
        let read = || serde_json::from_slice::<Value>(&fs::read(&path).unwrap()).unwrap();
        let mut group = read();
        group.pointer_mut(place).unwrap()["omero"] = json!({ "channels": [] });
        fs::write(&path, group.to_string()).unwrap();
        fs::create_dir(folder.path("volume.zarr/labels")).unwrap();
        for flags in ["", "--resume", "--filter hann --overwrite"] {
            folder.run(&format!("{line} {flags}"));
            let group = read();
            let attributes = group.pointer(place).unwrap();
            assert!(
                attributes["omero"].is_object() && attributes["multiscales"].is_array(),
                "{flags}"
            );
            assert!(folder.path("volume.zarr/labels").is_dir());
        }
    }
}
