//! Lets a long job remove its unfinished files after Ctrl-C or a request to terminate.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// What a shell reports of a process that Ctrl-C ended.
pub const EXIT_CODE: u8 = 130;

static PENDING: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on the first signal is only noted, and the second ends the process.
pub fn defer() -> std::io::Result<()> {
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, PENDING.clone())?;
        flag::register(signal, PENDING.clone())?;
    }
    Ok(())
}

pub fn is_pending() -> bool {
    PENDING.load(Relaxed)
}
