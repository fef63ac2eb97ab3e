//! What the command takes from its files beside their frames, and how it shows their names.

use std::fs;

use cubelens_tests::cases::beams::{BLOBS, setup};
use cubelens_tests::distance;
use ndarray::Array2;

use crate::Workspace;

#[test]
fn our_own_scans_keep_their_geometry() {
    let folder = Workspace::new();
    folder.save("volume.npy", &setup([], None, 0.0).volume(&BLOBS, 48));
    for flags in [
        "--source-to-axis 12 --source-to-detector 41 --pixel-size 200 --center-row 20",
        "--lamino-angle -25 --center-row 22.5",
    ] {
        for command in ["phantom --size 48 --rows 48 --angles 40", "project volume.npy --views 40"]
        {
            // Each replaces the last, since that is ours.
            folder.run(&format!("{command} {flags} -o scan.h5"));
            let report = folder.run("recon scan.h5 --rows 18..22 -o found.npy");
            let given = folder.run(&format!("recon scan.h5 --rows 18..22 {flags} -o given.npy"));
            let [found, expected] = ["found.npy", "given.npy"].map(|name| folder.load::<f32>(name));
            assert!(distance(&found, &expected) < 1e-6, "{command} {flags}");
            assert_eq!(report["warnings"], given["warnings"]);
        }
    }
    assert_eq!(folder.run("info scan.h5")["lamino_angle"], -25.0);
    // A volume's parameters have the angle too, but its slices are no laminography.
    folder.run("recon scan.h5 --rows 18..22 -o volume.h5");
    assert!(folder.run("info volume.h5")["lamino_angle"].is_null());
}

#[test]
fn the_paths_in_a_file_of_settings_begin_in_its_folder() {
    let folder = Workspace::new();
    folder.run("phantom -o scan.h5 --size 32 --angles 4");
    fs::create_dir(folder.path("job[1]")).unwrap();
    for (place, angles, flat) in [("job[1]/", "0 40 90 130", 60_000u16), ("", "0 9 20 30", 51_000)]
    {
        fs::write(folder.path(&format!("{place}angles.txt")), angles).unwrap();
        folder.save(&format!("{place}flat_1.npy"), &Array2::from_elem((1, 32), flat));
    }
    let both = "center = 15.5\nflat = ['flat_*.npy']\ndark = '90'\noutput = 'out.npy'\n";
    for (angles, flag) in [("angles.txt", "job[1]/angles.txt"), ("-90..90", "-90..90")] {
        fs::write(folder.path("job[1]/a.toml"), format!("{both}angles = '{angles}'")).unwrap();
        folder.run("recon scan.h5 --config job[1]/a.toml");
        folder.run(&format!(
            "recon scan.h5 --center 15.5 --flat 60000 --dark 90 --angles {flag} -o b.npy"
        ));
        assert_eq!(folder.load::<f32>("job[1]/out.npy"), folder.load::<f32>("b.npy"));
    }
    fs::write(folder.path("job[1]/a.toml"), "center = 15.5\nfilter = hann").unwrap();
    assert!(
        folder.refusal("recon scan.h5 --config job[1]/a.toml").contains("line 2, filter = hann")
    );
}

#[cfg(unix)]
#[test]
fn control_codes_never_reach_the_terminal() {
    let folder = Workspace::new();
    let name = "a\u{1b}]0;title\u{7}\u{9b}2J\u{202e}.h5";
    folder.run(&format!("phantom --size 16 -o {name}"));
    fs::write(folder.path("job.toml"), "\"\\u001b[2J\\n\" = 1").unwrap();
    for line in [
        format!("phantom --size 16 -o {name}"),
        format!("recon {name} -o {{name}}.npy"),
        format!("recon {name} -o {{name}}.npy --json"),
        format!("info absent{name}"),
        format!("info a.h5 {name}"),
        format!("recon {name} --config job.toml"),
    ] {
        let output = folder.start(&line);
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let is_code = |letter: char| letter.is_control() && letter != '\n' || letter == '\u{202e}';
        assert!(text.contains("\\u") && !text.contains(is_code), "{line:?}: {text:?}");
    }
    assert_eq!(folder.run(&format!("phantom --size 16 -o {name}"))["output"], name);
}
