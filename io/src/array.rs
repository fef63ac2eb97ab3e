//! Arrays of any number of axes, real or complex.

use std::path::Path;

use ndarray::{ArrayD, Axis};
use num_complex::Complex32;

use crate::format::Format;
use crate::input::Input;
use crate::npy::NpyFile;
use crate::{PageWriter, PictureFile, Result};

/// The values of a `.npy` file or of a picture.
#[derive(Clone, Debug, PartialEq)]
pub enum Numbers {
    /// From any real type.
    Real(ArrayD<f32>),
    /// From `complex64` or `complex128`.
    Complex(ArrayD<Complex32>),
}

impl Numbers {
    /// Reads a whole [`NumbersFile`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        NumbersFile::open(path)?.read(usize::MAX)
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

    /// Writes `.npy`. Real values may also go to any format of a picture, as grey pages.
    pub fn save(self, path: impl AsRef<Path>) -> Result<()> {
        let mut writer = PageWriter::for_numbers(path.as_ref(), &self, self.shape())?;
        writer.write_numbers(&self)?;
        writer.finish()
    }
}

/// Writes pairs of numbers as `.npy`, or under any other name as text with a line for each.
pub fn write_table(path: &Path, rows: &[[f64; 2]]) -> Result<()> {
    if Format::of(path) == Some(Format::Npy) {
        return Numbers::Real(ndarray::arr2(rows).mapv(|it| it as f32).into_dyn()).save(path);
    }
    crate::write_text(path, &String::from_iter(rows.iter().map(|[a, b]| format!("{a} {b}\n"))))
}

enum Source {
    /// With the items of the first axis that have been read.
    Npy(NpyFile, usize),
    Picture(Box<PictureFile>),
}

/// An array that is read in parts along its first axis.
pub struct NumbersFile {
    source: Source,
    shape: Vec<usize>,
}

impl NumbersFile {
    /// Opens a `.npy` file as it is shaped. A picture's last two axes are its height and width,
    /// after its pages and its channels where it has several. One with alpha is flattened.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if Format::of(path) == Some(Format::Npy) {
            let file = NpyFile::open_any(&Input::new(path))?;
            return Ok(Self { shape: file.shape.clone(), source: Source::Npy(file, 0) });
        }
        let file = PictureFile::open(path)?;
        let [pages, height, width, channels] = file.shape();
        let shape = [pages, channels].into_iter().filter(|&len| len > 1).chain([height, width]);
        Ok(Self { shape: shape.collect(), source: Source::Picture(file.into()) })
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Whether [`read`](Self::read) can give less than all.
    pub fn has_parts(&self) -> bool {
        match &self.source {
            Source::Npy(file, _) => !file.fortran && !file.shape.is_empty(),
            Source::Picture(file) => file.shape()[0] > 1,
        }
    }

    /// Up to `count` more items of the first axis.
    pub fn read(&mut self, count: usize) -> Result<Numbers> {
        let has_parts = self.has_parts();
        match &mut self.source {
            Source::Npy(file, done) => {
                let mut shape = self.shape.clone();
                let first = *done * shape.iter().skip(1).product::<usize>();
                if has_parts {
                    shape[0] = count.min(shape[0] - *done);
                    *done += shape[0];
                }
                Ok(match (file.is_complex, has_parts) {
                    (true, _) => Numbers::Complex(file.complex_from(first, &shape)?),
                    (false, true) => Numbers::Real(file.samples_from(first, &shape)?.into_f32()),
                    (false, false) => Numbers::Real(file.samples()?.into_f32()),
                })
            }
            Source::Picture(file) => {
                let lens = file.shape();
                let picture = file.read(count)?;
                let picture = if lens[3] > 1 { picture.flattened().into_owned() } else { picture };
                let mut planes = picture.into_values().permuted_axes([0, 3, 1, 2]).into_dyn();
                for (axis, len) in [(Axis(1), lens[3]), (Axis(0), lens[0])] {
                    if len == 1 {
                        planes.index_axis_inplace(axis, 0);
                    }
                }
                Ok(Numbers::Real(planes))
            }
        }
    }
}
