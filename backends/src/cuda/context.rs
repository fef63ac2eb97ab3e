//! Leaves a caller's thread with the CUDA context that it had.
//!
//! cudarc makes our context current for each call, and leaves it so. Other libraries, such as PyTorch
//! and CuPy, take the current context for the user's choice of a GPU.

use cudarc::driver::{result, sys};

/// Makes the thread's context, or the lack of one, current again when it is dropped. Whatever calls the
/// driver on a thread that is not ours holds one, also to drop a stream or an event.
#[must_use]
pub(super) struct CallersContext(Option<sys::CUcontext>);

impl CallersContext {
    pub fn save() -> Self {
        Self(current())
    }
}

/// Null if the thread has none, and nothing once the driver has shut down.
fn current() -> Option<sys::CUcontext> {
    result::ctx::get_current().ok().map(Option::unwrap_or_default)
}

impl Drop for CallersContext {
    fn drop(&mut self) {
        if let Some(context) = self.0.filter(|_| current() != self.0) {
            // SAFETY: it was current on this thread, which has not returned to its owner since. Null
            // takes ours off the thread's stack of contexts, where it is then the only one.
            let _ = unsafe { result::ctx::set_current(context) };
        }
    }
}
