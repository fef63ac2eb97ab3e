//! Ends the process in good order on a signal or for lack of memory: no unfinished file stays.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use cubelens_backends::process::{self, Allowance, BoundedAllocator, Shortage};
use signal_hook::consts::signal::*;
use signal_hook::low_level;

use crate::terminal::to_stderr;

/// What a shell reports of a process that Ctrl-C ended.
pub const INTERRUPTED: u8 = 130;
/// With less address space left, a panic is taken for a thread's stack or a mapping that was refused.
const LEAST_ROOM: u64 = 32 << 20;

#[global_allocator]
static ALLOCATOR: BoundedAllocator = BoundedAllocator::new(out_of_memory);
static IS_DEFERRED: AtomicBool = AtomicBool::new(false);
static IS_PENDING: AtomicBool = AtomicBool::new(false);

/// It must come first in `main`.
pub fn prepare() -> std::io::Result<()> {
    process::prepare();
    ALLOCATOR.start();
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| match Allowance::of_address_space() {
        Some(allowance) if allowance.free() < LEAST_ROOM => {
            out_of_memory(Shortage { needed: LEAST_ROOM, allowance: Some(allowance) })
        }
        _ => report_panic(panic),
    }));
    watch_signals()
}

fn out_of_memory(shortage: Shortage) -> ! {
    static IS_ENDING: AtomicBool = AtomicBool::new(false);
    if IS_ENDING.swap(true, SeqCst) {
        // Another thread is saying it.
        std::thread::sleep(Duration::from_secs(5));
    } else {
        cubelens_io::abandon_outputs();
        to_stderr(format_args!("error: {shortage}"));
    }
    low_level::exit(1)
}

#[cfg(unix)]
fn watch_signals() -> std::io::Result<()> {
    // Batch systems also send the last four. With SIGXFSZ caught, a write past the limit fails.
    let watched = [SIGXFSZ, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU];
    let watched = watched.into_iter().filter(|&signal| !process::ignores(signal));
    let mut signals = signal_hook::iterator::Signals::new(watched)?;
    let watch = move || signals.forever().filter(|&signal| signal != SIGXFSZ).for_each(on_signal);
    std::thread::Builder::new().stack_size(256 << 10).spawn(watch).map(drop)
}

#[cfg(not(unix))]
fn watch_signals() -> std::io::Result<()> {
    let has_come = std::sync::Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGINT, has_come.clone())?;
    let watch = move || loop {
        std::thread::sleep(Duration::from_millis(50));
        if has_come.swap(false, SeqCst) {
            on_signal(SIGINT);
        }
    };
    std::thread::Builder::new().spawn(watch).map(drop)
}

fn on_signal(signal: i32) {
    let may_wait = IS_DEFERRED.load(SeqCst) && matches!(signal, SIGINT | SIGTERM);
    if may_wait && !IS_PENDING.swap(true, SeqCst) {
        return;
    }
    cubelens_io::abandon_outputs();
    // Dying of the signal itself is what stops a shell's loop.
    let _ = low_level::emulate_default_handler(signal);
    low_level::exit(INTERRUPTED.into());
}

/// From now on a first Ctrl-C or request to terminate is only noted, for the work to ask about.
pub fn defer() {
    IS_DEFERRED.store(true, SeqCst);
}

pub fn is_pending() -> bool {
    IS_PENDING.load(SeqCst)
}
