//! Where the calls to a device's CubeCL client run.

#[cfg(not(native))]
mod browser;
#[cfg(native)]
mod thread;

#[cfg(not(native))]
pub(crate) use browser::Runner;
#[cfg(native)]
pub(crate) use thread::Runner;
