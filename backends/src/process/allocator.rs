//! An allocator that ends a program in good order where its memory runs out.
//!
//! Rust aborts when an allocation fails. Past a cgroup's limit none fails, and the system kills the
//! process later, so large allocations are counted against that limit beforehand.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Allowance, Shortage};

/// Smaller allocations are not counted, so that threads do not contend for the counter.
const COUNTED: usize = 64 << 10;
/// Room for those, for stacks, and for the system's tables of pages.
const MARGIN: u64 = 32 << 20;

/// The system's allocator, which calls a function of the program's instead of failing once it has
/// been started.
pub struct BoundedAllocator {
    refuse: fn(Shortage) -> !,
    held: AtomicU64,
    bounds: OnceLock<Bounds>,
}

/// As they were when the program began.
struct Bounds {
    address_space: Option<Allowance>,
    resident: Option<Allowance>,
}

impl BoundedAllocator {
    /// `refuse` must not unwind, and should not allocate.
    pub const fn new(refuse: fn(Shortage) -> !) -> Self {
        Self { refuse, held: AtomicU64::new(0), bounds: OnceLock::new() }
    }

    /// Reads the process's limits, and holds to them from now on.
    pub fn start(&self) {
        let address_space = Allowance::of_address_space();
        let _ =
            self.bounds.set(Bounds { address_space, resident: Allowance::of_resident_memory() });
    }

    /// Has `allocate` turn a block of `before` bytes into one of `after`.
    fn resize(&self, before: usize, after: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
        let counted = |bytes: usize| if bytes < COUNTED { 0 } else { bytes as u64 };
        let shortage = |allowance: Option<Allowance>, held: u64| Shortage {
            needed: after.saturating_sub(before) as u64,
            allowance: allowance.map(|bound| Allowance { used: bound.used + held, ..bound }),
        };
        let growth = counted(after).wrapping_sub(counted(before));
        let held = if growth == 0 { 0 } else { self.held.fetch_add(growth, Relaxed) };
        if growth != 0
            && after > before
            && let Some(resident) = self.bounds.get().and_then(|bounds| bounds.resident)
            && held + MARGIN + growth > resident.free()
        {
            (self.refuse)(shortage(Some(resident), held + MARGIN));
        }
        let block = allocate();
        if block.is_null() && self.bounds.get().is_none() {
            self.held.fetch_sub(growth, Relaxed);
        } else if block.is_null() {
            let held = self.held.load(Relaxed).wrapping_sub(growth);
            (self.refuse)(shortage(
                self.bounds.get().and_then(|bounds| bounds.address_space),
                held,
            ));
        }
        block
    }
}

// SAFETY: each call goes to the system's allocator with the same arguments, and none unwinds.
unsafe impl GlobalAlloc for BoundedAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        self.resize(0, layout.size(), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        self.resize(0, layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        self.resize(layout.size(), size, || unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if layout.size() >= COUNTED {
            self.held.fetch_sub(layout.size() as u64, Relaxed);
        }
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}
