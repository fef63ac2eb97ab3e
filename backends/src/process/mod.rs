//! The process itself: its memory and its signals.
//!
//! But for [`Allowance`], this is for a program's `main`. A library leaves these alone.

mod allocator;
mod allowance;

pub use allocator::BoundedAllocator;
pub use allowance::{Allowance, Shortage};

/// Readies the process for a limited address space, of which each thread's arena would take 64 MiB. It
/// does nothing once a second thread runs, or where that cannot be told.
pub fn prepare() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if Allowance::of_address_space().is_some()
        && std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1)
    {
        // SAFETY: this only sets a parameter, and no other thread is allocating.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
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
