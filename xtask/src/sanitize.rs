//! Has NVIDIA's tools watch every kernel's accesses and barriers.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process::{cargo, find, output, run};

/// The test that launches every kernel.
const TEST: &str = "the_browsers_cases_pass_natively";

fn build_suite() -> Result<PathBuf> {
    let mut build = cargo("test --locked --no-run --test suite --message-format json");
    let messages = output(build.stderr(Stdio::inherit())).context("the tests do not build")?;
    let executable = |line: &str| Some(line.parse::<Value>().ok()?["executable"].as_str()?.into());
    let is_suite = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("suite"))
    };
    messages.lines().filter_map(executable).find(is_suite).context("Cargo names no test binary")
}

/// `suite` is a test binary that was built elsewhere.
pub fn sanitize(suite: Option<&str>) -> Result<()> {
    let sanitizer = find(&["compute-sanitizer"]).context("compute-sanitizer is not on the PATH")?;
    let suite = suite.map_or_else(build_suite, |path| Ok(path.into()))?;
    for tool in ["memcheck", "racecheck"] {
        let mut command = Command::new(&sanitizer);
        command.args(["--tool", tool, "--error-exitcode", "1"]).arg(&suite).arg(TEST);
        run(command.env("CUBELENS_REQUIRE", "cuda"))?;
    }
    // An access that stays within the allocator's rounding escapes memcheck, but not this.
    let mut checked = Command::new(&suite);
    checked.arg(TEST).env("CUBELENS_REQUIRE", "cuda").env("CUBELENS_CHECKED", "1");
    let printed = output(&mut checked).context("the test fails with checked launches")?;
    let stray = printed.lines().find(|line| line.contains("[VALIDATION"));
    ensure!(stray.is_none(), "{}", stray.unwrap_or_default());
    ensure!(printed.contains("1 passed"), "{TEST} did not run");
    println!("no kernel leaves its arrays");
    Ok(())
}
