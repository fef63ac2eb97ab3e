//! Where compiled kernels are kept between runs.
//!
//! CubeCL's key holds neither a kernel's source, nor the architecture, nor the compiler, so the
//! folder's name holds all three.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use cubecl_runtime::config::cache::CacheConfig;
use cubecl_runtime::config::{CubeClRuntimeConfig, RuntimeConfig};

use super::probe::Version;

/// The folder for these kernels, or `None` where it cannot be written, which CubeCL would panic on.
pub(super) fn folder(fingerprint: &str, device: Version, compiler: Version) -> Option<PathBuf> {
    let root = match std::env::var_os("CUBELENS_CACHE") {
        Some(root) => PathBuf::from(root),
        None => dirs::cache_dir()?.join("cubelens"),
    };
    let folder = root.join(name(fingerprint, device, compiler));
    super::repair::repair(&folder).ok().map(|()| folder)
}

fn name(fingerprint: &str, device: Version, compiler: Version) -> String {
    format!("{fingerprint}-sm{}.{}-nvrtc{}.{}", device.0, device.1, compiler.0, compiler.1)
}

/// CubeCL reads its process-wide configuration as it first opens a device, so that is changed for
/// the duration of `open`.
pub(super) fn with_folder<T>(folder: Option<PathBuf>, open: impl FnOnce() -> T) -> T {
    static OPENING: Mutex<()> = Mutex::new(());
    let _alone = OPENING.lock().unwrap_or_else(PoisonError::into_inner);

    let before = CubeClRuntimeConfig::get();
    let mut config = CubeClRuntimeConfig::clone(&before);
    config.compilation.cache = folder.map(CacheConfig::File);
    *CubeClRuntimeConfig::storage().lock() = Some(Arc::new(config));
    let opened = open();
    *CubeClRuntimeConfig::storage().lock() = Some(before);
    opened
}

#[cfg(test)]
mod tests {
    use super::name;

    #[test]
    fn source_architecture_and_compiler_each_change_the_folder() {
        let first = name("a", (9, 0), (13, 0));
        assert_ne!(first, name("b", (9, 0), (13, 0)));
        assert_ne!(first, name("a", (8, 0), (13, 0)));
        assert_ne!(first, name("a", (9, 0), (12, 8)));
    }
}
