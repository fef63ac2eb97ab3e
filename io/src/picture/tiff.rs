//! Reads TIFF files of any strip or tile layout, byte order and number of pages.

use std::io::BufReader;
use std::ops::Range;

use ndarray::Axis;
use tiff::ColorType;
use tiff::decoder::{Decoder, Limits};
use tiff::tags::{ByteOrder, SampleFormat, Tag};

use crate::error::{Problem, within};
use crate::input::{Handle, Input, read_whole};
use crate::runs::name_frames;
use crate::samples::{checked_count, each_type, zeroed};
use crate::{Result, SampleType, Samples, SamplesMut};

/// A tile may be wider than its page, but the decoder allocates for a row of one unasked.
const MAX_TILE_WIDTH: u32 = 1 << 16;

pub(crate) type Reader = Decoder<BufReader<Handle>>;

/// What the header of a grey page tells.
#[derive(Clone, Copy)]
pub(crate) struct PageInfo {
    pub height: usize,
    pub width: usize,
    pub sample_type: SampleType,
    /// Where its rows begin, if the file has them just as memory does, but for the byte order.
    pub raw_start: Option<u64>,
    pub is_big_endian: bool,
    pub is_white_zero: bool,
}

pub(crate) fn open(input: &Input) -> Result<Reader, Problem> {
    let mut limits = Limits::default();
    // `checked_count` bounds a page, whose memory is ours. The other limits stay: they are all that
    // keeps the decoder from allocating for as many values as a tag claims.
    limits.intermediate_buffer_size = usize::MAX;
    let decoder = Decoder::new(BufReader::new(input.open()?));
    Ok(decoder.map_err(|cause| within("it is not a whole TIFF file", cause))?.with_limits(limits))
}

/// Reads the headers of a file of grey pages.
pub(crate) fn describe_pages(input: &Input) -> Result<Vec<PageInfo>, Problem> {
    let mut reader = open(input)?;
    let len = input.len()?;
    let mut pages = vec![describe_page(&mut reader, len)?];
    if let Some(count) =
        claimed_count(&mut reader).filter(|&count| count > 1 && !reader.more_images())
    {
        let first @ PageInfo { height, width, sample_type, .. } = pages[0];
        let start = first.raw_start.ok_or_else(|| unlike_imagej(count))?;
        let bytes = (height * width * sample_type.bytes()) as u64;
        check_run(len.saturating_sub(start) / bytes.max(1), count)?;
        pages.extend(
            (1..count as u64)
                .map(|page| PageInfo { raw_start: Some(start + page * bytes), ..first }),
        );
    }
    while reader.more_images() {
        let next = reader.next_image().map_err(Problem::from);
        let page = next.and_then(|()| describe_page(&mut reader, len));
        pages.push(page.map_err(|cause| within(format!("from frame {} on", pages.len()), cause))?);
    }
    Ok(pages)
}

pub(crate) fn describe_page(reader: &mut Reader, file_len: u64) -> Result<PageInfo, Problem> {
    let ColorType::Gray(bits) = reader.colortype()? else {
        return Err("it has colour or alpha, but a detector's frames are grey".into());
    };
    let (width, height) = reader.dimensions()?;
    let (height, width) = (height as usize, width as usize);
    let mut tag = |tag| reader.find_tag_unsigned_vec::<u64>(tag).map(Option::unwrap_or_default);
    let starts = tag(Tag::StripOffsets)?;
    let lens = tag(Tag::StripByteCounts)?;
    let [format, compression, colours, orientation] =
        [Tag::SampleFormat, Tag::Compression, Tag::PhotometricInterpretation, Tag::Orientation]
            .map(|tag_name| {
                tag(tag_name).ok().and_then(|values| values.first().copied()).unwrap_or(1)
            });
    let sample_type = match (format, bits) {
        (1, ..=8) => SampleType::U8,
        (1, 16) => SampleType::U16,
        _ => SampleType::F32,
    };
    let ends: Vec<u64> =
        starts.iter().zip(&lens).map(|(start, len)| start.saturating_add(*len)).collect();
    if ends.iter().any(|&end| end > file_len) {
        return Err("it is cut short".into());
    }
    let bytes = checked_count(&[height, width])? as u64 * sample_type.bytes() as u64;
    let is_raw = matches!((format, bits), (1, 8 | 16) | (3, 32))
        && [
            compression,
            colours.max(1),
            orientation,
            tag(Tag::Predictor)?.first().map_or(1, |predictor| *predictor),
        ] == [1; 4]
        && starts.iter().skip(1).zip(&ends).all(|(start, end)| start == end)
        && ends.last().is_some_and(|end| end - starts[0] >= bytes);
    let (height, width) =
        if (5..=8).contains(&orientation) { (width, height) } else { (height, width) };
    let is_big_endian = reader.byte_order() == ByteOrder::BigEndian;
    Ok(PageInfo {
        height,
        width,
        sample_type,
        raw_start: is_raw.then(|| starts[0]),
        is_big_endian,
        is_white_zero: colours == 0,
    })
}

