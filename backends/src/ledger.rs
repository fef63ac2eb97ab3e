//! Tells whether a transfer has to wait for the launches before it, and whether those failed.
//!
//! A transfer that waited for every launch could not overlap those on other buffers.

use std::ops::RangeInclusive;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::{Error, Result, lock};

/// Numbers a device's submissions and allocations, which take turns.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    latest: AtomicU64,
    settled: AtomicU64,
    verified: AtomicU64,
    /// The work whose results cannot be trusted, and why.
    failures: Mutex<Vec<(RangeInclusive<u64>, String)>>,
}

impl Ledger {
    /// Numbers the work whose turn it is.
    pub fn begin(&self) -> u64 {
        self.latest.fetch_add(1, SeqCst) + 1
    }

    pub fn latest(&self) -> u64 {
        self.latest.load(SeqCst)
    }

    /// Notes that no transfer can overtake the work up to `number`.
    pub fn settle(&self, number: u64) {
        self.settled.fetch_max(number, SeqCst);
    }

    pub fn settled(&self) -> u64 {
        self.settled.load(SeqCst)
    }

    /// Notes that no further failure can come to light in the work up to `number`.
    pub fn verify(&self, number: u64) {
        self.verified.fetch_max(number, SeqCst);
    }

    /// Marks the latest work as failed.
    pub fn fail_latest(&self, cause: &str) {
        self.fail(self.latest(), cause);
    }

    /// A runtime does not say which launch failed, so this marks all that may have.
    pub fn fail_unverified(&self, cause: &str) {
        self.fail(self.verified.load(SeqCst) + 1, cause);
    }

    fn fail(&self, first: u64, cause: &str) {
        let mut failures = lock(&self.failures);
        match failures.last_mut() {
            Some((numbers, last)) if last == cause && first <= numbers.end() + 1 => {
                *numbers = first.min(*numbers.start())..=self.latest();
            }
            _ => failures.push((first..=self.latest(), cause.into())),
        }
    }

    /// Why the work with this number failed, if it did.
    pub fn failure(&self, number: u64) -> Option<String> {
        let failures = lock(&self.failures);
        let (_, cause) = failures.iter().rfind(|(numbers, _)| numbers.contains(&number))?;
        Some(cause.clone())
    }

    /// Fails if the work with this number did.
    pub fn check(&self, number: u64) -> Result<()> {
        self.failure(number).map_or(Ok(()), |cause| {
            Err(Error::Failed(format!("an array comes from work that failed: {cause}")))
        })
    }
}
