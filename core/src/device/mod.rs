//! Devices and the arrays on them. These wrap `cubelens-backends`, whose types follow CubeCL's
//! changes and so stay out of the public API.

mod array;
mod convert;
mod copy;
mod cuda;
mod host;
mod info;
mod memory;
mod reduce;
mod view;

use std::fmt;

use cubelens_backends as backends;
use ndarray::{ArrayView, Dimension, IntoDimension};

pub(crate) use array::count;
pub use array::{DeviceArray, Element, Sample};
pub(crate) use copy::copy;
pub use host::HostArray;
pub(crate) use host::host_zeros;
pub use info::{Backend, DeviceInfo};
pub(crate) use memory::Scratch;
pub(crate) use reduce::{all_finite, signal_not_finite};
pub use view::DeviceView;

use crate::Result;

/// Which device to open, and how. The default is the best one, with all its memory.
///
/// ```
/// use cubelens::{Backend, Device, DeviceOptions};
///
/// let device = Device::open(DeviceOptions::default().backend(Backend::Cpu).memory_budget(1 << 20))?;
/// assert!(device.zeros::<f32, _>((1000, 1000)).is_err());
/// # Ok::<(), cubelens::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DeviceOptions {
    request: backends::Request,
    poison: bool,
}

impl DeviceOptions {
    /// Uses this backend or fails. Without it, CUDA is taken, else a hardware wgpu adapter, else
    /// the CPU.
    pub fn backend(mut self, backend: Backend) -> Self {
        self.request.backend = Some(backend.raw());
        self
    }

    /// Takes the device with this [`DeviceInfo::index`], instead of the backend's first.
    pub fn index(mut self, index: usize) -> Self {
        self.request.index = index;
        self.request.is_rank = false;
        self
    }

    /// Takes the GPU for the process of this rank among those on one machine. The ranks take the
    /// backend's GPUs in turn.
    pub fn local_rank(mut self, rank: usize) -> Self {
        self.request.index = rank;
        self.request.is_rank = true;
        self
    }

    /// Lets arrays and plans hold this many bytes together.
    ///
    /// The default is 90% of the free memory on CUDA and what the process may have on the CPU. wgpu
    /// does not tell what is free, so there it is 4 GiB or half of a large card's memory, and 2 GiB in a browser.
    pub fn memory_budget(mut self, bytes: u64) -> Self {
        self.request.budget = Some(bytes);
        self
    }

    /// Clamps a GPU to WebGPU's default limits, to try natively what any browser will run.
    pub fn portable_limits(mut self, clamp: bool) -> Self {
        self.request.portable = clamp;
        self
    }

    /// Fills new scratch and result buffers with NaN, so that a test sees any value that is read
    /// before it is written.
    pub fn poison_memory(mut self, poison: bool) -> Self {
        self.poison = poison;
        self
    }
}

/// A GPU or the CPU, with a memory budget. Clones share both, and may be used from any thread.
#[derive(Clone)]
pub struct Device {
    pub(crate) raw: backends::Device,
    poison: bool,
}

impl Device {
    /// Opens CUDA, else a hardware wgpu adapter, else the CPU.
    #[cfg(not(target_family = "wasm"))]
    pub fn best() -> Result<Self> {
        Self::open(DeviceOptions::default())
    }

    /// Opens the device that `options` describe.
    #[cfg(not(target_family = "wasm"))]
    pub fn open(options: DeviceOptions) -> Result<Self> {
        pollster::block_on(Self::open_async(options))
    }

    /// Opens the device that `options` describe.
    pub async fn open_async(options: DeviceOptions) -> Result<Self> {
        let fingerprint = Some(env!("CUBELENS_FINGERPRINT"));
        let request = backends::Request { fingerprint, ..options.request };
        Ok(Self { raw: backends::Device::open(&request).await?, poison: options.poison })
    }

    /// The devices of a backend, or why it has none.
    #[cfg(not(target_family = "wasm"))]
    pub fn list(backend: Backend) -> Result<Vec<DeviceInfo>> {
        pollster::block_on(Self::list_async(backend))
    }

    /// The devices of a backend, or why it has none.
    pub async fn list_async(backend: Backend) -> Result<Vec<DeviceInfo>> {
        Ok(backends::list(backend.raw()).await?.into_iter().map(DeviceInfo).collect())
    }

    /// Which device this is.
    pub fn info(&self) -> DeviceInfo {
        DeviceInfo(self.raw.info().clone())
    }

    /// Why each better backend was not taken, although the machine has a card for it. It is empty
    /// where a backend was asked for.
    pub fn passed_over(&self) -> Vec<(Backend, &str)> {
        let reasons = self.raw.passed_over().iter().filter_map(|error| match error {
            backends::Error::Unavailable { backend, reason } => {
                Some((Backend::wrap(*backend), &reason[..]))
            }
            _ => None,
        });
        reasons.collect()
    }

    /// The bytes that arrays and plans may hold together.
    pub fn memory_budget(&self) -> u64 {
        self.raw.budget()
    }

    /// The bytes that arrays and plans hold now.
    pub fn memory_used(&self) -> u64 {
        self.raw.budget() - self.raw.free_memory()
    }

    /// Copies a host array of any memory layout to the device.
    pub fn upload<T: Element, D: Dimension>(
        &self,
        values: ArrayView<'_, T, D>,
    ) -> Result<DeviceArray<T, D>> {
        let mut array = DeviceArray::unwritten(self, values.raw_dim())?;
        array.write(values)?;
        Ok(array)
    }

    /// As [`upload`](Self::upload), for values in row-major order. The CPU reads them where they lie.
    pub fn lend<T: Element, S: IntoDimension>(
        &self,
        values: impl AsRef<[T]> + Send + Sync + 'static,
        shape: S,
    ) -> Result<DeviceArray<T, S::Dim>> {
        let (dim, shape) = (ndarray::Ix1(values.as_ref().len()), shape.into_dimension());
        let buffer = cubelens_backends::Buffer::lent(&self.raw, std::sync::Arc::new(values))
            .map_err(|error| {
                crate::Error::from(error).during(format!("an array of {:?}", shape.slice()))
            })?;
        DeviceArray { buffer, device: self.clone(), dim }.into_shape(shape)
    }

    /// Allocates an array of zeros, for a plan's `run_into` or for [`DeviceArray::write`].
    pub fn zeros<T: Element, S: IntoDimension>(&self, shape: S) -> Result<DeviceArray<T, S::Dim>> {
        let mut array = DeviceArray::unwritten(self, shape.into_dimension())?;
        self.fill(&mut array.buffer, 0)?;
        Ok(array)
    }

    /// Allocates a host array of zeros that this device transfers at the speed of the bus.
    pub fn host_array<T: Element, S: IntoDimension>(
        &self,
        shape: S,
    ) -> Result<HostArray<T, S::Dim>> {
        HostArray::new(self, shape.into_dimension())
    }

    /// Waits until all work so far is done, and reports any that failed.
    #[cfg(not(target_family = "wasm"))]
    pub fn sync(&self) -> Result<()> {
        pollster::block_on(self.sync_async())
    }

    /// Waits until all work so far is done, and reports any that failed.
    pub async fn sync_async(&self) -> Result<()> {
        Ok(self.raw.sync().await?)
    }

    pub(crate) fn is_cpu(&self) -> bool {
        self.raw.info().backend == backends::Backend::Cpu
    }

    pub(crate) fn limits(&self) -> &backends::Limits {
        self.raw.limits()
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.fmt(f)
    }
}
