//! One grey page, as registration and SIFT take it.

use std::path::Path;

use cubelens_io::{Picture, SampleType, Samples};
use ndarray::{Array2, Axis, s};

use crate::{Error, Result};

/// The one page of a picture, in grey.
#[derive(Clone, Debug)]
pub struct Photo {
    /// Raw where the file is grey, which is less to upload.
    pub(crate) samples: Samples,
    /// The grey of a colour picture is a float, which no longer tells this.
    has_8_bits: bool,
}

impl Photo {
    /// Reads a file, turned as its EXIF orientation says.
    #[cfg(not(target_family = "wasm"))]
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(&path, &Picture::open(&path)?)
    }

    /// Refuses a picture of several pages, which messages call `name`.
    pub fn new(name: impl AsRef<Path>, picture: &Picture) -> Result<Self> {
        let shape = picture.samples().shape();
        if shape[0] != 1 {
            let name = name.as_ref().display();
            return Err(Error::Input(format!("{name}: it has {} pages, not one", shape[0])));
        }
        let is_grey = shape[3] == 1;
        let samples = match picture.samples() {
            Samples::U8(raw) if is_grey => raw.slice(s![0, .., .., 0]).into_owned().into(),
            Samples::U16(raw) if is_grey => raw.slice(s![0, .., .., 0]).into_owned().into(),
            _ => picture.grey().index_axis_move(Axis(0), 0).into(),
        };
        Ok(Self { samples, has_8_bits: picture.samples().sample_type() == SampleType::U8 })
    }

    /// Its height and width.
    pub fn shape(&self) -> (usize, usize) {
        (self.samples.shape()[0], self.samples.shape()[1])
    }

    /// The value of white, where the file's depth tells it. A camera of 10 to 14 bits fills only a
    /// part of 16, so only 8 bits do.
    pub fn white(&self) -> Option<f64> {
        self.has_8_bits.then_some(255.0)
    }

    /// Its samples, with their stored values.
    pub fn into_grey(self) -> Array2<f32> {
        self.samples.into_f32().slice_move(s![.., ..])
    }
}
