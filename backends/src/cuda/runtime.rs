//! Makes a [`Queue`] a CubeCL runtime, so that kernels can be launched on it.

use std::sync::{Arc, Mutex};

use cubecl::ir::{ContiguousElements, MatrixLayout, MmaProperties, TargetProperties};
use cubecl::prelude::ComputeClient;
use cubecl::server::ExecutionMode;

use super::compile::{Compiler, Source, WARP};
use super::queue::Queue;
use crate::relay::{Arguments, Launcher, Relay};
use crate::runner::Runner;
use crate::{Result, lock};

/// Kernels compile to CUDA C++.
pub type CudaRuntime = Relay<Arc<Queue>>;

type Opened = (ComputeClient<CudaRuntime>, Runner);

/// A card has one client, whose queue the first call makes.
pub(super) fn open(index: usize, queue: impl FnOnce() -> Result<Queue>) -> Result<Opened> {
    static OPENED: Mutex<Vec<(usize, Opened)>> = Mutex::new(Vec::new());
    let mut all = lock(&OPENED);
    if let Some((_, opened)) = all.iter().find(|(card, _)| *card == index) {
        return Ok(opened.clone());
    }
    let client = Relay::open(queue()?.into());
    let runner = Runner::start(&client)?;
    all.push((index, (client.clone(), runner.clone())));
    Ok((client, runner))
}

impl Launcher for Arc<Queue> {
    type Compiler = Compiler;

    const NAME: &'static str = "cuda";
    const NEEDS_LENGTHS: bool = true;

    /// The fragments of PTX's `mma`.
    fn target_properties() -> TargetProperties {
        let mma = MmaProperties {
            register_size_bits: 32,
            const_plane_size: WARP,
            register_layout_a: MatrixLayout::RowMajor,
            register_layout_b: MatrixLayout::ColMajor,
            register_layout_acc: MatrixLayout::RowMajor,
            register_duplication_a: 1,
            register_duplication_b: 1,
            register_duplication_acc: 1,
            contiguous_elements: ContiguousElements::new(
                cubecl_cpp::cuda::mma::contiguous_elements_cuda,
            ),
        };
        TargetProperties { mma }
    }

    unsafe fn launch(&self, source: Source, mode: ExecutionMode, arguments: Arguments) {
        // SAFETY: the caller's promises are passed on.
        unsafe { Queue::launch(self, source, mode, arguments) }
    }
}
