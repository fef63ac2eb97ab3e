//! What work on whole files shares: a device, the rules for its outputs, and its warnings.

#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub(crate) mod batch;
#[cfg(all(feature = "io", not(target_family = "wasm")))]
mod files;

use std::fmt;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde::{Deserialize, Serialize};

use crate::options::text;
use crate::{Backend, Device, DeviceOptions, Error, PlanCache, Result, Warning};

/// The settings of a [`Job`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
pub struct JobOptions {
    /// Where to compute; auto takes CUDA, else a hardware wgpu adapter, else the CPU
    #[cfg_attr(feature = "clap", arg(
        long, global = true, default_value = "auto", ignore_case = true,
        value_parser = text::backend_or_auto(),
    ))]
    #[serde(deserialize_with = "text::backend_field")]
    pub backend: crate::options::OrAuto<Backend>,
    /// The number of the device among those of its backend
    #[cfg_attr(feature = "clap", arg(long, global = true, value_name = "N"))]
    pub device: Option<usize>,
    /// Take any warning as an error, and leave no finished output
    #[cfg_attr(feature = "clap", arg(long, global = true))]
    pub strict: bool,
    /// Also replace a read-only file or someone else's HDF5 file, but never an input
    #[cfg_attr(feature = "clap", arg(long, global = true))]
    pub overwrite: bool,
}

/// Hears of a [`Job`] as it goes, perhaps from several threads.
pub trait Observer: Send + Sync {
    /// A warning has been added. In a strict job it is an error instead.
    fn warning(&self, _warning: &Warning) {}

    /// Something that a person may like to know, such as which device is in use.
    fn note(&self, _text: &str) {}

    /// The work departs from its input unasked, as by a correction. By default this is a note.
    fn change(&self, text: &str) {
        self.note(text);
    }

    /// `done` of `total` things called `unit` are done. A break ends the work with
    /// [`Error::Stopped`].
    fn progress(&self, _unit: &'static str, _done: usize, _total: usize) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

impl Observer for () {}

/// The surroundings of work that runs unattended. It opens its device when that is first needed,
/// and gathers the warnings.
///
/// ```
/// use cubelens::{ErrorKind, Job, JobOptions, Warning, WarningKind};
///
/// let options = JobOptions { strict: true, ..Default::default() };
/// let refusal = Job::new(options).warn(Warning::new(WarningKind::Skipped, "a.png")).unwrap_err();
/// assert_eq!(refusal.kind(), ErrorKind::Warning);
/// ```
pub struct Job {
    options: JobOptions,
    device: Arc<OnceLock<Device>>,
    plans: PlanCache,
    warnings: Mutex<Vec<Warning>>,
    observer: Arc<dyn Observer>,
    #[cfg(all(feature = "io", not(target_family = "wasm")))]
    guard: crate::io::Guard,
}

impl Job {
    /// A job that nobody observes.
    pub fn new(options: JobOptions) -> Self {
        Self {
            #[cfg(all(feature = "io", not(target_family = "wasm")))]
            guard: crate::io::Guard::new(options.overwrite),
            options,
            device: Arc::default(),
            plans: PlanCache::default(),
            warnings: Mutex::default(),
            observer: Arc::new(()),
        }
    }

    /// Uses a device that is open already, whatever the options name.
    pub fn with_device(self, device: &Device) -> Self {
        Self { device: Arc::new(device.clone().into()), ..self }
    }

    /// Takes its plans from a cache, and leaves them there for later jobs.
    pub fn with_plans(self, plans: &PlanCache) -> Self {
        Self { plans: plans.clone(), ..self }
    }

    /// Where it takes its plans from.
    pub fn plans(&self) -> &PlanCache {
        &self.plans
    }

    /// Tells `observer` of its warnings and its progress.
    pub fn with_observer(self, observer: impl Observer + 'static) -> Self {
        Self { observer: Arc::new(observer), ..self }
    }

    /// A job with the same settings, device, plans, observer and protected files, and no warnings yet.
    pub fn fork(&self) -> Self {
        Self {
            options: self.options.clone(),
            device: self.device.clone(),
            plans: self.plans.clone(),
            warnings: Mutex::default(),
            observer: self.observer.clone(),
            #[cfg(all(feature = "io", not(target_family = "wasm")))]
            guard: self.guard.clone(),
        }
    }

    /// Its settings.
    pub fn options(&self) -> &JobOptions {
        &self.options
    }

    /// Its device, which the first call opens.
    #[cfg(not(target_family = "wasm"))]
    pub fn device(&self) -> Result<&Device> {
        pollster::block_on(self.device_async())
    }

    /// Its device, which the first call opens.
    pub async fn device_async(&self) -> Result<&Device> {
        self.device_of_rank(0).await
    }

    /// The same for one of several processes on a machine, unless the options name a device.
    pub(crate) async fn device_of_rank(&self, rank: usize) -> Result<&Device> {
        if let Some(device) = self.device.get() {
            return Ok(device);
        }
        let options =
            self.options.backend.into_iter().fold(DeviceOptions::default(), DeviceOptions::backend);
        let options = match self.options.device {
            Some(index) => options.index(index),
            None => options.local_rank(rank),
        };
        let device = Device::open_async(options).await?;
        for (backend, reason) in device.passed_over() {
            self.note(format_args!("not using {backend}: {reason}"));
        }
        self.note(format_args!("using {}: {}", device.info().backend(), device.info().name()));
        Ok(self.device.get_or_init(|| device))
    }

    /// Its device, if one has been needed.
    pub fn opened_device(&self) -> Option<&Device> {
        self.device.get()
    }

    /// Adds a warning, or if the job is strict gives it as an error.
    pub fn warn(&self, warning: Warning) -> Result<()> {
        if self.options.strict {
            return Err(Error::Warning(warning));
        }
        let mut warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        if !warnings.contains(&warning) {
            self.observer.warning(&warning);
            warnings.push(warning);
        }
        Ok(())
    }

    /// [`warn`](Self::warn) for each.
    pub fn warn_of(&self, warnings: impl IntoIterator<Item = Warning>) -> Result<()> {
        warnings.into_iter().try_for_each(|warning| self.warn(warning))
    }

    /// The warnings so far, each once.
    pub fn warnings(&self) -> Vec<Warning> {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Passes a remark to the observer.
    pub fn note(&self, text: impl fmt::Display) {
        self.observer.note(&text.to_string());
    }

    /// Tells the observer of something that the work changes unasked.
    pub fn tell_of_change(&self, text: impl fmt::Display) {
        self.observer.change(&text.to_string());
    }

    /// Tells the observer how far the work is, and fails if that asks it to stop.
    pub fn progress(&self, unit: &'static str, done: usize, total: usize) -> Result<()> {
        self.observer.progress(unit, done, total).continue_value().ok_or(Error::Stopped)
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Job").field(&self.options).field(&self.warnings()).finish()
    }
}
