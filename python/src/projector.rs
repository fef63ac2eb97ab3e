//! The projector pair, on floats of three axes.

use std::sync::{Mutex, PoisonError};

use cubelens::tomography::{self, Geometry};
use pyo3::prelude::*;

use crate::array::Array;
use crate::call::{call, is_forked};
use crate::device::Device;

#[pyclass(frozen, module = "cubelens._native")]
pub struct Projector(Option<Mutex<tomography::Projector>>);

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
            Ok(Self(Some(Mutex::new(tomography::Projector::new(&device.open()?, &geometry)?))))
        })
    }

    fn run(&self, py: Python, values: &Array, is_adjoint: bool) -> PyResult<Array> {
        call(py, || {
            let projector = self.0.as_ref().expect("it is held until it is dropped");
            let mut projector = projector.lock().unwrap_or_else(PoisonError::into_inner);
            let values = values.stack()?;
            Array::new(if is_adjoint {
                projector.adjoint(&values)
            } else {
                projector.forward(&values)
            }?)
        })
    }
}
