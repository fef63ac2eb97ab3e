//! Lets the CPU's loops use its widest vectors, which the compiler may not assume it has.

use fearless_simd::{Level, dispatch};

/// Runs a copy of `work` that was compiled for this processor. The closure, and what it calls, must
/// be `#[inline(always)]`. Rust fuses no operations, so every copy gives the same bits.
#[inline(always)]
pub fn widest<T>(work: impl FnOnce() -> T) -> T {
    dispatch!(Level::new(), _simd => work())
}
