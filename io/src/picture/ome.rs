//! The XML of an OME-TIFF, which tells what each page is (OME's schema 2016-06).

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use roxmltree::{Document, Node};

use super::metadata::{PageAxis, Resolution, Unit};
use crate::SampleType;
use crate::error::{Problem, within};
use crate::volume::SOFTWARE;

const SCHEMA: &str = "http://www.openmicroscopy.org/Schemas/OME/2016-06";
const MAX_PLANES: usize = 1 << 22;
/// The attributes of `Pixels` and of `Channel` that hold for a result too, by how their names begin.
const KEPT: [&str; 6] =
    ["PhysicalSize", "TimeIncrement", "Name", "Color", "EmissionWave", "ExcitationWave"];

type Attributes = Vec<(String, String)>;

/// One or more images with the same axes, such as the positions of a stage.
#[derive(Clone, Debug)]
pub(crate) struct Images {
    pub count: usize,
    /// The axes that the pages of each are counted through, the slowest first.
    pub axes: [(PageAxis, usize); 3],
    pixels: Attributes,
    channels: Vec<Attributes>,
}

/// Where a plane is stored.
#[derive(Clone, Copy)]
pub(crate) struct Plane {
    /// Its number among the series' other files, unless it is the file of the XML.
    pub file: Option<usize>,
    pub directory: usize,
}

/// The images that have a plane in some file.
pub(crate) struct Series {
    pub images: Images,
    /// In the order of the axes.
    pub planes: Vec<Plane>,
    /// The names of the other files, from this one's folder.
    pub files: Vec<String>,
}

/// What a TIFF's description says.
pub(crate) enum Ome {
    /// It is no OME-XML, or says nothing of the pages.
    Absent,
    Series(Series),
    /// The file is a part of a series that this other file describes.
    Elsewhere(String),
}

fn letter(axis: PageAxis) -> char {
    match axis {
        PageAxis::Time => 'T',
        PageAxis::Slice => 'Z',
        PageAxis::Channel => 'C',
    }
}

fn children<'a, 'b>(node: Node<'a, 'b>, name: &'static str) -> impl Iterator<Item = Node<'a, 'b>> {
    node.children().filter(move |child| child.tag_name().name() == name)
}

fn number(node: Node, name: &str) -> Result<Option<usize>, Problem> {
    let parse = |text: &str| text.trim().parse().ok().filter(|&number| number <= MAX_PLANES);
    let refusal = || format!("its OME-XML has a {name} that is not from 0 to {MAX_PLANES}").into();
    node.attribute(name).map(|text| parse(text).ok_or_else(refusal)).transpose()
}

fn kept(node: Node) -> Attributes {
    let all = node.attributes().filter(|it| KEPT.iter().any(|start| it.name().starts_with(start)));
    all.map(|attribute| (attribute.name().into(), attribute.value().into())).collect()
}

/// The axes of `Pixels`, whose size in channels counts each of a page's `samples`.
fn axes_of(pixels: Node, samples: usize) -> Result<[(PageAxis, usize); 3], Problem> {
    let order = pixels.attribute("DimensionOrder").unwrap_or_default();
    let mut axes = [PageAxis::Time, PageAxis::Slice, PageAxis::Channel].map(|axis| (axis, 1));
    for (axis, len) in &mut axes {
        if !order.contains(letter(*axis)) {
            return Err(format!("its OME-XML has the DimensionOrder {order:?}").into());
        }
        let size = number(pixels, &format!("Size{}", letter(*axis)))?.unwrap_or(1);
        *len = (if *axis == PageAxis::Channel { size / samples.max(1) } else { size }).max(1);
    }
    axes.sort_by_key(|(axis, _)| std::cmp::Reverse(order.find(letter(*axis))));
    Ok(axes)
}

/// Finds the planes of images, for the file at `path`.
struct Search<'a> {
    path: &'a Path,
    uuid: Option<&'a str>,
    /// Every plane is in one file, which must be this one, under whatever name.
    is_alone: bool,
    directories: usize,
    files: Vec<String>,
    /// The planes that may still be listed.
    room: usize,
}

