//! No input is lost, a strict command finishes nothing that is doubtful, and none leaves a mess.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use cubelens_backends::process::ignores;
use ndarray::{Array2, Array3};
use rust_hdf5::H5File;
use signal_hook::consts::{SIGHUP, SIGTERM, SIGUSR1};

use crate::{Workspace, binary};

pub fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let read = |path: PathBuf| match path.is_dir() && !path.is_symlink() {
        true => contents(&path),
        false => BTreeMap::from([(path.clone(), fs::read(path).unwrap_or_default())]),
    };
    fs::read_dir(folder).unwrap().flat_map(|entry| read(entry.unwrap().path())).collect()
}

impl Workspace {
    /// The message of a command that must fail, and change no file.
    pub fn harmless(&self, line: &str) -> String {
        let before = contents(self.0.path());
        let output = self.start(&format!("{line} --quiet"));
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{line}: {stderr}");
        assert!(contents(self.0.path()) == before, "{line} changed a file");
        stderr
    }

    /// Runs a shell script in which `$0` is the command.
    fn shell(&self, script: &str) -> Output {
        Command::new("sh").args(["-c", script]).arg(binary()).current_dir(&self.0).output().unwrap()
    }

    fn hidden_files(&self) -> Vec<PathBuf> {
        let is_hidden =
            |path: &PathBuf| path.file_name().unwrap().to_str().unwrap().starts_with('.');
        contents(self.0.path()).into_keys().filter(is_hidden).collect()
    }
}

/// Scans in every form, pictures, and other names for them.
fn furnished() -> Workspace {
    let folder = Workspace::new();
    for name in ["frames", "flats", "linked", "photos", "elsewhere"] {
        fs::create_dir(folder.path(name)).unwrap();
    }
    folder.run("phantom -o scan.h5 --size 32 --rows 4");
    folder.run("phantom -o lines.npy --size 32 --rows 4 --angles 3");
    folder.run("phantom -o a.png --size 64 --angles 64");
    for name in [
        "frames/p_0.tif",
        "frames/p_1.tif",
        "frames/p_2.tif",
        "flats/f_0.tif",
        "flat.npy",
        "slice_00001.tif",
    ] {
        folder.run(&format!("phantom -o {name} --size 32 --angles 4"));
    }
    for name in ["b.png", "mask.png", "photos/a.png", "photos/b.png"] {
        fs::copy(folder.path("a.png"), folder.path(name)).unwrap();
    }
    folder.save("angles.npy", &ndarray::arr1(&[0.0, 60.0, 120.0]));
    folder.save("kernel.npy", &Array2::<f32>::ones((3, 3)));
    fs::hard_link(folder.path("lines.npy"), folder.path("hard.npy")).unwrap();
    fs::hard_link(folder.path("photos/b.png"), folder.path("photo.db")).unwrap();
    symlink("lines.npy", folder.path("soft.npy")).unwrap();
    symlink("../frames/p_0.tif", folder.path("linked/p_0.tif")).unwrap();
    symlink("../outer.h5", folder.path("elsewhere/scan.h5")).unwrap();
    for (name, target) in [("outer.h5", "inner.h5"), ("inner.h5", "scan.h5")] {
        let file = H5File::create(folder.path(name)).unwrap();
        file.create_external_link("exchange", target, "/exchange").unwrap();
        file.close().unwrap();
    }
    folder
}

