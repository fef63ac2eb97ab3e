//! Reads a picture's file, a few pages at a time.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use ndarray::{Axis, Slice};

use super::metadata::{Metadata, PageAxis};
use super::{PLAIN, Picture, decode, tiff};
use crate::error::At;
use crate::format::Format;
use crate::input::Input;
use crate::npy::NpyFile;
use crate::samples::each_type;
use crate::{Error, Result, Samples, Stack};

enum Source {
    /// A format of one page, or a column-major array.
    Whole(Option<Samples>),
    Npy(NpyFile),
    Tiff(Box<tiff::Pages>),
    Mrc(Arc<dyn Stack>),
}

/// An open picture, whose pages are read in order.
pub struct PictureFile {
    path: PathBuf,
    source: Source,
    shape: [usize; 4],
    axes: [bool; 4],
    metadata: Metadata,
    done: usize,
}

/// Which of pages, height, width and channels an array of this shape has.
fn axes_of(shape: &[usize]) -> Option<[bool; 4]> {
    match shape {
        [_] => Some([false, false, true, false]),
        [_, _] => Some(PLAIN),
        [_, _, ..=4] => Some([false, true, true, true]),
        [_, .., _, _, ..=4] => Some([true; 4]),
        [_, _, _, ..] => Some([true, true, true, false]),
        [] => None,
    }
}

impl Picture {
    /// How an array of at least two axes is a picture: the axes of its pages, its height, width and channels,
    /// and whether the last of those is alpha.
    #[doc(hidden)]
    pub fn axes_of_array(shape: &[usize]) -> Option<(&[usize], [usize; 3], bool)> {
        let [_, true, _, has_channels] = axes_of(shape)? else { return None };
        let (rest, channels) = shape.split_at(shape.len() - usize::from(has_channels));
        let (leading, &[height, width]) = rest.split_last_chunk()?;
        let channels = channels.iter().product();
        let has_alpha = Metadata::default().channels(channels).alpha == super::Alpha::Straight;
        Some((leading, [height, width, channels], has_alpha))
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
        let mut metadata = Metadata::default();
        let (shape, source) = match Format::of(path) {
            Some(Format::Tiff) => {
                let mut pages = tiff::Pages::open(input, orients).at(path)?;
                metadata = pages.metadata().at(path)?;
                (pages.shape(), Source::Tiff(pages.into()))
            }
            Some(Format::Png | Format::Jpeg | Format::Pnm | Format::Bmp | Format::Webp) => {
                let samples;
                (samples, metadata) = decode::read(input, orients).at(path)?;
                whole(samples)
            }
            Some(Format::Mrc) => {
                let (sections, _) = crate::scan::tilt_series::open(input)?;
                let [count, height, width] = sections.shape();
                ([count, height, width, 1], Source::Mrc(sections))
            }
            Some(Format::Npy) => {
                let file = NpyFile::open(input)?;
                let refusal = || format!("its shape {:?} is no picture's", file.shape);
                axes = axes_of(&file.shape).ok_or_else(refusal).at(path)?;
                let in_page = axes[1..].iter().filter(|&&is_kept| is_kept).count();
                let (leading, page) = file.shape.split_at(file.shape.len() - in_page);
                let mut lens = page.iter().copied();
                let mut shape =
                    [leading.iter().fold(1, |count, &len| len.saturating_mul(count)), 1, 1, 1];
                (1..4)
                    .filter(|&axis| axes[axis])
                    .for_each(|axis| shape[axis] = lens.next().unwrap_or(1));
                metadata.page_axes = if leading.len() > 1 { leading.into() } else { Vec::new() };
                if file.fortran {
                    whole(each_type!(file.samples()?, |array| => {
                        array.into_shape_clone(&shape[..]).expect("it has as many samples")
                    }))
                } else {
                    (shape, Source::Npy(file))
                }
            }
            _ => {
                let problem = "a picture is read from .png, .jpg, .tif, .pgm, .ppm, .bmp, .webp, .mrc or .npy";
                return Err(Error::of_kind(ErrorKind::InvalidInput, path, problem));
            }
        };
        if shape.contains(&0) {
            return Err("it has no pixels").at(path);
        }
        Ok(Self { path: path.clone(), source, shape, axes, metadata, done: 0 })
    }

    /// Pages, height, width and channels.
    pub fn shape(&self) -> [usize; 4] {
        self.shape
    }

    #[cfg(not(target_family = "wasm"))]
    pub(crate) fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Its pages as `[outer, len, inner]`, where `len` is that of the first of these axes that it has, or
    /// else 1. A plain stack has slices, and an array's earlier axes are times.
    pub fn pages_along(&self, wanted: [PageAxis; 2]) -> [usize; 3] {
        let pages = self.shape[0];
        let axes = self.metadata.hyperstack(pages);
        let place = |wanted| axes.iter().position(|&(axis, len)| axis == wanted && len > 1);
        let Some(place) = wanted.into_iter().find_map(place) else { return [pages, 1, 1] };
        let inner = axes[place + 1..].iter().map(|(_, len)| len).product::<usize>();
        [pages / axes[place].1 / inner, axes[place].1, inner]
    }

    /// The separate stacks in it, of which only an OME-TIFF may have several.
    pub fn images(&self) -> usize {
        let count = self.metadata.ome.as_ref().map_or(1, |ome| ome.count);
        if count < self.shape[0] { count } else { 1 }
    }

    /// Up to `count` more pages.
    pub fn read(&mut self, count: usize) -> Result<Picture> {
        let pages = self.done..self.shape[0].min(self.done.saturating_add(count));
        self.done = pages.end;
        self.read_pages(pages)
    }

    /// Any of its pages. Once all have been read together, none may be left.
    pub fn read_pages(&mut self, pages: Range<usize>) -> Result<Picture> {
        let [total, height, width, channels] = self.shape;
        let samples = match &mut self.source {
            Source::Whole(all) if pages.len() == total => all.take(),
            Source::Whole(all) => all.as_ref().map(|all| {
                each_type!(all, |array| => array.slice_axis(Axis(0), Slice::from(pages)).to_owned())
            }),
            Source::Npy(file) => {
                let first = pages.start * height * width * channels;
                Some(file.samples_from(first, &[pages.len(), height, width, channels])?)
            }
            Source::Mrc(sections) => Some(each_type!(sections.samples(pages, 0..height)?, |array| => {
                array.insert_axis(Axis(3))
            })),
            Source::Tiff(file) => Some(file.read(pages).at(&self.path)?),
        };
        let samples = samples.ok_or("all its pages have been read").at(&self.path)?;
        Ok(Picture {
            depth: samples.sample_type(),
            samples,
            axes: self.axes,
            metadata: self.metadata.clone(),
        })
    }
}
