//! Reads numbers from datasets of any numeric type.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rust_hdf5::{DatatypeMessage, H5Dataset, H5File, Hdf5Error};

use super::deflate::Deflated;
use super::storage::Storage;
use crate::error::{At, Problem, problem, within};
use crate::input::Input;
use crate::runs::name_frames;
use crate::samples::checked_count;
use crate::scan::check_read;
use crate::{Result, SampleType, SamplesMut, Stack};

/// In a dataset of up to so many frames, an error names all that are missing, and not only those being read.
const NAMED_FRAMES: usize = 1 << 20;

/// Facilities' network file systems often have no locks.
pub(super) fn open_file(path: &Path) -> Result<H5File> {
    // The library's errors do not tell their kind.
    std::fs::File::open(path).at(path)?;
    let file = H5File::options().best_effort_locking().open(path);
    let explain = |cause: Hdf5Error| match cause.to_string().contains("truncated file") {
        true => within("it is cut short, and lacks its last frames", cause),
        false => within("it cannot be read as HDF5", cause),
    };
    file.map_err(explain).at(path)
}

/// The dataset of this name, or `None` if there is none. A link to a missing file is an error.
pub(super) fn find(file: &H5File, name: &str) -> Result<Option<H5Dataset>, Problem> {
    match file.dataset(name) {
        Ok(dataset) => Ok(Some(dataset)),
        Err(Hdf5Error::NotFound(_)) => Ok(None),
        // The link is a group above it, which may well lack this member.
        Err(Hdf5Error::DanglingLink { link, .. })
            if link.trim_matches('/') != name.trim_matches('/') =>
        {
            Ok(None)
        }
        Err(Hdf5Error::ExternalFileNotFound { file, .. }) => {
            Err(problem(ErrorKind::NotFound, format!("{name} is in {file}, which is missing")))
        }
        Err(cause) => Err(within(name, cause)),
    }
}

pub(super) fn shape(dataset: &H5Dataset) -> Result<Vec<usize>, Problem> {
    dataset.shape()?.into_iter().map(|len| Ok(len.try_into()?)).collect()
}

/// A block of any numeric type. The library converts only within floats and within integers.
fn block_as_f64(dataset: &H5Dataset, starts: &[u64], counts: &[u64]) -> Result<Vec<f64>, Problem> {
    Ok(match dataset.datatype()? {
        DatatypeMessage::FloatingPoint { .. } => dataset.read_numeric_slice_as(starts, counts)?,
        _ => {
            let integers = dataset.read_numeric_slice_as::<i64>(starts, counts)?;
            integers.into_iter().map(|integer| integer as f64).collect()
        }
    })
}

/// All values of a small dataset.
pub(super) fn numbers(dataset: &H5Dataset) -> Result<Vec<f64>, Problem> {
    checked_count(&shape(dataset)?)?;
    let counts = dataset.shape()?;
    if counts.is_empty() {
        // A scalar has no block to select.
        let whole = || {
            Ok(dataset
                .read_numeric_as::<i64>()?
                .into_iter()
                .map(|integer| integer as f64)
                .collect())
        };
        return dataset.read_numeric_as().or_else(|_| whole());
    }
    block_as_f64(dataset, &vec![0; counts.len()], &counts)
}

/// A dataset of frames.
pub(super) struct Frames {
    input: Input,
    name: String,
    shape: [usize; 3],
    grain: [usize; 2],
    /// The dataset is one frame, without an axis for frames.
    is_single: bool,
    /// If the dataset has four axes, the length of the second.
    per_step: Option<usize>,
    sample_type: SampleType,
    /// The stored type is the sample type, so it is read in place.
    is_sample: bool,
    storage: Storage,
    /// Frames that were never written are read as the fill value, and are no error.
    may_be_unwritten: bool,
    /// A handle serves one thread at a time, so each reader takes its own.
    idle: Mutex<Vec<Handle>>,
}

struct Handle {
    dataset: H5Dataset,
    deflated: Option<Deflated>,
}

