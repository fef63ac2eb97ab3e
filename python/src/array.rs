//! Arrays on a device, of a type and a shape that are known only when they come.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use cubelens::{Complex32, DeviceArray, DeviceView, Element, layout};
use ndarray::{Dimension, IntoDimension, Ix2, Ix3, IxDyn};
use numpy::{IntoPyArray, PyArrayDescr, PyReadonlyArrayDyn, PyReadwriteArrayDyn, dtype};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::call::{Outcome, bad_input, call, guarded, is_forked};
use crate::device::Device;
use crate::frames::Borrowed;

/// The elements, in a shape that is not the array's own.
#[derive(Clone)]
pub enum Elements {
    U8(Arc<DeviceArray<u8, Ix3>>),
    U16(Arc<DeviceArray<u16, Ix3>>),
    F32(Arc<DeviceArray<f32, Ix3>>),
    C64(Arc<DeviceArray<Complex32, Ix3>>),
}

/// Evaluates `$body` on whichever array `$elements` holds.
macro_rules! each_type {
    ($elements:expr, |$array:ident| $body:expr) => {
        match $elements {
            Elements::U8($array) => $body,
            Elements::U16($array) => $body,
            Elements::F32($array) => $body,
            Elements::C64($array) => $body,
        }
    };
}
pub(crate) use each_type;

/// A type of [`Elements`].
pub trait Held: Element + numpy::Element {
    fn wrap(array: Arc<DeviceArray<Self, Ix3>>) -> Elements;
}

macro_rules! held {
    ($($variant:ident($element:ty)),*) => {$(
        impl Held for $element {
            fn wrap(array: Arc<DeviceArray<Self, Ix3>>) -> Elements {
                Elements::$variant(array)
            }
        }
    )*};
}
held!(U8(u8), U16(u16), F32(f32), C64(Complex32));

/// An array on a device, from `asarray` or from a function that was given an array on one.
///
/// `numpy()` copies it to the host. On CUDA, `torch.from_dlpack` and `cupy.from_dlpack` take it with no copy.
#[pyclass(module = "cubelens")]
#[derive(Clone)]
pub struct Array {
    elements: ManuallyDrop<Option<Elements>>,
    pub shape: Vec<usize>,
}

impl Drop for Array {
    fn drop(&mut self) {
        // In a fork, the threads that would free it are gone.
        if !is_forked() {
            self.elements.take();
        }
    }
}

/// A scan keeps its three axes, and a sinogram gains a row.
pub fn held_shape(shape: &[usize]) -> Ix3 {
    match *shape {
        [angles, rows, columns] => Ix3(angles, rows, columns),
        [angles, columns] => Ix3(angles, 1, columns),
        _ => Ix3(1, 1, shape.iter().product()),
    }
}

impl Array {
    pub fn new<T: Held, D: Dimension>(array: DeviceArray<T, D>) -> Outcome<Self> {
        let shape = array.shape().to_vec();
        Ok(Self::shared(Arc::new(array.into_shape(held_shape(&shape))?), &shape))
    }

    pub fn shared<T: Held>(held: Arc<DeviceArray<T, Ix3>>, shape: &[usize]) -> Self {
        Self { elements: ManuallyDrop::new(Some(T::wrap(held))), shape: shape.into() }
    }

    pub fn try_clone(&self) -> Outcome<Self> {
        each_type!(self.elements(), |array| Self::new(array.try_clone()?))?.with_shape(&self.shape)
    }

    pub fn elements(&self) -> &Elements {
        self.elements.as_ref().expect("it is held until it is dropped")
    }

    pub fn on(&self) -> &cubelens::Device {
        each_type!(self.elements(), |array| array.device())
    }

    pub fn with_shape(mut self, shape: &[usize]) -> Outcome<Self> {
        if IxDyn(shape).size_checked() != Some(self.shape.iter().product()) {
            return bad_input(format!(
                "an array of {:?} cannot take the shape {shape:?}",
                self.shape
            ));
        }
        self.shape = shape.into();
        Ok(self)
    }

    /// Its floats, in a shape of as many.
    pub fn floats<S: IntoDimension>(&self, shape: S) -> Outcome<DeviceView<'_, f32, S::Dim>> {
        match self.elements() {
            Elements::F32(array) => Ok(array.reshaped(shape)?),
            _ => bad_input("the array is not of float32"),
        }
    }

    pub fn any_floats(&self) -> Outcome<DeviceView<'_, f32, IxDyn>> {
        self.floats(&self.shape[..])
    }

    pub fn plane_shape(&self) -> Outcome<(usize, usize)> {
        match self.shape[..] {
            [.., height, width] => Ok((height, width)),
            _ => bad_input(format!("an array of {:?} has no rows and columns", self.shape)),
        }
    }

    pub fn plane(&self) -> Outcome<DeviceView<'_, f32, Ix2>> {
        self.floats(self.plane_shape()?)
    }

    pub fn stack_shape(&self) -> Outcome<(usize, usize, usize)> {
        match self.shape[..] {
            [angles, rows, columns] => Ok((angles, rows, columns)),
            _ => bad_input(format!("an array of {:?} is not (angles, rows, columns)", self.shape)),
        }
    }

    pub fn stack(&self) -> Outcome<DeviceView<'_, f32, Ix3>> {
        self.floats(self.stack_shape()?)
    }

    pub fn to_floats(&self) -> Outcome<Self> {
        let converted = match self.elements() {
            Elements::U8(array) => Self::new(array.to_f32()?)?,
            Elements::U16(array) => Self::new(array.to_f32()?)?,
            Elements::F32(_) => self.clone(),
            Elements::C64(_) => return bad_input("the array is complex, not real"),
        };
        converted.with_shape(&self.shape)
    }
}

