//! A browser has one thread, so there a task simply runs.

use cubecl::prelude::{ComputeClient, Runtime};

use crate::Result;

#[derive(Clone)]
pub(crate) struct Runner;

impl Runner {
    pub fn start<R: Runtime>(_: &ComputeClient<R>) -> Result<Self> {
        Ok(Self)
    }

    pub fn run<T>(&self, task: impl FnOnce() -> T) -> Result<T> {
        Ok(task())
    }

    pub fn wake(&self) {}
}
