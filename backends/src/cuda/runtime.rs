//! Makes a [`Queue`] a CubeCL runtime, so that kernels can be launched on it.
//!
//! CubeCL's own runtime for CUDA compiles one kernel after another, hides its stream, and launches
//! only on its own memory. This one does nothing but launch: a handle's offset is an address.

use std::sync::{Arc, OnceLock};

use cubecl::device::{Device, DeviceId, DeviceService, ServerUtilitiesHandle};
use cubecl::future::DynFut;
use cubecl::ir::{
    ContiguousElements, DeviceProperties, HardwareProperties, MatrixLayout, MemoryDeviceProperties,
    MmaProperties, TargetProperties, VectorSize,
};
use cubecl::prelude::{ComputeClient, CubeCount, Runtime};
use cubecl::server::{
    Binding, CopyDescriptor, ExecutionMode, Handle, IoError, KernelArguments, ProfileError,
    ProfilingToken, ServerCommunication, ServerError, ServerUtilities,
};
use cubecl::zspace::{Shape, Strides};
use cubecl_common::bytes::Bytes;
use cubecl_common::profile::{ProfileDuration, TimingMethod};
use cubecl_common::stream_id::StreamId;
use cubecl_runtime::allocator::ContiguousMemoryLayoutPolicy;
use cubecl_runtime::config::compilation::BoundsCheckMode;
use cubecl_runtime::logging::ServerLogger;
use cubecl_runtime::memory_management::{ManagedMemoryHandle, MemoryAllocationMode, MemoryUsage};
use cubecl_runtime::server::ComputeServer;
use cubecl_runtime::storage::{ComputeStorage, ManagedResource, StorageHandle, StorageId};

use super::compile::{Compiler, Source, WARP};
use super::queue::Queue;
use crate::config;

const ONLY_LAUNCHES: &str = "CubeCL is asked for nothing but launches";
const ALIGNMENT: usize = 256;
const MAX_CUBES: (u32, u32, u32) = (i32::MAX as u32, 65_535, 65_535);

/// The handle under which kernels take `bytes` bytes at an address.
pub(crate) fn handle(address: u64, bytes: u64) -> Handle {
    Handle::new(StreamId { value: 0 }, address + bytes).offset_start(address)
}

/// Kernels compile to CUDA C++.
#[derive(Clone, Debug)]
pub struct CudaRuntime;

#[derive(Clone, Debug, Default)]
pub struct Index(pub u16);

impl Device for Index {
    fn from_id(id: DeviceId) -> Self {
        Self(id.index_id)
    }

    fn to_id(&self) -> DeviceId {
        DeviceId { type_id: 0, index_id: self.0 }
    }
}

impl Runtime for CudaRuntime {
    type Compiler = Compiler;
    type Server = Server;
    type Device = Index;

    fn client(device: &Index) -> ComputeClient<Self> {
        ComputeClient::load(device)
    }

    fn name(_: &ComputeClient<Self>) -> &'static str {
        "cuda"
    }

    fn require_array_lengths() -> bool {
        true
    }

    fn max_cube_count() -> (u32, u32, u32) {
        MAX_CUBES
    }

    fn can_read_tensor(_: &Shape, _: &Strides) -> bool {
        false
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

    fn enumerate_devices(_: u16, _: &OnceLock<Arc<Queue>>) -> Vec<DeviceId> {
        unreachable!("{ONLY_LAUNCHES}")
    }
}

/// There is one for each card. Its `Info` is the queue, which the first opening gives it.
#[derive(Debug)]
pub struct Server(Arc<ServerUtilities<Self>>);

impl DeviceService for Server {
    /// The properties are those of every card. Launches are checked against [`Limits`](crate::Limits).
    fn init(_: DeviceId) -> Self {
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
        let memory = MemoryDeviceProperties { max_page_size: 0, alignment: ALIGNMENT as u64 };
        let mut properties =
            DeviceProperties::new(Default::default(), memory, hardware, TimingMethod::System);
        cubecl_cpp::register_supported_types(&mut properties);
        let layout = ContiguousMemoryLayoutPolicy::new(ALIGNMENT);
        let mut utilities =
            ServerUtilities::new(properties, Arc::default(), OnceLock::new(), layout);
        if config::is_checked() {
            // This also prints each access that it stops.
            utilities.check_mode = BoundsCheckMode::Validate;
        }
        Self(utilities.into())
    }

