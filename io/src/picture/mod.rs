//! Pictures, with their pages, channels and depth.

mod alpha;
mod decode;
pub mod drawing;
pub(crate) mod encode;
mod file;
pub(crate) mod metadata;
pub(crate) mod ome;
#[cfg(not(target_family = "wasm"))]
pub mod panels;
pub mod sheets;
pub(crate) mod tiff;
#[cfg(not(target_family = "wasm"))]
mod writer;

use std::path::Path;

use ndarray::{Array3, Array4, ArrayD, Axis, CowArray, Ix4, Zip};

pub use file::PictureFile;
pub use metadata::PageAxis;
use metadata::{Alpha, Channels, Metadata};
#[cfg(not(target_family = "wasm"))]
pub use writer::PageWriter;

use crate::error::At;
use crate::input::Input;
use crate::samples::each_type;
use crate::{Result, SampleType, Samples};

/// One or more pages of grey, RGB or any other channels, of which the last may be alpha.
#[derive(Clone, Debug)]
pub struct Picture {
    /// `(pages, height, width, channels)`
    samples: Samples,
    /// What its values are rounded to when it is saved as a picture.
    depth: SampleType,
    /// Which of the four axes its `.npy` has even at length one.
    axes: [bool; 4],
    metadata: Metadata,
}

/// The axes of a grey picture.
const PLAIN: [bool; 4] = [false, true, true, false];

