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
use crate::folder::{entries, in_any_case};
use crate::format::Format;
use crate::input::Input;
use crate::{Error, Field, Result, Scan};
use settings::Settings;

/// A scanner takes a few thousand.
const MAX_FRAMES: f64 = 1e6;

/// What a scanner's file says of its cone beam.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Cone {
    /// In millimetres.
    pub source_to_axis: f64,
    /// In millimetres.
    pub source_to_detector: f64,
    /// How far the source's plane is from the middle row. The makers do not say to which side.
    pub rows_off_middle: f64,
}

/// A scan's files by their numbers.
type Frames = BTreeMap<usize, Input>;

/// What either maker's file comes down to.
#[derive(Clone, PartialEq)]
struct Description {
    maker: &'static str,
    /// That of the frames, beside the file.
    folder: String,
    /// A frame's name is this, the separator and its number.
    name: String,
    separator: String,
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

    /// Those of some files that are named as the frames of a scan of this name, by their numbers.
    fn frames_among(&self, files: &[Input], name: &str) -> Frames {
        let prefix = format!("{name}{}", self.separator).to_lowercase();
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

    /// Finds its frames, given the files beside it.
    ///
    /// The names inside the file are in the code page of the scanner's computer, and are not changed when a
    /// scan is renamed. Where they lead to nothing, the file's own name stands in for them.
    fn find_frames(&mut self, input: &Input, beside: &[Input]) -> Frames {
        let own = bruker::reconstructed_scan(input)
            .unwrap_or_else(|| input.path.file_stem().unwrap_or_default().to_string_lossy().into());
        let listed = |folder: &str| {
            let path = in_any_case(&input.path.with_file_name(folder.replace('\\', "/")))?;
            entries(&path).ok()
        };
        let in_folder = (!self.folder.is_empty())
            .then(|| listed(&self.folder).or_else(|| listed(&own)))
            .flatten();
        for name in [self.name.clone(), own] {
            for files in in_folder.as_deref().into_iter().chain([beside]) {
                let frames = self.frames_among(files, &name);
                if !frames.is_empty() {
                    self.name = name;
                    return frames;
                }
            }
        }
        Frames::new()
    }

    fn open(self, input: &Input, mut found: Frames) -> Result<Scan> {
        let prefix = format!("{}{}", self.name, self.separator);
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
            let problem =
                format!("of its {} frames, {prefix}{first:04}.tif is missing{more}", numbers.len());
            return Err(Error::of_kind(ErrorKind::NotFound, &input.path, problem));
        }
        let frames = Vec::from_iter(numbers.filter_map(|number| found.remove(&number)));
        let count = frames.len();
        let folder = frames[0].place.with_file_name(".");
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
            origin: format!("a {} scan of {count} TIFF files, named {prefix}…", self.maker),
            files: [input]
                .into_iter()
                .chain(found.values())
                .map(|file| file.place.clone())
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
    let mut description = Description::read(input)?;
    let frames = description.find_frames(input, beside);
    description.open(input, frames)
}

/// The scan of a folder's parameter file, if it has one.
pub(super) fn open_among(folder: &Path, entries: &[Input]) -> Result<Option<Scan>> {
    let mut scans = Vec::new();
    for input in entries.iter().filter(|file| is_parameter_file(&file.path)) {
        let mut description = match Description::read(input) {
            Ok(description) => description,
            // Any program may leave a log.
            Err(_)
                if Format::of(&input.path) == Some(Format::Bruker) && !bruker::has_cone(input) =>
            {
                continue;
            }
            Err(error) => return Err(error),
        };
        let frames = description.find_frames(input, entries);
        // Without its scan's frames, a reconstruction's log lies beside the slices.
        if !frames.is_empty() || bruker::reconstructed_scan(input).is_none() {
            scans.push((input, description, frames));
        }
    }
    // A file without frames counts only if none has any. Opening it then tells which are missing.
    if scans.iter().any(|(.., frames)| !frames.is_empty()) {
        scans.retain(|(.., frames)| !frames.is_empty());
    }
    // Copies and reconstructions' logs say the same as the original, and have longer names.
    scans.sort_by_key(|(input, ..)| input.path.as_os_str().len());
    let mut scans = scans.into_iter();
    let Some((input, description, frames)) = scans.next() else { return Ok(None) };
    let differs = |(_, other, files): &(_, Description, Frames)| {
        let paths = |frames: &Frames| Vec::from_iter(frames.values().map(|file| file.path.clone()));
        paths(files) != paths(&frames)
            || *other != Description { name: other.name.clone(), ..description.clone() }
    };
    if let Some((other, ..)) = scans.find(differs) {
        let [first, other] =
            [input, other].map(|file| file.path.file_name().unwrap_or_default().display());
        let problem = format!(
            "it holds several scans, or several descriptions of one, such as {first} and {other}; name one of those files"
        );
        return Err(Error::of_kind(ErrorKind::InvalidInput, folder, problem));
    }
    description.open(input, frames).map(Some)
}
