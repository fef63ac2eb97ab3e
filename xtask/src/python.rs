//! Builds the wheel, installs it in an environment of its own, and tests it there.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{in_workspace, run};
use crate::{setup, wasm};

/// A virtual environment with the tests' and the linters' packages.
pub struct Environment(PathBuf);

impl Environment {
    pub fn new() -> Result<Self> {
        let environment = Self(wasm::target_folder()?.join("python"));
        let (interpreter, _alone) = (setup::python()?, setup::lock()?);
        if !environment.program("pip").exists() {
            run(Command::new(interpreter).args(["-m", "venv"]).arg(&environment.0))?;
        }
        // Groups of dependencies came with pip 25.1.
        run(&mut environment.command("python -m pip install --quiet pip>=25.1"))?;
        run(&mut environment.command("python -m pip install --quiet --group test"))?;
        Ok(environment)
    }

    fn program(&self, name: &str) -> PathBuf {
        let folder = if cfg!(windows) { "Scripts" } else { "bin" };
        self.0.join(folder).join(name).with_extension(std::env::consts::EXE_EXTENSION)
    }

    /// One of its programs, with arguments that hold no spaces.
    pub fn command(&self, line: &str) -> Command {
        let (name, arguments) = line.split_once(' ').unwrap_or((line, ""));
        let mut command = in_workspace(self.program(name), arguments);
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        command
    }

    /// `required` are the backends whose absence fails.
    pub fn test(&self, required: &str) -> Result<()> {
        let wheels = tempfile::tempdir()?;
        let build = "maturin build --locked --profile dev --compatibility linux --out";
        run(self.command(build).arg(wheels.path()))?;
        let wheel = wheels.path().read_dir()?.next().context("maturin has built no wheel")??;
        run(self.command("pip install --quiet --force-reinstall --no-deps").arg(wheel.path()))?;
        let tests = "pytest -ra -p no:cacheprovider";
        run(self
            .command(tests)
            .env("CUBELENS_REQUIRE", required)
            .env("HYPOTHESIS_STORAGE_DIRECTORY", wheels.path()))
    }

    pub fn lint(&self) -> Result<()> {
        run(&mut self.command("ruff check --no-cache python tests web/tests"))?;
        run(&mut self.command("ruff format --no-cache --check python tests web/tests"))?;
        run(self.command("mypy --cache-dir").arg(self.0.join("mypy")))
    }
}