fn unlike_imagej(count: usize) -> String {
    format!("it describes one of its {count} pages, and is not stored as ImageJ would")
}

/// Checks a run of pages that only the first directory describes.
fn check_run(held: u64, count: usize) -> Result<(), Problem> {
    if held < count as u64 {
        return Err(
            format!("it is cut short, and lacks {}", name_frames(&(held as usize..count))).into()
        );
    }
    Ok(())
}

/// How the current page is stored.
#[derive(Clone, Copy, PartialEq)]
struct Layout {
    /// Height, width and channels, before the page is turned upright.
    shape: [usize; 3],
    format: SampleFormat,
    bits: u8,
    is_planar: bool,
    /// What the decoder gives.
    bytes: usize,
    orientation: u16,
}

impl Layout {
    fn of(reader: &mut Reader, orients: bool) -> Result<Self, Problem> {
        let (width, height) = reader.dimensions()?;
        let (channels, bits) = match reader.colortype()? {
            ColorType::Gray(bits) => (1, bits),
            ColorType::GrayA(bits) | ColorType::Multiband { bit_depth: bits, num_samples: 2 } => {
                (2, bits)
            }
            ColorType::RGB(bits) => (3, bits),
            ColorType::RGBA(bits) => (4, bits),
            other => {
                return Err(format!("its colours are {other:?}; save it as grey or RGB").into());
            }
        };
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
        if buffer.complete_len != bytes {
            return Err("it has channels beyond its colours and alpha".into());
        }
        let orientation =
            reader.find_tag_unsigned(Tag::Orientation)?.filter(|_| orients).unwrap_or(1);
        Ok(Self { shape, format, bits, is_planar: buffer.planes > 1, bytes, orientation })
    }

    fn sample_type(&self) -> SampleType {
        match (self.format, self.bits) {
            (SampleFormat::Uint, ..=8) => SampleType::U8,
            (SampleFormat::Uint, 16) => SampleType::U16,
            _ => SampleType::F32,
        }
    }

    /// Whether the decoder's bytes are samples as they are.
    fn is_sample(&self) -> bool {
        matches!(
            (self.format, self.bits),
            (SampleFormat::Uint, 8 | 16) | (SampleFormat::IEEEFP, 32)
        )
    }

