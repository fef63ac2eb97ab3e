//! A device's kernels, which compile side by side, each on a thread. A browser compiles them in its own time.

use std::collections::HashMap;
#[cfg(native)]
use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
#[cfg(native)]
use std::thread::JoinHandle;

use cubecl::prelude::KernelId;

use crate::{Error, Result};

/// NVRTC takes some hundred MB for each.
#[cfg(native)]
const MAX_COMPILING: usize = 8;
/// Compilers recurse deeply in long kernels.
#[cfg(native)]
const STACK_BYTES: usize = 16 << 20;

/// What a driver launches, or why there is none, once that is known.
pub(crate) type Kernel<F> = Arc<OnceLock<Result<F, String>>>;

#[derive(Debug)]
pub(crate) struct Kernels<F> {
    known: HashMap<KernelId, Kernel<F>>,
    #[cfg(native)]
    compiling: VecDeque<JoinHandle<()>>,
}

impl<F: Send + Sync + 'static> Kernels<F> {
    pub fn new() -> Self {
        Self {
            known: HashMap::new(),
            #[cfg(native)]
            compiling: VecDeque::new(),
        }
    }

    /// A failure may have been for lack of memory, so it is not found, and is tried again.
    pub fn find(&self, id: &KernelId) -> Option<Kernel<F>> {
        self.known.get(id).filter(|kernel| !matches!(kernel.get(), Some(Err(_)))).cloned()
    }

    /// Enters one that needs no compiling.
    #[cfg(cuda)]
    pub fn add(&mut self, id: KernelId, function: F) -> Kernel<F> {
        let kernel = Arc::new(OnceLock::from(Ok(function)));
        self.known.insert(id, kernel.clone());
        kernel
    }

    /// Begins to compile one, as soon as a core is free.
    pub fn begin(
        &mut self,
        id: KernelId,
        compile: impl FnOnce() -> Result<F> + Send + 'static,
    ) -> Kernel<F> {
        let kernel = Kernel::default();
        self.known.insert(id, kernel.clone());
        let promise = Promise(kernel.clone());
        let work = move || promise.keep(compile());
        #[cfg(not(native))]
        work();
        #[cfg(native)]
        {
            self.compiling.retain(|thread| !thread.is_finished());
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            if self.compiling.len() >= cores.min(MAX_COMPILING) {
                let _ = self.compiling.pop_front().map(JoinHandle::join);
            }
            self.compiling.extend(std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work));
        }
        kernel
    }
}

/// Ends the wait for a kernel even if its thread panics, or never starts.
struct Promise<F>(Kernel<F>);

impl<F> Promise<F> {
    fn keep(&self, outcome: Result<F>) {
        self.0.get_or_init(|| outcome.map_err(|error| error.cause().into()));
    }
}

impl<F> Drop for Promise<F> {
    fn drop(&mut self) {
        self.keep(Err(Error::failed("a kernel could not be compiled")));
    }
}

#[cfg(all(test, native))]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn the_caller_goes_on_while_a_kernel_compiles() {
        let (mut kernels, (go, wait)) = (Kernels::new(), channel());
        let kernel = kernels.begin(KernelId::new::<u8>(), move || Ok(wait.recv().unwrap()));
        assert!(kernels.find(&KernelId::new::<u8>()).is_some_and(|it| it.get().is_none()));
        go.send(7).unwrap();
        assert_eq!(kernel.wait(), &Ok(7));
    }

    #[test]
    fn a_panic_is_a_failure_that_is_tried_again() {
        let mut kernels = Kernels::<u8>::new();
        assert!(kernels.begin(KernelId::new::<u8>(), || panic!("on purpose")).wait().is_err());
        assert!(kernels.find(&KernelId::new::<u8>()).is_none());
    }
}
