//! Builds the page, and serves it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzEncoder;

use crate::process::root;
use crate::{server, setup, wasm};

/// What a visitor has to download of the module, gzipped.
const MAX_BYTES: u64 = 3_500_000;

/// Writes the page into `folder`, with the package that it runs on in `package`.
pub fn write(folder: &Path) -> Result<()> {
    setup::wasm_target()?;
    let package = folder.join("package");
    copy(&root().join("web/page"), folder)?;
    for licence in ["LICENSE-MIT", "LICENSE-APACHE"] {
        fs::copy(root().join(licence), package.join(licence))?;
    }
    wasm::build("cubelens-web", &package)?;
    write_standalone(&package)
}

/// The worker and the module as one string, which `connection.js` has a use for.
fn write_standalone(package: &Path) -> Result<()> {
    let replace = |name: &str, old: &str, new: &str| {
        let text = fs::read_to_string(package.join(name))?;
        ensure!(text.contains(old), "{name} lacks {old}");
        Ok(text.replace(old, new))
    };
    let module = BASE64_STANDARD.encode(fs::read(package.join("module_bg.wasm"))?);
    let url = format!("'data:application/wasm;base64,{module}'");
    let source = replace("module.js", "new URL('module_bg.wasm', import.meta.url)", &url)?
        + "{"
        + &replace(
            "worker.js",
            r#"import init, { Engine } from "./module.js";"#,
            "const init = __wbg_init;",
        )?
        + "}";
    let source = serde_json::Value::from(source);
    Ok(fs::write(package.join("standalone.js"), format!("export const source = {source};\n"))?)
}

/// Fails if the module of a written page has grown too large.
pub fn check_size(folder: &Path) -> Result<()> {
    let module = fs::File::open(folder.join("package/module_bg.wasm"))?;
    let bytes =
        std::io::copy(&mut GzEncoder::new(module, Default::default()), &mut std::io::sink())?;
    ensure!(bytes < MAX_BYTES, "the module has {bytes} bytes gzipped, not under {MAX_BYTES}");
    println!("ok page: the module has {bytes} bytes gzipped");
    Ok(())
}

pub fn serve() -> Result<()> {
    let folder = wasm::target_folder()?.join("page");
    write(&folder)?;
    println!("The page is at {} until Ctrl-C", server::serve(folder)?);
    loop {
        std::thread::park();
    }
}

pub fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to).with_context(|| to.display().to_string())?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        match entry.file_type()?.is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name()))?,
            false => drop(fs::copy(entry.path(), to.join(entry.file_name()))?),
        }
    }
    Ok(())
}
