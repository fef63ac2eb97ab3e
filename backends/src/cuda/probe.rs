//! Checks each part of a CUDA installation, since cudarc panics on a missing one.

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::{DriverError, result, sys as driver};

use super::nvrtc::Nvrtc;
use super::{Version, choice, describe};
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

/// The number of GPUs that the driver shows.
fn count() -> Result<i32> {
    if !has_driver() {
        return Err(unavailable("no NVIDIA driver is installed; use the wgpu or cpu backend"));
    }
    result::init().and_then(|()| result::device::get_count()).map_err(driver_refused)
}

/// It fails unless kernels can be compiled for at least one of them.
pub(crate) fn list() -> Result<Vec<Info>> {
    let all = 0..count()?;
    let compilers = all.clone().map(|index| compiler(capability(index)?));
    compilers.reduce(Result::or).unwrap_or(Err(unavailable("the NVIDIA driver finds no GPU")))?;
    all.map(|index| info(index).map_err(driver_refused)).collect()
}

fn attribute(index: i32, name: driver::CUdevice_attribute) -> Result<i32> {
    // SAFETY: the device comes from the driver.
    let get = |device| unsafe { result::device::get_attribute(device, name) };
    result::device::get(index).and_then(get).map_err(driver_refused)
}

pub(super) fn capability(index: i32) -> Result<Version> {
    Ok((
        attribute(index, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
        attribute(index, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
    ))
}

/// Where the GPUs are on the PCI bus, as wgpu writes that.
pub(crate) fn addresses() -> Result<Vec<String>> {
    let address = |index| {
        let domain = attribute(index, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?;
        let bus = attribute(index, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)?;
        let device = attribute(index, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)?;
        Ok(format!("{domain:04x}:{bus:02x}:{device:02x}.0"))
    };
    (0..count()?).map(address).collect()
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

/// The NVRTC for a card of this compute capability.
pub(super) fn compiler(card: Version) -> Result<&'static Nvrtc> {
    choice::compiler(driver_version()?, card)
}
