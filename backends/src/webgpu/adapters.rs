//! Finds wgpu's adapters, in an order that stays the same from run to run.

use wgpu::DeviceType;

use crate::{Backend, Error, Info, Result};

/// The adapters that were listed. Finding them again would load their drivers again.
pub(crate) struct Adapters(pub(super) Vec<wgpu::Adapter>);

pub(crate) async fn list() -> Result<(Vec<Info>, Adapters)> {
    let found = find().await?;
    #[cfg(native)]
    let is_fallback = false;
    #[cfg(not(native))]
    let is_fallback = is_fallback().await.unwrap_or(false);
    let describe = |(index, adapter): (usize, &wgpu::Adapter)| {
        let info = adapter.get_info();
        let name = match info.name.as_str() {
            "" => "WebGPU".into(),
            name => format!("{name} ({:?})", info.backend),
        };
        let hardware = info.device_type != DeviceType::Cpu && !is_fallback;
        Info { backend: Backend::Wgpu, index, name, hardware, memory: own_memory(adapter) }
    };
    Ok((found.0.iter().enumerate().map(describe).collect(), found))
}

/// The memory of a card that has its own. Only Vulkan tells.
fn own_memory(adapter: &wgpu::Adapter) -> Option<u64> {
    #[cfg(any(target_os = "linux", windows))]
    if adapter.get_info().device_type == DeviceType::DiscreteGpu {
        const DEVICE_LOCAL: u32 = 1;
        // SAFETY: the handles are the adapter's own, and are only asked for their properties.
        let memory = unsafe {
            let vulkan = adapter.as_hal::<wgpu::hal::api::Vulkan>()?;
            let instance = vulkan.shared_instance().raw_instance();
            instance.get_physical_device_memory_properties(vulkan.raw_physical_device())
        };
        let heaps = memory.memory_heaps_as_slice().iter();
        return heaps.filter(|it| it.flags.as_raw() & DEVICE_LOCAL != 0).map(|it| it.size).max();
    }
    let _ = adapter;
    None
}

/// At least one adapter, the most capable kind first.
async fn find() -> Result<Adapters> {
    #[cfg(target_os = "linux")]
    super::wayland::silence();
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends: wgpu::Backends::PRIMARY,
        flags: wgpu::InstanceFlags::empty().with_env(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let mut adapters = enumerate(&instance).await?;
    adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    });
    Ok(Adapters(adapters))
}

#[cfg(native)]
async fn enumerate(instance: &wgpu::Instance) -> Result<Vec<wgpu::Adapter>> {
    let adapters = instance.enumerate_adapters(wgpu::Backends::PRIMARY).await;
    if adapters.is_empty() {
        let reason = "no Vulkan, Metal or DX12 driver offers an adapter; use the cpu backend";
        return Err(Error::unavailable(Backend::Wgpu, reason));
    }
    Ok(adapters)
}

#[cfg(not(native))]
async fn enumerate(instance: &wgpu::Instance) -> Result<Vec<wgpu::Adapter>> {
    let refused = |reason| Error::unavailable(Backend::Wgpu, reason);
    if !wgpu::util::is_browser_webgpu_supported().await {
        return Err(refused("this browser offers no WebGPU adapter"));
    }
    let options = wgpu::RequestAdapterOptions {
        power_preference: wgpu::PowerPreference::HighPerformance,
        ..Default::default()
    };
    let adapter = instance.request_adapter(&options).await;
    let adapter = adapter.map_err(|_| refused("this browser offers no WebGPU adapter"))?;
    // CubeCL panics in a browser without it.
    if !adapter.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
        return Err(refused("this browser's adapter lacks timestamp-query"));
    }
    Ok(vec![adapter])
}

/// Whether the browser calls that adapter software, which wgpu does not pass on.
#[cfg(not(native))]
async fn is_fallback() -> Option<bool> {
    use wasm_bindgen_futures::js_sys::{Function, JSON, Promise, Reflect, global};
    use wasm_bindgen_futures::wasm_bindgen::JsValue;

    let get = |object: &JsValue, key: &str| Reflect::get(object, &key.into()).ok();
    let gpu = get(&get(&global(), "navigator")?, "gpu")?;
    let options = JSON::parse(r#"{ "powerPreference": "high-performance" }"#).ok()?;
    let request = Function::from(get(&gpu, "requestAdapter")?).call1(&gpu, &options).ok()?;
    let adapter = wasm_bindgen_futures::JsFuture::from(Promise::from(request)).await.ok()?;
    get(&get(&adapter, "info")?, "isFallbackAdapter")?.as_bool()
}
