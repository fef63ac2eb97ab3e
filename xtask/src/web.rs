//! Builds the page, and serves it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::process::root;
use crate::wasm::{self, Profile};
use crate::{server, setup};

/// Writes the page into `folder`, with the package that it runs on in `package`.
pub fn write(folder: &Path, profile: Profile) -> Result<()> {
    setup::wasm_target()?;
    let package = folder.join("package");
    copy(&root().join("web/page"), folder)?;
    for licence in ["LICENSE-MIT", "LICENSE-APACHE"] {
        fs::copy(root().join(licence), package.join(licence))?;
    }
    wasm::build("cubelens-web", profile, &package)
}

pub fn serve() -> Result<()> {
    let folder = wasm::target_folder()?.join("page");
    write(&folder, Profile::Small)?;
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
