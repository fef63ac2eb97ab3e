//! Devices, each opened once.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use cubelens::{Backend, DeviceInfo, DeviceOptions};
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::call::{Outcome, bad_option, call, is_forked};

/// How a device is chosen among those of its backend.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Choice {
    Index(usize),
    Rank(usize),
}

type Request = (Option<Backend>, Choice);

static OPENED: LazyLock<Mutex<HashMap<Request, cubelens::Device>>> = LazyLock::new(Mutex::default);

fn open(request @ (backend, choice): Request) -> Outcome<cubelens::Device> {
    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(device) = opened.get(&request) {
        return Ok(device.clone());
    }
    let options = backend.into_iter().fold(DeviceOptions::default(), DeviceOptions::backend);
    let device = cubelens::Device::open(match choice {
        Choice::Index(index) => options.index(index),
        Choice::Rank(rank) => options.local_rank(rank),
    })?;
    // Under any name, a device has one budget and shares its arrays.
    let device = opened
        .entry((Some(device.info().backend()), Choice::Index(device.info().index())))
        .or_insert(device)
        .clone();
    opened.insert(request, device.clone());
    Ok(device)
}

fn parse_backend(name: &str) -> Outcome<Option<Backend>> {
    match name.parse() {
        Ok(backend) => Ok(Some(backend)),
        Err(_) if name.eq_ignore_ascii_case("auto") => Ok(None),
        Err(_) => bad_option("device", format!("{name:?} is not auto, cuda, wgpu or cpu")),
    }
}

/// A GPU or the CPU, by its backend and its number among that backend's devices.
///
/// The backend is "cuda", "wgpu" or "cpu". "auto" takes CUDA, else a hardware wgpu adapter, else the CPU.
#[pyclass(frozen, eq, hash, module = "cubelens")]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    backend: Backend,
    /// Its number among the devices of its backend.
    #[pyo3(get)]
    index: usize,
    /// The name that its driver gives it.
    #[pyo3(get)]
    name: String,
}

impl From<DeviceInfo> for Device {
    fn from(info: DeviceInfo) -> Self {
        Self { backend: info.backend(), index: info.index(), name: info.name().into() }
    }
}

impl Device {
    pub fn open(&self) -> Outcome<cubelens::Device> {
        open((Some(self.backend), Choice::Index(self.index)))
    }
}

#[pymethods]
impl Device {
    #[new]
    #[pyo3(signature = (backend = "auto", index = 0))]
    fn new(py: Python, backend: &str, index: usize) -> PyResult<Self> {
        call(py, || Ok(open((parse_backend(backend)?, Choice::Index(index)))?.info().into()))
    }

    /// "cuda", "wgpu" or "cpu".
    #[getter]
    fn backend(&self) -> String {
        self.backend.to_string()
    }

    fn __repr__(&self) -> String {
        format!("<cubelens.Device {} {}: {}>", self.backend, self.index, self.name)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (String, usize)) {
        (py.get_type::<Self>(), (self.backend(), self.index))
    }
}

/// All the devices that can be used, the preferred ones first. None is opened until it is used.
#[pyfunction]
pub fn devices(py: Python) -> PyResult<Vec<Device>> {
    call(py, || {
        Ok(Backend::ALL
            .iter()
            .flat_map(|&backend| cubelens::Device::list(backend))
            .flatten()
            .map(Device::from)
            .collect())
    })
}

/// The device for the process of this rank among those of a machine.
#[pyfunction]
pub fn device_of_rank(py: Python, backend: &str, rank: usize) -> PyResult<Device> {
    call(py, || Ok(open((parse_backend(backend)?, Choice::Rank(rank)))?.info().into()))
}

/// The floats of a larger array go through the device in parts of so many bytes, between which Ctrl-C is heard.
#[pyfunction]
pub fn part_bytes(py: Python, device: &Device) -> PyResult<u64> {
    let most = if device.backend == Backend::Cuda { 1 << 30 } else { 64 << 20 };
    call(py, || Ok((device.open()?.memory_budget() / 32).clamp(64 << 20, most)))
}

/// Waits for the work on all devices, as before the interpreter exits.
#[pyfunction]
pub fn finish(py: Python) {
    if !is_forked() {
        py.detach(|| {
            let opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner).clone();
            // No one is left to be told of a failure.
            opened.values().for_each(|device| drop(device.sync()));
        });
    }
}

/// The stream that a DLPack producer is to order after its own work.
#[pyfunction]
pub fn cuda_stream(py: Python, device: &Device) -> PyResult<Option<u64>> {
    call(py, || Ok(device.open()?.cuda_stream()))
}
