//! A CubeCL runtime that does nothing but hand each launch to a [`Launcher`] of ours.
//!
//! Kernels can only be launched on a runtime. CubeCL's own ones compile one kernel after another, hide their
//! queues, and launch only on their own memory. Here a handle's offset is an address.

use std::fmt::Debug;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use cubecl::device::{Device, DeviceId, DeviceService, ServerUtilitiesHandle};
use cubecl::future::DynFut;
use cubecl::ir::{DeviceProperties, HardwareProperties, MemoryDeviceProperties, TargetProperties};
use cubecl::prelude::{ComputeClient, CubeCount, Runtime};
use cubecl::server::{
    Binding, CopyDescriptor, ExecutionMode, Handle, IoError, KernelArguments, ProfileError,
    ProfilingToken, ServerCommunication, ServerError, ServerUtilities,
};
use cubecl::zspace::{Shape, Strides};
use cubecl::{Compiler, CubeTask};
use cubecl_common::bytes::Bytes;
use cubecl_common::profile::{ProfileDuration, TimingMethod};
use cubecl_common::stream_id::StreamId;
use cubecl_runtime::allocator::ContiguousMemoryLayoutPolicy;
use cubecl_runtime::config::compilation::BoundsCheckMode;
use cubecl_runtime::logging::ServerLogger;
use cubecl_runtime::memory_management::{ManagedMemoryHandle, MemoryAllocationMode, MemoryUsage};
use cubecl_runtime::server::ComputeServer;
use cubecl_runtime::storage::{ComputeStorage, ManagedResource, StorageHandle, StorageId};

use crate::config;

const ONLY_LAUNCHES: &str = "a relay is asked for nothing but launches";
/// Devices of one kind and number share a thread. A program may have CubeCL's own, whose kinds begin at 0.
const OWN_KIND: u16 = 0xC0BE;
const ALIGNMENT: u64 = 256;
const MAX_CUBES: (u32, u32, u32) = (i32::MAX as u32, 65_535, 65_535);

/// Where an array is.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub address: u64,
    pub bytes: u64,
}

impl Span {
    /// That under which kernels take it.
    pub(crate) fn handle(self) -> Handle {
        Handle::new(StreamId { value: 0 }, self.address + self.bytes).offset_start(self.address)
    }
}

/// What a kernel is launched with.
#[derive(Debug)]
pub struct Arguments {
    pub cubes: (u32, u32, u32),
    pub arrays: Vec<Span>,
    pub scalars: Vec<u64>,
}

/// What takes a device's launches.
pub trait Launcher: Clone + Debug + Send + Sync + 'static {
    type Compiler: Compiler;

    const NAME: &'static str;
    /// Whether kernels must be told how long their arrays are.
    const NEEDS_LENGTHS: bool;

    fn target_properties() -> TargetProperties;

    /// # Safety
    /// The kernel stays within its arrays, which are live, unless `mode` checks that.
    unsafe fn launch(
        &self,
        source: Box<dyn CubeTask<Self::Compiler>>,
        mode: ExecutionMode,
        arguments: Arguments,
    );
}

/// The number of a client, of which none is used twice.
#[derive(Clone, Debug, Default)]
pub struct Index(u16);

impl Device for Index {
    fn from_id(id: DeviceId) -> Self {
        Self(id.index_id)
    }

    fn to_id(&self) -> DeviceId {
        DeviceId { type_id: OWN_KIND, index_id: self.0 }
    }
}

/// A client must have them, but no kernel asks for them. Launches are checked against [`Limits`](crate::Limits).
fn properties() -> DeviceProperties {
    let hardware = HardwareProperties {
        load_width: 128,
        plane_size_min: 32,
        plane_size_max: 32,
        max_bindings: 256,
        max_shared_memory_size: 48 << 10,
        max_cube_count: MAX_CUBES,
        max_units_per_cube: 1024,
        max_cube_dim: (1024, 1024, 64),
        num_streaming_multiprocessors: None,
        num_tensor_cores: None,
        min_tensor_cores_dim: None,
        num_cpu_cores: None,
        max_vector_size: 4,
    };
    let memory = MemoryDeviceProperties { max_page_size: 0, alignment: ALIGNMENT };
    DeviceProperties::new(Default::default(), memory, hardware, TimingMethod::System)
}

/// The runtime of a launcher, which is its client's `info`.
#[derive(Clone, Debug)]
pub struct Relay<L>(PhantomData<L>);

impl<L: Launcher> Relay<L> {
    pub(crate) fn open(launcher: L) -> ComputeClient<Self> {
        static NEXT: AtomicU16 = AtomicU16::new(0);
        let layout = ContiguousMemoryLayoutPolicy::new(ALIGNMENT as usize);
        // One that a user's `cubecl.toml` has turned on would ask for profiles.
        let logger = config::with_defaults(Arc::default);
        let mut utilities = ServerUtilities::new(properties(), logger, launcher, layout);
        if config::is_checked() {
            // On CUDA this also prints each access that it stops.
            utilities.check_mode = BoundsCheckMode::Validate;
        }
        ComputeClient::init(&Index(NEXT.fetch_add(1, Relaxed)), Server(utilities.into()))
    }
}

impl<L: Launcher> Runtime for Relay<L> {
    type Compiler = L::Compiler;
    type Server = Server<L>;
    type Device = Index;

    fn client(device: &Index) -> ComputeClient<Self> {
        ComputeClient::load(device)
    }

    fn name(_: &ComputeClient<Self>) -> &'static str {
        L::NAME
    }

    fn require_array_lengths() -> bool {
        L::NEEDS_LENGTHS
    }

    fn max_cube_count() -> (u32, u32, u32) {
        MAX_CUBES
    }

    fn can_read_tensor(_: &Shape, _: &Strides) -> bool {
        false
    }

    fn target_properties() -> TargetProperties {
        L::target_properties()
    }

    fn enumerate_devices(_: u16, _: &L) -> Vec<DeviceId> {
        unreachable!("{ONLY_LAUNCHES}")
    }
}

#[derive(Debug)]
pub struct Server<L: Launcher>(Arc<ServerUtilities<Self>>);

impl<L: Launcher> DeviceService for Server<L> {
    fn init(_: DeviceId) -> Self {
        unreachable!("`Relay::open` has made it")
    }

    fn utilities(&self) -> ServerUtilitiesHandle {
        self.0.clone()
    }
}

impl<L: Launcher> ServerCommunication for Server<L> {
    const SERVER_COMM_ENABLED: bool = false;
}

impl<L: Launcher> ComputeServer for Server<L> {
    type Kernel = Box<dyn CubeTask<L::Compiler>>;
    type Info = L;
    type MemoryLayoutPolicy = ContiguousMemoryLayoutPolicy;
    type Storage = NoStorage;

    unsafe fn launch(
        &mut self,
        source: Self::Kernel,
        cubes: CubeCount,
        arguments: KernelArguments,
        mode: ExecutionMode,
        _: StreamId,
    ) {
        let CubeCount::Static(x, y, z) = cubes else { unreachable!("a `Grid` is static") };
        let KernelArguments { buffers, info, .. } = arguments;
        assert!(info.dynamic_metadata_offset >= info.data.len(), "kernels take no tensors");
        let span = |array: &Binding| Span {
            address: array.offset_start.unwrap_or(0),
            bytes: array.size_in_used(),
        };
        let arguments = Arguments {
            cubes: (x, y, z),
            arrays: buffers.iter().map(span).collect(),
            scalars: info.data,
        };
        // SAFETY: the caller's promises are passed on.
        unsafe { self.0.info.launch(source, mode, arguments) }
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