impl Search<'_> {
    fn file_of(&mut self, data: Node) -> Option<usize> {
        let uuid = children(data, "UUID").next().filter(|_| !self.is_alone)?;
        let id = uuid.text().unwrap_or_default().trim();
        let name = uuid.attribute("FileName").unwrap_or(id);
        if self.uuid == Some(id) || self.path.file_name() == Some(name.as_ref()) {
            return None;
        }
        if self.files.last().is_none_or(|last| last != name) {
            self.files.push(name.into());
        }
        Some(self.files.len() - 1)
    }

    /// By their numbers in the order of the axes, of which there are `total`.
    fn planes(
        &mut self,
        pixels: Node,
        axes: [(PageAxis, usize); 3],
        total: usize,
    ) -> Result<BTreeMap<usize, Plane>, Problem> {
        let mut planes = BTreeMap::new();
        for data in children(pixels, "TiffData") {
            let mut first = 0usize;
            for (axis, len) in axes {
                let place = number(data, &format!("First{}", letter(axis)))?.unwrap_or(0);
                first = first.saturating_mul(len).saturating_add(place);
            }
            let start = number(data, "IFD")?;
            let all = if start.is_some() { 1 } else { self.directories };
            let count = number(data, "PlaneCount")?.unwrap_or(all).min(total.saturating_sub(first));
            self.room = self.room.checked_sub(count).ok_or("its OME-XML has too many planes")?;
            let file = self.file_of(data);
            let plane = |step| Plane { file, directory: start.unwrap_or(0) + step };
            planes.extend((0..count).map(|step| (first + step, plane(step))));
        }
        planes.retain(|_, plane| plane.file.is_some() || plane.directory < self.directories);
        Ok(planes)
    }
}

impl Ome {
    /// Reads the description of the file at `path`, which has so many directories, and so many samples for a pixel.
    pub fn parse(
        description: &str,
        path: &Path,
        directories: usize,
        samples: usize,
    ) -> Result<Self, Problem> {
        let text = description.trim_matches(|it: char| it == '\0' || it.is_whitespace());
        if !(text.starts_with('<') && text.contains("openmicroscopy.org")) {
            return Ok(Self::Absent);
        }
        let document =
            Document::parse(text).map_err(|cause| within("its OME-XML is broken", cause))?;
        let root = document.root_element();
        if let Some(pointer) = children(root, "BinaryOnly").next() {
            return Ok(Self::Elsewhere(pointer.attribute("MetadataFile").unwrap_or("").into()));
        }
        let mut homes =
            root.descendants().filter(|node| node.tag_name().name() == "TiffData").map(|data| {
                children(data, "UUID").next().map(|it| (it.text(), it.attribute("FileName")))
            });
        let first = homes.next();
        let mut search = Search {
            path,
            uuid: root.attribute("UUID"),
            is_alone: homes.all(|home| Some(home) == first),
            directories,
            files: Vec::new(),
            room: MAX_PLANES,
        };
        let mut images: Option<Images> = None;
        let mut all = Vec::new();
        for pixels in children(root, "Image").flat_map(|image| children(image, "Pixels")) {
            let axes = axes_of(pixels, samples)?;
            let total = axes.iter().fold(1usize, |count, (_, len)| count.saturating_mul(*len));
            let planes = search.planes(pixels, axes, total)?;
            if !planes.values().any(|plane| plane.file.is_none()) {
                continue;
            }
            if planes.len() < total {
                let held = planes.len();
                return Err(format!("it has {held} of the {total} planes in its OME-XML").into());
            }
            let channels = children(pixels, "Channel").map(kept).collect();
            let images =
                images.get_or_insert(Images { count: 0, axes, pixels: kept(pixels), channels });
            if !images.long_axes().eq(axes.into_iter().filter(|(_, len)| *len > 1)) {
                return Err("its OME images differ in their axes; save each by itself".into());
            }
            images.count += 1;
            all.extend(planes.into_values());
        }
        let series = |images| Self::Series(Series { images, planes: all, files: search.files });
        Ok(images.map_or(Self::Absent, series))
    }
}

impl Series {
    /// The name of each other file that holds a plane, as often as it does.
    pub fn other_files(&self) -> impl Iterator<Item = &str> {
        self.planes.iter().filter_map(|plane| Some(&self.files[plane.file?][..]))
    }
}

