//! CUDA devices. CubeCL launches the kernels; transfers go straight to the driver, because
//! CubeCL's own upload copies twice on the host.

mod cache;
mod headers;
mod nvrtc;
mod pinned;
mod probe;
mod repair;

use std::sync::Arc;

use cubecl::prelude::{ComputeClient, Runtime};
use cubecl_cuda::{CudaDevice, CudaRuntime};
use cubecl_runtime::config::cache::CacheConfig;
use cubecl_runtime::config::compilation::BoundsCheckMode;
use cudarc::driver::{CudaContext, CudaStream, DriverError, result, sys};

pub use nvrtc::add_package_folders;
pub(crate) use pinned::Pinned;
pub(crate) use probe::{has_card, list};

use crate::launch::pin_stream;
use crate::{Error, Limits, Result, config};

/// A major and a minor version.
type Version = (i32, i32);

pub(crate) struct Driver {
    pub client: ComputeClient<CudaRuntime>,
    context: Arc<CudaContext>,
    /// One stream for each direction, so that an upload and a download can overlap.
    uploads: Arc<CudaStream>,
    downloads: Arc<CudaStream>,
}

impl Driver {
    /// [`list`] must have succeeded: CubeCL panics where CUDA is incomplete.
    pub fn open(index: usize, fingerprint: Option<&str>) -> Result<Self> {
        let context = CudaContext::new(index).map_err(probe::driver_refused)?;
        let capability = context.compute_capability().map_err(probe::driver_refused)?;
        probe::check_architecture(capability)?;
        headers::provide()?;
        let compiler = probe::compiler()?;
        let folder = fingerprint.and_then(|source| cache::folder(source, capability, compiler));
        let client = config::with(
            |compilation| match config::is_checked() {
                // This also prints each access that it stops.
                true => compilation.check_mode = BoundsCheckMode::Validate,
                false => compilation.cache = folder.map(CacheConfig::File),
            },
            || CudaRuntime::client(&CudaDevice::new(index)),
        );
        Ok(Self {
            client: pin_stream(client),
            uploads: context.new_stream().map_err(failed)?,
            downloads: context.new_stream().map_err(failed)?,
            context,
        })
    }

    pub fn limits(&self) -> Limits {
        let properties = self.client.properties();
        Limits {
            shared_bytes: properties.hardware.max_shared_memory_size,
            threads: Limits::MAX_THREADS.min(properties.hardware.max_units_per_cube as usize),
            cubes: properties.hardware.max_cube_count.0 as usize,
            buffer_bytes: properties.memory.max_page_size.min(Limits::ADDRESSABLE_BYTES),
        }
    }

    pub fn free_memory(&self) -> Result<u64> {
        self.context.bind_to_thread().map_err(failed)?;
        Ok(result::mem_get_info().map_err(failed)?.0 as u64)
    }

    pub fn sync(&self) -> Result<()> {
        cubecl_common::future::block_on(self.client.sync()).map_err(Error::failed)
    }

    pub fn sync_context(&self) -> Result<()> {
        self.context.synchronize().map_err(failed)
    }

    pub fn copy_stream(&self) -> u64 {
        self.uploads.cu_stream() as u64
    }

    pub fn pin(&self, bytes: usize) -> Result<Pinned> {
        Pinned::new(self.context.clone(), bytes)
    }

    /// `address` is that of a buffer at least as long as `bytes`, which no launch still uses.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.context.bind_to_thread().map_err(failed)?;
        // SAFETY: the buffer is as required above. The wait below ends the copy before the borrow does.
        unsafe { result::memcpy_htod_async(address, bytes, self.uploads.cu_stream()) }
            .map_err(failed)?;
        finish(&self.uploads, bytes.len())
    }

    /// Copies between two addresses of the device, and waits for that.
    ///
    /// # Safety
    /// Both hold `bytes` bytes, which nothing else writes meanwhile.
    pub unsafe fn copy(&self, from: u64, to: u64, bytes: usize) -> Result<()> {
        self.context.bind_to_thread().map_err(failed)?;
        // SAFETY: as required above.
        unsafe { result::memcpy_dtod_async(to, from, bytes, self.uploads.cu_stream()) }
            .map_err(failed)?;
        finish(&self.uploads, 0)
    }

    /// As [`write`](Self::write).
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        self.context.bind_to_thread().map_err(failed)?;
        // SAFETY: as in `write`.
        unsafe { result::memcpy_dtoh_async(bytes, address, self.downloads.cu_stream()) }
            .map_err(failed)?;
        finish(&self.downloads, bytes.len())
    }
}

/// Waits for a copy. A long one sleeps, and leaves its core to whoever reads and writes the files.
fn finish(stream: &CudaStream, bytes: usize) -> Result<()> {
    let sleeps = (bytes > 32 << 20).then_some(sys::CUevent_flags::CU_EVENT_BLOCKING_SYNC);
    let waited = sleeps.map_or(Ok(()), |flag| stream.record_event(Some(flag))?.synchronize());
    waited.and(stream.synchronize()).map_err(failed)
}

fn describe(error: DriverError) -> String {
    match error.error_string() {
        Ok(text) => text.to_string_lossy().into_owned(),
        Err(_) => format!("{:?}", error.0),
    }
}

fn failed(error: DriverError) -> Error {
    Error::failed(describe(error))
}
