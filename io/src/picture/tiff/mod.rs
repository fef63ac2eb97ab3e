//! Reads TIFF files of any strip or tile layout, byte order and number of pages.

mod frames;
mod metadata;
mod page;
mod relabelled;
mod series;

use std::ops::Range;

use ndarray::Axis;
use tiff::ColorType;
use tiff::decoder::{Decoder, Limits};
use tiff::tags::{ByteOrder, Tag};

#[cfg(not(target_family = "wasm"))]
pub(crate) use frames::describe_page;
pub(crate) use frames::{PageInfo, describe_pages};
pub(crate) use page::decode_page;
#[cfg(not(target_family = "wasm"))]
pub(crate) use series::first_description;
pub(crate) use series::order_frames;

use super::metadata::Metadata;
use super::ome::Images;
use crate::error::{Problem, within};
use crate::input::{Input, read_whole};
use crate::runs::name_frames;
use crate::samples::each_type;
use crate::{Result, Samples};
use page::Layout;
use relabelled::Relabelled;

pub(crate) type Reader = Decoder<Relabelled>;

pub(crate) fn open(input: &Input) -> Result<Reader, Problem> {
    let mut limits = Limits::default();
    // `checked_count` bounds a page, whose memory is ours. The other limits stay: they are all that
    // keeps the decoder from allocating for as many values as a tag claims.
    limits.intermediate_buffer_size = usize::MAX;
    let decoder = Decoder::new(Relabelled::new(input.open()?));
    Ok(decoder.map_err(|cause| within("it is not a whole TIFF file", cause))?.with_limits(limits))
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

/// The pages of a picture, which are all of one size and type.
pub(crate) struct Pages {
    reader: Reader,
    orients: bool,
    first: Layout,
    /// The directories that describe its pages.
    numbers: Vec<usize>,
    count: usize,
    /// Past 4 GB, ImageJ describes only the first page, and stores the others right after it.
    run_start: Option<u64>,
    ome: Option<Images>,
}

impl Pages {
    /// Reads all the headers.
    pub fn open(input: &Input, orients: bool) -> Result<Self, Problem> {
        let mut reader = open(input)?;
        let mut numbers = full_pages(&mut reader)?;
        let ome = series::order_pages(&mut reader, &input.path, &mut numbers)?;
        let mut first = Layout::of(&mut reader, numbers[0], orients)?;
        if let Some(count) =
            claimed_count(&mut reader).filter(|&count| count > 1 && numbers.len() == 1)
        {
            let lens = reader.get_tag_u64_vec(Tag::StripByteCounts)?;
            let is_raw = reader.find_tag_unsigned(Tag::Compression)?.unwrap_or(1u16) == 1;
            let stored = lens.into_iter().fold(0, u64::saturating_add);
            if !(is_raw
                && first.is_sample()
                && !first.is_planar
                && !first.has_palette
                && stored == first.bytes as u64)
            {
                return Err(unlike_imagej(count).into());
            }
            let start =
                *reader.get_tag_u64_vec(Tag::StripOffsets)?.first().ok_or("it has no strips")?;
            check_run(input.len()?.saturating_sub(start) / stored.max(1), count)?;
            first.orientation = 1;
            return Ok(Self {
                reader,
                orients,
                first,
                numbers,
                count,
                run_start: Some(start),
                ome: None,
            });
        }
        for (page, &number) in numbers.iter().enumerate().skip(1) {
            if Layout::of(&mut reader, number, orients)?.kind() != first.kind() {
                return Err(format!("page {page} differs from page 0 in size or type").into());
            }
        }
        Ok(Self { reader, orients, first, count: numbers.len(), numbers, run_start: None, ome })
    }

    /// What its first page says.
    pub fn metadata(&mut self) -> Result<Metadata, Problem> {
        self.reader.seek_to_image(self.numbers[0])?;
        Ok(metadata::read(&mut self.reader, &self.first, self.count, self.ome.clone()))
    }

    /// Pages, height, width and channels.
    pub fn shape(&self) -> [usize; 4] {
        let ([height, width, channels], _) = self.first.kind();
        [self.count, height, width, channels]
    }

    pub fn read(&mut self, pages: Range<usize>) -> Result<Samples, Problem> {
        let (shape, sample_type) = self.first.kind();
        if self.count == 1 && pages.len() == 1 {
            let page = decode_page(&mut self.reader, self.numbers[0], self.orients)?;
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
            let page = decode_page(&mut self.reader, self.numbers[number], self.orients)?;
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

/// The directories that are no thumbnail, level of a pyramid or mask, or else the first.
fn full_pages(reader: &mut Reader) -> Result<Vec<usize>, Problem> {
    const REDUCED_OR_MASK: u32 = 0b101;
    let mut numbers = Vec::new();
    for number in 0.. {
        let is_reduced = reader.find_tag_unsigned(Tag::SubfileType)? == Some(2u16);
        if !is_reduced
            && reader.find_tag_unsigned(Tag::NewSubfileType)?.unwrap_or(0u32) & REDUCED_OR_MASK == 0
        {
            numbers.push(number);
        }
        if !reader.more_images() {
            break;
        }
        reader.next_image()?;
    }
    Ok(if numbers.is_empty() { vec![0] } else { numbers })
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
