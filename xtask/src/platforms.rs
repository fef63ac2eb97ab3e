//! Type-checks the command, and so all the libraries, for the systems that no test runs on.

use anyhow::Result;

use crate::process::{cargo, run};
use crate::setup;

const TARGETS: [&str; 2] = ["x86_64-pc-windows-gnu", "aarch64-apple-darwin"];

pub fn check() -> Result<()> {
    let mut check = cargo("check --locked --package cubelens-cli");
    for target in TARGETS {
        setup::target(target)?;
        check.args(["--target", target]);
        // Nothing is linked, so a program that does nothing stands in for the C compiler and archiver.
        check.envs(["CC", "AR"].map(|tool| (format!("{tool}_{target}"), "true")));
    }
    run(&mut check)
}
