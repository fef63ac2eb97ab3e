//! The one place where a launch becomes a call into a particular runtime.

use std::marker::PhantomData;

use cubecl::prelude::{ComputeClient, CubeCount, CubeDim, Runtime};

#[cfg(cuda)]
use crate::cuda::{Queue, Step};
use crate::ledger::Ledger;
use crate::runner::Runner;
use crate::{Error, Limits, Result};

/// Cubes along the second axis of a launch, on every runtime.
const CUBE_ROWS: usize = 65_535;
pub(crate) const GAVE_UP: &str = "its runtime gave up on the request";

/// A device's runtime. Only [`on_gpu!`](crate::on_gpu) looks inside.
pub enum Target<'a> {
    /// No kernels run here.
    Cpu,
    /// Kernels compile to WGSL.
    Wgpu(Gpu<'a, crate::webgpu::WgslRuntime>),
    /// Kernels compile to CUDA C++.
    #[cfg(cuda)]
    Cuda(Gpu<'a, crate::cuda::CudaRuntime>),
}

impl Target<'_> {
    /// The error of a launch on the CPU.
    pub fn no_kernels() -> Error {
        Error::failed("the CPU runs no kernels")
    }
}

/// A GPU with its runtime known, on which kernels can be launched.
pub struct Gpu<'a, R: Runtime> {
    client: &'a ComputeClient<R>,
    runner: &'a Runner,
    limits: &'a Limits,
    ledger: &'a Ledger,
    #[cfg(cuda)]
    pub(crate) queue: Option<&'a Queue>,
}

/// Launches that later ones need not wait for, until this is dropped. Their cubes fill what those leave
/// idle, so it suits large launches beside a chain of small ones.
pub struct Background<'a>(#[cfg(cuda)] &'a Queue, PhantomData<&'a ()>);

impl Background<'_> {
    /// These come after all launches so far. Until the drop, no other may touch what they write, but by
    /// atomics, nor write what they read.
    pub fn run(&self, launches: impl FnOnce() -> Result<()>) -> Result<()> {
        #[cfg(cuda)]
        self.0.step(Step::Enter);
        let outcome = launches();
        #[cfg(cuda)]
        self.0.step(Step::Leave);
        outcome
    }
}

#[cfg(cuda)]
impl Drop for Background<'_> {
    fn drop(&mut self) {
        self.0.step(Step::Join);
    }
}

/// The shape of a launch, known to be within the device's limits.
///
/// Where the cubes exceed one axis they fill a rectangle, so a kernel numbers its cube by
/// `CUBE_POS` and must expect a few more cubes than were asked for.
pub struct Grid {
    /// The cubes.
    pub count: CubeCount,
    /// The threads of each.
    pub dim: CubeDim,
}

impl<'a, R: Runtime> Gpu<'a, R> {
    pub(crate) fn new(
        client: &'a ComputeClient<R>,
        runner: &'a Runner,
        limits: &'a Limits,
        ledger: &'a Ledger,
    ) -> Self {
        Self {
            client,
            runner,
            limits,
            ledger,
            #[cfg(cuda)]
            queue: None,
        }
    }

    /// CubeCL's handle on the device. Use it only within [`submit`](Self::submit).
    pub fn client(&self) -> &ComputeClient<R> {
        self.client
    }

    /// Only CUDA has one.
    pub fn background(&self) -> Option<Background<'a>> {
        #[cfg(cuda)]
        return self.queue.map(|queue| Background(queue, PhantomData));
        #[cfg(not(cuda))]
        None
    }

    /// Shapes a launch of `cubes` cubes of `threads` threads.
    pub fn grid(&self, cubes: usize, threads: usize) -> Result<Grid> {
        let rows = cubes.div_ceil(self.limits.cubes).max(1);
        if threads > self.limits.threads || rows > CUBE_ROWS {
            return Err(Error::Limit(format!(
                "a launch of {cubes} cubes of {threads} threads exceeds the device's {} cubes of {}",
                self.limits.cubes.saturating_mul(CUBE_ROWS),
                self.limits.threads
            )));
        }
        Ok(Grid {
            count: CubeCount::Static(cubes.div_ceil(rows).max(1) as u32, rows as u32, 1),
            dim: CubeDim::new_1d(threads as u32),
        })
    }

    /// Runs `launches` on CubeCL's own thread, which is the only way to learn of a panic there.
    /// It also keeps another thread's launches from coming in between.
    pub fn submit(&self, launches: impl FnOnce(&Self) -> Result<()> + Send) -> Result<()> {
        self.runner.run(|| {
            let number = self.ledger.begin();
            let _guard = FailsOnPanic(self.ledger);
            launches(self).inspect_err(|error| self.ledger.fail_latest(error.cause()))?;
            self.ledger.check(number)
        })?
    }
}

/// A submission that panics may have written a part of its buffers.
struct FailsOnPanic<'a>(&'a Ledger);

impl Drop for FailsOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.fail_latest(GAVE_UP);
        }
    }
}

/// Evaluates `$launches`, a `Result<()>`, with `$gpu` bound to the device's [`Gpu`].
///
/// The launches are queued, not awaited: [`Device::sync`](crate::Device::sync) and downloads
/// report those that fail later.
#[cfg(cuda)]
#[macro_export]
macro_rules! on_gpu {
    ($device:expr, |$gpu:ident| $launches:expr) => {
        match $device.target() {
            $crate::Target::Cpu => Err($crate::Target::no_kernels()),
            $crate::Target::Wgpu(gpu) => gpu.submit(|$gpu| $launches),
            $crate::Target::Cuda(gpu) => gpu.submit(|$gpu| $launches),
        }
    };
}

/// Evaluates `$launches`, a `Result<()>`, with `$gpu` bound to the device's [`Gpu`].
// A `cfg` inside an exported macro would test the caller's features.
#[cfg(not(cuda))]
#[macro_export]
macro_rules! on_gpu {
    ($device:expr, |$gpu:ident| $launches:expr) => {
        match $device.target() {
            $crate::Target::Cpu => Err($crate::Target::no_kernels()),
            $crate::Target::Wgpu(gpu) => gpu.submit(|$gpu| $launches),
        }
    };
}

/// Launches a `#[cube(launch_unchecked)]` kernel on `$cubes` cubes of `$threads` threads, giving a
/// `Result<()>`.
///
/// # Safety
/// The launch is `unsafe`, and its caller answers for it: the kernel must stay within its arrays
/// for every input, values that are not finite included. So each use says, under `Bounds:`, why it
/// does, and a test holds it to that. Accesses are checked only with `CUBELENS_CHECKED`, since that costs up to a sixth on CUDA
/// and two thirds on Vulkan.
#[macro_export]
macro_rules! launch {
    (
        $gpu:expr, $cubes:expr, $threads:expr,
        $first:ident $(::$rest:ident)* $(::<$($generic:ty),*>)? ($($argument:expr),* $(,)?)
    ) => {
        $gpu.grid($cubes, $threads).map(|grid| {
            // SAFETY: the caller upholds the contract above.
            unsafe {
                $first$(::$rest)*::launch_unchecked::<$($($generic,)*)? _>(
                    $gpu.client(), grid.count, grid.dim, $($argument),*
                )
            }
        })
    };
}
