//! The devices and the data that this machine offers to the tests.
//!
//! `CUBELENS_REQUIRE` lists the backends, as in `wgpu,cuda`, whose absence is a failure; where `CI`
//! is set, wgpu is among them. `CUBELENS_DATA` is the folder of real data.

use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;

use cubelens::{Backend, Device, DeviceOptions};

/// Goes round the test harness, which would hide the line of a test that passes.
fn say_left_out(what: &str) {
    let _ = writeln!(std::io::stderr(), "left out: {what}");
}

/// The backends that work here. It says once which do not.
pub fn backends() -> &'static [Backend] {
    static FOUND: OnceLock<Vec<Backend>> = OnceLock::new();
    FOUND.get_or_init(|| {
        let mut required = std::env::var("CUBELENS_REQUIRE").unwrap_or_default();
        if std::env::var_os("CI").is_some() {
            required += ",wgpu";
        }
        let works = |backend: &Backend| match Device::list(*backend) {
            Ok(_) => true,
            Err(error) => {
                assert!(!required.contains(&backend.to_string()), "required, but {error}");
                say_left_out(&format!("all tests on {backend}, since {error}"));
                false
            }
        };
        Backend::ALL.iter().copied().filter(works).collect()
    })
}

/// Options for each GPU backend as it is and clamped to WebGPU's limits, and last for the CPU. All
/// poison their memory.
pub fn device_options() -> Vec<DeviceOptions> {
    let variants = |&backend: &Backend| {
        let options = DeviceOptions::default().backend(backend).poison_memory(true);
        let clamped = (backend != Backend::Cpu).then(|| options.clone().portable_limits(true));
        [Some(options), clamped].into_iter().flatten()
    };
    backends().iter().flat_map(variants).collect()
}

fn open(options: DeviceOptions) -> Device {
    Device::open(options).expect("a listed device opens")
}

/// The devices of [`device_options`], each with a budget of its own.
pub fn devices() -> Vec<Device> {
    device_options().into_iter().map(open).collect()
}

/// The devices for a property's many cases. A GPU in software is slow, so it is taken only at WebGPU's limits.
pub fn property_devices() -> Vec<Device> {
    let mut all = devices();
    let is_software = |device: &Device| {
        device.info().backend() == Backend::Wgpu && !device.info().is_hardware_gpu()
    };
    if let Some(first) = all.iter().position(is_software) {
        all.remove(first);
    }
    all
}

/// All devices but the CPU.
pub fn gpus() -> Vec<Device> {
    devices().into_iter().filter(|device| device.info().backend() != Backend::Cpu).collect()
}

/// The CPU.
pub fn cpu() -> Device {
    open(DeviceOptions::default().backend(Backend::Cpu).poison_memory(true))
}

/// A file of the real data, or `None` after saying that there is none.
pub fn data(name: &str) -> Option<PathBuf> {
    let Some(folder) = std::env::var_os("CUBELENS_DATA") else {
        say_left_out(&format!("a test on {name}, since CUBELENS_DATA is not set"));
        return None;
    };
    let path = PathBuf::from(folder).join(name);
    assert!(path.exists(), "CUBELENS_DATA is set, but there is no {}", path.display());
    Some(path)
}

/// A program on the `PATH`, or `None` after saying that there is none. In CI it must be there.
pub fn program(name: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let found =
        std::env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| path.is_file());
    if found.is_none() {
        assert!(std::env::var_os("CI").is_none(), "CI is set, but there is no {name}");
        say_left_out(&format!("a test with {name}, since it is not installed"));
    }
    found
}

/// Fails unless a file of the repository is this text, from its line that ends in `marker` on, or else whole. With
/// `UPDATE_DOCS` set, it first makes it so.
pub fn check_generated(name: &str, marker: Option<&str>, text: &str) {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name);
    let old = std::fs::read_to_string(&path).unwrap_or_default();
    let head = marker.map_or("", |marker| old.split_inclusive(marker).next().unwrap_or_default());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, format!("{head}{text}")).expect("the file can be written");
    } else {
        assert!(old[head.len()..] == *text, "{name} is out of date; run this with UPDATE_DOCS=1");
    }
}
