//! Arrays that live on a device.

use std::fmt;

use cubelens_backends::Buffer;
use ndarray::{Array, ArrayView, ArrayViewMut, Dimension, IntoDimension};
use num_complex::Complex32;

use super::host::host_zeros;
use crate::{Device, Error, Result};

mod sealed {
    pub trait Sealed: bytemuck::Pod + Send + Sync {}
}

/// A type that arrays on a device can hold: `f32`, [`Complex32`], `u8` or `u16`.
pub trait Element: sealed::Sealed {}

impl<T: sealed::Sealed> Element for T {}
impl sealed::Sealed for f32 {}
impl sealed::Sealed for Complex32 {}
impl sealed::Sealed for u8 {}
impl sealed::Sealed for u16 {}

/// A type that a detector's samples can have on a device: `u8`, `u16` or `f32`.
pub trait Sample: Element + Into<f32> {}

impl Sample for u8 {}
impl Sample for u16 {}
impl Sample for f32 {}

/// An array in row-major order on a device, from [`Device::upload`] or an operation.
pub struct DeviceArray<T, D> {
    pub(crate) buffer: Buffer<T>,
    pub(crate) device: Device,
    pub(super) dim: D,
}

/// The number of elements of a shape, refused where it overflows.
pub(crate) fn count(dim: &impl Dimension) -> Result<usize> {
    dim.size_checked()
        .ok_or_else(|| Error::Limit(format!("no array can have the shape {:?}", dim.slice())))
}

impl<T: Element, D: Dimension> DeviceArray<T, D> {
    /// An array that the caller writes in full.
    pub(crate) fn unwritten(device: &Device, dim: D) -> Result<Self> {
        let buffer = device.buffer(count(&dim)?);
        let buffer =
            buffer.map_err(|error| error.during(format!("an array of {:?}", dim.slice())))?;
        Ok(Self { buffer, device: device.clone(), dim })
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.dim.slice()
    }

    /// The shape as a tuple, as in `ndarray`.
    pub fn dim(&self) -> D::Pattern {
        self.dim.clone().into_pattern()
    }

    /// The shape as a `D`, as in `ndarray`.
    pub fn raw_dim(&self) -> D {
        self.dim.clone()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.buffer.len()
    }

    /// Whether an axis has length zero.
    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    /// Gives the same elements another shape, without copying.
    pub fn into_shape<S: IntoDimension>(self, shape: S) -> Result<DeviceArray<T, S::Dim>> {
        let dim = shape.into_dimension();
        if dim.size_checked() != Some(self.len()) {
            let (from, to) = (self.shape(), dim.slice());
            return Err(Error::Input(format!("an array of {from:?} cannot take the shape {to:?}")));
        }
        Ok(DeviceArray { buffer: self.buffer, device: self.device, dim })
    }

    /// Overwrites the array with host values of the same shape. It is fastest from a
    /// [`HostArray`](crate::HostArray).
    pub fn write(&mut self, values: ArrayView<'_, T, D>) -> Result<()> {
        self.check_shape("the device array", values.shape())?;
        let values = values.as_standard_layout();
        Ok(self.buffer.write(values.as_slice().expect("the layout is standard"))?)
    }

    /// Waits for the device and copies the array to the host.
    #[cfg(not(target_family = "wasm"))]
    pub fn download(&self) -> Result<Array<T, D>> {
        pollster::block_on(self.download_async())
    }

    /// As [`download`](Self::download), but the CPU hands over its memory.
    #[cfg(not(target_family = "wasm"))]
    pub fn into_host(self) -> Result<Array<T, D>> {
        match self.buffer.into_host() {
            Ok(values) => Ok(Array::from_shape_vec(self.dim, values).expect("it has that shape")),
            Err(buffer) => Self { buffer, ..self }.download(),
        }
    }

    /// Waits for the device and copies the array to the host.
    pub async fn download_async(&self) -> Result<Array<T, D>> {
        let mut values = host_zeros(self.raw_dim())?;
        self.buffer.read(values.as_slice_mut().expect("the layout is standard")).await?;
        Ok(values)
    }

    /// Downloads into a host array of the same shape. It is fastest into a
    /// [`HostArray`](crate::HostArray).
    #[cfg(not(target_family = "wasm"))]
    pub fn download_into(&self, values: ArrayViewMut<'_, T, D>) -> Result<()> {
        pollster::block_on(self.download_into_async(values))
    }

    /// Downloads into a host array of the same shape.
    pub async fn download_into_async(&self, mut values: ArrayViewMut<'_, T, D>) -> Result<()> {
        self.check_shape("the device array", values.shape())?;
        match values.as_slice_mut() {
            Some(slice) => self.buffer.read(slice).await?,
            None => values.assign(&self.download_async().await?),
        }
        Ok(())
    }

    fn check_shape(&self, role: &str, expected: &[usize]) -> Result<()> {
        if self.shape() != expected {
            let actual = self.shape();
            return Err(Error::Input(format!("{role} has shape {actual:?}, not {expected:?}")));
        }
        Ok(())
    }

    /// Checks an operation's argument, which messages call `role`.
    pub(crate) fn check(&self, role: &str, device: &Device, shape: &[usize]) -> Result<()> {
        if !self.device.raw.is(&device.raw) {
            return Err(Error::Input(format!("{role} is on another device than the operation")));
        }
        self.check_shape(role, shape)
    }

    /// Checks an argument whose last two axes must be `picture`, and counts its pictures.
    pub(crate) fn pages(
        &self,
        role: &str,
        device: &Device,
        picture: (usize, usize),
    ) -> Result<usize> {
        let leading = &self.shape()[..self.shape().len().saturating_sub(2)];
        self.check(role, device, &[leading, &[picture.0, picture.1]].concat())?;
        Ok(leading.iter().product())
    }
}

impl<T, D: fmt::Debug> fmt::Debug for DeviceArray<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceArray<{}>({:?})", std::any::type_name::<T>(), self.dim)
    }
}
