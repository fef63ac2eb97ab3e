//! Reads PNG, JPEG, PNM, BMP and WebP.

use std::io::{Cursor, Read};

use image::codecs::pnm::PnmDecoder;
use image::{ImageDecoder, ImageFormat, ImageReader};
use ndarray::Axis;

use super::metadata::{Metadata, Resolution, Unit};
use crate::error::Problem;
use crate::input::Input;
use crate::samples::{each_type, zeroed};
use crate::{SampleType, Samples};

/// The picture as `(1, height, width, channels)`. Its first bytes decide among the formats.
pub(super) fn read(input: &Input, orients: bool) -> Result<(Samples, Metadata), Problem> {
    let mut bytes = zeroed(&[usize::try_from(input.len()?)?])?;
    input.open()?.read_exact(&mut bytes)?;
    let format = image::guess_format(&bytes)
        .map_err(|_| "it is not a PNG, JPEG, PNM, BMP or WebP picture")?;
    if format == ImageFormat::Jpeg && !jpeg_is_whole(&bytes) {
        return Err("it is cut short".into());
    }
    let mut reader = ImageReader::with_format(Cursor::new(&bytes), format);
    // `Samples::zeros` bounds the picture.
    reader.no_limits();
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    let colour = decoder.color_type();
    let kind = if colour.bytes_per_pixel() > colour.channel_count() {
        SampleType::U16
    } else {
        SampleType::U8
    };
    let orientation = if orients { decoder.orientation()?.to_exif() } else { 1 };
    let metadata = Metadata {
        resolution: resolution(&bytes, format).map(|stored| stored.turned(orientation.into())),
        // A broken profile spoils no sample.
        profile: decoder.icc_profile().ok().flatten().map(Into::into),
        ..Metadata::default()
    };
    let mut page =
        Samples::zeros(kind, &[height as usize, width as usize, colour.channel_count().into()])?;
    decoder.read_image(page.as_mut().bytes())?;
    if format == ImageFormat::Pnm {
        restore(&mut page, PnmDecoder::new(Cursor::new(&bytes))?.header().maximal_sample());
    }
    let page = super::upright(page, orientation.into());
    Ok((each_type!(page, |array| => array.insert_axis(Axis(0))), metadata))
}

/// The `image` crate does not tell it.
fn resolution(bytes: &[u8], format: ImageFormat) -> Option<Resolution> {
    let per_metre = |density: [u32; 2]| {
        Resolution::new(density.map(|each| f64::from(each) / 100.0), Unit::Centimetre)
    };
    match format {
        ImageFormat::Png => {
            let stored =
                png::Decoder::new(Cursor::new(bytes)).read_info().ok()?.info().pixel_dims?;
            per_metre([stored.xppu, stored.yppu]).filter(|_| stored.unit == png::Unit::Meter)
        }
        // JFIF's segment is the first: its name, its version, the unit and both densities.
        ImageFormat::Jpeg => match *bytes.get(6..18)? {
            [b'J', b'F', b'I', b'F', 0, _, _, unit @ (1 | 2), a, b, c, d] => Resolution::new(
                [[a, b], [c, d]].map(|word| u16::from_be_bytes(word).into()),
                if unit == 1 { Unit::Inch } else { Unit::Centimetre },
            ),
            _ => None,
        },
        // Every header of 40 bytes or more has them in one place.
        ImageFormat::Bmp => {
            let word = |at: usize| bytes.get(at..)?.first_chunk().copied().map(u32::from_le_bytes);
            per_metre([word(38)?, word(42)?]).filter(|_| word(14) >= Some(40))
        }
        _ => None,
    }
}

/// The decoder stretches a PNM's values from its `white` to the type's range. Stretching loses
/// nothing, so this gives the stored values back. Depths of up to 7 bits stay expanded.
fn restore(page: &mut Samples, white: u32) {
    let stored = |value: f64, top: f64| (value * f64::from(white) / top).round();
    match page {
        Samples::U8(values) if (128..255).contains(&white) => {
            values.mapv_inplace(|value| stored(value.into(), 255.0) as u8)
        }
        Samples::U16(values) if white < 65_535 => {
            values.mapv_inplace(|value| stored(value.into(), 65_535.0) as u16)
        }
        _ => {}
    }
}

/// Whether an end marker follows the first scan. The decoder would fill what is missing with grey.
fn jpeg_is_whole(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    let mut rest = &bytes[2..];
    loop {
        rest = match *rest {
            [0xff, START_OF_SCAN, ..] => {
                return rest.windows(2).any(|marker| marker == [0xff, 0xd9]);
            }
            // Whole segments are skipped, since a thumbnail has markers of its own.
            [0xff, 0xc0..=0xfe, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default()
            }
            [_, ..] => &rest[1..],
            [] => return false,
        };
    }
}
