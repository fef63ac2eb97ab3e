//! Writes a picture or an array, a few pages at a time.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use ndarray::{ArrayView4, ArrayViewD};
use ndarray_npy::WritableElement;
use num_complex::Complex32;

use super::Picture;
use super::encode::Encoder;
use super::metadata::{Metadata, Resolution, Unit};
use crate::error::{At, Problem, unsuitable};
use crate::format::Format;
use crate::output::Pending;
use crate::{Numbers, Result, SampleType, npy};

enum Target {
    Npy(File),
    Picture(Box<Encoder<File>>),
}

/// A file that takes its pages in order, and its name when it has them all.
pub struct PageWriter {
    target: Target,
    pending: Pending,
    shape: Vec<usize>,
    /// The values still to come.
    remaining: usize,
}

/// The last two axes as grey pages.
fn as_pages(shape: &[usize]) -> [usize; 4] {
    let side = |back: usize| shape.iter().rev().nth(back).copied().unwrap_or(1);
    [shape.iter().rev().skip(2).product(), side(1), side(0), 1]
}

impl PageWriter {
    /// Begins a file of `pages` pages like these, as [`Picture::save`] would write it.
    pub fn for_picture(path: &Path, like: &Picture, pages: usize) -> Result<Self> {
        let mut lens: [usize; 4] = std::array::from_fn(|axis| like.samples.shape()[axis]);
        lens[0] = pages;
        Self::create::<f32>(path, like.array_shape(lens), lens, like.depth, like.metadata.clone())
    }

    /// Begins an array of this shape, which is real or complex as `like` is.
    pub fn for_numbers(path: &Path, like: &Numbers, shape: &[usize]) -> Result<Self> {
        let create = match like {
            Numbers::Real(_) => Self::create::<f32>,
            Numbers::Complex(_) if Format::of(path) == Some(Format::Npy) => {
                Self::create::<Complex32>
            }
            Numbers::Complex(_) => {
                return Err(unsuitable("complex values are written as .npy")).at(path);
            }
        };
        create(path, shape.into(), as_pages(shape), SampleType::F32, Metadata::default())
    }

    fn create<T: WritableElement>(
        path: &Path,
        shape: Vec<usize>,
        lens: [usize; 4],
        depth: SampleType,
        metadata: Metadata,
    ) -> Result<Self> {
        let (pending, mut file) = Pending::create(path)?;
        let target = if Format::of(path) == Some(Format::Npy) {
            file.write_all(&npy::header::<T>(&shape).at(path)?).at(path)?;
            Target::Npy(file)
        } else {
            Target::Picture(Encoder::new(file, path, lens, depth, metadata).at(path)?.into())
        };
        Ok(Self { target, pending, remaining: shape.iter().product(), shape })
    }

    /// Gives the pages that follow the pixel size of a picture.
    pub fn keep_pixel_size(&mut self, of: &Picture) {
        if let (Target::Picture(encoder), Some(density)) =
            (&mut self.target, of.metadata.per_metre())
        {
            encoder.metadata.resolution =
                Resolution::new(density.map(|each| each / 100.0), Unit::Centimetre);
        }
    }

    /// The shape of the whole, as an array.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Adds pages of the picture.
    pub fn write_picture(&mut self, picture: &Picture) -> Result<()> {
        self.write_pages(picture.floats().view()).at(&self.pending.destination)
    }

    /// Adds items of the array's first axis.
    pub fn write_numbers(&mut self, numbers: &Numbers) -> Result<()> {
        let outcome = match numbers {
            Numbers::Real(values) => {
                let pages =
                    values.to_shape(as_pages(values.shape())).expect("it has as many values");
                self.write_pages(pages.view())
            }
            Numbers::Complex(values) => self.append(values.view()),
        };
        outcome.at(&self.pending.destination)
    }

    fn write_pages(&mut self, pages: ArrayView4<f32>) -> Result<(), Problem> {
        match &mut self.target {
            Target::Npy(_) => self.append(pages.into_dyn()),
            Target::Picture(encoder) => {
                encoder.write(pages)?;
                self.count(pages.len())
            }
        }
    }

    fn append<T: bytemuck::Pod>(&mut self, values: ArrayViewD<T>) -> Result<(), Problem> {
        let Target::Npy(file) = &mut self.target else {
            return Err(unsuitable("it was begun for real values"));
        };
        let values = values.as_standard_layout();
        file.write_all(bytemuck::cast_slice(values.as_slice().expect("the layout is standard")))?;
        self.count(values.len())
    }

    fn count(&mut self, values: usize) -> Result<(), Problem> {
        let remaining = self.remaining.checked_sub(values);
        self.remaining = remaining.ok_or_else(|| unsuitable("it was given too many pages"))?;
        Ok(())
    }

    /// Completes the file.
    pub fn finish(self) -> Result<()> {
        if self.remaining > 0 {
            return Err(unsuitable("some of its pages were not written"))
                .at(&self.pending.destination);
        }
        drop(self.target);
        self.pending.commit()
    }
}
