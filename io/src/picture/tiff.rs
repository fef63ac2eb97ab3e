//! Reads TIFF files of any strip or tile layout, byte order and number of pages.

use std::io::{BufReader, Read, Seek};

use ndarray::{ArrayD, Axis};
use tiff::ColorType;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::{ByteOrder, Tag};

use crate::error::{At, Problem};
use crate::input::{Handle, Input};
use crate::samples::{checked_count, each_type};
use crate::{Result, SampleType, Samples};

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
    // `checked_count` bounds a page before it is decoded.
    (limits.decoding_buffer_size, limits.intermediate_buffer_size) = (usize::MAX, usize::MAX);
    let decoder = Decoder::new(BufReader::new(input.open()?));
    Ok(decoder
        .map_err(|cause| format!("it is not a whole TIFF file: {cause}"))?
        .with_limits(limits))
}

/// Reads the headers of a file of grey pages.
pub(crate) fn describe_pages(input: &Input) -> Result<Vec<PageInfo>, Problem> {
    let (mut reader, len) = (open(input)?, input.len()?);
    let mut pages = vec![describe_page(&mut reader, len)?];
    if let Some(count) = claimed_count(&mut reader).filter(|&it| it > 1 && !reader.more_images()) {
        let first @ PageInfo { height, width, sample_type, .. } = pages[0];
        let (start, bytes) = (
            first.raw_start.ok_or_else(|| unlike_imagej(count))?,
            (height * width * sample_type.bytes()) as u64,
        );
        if (len - start) / bytes.max(1) < count as u64 {
            return Err(format!("its {count} pages are cut short").into());
        }
        pages.extend(
            (1..count as u64)
                .map(|page| PageInfo { raw_start: Some(start + page * bytes), ..first }),
        );
    }
    while reader.more_images() {
        reader.next_image()?;
        pages.push(describe_page(&mut reader, len)?);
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
    let (starts, lens) = (tag(Tag::StripOffsets)?, tag(Tag::StripByteCounts)?);
    let [format, compression, colours, orientation] =
        [Tag::SampleFormat, Tag::Compression, Tag::PhotometricInterpretation, Tag::Orientation]
            .map(|it| tag(it).ok().and_then(|it| it.first().copied()).unwrap_or(1));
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
            tag(Tag::Predictor)?.first().map_or(1, |it| *it),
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

/// All pages, as `(pages, height, width, channels)`.
pub(crate) fn read_pages(input: &Input, turns: bool) -> Result<Samples> {
    open(input).and_then(|reader| decode(reader, turns)).at(&input.path)
}

fn decode(mut decoder: Decoder<impl Read + Seek>, turns: bool) -> Result<Samples, Problem> {
    let first = decode_page(&mut decoder, turns)?;
    let shape = first.shape().to_vec();
    if let Some(count) = claimed_count(&mut decoder).filter(|&it| it > 1 && !decoder.more_images())
    {
        return read_run(&mut decoder, &first, count);
    }
    let mut pages = each_type!(first, |array| => array.insert_axis(Axis(0)));
    while decoder.more_images() {
        decoder.next_image()?;
        let number = pages.shape()[0];
        checked_count(&[&[number + 1], &shape[..]].concat())?;
        match (&mut pages, &decode_page(&mut decoder, turns)?) {
            (Samples::U8(pages), Samples::U8(page)) => pages.push(Axis(0), page.view()).ok(),
            (Samples::U16(pages), Samples::U16(page)) => pages.push(Axis(0), page.view()).ok(),
            (Samples::F32(pages), Samples::F32(page)) => pages.push(Axis(0), page.view()).ok(),
            _ => None,
        }
        .ok_or(format!("page {number} differs from page 0 in size or type"))?;
    }
    Ok(pages)
}

/// The pages that ImageJ says a file has, or tifffile says that it has left undescribed.
fn claimed_count(decoder: &mut Decoder<impl Read + Seek>) -> Option<usize> {
    let description = decoder.get_tag_ascii_string(Tag::ImageDescription).ok()?;
    if let Some(lines) = description.strip_prefix("ImageJ=") {
        return lines.lines().find_map(|it| it.strip_prefix("images=")?.parse().ok());
    }
    let fields: serde_json::Value = serde_json::from_str(&description).ok()?;
    let shape = fields.get("shape").filter(|_| fields["truncated"] == true)?;
    let lens: Vec<usize> = serde_json::from_value(shape.clone()).ok()?;
    let axes = if matches!(decoder.colortype().ok()?, ColorType::Gray(_)) { 2 } else { 3 };
    lens.iter().rev().skip(axes).try_fold(1usize, |count, &len| count.checked_mul(len))
}

/// Past 4 GB, ImageJ describes only the first page, and stores the others right after it.
fn read_run(
    decoder: &mut Decoder<impl Read + Seek>,
    first: &Samples,
    count: usize,
) -> Result<Samples, Problem> {
    let size = first.sample_type().bytes();
    let stored: u64 = decoder.get_tag_u64_vec(Tag::StripByteCounts)?.iter().sum();
    let is_raw = decoder.find_tag_unsigned(Tag::Compression)?.unwrap_or(1u16) == 1;
    let is_signed =
        decoder.find_tag_unsigned_vec::<u16>(Tag::SampleFormat)?.is_some_and(|it| it.contains(&2));
    if !is_raw || is_signed || stored != (first.shape().iter().product::<usize>() * size) as u64 {
        return Err(unlike_imagej(count).into());
    }
    let mut pages = Samples::zeros(first.sample_type(), &[&[count], first.shape()].concat())?;
    let start = *decoder.get_tag_u64_vec(Tag::StripOffsets)?.first().ok_or("it has no strips")?;
    decoder.goto_offset_u64(start)?;
    let mut target = pages.as_mut();
    let read = decoder.inner().read_exact(target.bytes());
    read.map_err(|cause| format!("its {count} pages cannot be read: {cause}"))?;
    if decoder.byte_order() == ByteOrder::BigEndian {
        target.bytes().chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    Ok(pages)
}

/// The current page, as `(height, width, channels)`.
pub(crate) fn decode_page(
    decoder: &mut Decoder<impl Read + Seek>,
    turns: bool,
) -> Result<Samples, Problem> {
    let (width, height) = decoder.dimensions()?;
    let (height, width) = (height as usize, width as usize);
    let (channels, bits) = match decoder.colortype()? {
        ColorType::Gray(bits) => (1, bits),
        ColorType::GrayA(bits) | ColorType::Multiband { bit_depth: bits, num_samples: 2 } => {
            (2, bits)
        }
        ColorType::RGB(bits) => (3, bits),
        ColorType::RGBA(bits) => (4, bits),
        other => return Err(format!("its colours are {other:?}; save it as grey or RGB").into()),
    };
    if !(bits.is_power_of_two() && (bits >= 8 || channels == 1)) {
        return Err(format!("its samples have {bits} bits; save it with 8, 16 or 32").into());
    }
    checked_count(&[height, width, channels])?;

    let mut result = DecodingResult::U8(Vec::new());
    let planar = decoder.read_image_to_buffer(&mut result)?.planes > 1;
    let shape = if planar { [channels, height, width] } else { [height, width, channels] };
    fn floats<T>(values: Vec<T>, shape: &[usize], cast: fn(T) -> f32) -> Result<Samples, Problem> {
        Ok(Samples::F32(ArrayD::from_shape_vec(shape, values.into_iter().map(cast).collect())?))
    }
    let page = match result {
        DecodingResult::U8(values) => {
            let values = if bits < 8 { unpack(&values, width, bits) } else { values };
            Samples::U8(ArrayD::from_shape_vec(&shape[..], values)?)
        }
        DecodingResult::U16(values) => Samples::U16(ArrayD::from_shape_vec(&shape[..], values)?),
        DecodingResult::F32(values) => Samples::F32(ArrayD::from_shape_vec(&shape[..], values)?),
        DecodingResult::F16(values) => floats(values, &shape, f32::from)?,
        DecodingResult::F64(values) => floats(values, &shape, |it| it as f32)?,
        DecodingResult::U32(values) => floats(values, &shape, |it| it as f32)?,
        DecodingResult::U64(values) => floats(values, &shape, |it| it as f32)?,
        DecodingResult::I8(values) => floats(values, &shape, f32::from)?,
        DecodingResult::I16(values) => floats(values, &shape, f32::from)?,
        DecodingResult::I32(values) => floats(values, &shape, |it| it as f32)?,
        DecodingResult::I64(values) => floats(values, &shape, |it| it as f32)?,
    };
    let page = if planar {
        each_type!(page, |array| => array.permuted_axes(&[1, 2, 0][..]))
    } else {
        page
    };
    let orientation = decoder.find_tag_unsigned(Tag::Orientation)?.filter(|_| turns);
    Ok(super::upright(page, orientation.unwrap_or(1)))
}

/// Expands grey samples of 1, 2 or 4 bits to the range of a byte. Each row starts a new byte.
fn unpack(packed: &[u8], width: usize, bits: u8) -> Vec<u8> {
    let (white, bits) = ((1 << bits) - 1, usize::from(bits));
    let sample =
        |row: &[u8], bit: usize| (row[bit / 8] >> (8 - bits - bit % 8) & white) * (255 / white);
    let rows = packed.chunks_exact((width * bits).div_ceil(8));
    rows.flat_map(|row| (0..width).map(move |column| sample(row, column * bits))).collect()
}
