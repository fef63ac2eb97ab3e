//! Files of settings, plans, batches and trials.

use std::fs;

use cubelens::io::Picture;
use cubelens::tomography::{Geometry, Phantom};
use cubelens_tests::noise;
use ndarray::Array3;
use serde_json::Value;

use crate::Workspace;

fn scanned() -> Workspace {
    let folder = Workspace::new();
    folder.run("phantom -o scan.h5 --size 64 --rows 5");
    folder
}

#[test]
fn settings_are_flags_and_the_command_line_wins() {
    let folder = scanned();
    let flags = "--center 31.5 --rows 1..4 --remove-rings --skip 3,7..9 --circle --roi 2,3,50,40 --dtype u8 --window -0.1..0.2";
    let settings = "\u{feff}# tonight\r\ncenter = 31.5\r\nrows = [1, 4]\nRemove_Rings = true\nskip = [3, '7..9']\ncircle = true
        roi = [2, 3, 50, 40]\ndtype = 'u8'\nwindow = [-0.1, 0.2]\nfilter = 'hann'\nresume = false
        angles-path = '/absent'\noutput = 'a.npy'\n";
    fs::write(folder.path("job.toml"), settings).unwrap();
    for (more, filter) in [("", "hann"), ("--filter parzen", "parzen")] {
        folder.run(&format!("recon scan.h5 --config job.toml --angles 0..180 {more}"));
        folder.run(&format!("recon scan.h5 {flags} --angles 0..180 --filter {filter} -o b.npy"));
        assert_eq!(folder.load::<u8>("a.npy"), folder.load::<u8>("b.npy"));
    }
    for (text, cause) in [
        ("centre = 3", "job.toml: there is no option centre; the nearest is --center"),
        ("[recon]\ncenter = 3", "[recon] is a table"),
        ("remove-rings = 'yes'", "--remove-rings: expected true or false"),
        ("center = true", "--center: expected a number"),
        ("window = '2..1'\ndtype = 'u8'", "--window: 2..1"),
    ] {
        fs::write(folder.path("job.toml"), text).unwrap();
        assert!(folder.refusal("recon scan.h5 --config job.toml").contains(cause), "{text}");
    }
    fs::write(folder.path("job.tif"), "center = 31.5").unwrap();
    assert!(!folder.start("recon scan.h5 --config job.tif -o job.tif").status.success());
}

#[test]
fn a_batch_goes_on_after_a_failure_and_then_fails() {
    let folder = scanned();
    folder.run("phantom -o other.h5 --size 48 --rows 2");
    let line = "recon scan.h5 absent.h5 other.h5 --strict -o out/deep/{name}.npy";
    let done = folder.start(&format!("{line} --json"));
    let report: Value = serde_json::from_slice(&done.stdout).unwrap();
    let scans = &report["scans"];
    assert!(
        done.status.code() == Some(1) && scans[1]["error"].as_str().unwrap().contains("absent.h5")
    );
    assert!(
        scans[2]["input"] == "other.h5" && scans[2]["written"] == 2 && scans[2]["backend"] == "cpu",
        "{report}"
    );
    assert_eq!(report["warnings"][0]["kind"], "skipped");
    folder.run("recon other.h5 -o alone.npy");
    assert_eq!(folder.load::<f32>("out/deep/other.npy"), folder.load::<f32>("alone.npy"));
    let table = String::from_utf8(folder.start(line).stdout).unwrap();
    assert!(
        table.lines().count() == 4 && table.contains("23.5") && table.contains("failed"),
        "{table}"
    );
}

#[test]
fn a_batch_loses_no_input_and_shares_no_output() {
    let folder = scanned();
    fs::create_dir(folder.path("b")).unwrap();
    folder.run("phantom -o b/scan.h5 --size 32");
    folder.run("phantom -o scan_2.h5 --size 32");
    let before = fs::read(folder.path("scan_2.h5")).unwrap();
    for (line, cause) in [
        ("scan.h5 b/scan.h5 -o out/{name}/", "have one {name}"),
        ("scan.h5 scan_2.h5 -o out/", "--output"),
        ("scan.h5 scan_2.h5 --columns 4..4 -o out/{name}/", "--columns"),
        ("scan.h5 scan_2.h5 --overwrite -o {name}_2.h5", "it is the input"),
    ] {
        let done = folder.start(&format!("recon {line}"));
        assert!(
            done.status.code() == Some(1)
                && String::from_utf8(done.stderr).unwrap().contains(cause),
            "{line}"
        );
    }
    assert!(!folder.path("out").exists() && fs::read(folder.path("scan_2.h5")).unwrap() == before);
}

