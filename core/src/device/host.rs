//! Host arrays for fast transfers.

use cubelens_backends::HostBuffer;
use ndarray::{ArrayView, ArrayViewMut, Dimension};

use super::array::count;
use crate::{Device, Element, Result};

/// A host array from [`Device::host_array`]. For CUDA it is page-locked, so that
/// [`write`](crate::DeviceArray::write) and downloads run at the speed of the bus.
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
