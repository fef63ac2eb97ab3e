//! Runs tasks on CubeCL's thread for a device, one at a time.
//!
//! Left to itself, that thread soon looks for work only every 0.2 ms, which is as long as many a whole
//! operation takes. So it is given one task that never ends, and that waits for ours. From then on,
//! a call to the device's client from any other thread would wait for ever.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use cubecl::prelude::{ComputeClient, Runtime};

use crate::launch::GAVE_UP;
use crate::{Error, Result, check_host_room, lock};

/// A thread waits so long before it sleeps, which spans the gaps in a loop of short operations.
const AWAKE: Duration = Duration::from_millis(1);
const STACK_BYTES: usize = 256 << 10;

type Task<'a> = &'a mut (dyn FnMut() + Send + 'a);

thread_local! {
    /// The identity of the runner whose thread this is.
    static SERVED: Cell<usize> = const { Cell::new(0) };
}

#[derive(Clone, Debug)]
pub(crate) struct Runner {
    /// Nothing only wakes the thread.
    tasks: Sender<Option<Task<'static>>>,
    /// Whoever holds this has the turn, and hears when the thread has finished a task.
    finished: Arc<Mutex<Receiver<()>>>,
}

impl Runner {
    /// At most once for a device, and nobody else may use its identifier.
    pub fn start<R: Runtime>(client: &ComputeClient<R>) -> Result<Self> {
        let client = client.clone();
        Self::start_by(move |serve| drop(client.exclusive(serve)))
    }

    /// `enter` is called on a new thread, and has its argument run on the one that is to serve.
    fn start_by(enter: impl FnOnce(Task) + Send + 'static) -> Result<Self> {
        let (tasks, waiting) = channel::<Option<Task>>();
        let (finish, finished) = channel();
        let runner = Self { tasks, finished: Arc::new(finished.into()) };
        let identity = runner.identity();
        let mut serve = move || {
            SERVED.set(identity);
            while let Some(task) = receive(&waiting) {
                if let Some(task) = task {
                    let _ = catch_unwind(AssertUnwindSafe(task));
                    let _ = finish.send(());
                }
            }
        };
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        thread.spawn(move || enter(&mut serve)).map_err(|cause| {
            let shortage = check_host_room(STACK_BYTES as u64).err();
            shortage.unwrap_or(Error::Limit(format!("the system refuses another thread: {cause}")))
        })?;
        Ok(runner)
    }

    fn identity(&self) -> usize {
        Arc::as_ptr(&self.finished).addr()
    }

    /// Nothing within a task, which has the turn already.
    fn take_turn(&self) -> Option<MutexGuard<'_, Receiver<()>>> {
        (SERVED.get() != self.identity()).then(|| lock(&self.finished))
    }

    /// Waits for `task` to have run there. Its panic is an error.
    pub fn run<T: Send>(&self, task: impl FnOnce() -> T + Send) -> Result<T> {
        let mut task = Some(task);
        let mut outcome = None;
        let mut call = || outcome = task.take().map(|task| task());
        match self.take_turn() {
            Some(finished) => {
                // SAFETY: only the lifetime changes. The wait below ends once the thread is done with
                // the task, or has ended, and `call` lives until then.
                let lent = unsafe { std::mem::transmute::<Task<'_>, Task<'static>>(&mut call) };
                if self.tasks.send(Some(lent)).is_ok() {
                    receive(&finished);
                }
            }
            None => drop(catch_unwind(AssertUnwindSafe(call))),
        }
        outcome.ok_or_else(|| Error::failed(GAVE_UP))
    }

    /// Runs `task` here, while no other runs there.
    #[cfg(any(cuda, test))]
    pub fn between_tasks<T>(&self, task: impl FnOnce() -> T) -> T {
        let _turn = self.take_turn();
        task()
    }

    /// Has the thread ready for a task that is about to come.
    pub fn wake(&self) {
        let _ = self.tasks.send(None);
    }
}

/// Nothing once the other side has gone.
fn receive<T>(receiver: &Receiver<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < AWAKE {
        match receiver.try_recv() {
            Err(TryRecvError::Empty) => std::thread::yield_now(),
            received => return received.ok(),
        }
    }
    receiver.recv().ok()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
    use std::thread;

    use super::{AWAKE, Runner};

    fn runner() -> Runner {
        Runner::start_by(|serve| serve()).unwrap()
    }

    #[test]
    fn tasks_run_on_one_other_thread_even_nested_or_after_a_sleep() {
        let runner = runner();
        let place = || thread::current().id();
        let there = runner.run(place).unwrap();
        assert_ne!(there, place());
        thread::sleep(5 * AWAKE);
        let nested = runner.run(|| (runner.run(place).unwrap(), runner.between_tasks(place)));
        assert_eq!(nested.unwrap(), (there, there));
    }

    #[test]
    fn a_panic_fails_only_its_own_task() {
        let runner = runner();
        assert!(runner.run(|| panic!("on purpose")).is_err());
        assert!(runner.run(|| runner.run(|| panic!("on purpose")).is_err()).unwrap());
        assert_eq!(runner.run(|| 7).unwrap(), 7);
    }

    #[test]
    fn tasks_of_many_threads_never_overlap() {
        let runner = runner();
        let count = AtomicU32::new(0);
        let add = || {
            let before = count.load(SeqCst);
            thread::yield_now();
            count.store(before + 1, SeqCst);
        };
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..100 {
                        runner.wake();
                        runner.run(add).unwrap();
                        runner.between_tasks(add);
                    }
                });
            }
        });
        assert_eq!(count.into_inner(), 800);
    }

    #[test]
    fn without_its_thread_a_task_is_an_error() {
        assert!(Runner::start_by(|_| ()).unwrap().run(|| ()).is_err());
    }
}
