//! How one page is stored, and its samples.

use tiff::ColorType;
use tiff::tags::{SampleFormat, Tag};

use super::{Reader, relabelled};
use crate::error::Problem;
use crate::picture::metadata::{Alpha, Channels};
use crate::samples::{checked_count, each_type, zeroed};
use crate::{SampleType, Samples, SamplesMut};

/// A tile may be wider than its page, but the decoder allocates for a row of one unasked.
const MAX_TILE_WIDTH: u32 = 1 << 16;
/// Values of the tag `PhotometricInterpretation`.
const RGB: u16 = 2;
const PALETTE: u16 = 3;
const ZSTANDARD: u16 = 50_000;

/// How a page is stored.
#[derive(Clone, Copy, PartialEq)]
pub struct Layout {
    /// Height, width and channels, before the page is turned upright.
    shape: [usize; 3],
    format: SampleFormat,
    bits: u8,
    pub is_planar: bool,
    /// What the decoder gives.
    pub bytes: usize,
    pub orientation: u16,
    pub channels: Channels,
    /// Its one channel stands for three.
    pub has_palette: bool,
}

impl Layout {
    /// Goes to the directory of this number.
    pub fn of(reader: &mut Reader, number: usize, orients: bool) -> Result<Self, Problem> {
        reader.seek_to_image(number)?;
        if cfg!(target_family = "wasm")
            && reader.find_tag_unsigned(Tag::Compression)? == Some(ZSTANDARD)
        {
            return Err(
                "a browser does not read TIFF with Zstandard; save it with Deflate or LZW".into()
            );
        }
        let stored = reader.find_tag_unsigned(Tag::PhotometricInterpretation)?;
        let samples = reader.find_tag_unsigned(Tag::SamplesPerPixel)?.unwrap_or(1u16);
        // A table that ImageJ shows its counts through does not make them colours.
        let is_imagej = reader
            .get_tag_ascii_string(Tag::ImageDescription)
            .is_ok_and(|text| text.starts_with("ImageJ="));
        let has_palette = stored == Some(PALETTE) && !is_imagej;
        let alpha = match reader.find_tag_unsigned_vec::<u16>(Tag::ExtraSamples)?.as_deref() {
            Some([.., 1]) if samples > 1 => Alpha::Premultiplied,
            Some([.., 2]) if samples > 1 => Alpha::Straight,
            _ => Alpha::None,
        };
        let is_rgb = has_palette
            || stored == Some(RGB) && samples.saturating_sub(u16::from(alpha != Alpha::None)) >= 3;
        if stored == Some(PALETTE) || stored == Some(RGB) && samples > 3 {
            relabelled::take_as_grey(reader, number)?;
        }

        let (width, height) = reader.dimensions()?;
        let (channels, bits) = match reader.colortype()? {
            ColorType::Gray(bits) => (1, bits),
            ColorType::Multiband { bit_depth, num_samples } => (num_samples.into(), bit_depth),
            ColorType::RGB(bits) => (3, bits),
            other => {
                return Err(format!("its colours are {other:?}; save it as grey or RGB").into());
            }
        };
        if has_palette && (channels > 1 || bits > 8) {
            return Err("its palette has over 8 bits or alpha; save it as RGB".into());
        }
        if !(bits.is_power_of_two() && bits <= 64 && (bits >= 8 || channels == 1)) {
            return Err(format!("its samples have {bits} bits; save it with 8, 16 or 32").into());
        }
        let shape = [height as usize, width as usize, channels];
        checked_count(&shape)?;
        if reader.chunk_dimensions().0 > width.saturating_mul(2).max(MAX_TILE_WIDTH) {
            return Err("its tiles are far wider than its pages".into());
        }
        let buffer = reader.image_buffer_layout()?;
        let format = match (buffer.sample_format, bits) {
            (format @ SampleFormat::Uint, _)
            | (format @ SampleFormat::Int, 8..)
            | (format @ SampleFormat::IEEEFP, 16..) => format,
            (other, _) => return Err(format!("its samples are {other:?} of {bits} bits").into()),
        };
        let bytes = shape[0].saturating_mul(
            (shape[1] as u64 * channels as u64 * u64::from(bits)).div_ceil(8) as usize,
        );
        if buffer.complete_len != bytes || has_palette && format != SampleFormat::Uint {
            return Err("its samples do not suit its kind of colours".into());
        }
        let orientation =
            reader.find_tag_unsigned(Tag::Orientation)?.filter(|_| orients).unwrap_or(1);
        Ok(Self {
            shape,
            format,
            bits,
            is_planar: buffer.planes > 1,
            bytes,
            orientation,
            channels: Channels { is_rgb, alpha },
            has_palette,
        })
    }

