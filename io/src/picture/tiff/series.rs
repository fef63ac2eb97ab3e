//! The pages of an OME-TIFF in the order of its axes, and the files that those are in.

use std::io::Read;
use std::path::Path;

use tiff::tags::Tag;

use super::{Reader, open, relabelled};
use crate::error::Problem;
use crate::input::Input;
use crate::picture::metadata::PageAxis;
use crate::picture::ome::{Images, Ome};

/// Micro-Manager writes two descriptions, OME's and then ImageJ's, of which the decoder keeps the last.
pub(crate) fn first_description(reader: &mut Reader) -> Result<String, Problem> {
    let Some((value, word)) = relabelled::find_entry(reader, Tag::ImageDescription)? else {
        return Ok(String::new());
    };
    reader.goto_offset_u64(value - word)?;
    let mut read =
        || if word == 8 { reader.read_long8() } else { reader.read_long().map(u64::from) };
    let (len, start) = (read()?, read()?);
    let mut bytes = Vec::new();
    // A text so short that it stands in the entry itself is no XML.
    if len > word {
        reader.goto_offset_u64(start)?;
        reader.inner().take(len).read_to_end(&mut bytes)?;
    }
    Ok(String::from_utf8_lossy(&bytes).into())
}

fn read(reader: &mut Reader, path: &Path, directories: usize) -> Result<Ome, Problem> {
    reader.seek_to_image(0)?;
    let samples = reader.find_tag_unsigned(Tag::SamplesPerPixel)?.unwrap_or(1u16);
    Ome::parse(&first_description(reader)?, path, directories, samples.into())
}

fn split(other: &str, advice: &str) -> Problem {
    format!("it is only a part of an OME-TIFF series that also has {other}; {advice}").into()
}

/// The images of a picture's file, if it is an OME-TIFF. It puts the `numbers` of its pages in their order.
pub(super) fn order_pages(
    reader: &mut Reader,
    path: &Path,
    numbers: &mut Vec<usize>,
) -> Result<Option<Images>, Problem> {
    const ADVICE: &str = "save the series as one file";
    let series = match read(reader, path, numbers.last().map_or(0, |last| last + 1))? {
        Ome::Absent => return Ok(None),
        Ome::Elsewhere(other) => return Err(split(&other, ADVICE)),
        Ome::Series(series) => series,
    };
    if let Some(other) = series.other_files().next() {
        return Err(split(other, ADVICE));
    }
    let (planes, pages) = (series.planes.len(), numbers.len());
    if planes >= pages {
        *numbers = series.planes.iter().map(|plane| plane.directory).collect();
        return Ok(Some(series.images));
    }
    // Pages were added to a plain stack, or each page describes only itself.
    match series.images.lens().len() {
        0 | 1 if series.images.len_of(PageAxis::Channel) == 1 => Ok(None),
        _ => Err(format!("it has {pages} pages, but its OME-XML has {planes} planes").into()),
    }
}

/// The file and the page of each frame, and the frames of each time if there are several of both.
type Order = (Vec<(usize, usize)>, Option<usize>);

/// The order of the frames, if the first of a scan's files has OME-XML for all their pages.
/// `counts` has the pages of each. A series of which files are lacking, or with channels, is refused.
pub(crate) fn order_frames(files: &[Input], counts: &[usize]) -> Result<Option<Order>, Problem> {
    const ADVICE: &str = "name the folder that holds all its files";
    let path = &files[0].path;
    let series = match read(&mut open(&files[0])?, path, counts[0])? {
        Ome::Series(series) => series,
        Ome::Elsewhere(other) if files.len() == 1 => return Err(split(&other, ADVICE)),
        _ => return Ok(None),
    };
    if let channels @ 2.. = series.images.len_of(PageAxis::Channel) {
        return Err(format!("it has {channels} channels, but a scan's frames have one").into());
    }
    let numbers = std::collections::HashMap::<_, _>::from_iter(
        files.iter().enumerate().map(|(number, file)| (file.path.file_name(), number)),
    );
    let number_of = |name: &str| numbers.get(&Path::new(name).file_name()).copied();
    // In a folder, flats and darks of the series have been set aside by their names.
    let is_aside =
        |name: &str| files.len() > 1 && Input::new(path.with_file_name(name)).len().is_ok();
    if let Some(other) = series.other_files().find(|it| number_of(it).is_none() && !is_aside(it)) {
        return Err(split(other, ADVICE));
    }
    let mut frames = Vec::new();
    for plane in &series.planes {
        let Some(file) = plane.file.map_or(Some(0), |file| number_of(&series.files[file])) else {
            continue;
        };
        if plane.directory >= counts[file] {
            let name = files[file].path.display();
            return Err(format!("{name} lacks page {} of their series", plane.directory).into());
        }
        frames.push((file, plane.directory));
    }
    let long = Vec::from_iter(series.images.axes.into_iter().filter(|&(_, len)| len > 1));
    let per_step = match long[..] {
        [(PageAxis::Time, steps), (_, views)] if steps * views == frames.len() => Some(views),
        _ => None,
    };
    Ok((frames.len() == counts.iter().sum::<usize>()).then_some((frames, per_step)))
}
