//! `devices`, `demo`, `bench` and what all commands share.

use cubelens::Backend;
use cubelens_tests::environment::backends;

use crate::Workspace;

#[test]
fn devices_accounts_for_every_backend() {
    let report = Workspace::new().run("devices");
    for backend in Backend::ALL {
        let name = backend.to_string();
        let listed =
            report["devices"].as_array().unwrap().iter().any(|device| device["backend"] == *name);
        assert_eq!(listed, backends().contains(backend));
        assert_eq!(report["unavailable"][&name].is_string(), !listed);
    }
}

#[test]
fn the_demo_needs_nothing_and_is_right_on_every_backend() {
    for backend in backends() {
        let folder = Workspace::new();
        let report = folder.run(&format!("demo --backend {backend}"));
        assert_eq!(report["backend"], backend.to_string());
        assert!(report["psnr"].as_f64().unwrap() > 37.2, "{report}");
        let slice = image::open(folder.path("cubelens-demo/slice.png")).unwrap().into_luma8();
        assert!(
            slice.dimensions() == (512, 512)
                && slice[(256, 28)][0] > 200
                && slice[(256, 256)][0] < 100
        );
    }
}

#[test]
fn a_missing_backend_is_one_clear_line() {
    let folder = Workspace::new();
    folder.run("phantom -o scan.npy --size 16");
    let missing = Backend::ALL.iter().filter(|backend| !backends().contains(backend));
    for backend in missing {
        let message = folder.refusal(&format!("recon scan.npy --backend {backend}"));
        assert!(message.contains(&format!("the {backend} backend is unavailable")), "{message}");
    }
    assert!(folder.refusal("recon scan.npy --device 3").contains("no device 3"));
}

#[test]
fn wrong_usage_exits_with_2() {
    for line in
        ["recon", "recon a.npy -o b.npy --rows 5-7", "recon a.npy -o b.npy --roi 1,2", "nothing"]
    {
        assert_eq!(Workspace::new().start(line).status.code(), Some(2), "{line}");
    }
}

#[test]
fn bench_reports_the_chosen_cases_and_names_the_others() {
    let folder = Workspace::new();
    let report = folder.run("bench upload");
    assert_eq!(report["cases"].as_array().unwrap().len(), 1);
    assert!(report["cases"][0]["milliseconds"].is_f64());
    assert!(String::from_utf8(folder.start("bench rec").stderr).unwrap().contains("recon-2048"));
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = Workspace::new().start(&format!("completions {shell}")).stdout;
        let script = String::from_utf8(script).unwrap();
        assert!(script.contains("recon") && script.contains("remove-rings"), "{shell}");
    }
}
