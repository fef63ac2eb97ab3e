//! Counts the memory that a device's buffers hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::{Bytes, Error, Result};

#[derive(Debug)]
pub(crate) struct Budget {
    total: u64,
    used: AtomicU64,
}

/// A share of the budget, given back when dropped.
#[derive(Debug)]
pub(crate) struct Reservation {
    budget: Arc<Budget>,
    bytes: u64,
}

impl Budget {
    pub fn new(total: u64) -> Arc<Self> {
        Arc::new(Self { total, used: 0.into() })
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn free(&self) -> u64 {
        self.total - self.used.load(Relaxed)
    }

    pub fn exceeded(&self, bytes: u64) -> Error {
        Error::Limit(format!(
            "{} of memory are needed, but {} of the device's budget of {} are free",
            Bytes(bytes),
            Bytes(self.free()),
            Bytes(self.total)
        ))
    }

    pub fn reserve(self: &Arc<Self>, bytes: u64) -> Result<Reservation> {
        let add = |used: u64| used.checked_add(bytes).filter(|&sum| sum <= self.total);
        match self.used.fetch_update(Relaxed, Relaxed, add) {
            Ok(_) => Ok(Reservation { budget: self.clone(), bytes }),
            Err(_) => Err(self.exceeded(bytes)),
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}
