//! A page's pixel size, axes and colour profile. One that is broken counts as absent.

use tiff::decoder::ifd::Value;
use tiff::tags::Tag;

use super::Reader;
use super::page::Layout;
use crate::picture::metadata::{Metadata, Resolution, Unit};

fn resolution(reader: &mut Reader) -> Option<Resolution> {
    let density = [Tag::XResolution, Tag::YResolution].map(|tag| match reader.find_tag(tag) {
        Ok(Some(Value::Rational(over, under))) => f64::from(over) / f64::from(under),
        _ => 0.0,
    });
    let unit = match reader.find_tag_unsigned(Tag::ResolutionUnit).ok()?.unwrap_or(2u16) {
        2 => Unit::Inch,
        3 => Unit::Centimetre,
        _ => Unit::Other,
    };
    Resolution::new(density, unit)
}

/// OME's lengths are µm unless they name another unit.
fn ome_resolution(description: &str) -> Option<Resolution> {
    let pixels = description.split_once("<Pixels ")?.1.split_once('>')?.0;
    let attribute =
        |name: String| Some(pixels.split_once(&format!("{name}=\""))?.1.split_once('"')?.0);
    let per_centimetre = |axis: char| {
        let units = match attribute(format!("PhysicalSize{axis}Unit")) {
            None | Some("µm" | "&#181;m" | "um") => 1e4,
            Some("nm") => 1e7,
            Some("mm") => 10.0,
            Some(_) => return None,
        };
        Some(units / attribute(format!("PhysicalSize{axis}"))?.parse::<f64>().ok()?)
    };
    Resolution::new([per_centimetre('X')?, per_centimetre('Y')?], Unit::Centimetre)
}

/// What of a description holds for other values of the same shape.
fn axes(description: &str, layout: &Layout) -> Option<String> {
    if description.starts_with("ImageJ=") {
        // These are the range that is shown, and a calibration of the values.
        let is_kept = |line: &&str| {
            !["min=", "max=", "cf=", "c0=", "c1=", "vunit="].iter().any(|key| line.starts_with(key))
        };
        return Some(
            description
                .lines()
                .filter(is_kept)
                .flat_map(|line| [line, "\n"])
                .collect::<String>()
                .replace('µ', "\\u00B5"),
        );
    }
    let mut fields: serde_json::Map<_, _> = serde_json::from_str(description).ok()?;
    fields.retain(|key, _| key == "shape" || key == "axes");
    let is_as_stored = !layout.is_planar && !layout.has_palette && layout.orientation == 1;
    (is_as_stored && fields.contains_key("shape"))
        .then(|| serde_json::Value::Object(fields).to_string())
}

/// Of the current page, which is the first of so many.
pub fn read(reader: &mut Reader, layout: &Layout, pages: usize) -> Metadata {
    let description = reader.get_tag_ascii_string(Tag::ImageDescription).unwrap_or_default();
    let resolution = ome_resolution(&description).or_else(|| resolution(reader));
    Metadata {
        channels: Some(layout.channels),
        resolution: resolution.map(|stored| stored.turned(layout.orientation)),
        profile: reader.get_tag_u8_vec(Tag::IccProfile).ok().map(Into::into),
        description: axes(&description, layout)
            .filter(|text| text.is_ascii())
            .map(|text| (text, pages)),
        page_axes: Vec::new(),
    }
}
