//! Host arrays for fast transfers.

use cubelens_backends::HostBuffer;
use ndarray::{Array, ArrayView, ArrayViewMut, Dimension};

use super::array::count;
use crate::{Device, Element, Error, Result};

/// An ordinary array of zeros, or an error where the process has no room for it.
pub(crate) fn host_zeros<T: bytemuck::Pod, D: Dimension>(dim: D) -> Result<Array<T, D>> {
    let values = cubelens_backends::zeroed(count(&dim)?).map_err(Error::from);
    let values = values.map_err(|error| error.during(format!("an array of {:?}", dim.slice())))?;
    Array::from_shape_vec(dim, values).map_err(|error| Error::Limit(error.to_string()))
}

/// A host array from [`Device::host_array`]. For CUDA it is page-locked, so that
/// [`write`](crate::DeviceArray::write) and downloads run at the speed of the bus.
///
/// ```
/// let device = cubelens::Device::best()?;
/// let (mut frame, mut array) = (device.host_array((480, 640))?, device.zeros((480, 640))?);
/// frame.view_mut().fill(7u16);
/// array.write(frame.view())?;
/// assert_eq!(array.download()?[(1, 2)], 7);
/// # Ok::<(), cubelens::Error>(())
/// ```
pub struct HostArray<T, D> {
    values: HostBuffer<T>,
    dim: D,
}

impl<T: Element, D: Dimension> HostArray<T, D> {
    pub(super) fn new(device: &Device, dim: D) -> Result<Self> {
        Ok(Self { values: HostBuffer::new(&device.raw, count(&dim)?)?, dim })
    }

    /// The elements.
    pub fn view(&self) -> ArrayView<'_, T, D> {
        ArrayView::from_shape(self.dim.clone(), &self.values).expect("allocated for this shape")
    }

    /// The elements, to change.
    pub fn view_mut(&mut self) -> ArrayViewMut<'_, T, D> {
        ArrayViewMut::from_shape(self.dim.clone(), &mut self.values)
            .expect("allocated for this shape")
    }
}

impl<T, D: std::fmt::Debug> std::fmt::Debug for HostArray<T, D> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "HostArray<{}>({:?})", std::any::type_name::<T>(), self.dim)
    }
}
