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
    let mut output = Bindgen::new()
        .input_path(binary)
        .web(true)?
        .omit_default_module_path(false)
        .remove_name_section(true)
        .out_name("module")
        .generate_output()?;
    remove_compressors(output.wasm_mut());
    output.emit(folder)
}

/// `rust-hdf5` runs its filters both ways in one function, so the linker keeps compressors that a browser
/// never calls. They are a twentieth of the module.
fn remove_compressors(module: &mut walrus::Module) {
    const NAMES: [&str; 3] = [
        "rust_zstd::compress::",
        "rust_hdf5::format::messages::filter::BloscCodecs::compress",
        "rust_hdf5::format::szip::compress",
    ];
    /// A smaller function may also stand for an equal one of another name.
    const LEAST_INSTRUCTIONS: u64 = 200;
    for function in module.funcs.iter_mut() {
        let name = function.name.as_deref().unwrap_or_default();
        if let walrus::FunctionKind::Local(code) = &mut function.kind
            && NAMES.iter().any(|start| name.starts_with(start))
            && code.size() >= LEAST_INSTRUCTIONS
        {
            let mut body = code.builder_mut().func_body();
            body.instrs_mut().clear();
            body.unreachable();
        }
    }
    walrus::passes::gc::run(module);
}

pub fn target_folder() -> Result<PathBuf> {
    let metadata = output(&mut cargo("metadata --no-deps --format-version 1"));
    let metadata: Value = serde_json::from_str(&metadata.context("`cargo metadata` failed")?)?;
    Ok(metadata["target_directory"].as_str().context("Cargo names no target folder")?.into())
}
