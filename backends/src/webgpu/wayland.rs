//! Keeps Vulkan quiet on a machine without a desktop.
//!
//! Mesa looks for a Wayland display as it lists GPUs, and Wayland's library then prints
//! "error: XDG_RUNTIME_DIR is invalid or not set". A library cannot safely set that variable.

use std::ffi::{c_char, c_void};
use std::sync::Once;

/// It is given a format and a `va_list`.
type Handler = extern "C" fn(*const c_char, *mut c_void);

extern "C" fn discard(_: *const c_char, _: *mut c_void) {}

/// Discards the library's messages, but only where it has no way to reach a display.
pub(super) fn silence() {
    static DONE: Once = Once::new();
    let is_path = |name| {
        std::env::var_os(name).is_some_and(|value| value.as_encoded_bytes().starts_with(b"/"))
    };
    if is_path("XDG_RUNTIME_DIR") || is_path("WAYLAND_DISPLAY") {
        return;
    }
    // SAFETY: this is the function's signature in `wayland-client-core.h`, and it only stores the
    // handler. The library is never unloaded, so Mesa gets the same one.
    DONE.call_once(|| unsafe {
        let library = libc::dlopen(c"libwayland-client.so.0".as_ptr(), libc::RTLD_LAZY);
        if !library.is_null() {
            let set = libc::dlsym(library, c"wl_log_set_handler_client".as_ptr());
            let set =
                std::mem::transmute::<*mut c_void, Option<unsafe extern "C" fn(Handler)>>(set);
            set.into_iter().for_each(|set| set(discard));
        }
    });
}
