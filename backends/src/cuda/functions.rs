//! A card's kernels, from its cache or from the compiler.

use std::sync::Arc;

use cubecl::prelude::CubeDim;
use cubecl::server::ExecutionMode;
use cudarc::driver::sys::{CUfunction, CUfunction_attribute};
use cudarc::driver::{CudaContext, result};

use super::cache::Cache;
use super::compile::{Binary, Source, compile};
use super::nvrtc::Nvrtc;
use super::{Version, failed};
use crate::kernels::{Kernel, Kernels};
use crate::{Error, Result};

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

#[derive(Debug)]
pub(super) struct Functions {
    context: Arc<CudaContext>,
    card: Version,
    nvrtc: &'static Nvrtc,
    cache: Option<Cache>,
    kernels: Kernels<Function>,
}

impl Functions {
    pub fn new(
        context: Arc<CudaContext>,
        card: Version,
        nvrtc: &'static Nvrtc,
        cache: Option<Cache>,
    ) -> Self {
        Self { context, card, nvrtc, cache, kernels: Kernels::new() }
    }

    /// One that is neither loaded nor cached begins to compile.
    pub fn get(&mut self, source: Source, mode: ExecutionMode) -> Kernel<Function> {
        let mut id = source.id();
        id.mode(mode);
        if let Some(kernel) = self.kernels.find(&id) {
            return kernel;
        }
        let (key, threads) = (id.stable_hash(), id.cube_dim);
        let cached = self.cache.as_ref().and_then(|cache| cache.get(key));
        if let Some(Ok(function)) = cached.map(|binary| load(&self.context, binary, threads)) {
            return self.kernels.add(id, function);
        }
        let (context, card, cache) = (self.context.clone(), self.card, self.cache.clone());
        let nvrtc = self.nvrtc;
        self.kernels.begin(id, move || {
            let binary = compile(nvrtc, &source, mode, card)?;
            cache.iter().for_each(|cache| cache.put(key, &binary));
            load(&context, binary, threads)
        })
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
