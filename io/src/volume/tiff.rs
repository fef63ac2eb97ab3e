//! TIFF and OME-TIFF with all their directories first, so that each slice's place is known before
//! any is written.

use std::io::Cursor;

use tiff::encoder::{Rational, TiffEncoder, TiffKind, TiffKindBig, TiffKindStandard};
use tiff::tags::{PhotometricInterpretation, ResolutionUnit, SampleFormat, Tag};

use super::{SOFTWARE, VolumeInfo};
use crate::SampleType;
use crate::error::Problem;
use crate::picture::encode::{fraction, needs_big_tiff};

/// The slices begin at a multiple of this, so that a reader can map them.
const ALIGNMENT: usize = 64;

/// TIFF's text is ASCII. The escapes are JSON's, so JSON keeps its meaning.
fn ascii(text: &str) -> String {
    let unit = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ (b'\t' | b'\n' | b'\r' | 32..128)) => char::from(byte).into(),
        _ => format!("\\u{unit:04x}"),
    };
    text.encode_utf16().map(unit).collect()
}

/// The description of OME's schema 2016-06, whose lengths are µm by default.
fn ome_xml(info: &VolumeInfo) -> String {
    const SCHEMA: &str = "http://www.openmicroscopy.org/Schemas/OME/2016-06";
    let [depth, height, width] = info.shape;
    let kind = match info.sample_type {
        SampleType::U8 => "uint8",
        SampleType::U16 => "uint16",
        SampleType::F32 => "float",
    };
    let sizes = info.voxel_size.map_or(String::new(), |[z, y, x]| {
        format!(r#" PhysicalSizeX="{x}" PhysicalSizeY="{y}" PhysicalSizeZ="{z}""#)
    });
    let (steps, planes) = (info.steps.unwrap_or(1), info.slice_count());
    let interval = info.interval().map_or(String::new(), |it| format!(r#" TimeIncrement="{it}""#));
    let times = String::from_iter(info.times.iter().enumerate().map(|(step, seconds)| {
        format!(r#"<Plane TheZ="0" TheT="{step}" TheC="0" DeltaT="{seconds}"/>"#)
    }));
    let parameters =
        ascii(&info.parameters).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<OME xmlns="{SCHEMA}" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:schemaLocation="{SCHEMA} {SCHEMA}/ome.xsd" Creator="{SOFTWARE}">
<Image ID="Image:0"><Description>{parameters}</Description>
<Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="{kind}" BigEndian="false" SizeX="{width}" SizeY="{height}" SizeZ="{depth}" SizeC="1" SizeT="{steps}"{sizes}{interval}>
<Channel ID="Channel:0:0" SamplesPerPixel="1"/><TiffData IFD="0" PlaneCount="{planes}"/>{times}
</Pixels></Image></OME>"#
    )
}

/// ImageJ takes the steps and the depth of a voxel only from a description of its own. With this unit, it converts the
/// resolution from centimetres.
fn imagej_description(info: &VolumeInfo) -> Option<String> {
    let (count, slices) = (info.slice_count(), info.shape[0]);
    let lines = [
        info.steps.map(|steps| format!("frames={steps}\nhyperstack=true\n")),
        info.interval().map(|seconds| format!("finterval={seconds}\n")),
        info.voxel_size.map(|[depth, ..]| format!("unit=um\nspacing={depth}\n")),
    ];
    let lines = String::from_iter(lines.into_iter().flatten());
    (count > 1 && !lines.is_empty())
        .then(|| format!("ImageJ=1.11a\nimages={count}\nslices={slices}\n{lines}"))
}

/// Makes the first page's [`Tag::Make`] a second description, as tifffile writes one. ImageJ reads the last,
/// and most other programs the first. The encoder holds only one value for each tag.
fn relabel_make<K: TiffKind>(bytes: &mut [u8]) {
    let width = size_of::<K::OffsetType>();
    // The header ends with the place of the first directory, which begins with its number of entries.
    let offset = match width {
        4 => bytemuck::pod_read_unaligned::<u32>(&bytes[4..8]) as usize + 2,
        _ => bytemuck::pod_read_unaligned::<u64>(&bytes[8..16]) as usize + 8,
    };
    let mut entries = bytes[offset..].chunks_exact_mut(4 + 2 * width);
    let entry = entries.find(|entry| entry.starts_with(&Tag::Make.to_u16().to_ne_bytes()));
    entry.expect("it was written")[..2]
        .copy_from_slice(&Tag::ImageDescription.to_u16().to_ne_bytes());
}

/// All of a file but its slices, which follow one after another.
pub(super) fn header(info: &VolumeInfo, is_ome: bool) -> Result<Vec<u8>, Problem> {
    let description = if is_ome { ome_xml(info) } else { ascii(&info.parameters) };
    let for_imagej = imagej_description(info).filter(|_| !is_ome);
    let descriptions = (description.as_str(), for_imagej.as_deref());
    let encode = match needs_big_tiff(info.bytes(), info.slice_count()) {
        true => directories::<TiffKindBig>,
        false => directories::<TiffKindStandard>,
    };
    let start = encode(info, descriptions, 0)?.len().next_multiple_of(ALIGNMENT);
    let mut bytes = encode(info, descriptions, start as u64)?;
    bytes.resize(start, 0);
    Ok(bytes)
}

fn directories<K: TiffKind>(
    info: &VolumeInfo,
    (description, for_imagej): (&str, Option<&str>),
    start: u64,
) -> Result<Vec<u8>, Problem> {
    let (count, [_, height, width]) = (info.slice_count(), info.shape);
    let slice_bytes = info.slice_bytes() as u64;
    let format = match info.sample_type {
        SampleType::F32 => SampleFormat::IEEEFP,
        _ => SampleFormat::Uint,
    };
    let known = info.voxel_size.and_then(|[_, y, x]| fraction(1e4 / x).zip(fraction(1e4 / y)));
    let unit = if known.is_some() { ResolutionUnit::Centimeter } else { ResolutionUnit::None };
    let (across, down) = known.unwrap_or((Rational { n: 1, d: 1 }, Rational { n: 1, d: 1 }));

    let mut bytes = Cursor::new(Vec::new());
    let mut tiff = TiffEncoder::<_, K>::new_generic(&mut bytes)?;
    for number in 0..count as u64 {
        let mut page = tiff.image_directory()?;
        page.write_tag(Tag::ImageWidth, u32::try_from(width)?)?;
        page.write_tag(Tag::ImageLength, u32::try_from(height)?)?;
        page.write_tag(Tag::BitsPerSample, 8 * info.sample_type.bytes() as u16)?;
        page.write_tag(Tag::Compression, 1u16)?;
        page.write_tag(
            Tag::PhotometricInterpretation,
            PhotometricInterpretation::BlackIsZero.to_u16(),
        )?;
        page.write_tag(Tag::StripOffsets, K::convert_offset(start + number * slice_bytes)?)?;
        page.write_tag(Tag::SamplesPerPixel, 1u16)?;
        page.write_tag(Tag::RowsPerStrip, u32::try_from(height)?)?;
        page.write_tag(Tag::StripByteCounts, K::convert_offset(slice_bytes)?)?;
        page.write_tag(Tag::XResolution, across.clone())?;
        page.write_tag(Tag::YResolution, down.clone())?;
        page.write_tag(Tag::ResolutionUnit, unit.to_u16())?;
        page.write_tag(Tag::SampleFormat, format.to_u16())?;
        page.write_tag(Tag::Software, SOFTWARE)?;
        if number == 0 && !description.is_empty() {
            page.write_tag(Tag::ImageDescription, description)?;
        }
        if let (0, Some(text)) = (number, for_imagej) {
            page.write_tag(Tag::Make, text)?;
        }
        page.finish()?;
    }
    let mut bytes = bytes.into_inner();
    if for_imagej.is_some() {
        relabel_make::<K>(&mut bytes);
    }
    Ok(bytes)
}
