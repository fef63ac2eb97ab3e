//! The headers of a detector's grey frames, which tell where their rows are.

use tiff::ColorType;
use tiff::tags::{ByteOrder, Tag};

use super::{Reader, check_run, claimed_count, open, unlike_imagej};
use crate::SampleType;
use crate::error::{Problem, within};
use crate::input::Input;
use crate::samples::checked_count;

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