impl From<H5Dataset> for Handle {
    fn from(dataset: H5Dataset) -> Self {
        Self { deflated: Deflated::of(&dataset), dataset }
    }
}

impl Frames {
    pub fn new(
        input: &Input,
        name: &str,
        dataset: H5Dataset,
        storage: Storage,
        is_field: bool,
    ) -> Result<Self, Problem> {
        let stored = shape(&dataset)?;
        let (shape, per_step) = match stored[..] {
            [steps, views, rows, columns] => {
                let frames = [steps.saturating_mul(views), rows, columns];
                (super::frames_shape(name, &frames)?, Some(views))
            }
            _ => (super::frames_shape(name, &stored)?, None),
        };
        let is_single = stored.len() == 2;
        let grain = match dataset.chunk_dims().as_deref() {
            // Its sources are most often compressed by the frame.
            _ if !dataset.virtual_mappings()?.is_empty() => [1, shape[1]],
            Some(&[.., frames, rows, _]) if !dataset.filters()?.is_empty() => {
                [frames as usize, rows as usize]
            }
            _ => [1, 1],
        };
        let (sample_type, is_sample) = match dataset.datatype()? {
            DatatypeMessage::FixedPoint { size: 1, signed: false, .. } => (SampleType::U8, true),
            DatatypeMessage::FixedPoint { size: 2, signed: false, .. } => (SampleType::U16, true),
            DatatypeMessage::FloatingPoint { size, .. } => (SampleType::F32, size == 4),
            DatatypeMessage::FixedPoint { .. } => (SampleType::F32, false),
            other => return Err(format!("{name} holds {other}, not numbers").into()),
        };
        let idle = Mutex::new(vec![dataset.into()]);
        Ok(Self {
            input: input.clone(),
            name: name.into(),
            shape,
            grain,
            is_single,
            per_step,
            sample_type,
            is_sample,
            storage,
            may_be_unwritten: super::may_be_unwritten(shape, is_field),
            idle,
        })
    }

    /// A frame's step, and its place in that.
    fn place_of(&self, frame: usize) -> (usize, usize) {
        self.per_step.map_or((0, frame), |views| (frame / views.max(1), frame % views.max(1)))
    }

    /// The frames lie within one step.
    fn read_block(
        &self,
        Handle { dataset, deflated }: &mut Handle,
        frames: Range<usize>,
        rows: Range<usize>,
        mut target: SamplesMut,
    ) -> Result<(), Problem> {
        if let Some(deflated) = deflated
            && deflated.read(dataset, frames.clone(), rows.clone(), target.bytes()).is_some()
        {
            return Ok(());
        }
        let skipped = usize::from(self.is_single) + usize::from(self.per_step.is_none());
        let (step, first) = self.place_of(frames.start);
        let starts = [step, first, rows.start, 0].map(|start| start as u64);
        let counts = [1, frames.len(), rows.len(), self.shape[2]].map(|len| len as u64);
        let starts = &starts[skipped..];
        let counts = &counts[skipped..];
        match target {
            SamplesMut::U8(values) => dataset.read_slice_into(values, starts, counts)?,
            SamplesMut::U16(values) => dataset.read_slice_into(values, starts, counts)?,
            SamplesMut::F32(values) if self.is_sample => {
                dataset.read_slice_into(values, starts, counts)?
            }
            SamplesMut::F32(values) => {
                let wide = block_as_f64(dataset, starts, counts)?;
                values.iter_mut().zip(wide).for_each(|(value, wide)| *value = wide as f32);
            }
        }
        Ok(())
    }

