//! Long work on a thread of its own, while the caller's shows its progress and hears Ctrl-C.

use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use cubelens::io::{self, SampleType, SamplesMut, Scan, Stack};
use cubelens::{Job, JobOptions, Observer};
use pyo3::prelude::*;

use crate::call::{Outcome, PLANS, Warnings, retried, spelled};
use crate::device::Device;

const POLL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct State {
    is_stopped: AtomicBool,
    progress: Mutex<Option<(&'static str, usize, usize)>>,
    changes: Mutex<Vec<String>>,
}

struct Watcher(Arc<State>);

impl Observer for Watcher {
    fn change(&self, text: &str) {
        self.0.changes.lock().unwrap_or_else(PoisonError::into_inner).push(text.into());
    }

    fn progress(&self, unit: &'static str, done: usize, total: usize) -> ControlFlow<()> {
        *self.0.progress.lock().unwrap_or_else(PoisonError::into_inner) = Some((unit, done, total));
        if self.0.is_stopped.load(Relaxed) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}

/// Frames that fail once the work is stopped, which also ends a search that reports no progress.
struct Stoppable(Arc<dyn Stack>, Arc<State>);

impl Stack for Stoppable {
    fn path(&self) -> &Path {
        self.0.path()
    }

    fn shape(&self) -> [usize; 3] {
        self.0.shape()
    }

    fn sample_type(&self) -> SampleType {
        self.0.sample_type()
    }

    fn read(&self, frames: Range<usize>, rows: Range<usize>, target: SamplesMut) -> io::Result<()> {
        if self.1.is_stopped.load(Relaxed) {
            return Err(io::Error::new(self.path(), "the work was stopped"));
        }
        self.0.read(frames, rows, target)
    }

    fn grain(&self) -> [usize; 2] {
        self.0.grain()
    }

    fn files(&self) -> Vec<PathBuf> {
        self.0.files()
    }
}

/// How a call on a scan is to run. Python passes its `_watch.Watch`.
#[derive(FromPyObject)]
pub struct Watch<'py> {
    device: PyRef<'py, Device>,
    strict: bool,
    overwrite: bool,
    /// The files behind the call's arrays.
    inputs: Vec<PathBuf>,
    /// It is called with a unit, how many are done, and their number.
    show: Bound<'py, PyAny>,
    /// It is called with the lines that tell of corrections.
    tell: Bound<'py, PyAny>,
}

impl Watch<'_> {
    /// An exception of a signal's handler stops the work, and is raised once that has ended.
    pub fn run<T: Send>(
        &self,
        scan: &Scan,
        work: impl Fn(&Job, Scan) -> Outcome<T> + Send + Sync,
    ) -> PyResult<(T, Warnings)> {
        self.run_job(|job, state| {
            let mut scan = scan.clone();
            scan.projections = Arc::new(Stoppable(scan.projections, state.clone()));
            work(job, scan)
        })
    }

    /// The same for any work that tells its job of its progress.
    pub fn run_job<T: Send>(
        &self,
        work: impl Fn(&Job, &Arc<State>) -> Outcome<T> + Send + Sync,
    ) -> PyResult<(T, Warnings)> {
        let py = self.show.py();
        let state = Arc::new(State::default());
        let options =
            JobOptions { strict: self.strict, overwrite: self.overwrite, ..Default::default() };
        let device: &Device = &self.device;
        let inputs = &self.inputs;
        let attempt = || {
            let job = Job::new(options.clone())
                .with_device(&device.open()?)
                .with_plans(&PLANS)
                .protecting(inputs)
                .with_observer(Watcher(state.clone()));
            Ok((work(&job, &state)?, spelled(job.warnings())))
        };
        let (sender, receiver) = channel();
        let receiver = Mutex::new(receiver);
        let wait = || receiver.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(POLL);
        std::thread::scope(|scope| {
            std::thread::Builder::new()
                .spawn_scoped(scope, move || sender.send(retried(attempt)).is_ok())?;
            let mut interruption = None;
            loop {
                match py.detach(wait) {
                    Ok(outcome) => {
                        let changes =
                            state.changes.lock().unwrap_or_else(PoisonError::into_inner).clone();
                        if !changes.is_empty() {
                            self.tell.call1((changes,))?;
                        }
                        return interruption.map_or_else(|| Ok(outcome?), Err);
                    }
                    Err(RecvTimeoutError::Disconnected) => {
                        unreachable!("the work's panics are caught")
                    }
                    Err(RecvTimeoutError::Timeout) if interruption.is_some() => {}
                    Err(RecvTimeoutError::Timeout) => {
                        let progress =
                            *state.progress.lock().unwrap_or_else(PoisonError::into_inner);
                        let show = |progress| self.show.call1(progress).map(drop);
                        interruption =
                            py.check_signals().and_then(|()| progress.map_or(Ok(()), show)).err();
                        state.is_stopped.store(interruption.is_some(), Relaxed);
                    }
                }
            }
        })
    }
}
