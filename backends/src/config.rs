//! CubeCL's process-wide configuration, which it reads as it first opens a device.

use std::sync::{Arc, Mutex};

use cubecl_runtime::config::{CubeClRuntimeConfig, RuntimeConfig};

use crate::lock;

/// Whether `CUBELENS_CHECKED` asks that kernels check every access to their arrays.
pub(crate) fn is_checked() -> bool {
    std::env::var_os("CUBELENS_CHECKED").is_some_and(|value| !value.is_empty() && value != "0")
}

/// Changes the configuration for the duration of `open`.
pub(crate) fn with<T>(
    change: impl FnOnce(&mut CubeClRuntimeConfig),
    open: impl FnOnce() -> T,
) -> T {
    static OPENING: Mutex<()> = Mutex::new(());
    let _alone = lock(&OPENING);

    let before = CubeClRuntimeConfig::get();
    let mut config = CubeClRuntimeConfig::clone(&before);
    change(&mut config);
    *CubeClRuntimeConfig::storage().lock() = Some(Arc::new(config));
    let opened = open();
    *CubeClRuntimeConfig::storage().lock() = Some(before);
    opened
}