#[test]
fn no_command_replaces_what_it_reads_even_with_overwrite() {
    let folder = furnished();
    for line in [
        "recon lines.npy -o hard.npy",
        "recon soft.npy -o lines.npy",
        "recon lines.npy -o soft.npy",
        "recon lines.npy -o flats/../lines.npy",
        "recon outer.h5 -o inner.h5",
        "recon elsewhere/scan.h5 -o scan.h5",
        "recon lines.npy --flat flat.npy -o flat.npy",
        "recon scan.h5 --dark flat.npy -o flat.npy",
        "recon lines.npy --angles angles.npy -o angles.npy",
        "recon scan.h5 --flat slice_00001.tif --center 15.5 -o ./",
        "recon frames -o frames/volume.npy",
        "recon frames -o missing/../frames/",
        "recon linked -o frames/",
        "recon frames --flat flats -o flats/",
        "center frames --try 15..17 -o frames/",
        "filter a.png --kernel kernel.npy -o kernel.npy",
        "filter a.png --bank dog -o out.npy --save-kernels a.png",
        "complex add flat.npy kernel.npy -o kernel.npy",
        "sift a.png -o a.png",
        "sift a.png --mask mask.png -o a.npz --draw mask.png",
        "match a.png b.png -o b.png",
        "colmap photos -o photo.db",
    ] {
        for flag in ["", "--overwrite"] {
            let message = folder.harmless(&format!("{line} {flag}"));
            let is_other_volume = flag.is_empty() && message.contains("other parameters");
            assert!(
                message.contains("it is the input")
                    || message.contains("read as frames")
                    || is_other_volume,
                "{line}: {message}"
            );
        }
    }
    assert!(
        folder
            .harmless("filter a.png --bank dog -o x.npy --save-kernels ./x.npy")
            .contains("two outputs")
    );
    assert!(folder.harmless("colmap photos -o /dev/null --overwrite").contains("device"));
    for line in [
        "blur a.png --sigma 1 -o a.png",
        "fft flat.npy -o flat.npy",
        "recon frames -o frames/slices/",
    ] {
        folder.run(line);
    }
}

#[test]
fn every_command_needs_overwrite_for_a_read_only_file() {
    let folder = furnished();
    for (line, output) in [
        ("demo -o flats", "flats/slice.png"),
        ("phantom --size 16 -o x.npy", "x.npy"),
        ("recon scan.h5 -o x.tif", "x.tif"),
        ("recon scan.h5 -o flats/", "flats/slice_00002.tif"),
        ("center scan.h5 --try 15..16 -o flats/", "flats/sheet.png"),
        ("fft a.png -o x.npy", "x.npy"),
        ("complex conj flat.npy -o x.npy", "x.npy"),
        ("spectrum a.png -o x.png", "x.png"),
        ("blur a.png --sigma 1 -o x.png", "x.png"),
        ("edges a.png --sigma 1 -o x.png", "x.png"),
        ("kernel dog --sigma 1 -o x.png", "x.png"),
        ("filter a.png --kernel kernel.npy -o x.png", "x.png"),
        ("sift photos -o flats/", "flats/b.npz"),
        ("match a.png b.png -o x.png", "x.png"),
        ("colmap photos -o x.db", "x.db"),
    ] {
        let path = folder.path(output);
        fs::write(&path, "precious").unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o444)).unwrap();
        assert!(folder.harmless(line).contains("read-only; give --overwrite"), "{line}");
        folder.run(&format!("{line} --overwrite"));
        assert_ne!(fs::read(path).unwrap(), b"precious");
    }
}

#[test]
fn of_hdf5_files_only_our_own_volumes_and_phantoms_are_replaced_unasked() {
    let folder = furnished();
    for line in [
        "recon scan.h5 -o ours.h5",
        "recon scan.h5 -o ours.h5",
        "phantom --size 16 -o ours.h5",
        "phantom --size 8 -o ours.h5",
    ] {
        folder.run(line);
    }
    let counts = |level| Array2::from_elem((2, 8), level);
    cubelens_io::write_dxchange(
        folder.path("real.h5"),
        &[0.0],
        "",
        counts(900).view(),
        counts(90).view(),
        |_| counts(500),
    )
    .unwrap();
    let real = fs::read(folder.path("real.h5")).unwrap();
    fs::write(folder.path("damaged.h5"), &real[..real.len() / 2]).unwrap();
    fs::write(folder.path("misnamed.npy"), real).unwrap();
    folder.run("recon scan.h5 -o annotated.h5");
    let annotated = H5File::open_rw(folder.path("annotated.h5")).unwrap();
    annotated.create_group("segmentation").unwrap();
    annotated.close().unwrap();
    for output in ["real.h5", "damaged.h5", "misnamed.npy", "annotated.h5", "outer.h5"] {
        for command in ["recon scan.h5", "phantom --size 8"] {
            assert!(folder.harmless(&format!("{command} -o {output}")).contains("--overwrite"));
        }
        folder.run(&format!("recon scan.h5 -o {output} --overwrite"));
    }
}

