//! The entry point that `cargo xtask test` calls in Chromium.

use cubelens::{Backend, Device, DeviceOptions};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = console)]
    fn error(message: &str);
    #[wasm_bindgen(js_namespace = Date)]
    fn now() -> f64;
}

/// Runs all cases on WebGPU at its default limits. Each line of the result is `ok NAME SECONDS` or
/// `FAILED NAME: WHY`.
#[wasm_bindgen]
pub async fn run_cases() -> Result<Vec<String>, JsError> {
    std::panic::set_hook(Box::new(|panic| error(&panic.to_string())));
    let options = DeviceOptions::default().backend(Backend::Wgpu).poison_memory(true);
    let device = Device::open_async(options.portable_limits(true)).await?;
    let mut lines = Vec::new();
    for (name, case) in crate::cases::ALL {
        let start = now();
        lines.push(match case(&device).await {
            Ok(()) => format!("ok {name} {:.0} s", (now() - start) / 1e3),
            Err(why) => format!("FAILED {name}: {why}"),
        });
    }
    Ok(lines)
}
