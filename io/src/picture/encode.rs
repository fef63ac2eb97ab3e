//! Writes pictures at a depth.

use std::io::{Seek, Write};
use std::path::Path;

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{ExtendedColorType as Colour, ImageEncoder};
use ndarray::{ArrayView3, ArrayView4, Axis, s};
use tiff::encoder::{TiffEncoder, TiffKind, TiffValue, colortype};
use tiff::tags::ExtraSamples;

use crate::error::Problem;
use crate::format::Format;
use crate::{SampleType, scale_for_viewing};

const JPEG_QUALITY: u8 = 95;

pub(crate) trait Output: Write + Seek {}

impl<T: Write + Seek> Output for T {}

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

/// Writes `(pages, height, width, channels)` in the format of `path`.
pub(crate) fn write(
    file: &mut dyn Output,
    path: &Path,
    values: ArrayView4<f32>,
    depth: SampleType,
) -> Result<(), Problem> {
    let (pages, _, _, channels) = values.dim();
    if values.is_empty() || channels > 4 {
        return Err(format!("a picture cannot have the shape {:?}", values.shape()).into());
    }
    let format = match Format::of(path) {
        Some(Format::Tiff) if needs_big_tiff((values.len() * depth.bytes()) as u64, pages) => {
            return write_tiff(TiffEncoder::new_big(file)?, values, depth);
        }
        Some(Format::Tiff) => return write_tiff(TiffEncoder::new(file)?, values, depth),
        Some(format @ (Format::Png | Format::Jpeg | Format::Pnm)) => format,
        _ => return Err("a picture is written as .png, .jpg, .tif, .pgm, .ppm or .npy".into()),
    };
    let page = values.index_axis(Axis(0), pages / 2);
    if depth == SampleType::F32 {
        // An unbounded alpha has no meaning, and would hide the picture.
        let shown = scale_for_viewing(page.slice(s![.., .., ..if channels < 3 { 1 } else { 3 }]));
        return write_page(file, path, format, shown.mapv(f32::from).view(), false);
    }
    write_page(file, path, format, page, depth == SampleType::U16)
}

fn write_page(
    file: &mut dyn Output,
    path: &Path,
    format: Format,
    page: ArrayView3<f32>,
    deep: bool,
) -> Result<(), Problem> {
    let (height, width, channels) = page.dim();
    if format != Format::Png && channels.is_multiple_of(2) {
        return Err("this format has no alpha; use .png or .tif".into());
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
        (_, true) => return Err("JPEG cannot keep 16 bits; use .png or .tif".into()),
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
    file: &mut dyn Output,
    path: &Path,
    page: ArrayView3<f32>,
    deep: bool,
) -> Result<(), Problem> {
    let (height, width, channels) = page.dim();
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    if extension == "pbm" || (extension == "pgm" && channels == 3) {
        return Err("this format cannot hold the picture's colours or greys; use .ppm".into());
    }
    let channels = if extension == "ppm" { 3 } else { channels };
    let page = page.broadcast((height, width, channels)).expect("grey broadcasts to RGB");
    let (magic, white) = (if channels == 1 { 5 } else { 6 }, if deep { 65_535 } else { 255 });
    write!(file, "P{magic}\n{width} {height}\n{white}\n")?;
    let samples = if deep {
        words(page).into_iter().flat_map(u16::to_be_bytes).collect()
    } else {
        bytes(page)
    };
    Ok(file.write_all(&samples)?)
}

fn write_tiff<K: TiffKind>(
    mut tiff: TiffEncoder<&mut dyn Output, K>,
    values: ArrayView4<f32>,
    depth: SampleType,
) -> Result<(), Problem> {
    fn page<C: colortype::ColorType, K: TiffKind>(
        tiff: &mut TiffEncoder<&mut dyn Output, K>,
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
        let (tiff, shape) = (&mut tiff, values.dim());
        match (depth, shape.2 < 3) {
            (SampleType::U8, true) => page::<colortype::Gray8, K>(tiff, shape, &bytes(values)),
            (SampleType::U8, false) => page::<colortype::RGB8, K>(tiff, shape, &bytes(values)),
            (SampleType::U16, true) => page::<colortype::Gray16, K>(tiff, shape, &words(values)),
            (SampleType::U16, false) => page::<colortype::RGB16, K>(tiff, shape, &words(values)),
            (SampleType::F32, true) => {
                page::<colortype::Gray32Float, K>(tiff, shape, &floats(values))
            }
            (SampleType::F32, false) => {
                page::<colortype::RGB32Float, K>(tiff, shape, &floats(values))
            }
        }
    })
}
