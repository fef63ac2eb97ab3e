//! Lists of angles in files of their own.

use std::path::Path;

use crate::format::Format;
use crate::npy::NpyFile;
use crate::{Error, Result};

/// Reads the numbers of a `.npy` vector, in whatever unit it has them.
pub fn read_angles(path: impl AsRef<Path>) -> Result<Vec<f64>> {
    let path = path.as_ref();
    if Format::of(path) != Some(Format::Npy) {
        return Err(Error::new(path, "angles are read from .npy"));
    }
    let file = NpyFile::open(path)?;
    if file.shape.iter().filter(|&&len| len > 1).count() > 1 {
        return Err(Error::new(
            path,
            format!("its shape {:?} is not a list of angles", file.shape),
        ));
    }
    file.numbers()
}
