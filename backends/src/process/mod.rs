//! The process itself: its memory, its signals and its environment.
//!
//! But for [`Allowance`], this is for a program's `main`. A library leaves these alone.

mod allocator;
mod allowance;

pub use allocator::BoundedAllocator;
pub use allowance::{Allowance, Shortage};

/// Readies the process for the drivers that it will load. It does nothing once a second thread
/// runs, or where that cannot be told.
pub fn prepare() {
    #[cfg(target_os = "linux")]
    if std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1) {
        // Mesa looks for a Wayland display, whose library prints "error: XDG_RUNTIME_DIR…" where
        // there is no desktop. Given a socket's whole path, it fails quietly.
        let is_path = |name| {
            std::env::var_os(name).is_some_and(|value| value.as_encoded_bytes().starts_with(b"/"))
        };
        if !is_path("XDG_RUNTIME_DIR") && !is_path("WAYLAND_DISPLAY") {
            // SAFETY: no other thread can be reading the environment.
            unsafe { std::env::set_var("WAYLAND_DISPLAY", "/dev/null") };
        }
        // Each thread's arena would take 64 MiB of a limited address space.
        #[cfg(target_env = "gnu")]
        if Allowance::of_address_space().is_some() {
            // SAFETY: this only sets a parameter, and no other thread is allocating.
            unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
        }
    }
}

/// Whether the process was started with this signal ignored, as `nohup` does with SIGHUP.
#[cfg(unix)]
pub fn ignores(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only reads the old.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