#[test]
fn a_trial_is_the_middle_slice_with_that_flag() {
    let folder = scanned();
    for (tried, file, flags) in [
        ("filter=ramp,parzen --filter hann", "filter_parzen", "--filter parzen"),
        ("remove-rings=true,false --remove-rings", "remove-rings_false", ""),
        ("skip=1,2;5..9 --skip 20", "skip_5..9", "--skip 5..9"),
        (
            "paganin=1,30 --energy 20 --distance 9 --pixel-size 2",
            "paganin_30",
            "--paganin 30 --energy 20 --distance 9 --pixel-size 2",
        ),
    ] {
        let report = folder.run(&format!("recon scan.h5 --try {tried} -o trials/"));
        assert_eq!(report["trials"][1]["output"], format!("trials/{file}.tif"));
        folder.run(&format!("recon scan.h5 --rows 2..3 {flags} -o expected.npy"));
        let trial = Picture::open(folder.path(&format!("trials/{file}.tif"))).unwrap().grey();
        assert_eq!(trial.into_dyn(), folder.load::<f32>("expected.npy"), "{tried}");
    }
    assert_eq!(Picture::open(folder.path("trials/sheet.png")).unwrap().shape(), [128, 260]);
    for (tried, cause) in [
        ("backend=cpu", "no flag that changes"),
        ("filter=ramp,soft", "soft"),
        ("center=31,99", "99 is off"),
    ] {
        assert!(folder.refusal(&format!("recon scan.h5 --try {tried}")).contains(cause), "{tried}");
    }
}

/// A full turn without angles, whose beam fades, and whose detector has a stuck column.
fn faulty() -> Workspace {
    let folder = Workspace::new();
    let geometry = Geometry::from_degrees(96, (0..160).map(|step| 2.25 * f64::from(step)));
    let integrals = Phantom::shepp_logan(36.0).sinogram(&geometry.with_center(46.0));
    let counts = Array3::from_shape_fn((160, 4, 96), |(angle, row, column)| {
        let integral = 0.02 * (row + 3) as f32 * integrals[(angle, column)];
        if column == 30 { 5000.0 } else { (20_000.0 - 20.0 * angle as f32) * (-integral).exp() }
    });
    folder.save("scan.npy", &(counts + noise((160, 4, 96), 5) * 40.0));
    folder
}

const FAULTY: &str = "recon scan.npy --flat 20000";

#[test]
fn each_correction_is_a_line_and_no_warning() {
    let (report, stderr) = faulty().run_verbosely(&format!("{FAULTY} --strict -o volume.npy"));
    let made = report["corrections"].as_array().unwrap();
    assert_eq!(Vec::from_iter(made.iter().map(|it| &it["kind"])), ["angles", "rings", "dose"]);
    assert!(made.iter().all(|it| stderr.contains(it["message"].as_str().unwrap())), "{stderr}");
}

#[test]
fn a_dry_run_saves_the_settings_that_repeat_the_volume() {
    let folder = faulty();
    let planned = folder.run(&format!("{FAULTY} --dtype u16 --dry-run --save-config found.toml"));
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 2);
    let made = folder.run(&format!("{FAULTY} --dtype u16 -o first.npy"));
    assert!(["center", "window", "corrections"].iter().all(|&key| planned[key] == made[key]));
    folder.run("recon scan.npy --config found.toml -o second.npy");
    assert_eq!(folder.load::<u16>("first.npy"), folder.load::<u16>("second.npy"));
}

#[test]
fn a_folder_is_finished_with_the_corrections_that_it_was_begun_with() {
    for flags in ["", "--no-auto", "--no-normalize-dose"] {
        let folder = faulty();
        folder.run(&format!("{FAULTY} {flags} -o whole/"));
        folder.run(&format!("{FAULTY} {flags} --shard 0/2 -o parts/"));
        assert_eq!(folder.run(&format!("{FAULTY} --resume -o parts/"))["written"], 2);
        let last = |name| fs::read(folder.path(name).join("slice_00003.tif")).unwrap();
        assert!(last("whole") == last("parts"), "{flags}");
    }
}
