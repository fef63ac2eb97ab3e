//! Stands in for the CUDA toolkit's headers.
//!
//! CubeCL begins each kernel with `#include <cuda_runtime.h>`, and panics unless it can name a
//! toolkit's folder. NVRTC has built in all that our kernels use, so an empty file will do.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, io};

use super::{cache, probe};
use crate::{Result, lock};

const HEADER: &str = "include/cuda_runtime.h";

/// Where CubeCL would find no header, points `CUDA_PATH` at an empty one. A toolkit is left in
/// place, since other users of CubeCL in this process may need it.
pub(super) fn provide() -> Result<()> {
    static PROVIDING: Mutex<()> = Mutex::new(());
    let _alone = lock(&PROVIDING);
    if cubecl_cuda::install::cuda_path().is_some_and(|toolkit| toolkit.join(HEADER).is_file()) {
        return Ok(());
    }
    let cached = cache::root().and_then(|root| write_empty(&root.join("headers")).ok());
    let folder = cached.map_or_else(|| write_empty(&tempfile::tempdir()?.keep()), Ok);
    let folder = folder.map_err(|cause| {
        probe::unavailable(format!("no folder can hold a header ({cause}); set CUBELENS_CACHE"))
    })?;
    // SAFETY: CubeCL takes the folder from nowhere else. Rust's own readers of the environment are
    // locked out meanwhile; that other code must not read it is stated at `Device::open`.
    unsafe { std::env::set_var("CUDA_PATH", folder) };
    Ok(())
}

fn write_empty(folder: &Path) -> io::Result<PathBuf> {
    let folder = std::path::absolute(folder)?;
    // CubeCL panics on any other name.
    folder.to_str().ok_or(io::ErrorKind::InvalidFilename)?;
    let header = folder.join(HEADER);
    if !header.metadata().is_ok_and(|file| file.len() == 0) {
        fs::create_dir_all(folder.join("include"))?;
        fs::write(header, "")?;
    }
    Ok(folder)
}