#[test]
fn a_warning_has_a_kind_and_with_strict_leaves_no_output() {
    let folder = furnished();
    let mut dead = Array3::from_elem((50, 4, 32), 500u16);
    dead.slice_mut(ndarray::s![.., .., 7]).fill(0);
    folder.save("dead.npy", &dead);
    folder.save("nan.npy", &ndarray::arr2(&[[f32::NAN; 5]; 5]));
    fs::write(folder.path("photos/c.png"), "no picture").unwrap();
    for (line, kind) in [
        ("recon dead.npy --no-auto --center 15.5 -o out.npy", "no-flat"),
        ("recon dead.npy --no-auto --center 15.5 --flat 900 --dark 0 -o out.h5", "bad-pixels"),
        ("recon dead.npy --no-auto --center 15.5 --flat 900 --dark 0 -o out/", "bad-pixels"),
        ("recon scan.h5 --center 15.5 --angles 0..90 -o out.tif", "angle-gap"),
        ("center dead.npy --no-auto --flat 900 --dark 0 -o trials/", "center-unsure"),
        ("blur nan.npy --sigma 1 -o soft.npy", "not-finite"),
        ("sift photos -o features/", "skipped"),
        ("colmap photos -o photos.db", "skipped"),
    ] {
        assert!(folder.harmless(&format!("{line} --strict")).contains(kind), "{line}");
        let (report, stderr) = folder.run_verbosely(line);
        let warnings = report["warnings"].as_array().unwrap();
        let warning = warnings.iter().find(|warning| warning["kind"] == kind).expect(line);
        assert!(stderr.contains(&format!("warning: {}", warning["message"].as_str().unwrap())));
    }
    for line in
        ["devices", "info scan.h5", "recon scan.h5 -o out.npy", "blur a.png --sigma 1 -o b.png"]
    {
        assert_eq!(folder.run(&format!("{line} --strict"))["warnings"], serde_json::json!([]));
    }
}

#[test]
fn a_signal_leaves_no_unfinished_file_unless_it_is_ignored() {
    // A child would inherit an ignored signal, as under `nohup`, but not one that is caught.
    for signal in [SIGTERM, SIGHUP, SIGUSR1].into_iter().filter(|&signal| ignores(signal)) {
        signal_hook::flag::register(signal, Default::default()).unwrap();
    }
    let folder = Workspace::new();
    let script = |setup: &str, signal: &str, rows: usize| {
        folder.shell(&format!(
            "{setup} (until ls -A | grep -q partial; do :; done; kill -{signal} $$) >&- 2>&- &
            exec $0 phantom --size 256 --rows {rows} -o head.h5"
        ))
    };
    for signal in ["TERM", "HUP", "USR1"] {
        assert!(script("", signal, 9000).status.signal().is_some(), "{signal}");
        assert!(contents(folder.0.path()).is_empty(), "{signal}");
    }
    assert!(script("trap '' HUP;", "HUP", 900).status.success());
}

#[cfg(target_os = "linux")]
#[test]
fn too_little_memory_is_an_error_with_both_numbers() {
    let folder = Workspace::new();
    folder.save(
        "big.npy",
        &cubelens_tests::noise((3000, 3000), 1).mapv(|value| (99.0 * value) as u8),
    );
    let lines = [
        "blur big.npy --sigma 2",
        "fft big.npy",
        "recon big.npy",
        "sift big.npy --max-features 9 --draw",
    ];
    let mut refusals = 0;
    for (line, megabytes) in
        lines.into_iter().flat_map(|line| [140, 190, 240].map(|limit| (line, limit)))
    {
        let output = if line.starts_with("sift") { "out.png -o out.npz" } else { "-o out.npy" };
        let ended = folder.shell(&format!(
            "ulimit -v {megabytes}000; exec $0 {line} {output} --backend cpu --quiet"
        ));
        let stderr = String::from_utf8(ended.stderr).unwrap();
        let is_refused = ended.status.code() == Some(1)
            && stderr.contains("error: ")
            && stderr.matches("iB").count() >= 2;
        assert!(ended.status.success() || is_refused, "{line} in {megabytes} MB: {stderr}");
        assert_eq!(folder.hidden_files(), [""; 0].map(PathBuf::from));
        refusals += usize::from(is_refused);
    }
    assert!(refusals >= lines.len());
}

#[test]
fn a_good_run_without_a_desktop_prints_no_error() {
    let folder = Workspace::new();
    let output = folder.shell("unset XDG_RUNTIME_DIR WAYLAND_DISPLAY; exec $0 devices");
    assert!(
        output.status.success() && !String::from_utf8_lossy(&output.stderr).contains("error"),
        "{output:?}"
    );
}
