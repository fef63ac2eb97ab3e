//! An HDF5 file in a browser, where the library of the other platforms cannot open one. It knows no
//! virtual datasets.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use hdf5_reader::error::Error;
use hdf5_reader::{Dataset, Datatype, H5Type, Hdf5File, SliceInfo, SliceInfoElem};

use super::frames_shape;
use super::linked::{self, Trail, lock};
use crate::error::{At, Problem, problem, within};
use crate::input::Input;
use crate::samples::checked_count;
use crate::scan::check_read;
use crate::{Result, SampleType, SamplesMut, Stack};

/// The library lists no member that it cannot open. These are asked for by name, so that the cause is told.
const VITAL: [&str; 3] = ["data", "image_key", "rotation_angle"];
const VIRTUAL_LAYOUT: u8 = 3;

pub(super) struct Container {
    path: PathBuf,
    file: Hdf5File,
    trail: Arc<Mutex<Trail>>,
}

impl Container {
    pub fn open(input: &Input) -> Result<Self, Problem> {
        let trail = Arc::default();
        let file = linked::open(input, &trail)
            .map_err(|cause| within("it cannot be read as HDF5", explain(cause)))?;
        Ok(Self { path: input.path.clone(), file, trail })
    }

    /// The names in a group, and whether each is a group. A dangling link is none.
    pub fn children(&self, above: &str) -> Vec<(String, bool)> {
        let group = if above.is_empty() { self.file.root_group() } else { self.file.group(above) };
        let (groups, mut datasets) =
            group.and_then(|group| group.member_names()).unwrap_or_default();
        for leaf in VITAL.map(String::from) {
            let is_listed = groups.contains(&leaf) || datasets.contains(&leaf);
            if !is_listed && !matches!(self.shape(&format!("{above}/{leaf}")), Ok(None)) {
                datasets.push(leaf);
            }
        }
        groups
            .into_iter()
            .map(|group| (group, true))
            .chain(datasets.into_iter().map(|dataset| (dataset, false)))
            .collect()
    }

    /// Nothing, if there is no such dataset. A link to a missing file is an error.
    pub fn shape(&self, name: &str) -> Result<Option<Vec<usize>>, Problem> {
        let before = lock(&self.trail).missing.len();
        match self.file.dataset(name) {
            Ok(dataset) => Ok(Some(
                dataset.shape().iter().map(|&len| len.try_into()).collect::<Result<_, _>>()?,
            )),
            Err(cause)
                if matches!(root(&cause), Error::DatasetNotFound(_) | Error::GroupNotFound(_)) =>
            {
                let missing = lock(&self.trail).missing.get(before).cloned();
                let refusal = |file| {
                    format!("{name} is in {file}, which was not chosen; choose both together")
                };
                missing.map_or(Ok(None), |file| Err(problem(ErrorKind::NotFound, refusal(file))))
            }
            Err(cause) => Err(within(name, explain(cause))),
        }
    }

    /// The linked files that were not chosen.
    pub fn missing_links(&self) -> Option<crate::Missing> {
        let names = BTreeSet::from_iter(lock(&self.trail).missing.clone());
        (!names.is_empty()).then(|| crate::Missing::Links(names.into_iter().collect()))
    }

    pub fn numbers(&self, name: &str) -> Result<Vec<f64>, Problem> {
        checked_count(&self.shape(name)?.unwrap_or_default())?;
        let dataset = self.file.dataset(name)?;
        numbers(&dataset, &SliceInfo::all(dataset.ndim()))
    }

    /// The first string of a dataset.
    pub fn text(&self, name: &str) -> Option<String> {
        self.file.dataset(name).ok()?.read_strings().ok()?.into_iter().next()
    }

