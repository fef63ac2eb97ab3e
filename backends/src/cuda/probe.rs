//! Checks each part of a CUDA installation, since cudarc panics on a missing one.

use cudarc::driver::{DriverError, result, sys as driver};
use cudarc::nvrtc::sys as nvrtc;

use super::{Version, describe};
use crate::{Backend, Error, Info, Result};

pub(super) fn unavailable(reason: impl Into<String>) -> Error {
    Error::unavailable(Backend::Cuda, reason)
}

pub(super) fn driver_refused(error: DriverError) -> Error {
    unavailable(format!("the NVIDIA driver reports \"{}\"", describe(error)))
}

/// Whether this machine has NVIDIA's driver or, as far as Linux tells, one of its GPUs.
pub(crate) fn has_card() -> bool {
    let is_gpu = |device: std::fs::DirEntry| {
        let read = |name| std::fs::read_to_string(device.path().join(name)).unwrap_or_default();
        read("vendor").trim() == "0x10de" && read("class").starts_with("0x03")
    };
    let devices = std::fs::read_dir("/sys/bus/pci/devices");
    has_driver() || devices.into_iter().flatten().flatten().any(is_gpu)
}

fn has_driver() -> bool {
    // SAFETY: loading NVIDIA's library runs nothing but its initialisers.
    unsafe { driver::is_culib_present() }
}

pub(crate) fn list() -> Result<Vec<Info>> {
    if !has_driver() {
        return Err(unavailable("no NVIDIA driver is installed; use the wgpu or cpu backend"));
    }
    result::init().map_err(driver_refused)?;
    let count = result::device::get_count().map_err(driver_refused)?;
    if count == 0 {
        return Err(unavailable("the NVIDIA driver finds no GPU"));
    }
    let supported = driver_version()?;
    super::nvrtc::load(supported);
    check_versions(supported, compiler()?)?;
    (0..count).map(|index| info(index).map_err(driver_refused)).collect()
}

fn info(index: i32) -> Result<Info, DriverError> {
    let device = result::device::get(index)?;
    // SAFETY: the device comes from the driver.
    let memory = unsafe { result::device::total_mem(device) }?;
    Ok(Info {
        backend: Backend::Cuda,
        index: index as usize,
        name: result::device::get_name(device)?,
        hardware: true,
        memory: Some(memory as u64),
    })
}

fn driver_version() -> Result<Version> {
    let mut version = 0;
    // SAFETY: the library is loaded, and the pointer is to a live integer.
    unsafe { driver::cuDriverGetVersion(&mut version) }.result().map_err(driver_refused)?;
    Ok((version / 1000, version % 1000 / 10))
}

/// The version of NVRTC.
pub(super) fn compiler() -> Result<Version> {
    let mut major = 0;
    let mut minor = 0;
    // SAFETY: the call is made only if the library loads, with pointers to live integers.
    let found = unsafe {
        nvrtc::is_culib_present() && nvrtc::nvrtcVersion(&mut major, &mut minor).result().is_ok()
    };
    found.then_some((major, minor)).ok_or_else(|| {
        let major = driver_version().map_or(13, |(major, _)| major);
        let wheel = if major == 12 { "nvidia-cuda-nvrtc-cu12" } else { "nvidia-cuda-nvrtc" };
        unavailable(format!(
            "NVRTC was not found; run `pip install {wheel}`, or set CUDA_PATH to a CUDA toolkit"
        ))
    })
}

/// A driver loads no PTX from a compiler newer than itself.
fn check_versions(driver: Version, compiler: Version) -> Result<()> {
    let name = |(major, minor): Version| format!("{major}.{minor}");
    if compiler.0 < 12 {
        return Err(unavailable(format!("NVRTC is {}; install CUDA 12 or later", name(compiler))));
    }
    if compiler > driver {
        return Err(unavailable(format!(
            "NVRTC {} is newer than the driver, which supports CUDA {1}; \
             update the driver or use NVRTC {1}",
            name(compiler),
            name(driver)
        )));
    }
    Ok(())
}

/// Each release of NVRTC compiles for a range of architectures only.
pub(super) fn check_architecture((major, minor): Version) -> Result<()> {
    let mut count = 0;
    // SAFETY: `list` has loaded the library, and the pointer is to a live integer.
    unsafe { nvrtc::nvrtcGetNumSupportedArchs(&mut count) };
    let mut supported = vec![0; count as usize];
    // SAFETY: the vector has the length that the library asked for.
    unsafe { nvrtc::nvrtcGetSupportedArchs(supported.as_mut_ptr()) };
    if supported.contains(&(major * 10 + minor)) {
        return Ok(());
    }
    Err(unavailable(format!(
        "this NVRTC cannot compile for compute capability {major}.{minor}; \
         use one that can, or the wgpu backend"
    )))
}

#[cfg(test)]
mod tests {
    use super::check_versions;

    #[test]
    fn a_compiler_newer_than_the_driver_is_refused_with_both_versions() {
        let message = check_versions((12, 4), (13, 0)).unwrap_err().to_string();
        assert!(message.contains("12.4") && message.contains("13.0"), "{message}");
        assert!(check_versions((13, 0), (12, 8)).is_ok());
        assert!(check_versions((13, 0), (11, 8)).is_err());
    }
}