#[pymethods]
impl Array {
    /// The length of each axis.
    #[getter(shape)]
    fn shape_tuple<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.shape)
    }

    /// uint8, uint16, float32 or complex64.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> Bound<'py, PyArrayDescr> {
        fn of<'py, T: Held>(py: Python<'py>, _: &DeviceArray<T, Ix3>) -> Bound<'py, PyArrayDescr> {
            dtype::<T>(py)
        }
        each_type!(self.elements(), |array| of(py, array))
    }

    /// The device that holds it.
    #[getter]
    fn device(&self) -> Device {
        self.on().info().into()
    }

    /// Waits for the device, and gives a copy on the host.
    fn numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        each_type!(self.elements(), |array| {
            let values = call(py, || Ok(array.reshaped(&self.shape[..])?.download()?))?;
            Ok(values.into_pyarray(py).into_any())
        })
    }

    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if copy == Some(false) {
            return Err(PyValueError::new_err(
                "an array on a device comes to the host only as a copy",
            ));
        }
        py.import("numpy")?.call_method1("asarray", (self.numpy(py)?, dtype))
    }

    /// The array is complete when this returns, so no stream has to wait.
    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<Bound<'py, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let _ = (stream, max_version);
        crate::dlpack::export(py, self, dl_device, copy)
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        crate::dlpack::place_of(self)
    }

    fn __repr__(&self, py: Python) -> String {
        format!(
            "<cubelens.Array {:?} of {} on {}>",
            self.shape,
            self.dtype(py),
            self.on().info().backend()
        )
    }
}

/// A NumPy array of a type that a device holds, aligned and in this machine's byte order.
#[derive(FromPyObject)]
pub enum Host<'py> {
    F32(PyReadonlyArrayDyn<'py, f32>),
    U8(PyReadonlyArrayDyn<'py, u8>),
    U16(PyReadonlyArrayDyn<'py, u16>),
    C64(PyReadonlyArrayDyn<'py, Complex32>),
}

/// `values` are in row-major order. The CPU reads them where they lie, so the result must not outlive a call.
#[pyfunction]
pub fn lend(py: Python, device: &Device, values: Host) -> PyResult<Array> {
    fn of<T: Held>(py: Python, device: &Device, values: PyReadonlyArrayDyn<T>) -> PyResult<Array> {
        let (shape, values) = (values.as_array().raw_dim(), Borrowed::new(&values));
        call(py, move || Array::new(device.open()?.lend(values.clone(), shape.clone())?))
    }
    match values {
        Host::U8(values) => of(py, device, values),
        Host::U16(values) => of(py, device, values),
        Host::F32(values) => of(py, device, values),
        Host::C64(values) => of(py, device, values),
    }
}

/// Takes an array's values to the host. The CPU hands over their memory, so the array cannot be used again.
#[pyfunction]
pub fn into_numpy<'py>(py: Python<'py>, mut array: PyRefMut<Array>) -> PyResult<Bound<'py, PyAny>> {
    if array.on().info().backend() != cubelens::Backend::Cpu {
        return array.numpy(py);
    }
    let (elements, shape) = (array.elements.take(), &array.shape[..]);
    each_type!(elements.expect("it is taken once"), |held| {
        let values = py.detach(|| {
            guarded(|| match Arc::try_unwrap(held) {
                Ok(own) => Ok(own.into_shape(shape)?.into_host()?),
                Err(shared) => Ok(shared.reshaped(shape)?.download()?),
            })
        })?;
        Ok(values.into_pyarray(py).into_any())
    })
}

/// `target` has the shape of the floats.
#[pyfunction]
pub fn download_into(
    py: Python,
    array: &Array,
    mut target: PyReadwriteArrayDyn<f32>,
) -> PyResult<()> {
    let target = target.as_array_mut();
    Ok(py.detach(|| guarded(|| Ok(array.any_floats()?.download_into(target)?)))?)
}

#[pyfunction]
pub fn copy(py: Python, array: &Array) -> PyResult<Array> {
    call(py, || array.try_clone())
}

#[pyfunction]
pub fn floats(py: Python, array: &Array) -> PyResult<Array> {
    call(py, || array.to_floats())
}

#[pyfunction]
pub fn norm(py: Python, array: &Array) -> PyResult<f64> {
    call(py, || Ok(array.any_floats()?.norm()?))
}

#[pyfunction]
pub fn reshape(array: &Array, shape: Vec<usize>) -> PyResult<Array> {
    Ok(array.clone().with_shape(&shape)?)
}

#[pyfunction]
pub fn permute(py: Python, array: &Array, axes: Vec<usize>) -> PyResult<Array> {
    call(py, || match array.elements() {
        _ if axes.iter().copied().eq(0..array.shape.len()) => Ok(array.clone()),
        Elements::C64(values) => {
            Array::new(layout::permute(&*values.reshaped(&array.shape[..])?, &axes)?)
        }
        _ => Array::new(layout::permute(&*array.to_floats()?.any_floats()?, &axes)?),
    })
}