    /// What was never written reads as one value. So only a frame with such a run is looked up.
    fn check_written(
        &self,
        frames: Range<usize>,
        rows: &Range<usize>,
        bytes: &[u8],
    ) -> Result<(), Problem> {
        let size = self.sample_type.bytes();
        let row_bytes = self.shape[2] * size;
        if self.may_be_unwritten || bytes.is_empty() {
            return Ok(());
        }
        // Any run of the narrowest length covers one of these windows.
        let window = self.storage.narrowest.div_ceil(2).max(1) * size;
        let is_even = |samples: &[u8]| samples[size..] == samples[..window - size];
        let is_suspect =
            |frame: &[u8]| frame.chunks(row_bytes).any(|row| row.chunks_exact(window).any(is_even));
        let suspects =
            frames.zip(bytes.chunks(rows.len() * row_bytes)).filter(|(_, frame)| is_suspect(frame));
        let mut suspects: Vec<_> = suspects.map(|(number, _)| number).collect();
        if let (Some(_), Some(&frame)) = (self.per_step, suspects.first()) {
            let (step, first) = self.place_of(frame);
            let views = first..first + suspects[suspects.len() - 1] - frame + 1;
            let is_whole = self.storage.missing(&[step], &views)?.is_empty();
            return if is_whole { Ok(()) } else { Err(super::unwritten("step", &[step]).into()) };
        }
        let (noun, across) =
            if self.is_single { ("row", &(0..usize::MAX)) } else { ("frame", rows) };
        if self.is_single && !suspects.is_empty() {
            suspects = rows.clone().collect();
        }
        let found = self.storage.missing(&suspects, across)?;
        if found.is_empty() {
            return Ok(());
        }
        let all = match self.storage.frames() {
            count @ ..=NAMED_FRAMES => self.storage.missing(&Vec::from_iter(0..count), across)?,
            _ => found,
        };
        Err(super::unwritten(noun, &all).into())
    }
}

impl Stack for Frames {
    fn path(&self) -> &Path {
        &self.input.path
    }

    fn shape(&self) -> [usize; 3] {
        self.shape
    }

    fn sample_type(&self) -> SampleType {
        self.sample_type
    }

    fn frames_per_step(&self) -> Option<usize> {
        self.per_step
    }

    fn grain(&self) -> [usize; 2] {
        self.grain
    }

    fn read(&self, frames: Range<usize>, rows: Range<usize>, mut target: SamplesMut) -> Result<()> {
        check_read(self, &frames, &rows, &mut target)?;
        let (step, first) = self.place_of(frames.start);
        if let Some(views) = self.per_step.filter(|&views| first + frames.len() > views) {
            let (end, size) = ((step + 1) * views, target.bytes().len() / frames.len());
            let parts = std::iter::once(frames.start..end).chain(
                (end..frames.end).step_by(views).map(|first| first..frames.end.min(first + views)),
            );
            return parts.into_iter().try_for_each(|part| {
                let bytes = &mut target.bytes()[(part.start - frames.start) * size..];
                let block = crate::samples_in(self.sample_type, &mut bytes[..part.len() * size]);
                self.read(part, rows.clone(), block)
            });
        }
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = idle().pop();
        if self.storage.is_unfilled {
            target.bytes().fill(0);
        }
        let open = || Ok::<_, Problem>(open_file(&self.input.place)?.dataset(&self.name)?.into());
        let outcome = spare.map_or_else(open, Ok).and_then(|mut handle| {
            let block = crate::samples_in(self.sample_type, target.bytes());
            self.read_block(&mut handle, frames.clone(), rows.clone(), block)?;
            idle().push(handle);
            Ok(())
        });
        let steps = self.per_step.map(|_| step..step + 1);
        let stored = steps.as_ref().unwrap_or(if self.is_single { &rows } else { &frames });
        let outcome = self.storage.check_files(stored).and(outcome);
        let outcome = outcome.map_err(|cause| within(name_frames(&frames), cause));
        let outcome = outcome.and_then(|()| self.check_written(frames, &rows, target.bytes()));
        outcome.map_err(|cause| within(&self.name, cause)).at(self.path())
    }

    fn files(&self) -> Vec<PathBuf> {
        let mut files = BTreeSet::new();
        self.storage.add_files(&mut files);
        files.into_iter().collect()
    }
}
