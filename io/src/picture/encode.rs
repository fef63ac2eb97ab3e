//! Writes pictures at a depth.

use std::io::{BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use image::codecs::jpeg::{JpegEncoder, PixelDensity, PixelDensityUnit};
use image::{ExtendedColorType as Colour, ImageEncoder};
use ndarray::{ArrayView3, ArrayView4, Axis, CowArray, s};
use tiff::encoder::{Rational, TiffEncoder, TiffKind, TiffKindBig, TiffValue, colortype};
use tiff::tags::{ExtraSamples, ResolutionUnit, Tag, Type};

use super::metadata::{Alpha, INCH, Metadata, Resolution, Unit};
use crate::error::{Problem, unsuitable};
use crate::format::Format;
use crate::volume::SOFTWARE;
use crate::{SampleType, scale_for_viewing};

const JPEG_QUALITY: u8 = 95;

/// Plain TIFF has offsets of 32 bits, and each page has a directory too.
pub(crate) fn needs_big_tiff(bytes: u64, pages: usize) -> bool {
    bytes.saturating_add(512 * pages as u64) > 4_000_000_000
}

/// The finest decimal one that TIFF can hold, if there is one.
pub(crate) fn fraction(value: f64) -> Option<Rational> {
    let over = |d: u32| {
        let n = (value * f64::from(d)).round();
        // Some readers take both for signed.
        (1.0..f64::from(i32::MAX)).contains(&n).then_some(Rational { n: n as u32, d })
    };
    (0..=9).rev().find_map(|power| over(10u32.pow(power)))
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
    pub metadata: Metadata,
}

impl<W: Write + Seek> Encoder<W> {
    /// Begins `(pages, height, width, channels)` in the format of `path`.
    pub fn new(
        file: W,
        path: &Path,
        shape: [usize; 4],
        depth: SampleType,
        mut metadata: Metadata,
    ) -> Result<Self, Problem> {
        let [pages, height, width, channels] = shape;
        if shape.contains(&0) || channels > u16::MAX.into() {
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
        metadata.description.take_if(|(_, described)| *described != pages);
        if let Some(ome) =
            metadata.ome.as_ref().filter(|ome| ome.lens().iter().product::<usize>() == pages)
        {
            metadata.description = Some((ome.to_xml([height, width, channels], depth)?, pages));
        } else if metadata.page_axes.iter().product::<usize>() == pages
            && !metadata.page_axes.is_empty()
        {
            let lens = [&metadata.page_axes, &shape[1..3 + usize::from(channels > 1)]].concat();
            metadata.description = Some((serde_json::json!({ "shape": lens }).to_string(), pages));
        }
        Ok(Self { target, path: path.into(), depth, metadata })
    }

    /// Adds some pages.
    pub fn write(&mut self, pages: ArrayView4<f32>) -> Result<(), Problem> {
        let (file, format, before) = match &mut self.target {
            Target::Tiff(tiff) => return write_tiff(tiff, pages, self.depth, &mut self.metadata),
            Target::BigTiff(tiff) => {
                return write_tiff(tiff, pages, self.depth, &mut self.metadata);
            }
            Target::Single { file, format, before } => (file, *format, before),
        };
        let shown = before.and_then(|index| pages.outer_iter().nth(index));
        *before = before.and_then(|index| index.checked_sub(pages.dim().0));
        let Some(page) = shown else { return Ok(()) };
        let count = page.dim().2;
        let alpha = self.metadata.channels(count).alpha;
        let colours = count - usize::from(alpha != Alpha::None);
        if !matches!(colours, 1 | 3) {
            return Err(unsuitable(format!(
                "this format cannot hold {colours} channels; use .tif or .npy"
            )));
        }
        let deep = self.depth == SampleType::U16;
        let mut page = CowArray::from(page);
        if self.depth == SampleType::F32 {
            // An unbounded alpha has no meaning, and would hide the picture.
            page = scale_for_viewing(page.slice(s![.., .., ..colours])).mapv(f32::from).into();
        } else if alpha == Alpha::Premultiplied {
            for mut pixel in page.lanes_mut(Axis(2)) {
                let gain = if deep { 65_535.0 } else { 255.0 } / pixel[colours].max(1e-3);
                pixel.slice_mut(s![..colours]).mapv_inplace(|colour| colour * gain);
            }
        }
        let mut file = BufWriter::new(file);
        match format {
            Format::Png => write_png(&mut file, page.view(), deep, &self.metadata),
            _ if page.dim().2 > colours => {
                Err(unsuitable("this format has no alpha; use .png or .tif"))
            }
            Format::Pnm => write_pnm(&mut file, &self.path, page.view(), deep),
            _ if deep => Err(unsuitable("JPEG cannot keep 16 bits; use .png or .tif")),
            _ => write_jpeg(&mut file, page.view(), &self.metadata),
        }?;
        Ok(file.flush()?)
    }
}

fn write_png(
    file: &mut dyn Write,
    page: ArrayView3<f32>,
    deep: bool,
    metadata: &Metadata,
) -> Result<(), Problem> {
    use png::ColorType::{Grayscale, GrayscaleAlpha, Rgb, Rgba};
    let (height, width, channels) = page.dim();
    let mut info = png::Info::with_size(width.try_into()?, height.try_into()?);
    info.color_type = [Grayscale, GrayscaleAlpha, Rgb, Rgba][channels - 1];
    info.bit_depth = if deep { png::BitDepth::Sixteen } else { png::BitDepth::Eight };
    info.icc_profile = metadata.profile_for(channels > 2).map(Into::into);
    let density =
        metadata.per_metre().filter(|density| density.iter().all(|each| (1.0..2e9).contains(each)));
    info.pixel_dims = density.map(|density| {
        let [xppu, yppu] = density.map(|each| each.round() as u32);
        png::PixelDimensions { xppu, yppu, unit: png::Unit::Meter }
    });
    let mut encoder = png::Encoder::with_info(file, info)?;
    encoder.set_compression(png::Compression::Fast);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&big_endian(page, deep))?;
    Ok(writer.finish()?)
}

fn write_jpeg(
    file: &mut dyn Write,
    page: ArrayView3<f32>,
    metadata: &Metadata,
) -> Result<(), Problem> {
    let (height, width, channels) = page.dim();
    let mut encoder = JpegEncoder::new_with_quality(file, JPEG_QUALITY);
    let per_inch = metadata.per_metre().map(|density| density.map(|each| (each * INCH).round()));
    if let Some([across, down]) =
        per_inch.filter(|density| density.iter().all(|each| (1.0..65_536.0).contains(each)))
    {
        encoder.set_pixel_density(PixelDensity {
            density: (across as u16, down as u16),
            unit: PixelDensityUnit::Inches,
        });
    }
    if let Some(profile) = metadata.profile_for(channels == 3) {
        encoder.set_icc_profile(profile.into())?;
    }
    let colour = if channels == 3 { Colour::Rgb8 } else { Colour::L8 };
    Ok(encoder.write_image(&bytes(page), width.try_into()?, height.try_into()?, colour)?)
}

fn big_endian(page: ArrayView3<f32>, deep: bool) -> Vec<u8> {
    if deep { words(page).into_iter().flat_map(u16::to_be_bytes).collect() } else { bytes(page) }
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
    Ok(file.write_all(&big_endian(page, deep))?)
}

/// Only the first page gets the description.
fn write_tiff<K: TiffKind>(
    tiff: &mut TiffEncoder<impl Write + Seek, K>,
    values: ArrayView4<f32>,
    depth: SampleType,
    metadata: &mut Metadata,
) -> Result<(), Problem> {
    let floats = |values: ArrayView3<f32>| values.iter().copied().collect::<Vec<_>>();
    values.outer_iter().try_for_each(|values| {
        let page = Page { shape: values.dim(), metadata };
        match (depth, page.metadata.channels(page.shape.2).is_rgb) {
            (SampleType::U8, false) => page.write::<colortype::Gray8>(tiff, &bytes(values)),
            (SampleType::U8, true) => page.write::<colortype::RGB8>(tiff, &bytes(values)),
            (SampleType::U16, false) => page.write::<colortype::Gray16>(tiff, &words(values)),
            (SampleType::U16, true) => page.write::<colortype::RGB16>(tiff, &words(values)),
            (SampleType::F32, false) => page.write::<colortype::Gray32Float>(tiff, &floats(values)),
            (SampleType::F32, true) => page.write::<colortype::RGB32Float>(tiff, &floats(values)),
        }
    })
}

struct Page<'a> {
    shape: (usize, usize, usize),
    metadata: &'a mut Metadata,
}