    fn sample_type(&self) -> SampleType {
        match (self.format, self.bits) {
            (SampleFormat::Uint, ..=8) => SampleType::U8,
            (SampleFormat::Uint, 16) => SampleType::U16,
            _ => SampleType::F32,
        }
    }

    /// Whether the decoder's bytes are samples as they are.
    pub fn is_sample(&self) -> bool {
        matches!(
            (self.format, self.bits),
            (SampleFormat::Uint, 8 | 16) | (SampleFormat::IEEEFP, 32)
        )
    }

    /// The shape of the upright page, and its type.
    pub fn kind(&self) -> ([usize; 3], SampleType) {
        let [height, width, channels] = self.shape;
        let channels = if self.has_palette { 3 } else { channels };
        let is_turned = (5..=8).contains(&self.orientation);
        (
            if is_turned { [width, height, channels] } else { [height, width, channels] },
            self.sample_type(),
        )
    }

    /// The value of one decoded sample of 8 bits or more.
    fn value(&self, bytes: &[u8]) -> f32 {
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        let bits = u64::from_le_bytes(word);
        let unused = 64 - self.bits;
        match (self.format, self.bits) {
            (SampleFormat::IEEEFP, 16) => half::f16::from_bits(bits as u16).into(),
            (SampleFormat::IEEEFP, _) => f64::from_bits(bits) as f32,
            (SampleFormat::Int, _) => ((bits << unused) as i64 >> unused) as f32,
            _ => bits as f32,
        }
    }
}

/// The page of a directory, as `(height, width, channels)`. Its memory is asked for here, since the
/// decoder would abort where there is none.
pub(crate) fn decode_page(
    reader: &mut Reader,
    number: usize,
    orients: bool,
) -> Result<Samples, Problem> {
    let layout = Layout::of(reader, number, orients)?;
    let [height, width, channels] = layout.shape;
    let shape = if layout.is_planar { [channels, height, width] } else { layout.shape };
    let mut page = Samples::zeros(layout.sample_type(), &shape)?;
    if layout.is_sample() {
        reader.read_image_bytes(page.as_mut().bytes())?;
    } else {
        let mut words = zeroed::<u64>(&[layout.bytes.div_ceil(8)])?;
        let stored = &mut bytemuck::cast_slice_mut(&mut words)[..layout.bytes];
        reader.read_image_bytes(stored)?;
        match page.as_mut() {
            SamplesMut::F32(values) => {
                let samples = stored.chunks_exact(usize::from(layout.bits / 8));
                values
                    .iter_mut()
                    .zip(samples)
                    .for_each(|(value, bytes)| *value = layout.value(bytes));
            }
            mut bytes => unpack(stored, width, layout.bits, bytes.bytes()),
        }
    }
    if layout.is_planar {
        page = each_type!(page, |array| => array.permuted_axes(&[1, 2, 0][..]));
    }
    if layout.has_palette {
        page = colours_of(page, &reader.get_tag_u16_vec(Tag::ColorMap)?, layout.bits)?;
    }
    Ok(crate::picture::upright(page, layout.orientation))
}

/// The palette has all reds, all greens and all blues. The indices have been expanded to a byte's range.
fn colours_of(mut indices: Samples, palette: &[u16], bits: u8) -> Result<Samples, Problem> {
    let count = 1usize << bits;
    if palette.len() != 3 * count {
        return Err(format!("its palette has {} values, not {}", palette.len(), 3 * count).into());
    }
    // Some programs write bytes where the format has 16 bits.
    let shift = if palette.iter().all(|&value| value < 256) { 0 } else { 8 };
    let mut colours = Samples::zeros(SampleType::U8, &[indices.shape()[0], indices.shape()[1], 3])?;
    for (pixel, index) in colours.as_mut().bytes().chunks_exact_mut(3).zip(indices.as_mut().bytes())
    {
        for (colour, values) in pixel.iter_mut().zip(palette.chunks_exact(count)) {
            *colour = (values[usize::from(*index) * (count - 1) / 255] >> shift) as u8;
        }
    }
    Ok(colours)
}

/// Expands grey samples of 1, 2 or 4 bits to the range of a byte. Each row starts a new byte.
fn unpack(packed: &[u8], width: usize, bits: u8, samples: &mut [u8]) {
    let white = (1 << bits) - 1;
    let bits = usize::from(bits);
    for (row, samples) in
        packed.chunks_exact((width * bits).div_ceil(8)).zip(samples.chunks_mut(width))
    {
        for (bit, sample) in (0..).step_by(bits).zip(samples) {
            *sample = (row[bit / 8] >> (8 - bits - bit % 8) & white) * (255 / white);
        }
    }
}
