//! The parameter files of laboratory scanners, each beside a TIFF for each projection.

mod bruker;
mod nikon;
mod phoenix;
mod settings;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::tiffs::Tiffs;
use crate::error::{At, Problem};
use crate::folder::{entries, in_any_case};
use crate::format::Format;
use crate::input::Input;
use crate::{Error, Field, Missing, Result, SampleType, SamplesMut, Scan, ScanOptions, Stack};
use settings::Settings;

/// A scanner takes a few thousand.
const MAX_FRAMES: f64 = 1e6;
/// The way round a maker's file of a helical scan, none of which says how its pitch is counted.
const HELIX: &str =
    "for a helix, give a quoted pattern of its frames, with `pitch` and the distances";

/// What a scanner's file says of its cone beam.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Cone {
    /// In millimetres.
    pub source_to_axis: f64,
    /// In millimetres.
    pub source_to_detector: f64,
    /// How far the source's plane is from the middle row. The makers do not say to which side.
    pub rows_off_middle: f64,
    /// The millimetres by which the axis stands beside the ray that is square to the detector, toward higher
    /// columns.
    pub axis_offset: f64,
}

impl Cone {
    pub(crate) fn new(source_to_axis: f64, source_to_detector: f64) -> Self {
        Self { source_to_axis, source_to_detector, rows_off_middle: 0.0, axis_offset: 0.0 }
    }
}

/// A scan's files by their numbers.
type Frames = BTreeMap<usize, Input>;

/// What any maker's file comes down to.
#[derive(Clone, Default, PartialEq)]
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
    /// The counts that scattering adds.
    scattered: Option<f64>,
    polynomial: Option<[f64; 5]>,
    /// The rows and the columns of a frame, or zeros.
    size: [usize; 2],
    first_degrees: f64,
    step_degrees: f64,
    /// The width and the height of a pixel at the axis, in µm.
    voxel: [f64; 2],
    cone: Cone,
    /// A list of angles beside the file takes the place of the steps.
    takes_list: bool,
    /// As in a [`Scan`].
    center: Option<f64>,
    tilt: Option<f64>,
    lamino_angle: Option<f64>,
}

/// The frames of a scan that lacks some.
struct Absent(PathBuf, [usize; 3], String);

impl Stack for Absent {
    fn path(&self) -> &Path {
        &self.0
    }

    fn shape(&self) -> [usize; 3] {
        self.1
    }

    fn sample_type(&self) -> SampleType {
        SampleType::U16
    }

    fn read(&self, _: Range<usize>, _: Range<usize>, _: SamplesMut) -> Result<()> {
        Err(Error::of_kind(ErrorKind::NotFound, &self.0, &self.2))
    }
}

impl Description {
    fn read(input: &Input) -> Result<Self> {
        let describe = || -> Result<Self, Problem> {
            let settings = Settings::read(input)?;
            match Format::of(&input.path) {
                Some(Format::Nikon) => nikon::describe(&settings),
                Some(Format::Phoenix) => phoenix::describe(&settings),
                _ => bruker::describe(&settings),
            }
        };
        describe().at(&input.path)
    }

    /// The files among these that are named as the frames of a scan of this name, by their numbers.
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
        if self.name.is_empty() {
            self.name.clone_from(&own);
        }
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

    /// The stack of these numbers, and what is missing of it.
    fn stack(
        &self,
        input: &Input,
        found: &mut Frames,
        numbers: Range<usize>,
    ) -> Result<(Arc<dyn Stack>, Option<String>)> {
        let count = numbers.len();
        let missing = Vec::from_iter(numbers.clone().filter(|number| !found.contains_key(number)));
        if let [first, others @ ..] = &missing[..] {
            let more = if others.is_empty() {
                String::new()
            } else {
                format!(", and {} more", others.len())
            };
            let (name, separator) = (&self.name, &self.separator);
            let problem =
                format!("of its {count} frames, {name}{separator}{first:04}.tif is missing{more}");
            let shape = [count, self.size[0], self.size[1]];
            return Ok((
                Arc::new(Absent(input.path.clone(), shape, problem.clone())),
                Some(problem),
            ));
        }
        let frames =
            Tiffs::open(&input.path, numbers.filter_map(|it| found.remove(&it)).collect())?;
        if frames.shape()[0] != count {
            return Err("its frames' files have several pages each").at(&input.path);
        }
        Ok((Arc::new(frames), None))
    }

    fn open(self, input: &Input, mut found: Frames, options: &ScanOptions) -> Result<Scan> {
        let mut numbers = self.first_number..self.first_number + self.count;
        if self.may_lack_last && self.count > 1 && !found.contains_key(&(numbers.end - 1)) {
            numbers.end -= 1;
        }
        let folder = found.values().next().map(|frame| frame.place.with_file_name("."));
        let (count, maker) = (numbers.len(), self.maker);
        let (stack, missing) = self.stack(input, &mut found, numbers)?;
        if let Some(problem) = missing.as_ref().filter(|_| !options.may_lack_frames) {
            return Err(Error::of_kind(ErrorKind::NotFound, &input.path, problem));
        }
        let mut origin =
            format!("a {maker} scan of {count} TIFF files, named {}{}…", self.name, self.separator);
        let steps = (0..count).map(|step| self.first_degrees + step as f64 * self.step_degrees);
        let mut degrees = steps.collect();
        let list = nikon::list_of_angles(input, &self.name)
            .filter(|_| self.takes_list && !options.skips_angles);
        if let Some(list) = &list {
            degrees = nikon::read_list(list, count, self.first_degrees).at(&list.path)?;
            origin += &format!(", angles {}", list.path.display());
        }
        let others = [input].into_iter().chain(found.values()).chain(&list);
        Ok(Scan {
            flat: Some(Field::Constant(self.white as f32)),
            dark: self.scattered.map(|counts| Field::Constant(counts as f32)),
            polynomial: self.polynomial,
            degrees: Some(degrees),
            pixel_size: Some(self.voxel[0]),
            pixel_height: Some(self.voxel[1]),
            cone: Some(self.cone),
            center: self.center,
            tilt: self.tilt,
            lamino_angle: self.lamino_angle,
            origin,
            missing: missing.map(Missing::Projections),
            files: others.map(|file| file.place.clone()).chain(folder).collect(),
            ..Scan::new(stack)
        })
    }
}

pub(super) fn is_parameter_file(path: &Path) -> bool {
    matches!(Format::of(path), Some(Format::Nikon | Format::Bruker | Format::Phoenix))
}

/// Unlike a log, which any program may leave.
#[cfg(target_family = "wasm")]
pub(super) fn is_of_scanner(file: &Input) -> bool {
    match Format::of(&file.path) {
        Some(Format::Bruker) => bruker::has_cone(file),
        _ => is_parameter_file(&file.path),
    }
}

/// The scan that a parameter file describes, among the files beside it.
pub(super) fn open(input: &Input, beside: &[Input], options: &ScanOptions) -> Result<Scan> {
    let mut description = Description::read(input)?;
    let frames = description.find_frames(input, beside);
    description.open(input, frames, options)
}

/// The scan of a folder's parameter file, if it has one.
pub(super) fn open_among(
    folder: &Path,
    entries: &[Input],
    options: &ScanOptions,
) -> Result<Option<Scan>> {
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
    description.open(input, frames, options).map(Some)
}