impl Page<'_> {
    fn write<C: colortype::ColorType>(
        self,
        tiff: &mut TiffEncoder<impl Write + Seek, impl TiffKind>,
        samples: &[C::Inner],
    ) -> Result<(), Problem>
    where
        [C::Inner]: TiffValue,
    {
        let Self { shape: (height, width, count), metadata } = self;
        let channels = metadata.channels(count);
        let mut image = tiff.new_image::<C>(width.try_into()?, height.try_into()?)?;
        let mut extra = vec![ExtraSamples::Unspecified; count - C::BITS_PER_SAMPLE.len()];
        if let Some(last) = extra.last_mut() {
            *last = match channels.alpha {
                Alpha::None => ExtraSamples::Unspecified,
                Alpha::Straight => ExtraSamples::UnassociatedAlpha,
                Alpha::Premultiplied => ExtraSamples::AssociatedAlpha,
            };
            image.extra_samples(&extra)?;
        }
        if let Some(Resolution([across, down], unit)) = metadata.resolution
            && let Some((across, down)) = fraction(across).zip(fraction(down))
        {
            image.x_resolution(across);
            image.y_resolution(down);
            image.resolution_unit(match unit {
                Unit::Inch => ResolutionUnit::Inch,
                Unit::Centimetre => ResolutionUnit::Centimeter,
                Unit::Other => ResolutionUnit::None,
            });
        }
        let tags = image.encoder();
        tags.write_tag(Tag::Software, SOFTWARE)?;
        if let Some((description, _)) = metadata.description.take() {
            tags.write_tag(Tag::ImageDescription, &description[..])?;
        }
        if let Some(profile) = metadata.profile_for(channels.is_rgb) {
            let mut directory = tiff::Directory::empty();
            directory
                .extend([(Tag::IccProfile, tags.write_entry_bytes(Type::UNDEFINED, profile)?)]);
            tags.extend_from(&directory);
        }
        Ok(image.write_data(samples)?)
    }
}
