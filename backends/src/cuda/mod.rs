//! CUDA devices. CubeCL turns kernels into CUDA C++; all else goes straight to the driver.

mod cache;
mod choice;
mod compile;
mod context;
mod functions;
mod nvrtc;
mod pinned;
mod pool;
mod probe;
mod queue;
mod runtime;
mod search;
mod transfer;

use std::any::Any;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use cubecl::prelude::ComputeClient;
use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::{CudaContext, DriverError, result};

pub(crate) use pinned::Loan;
pub(crate) use probe::{addresses, has_card, list};
pub use runtime::CudaRuntime;
pub use search::add_package_folders;

use crate::runner::Runner;
use crate::{Error, Limits, Result};
use cache::Cache;
use context::CallersContext;
use functions::Functions;
use pinned::{Lender, Pinned};
pub(crate) use queue::{Queue, Step};
use transfer::Transfers;

/// A major and a minor version.
type Version = (i32, i32);

pub(crate) struct Driver {
    pub client: ComputeClient<CudaRuntime>,
    /// The client is used only in its tasks.
    pub runner: Runner,
    pub limits: Limits,
    /// The queue's. Both live as long as the process.
    context: Arc<CudaContext>,
    pub queue: Arc<Queue>,
    transfers: ManuallyDrop<Transfers>,
    lender: Lender,
}

/// Keeps memory allocated until it is dropped, and the launches that had it are done.
#[derive(Debug)]
pub(crate) struct Memory {
    pub address: u64,
    owner: Owner,
    queue: Arc<Queue>,
}

#[derive(Debug)]
enum Owner {
    Pool { bytes: u64 },
    Lender { _keeper: Box<dyn Any + Send + Sync> },
}

impl Drop for Memory {
    fn drop(&mut self) {
        match self.owner {
            Owner::Pool { bytes } => self.queue.free(self.address, bytes),
            Owner::Lender { .. } => self.queue.wait(),
        }
    }
}

impl Driver {
    /// [`list`] must have succeeded: cudarc panics where CUDA is incomplete.
    pub fn open(index: usize, fingerprint: Option<&str>) -> Result<Self> {
        let _caller = CallersContext::save();
        let card = probe::capability(index as i32)?;
        let nvrtc = probe::compiler(card)?;
        let (client, runner) = runtime::open(index, || {
            let context = CudaContext::new(index).map_err(probe::driver_refused)?;
            let place = cache::root().zip(fingerprint.map(cache::fingerprint));
            let compiler = nvrtc.release.version;
            let cache = place.map(|(root, source)| Cache::open(&root, &source, card, compiler));
            let functions = Functions::new(context.clone(), card, nvrtc, cache);
            Queue::new(context.new_stream_with_priority(-1).map_err(failed)?, functions)
        })?;
        let queue = client.info().clone();
        let context = queue.stream.context().clone();
        let attribute = |name| context.attribute(name).map(|value| value as usize).map_err(failed);
        let limits = Limits {
            shared_bytes: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            threads: attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?.min(Limits::MAX_THREADS),
            cubes: attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
            buffer_bytes: Limits::ADDRESSABLE_BYTES,
            multiplies_byte_matrices: card >= (8, 0),
        };
        Ok(Self {
            queue,
            transfers: ManuallyDrop::new(Transfers::new(&context)?),
            lender: Lender::default(),
            client,
            runner,
            limits,
            context,
        })
    }

    pub fn free_memory(&self) -> Result<u64> {
        let _caller = CallersContext::save();
        self.context.bind_to_thread().map_err(failed)?;
        Ok(result::mem_get_info().map_err(failed)?.0 as u64)
    }

    /// Also says whether the memory is idle. If not, earlier launches may still have it.
    pub fn allocate(&self, bytes: u64) -> Option<(Memory, bool)> {
        let (address, is_idle) = self.queue.allocate(bytes)?;
        Some((Memory { address, owner: Owner::Pool { bytes }, queue: self.queue.clone() }, is_idle))
    }

    /// Another library's memory, which `keeper` keeps allocated.
    pub fn borrow(&self, address: u64, keeper: Box<dyn Any + Send + Sync>) -> Memory {
        Memory { address, owner: Owner::Lender { _keeper: keeper }, queue: self.queue.clone() }
    }

    pub fn sync(&self) -> Result<()> {
        // Another thread's submission may be half done.
        self.runner.between_tasks(|| ());
        self.queue.finish()
    }

    pub fn sync_context(&self) -> Result<()> {
        let _caller = CallersContext::save();
        self.queue.wait();
        self.context.synchronize().map_err(failed)
    }

    pub fn stream(&self) -> u64 {
        self.queue.stream.cu_stream() as u64
    }

    pub fn pin(&self, bytes: usize) -> Result<Loan> {
        Pinned::new(self.context.clone(), bytes).map(Loan::from)
    }

    pub fn lend_pinned(&self, bytes: usize) -> Result<Loan> {
        self.lender.lend(&self.context, bytes)
    }

    /// `address` is that of a buffer at least as long as `bytes`, which no launch still uses.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.runner.wake();
        self.transfers.write(address, bytes)
    }

    /// As [`write`](Self::write), but launches may still be reading.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        self.transfers.read(address, bytes)
    }

    /// Copies between two addresses of the device, and waits for that.
    ///
    /// # Safety
    /// Both hold `bytes` bytes, which nothing else writes meanwhile.
    pub unsafe fn copy(&self, from: u64, to: u64, bytes: usize) -> Result<()> {
        let _caller = CallersContext::save();
        let stream = &self.queue.stream;
        self.context.bind_to_thread().map_err(failed)?;
        // SAFETY: as required above.
        unsafe { result::memcpy_dtod_async(to, from, bytes, stream.cu_stream()) }
            .map_err(failed)?;
        stream.synchronize().map_err(failed)
    }
}

impl Drop for Driver {
    /// A process must not exit while NVRTC is at work.
    fn drop(&mut self) {
        let _caller = CallersContext::save();
        self.queue.wait();
        // SAFETY: nothing uses them after this.
        unsafe { ManuallyDrop::drop(&mut self.transfers) };
    }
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