    /// Whether a scalar is there, and neither zero nor false.
    pub fn is_set(&self, name: &str) -> bool {
        let scalar = self
            .file
            .dataset(name)
            .ok()
            .filter(|dataset| dataset.shape().iter().all(|&len| len == 1));
        scalar
            .and_then(|dataset| dataset.read_raw_bytes().ok())
            .is_some_and(|bytes| bytes.iter().any(|&byte| byte != 0))
    }

    /// An attribute of a group, which may be written as text.
    pub fn group_number(&self, group: &str, attribute: &str) -> Option<f64> {
        let attribute = self.file.group(group).ok()?.attribute(attribute).ok()?;
        attribute.read_as_f64().ok().or_else(|| attribute.read_string().ok()?.trim().parse().ok())
    }

    pub fn group_text(&self, group: &str, attribute: &str) -> Option<String> {
        self.file.group(group).ok()?.attribute(attribute).ok()?.read_string().ok()
    }

    pub fn text_attribute(&self, name: &str, attribute: &str) -> Option<String> {
        let attribute = self.file.dataset(name).ok()?.attribute(attribute).ok()?;
        attribute.read_string().ok().or_else(|| attribute.read_strings().ok()?.pop())
    }

    pub fn files(&self) -> Vec<PathBuf> {
        lock(&self.trail).found.iter().cloned().collect()
    }

    pub fn frames(&self, name: &str, is_field: bool) -> Result<Arc<dyn Stack>, Problem> {
        let shape = frames_shape(name, &self.shape(name)?.unwrap_or_default())?;
        Ok(Arc::new(Frames {
            path: self.path.clone(),
            name: name.into(),
            shape,
            dataset: self.file.dataset(name)?,
            may_be_unwritten: super::may_be_unwritten(shape, is_field),
        }))
    }
}

/// The library wraps its errors in the path that was asked for.
fn root(error: &Error) -> &Error {
    match error {
        Error::Context { source, .. } => root(source),
        other => other,
    }
}

/// In a user's words.
fn explain(error: Error) -> Problem {
    match root(&error) {
        Error::InvalidMagic => "it is of another format".into(),
        Error::UnexpectedEof { .. } | Error::OffsetOutOfBounds(_) => "it is cut short".into(),
        Error::Io(cause) if cause.kind() == ErrorKind::UnexpectedEof => "it is cut short".into(),
        Error::UnsupportedLayoutClass(VIRTUAL_LAYOUT) => {
            "it is a virtual dataset, which a browser cannot read; use the command".into()
        }
        Error::UnsupportedFilter(_) => {
            "its compression is none of gzip, LZF, LZ4, Zstandard, bitshuffle and Blosc; repack it with h5repack".into()
        }
        other => other.to_string().into(),
    }
}

/// One of any numeric type. The library's reader is large, and would be compiled once for each.
#[derive(Clone)]
struct Number(f64);

impl H5Type for Number {
    fn hdf5_type() -> Datatype {
        f64::hdf5_type()
    }

    fn from_bytes(bytes: &[u8], stored: &Datatype) -> Result<Self, Error> {
        Ok(Self(match *stored {
            Datatype::FloatingPoint { size: 4, .. } => f32::from_bytes(bytes, stored)?.into(),
            Datatype::FixedPoint { size, signed, .. } => match (size, signed) {
                (1, false) => u8::from_bytes(bytes, stored)?.into(),
                (1, true) => i8::from_bytes(bytes, stored)?.into(),
                (2, false) => u16::from_bytes(bytes, stored)?.into(),
                (2, true) => i16::from_bytes(bytes, stored)?.into(),
                (4, false) => u32::from_bytes(bytes, stored)?.into(),
                (4, true) => i32::from_bytes(bytes, stored)?.into(),
                (_, false) => u64::from_bytes(bytes, stored)? as f64,
                (_, true) => i64::from_bytes(bytes, stored)? as f64,
            },
            _ => f64::from_bytes(bytes, stored)?,
        }))
    }

    fn element_size(stored: &Datatype) -> usize {
        hdf5_reader::dtype_element_size(stored).unwrap_or(0)
    }
}

