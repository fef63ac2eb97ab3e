//! Makes a [`Queue`] a CubeCL runtime, so that kernels can be launched on it.
//!
//! CubeCL's own runtime for CUDA compiles one kernel after another, hides its stream, and launches
//! only on its own memory. Here a handle's offset is an address.

use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use cubecl::device::{Device, DeviceId};
use cubecl::ir::{
    ContiguousElements, DeviceProperties, HardwareProperties, MatrixLayout, MemoryDeviceProperties,
    MmaProperties, TargetProperties, VectorSize,
};
use cubecl::prelude::{ComputeClient, CubeCount};
use cubecl::server::{ExecutionMode, Handle, KernelArguments};
use cubecl_common::profile::TimingMethod;
use cubecl_common::stream_id::StreamId;

use super::compile::{Compiler, Source, WARP};
use super::queue::Queue;
use crate::relay::{Launcher, Relay};
use crate::runner::Runner;
use crate::{Result, lock};

/// Devices of one kind and number share a thread. A program may have CubeCL's own, whose kinds begin at 0.
const OWN_KIND: u16 = 0xC0BE;
const ALIGNMENT: u64 = 256;
const MAX_CUBES: (u32, u32, u32) = (i32::MAX as u32, 65_535, 65_535);

/// Kernels compile to CUDA C++.
pub type CudaRuntime = Relay<Arc<Queue>>;

/// The handle under which kernels take `bytes` bytes at an address.
pub(crate) fn handle(address: u64, bytes: u64) -> Handle {
    Handle::new(StreamId { value: 0 }, address + bytes).offset_start(address)
}

type Opened = (ComputeClient<CudaRuntime>, Runner);

/// A card has one client, whose queue the first call makes.
pub(super) fn open(index: usize, queue: impl FnOnce() -> Result<Queue>) -> Result<Opened> {
    static OPENED: Mutex<Vec<(usize, Opened)>> = Mutex::new(Vec::new());
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let mut all = lock(&OPENED);
    if let Some((_, opened)) = all.iter().find(|(card, _)| *card == index) {
        return Ok(opened.clone());
    }
    let client = Relay::open(&Index(NEXT.fetch_add(1, Relaxed)), properties(), queue()?.into());
    let runner = Runner::start(&client)?;
    all.push((index, (client.clone(), runner.clone())));
    Ok((client, runner))
}

/// The properties that every card has. Launches are checked against [`Limits`](crate::Limits).
fn properties() -> DeviceProperties {
    let hardware = HardwareProperties {
        load_width: 128,
        plane_size_min: WARP,
        plane_size_max: WARP,
        max_bindings: 256,
        max_shared_memory_size: 48 << 10,
        max_cube_count: MAX_CUBES,
        max_units_per_cube: 1024,
        max_cube_dim: (1024, 1024, 64),
        num_streaming_multiprocessors: None,
        num_tensor_cores: None,
        min_tensor_cores_dim: None,
        num_cpu_cores: None,
        max_vector_size: VectorSize::MAX,
    };
    let memory = MemoryDeviceProperties { max_page_size: 0, alignment: ALIGNMENT };
    let mut properties =
        DeviceProperties::new(Default::default(), memory, hardware, TimingMethod::System);
    cubecl_cpp::register_supported_types(&mut properties);
    properties
}

/// The number of a client, of which none is used twice.
#[derive(Clone, Debug, Default)]
pub struct Index(pub u16);

impl Device for Index {
    fn from_id(id: DeviceId) -> Self {
        Self(id.index_id)
    }

    fn to_id(&self) -> DeviceId {
        DeviceId { type_id: OWN_KIND, index_id: self.0 }
    }
}

impl Launcher for Arc<Queue> {
    type Compiler = Compiler;
    type Device = Index;

    const NAME: &'static str = "cuda";

    fn max_cube_count() -> (u32, u32, u32) {
        MAX_CUBES
    }

    fn require_array_lengths() -> bool {
        true
    }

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

    unsafe fn launch(
        &self,
        source: Source,
        cubes: CubeCount,
        arguments: KernelArguments,
        mode: ExecutionMode,
    ) {
        let CubeCount::Static(x, y, z) = cubes else { unreachable!("a `Grid` is static") };
        let KernelArguments { buffers, info, .. } = arguments;
        assert!(info.dynamic_metadata_offset >= info.data.len(), "kernels take no tensors");
        let addresses = buffers.iter().map(|array| array.offset_start.unwrap_or(0)).collect();
        // SAFETY: the caller answers for the kernel, and each handle is of a live buffer.
        unsafe { Queue::launch(self, source, mode, (x, y, z), addresses, info.data) }
    }
}
