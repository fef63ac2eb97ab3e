//! The processor, described like any other device.

use crate::{Backend, Info, Limits};

/// The CPU launches no kernels, so only memory bounds it.
pub(crate) const LIMITS: Limits = Limits {
    shared_bytes: usize::MAX,
    threads: usize::MAX,
    cubes: usize::MAX,
    buffer_bytes: isize::MAX as u64,
    multiplies_byte_matrices: false,
};

pub(crate) fn info() -> Info {
    let (name, memory) = describe();
    Info { backend: Backend::Cpu, index: 0, name, hardware: false, memory }
}

#[cfg(native)]
fn describe() -> (String, Option<u64>) {
    use sysinfo::{CpuRefreshKind, RefreshKind, System};

    let system =
        System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
    let brand = system.cpus().first().map_or("CPU", |cpu| cpu.brand().trim());
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let memory = crate::process::Allowance::all().map(|allowance| allowance.total).min();
    (format!("{brand}, {threads} threads"), memory)
}

#[cfg(not(native))]
fn describe() -> (String, Option<u64>) {
    ("WebAssembly".into(), None)
}
