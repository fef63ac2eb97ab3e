//! Tells whether a transfer has to wait for the launches before it.
//!
//! Asking CubeCL's thread costs up to 0.2 ms, since it sleeps when idle. And a transfer that waited
//! for every launch could not overlap those on other buffers.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// Numbers a device's submissions and allocations, which CubeCL's thread runs one by one.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    latest: AtomicU64,
    settled: AtomicU64,
}

impl Ledger {
    /// Numbers the work that CubeCL's thread is about to run.
    pub fn begin(&self) -> u64 {
        self.latest.fetch_add(1, SeqCst) + 1
    }

    pub fn latest(&self) -> u64 {
        self.latest.load(SeqCst)
    }

    /// Notes that no transfer can overtake the work up to `number`, and that none of it failed.
    pub fn settle(&self, number: u64) {
        self.settled.fetch_max(number, SeqCst);
    }

    pub fn is_settled(&self, number: u64) -> bool {
        number <= self.settled.load(SeqCst)
    }
}
