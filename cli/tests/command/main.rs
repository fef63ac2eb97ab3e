//! The command as a user runs it. These tests are in its own package, since Cargo builds a binary
//! only for those. `CUBELENS` names another binary to test.

mod beamline;
mod beams;
mod filters;
mod fourier;
mod general;
mod inputs;
mod iteration;
#[cfg(unix)]
mod losses;
mod manual;
mod pages;
mod recon;
#[cfg(unix)]
mod safety;
mod sift;
#[cfg(unix)]
mod surroundings;
mod transparency;
#[cfg(unix)]
mod view;
mod workflow;

use std::path::PathBuf;
use std::process::{Command, Output};

use ndarray::ArrayD;
use ndarray_npy::{ReadableElement, WriteNpyExt};
use serde_json::Value;
use tempfile::TempDir;

fn binary() -> std::ffi::OsString {
    std::env::var_os("CUBELENS").unwrap_or(env!("CARGO_BIN_EXE_cubelens").into())
}

/// A scratch folder to run the command in.
struct Workspace(TempDir);

impl Workspace {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn save(&self, name: &str, array: &impl WriteNpyExt) {
        ndarray_npy::write_npy(self.path(name), array).unwrap();
    }

    fn load<T: ReadableElement>(&self, name: &str) -> ArrayD<T> {
        ndarray_npy::read_npy(self.path(name)).unwrap()
    }

    /// Runs a line of arguments, on the CPU unless it names a backend.
    fn start(&self, line: &str) -> Output {
        let backend = if line.contains("--backend") { "" } else { "--backend cpu" };
        let words = line.split_whitespace().chain(backend.split_whitespace());
        Command::new(binary()).args(words).current_dir(&self.0).output().unwrap()
    }

    /// The JSON and the stderr of a line that must succeed.
    fn run_verbosely(&self, line: &str) -> (Value, String) {
        let output = self.start(&format!("{line} --json"));
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{line}: {stderr}");
        (serde_json::from_slice(&output.stdout).unwrap(), stderr)
    }

    fn run(&self, line: &str) -> Value {
        self.run_verbosely(line).0
    }

    /// The one line with which a command must fail, leaving an older output alone.
    fn refusal(&self, line: &str) -> String {
        std::fs::write(self.path("old.npy"), "older").unwrap();
        let output = self.start(&format!("{line} -o old.npy --quiet"));
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{line}: {stderr}");
        assert!(stderr.starts_with("error: ") && stderr.lines().count() == 1, "{line}: {stderr}");
        assert_eq!(std::fs::read(self.path("old.npy")).unwrap(), b"older");
        stderr
    }
}
