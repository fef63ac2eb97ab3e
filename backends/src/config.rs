//! CubeCL's process-wide configuration, which it reads as it first opens a device.

use std::sync::{Arc, Mutex};

use cubecl_runtime::config::{CubeClRuntimeConfig, RuntimeConfig};

use crate::lock;

/// Whether `CUBELENS_CHECKED` asks that kernels check every access to their arrays.
pub(crate) fn is_checked() -> bool {
    std::env::var_os("CUBELENS_CHECKED").is_some_and(|value| !value.is_empty() && value != "0")
}

/// Sets the configuration to its defaults for the duration of `open`.
pub(crate) fn with_defaults<T>(open: impl FnOnce() -> T) -> T {
    static OPENING: Mutex<()> = Mutex::new(());
    let _alone = lock(&OPENING);

    let before = CubeClRuntimeConfig::get();
    *CubeClRuntimeConfig::storage().lock() = Some(Arc::default());
    let opened = open();
    *CubeClRuntimeConfig::storage().lock() = Some(before);
    opened
}
