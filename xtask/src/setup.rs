//! Installs what the tests need and this machine lacks.

use std::fs::File;
use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::process::{cargo, find, is_root, output, run};
use crate::wasm;

/// The programs that run the browser's tests.
pub struct Browser {
    pub chromium: PathBuf,
    pub driver: PathBuf,
}

/// A package manager's command, and its names for Vulkan in software, the browser, Open MPI, and
/// Python with its virtual environments.
struct Manager {
    install: &'static [&'static str],
    vulkan: &'static [&'static str],
    browser: &'static [&'static str],
    mpi: &'static [&'static str],
    python: &'static [&'static str],
}

const MANAGERS: [Manager; 3] = [
    Manager {
        install: &["apt-get", "install", "--yes", "--no-install-recommends"],
        vulkan: &["libvulkan1", "mesa-vulkan-drivers"],
        browser: &["chromium", "chromium-driver"],
        mpi: &["openmpi-bin"],
        python: &["python3", "python3-venv"],
    },
    Manager {
        install: &["dnf", "install", "--assumeyes"],
        vulkan: &["vulkan-loader", "mesa-vulkan-drivers"],
        browser: &["chromium", "chromedriver"],
        mpi: &["openmpi"],
        python: &["python3"],
    },
    Manager {
        install: &["pacman", "--sync", "--needed", "--noconfirm"],
        vulkan: &["vulkan-icd-loader", "vulkan-swrast"],
        browser: &["chromium"],
        mpi: &["openmpi"],
        python: &["python"],
    },
];

/// Lets no other task install anything until this is dropped, since CI runs two at once.
pub fn lock() -> Result<File> {
    let file = File::create(wasm::target_folder()?.join("setup.lock"))?;
    Ok(file.lock().map(|()| file)?)
}

/// Installs system packages: unasked as root, otherwise with `sudo` after a yes.
fn install(what: &str, packages: fn(&Manager) -> &[&str]) -> Result<()> {
    let Some(manager) = MANAGERS.iter().find(|manager| find(&manager.install[..1]).is_some())
    else {
        bail!("the tests need {what}; please install it");
    };
    let sudo: &[&str] = if is_root() { &[] } else { &["sudo"] };
    let line = [sudo, manager.install, packages(manager)].concat();
    if !sudo.is_empty() {
        let mut answer = String::new();
        if stdin().is_terminal() {
            eprint!("The tests need {what}. Run `{}`? [y/N] ", line.join(" "));
            stdin().read_line(&mut answer)?;
        }
        let agrees = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
        ensure!(agrees, "the tests need {what}; install it with `{}`", line.join(" "));
    }
    let _alone = lock()?;
    let run_line = |words: &[&str]| run(Command::new(words[0]).args(&words[1..]));
    if manager.install[0] == "apt-get" {
        run_line(&[sudo, &["apt-get", "update"]].concat())?;
    }
    run_line(&line)
}

/// Only Linux may lack an adapter for wgpu.
pub fn vulkan() -> Result<()> {
    let has_file = |folder: &Path, prefix: &str| {
        let mut entries = folder.read_dir().into_iter().flatten().flatten();
        entries.any(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
    };
    let has_driver = has_file(Path::new("/usr/share/vulkan/icd.d"), "lvp_icd");
    let libraries = output(Command::new("/sbin/ldconfig").arg("-p"));
    let has_loader = libraries.is_none_or(|list| list.contains("libvulkan.so.1"));
    if cfg!(target_os = "linux") && !(has_driver && has_loader) {
        install("Vulkan in software", |manager| manager.vulkan)?;
    }
    Ok(())
}

/// One test needs it, and outside CI says that it is left out.
pub fn mpi() -> Result<()> {
    if std::env::var_os("CI").is_some() && find(&["mpirun"]).is_none() {
        install("Open MPI", |manager| manager.mpi)?;
    }
    Ok(())
}

/// An interpreter that can make a virtual environment.
pub fn python() -> Result<PathBuf> {
    let is_whole =
        |python: &PathBuf| output(Command::new(python).args(["-c", "import ensurepip"])).is_some();
    let locate = || find(&["python3", "python"]).filter(is_whole);
    if locate().is_none() {
        install("Python with its module venv", |manager| manager.python)?;
    }
    locate().context("Python is not on the PATH")
}

/// `CHROMIUM` and `CHROMEDRIVER` name programs that are not on the `PATH`.
pub fn browser() -> Result<Browser> {
    wasm_target()?;
    let locate = || {
        let program =
            |variable, names| std::env::var_os(variable).map(PathBuf::from).or_else(|| find(names));
        Some(Browser {
            chromium: program("CHROMIUM", &["chromium", "chromium-browser", "google-chrome"][..])?,
            driver: program("CHROMEDRIVER", &["chromedriver"])?,
        })
    };
    if locate().is_none() {
        install("Chromium and its driver (or CHROMIUM and CHROMEDRIVER set)", |manager| {
            manager.browser
        })?;
    }
    locate().context("Chromium or its driver is not on the PATH; set CHROMIUM and CHROMEDRIVER")
}

pub fn wasm_target() -> Result<()> {
    target(wasm::TARGET)
}

/// Rust's standard library for a target.
pub fn target(name: &str) -> Result<()> {
    let _alone = lock()?;
    let folder = output(Command::new("rustc").args(["--print", "target-libdir", "--target", name]));
    if !folder.is_some_and(|folder| Path::new(&folder).is_dir()) {
        run(Command::new("rustup").args(["target", "add", name]))?;
    }
    Ok(())
}

pub fn rust_components() -> Result<()> {
    for (command, component) in [("fmt --version", "rustfmt"), ("clippy --version", "clippy")] {
        let _alone = lock()?;
        if output(&mut cargo(command)).is_none() {
            run(Command::new("rustup").args(["component", "add", component]))?;
        }
    }
    wasm_target()
}
