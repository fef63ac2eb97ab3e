//! NumPy arrays that are read where they lie, as a scan's frames or as the CPU's operands.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use cubelens::io::{self, SampleType, SamplesMut, Stack};
use ndarray::{ArrayView, ArrayViewMut3, Dimension, Ix3, IxDyn, RawArrayView, s};
use numpy::{PyArrayMethods, PyReadonlyArray, PyReadonlyArray3};
use pyo3::prelude::*;

#[derive(Clone)]
pub struct Borrowed<T, D> {
    view: RawArrayView<T, D>,
    /// It keeps the memory where it is.
    _array: Arc<Py<PyAny>>,
}

#[expect(unsafe_code, reason = "the view is a pointer into the array that is held beside it")]
// SAFETY: the elements are plain numbers, which are only read.
unsafe impl<T: Sync, D: Send> Send for Borrowed<T, D> {}
#[expect(unsafe_code, reason = "as above")]
// SAFETY: as above.
unsafe impl<T: Sync, D: Sync> Sync for Borrowed<T, D> {}

impl<T: numpy::Element, D: Dimension> Borrowed<T, D> {
    pub fn new(array: &PyReadonlyArray<T, D>) -> Self {
        Self { view: array.as_raw_array(), _array: array.as_any().clone().unbind().into() }
    }

    #[expect(unsafe_code, reason = "it outlives the call that borrowed its array")]
    fn view(&self) -> ArrayView<'_, T, D> {
        // SAFETY: the array is held and aligned. NumPy resizes none that has another reference. The
        // package's documentation makes it the caller's duty that nothing writes to it during a call.
        unsafe { self.view.clone().deref_into_view() }
    }
}

/// An array that is not in row-major order has no values here.
impl<T: numpy::Element> AsRef<[T]> for Borrowed<T, IxDyn> {
    fn as_ref(&self) -> &[T] {
        self.view().to_slice().unwrap_or_default()
    }
}

struct Frames<T> {
    name: &'static str,
    kind: SampleType,
    values: Borrowed<T, Ix3>,
}

impl<T: bytemuck::Pod + numpy::Element> Stack for Frames<T> {
    fn path(&self) -> &Path {
        Path::new(self.name)
    }

    fn shape(&self) -> [usize; 3] {
        self.values.view.dim().into()
    }

    fn sample_type(&self) -> SampleType {
        self.kind
    }

    fn read(&self, frames: Range<usize>, rows: Range<usize>, target: SamplesMut) -> io::Result<()> {
        let part = self.values.view().slice_move(s![frames, rows, ..]);
        let values: &mut [T] = match target {
            SamplesMut::U8(values) => bytemuck::cast_slice_mut(values),
            SamplesMut::U16(values) => bytemuck::cast_slice_mut(values),
            SamplesMut::F32(values) => bytemuck::cast_slice_mut(values),
            _ => &mut [],
        };
        let target = ArrayViewMut3::from_shape(part.raw_dim(), values);
        target
            .map(|mut target| target.assign(&part))
            .map_err(|error| io::Error::new(self.name, error))
    }
}

/// `(frames, rows, columns)`
#[derive(FromPyObject)]
pub enum HostFrames<'py> {
    F32(PyReadonlyArray3<'py, f32>),
    U16(PyReadonlyArray3<'py, u16>),
    U8(PyReadonlyArray3<'py, u8>),
}

impl HostFrames<'_> {
    /// Messages call it `name`.
    pub fn stack(&self, name: &'static str) -> Arc<dyn Stack> {
        fn of<T: numpy::Element + bytemuck::Pod>(
            name: &'static str,
            kind: SampleType,
            array: &PyReadonlyArray3<T>,
        ) -> Arc<dyn Stack> {
            Arc::new(Frames { name, kind, values: Borrowed::new(array) })
        }
        match self {
            Self::F32(array) => of(name, SampleType::F32, array),
            Self::U16(array) => of(name, SampleType::U16, array),
            Self::U8(array) => of(name, SampleType::U8, array),
        }
    }
}