fn numbers(dataset: &Dataset, part: &SliceInfo) -> Result<Vec<f64>, Problem> {
    if !matches!(
        dataset.dtype(),
        Datatype::FloatingPoint { size: 4 | 8, .. } | Datatype::FixedPoint { .. }
    ) {
        return Err(
            format!("{} does not hold numbers that a browser can read", dataset.name()).into()
        );
    }
    Ok(dataset.read_slice(part).map_err(explain)?.into_iter().map(|Number(value)| value).collect())
}

struct Frames {
    path: PathBuf,
    name: String,
    shape: [usize; 3],
    dataset: Dataset,
    may_be_unwritten: bool,
}

impl Frames {
    /// The values, and whether all their chunks exist. The library fills in those that do not without a
    /// word, but its cache counts those that it fetches.
    fn block(&self, frames: Range<usize>, rows: Range<usize>) -> Result<(Vec<f64>, bool), Problem> {
        let ranges = &[frames, rows, 0..self.shape[2]][3 - self.dataset.ndim()..];
        let selections = ranges.iter().map(|range| SliceInfoElem::Slice {
            start: range.start as u64,
            end: range.end as u64,
            step: 1,
        });
        let before = self.dataset.chunk_cache_stats();
        let values = numbers(&self.dataset, &SliceInfo { selections: selections.collect() })?;
        let after = self.dataset.chunk_cache_stats();
        let fetched = after.hits + after.misses - before.hits - before.misses;
        let chunks = self.dataset.chunks().filter(|_| !values.is_empty());
        let is_whole = chunks.is_none_or(|chunk| {
            let spans = ranges.iter().zip(chunk).map(|(range, len)| {
                range.end.div_ceil(len as usize) as u64 - (range.start / len as usize) as u64
            });
            fetched >= spans.product()
        });
        Ok((values, is_whole))
    }

    /// A block that the file holds.
    fn written(&self, frames: Range<usize>, rows: Range<usize>) -> Result<Vec<f64>, Problem> {
        let (values, is_whole) = self.block(frames, rows.clone())?;
        if is_whole || self.may_be_unwritten {
            return Ok(values);
        }
        let mut missing = Vec::new();
        for frame in 0..self.shape[0] {
            if !self.block(frame..frame + 1, rows.clone())?.1 {
                missing.push(frame);
            }
        }
        Err(within(&self.name, super::unwritten("frame", &missing)))
    }
}

impl Stack for Frames {
    fn path(&self) -> &Path {
        &self.path
    }

    fn shape(&self) -> [usize; 3] {
        self.shape
    }

    fn sample_type(&self) -> SampleType {
        match self.dataset.dtype() {
            Datatype::FixedPoint { size: 1, signed: false, .. } => SampleType::U8,
            Datatype::FixedPoint { size: 2, signed: false, .. } => SampleType::U16,
            _ => SampleType::F32,
        }
    }

    fn read(&self, frames: Range<usize>, rows: Range<usize>, mut target: SamplesMut) -> Result<()> {
        check_read(self, &frames, &rows, &mut target)?;
        let values = self.written(frames, rows).at(&self.path)?;
        match target {
            SamplesMut::U8(samples) => {
                samples.iter_mut().zip(values).for_each(|(to, value)| *to = value as u8)
            }
            SamplesMut::U16(samples) => {
                samples.iter_mut().zip(values).for_each(|(to, value)| *to = value as u16)
            }
            SamplesMut::F32(samples) => {
                samples.iter_mut().zip(values).for_each(|(to, value)| *to = value as f32)
            }
        }
        Ok(())
    }

    fn grain(&self) -> [usize; 2] {
        match self.dataset.chunks().as_deref() {
            Some(&[frames, rows, _]) => [frames as usize, rows as usize],
            _ => [1, 1],
        }
    }
}
