//! Writes many planes: as numbers, or for a picture's format as a contact sheet.

use std::path::{Path, PathBuf};

use cubelens_io::format::holds_numbers;
use cubelens_io::sheets::Sheet;
use cubelens_io::{Numbers, PageWriter, Picture};
use ndarray::ArrayD;

use crate::Result;

enum Target {
    Numbers(Box<PageWriter>),
    Sheet(Sheet),
}

/// An array whose last two axes are planes. It is written in parts.
pub struct StackFile {
    target: Target,
    path: PathBuf,
    shape: Vec<usize>,
}

fn as_planes(shape: &[usize]) -> (usize, usize, usize) {
    let side = |back| shape.iter().rev().nth(back).copied().unwrap_or(1);
    (shape.iter().rev().skip(2).product(), side(1), side(0))
}

impl StackFile {
    /// A sheet has `columns` planes in a row, or by default is square.
    pub fn create(path: &Path, shape: &[usize], columns: Option<usize>) -> Result<Self> {
        let planes = as_planes(shape);
        let target = match holds_numbers(path) {
            true => Target::Numbers(
                PageWriter::for_numbers(path, &Numbers::Real(ArrayD::zeros(vec![0])), shape)?
                    .into(),
            ),
            false => Target::Sheet(Sheet::new(
                planes,
                columns.unwrap_or(planes.0.saturating_sub(1).isqrt() + 1),
            )),
        };
        Ok(Self { target, path: path.into(), shape: shape.into() })
    }

    /// For planes that lie as a picture's do.
    pub fn keep_pixel_size(&mut self, of: &Picture) {
        if let Target::Numbers(writer) = &mut self.target {
            writer.keep_pixel_size(of);
        }
    }

    pub fn write(&mut self, values: ArrayD<f32>) -> Result<()> {
        match &mut self.target {
            Target::Numbers(writer) => writer.write_numbers(&Numbers::Real(values))?,
            Target::Sheet(sheet) => sheet.add(
                values.to_shape(as_planes(values.shape())).expect("the size is the same").view(),
            ),
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<usize>> {
        match self.target {
            Target::Numbers(writer) => writer.finish()?,
            Target::Sheet(sheet) => sheet.into_picture().save(&self.path)?,
        }
        Ok(self.shape)
    }

    /// Writes a whole array at once.
    pub fn save(path: &Path, values: ArrayD<f32>, columns: Option<usize>) -> Result<Vec<usize>> {
        let mut file = Self::create(path, values.shape(), columns)?;
        file.write(values)?;
        file.finish()
    }
}
