//! Parts of an array along its first axis.

use std::marker::PhantomData;
use std::ops::{Deref, Range};

use ndarray::{Dimension, IntoDimension};

use super::copy::copy;
use crate::{DeviceArray, Element, Error, Result};

/// A part of a [`DeviceArray`], from [`view`](DeviceArray::view). Any operation can read it.
#[derive(Debug)]
pub struct DeviceView<'a, T, D> {
    part: DeviceArray<T, D>,
    whole: PhantomData<&'a DeviceArray<T, D>>,
}

impl<T, D> Deref for DeviceView<'_, T, D> {
    type Target = DeviceArray<T, D>;

    fn deref(&self) -> &DeviceArray<T, D> {
        &self.part
    }
}

impl<T: Element, D: Dimension> DeviceArray<T, D> {
    /// The items in `range` of the first axis.
    ///
    /// Nothing is copied on the CPU, or where the part begins at a multiple of 256 bytes, which is
    /// what a GPU can bind. Elsewhere the view is a copy on the device.
    ///
    /// ```
    /// let device = cubelens::Device::best()?;
    /// let mut volume = device.zeros((4, 64, 64))?;
    /// let ones = device.upload(ndarray::Array3::<f32>::ones((1, 64, 64)).view())?;
    /// volume.update(2..3, |slice| slice.axpy(0.5, &ones))?;
    /// assert_eq!(volume.view(2..4)?.min_max()?, Some((0.0, 0.5)));
    /// # Ok::<(), cubelens::Error>(())
    /// ```
    pub fn view(&self, range: Range<usize>) -> Result<DeviceView<'_, T, D>> {
        let (dim, elements) = self.locate(range)?;
        let part = match self.buffer.part(elements.clone()) {
            Some(buffer) => Self { buffer, device: self.device.clone(), dim },
            None => self.copy_of(dim, elements)?,
        };
        Ok(DeviceView { part, whole: PhantomData })
    }

    /// The same elements in another shape. Nothing is copied.
    pub fn reshaped<S: IntoDimension>(&self, shape: S) -> Result<DeviceView<'_, T, S::Dim>> {
        let whole = match self.buffer.part(0..self.len()) {
            Some(buffer) => Self { buffer, device: self.device.clone(), dim: self.raw_dim() },
            None => self.try_clone()?,
        };
        Ok(DeviceView { part: whole.into_shape(shape)?, whole: PhantomData })
    }

    /// Lets `change` write the items in `range` of the first axis, as an array of their own.
    ///
    /// A GPU changes them in place if they begin at a multiple of 256 bytes and end at one of 16.
    /// Otherwise they are copied out and back, on the device.
    pub fn update<R>(
        &mut self,
        range: Range<usize>,
        change: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<R> {
        let (dim, elements) = self.locate(range)?;
        let mut part = match self.buffer.part_mut(elements.clone()) {
            Some(buffer) => Self { buffer, device: self.device.clone(), dim: dim.clone() },
            None => self.copy_of(dim.clone(), elements.clone())?,
        };
        let outcome = change(&mut part);
        // `change` may also have put another array in its place.
        part.check("the changed part", &self.device, dim.slice())?;
        if !self.buffer.rejoin(&part.buffer, elements.start) {
            copy(
                &self.device,
                (&part.buffer, 0),
                (&mut self.buffer, elements.start),
                elements.len(),
            )?;
        }
        outcome
    }

    /// The shape of a part, and its elements.
    fn locate(&self, range: Range<usize>) -> Result<(D, Range<usize>)> {
        match self.shape().split_first() {
            Some((&items, item)) if range.start <= range.end && range.end <= items => {
                let step: usize = item.iter().product();
                let mut dim = self.raw_dim();
                dim[0] = range.len();
                Ok((dim, range.start * step..range.end * step))
            }
            _ => Err(Error::Input(format!(
                "{range:?} is not within the first axis of {:?}",
                self.shape()
            ))),
        }
    }

    fn copy_of(&self, dim: D, elements: Range<usize>) -> Result<Self> {
        let mut part = Self::unwritten(&self.device, dim)?;
        copy(&self.device, (&self.buffer, elements.start), (&mut part.buffer, 0), elements.len())?;
        Ok(part)
    }
}
