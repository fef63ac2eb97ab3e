//! The entry point that `cargo xtask test` calls in Chromium.

use cubelens::{Backend, Device, DeviceOptions};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = console)]
    fn error(message: &str);
}

/// Runs all cases on WebGPU, with the adapter's limits and with the default ones. Each line of
/// the result is `ok NAME` or `FAILED NAME: WHY`.
#[wasm_bindgen]
pub async fn run_cases() -> Result<Vec<String>, JsError> {
    std::panic::set_hook(Box::new(|panic| error(&panic.to_string())));
    let mut lines = Vec::new();
    for (limits, portable) in [("the adapter's limits", false), ("default limits", true)] {
        let options = DeviceOptions::default().backend(Backend::Wgpu).poison_memory(true);
        let device = Device::open_async(options.portable_limits(portable)).await?;
        for (name, case) in crate::cases::ALL {
            lines.push(match case(&device).await {
                Ok(()) => format!("ok {name}, at {limits}"),
                Err(why) => format!("FAILED {name}, at {limits}: {why}"),
            });
        }
    }
    Ok(lines)
}
