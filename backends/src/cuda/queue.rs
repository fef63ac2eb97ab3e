//! A card's stream of launches, and the memory that is allocated and freed in its order.
//!
//! A launch whose kernel is still compiling waits here, with all that follows it. The caller goes on
//! meanwhile, and so the next kernels compile beside it.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::{Arc, Mutex, MutexGuard};

use cubecl::server::ExecutionMode;
use cudarc::driver::{CudaEvent, CudaStream, result};

use super::compile::Source;
use super::functions::{Function, Functions};
use super::pool::Pool;
use super::{CallersContext, failed};
use crate::kernels::Kernel;
use crate::relay::Arguments;
use crate::{Error, Result, lock};

#[derive(Debug)]
enum Work {
    Launch { kernel: Kernel<Function>, arguments: Arguments },
    Free { address: u64, bytes: u64 },
    Background(Step),
}

/// A step in the order of the launches in the background.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    /// The next launches go there, after all so far.
    Enter,
    Leave,
    /// The next launches come after all that went there.
    Join,
}

#[derive(Debug)]
struct State {
    functions: Functions,
    pool: Pool,
    waiting: VecDeque<Work>,
    /// The first since the last [`Queue::finish`].
    failure: Option<Error>,
    is_in_background: bool,
}

#[derive(Debug)]
pub struct Queue {
    pub(super) stream: Arc<CudaStream>,
    /// Its cubes yield to those of `stream`.
    background: Arc<CudaStream>,
    event: CudaEvent,
    state: Mutex<State>,
}

impl Queue {
    pub(super) fn new(stream: Arc<CudaStream>, functions: Functions) -> Result<Self> {
        let pool = Pool::new(stream.clone())?;
        let state = State {
            functions,
            pool,
            waiting: VecDeque::new(),
            failure: None,
            is_in_background: false,
        };
        let context = stream.context();
        let background = context.new_stream().map_err(failed)?;
        let event = context.new_event(None).map_err(failed)?;
        Ok(Self { stream, background, event, state: state.into() })
    }

    /// This and [`step`](Self::step) are called on the runner's thread, which keeps our context.
    ///
    /// # Safety
    /// The kernel stays within the memory at its addresses, which is allocated.
    pub(super) unsafe fn launch(&self, source: Source, mode: ExecutionMode, arguments: Arguments) {
        let kernel = lock(&self.state).functions.get(source, mode);
        self.push(Work::Launch { kernel, arguments });
    }

    pub(crate) fn step(&self, step: Step) {
        self.push(Work::Background(step));
    }

    fn push(&self, work: Work) {
        let mut state = lock(&self.state);
        state.waiting.push_back(work);
        self.advance(&mut state);
    }

    /// Also says whether the memory is idle. If not, earlier launches may still have it.
    pub(super) fn allocate(&self, bytes: u64) -> Option<(u64, bool)> {
        let _caller = CallersContext::save();
        let mut state = lock(&self.state);
        let address = match state.pool.allocate(bytes) {
            Ok(address) => address,
            Err(_) => {
                drop(state);
                state = self.drain();
                self.stream.synchronize().ok()?;
                state.pool.allocate(bytes).ok()?
            }
        };
        // Waiting for the stream now spares an upload the far longer wait for the compiler.
        Some((address, !state.waiting.is_empty() && self.stream.synchronize().is_ok()))
    }

    /// Gives back what [`allocate`](Self::allocate) gave, after the launches so far.
    pub(super) fn free(&self, address: u64, bytes: u64) {
        let _caller = CallersContext::save();
        self.push(Work::Free { address, bytes });
    }

    /// Waits for all launches so far, and keeps any failure for [`finish`](Self::finish).
    pub(super) fn wait(&self) {
        let _caller = CallersContext::save();
        drop(self.drain());
        let _ = self.stream.synchronize();
    }

    /// Waits for all launches so far, and reports a failure once.
    pub(super) fn finish(&self) -> Result<()> {
        let _caller = CallersContext::save();
        let failure = self.drain().failure.take();
        self.stream.synchronize().map_err(failed)?;
        lock(&self.state).pool.trim();
        failure.map_or(Ok(()), Err)
    }

    /// Puts all waiting work on the stream.
    fn drain(&self) -> MutexGuard<'_, State> {
        loop {
            let mut state = lock(&self.state);
            self.advance(&mut state);
            let Some(Work::Launch { kernel, .. }) = state.waiting.front() else { return state };
            let kernel = kernel.clone();
            drop(state);
            kernel.wait();
        }
    }

    /// Puts work on the stream, up to the first kernel that is still compiling.
    fn advance(&self, state: &mut State) {
        while let Some(work) = state.waiting.front() {
            let stream = if state.is_in_background { &self.background } else { &self.stream };
            let outcome = match work {
                &Work::Background(step) => {
                    state.is_in_background = matches!(step, Step::Enter);
                    match step {
                        Step::Enter => self.order(&self.stream, &self.background),
                        Step::Leave => Ok(()),
                        Step::Join => self.order(&self.background, &self.stream),
                    }
                }
                &Work::Free { address, bytes } => state.pool.free(address, bytes),
                Work::Launch { kernel, arguments } => match kernel.get() {
                    None => return,
                    Some(Ok(function)) => start(stream, function, arguments),
                    Some(Err(cause)) => Err(Error::failed(cause)),
                },
            };
            state.failure = state.failure.take().or(outcome.err());
            state.waiting.pop_front();
        }
    }

    fn order(&self, earlier: &CudaStream, later: &CudaStream) -> Result<()> {
        self.event.record(earlier).and_then(|()| later.wait(&self.event)).map_err(failed)
    }
}

fn start(
    stream: &CudaStream,
    &Function { raw, threads, shared_bytes }: &Function,
    Arguments { cubes, arrays, scalars }: &Arguments,
) -> Result<()> {
    // The scalars are one struct, after the arrays.
    let places = arrays.iter().map(|array| &raw const array.address).chain([scalars.as_ptr()]);
    let mut parameters = Vec::from_iter(places.map(|place| place as *mut c_void));
    let threads = (threads.x, threads.y, threads.z);
    stream.context().bind_to_thread().map_err(failed)?;
    // SAFETY: the parameters are those that CubeCL compiled it for, and are only read. Whoever called
    // `launch` answers for the kernel, and its memory is freed only after this.
    unsafe {
        result::launch_kernel(
            raw,
            *cubes,
            threads,
            shared_bytes,
            stream.cu_stream(),
            &mut parameters,
        )
    }
    .map_err(failed)
}
