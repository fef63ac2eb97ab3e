//! Finding and opening devices.

use std::fmt;
use std::sync::{Arc, Mutex};

use crate::budget::Budget;
#[cfg(cuda)]
use crate::cuda;
use crate::ledger::Ledger;
use crate::{Bytes, Error, Limits, Result, Target, cpu, host_room, lock, webgpu};

/// The least budget of a device that does not tell how much of its memory is free.
const ASSUMED_MEMORY: u64 = if cfg!(native) { 4 << 30 } else { 2 << 30 };

/// A family of devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// NVIDIA's driver and NVRTC.
    Cuda,
    /// Vulkan, Metal, DX12 or the browser's WebGPU.
    Wgpu,
    /// Plain Rust.
    Cpu,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cuda => "cuda",
            Self::Wgpu => "wgpu",
            Self::Cpu => "cpu",
        })
    }
}

/// What is known of a device without opening it.
#[derive(Clone, Debug)]
pub struct Info {
    /// Its family.
    pub backend: Backend,
    /// Its place among the devices of its backend.
    pub index: usize,
    /// The name that its driver gives it.
    pub name: String,
    /// Whether it is a real GPU.
    pub hardware: bool,
    /// Its memory in bytes, where the driver tells.
    pub memory: Option<u64>,
}

/// Which device to open, and how.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// `None` takes CUDA, else a hardware wgpu adapter, else the CPU, but no GPU that
    /// `CUDA_VISIBLE_DEVICES` hides.
    pub backend: Option<Backend>,
    /// The place of the device in [`list`].
    pub index: usize,
    /// `index` is a process's rank on its machine, whose GPUs the ranks take in turn.
    pub is_rank: bool,
    /// Clamps a GPU to [`Limits::PORTABLE`].
    pub portable: bool,
    /// The bytes that buffers may hold together, in place of what the device has free.
    pub budget: Option<u64>,
    /// Identifies the source of all kernels. Without it, compiled kernels are not kept on disk.
    pub fingerprint: Option<&'static str>,
}

/// The devices of a backend, the best first, or why it has none.
pub async fn list(backend: Backend) -> Result<Vec<Info>> {
    Ok(survey(backend).await?.0)
}

/// A backend's devices, and for wgpu what opens them.
type Survey = (Vec<Info>, Option<webgpu::Adapters>);

async fn survey(backend: Backend) -> Result<Survey> {
    match backend {
        #[cfg(cuda)]
        Backend::Cuda => Ok((cuda::list()?, None)),
        #[cfg(not(cuda))]
        Backend::Cuda => Err(Error::unavailable(backend, "this build leaves it out")),
        Backend::Wgpu => webgpu::list().await.map(|(found, adapters)| (found, Some(adapters))),
        Backend::Cpu => Ok((vec![cpu::info()], None)),
    }
}

/// Whether there is reason to think that a backend's card is here, though it lists none.
fn has_card(backend: Backend) -> bool {
    match backend {
        #[cfg(cuda)]
        Backend::Cuda => cuda::has_card(),
        _ => false,
    }
}

/// An open device. Clones share its budget and its queue.
#[derive(Clone)]
pub struct Device(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub info: Info,
    pub limits: Limits,
    pub budget: Arc<Budget>,
    pub ledger: Ledger,
    pub driver: Driver,
    /// A runtime reports a failure once. No other thread may ask it until the ledger has that.
    collecting: Mutex<()>,
    passed_over: Vec<Error>,
}

pub(crate) enum Driver {
    Cpu,
    Wgpu(webgpu::Driver),
    #[cfg(cuda)]
    Cuda(cuda::Driver),
}

