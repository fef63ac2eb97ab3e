//! A card's kernels, which compile side by side, each on a thread.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use cubecl::prelude::{CubeDim, KernelId};
use cubecl::server::ExecutionMode;
use cudarc::driver::sys::{CUfunction, CUfunction_attribute};
use cudarc::driver::{CudaContext, result};

use super::cache::Cache;
use super::compile::{Binary, Source, compile};
use super::nvrtc::Nvrtc;
use super::{Version, failed};
use crate::{Error, Result};

/// NVRTC takes some hundred MB for each.
const MAX_COMPILING: usize = 8;
/// NVRTC recurses deeply in long kernels.
const STACK_BYTES: usize = 16 << 20;

/// A kernel that is loaded, for as long as the process lives.
#[derive(Debug)]
pub(super) struct Function {
    pub raw: CUfunction,
    pub threads: CubeDim,
    pub shared_bytes: u32,
}

// SAFETY: the driver takes a function's handle from any thread.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

/// A function or why there is none, once that is known.
pub(super) type Kernel = Arc<OnceLock<Result<Function, String>>>;

#[derive(Debug)]
pub(super) struct Kernels {
    context: Arc<CudaContext>,
    card: Version,
    nvrtc: &'static Nvrtc,
    cache: Option<Cache>,
    known: HashMap<KernelId, Kernel>,
    compiling: VecDeque<JoinHandle<()>>,
}

impl Kernels {
    pub fn new(
        context: Arc<CudaContext>,
        card: Version,
        nvrtc: &'static Nvrtc,
        cache: Option<Cache>,
    ) -> Self {
        Self { context, card, nvrtc, cache, known: HashMap::new(), compiling: VecDeque::new() }
    }

    /// One that is neither loaded nor cached begins to compile.
    pub fn get(&mut self, source: Source, mode: ExecutionMode) -> Kernel {
        let mut id = source.id();
        id.mode(mode);
        // A failure may have been for lack of memory, so it is tried again.
        let known = self.known.get(&id).filter(|kernel| !matches!(kernel.get(), Some(Err(_))));
        if let Some(kernel) = known {
            return kernel.clone();
        }
        let key = id.stable_hash();
        let threads = id.cube_dim;
        let kernel = Kernel::default();
        self.known.insert(id, kernel.clone());
        let cached = self.cache.as_ref().and_then(|cache| cache.get(key));
        if let Some(Ok(function)) = cached.map(|binary| load(&self.context, binary, threads)) {
            kernel.get_or_init(|| Ok(function));
            return kernel;
        }

        self.compiling.retain(|thread| !thread.is_finished());
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        if self.compiling.len() >= cores.min(MAX_COMPILING) {
            let _ = self.compiling.pop_front().map(JoinHandle::join);
        }
        let (context, card, cache) = (self.context.clone(), self.card, self.cache.clone());
        let nvrtc = self.nvrtc;
        let promise = Promise(kernel.clone());
        let work = move || {
            let binary = compile(nvrtc, &source, mode, card)
                .inspect(|binary| cache.iter().for_each(|cache| cache.put(key, binary)));
            promise.keep(binary.and_then(|binary| load(&context, binary, threads)));
        };
        self.compiling.extend(std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work));
        kernel
    }
}

/// Ends the wait for a kernel even if its thread panics, or never starts.
struct Promise(Kernel);

impl Promise {
    fn keep(&self, outcome: Result<Function>) {
        self.0.get_or_init(|| outcome.map_err(|error| error.cause().into()));
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        self.keep(Err(Error::failed("a kernel could not be compiled")));
    }
}

fn load(context: &CudaContext, binary: Binary, threads: CubeDim) -> Result<Function> {
    let Binary { entry, shared_bytes, cubin } = binary;
    let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    context.bind_to_thread().map_err(failed)?;
    // SAFETY: the image is NVRTC's own, and the driver copies it.
    unsafe {
        let module = result::module::load_data(cubin.as_ptr().cast()).map_err(failed)?;
        let raw = result::module::get_function(module, entry).map_err(failed)?;
        result::function::set_function_attribute(raw, limit, shared_bytes as i32).map_err(
            |_| {
                Error::failed(format!("a kernel cannot have {shared_bytes} bytes of shared memory"))
            },
        )?;
        Ok(Function { raw, threads, shared_bytes })
    }
}
