//! Descriptions of backends and devices.

use std::fmt;

use cubelens_backends as backends;

/// A family of devices.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    serde::Serialize,
    serde::Deserialize,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum Backend {
    /// NVIDIA GPUs. It needs the driver and NVRTC at run time, and neither to build.
    Cuda,
    /// Vulkan, Metal, DX12, or WebGPU in a browser.
    Wgpu,
    /// Plain Rust on all cores. It needs no driver.
    Cpu,
}

impl Backend {
    /// Every backend, the preferred one first.
    pub const ALL: &[Self] = &[Self::Cuda, Self::Wgpu, Self::Cpu];

    pub(crate) fn wrap(backend: backends::Backend) -> Self {
        match backend {
            backends::Backend::Cuda => Self::Cuda,
            backends::Backend::Wgpu => Self::Wgpu,
            backends::Backend::Cpu => Self::Cpu,
        }
    }

    pub(crate) fn raw(self) -> backends::Backend {
        match self {
            Self::Cuda => backends::Backend::Cuda,
            Self::Wgpu => backends::Backend::Wgpu,
            Self::Cpu => backends::Backend::Cpu,
        }
    }
}

/// `cuda`, `wgpu` or `cpu`.
impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw().fmt(f)
    }
}

/// What is known of a device without opening it.
#[derive(Clone, Debug)]
pub struct DeviceInfo(pub(super) backends::Info);

impl DeviceInfo {
    /// Its family.
    pub fn backend(&self) -> Backend {
        Backend::wrap(self.0.backend)
    }

    /// Its place among the devices of its backend.
    pub fn index(&self) -> usize {
        self.0.index
    }

    /// The name that its driver gives it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Whether it is a real GPU, and not the CPU or a driver that imitates one.
    pub fn is_hardware_gpu(&self) -> bool {
        self.0.hardware
    }

    /// Its memory in bytes, where the driver tells.
    pub fn memory(&self) -> Option<u64> {
        self.0.memory
    }
}