impl Device {
    /// Opens a device. A backend that the request names is used or refused, never replaced.
    pub async fn open(request: &Request) -> Result<Self> {
        let open = async |found| Self::open_among(found, request).await;
        if let Some(backend) = request.backend {
            return Ok(Self(open(survey(backend).await?).await?.into()));
        }
        let mut passed_over = Vec::new();
        for backend in [Backend::Cuda, Backend::Wgpu] {
            let (mut found, adapters) = match survey(backend).await {
                Ok(found) => found,
                Err(error) => {
                    passed_over.extend(has_card(backend).then_some(error));
                    continue;
                }
            };
            found.retain(|info| info.hardware);
            let is_hidden =
                |info: &mut Info| adapters.as_ref().is_some_and(|all| all.is_hidden(info.index));
            let hidden = Vec::from_iter(found.extract_if(.., is_hidden));
            if found.is_empty() {
                let reason = |info: &Info| format!("CUDA_VISIBLE_DEVICES hides {}", info.name);
                passed_over
                    .extend(hidden.first().map(|info| Error::unavailable(backend, reason(info))));
                continue;
            }
            let is_misnumbered = !request.is_rank && request.index >= found.len();
            match open((found, adapters)).await {
                Ok(inner) => return Ok(Self(Inner { passed_over, ..inner }.into())),
                Err(error) if is_misnumbered => return Err(error),
                Err(error) => passed_over.push(Error::unavailable(backend, error.cause())),
            }
        }
        Ok(Self(Inner { passed_over, ..open((vec![cpu::info()], None)).await? }.into()))
    }

    /// `found` holds at least one device, all of one backend, and the hardware ones first.
    async fn open_among((found, adapters): Survey, request: &Request) -> Result<Inner> {
        let backend = found[0].backend;
        let last = found.len() - 1;
        let gpus = found.iter().filter(|info| info.hardware).count();
        let index = if request.is_rank { request.index % gpus.max(1) } else { request.index };
        let info = found.into_iter().nth(index).ok_or_else(|| {
            let reason = format!("it has no device {index}; its devices are 0..={last}");
            Error::unavailable(backend, reason)
        })?;
        let (driver, limits, free) = match backend {
            #[cfg(cuda)]
            Backend::Cuda => {
                let driver = cuda::Driver::open(info.index, request.fingerprint)?;
                let limits = driver.limits;
                let free = driver.free_memory()?;
                // The rest is for compiled kernels and the allocator's rounding.
                (Driver::Cuda(driver), limits, Some(free / 10 * 9))
            }
            Backend::Wgpu => {
                let adapters = adapters.expect("wgpu's survey has them");
                let driver = webgpu::Driver::open(adapters, info.index, request.portable).await?;
                let limits = driver.limits();
                // In software, buffers and their staging copies are in the host's memory.
                let room = if info.hardware { None } else { host_room().map(|room| room / 2) };
                (Driver::Wgpu(driver), limits, room.filter(|&room| room < ASSUMED_MEMORY))
            }
            _ => (Driver::Cpu, cpu::LIMITS, host_room()),
        };
        let clamped = request.portable && backend != Backend::Cpu;
        let limits = if clamped { limits.min(Limits::PORTABLE) } else { limits };
        let budget = match (request.budget, free) {
            (Some(asked), Some(free)) => asked.min(free),
            // Nothing tells how much of its memory the screen and other programs have.
            (asked, free) => {
                asked.or(free).unwrap_or(ASSUMED_MEMORY.max(info.memory.unwrap_or(0) / 2))
            }
        };
        Ok(Inner {
            info,
            limits,
            budget: Budget::new(budget),
            ledger: Ledger::default(),
            driver,
            collecting: Mutex::default(),
            passed_over: Vec::new(),
        })
    }

    /// Why each better backend was not taken, although this machine has a card for it.
    pub fn passed_over(&self) -> &[Error] {
        &self.0.passed_over
    }

    /// Which device this is.
    pub fn info(&self) -> &Info {
        &self.0.info
    }

    /// What one launch or buffer may use.
    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    /// The bytes that all buffers may hold together.
    pub fn budget(&self) -> u64 {
        self.0.budget.total()
    }

    /// The bytes of the budget that no buffer holds.
    pub fn free_memory(&self) -> u64 {
        self.0.budget.free()
    }

    /// Whether both are clones of one opened device, and so may share buffers.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The `CUstream` of its launches.
    pub fn cuda_stream(&self) -> Option<u64> {
        #[cfg(cuda)]
        if let Driver::Cuda(driver) = &self.0.driver {
            return Some(driver.stream());
        }
        None
    }

