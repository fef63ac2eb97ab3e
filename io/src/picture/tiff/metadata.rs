//! A page's pixel size, axes and colour profile. One that is broken counts as absent.

use tiff::decoder::ifd::Value;
use tiff::tags::Tag;

use super::Reader;
use super::page::Layout;
use crate::picture::metadata::{Metadata, Resolution, Unit};
use crate::picture::ome::Images;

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

/// Reads the metadata of the current page, which is the first of so many.
pub fn read(reader: &mut Reader, layout: &Layout, pages: usize, ome: Option<Images>) -> Metadata {
    let description = reader.get_tag_ascii_string(Tag::ImageDescription).unwrap_or_default();
    let resolution = ome.as_ref().and_then(Images::resolution).or_else(|| resolution(reader));
    Metadata {
        channels: Some(layout.channels),
        resolution: resolution.map(|stored| stored.turned(layout.orientation)),
        profile: reader.get_tag_u8_vec(Tag::IccProfile).ok().map(Into::into),
        description: axes(&description, layout)
            .filter(|text| text.is_ascii())
            .map(|text| (text, pages)),
        page_axes: ome.as_ref().map(Images::lens).filter(|lens| lens.len() > 1).unwrap_or_default(),
        ome,
    }
}
