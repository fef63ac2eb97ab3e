//! The parameter files of laboratory scanners, each beside a TIFF for each projection.

mod bruker;
mod nikon;
mod settings;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use super::tiffs::Tiffs;
use crate::error::{At, Problem};
use crate::format::Format;
use crate::input::Input;
use crate::{Error, Field, Result, Scan};
use settings::Settings;

/// A scanner takes a few thousand.
const MAX_FRAMES: f64 = 1e6;

/// What a scanner's file says of its cone beam.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cone {
    /// In millimetres.
    pub source_to_axis: f64,
    /// In millimetres.
    pub source_to_detector: f64,
    /// How far the source's plane is from the middle row. The makers do not say to which side.
    pub rows_off_middle: f64,
}

/// What either maker's file comes down to.
struct Description {
    maker: &'static str,
    /// That of the frames, beside the file.
    folder: String,
    /// A frame's name is this and its number.
    prefix: String,
    first_number: usize,
    count: usize,
    /// The count may include a file that is no projection.
    may_lack_last: bool,
    /// The counts of air.
    white: f64,
    first_degrees: f64,
    step_degrees: f64,
    /// The width and the height of a pixel at the axis, in µm.
    voxel: [f64; 2],
    cone: Cone,
}

impl Description {
    fn read(input: &Input) -> Result<Self> {
        let describe = || -> Result<Self, Problem> {
            let settings = Settings::read(input)?;
            match Format::of(&input.path) {
                Some(Format::Nikon) => nikon::describe(&settings),
                _ => bruker::describe(&settings),
            }
        };
        describe().at(&input.path)
    }

    /// Those of some files that are named as its frames are, by their numbers.
    fn frames_among(&self, files: &[Input]) -> BTreeMap<usize, Input> {
        let prefix = self.prefix.to_lowercase();
        let numbered = |file: &Input| {
            let stem = file.path.file_stem()?.to_string_lossy().to_lowercase();
            let digits = stem
                .strip_prefix(&prefix)
                .filter(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()))?;
            Some((digits.parse().ok()?, file.clone()))
        };
        files
            .iter()
            .filter(|file| Format::of(&file.path) == Some(Format::Tiff))
            .filter_map(numbered)
            .collect()
    }

    /// Where its frames may be, given the files beside it.
    fn candidates(&self, input: &Input, beside: &[Input]) -> Result<Vec<Input>> {
        if !self.folder.is_empty() {
            let folder = input.path.with_file_name(self.folder.replace('\\', "/"));
            return crate::folder::entries(&folder);
        }
        Ok(beside.into())
    }

    fn open(self, input: &Input, files: &[Input]) -> Result<Scan> {
        let mut found = self.frames_among(files);
        let mut numbers = self.first_number..self.first_number + self.count;
        if self.may_lack_last && self.count > 1 && !found.contains_key(&(numbers.end - 1)) {
            numbers.end -= 1;
        }
        let missing = Vec::from_iter(numbers.clone().filter(|number| !found.contains_key(number)));
        if let [first, others @ ..] = &missing[..] {
            let more = if others.is_empty() {
                String::new()
            } else {
                format!(", and {} more", others.len())
            };
            let problem = format!(
                "of its {} frames, {}{first:04}.tif is missing{more}",
                numbers.len(),
                self.prefix
            );
            return Err(Error::of_kind(ErrorKind::NotFound, &input.path, problem));
        }
        let frames = Vec::from_iter(numbers.filter_map(|number| found.remove(&number)));
        let count = frames.len();
        let folder = frames[0].path.with_file_name(".");
        let scan = Scan::new(Arc::new(Tiffs::open(&input.path, frames)?));
        if scan.projections.shape()[0] != count {
            return Err("its frames' files have several pages each").at(&input.path);
        }
        Ok(Scan {
            flat: Some(Field::Constant(self.white as f32)),
            degrees: Some(
                (0..count)
                    .map(|step| self.first_degrees + step as f64 * self.step_degrees)
                    .collect(),
            ),
            pixel_size: Some(self.voxel[0]),
            pixel_height: Some(self.voxel[1]),
            cone: Some(self.cone),
            origin: format!("a {} scan of {count} TIFF files, named {}…", self.maker, self.prefix),
            files: [input]
                .into_iter()
                .chain(found.values())
                .map(|file| file.path.clone())
                .chain([folder])
                .collect(),
            ..scan
        })
    }
}

pub(super) fn is_parameter_file(path: &Path) -> bool {
    matches!(Format::of(path), Some(Format::Nikon | Format::Bruker))
}

/// Unlike a log, which any program may leave.
#[cfg(target_family = "wasm")]
pub(super) fn is_of_scanner(file: &Input) -> bool {
    match Format::of(&file.path) {
        Some(Format::Bruker) => bruker::has_cone(file),
        format => format == Some(Format::Nikon),
    }
}

/// The scan that a parameter file describes, among the files beside it.
pub(super) fn open(input: &Input, beside: &[Input]) -> Result<Scan> {
    let description = Description::read(input)?;
    let files = description.candidates(input, beside)?;
    description.open(input, &files)
}

/// The scan of a folder's parameter file, if it has one whose frames are there.
pub(super) fn open_among(folder: &Path, entries: &[Input]) -> Result<Option<Scan>> {
    let mut scans = Vec::new();
    for input in entries.iter().filter(|file| is_parameter_file(&file.path)) {
        let description = match Description::read(input) {
            Ok(description) => description,
            // Any program may leave a log.
            Err(_)
                if Format::of(&input.path) == Some(Format::Bruker) && !bruker::has_cone(input) =>
            {
                continue;
            }
            Err(error) => return Err(error),
        };
        let files = description.candidates(input, entries).unwrap_or_default();
        if !description.frames_among(&files).is_empty() {
            scans.push((input, description, files));
        }
    }
    // A reconstruction's log repeats its scan's, and has a longer name.
    scans.sort_by_key(|(input, ..)| input.path.as_os_str().len());
    let mut scans = scans.into_iter();
    let Some((input, description, files)) = scans.next() else { return Ok(None) };
    if let Some((other, ..)) = scans.find(|(_, other, _)| other.prefix != description.prefix) {
        let [first, other] =
            [input, other].map(|file| file.path.file_name().unwrap_or_default().display());
        let problem =
            format!("it holds several scans, such as {first} and {other}; name one of those files");
        return Err(Error::of_kind(ErrorKind::InvalidInput, folder, problem));
    }
    description.open(input, &files).map(Some)
}