    /// The shape of the upright page, and its type.
    fn kind(&self) -> ([usize; 3], SampleType) {
        let [height, width, channels] = self.shape;
        let is_turned = (5..=8).contains(&self.orientation);
        (if is_turned { [width, height, channels] } else { self.shape }, self.sample_type())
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

/// The pages of a picture, which are all of one size and type.
pub(crate) struct Pages {
    reader: Reader,
    orients: bool,
    first: Layout,
    count: usize,
    /// Past 4 GB, ImageJ describes only the first page, and stores the others right after it.
    run_start: Option<u64>,
}

impl Pages {
    /// Reads all the headers.
    pub fn open(input: &Input, orients: bool) -> Result<Self, Problem> {
        let mut reader = open(input)?;
        let first = Layout::of(&mut reader, orients)?;
        if let Some(count) =
            claimed_count(&mut reader).filter(|&count| count > 1 && !reader.more_images())
        {
            let lens = reader.get_tag_u64_vec(Tag::StripByteCounts)?;
            let is_raw = reader.find_tag_unsigned(Tag::Compression)?.unwrap_or(1u16) == 1;
            let stored = lens.into_iter().fold(0, u64::saturating_add);
            if !(is_raw && first.is_sample() && !first.is_planar && stored == first.bytes as u64) {
                return Err(unlike_imagej(count).into());
            }
            let start =
                *reader.get_tag_u64_vec(Tag::StripOffsets)?.first().ok_or("it has no strips")?;
            check_run(input.len()?.saturating_sub(start) / stored.max(1), count)?;
            let first = Layout { orientation: 1, ..first };
            return Ok(Self { reader, orients, first, count, run_start: Some(start) });
        }
        let mut count = 1;
        while reader.more_images() {
            reader.next_image()?;
            if Layout::of(&mut reader, orients)?.kind() != first.kind() {
                return Err(format!("page {count} differs from page 0 in size or type").into());
            }
            count += 1;
        }
        Ok(Self { reader, orients, first, count, run_start: None })
    }

    /// Pages, height, width and channels.
    pub fn shape(&self) -> [usize; 4] {
        let ([height, width, channels], _) = self.first.kind();
        [self.count, height, width, channels]
    }

    pub fn read(&mut self, pages: Range<usize>) -> Result<Samples, Problem> {
        let (shape, sample_type) = self.first.kind();
        if self.count == 1 && pages.len() == 1 {
            let page = decode_page(&mut self.reader, self.orients)?;
            return Ok(each_type!(page, |array| => array.insert_axis(Axis(0))));
        }
        let mut samples = Samples::zeros(sample_type, &[&[pages.len()], &shape[..]].concat())?;
        let mut target = samples.as_mut();
        if let Some(start) = self.run_start {
            self.reader.goto_offset_u64(start + pages.start as u64 * self.first.bytes as u64)?;
            read_whole(self.reader.inner(), target.bytes())?;
            if self.reader.byte_order() == ByteOrder::BigEndian {
                target.bytes().chunks_exact_mut(sample_type.bytes()).for_each(<[u8]>::reverse);
            }
            return Ok(samples);
        }
        let page_bytes = shape.iter().product::<usize>() * sample_type.bytes();
        for (number, bytes) in pages.zip(target.bytes().chunks_exact_mut(page_bytes)) {
            self.reader.seek_to_image(number)?;
            let page = decode_page(&mut self.reader, self.orients)?;
            if (page.shape(), page.sample_type()) != (&shape[..], sample_type) {
                return Err("it has changed since it was opened".into());
            }
            each_type!(page, |array| {
                let array = array.as_standard_layout();
                bytes.copy_from_slice(bytemuck::cast_slice(
                    array.as_slice().expect("it is standard"),
                ));
            });
        }
        Ok(samples)
    }
}

/// The pages that ImageJ says a file has, or tifffile says that it has left undescribed.
fn claimed_count(decoder: &mut Reader) -> Option<usize> {
    let description = decoder.get_tag_ascii_string(Tag::ImageDescription).ok()?;
    if let Some(lines) = description.strip_prefix("ImageJ=") {
        return lines.lines().find_map(|line| line.strip_prefix("images=")?.parse().ok());
    }
    let fields: serde_json::Value = serde_json::from_str(&description).ok()?;
    let shape = fields.get("shape").filter(|_| fields["truncated"] == true)?;
    let lens: Vec<usize> = serde_json::from_value(shape.clone()).ok()?;
    let axes = if matches!(decoder.colortype().ok()?, ColorType::Gray(_)) { 2 } else { 3 };
    lens.iter().rev().skip(axes).try_fold(1usize, |count, &len| count.checked_mul(len))
}

/// The current page, as `(height, width, channels)`. Its memory is asked for here, since the
/// decoder would abort where there is none.
pub(crate) fn decode_page(reader: &mut Reader, orients: bool) -> Result<Samples, Problem> {
    let layout = Layout::of(reader, orients)?;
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
    Ok(super::upright(page, layout.orientation))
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
