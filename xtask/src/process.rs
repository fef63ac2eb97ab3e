//! Runs other programs.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The workspace's folder.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// Cargo, in the workspace, with arguments that hold no spaces.
pub fn cargo(arguments: &str) -> Command {
    in_workspace(std::env::var_os("CARGO").unwrap_or("cargo".into()), arguments)
}

/// Any program, likewise.
pub fn in_workspace(program: impl AsRef<std::ffi::OsStr>, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.args(arguments.split_whitespace()).current_dir(root());
    // `cargo run` describes this package in variables that some build scripts watch, which would
    // then be rerun after every plain `cargo` call.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            command.env_remove(name);
        }
    }
    command
}

/// Shows a command and runs it to success.
pub fn run(command: &mut Command) -> Result<()> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    eprintln!("$ {line}");
    let status =
        timed(&line, || command.status()).with_context(|| format!("`{line}` cannot start"))?;
    ensure!(status.success(), "`{line}` failed: {status}");
    Ok(())
}

/// Does a step, and shows how long it took.
pub fn timed<T>(name: &str, step: impl FnOnce() -> T) -> T {
    let start = std::time::Instant::now();
    let outcome = step();
    eprintln!("time {:4.0} s  {name}", start.elapsed().as_secs_f64());
    outcome
}

/// What a command prints, if it succeeds.
pub fn output(command: &mut Command) -> Option<String> {
    let output = command.output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// The first of these programs that is on the `PATH`.
pub fn find(names: &[&str]) -> Option<PathBuf> {
    let folders: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH")?).collect();
    let file = |name| format!("{name}{}", std::env::consts::EXE_SUFFIX);
    names
        .iter()
        .flat_map(|name| folders.iter().map(move |folder| folder.join(file(name))))
        .find(|path| path.is_file())
}

pub fn is_root() -> bool {
    output(Command::new("id").arg("-u")).as_deref() == Some("0")
}