    /// On CUDA, waits for all streams of the process.
    pub fn sync_cuda_context(&self) -> Result<()> {
        #[cfg(cuda)]
        if let Driver::Cuda(driver) = &self.0.driver {
            return driver.sync_context();
        }
        Ok(())
    }

    /// Checks that one buffer may have so many bytes.
    pub(crate) fn check_buffer(&self, size: u64) -> Result<()> {
        let limit = self.limits().buffer_bytes;
        if size > limit {
            let reason = match self.info().backend {
                Backend::Cpu => "",
                _ if limit == Limits::ADDRESSABLE_BYTES => ", since kernels index with 32 bits",
                _ => "",
            };
            return Err(Error::Limit(format!(
                "a buffer of {} is needed, but the limit of {} is {}{reason}",
                Bytes(size),
                self.info().name,
                Bytes(limit)
            )));
        }
        Ok(())
    }

    /// Checks that buffers of these sizes in bytes could be allocated now, allocating nothing.
    pub fn check_room(&self, sizes: &[u64]) -> Result<()> {
        sizes.iter().max().map_or(Ok(()), |&size| self.check_buffer(size))?;
        let total = sizes.iter().fold(0u64, |sum, &size| sum.saturating_add(size));
        if total > self.free_memory() {
            return Err(self.0.budget.exceeded(total));
        }
        Ok(())
    }

    /// Waits for all launches so far, and reports any that failed.
    pub async fn sync(&self) -> Result<()> {
        // This work has begun, so its turn ends before that of our request.
        let latest = self.0.ledger.latest();
        match &self.0.driver {
            Driver::Cpu => {}
            #[cfg(native)]
            Driver::Wgpu(driver) => {
                self.collect(|| cubecl_common::future::block_on(driver.sync()))?
            }
            // A browser cannot block, and has no other thread.
            #[cfg(not(native))]
            Driver::Wgpu(driver) => {
                let outcome = driver.sync().await;
                self.collect(|| outcome)?;
            }
            #[cfg(cuda)]
            Driver::Cuda(driver) => self.collect(|| driver.sync())?,
        }
        self.0.ledger.settle(latest);
        self.0.ledger.verify(latest);
        Ok(())
    }

    /// Makes sure that a transfer comes after the work with this number.
    pub(crate) fn settle(&self, number: u64) -> Result<()> {
        let latest = self.0.ledger.latest();
        if number > self.0.ledger.settled() {
            self.flush()?;
            self.0.ledger.settle(latest);
        }
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        self.collect(|| match &self.0.driver {
            Driver::Cpu => Ok(()),
            // Transfers share the queue of the launches.
            Driver::Wgpu(driver) => driver.flush(),
            // Transfers have streams of their own, which are ordered from the host.
            #[cfg(cuda)]
            Driver::Cuda(driver) => driver.sync(),
        })
    }

    /// Runs a call that takes the runtime's errors, and enters them in the ledger.
    pub(crate) fn collect(&self, call: impl FnOnce() -> Result<()>) -> Result<()> {
        let _alone = lock(&self.0.collecting);
        call().inspect_err(|error| self.0.ledger.fail_unverified(error.cause()))
    }

    /// What a transfer met may be a launch's failure, which is collected here.
    pub(crate) fn after_failed_transfer(&self, error: Error) -> Error {
        self.flush().err().unwrap_or(error)
    }

    /// The runtime behind this device, for [`on_gpu!`](crate::on_gpu).
    pub fn target(&self) -> Target<'_> {
        let limits = self.limits();
        let ledger = &self.0.ledger;
        match &self.0.driver {
            Driver::Cpu => Target::Cpu,
            Driver::Wgpu(driver) => {
                Target::Wgpu(crate::Gpu::new(&driver.client, &driver.runner, limits, ledger))
            }
            #[cfg(cuda)]
            Driver::Cuda(driver) => {
                let mut gpu = crate::Gpu::new(&driver.client, &driver.runner, limits, ledger);
                gpu.queue = Some(&driver.queue);
                Target::Cuda(gpu)
            }
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info().fmt(f)
    }
}
