//! The projector pair, on floats of three axes.

use std::sync::{Mutex, PoisonError};

use cubelens::tomography::{self, Geometry, ProjectOptions};
use pyo3::prelude::*;
use serde_json::json;

use crate::array::Array;
use crate::call::{call, is_forked};
use crate::device::Device;
use crate::keywords::parse;

/// The shapes, the angles and the vectors of the geometry that these keywords describe, as JSON.
#[pyfunction]
pub fn describe_geometry(py: Python, keywords: &str) -> PyResult<String> {
    call(py, || {
        let setup = parse::<ProjectOptions>(keywords)?.setup()?;
        let described = json!({
            "scan": setup.scan_shape,
            "volume": setup.volume_shape,
            "vectors": setup.vectors,
            "angles": setup.degrees,
            "center": setup.geometry.center(),
        });
        Ok(described.to_string())
    })
}

/// The pair, and the factor that gives its results their unit.
#[pyclass(frozen, module = "cubelens._native")]
pub struct Projector(Option<Mutex<tomography::Projector>>, f32);

impl Drop for Projector {
    fn drop(&mut self) {
        // In a fork, the threads that would free it are gone.
        std::mem::forget(self.0.take_if(|_| is_forked()));
    }
}

#[pymethods]
impl Projector {
    #[new]
    fn new(
        py: Python,
        device: &Device,
        width: usize,
        degrees: Vec<f64>,
        center: f64,
    ) -> PyResult<Self> {
        let geometry = Geometry::from_degrees(width, degrees).with_center(center);
        call(py, || {
            Ok(Self(Some(Mutex::new(tomography::Projector::new(&device.open()?, &geometry)?)), 1.0))
        })
    }

    #[staticmethod]
    fn of_geometry(py: Python, device: &Device, keywords: &str) -> PyResult<Self> {
        call(py, || {
            let setup = parse::<ProjectOptions>(keywords)?.setup()?;
            let projector = tomography::Projector::new(&device.open()?, &setup.geometry)?;
            let centimetres = setup.voxel_size.map_or(1.0, |size| size / 1e4);
            Ok(Self(Some(Mutex::new(projector)), centimetres as f32))
        })
    }

    fn run(&self, py: Python, values: &Array, is_adjoint: bool) -> PyResult<Array> {
        call(py, || {
            let projector = self.0.as_ref().expect("it is held until it is dropped");
            let mut projector = projector.lock().unwrap_or_else(PoisonError::into_inner);
            let values = values.stack()?;
            let result =
                if is_adjoint { projector.adjoint(&values) } else { projector.forward(&values) }?;
            if self.1 == 1.0 {
                return Array::new(result);
            }
            let mut scaled = result.device().zeros(result.raw_dim())?;
            scaled.axpy(self.1, &result)?;
            Array::new(scaled)
        })
    }
}