impl Picture {
    /// Reads PNG, JPEG, TIFF, PNM, BMP, WebP or `.npy`, turned upright by its EXIF orientation.
    ///
    /// Depths under 8 bits and palettes expand to 8 bits. The last of an array's three or more axes
    /// is its channels if it has at most four. Those before the height and the width are pages.
    #[cfg(not(target_family = "wasm"))]
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(&Input::new(path), true)
    }

    /// As [`open`](Self::open), but with the pixels as they are stored, which is how COLMAP sees
    /// them.
    #[cfg(not(target_family = "wasm"))]
    pub fn open_unturned(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(&Input::new(path), false)
    }

    fn read(input: &Input, orients: bool) -> Result<Self> {
        PictureFile::new(input, orients)?.read(usize::MAX)
    }

    /// A picture of unbounded values `(pages, height, width, channels)`.
    pub fn from_values(values: Array4<f32>) -> Self {
        Self {
            samples: Samples::F32(values.into_dyn()),
            depth: SampleType::F32,
            axes: PLAIN,
            metadata: Metadata::default(),
        }
    }

    /// A picture of 8 bits.
    #[doc(hidden)]
    pub fn from_bytes(page: Array4<u8>) -> Self {
        Self {
            samples: Samples::U8(page.into_dyn()),
            depth: SampleType::U8,
            axes: PLAIN,
            metadata: Metadata::default(),
        }
    }

    /// Other values in this picture's place, to be saved with its depth and its axes. As far as their
    /// shape is its own, they keep its pixel size and its colour profile too.
    pub fn with_values(&self, values: Array4<f32>) -> Self {
        let metadata = self.metadata.of_result(&self.samples.shape()[1..], &values.shape()[1..]);
        Self {
            samples: Samples::F32(values.into_dyn()),
            depth: self.depth,
            axes: self.axes,
            metadata,
        }
    }

    /// With the axes that another picture's pages are counted through.
    #[doc(hidden)]
    pub fn with_pages_of(mut self, other: &Self) -> Self {
        self.metadata.page_axes = other.metadata.page_axes.clone();
        self.metadata.ome = other.metadata.ome.as_ref().map(ome::Images::axes_only);
        self
    }

    fn channels(&self) -> Channels {
        self.metadata.channels(self.samples.shape()[3])
    }

    /// Whether its last channel is an alpha that the others have not been multiplied by. Of a file that
    /// can tell, that is what the file says, and of an array it is the last of two or four.
    pub fn has_alpha(&self) -> bool {
        self.channels().alpha == Alpha::Straight
    }

    /// Takes its last channel as data like the others.
    pub fn without_alpha(mut self) -> Self {
        self.metadata.channels = Some(Channels { alpha: Alpha::None, ..self.channels() });
        self
    }

    /// The axes that so many pages of its file have in an array.
    #[doc(hidden)]
    pub fn page_axes(&self, pages: usize) -> Vec<usize> {
        match &self.metadata.page_axes {
            axes if !axes.is_empty() && axes.iter().product::<usize>() == pages => axes.clone(),
            _ => Vec::from_iter(Some(pages).filter(|&pages| pages > 1)),
        }
    }

    /// Marks the values as signed or unbounded, so that saving does not round them to a depth.
    pub fn unbounded(self) -> Self {
        Self { depth: SampleType::F32, ..self }
    }

    /// The stored values, as `(pages, height, width, channels)`.
    pub fn samples(&self) -> &Samples {
        &self.samples
    }

    /// The shape as an array: without pages or channels where there is only one.
    pub fn shape(&self) -> Vec<usize> {
        self.array_shape(std::array::from_fn(|axis| self.samples.shape()[axis]))
    }

    fn array_shape(&self, lens: [usize; 4]) -> Vec<usize> {
        let mut shape = self.page_axes(lens[0]);
        let others = lens.into_iter().zip(self.axes).skip(usize::from(!shape.is_empty()));
        shape.extend(others.filter(|&(len, kept)| kept || len > 1).map(|(len, _)| len));
        shape
    }

    /// The values as floats, unscaled: `(pages, height, width, channels)`.
    pub fn values(&self) -> Array4<f32> {
        self.floats().into_owned()
    }

    /// As [`values`](Self::values), without a copy where they are floats already.
    pub fn into_values(self) -> Array4<f32> {
        self.samples.into_f32().into_dimensionality().expect("a picture has four axes")
    }

    fn floats(&self) -> CowArray<'_, f32, Ix4> {
        let floats = match &self.samples {
            Samples::F32(values) => CowArray::from(values.view()),
            other => each_type!(other, |array| array.mapv(f32::from)).into(),
        };
        floats.into_dimensionality().expect("a picture has four axes")
    }

    /// The luma of each page, with the weights of Rec. 601, or the mean of channels that are not RGB.
    /// A picture with alpha is [`flattened`](Self::flattened) first.
    pub fn grey(&self) -> Array3<f32> {
        fn luma<T: Copy + Into<f32>>(samples: &ArrayD<T>, kind: Channels) -> Array3<f32> {
            let samples =
                samples.view().into_dimensionality::<Ix4>().expect("a picture has four axes");
            let channel = |index| samples.index_axis(Axis(3), index);
            match samples.len_of(Axis(3)) - usize::from(kind.alpha != Alpha::None) {
                1 => channel(0).mapv(Into::into),
                count if !kind.is_rgb => samples.map_axis(Axis(3), |pixel| {
                    pixel.iter().take(count).map(|&sample| sample.into()).sum::<f32>()
                        / count as f32
                }),
                _ => Zip::from(channel(0)).and(channel(1)).and(channel(2)).map_collect(
                    |&red, &green, &blue| {
                        0.299 * red.into() + 0.587 * green.into() + 0.114 * blue.into()
                    },
                ),
            }
        }
        each_type!(&self.flattened().samples, |array| luma(array, self.channels()))
    }

    /// The bytes that [`save`](Self::save) would write to a picture of this name, but not `.npy`.
    pub fn encode(&self, name: impl AsRef<Path>) -> Result<Vec<u8>> {
        let mut file = std::io::Cursor::new(Vec::new());
        let values = self.floats();
        let encoder = encode::Encoder::new(
            &mut file,
            name.as_ref(),
            values.dim().into(),
            self.depth,
            self.metadata.clone(),
        );
        encoder.and_then(|mut encoder| encoder.write(values.view())).at(name.as_ref())?;
        Ok(file.into_inner())
    }

    /// Writes `.npy` as f32, or a picture at its depth, rounded and clamped.
    ///
    /// Unbounded values stay f32 in TIFF, and are scaled for viewing in the other formats, which
    /// show the middle page of several.
    #[cfg(not(target_family = "wasm"))]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut writer = PageWriter::for_picture(path.as_ref(), self, self.samples.shape()[0])?;
        writer.write_picture(self)?;
        writer.finish()
    }
}

/// Reads a picture or a `.npy` file of a browser, in a worker. `orients` applies its EXIF orientation.
#[cfg(target_family = "wasm")]
pub fn picture_of_file(file: &web_sys::File, orients: bool) -> Result<Picture> {
    Picture::read(&Input::of_file(file), orients)
}

/// Applies an EXIF orientation, from 1 to 8, to `(height, width, channels)`.
fn upright(page: Samples, orientation: u16) -> Samples {
    each_type!(page, |array| => {
        let mut array = array;
        if (5..=8).contains(&orientation) {
            array.swap_axes(0, 1);
        }
        for (axis, flipped_by) in [[3, 4, 7, 8], [2, 3, 6, 7]].into_iter().enumerate() {
            if flipped_by.contains(&orientation) {
                array.invert_axis(Axis(axis));
            }
        }
        array
    })
}
