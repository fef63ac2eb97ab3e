//! Arrays of any number of axes, real or complex.

use std::path::Path;

use ndarray::{ArrayD, Axis};
use num_complex::Complex32;

use crate::format::Format;
use crate::input::Input;
use crate::npy::NpyFile;
use crate::{Picture, Result};

/// The values of a `.npy` file or of a picture.
#[derive(Clone, Debug, PartialEq)]
pub enum Numbers {
    /// From any real type.
    Real(ArrayD<f32>),
    /// From `complex64` or `complex128`.
    Complex(ArrayD<Complex32>),
}

impl Numbers {
    /// Reads a `.npy` file as it is shaped. A picture's last two axes are its height and width,
    /// after its pages and its channels where it has several.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if Format::of(path) == Some(Format::Npy) {
            let file = NpyFile::open_any(&Input::new(path))?;
            return Ok(if file.is_complex {
                Self::Complex(file.complex()?)
            } else {
                Self::Real(file.samples()?.into_f32())
            });
        }
        let mut planes = Picture::open(path)?.values().permuted_axes([0, 3, 1, 2]).into_dyn();
        for axis in [Axis(1), Axis(0)] {
            if planes.len_of(axis) == 1 {
                planes.index_axis_inplace(axis, 0);
            }
        }
        Ok(Self::Real(planes))
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Real(values) => values.shape(),
            Self::Complex(values) => values.shape(),
        }
    }

    /// The same values as complex numbers.
    pub fn into_complex(self) -> ArrayD<Complex32> {
        match self {
            Self::Real(values) => values.mapv(Complex32::from),
            Self::Complex(values) => values,
        }
    }

    /// Writes `.npy`. Real values may also go to any format of a [`Picture`], as grey pages.
    pub fn save(self, path: impl AsRef<Path>) -> Result<()> {
        use crate::error::At;

        use crate::npy;

        let path = path.as_ref();
        match (self, Format::of(path) == Some(Format::Npy)) {
            (Self::Real(values), true) => npy::write(path, values.view()),
            (Self::Complex(values), true) => npy::write(path, values.view()),
            (Self::Complex(_), false) => Err("complex values are written as .npy").at(path),
            (Self::Real(values), false) => {
                let side =
                    |back: usize| values.shape().iter().rev().nth(back).copied().unwrap_or(1);
                let shape =
                    (values.shape().iter().rev().skip(2).product::<usize>(), side(1), side(0), 1);
                Picture::from_values(values.to_shape(shape).at(path)?.into_owned()).save(path)
            }
        }
    }
}
