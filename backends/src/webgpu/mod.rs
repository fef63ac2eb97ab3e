//! wgpu devices. CubeCL turns kernels into WGSL; all else goes straight to wgpu.

mod adapters;
mod memory;
mod queue;
mod shaders;
mod transfer;
mod visibility;
#[cfg(target_os = "linux")]
mod wayland;
mod wgsl;

use std::sync::{Arc, Mutex};

use cubecl::prelude::ComputeClient;

pub(crate) use adapters::{Adapters, list};
pub(crate) use memory::Memory;
#[cfg(native)]
pub(crate) use transfer::Readback;

use crate::relay::Relay;
use crate::runner::Runner;
use crate::{Backend, Error, Limits, Result, lock};
use queue::Queue;

/// Kernels compile to WGSL.
pub type WgslRuntime = Relay<Arc<Queue>>;

#[derive(Clone)]
pub(crate) struct Driver {
    pub client: ComputeClient<WgslRuntime>,
    /// The client launches only in its tasks.
    pub runner: Runner,
    device: wgpu::Device,
    queue: wgpu::Queue,
    backend: wgpu::Backend,
    faults: Arc<Mutex<Faults>>,
    idle: Arc<transfer::Idle>,
}

/// What wgpu has reported through its callbacks.
#[derive(Default)]
struct Faults {
    /// The first error that no caller has been told of.
    error: Option<String>,
    lost: Option<String>,
}

/// CubeCL never frees a client, so each device is opened once and found here again, by
/// its index and whether it is clamped.
static OPENED: Mutex<Vec<((usize, bool), Driver)>> = Mutex::new(Vec::new());

/// On Metal, a kernel that needs many registers has a lower limit than its device.
fn usable_threads(backend: wgpu::Backend, limits: &wgpu::Limits) -> usize {
    let offered =
        limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
    let most = match backend {
        wgpu::Backend::Metal => Limits::PORTABLE.threads,
        _ => Limits::MAX_THREADS,
    };
    most.min(offered as usize)
}

impl Driver {
    pub async fn open(adapters: Adapters, index: usize, portable: bool) -> Result<Self> {
        let key = (index, portable);
        let opened = lock(&OPENED)
            .iter()
            .find(|(opened, driver)| *opened == key && lock(&driver.faults).lost.is_none())
            .map(|(_, driver)| driver.clone());
        if let Some(driver) = opened {
            return Ok(driver);
        }
        let driver = Self::request(adapters, index, portable).await?;
        lock(&OPENED).push((key, driver.clone()));
        Ok(driver)
    }

    async fn request(
        Adapters(mut adapters): Adapters,
        index: usize,
        portable: bool,
    ) -> Result<Self> {
        let refused = |reason: String| Error::unavailable(Backend::Wgpu, reason);
        let adapter = adapters.swap_remove(index);
        let descriptor = wgpu::DeviceDescriptor {
            required_limits: if portable { wgpu::Limits::default() } else { adapter.limits() },
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let (device, queue) = adapter
            .request_device(&descriptor)
            .await
            .map_err(|error| refused(error.to_string()))?;

        let faults = Arc::<Mutex<Faults>>::default();
        let on_error = faults.clone();
        let on_loss = faults.clone();
        device.on_uncaptured_error(Arc::new(move |error| {
            lock(&on_error).error.get_or_insert_with(|| error.to_string());
        }));
        device.set_device_lost_callback(move |_, message| lock(&on_loss).lost = Some(message));

        let backend = adapter.get_info().backend;
        let client = Relay::open(Queue::new(device.clone(), queue.clone()).into());
        let runner = Runner::start(&client)?;
        Ok(Self { client, runner, device, queue, backend, faults, idle: Arc::default() })
    }

    pub fn limits(&self) -> Limits {
        let limits = self.device.limits();
        let buffer_bytes = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
        Limits {
            shared_bytes: limits.max_compute_workgroup_storage_size as usize,
            threads: usable_threads(self.backend, &limits),
            cubes: limits.max_compute_workgroups_per_dimension as usize,
            buffer_bytes: buffer_bytes.min(Limits::ADDRESSABLE_BYTES) / 256 * 256,
            multiplies_byte_matrices: false,
        }
    }

    pub async fn sync(&self) -> Result<()> {
        let flushed = self.flush();
        let (sender, done) = futures_channel::oneshot::channel();
        self.queue.on_submitted_work_done(move || sender.send(()).unwrap_or(()));
        // In a browser this returns at once, and callbacks come by themselves.
        self.device.poll(wgpu::PollType::wait_indefinitely()).map_err(Error::failed)?;
        let done = done.await.map_err(Error::failed);
        flushed.and(self.take_faults()).and(done)
    }

    /// A transfer would overtake the launches that are not submitted yet.
    pub fn flush(&self) -> Result<()> {
        self.runner.run(|| self.client.info().flush())?.and(self.take_faults())
    }

    fn take_faults(&self) -> Result<()> {
        self.check_faults().inspect_err(|_| lock(&self.faults).error = None)
    }

    /// This leaves an error for the device to collect, since it may be a launch's.
    fn check_faults(&self) -> Result<()> {
        let faults = lock(&self.faults);
        if let Some(message) = &faults.lost {
            return Err(Error::failed(format!("it was lost ({message}); open it again")));
        }
        faults.error.as_ref().map_or(Ok(()), |error| Err(Error::failed(error)))
    }
}

/// A process that ended while a shader compiles would unload the driver beneath that thread.
impl Drop for Driver {
    fn drop(&mut self) {
        self.client.info().drain();
    }
}

#[cfg(test)]
mod tests {
    use super::usable_threads;

    #[test]
    fn a_cube_has_at_most_1024_threads_and_on_metal_256() {
        let offering = |threads| wgpu::Limits {
            max_compute_invocations_per_workgroup: threads,
            max_compute_workgroup_size_x: threads,
            ..Default::default()
        };
        assert_eq!(usable_threads(wgpu::Backend::Vulkan, &offering(2048)), 1024);
        assert_eq!(usable_threads(wgpu::Backend::Vulkan, &offering(512)), 512);
        assert_eq!(usable_threads(wgpu::Backend::Metal, &offering(1024)), 256);
    }
}
