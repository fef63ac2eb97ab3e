//! Builds a package as a module for the browser.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use wasm_bindgen_cli_support::Bindgen;

use crate::process::{cargo, output, run};

pub const TARGET: &str = "wasm32-unknown-unknown";

const PROFILE: &str = "web";

/// Writes `module.js` and `module_bg.wasm` into `folder`.
pub fn build(package: &str, folder: &Path) -> Result<()> {
    let flags = format!("--package {package} --profile {PROFILE} --target {TARGET}");
    run(&mut cargo(&format!("rustc --locked --lib --crate-type cdylib {flags}")))?;
    let file = format!("{}.wasm", package.replace('-', "_"));
    let binary = target_folder()?.join(TARGET).join(PROFILE).join(file);
    let mut bindgen = Bindgen::new();
    bindgen.input_path(binary).web(true)?.omit_default_module_path(false).remove_name_section(true);
    bindgen.out_name("module").generate(folder)
}

pub fn target_folder() -> Result<PathBuf> {
    let metadata = output(&mut cargo("metadata --no-deps --format-version 1"));
    let metadata: Value = serde_json::from_str(&metadata.context("`cargo metadata` failed")?)?;
    Ok(metadata["target_directory"].as_str().context("Cargo names no target folder")?.into())
}