/// With TIFF's text being ASCII, all else is a character reference.
fn write_attributes(xml: &mut String, attributes: &[(String, String)]) -> std::fmt::Result {
    for (name, value) in attributes.iter().filter(|(name, _)| name.is_ascii()) {
        write!(xml, " {name}=\"")?;
        for letter in value.chars() {
            match letter {
                ' '..='~' if !"<>&\"".contains(letter) => xml.push(letter),
                _ => write!(xml, "&#{};", u32::from(letter))?,
            }
        }
        xml.push('"');
    }
    Ok(())
}

impl Images {
    fn long_axes(&self) -> impl Iterator<Item = (PageAxis, usize)> {
        self.axes.into_iter().filter(|(_, len)| *len > 1)
    }

    /// The axes that its pages have in an array, without those of length one.
    pub fn lens(&self) -> Vec<usize> {
        let images = Some(self.count).filter(|&count| count > 1);
        images.into_iter().chain(self.long_axes().map(|(_, len)| len)).collect()
    }

    /// The length of an axis.
    pub fn len_of(&self, axis: PageAxis) -> usize {
        self.axes.iter().find(|(own, _)| *own == axis).map_or(1, |(_, len)| *len)
    }

    /// For pages that do not lie as these do, and so have no pixel size.
    pub fn axes_only(&self) -> Self {
        let mut images = self.clone();
        images.pixels.retain(|(name, _)| !name.starts_with("PhysicalSize"));
        images
    }

    /// OME's lengths are µm unless they name another unit.
    pub fn resolution(&self) -> Option<Resolution> {
        let attribute =
            |name: String| Some(&self.pixels.iter().find(|(own, _)| *own == name)?.1[..]);
        let per_centimetre = |axis: char| {
            let units = match attribute(format!("PhysicalSize{axis}Unit")) {
                None | Some("µm" | "um") => 1e4,
                Some("nm") => 1e7,
                Some("mm") => 10.0,
                Some(_) => return None,
            };
            Some(units / attribute(format!("PhysicalSize{axis}"))?.parse::<f64>().ok()?)
        };
        Resolution::new([per_centimetre('X')?, per_centimetre('Y')?], Unit::Centimetre)
    }

    /// The description of a file whose pages are these images in order, each `[height, width, samples]`.
    pub fn to_xml(
        &self,
        [height, width, samples]: [usize; 3],
        depth: SampleType,
    ) -> Result<String, std::fmt::Error> {
        let order = String::from_iter(self.axes.iter().rev().map(|(axis, _)| letter(*axis)));
        let [times, slices, channels] =
            [PageAxis::Time, PageAxis::Slice, PageAxis::Channel].map(|axis| self.len_of(axis));
        let (planes, all_samples) = (times * slices * channels, channels * samples);
        let kind = match depth {
            SampleType::U8 => "uint8",
            SampleType::U16 => "uint16",
            SampleType::F32 => "float",
        };
        let mut xml = format!(
            r#"<?xml version="1.0" encoding="UTF-8"?><OME xmlns="{SCHEMA}" Creator="{SOFTWARE}">"#
        );
        for image in 0..self.count {
            write!(
                xml,
                r#"<Image ID="Image:{image}"><Pixels ID="Pixels:{image}" DimensionOrder="XY{order}" Type="{kind}" SizeX="{width}" SizeY="{height}" SizeZ="{slices}" SizeC="{all_samples}" SizeT="{times}""#
            )?;
            write_attributes(&mut xml, &self.pixels)?;
            xml += if samples > 1 { r#" Interleaved="true">"# } else { ">" };
            for channel in 0..channels {
                write!(
                    xml,
                    r#"<Channel ID="Channel:{image}:{channel}" SamplesPerPixel="{samples}""#
                )?;
                write_attributes(&mut xml, self.channels.get(channel).map_or(&[], |kept| kept))?;
                xml += "/>";
            }
            let first = image * planes;
            write!(xml, r#"<TiffData IFD="{first}" PlaneCount="{planes}"/></Pixels></Image>"#)?;
        }
        Ok(xml + "</OME>")
    }
}
