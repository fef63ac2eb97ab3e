//! Writes pictures at a depth.

use std::io::{BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{ExtendedColorType as Colour, ImageEncoder};
use ndarray::{ArrayView3, ArrayView4, s};
use tiff::encoder::{TiffEncoder, TiffKind, TiffKindBig, TiffValue, colortype};
use tiff::tags::ExtraSamples;

use crate::error::{Problem, unsuitable};
use crate::format::Format;
use crate::{SampleType, scale_for_viewing};

const JPEG_QUALITY: u8 = 95;

/// Plain TIFF has offsets of 32 bits, and each page has a directory too.
pub(crate) fn needs_big_tiff(bytes: u64, pages: usize) -> bool {
    bytes.saturating_add(512 * pages as u64) > 4_000_000_000
}

fn bytes(page: ArrayView3<f32>) -> Vec<u8> {
    page.iter().map(|value| value.round() as u8).collect()
}

fn words(page: ArrayView3<f32>) -> Vec<u16> {
    page.iter().map(|value| value.round() as u16).collect()
}

enum Target<W: Write + Seek> {
    Tiff(TiffEncoder<W>),
    BigTiff(TiffEncoder<W, TiffKindBig>),
    /// A format that shows one page, and the pages before that one.
    Single {
        file: W,
        format: Format,
        before: Option<usize>,
    },
}

/// Writes the pages of a picture in order.
pub(crate) struct Encoder<W: Write + Seek> {
    target: Target<W>,
    path: PathBuf,
    depth: SampleType,
}

impl<W: Write + Seek> Encoder<W> {
    /// Begins `(pages, height, width, channels)` in the format of `path`.
    pub fn new(
        file: W,
        path: &Path,
        shape: [usize; 4],
        depth: SampleType,
    ) -> Result<Self, Problem> {
        let [pages, .., channels] = shape;
        if shape.contains(&0) || channels > 4 {
            return Err(unsuitable(format!("a picture cannot have the shape {shape:?}")));
        }
        let bytes =
            shape.iter().fold(depth.bytes() as u64, |bytes, &len| bytes.saturating_mul(len as u64));
        let target = match Format::of(path) {
            Some(Format::Tiff) if needs_big_tiff(bytes, pages) => {
                Target::BigTiff(TiffEncoder::new_big(file)?)
            }
            Some(Format::Tiff) => Target::Tiff(TiffEncoder::new(file)?),
            Some(format @ (Format::Png | Format::Jpeg | Format::Pnm)) => {
                Target::Single { file, format, before: Some(pages / 2) }
            }
            _ => {
                return Err(unsuitable(
                    "a picture is written as .png, .jpg, .tif, .pgm, .ppm or .npy",
                ));
            }
        };
        Ok(Self { target, path: path.into(), depth })
    }

    /// Adds some pages.
    pub fn write(&mut self, pages: ArrayView4<f32>) -> Result<(), Problem> {
        let (file, format, before) = match &mut self.target {
            Target::Tiff(tiff) => return write_tiff(tiff, pages, self.depth),
            Target::BigTiff(tiff) => return write_tiff(tiff, pages, self.depth),
            Target::Single { file, format, before } => (file, *format, before),
        };
        let shown = before.and_then(|index| pages.outer_iter().nth(index));
        *before = before.and_then(|index| index.checked_sub(pages.dim().0));
        let Some(page) = shown else { return Ok(()) };
        let mut file = BufWriter::new(file);
        if self.depth == SampleType::F32 {
            // An unbounded alpha has no meaning, and would hide the picture.
            let colours = if page.dim().2 < 3 { 1 } else { 3 };
            let scaled = scale_for_viewing(page.slice(s![.., .., ..colours])).mapv(f32::from);
            write_page(&mut file, &self.path, format, scaled.view(), false)?;
        } else {
            write_page(&mut file, &self.path, format, page, self.depth == SampleType::U16)?;
        }
        Ok(file.flush()?)
    }
}

fn write_page(
    file: &mut dyn Write,
    path: &Path,
    format: Format,
    page: ArrayView3<f32>,
    deep: bool,
) -> Result<(), Problem> {
    let (height, width, channels) = page.dim();
    if format != Format::Png && channels.is_multiple_of(2) {
        return Err(unsuitable("this format has no alpha; use .png or .tif"));
    }
    if format == Format::Pnm {
        return write_pnm(file, path, page, deep);
    }
    let (width, height) = (width.try_into()?, height.try_into()?);
    let shallow = [Colour::L8, Colour::La8, Colour::Rgb8, Colour::Rgba8][channels - 1];
    match (format, deep) {
        (Format::Png, true) => {
            let colour = [Colour::L16, Colour::La16, Colour::Rgb16, Colour::Rgba16][channels - 1];
            PngEncoder::new(file).write_image(
                bytemuck::cast_slice(&words(page)),
                width,
                height,
                colour,
            )?;
        }
        (Format::Png, false) => {
            PngEncoder::new(file).write_image(&bytes(page), width, height, shallow)?
        }
        (_, true) => return Err(unsuitable("JPEG cannot keep 16 bits; use .png or .tif")),
        (_, false) => {
            JpegEncoder::new_with_quality(file, JPEG_QUALITY).write_image(
                &bytes(page),
                width,
                height,
                shallow,
            )?;
        }
    }
    Ok(())
}

fn write_pnm(
    file: &mut dyn Write,
    path: &Path,
    page: ArrayView3<f32>,
    deep: bool,
) -> Result<(), Problem> {
    let (height, width, channels) = page.dim();
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    if extension == "pbm" || (extension == "pgm" && channels == 3) {
        return Err(unsuitable("this format cannot hold the picture's colours or greys; use .ppm"));
    }
    let channels = if extension == "ppm" { 3 } else { channels };
    let page = page.broadcast((height, width, channels)).expect("grey broadcasts to RGB");
    let magic = if channels == 1 { 5 } else { 6 };
    let white = if deep { 65_535 } else { 255 };
    write!(file, "P{magic}\n{width} {height}\n{white}\n")?;
    let samples = if deep {
        words(page).into_iter().flat_map(u16::to_be_bytes).collect()
    } else {
        bytes(page)
    };
    Ok(file.write_all(&samples)?)
}

fn write_tiff<K: TiffKind>(
    tiff: &mut TiffEncoder<impl Write + Seek, K>,
    values: ArrayView4<f32>,
    depth: SampleType,
) -> Result<(), Problem> {
    fn page<C: colortype::ColorType>(
        tiff: &mut TiffEncoder<impl Write + Seek, impl TiffKind>,
        (height, width, channels): (usize, usize, usize),
        samples: &[C::Inner],
    ) -> Result<(), Problem>
    where
        [C::Inner]: TiffValue,
    {
        let mut image = tiff.new_image::<C>(width.try_into()?, height.try_into()?)?;
        if channels.is_multiple_of(2) {
            image.extra_samples(&[ExtraSamples::UnassociatedAlpha])?;
        }
        Ok(image.write_data(samples)?)
    }
    let floats = |values: ArrayView3<f32>| values.iter().copied().collect::<Vec<_>>();
    values.outer_iter().try_for_each(|values| {
        let shape = values.dim();
        match (depth, shape.2 < 3) {
            (SampleType::U8, true) => page::<colortype::Gray8>(tiff, shape, &bytes(values)),
            (SampleType::U8, false) => page::<colortype::RGB8>(tiff, shape, &bytes(values)),
            (SampleType::U16, true) => page::<colortype::Gray16>(tiff, shape, &words(values)),
            (SampleType::U16, false) => page::<colortype::RGB16>(tiff, shape, &words(values)),
            (SampleType::F32, true) => page::<colortype::Gray32Float>(tiff, shape, &floats(values)),
            (SampleType::F32, false) => page::<colortype::RGB32Float>(tiff, shape, &floats(values)),
        }
    })
}