    fn utilities(&self) -> ServerUtilitiesHandle {
        self.0.clone()
    }
}

impl ServerCommunication for Server {
    const SERVER_COMM_ENABLED: bool = false;
}

impl ComputeServer for Server {
    type Kernel = Source;
    type Info = OnceLock<Arc<Queue>>;
    type MemoryLayoutPolicy = ContiguousMemoryLayoutPolicy;
    type Storage = NoStorage;

    unsafe fn launch(
        &mut self,
        source: Source,
        cubes: CubeCount,
        arguments: KernelArguments,
        mode: ExecutionMode,
        _: StreamId,
    ) {
        let CubeCount::Static(x, y, z) = cubes else { unreachable!("a `Grid` is static") };
        let KernelArguments { buffers, info, .. } = arguments;
        assert!(info.dynamic_metadata_offset >= info.data.len(), "kernels take no tensors");
        let addresses = buffers.iter().map(|array| array.offset_start.unwrap_or(0)).collect();
        let queue = self.0.info.get().expect("the device is open");
        // SAFETY: the caller answers for the kernel, and each handle is of a live buffer.
        unsafe { queue.launch(source, mode, (x, y, z), addresses, info.data) }
    }

    fn logger(&self) -> Arc<ServerLogger> {
        self.0.logger.clone()
    }

    fn utilities(&self) -> Arc<ServerUtilities<Self>> {
        self.0.clone()
    }

    fn initialize_memory(&mut self, _: ManagedMemoryHandle, _: u64, _: StreamId) {
        unreachable!("{ONLY_LAUNCHES}")
    }

    fn read(
        &mut self,
        _: Vec<CopyDescriptor>,
        _: StreamId,
    ) -> DynFut<Result<Vec<Bytes>, ServerError>> {
        unreachable!("{ONLY_LAUNCHES}")
    }

    fn write(&mut self, _: Vec<(CopyDescriptor, Bytes)>, _: StreamId) {
        unreachable!("{ONLY_LAUNCHES}")
    }

    fn sync(&mut self, _: StreamId) -> DynFut<Result<(), ServerError>> {
        unreachable!("{ONLY_LAUNCHES}")
    }

    fn get_resource(
        &mut self,
        _: Binding,
        _: StreamId,
    ) -> Result<ManagedResource<()>, ServerError> {
        unreachable!("{ONLY_LAUNCHES}")
    }

    fn flush(&mut self, _: StreamId) -> Result<(), ServerError> {
        unreachable!("{ONLY_LAUNCHES}")
    }

    fn memory_usage(&mut self, _: StreamId) -> Result<MemoryUsage, ServerError> {
        unreachable!("{ONLY_LAUNCHES}")
    }

    fn memory_cleanup(&mut self, _: StreamId) {}

    fn allocation_mode(&mut self, _: MemoryAllocationMode, _: StreamId) {}

    fn start_profile(&mut self, _: StreamId) -> Result<ProfilingToken, ServerError> {
        unreachable!("{ONLY_LAUNCHES}")
    }

    fn end_profile(
        &mut self,
        _: StreamId,
        _: ProfilingToken,
    ) -> Result<ProfileDuration, ProfileError> {
        Err(ProfileError::NotRegistered { backtrace: Default::default() })
    }
}

pub enum NoStorage {}

impl ComputeStorage for NoStorage {
    type Resource = ();

    fn alignment(&self) -> usize {
        match *self {}
    }

    fn get(&mut self, _: &StorageHandle) {}

    fn alloc(&mut self, _: u64) -> Result<StorageHandle, IoError> {
        match *self {}
    }

    fn dealloc(&mut self, _: StorageId) {}

    fn flush(&mut self) {}
}
