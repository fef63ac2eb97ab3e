//! A NumPy array as a scan's frames, read where it lies.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use cubelens::io::{self, SampleType, SamplesMut, Stack};
use ndarray::{ArrayViewMut3, Ix3, RawArrayView, s};
use numpy::{PyArrayMethods, PyReadonlyArray3};
use pyo3::prelude::*;

struct Frames<T> {
    name: &'static str,
    kind: SampleType,
    view: RawArrayView<T, Ix3>,
    /// It keeps the memory where it is.
    _array: Py<PyAny>,
}

#[expect(unsafe_code, reason = "the view is a pointer into the array that is held beside it")]
// SAFETY: the elements are plain numbers, which are only read.
unsafe impl<T: Sync> Send for Frames<T> {}
#[expect(unsafe_code, reason = "as above")]
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Frames<T> {}

impl<T: bytemuck::Pod + Sync> Stack for Frames<T> {
    fn path(&self) -> &Path {
        Path::new(self.name)
    }

    fn shape(&self) -> [usize; 3] {
        self.view.dim().into()
    }

    fn sample_type(&self) -> SampleType {
        self.kind
    }

    fn read(&self, frames: Range<usize>, rows: Range<usize>, target: SamplesMut) -> io::Result<()> {
        #[expect(unsafe_code, reason = "a scan outlives the call that borrowed its array")]
        // SAFETY: the array is held and aligned. NumPy resizes none that has another reference. The
        // package's documentation makes it the caller's duty that nothing writes to it during a call.
        let all = unsafe { self.view.deref_into_view() };
        let part = all.slice(s![frames, rows, ..]);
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
            Arc::new(Frames {
                name,
                kind,
                view: array.as_raw_array(),
                _array: array.as_any().clone().unbind(),
            })
        }
        match self {
            Self::F32(array) => of(name, SampleType::F32, array),
            Self::U16(array) => of(name, SampleType::U16, array),
            Self::U8(array) => of(name, SampleType::U8, array),
        }
    }
}
