//! Reads a picture's file, a few pages at a time.

use std::io::ErrorKind;
use std::path::PathBuf;

use ndarray::{Axis, Slice};

use super::{PLAIN, Picture, decode, tiff};
use crate::error::At;
use crate::format::Format;
use crate::input::Input;
use crate::npy::NpyFile;
use crate::samples::each_type;
use crate::{Error, Result, Samples};

enum Source {
    /// A format of one page, or a column-major array.
    Whole(Option<Samples>),
    Npy(NpyFile),
    Tiff(Box<tiff::Pages>),
}

/// An open picture, whose pages are read in order.
pub struct PictureFile {
    path: PathBuf,
    source: Source,
    shape: [usize; 4],
    axes: [bool; 4],
    done: usize,
}

/// Which of pages, height, width and channels an array of this shape has.
fn axes_of(shape: &[usize]) -> Option<[bool; 4]> {
    match shape {
        [_] => Some([false, false, true, false]),
        [_, _] => Some(PLAIN),
        [_, _, ..=4] => Some([false, true, true, true]),
        [_, _, _] => Some([true, true, true, false]),
        [_, _, _, ..=4] => Some([true; 4]),
        _ => None,
    }
}

impl PictureFile {
    /// Opens what [`Picture::open`] reads.
    #[cfg(not(target_family = "wasm"))]
    pub fn open(path: impl AsRef<std::path::Path>) -> Result<Self> {
        Self::new(&Input::new(path), true)
    }

    /// `orients` applies the EXIF orientation.
    pub(super) fn new(input: &Input, orients: bool) -> Result<Self> {
        let path = &input.path;
        let whole = |samples: Samples| {
            (std::array::from_fn(|axis| samples.shape()[axis]), Source::Whole(Some(samples)))
        };
        let mut axes = PLAIN;
        let (shape, source) = match Format::of(path) {
            Some(Format::Tiff) => {
                let pages = tiff::Pages::open(input, orients).at(path)?;
                (pages.shape(), Source::Tiff(pages.into()))
            }
            Some(Format::Png | Format::Jpeg | Format::Pnm) => {
                whole(decode::read(input, orients).at(path)?)
            }
            Some(Format::Npy) => {
                let file = NpyFile::open(input)?;
                let refusal = || format!("its shape {:?} is no picture's", file.shape);
                axes = axes_of(&file.shape).ok_or_else(refusal).at(path)?;
                if file.fortran {
                    let insert = |samples, axis| each_type!(samples, |array| => array.insert_axis(Axis(axis)));
                    whole((0..4).filter(|&axis| !axes[axis]).fold(file.samples()?, insert))
                } else {
                    let mut lens = file.shape.iter().copied();
                    let shape =
                        axes.map(|is_kept| is_kept.then(|| lens.next()).flatten().unwrap_or(1));
                    (shape, Source::Npy(file))
                }
            }
            _ => {
                let problem = "a picture is read from .png, .jpg, .tif, .pgm, .ppm or .npy";
                return Err(Error::of_kind(ErrorKind::InvalidInput, path, problem));
            }
        };
        if shape.contains(&0) {
            return Err("it has no pixels").at(path);
        }
        Ok(Self { path: path.clone(), source, shape, axes, done: 0 })
    }

    /// Pages, height, width and channels.
    pub fn shape(&self) -> [usize; 4] {
        self.shape
    }

    /// Up to `count` more pages.
    pub fn read(&mut self, count: usize) -> Result<Picture> {
        let [total, height, width, channels] = self.shape;
        let pages = self.done..total.min(self.done.saturating_add(count));
        self.done = pages.end;
        let samples = match &mut self.source {
            Source::Whole(all) if pages.len() == total => all.take(),
            Source::Whole(all) => all.as_ref().map(|all| {
                each_type!(all, |array| => array.slice_axis(Axis(0), Slice::from(pages)).to_owned())
            }),
            Source::Npy(file) => {
                let first = pages.start * height * width * channels;
                Some(file.samples_from(first, &[pages.len(), height, width, channels])?)
            }
            Source::Tiff(file) => Some(file.read(pages).at(&self.path)?),
        };
        let samples = samples.ok_or("all its pages have been read").at(&self.path)?;
        Ok(Picture { depth: samples.sample_type(), samples, axes: self.axes })
    }
}
