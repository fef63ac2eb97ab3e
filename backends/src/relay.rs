//! A CubeCL runtime that does nothing but hand each launch to a [`Launcher`] of ours.
//!
//! Kernels can only be launched on a runtime, and CubeCL's own ones have no place for a hook.

use std::fmt::Debug;
use std::marker::PhantomData;
use std::sync::Arc;

use cubecl::device::{Device, DeviceId, DeviceService, ServerUtilitiesHandle};
use cubecl::future::DynFut;
use cubecl::ir::{DeviceProperties, TargetProperties};
use cubecl::prelude::{ComputeClient, CubeCount, Runtime};
use cubecl::server::{
    Binding, CopyDescriptor, ExecutionMode, IoError, KernelArguments, ProfileError, ProfilingToken,
    ServerCommunication, ServerError, ServerUtilities,
};
use cubecl::zspace::{Shape, Strides};
use cubecl::{Compiler, CubeTask};
use cubecl_common::bytes::Bytes;
use cubecl_common::profile::ProfileDuration;
use cubecl_common::stream_id::StreamId;
use cubecl_runtime::allocator::ContiguousMemoryLayoutPolicy;
use cubecl_runtime::config::compilation::BoundsCheckMode;
use cubecl_runtime::logging::ServerLogger;
use cubecl_runtime::memory_management::{ManagedMemoryHandle, MemoryAllocationMode, MemoryUsage};
use cubecl_runtime::server::ComputeServer;
use cubecl_runtime::storage::{ComputeStorage, ManagedResource, StorageHandle, StorageId};

use crate::config;
use crate::launch::pin_stream;

const ONLY_LAUNCHES: &str = "a relay is asked for nothing but launches";

/// What takes a device's launches.
pub trait Launcher: Clone + Debug + Send + Sync + 'static {
    type Compiler: Compiler;
    type Device: Device;

    const NAME: &'static str;

    fn max_cube_count() -> (u32, u32, u32);

    /// Whether kernels must be told how long their arrays are.
    fn require_array_lengths() -> bool;

    fn target_properties() -> TargetProperties;

    /// # Safety
    /// The kernel stays within its arrays, which are live, unless `mode` checks that.
    unsafe fn launch(
        &self,
        source: Box<dyn CubeTask<Self::Compiler>>,
        cubes: CubeCount,
        arguments: KernelArguments,
        mode: ExecutionMode,
    );
}

/// The runtime of a launcher, which is its client's `info`.
#[derive(Clone, Debug)]
pub struct Relay<L>(PhantomData<L>);

impl<L: Launcher> Relay<L> {
    /// At most once for a device. It shares the thread of any other runtime of that device.
    pub(crate) fn open(
        device: &L::Device,
        properties: DeviceProperties,
        launcher: L,
    ) -> ComputeClient<Self> {
        let layout = ContiguousMemoryLayoutPolicy::new(properties.memory.alignment as usize);
        // One that a user's `cubecl.toml` has turned on would ask for profiles.
        let logger = config::with_defaults(Arc::default);
        let mut utilities = ServerUtilities::new(properties, logger, launcher, layout);
        if config::is_checked() {
            // On CUDA this also prints each access that it stops.
            utilities.check_mode = BoundsCheckMode::Validate;
        }
        pin_stream(ComputeClient::init(device, Server(utilities.into())))
    }
}

impl<L: Launcher> Runtime for Relay<L> {
    type Compiler = L::Compiler;
    type Server = Server<L>;
    type Device = L::Device;

    fn client(device: &L::Device) -> ComputeClient<Self> {
        ComputeClient::load(device)
    }

    fn name(_: &ComputeClient<Self>) -> &'static str {
        L::NAME
    }

    fn require_array_lengths() -> bool {
        L::require_array_lengths()
    }

    fn max_cube_count() -> (u32, u32, u32) {
        L::max_cube_count()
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
        // SAFETY: the caller's promises are passed on.
        unsafe { self.0.info.launch(source, cubes, arguments, mode) }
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
