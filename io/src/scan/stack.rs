//! A detector's frames, and the ways to read them.

use std::io::ErrorKind;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ndarray::Array2;
use rayon::prelude::*;

use super::arrays::{self, Flat};
use crate::error::{At, Problem, problem, unsuitable};
use crate::samples::each_type;
use crate::{Result, SampleType, Samples, SamplesMut, Scan};

/// One thread reads about this much at a time.
const TASK_BYTES: usize = 2 << 20;
/// The frames of a field that are in memory at once.
const FIELD_FRAMES: usize = 8;
/// The pixels of one frame. That is twice those of a detector of 16,384 × 16,384.
const MAX_FRAME_PIXELS: usize = 1 << 29;

/// A detector's frames, of which any rows can be read, from several threads at once.
pub trait Stack: Send + Sync {
    /// The file or folder, for messages.
    fn path(&self) -> &Path;

    /// Frames, rows and columns. A job asks once, and holds the stack to that.
    fn shape(&self) -> [usize; 3];

    /// The type that [`read`](Self::read) gives.
    fn sample_type(&self) -> SampleType;

    /// Fills `target` with `(frames, rows, columns)`. The ranges lie within the stack, and
    /// `target` has exactly their size and the stack's type.
    fn read(&self, frames: Range<usize>, rows: Range<usize>, target: SamplesMut<'_>) -> Result<()>;

    /// The frames and the rows that are compressed together, so that reading fewer saves nothing.
    fn grain(&self) -> [usize; 2] {
        [1, 1]
    }

    /// If it is stored with four axes, the frames of each item of the first.
    fn frames_per_step(&self) -> Option<usize> {
        None
    }

    /// Every file that it reads, which no output may then replace.
    fn files(&self) -> Vec<PathBuf> {
        vec![self.path().into()]
    }
}

impl std::fmt::Debug for dyn Stack + '_ {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} of {} in {}", self.shape(), self.sample_type(), self.path().display())
    }
}

impl dyn Stack + '_ {
    /// As [`read`](Stack::read), with the frames shared among all cores.
    pub fn read_in_parallel(
        &self,
        frames: Range<usize>,
        rows: Range<usize>,
        target: SamplesMut<'_>,
    ) -> Result<()> {
        Fixed::new(self).read_in_parallel(frames, rows, target)
    }

    /// These frames and rows in a new array, `(frames, rows, columns)`.
    pub fn samples(&self, frames: Range<usize>, rows: Range<usize>) -> Result<Samples> {
        Fixed::new(self).samples(frames, rows)
    }
}

/// A stack that gives the same answers each time, whatever the one inside it does.
struct Fixed<S> {
    stack: S,
    path: PathBuf,
    shape: [usize; 3],
    sample_type: SampleType,
    grain: [usize; 2],
}

impl<'a, S: Deref<Target = dyn Stack + 'a> + Send + Sync> Fixed<S> {
    fn new(stack: S) -> Self {
        let grain = stack.grain().map(|len| len.max(1));
        Self {
            path: stack.path().into(),
            shape: stack.shape(),
            sample_type: stack.sample_type(),
            grain,
            stack,
        }
    }

    fn read_in_parallel(
        &self,
        frames: Range<usize>,
        rows: Range<usize>,
        mut target: SamplesMut,
    ) -> Result<()> {
        check_read(self, &frames, &rows, &mut target)?;
        let [together, tall] = self.grain;
        let row_bytes = self.shape[2] * self.sample_type.bytes();
        let step = (TASK_BYTES / rows.len().max(tall).saturating_mul(row_bytes).max(1)).max(1);
        let step = step.next_multiple_of(together.min(self.shape[0]).max(1));
        let mut tasks = Vec::new();
        let mut rest = target.bytes();
        let mut first = frames.start;
        while first < frames.end {
            let end = frames.end.min((first / step + 1) * step);
            let (part, later) = rest.split_at_mut((end - first) * rows.len() * row_bytes);
            tasks.push((first..end, part));
            (rest, first) = (later, end);
        }
        tasks.into_par_iter().with_max_len(1).try_for_each(|(frames, bytes)| {
            self.stack.read(frames, rows.clone(), crate::samples_in(self.sample_type, bytes))
        })
    }

    fn samples(&self, frames: Range<usize>, rows: Range<usize>) -> Result<Samples> {
        let shape = [frames.len(), rows.len(), self.shape[2]];
        let mut samples = Samples::zeros(self.sample_type, &shape).at(self.path())?;
        self.read_in_parallel(frames, rows, samples.as_mut()).map(|()| samples)
    }
}

impl<'a, S: Deref<Target = dyn Stack + 'a> + Send + Sync> Stack for Fixed<S> {
    fn path(&self) -> &Path {
        &self.path
    }

    fn shape(&self) -> [usize; 3] {
        self.shape
    }

    fn sample_type(&self) -> SampleType {
        self.sample_type
    }

    fn read(&self, frames: Range<usize>, rows: Range<usize>, target: SamplesMut) -> Result<()> {
        self.stack.read(frames, rows, target)
    }

    fn grain(&self) -> [usize; 2] {
        self.grain
    }

    fn files(&self) -> Vec<PathBuf> {
        self.stack.files()
    }
}

/// Asks each of a scan's stacks for its shape and type, once and for all. Kernels rely on those.
pub fn fix_shapes(mut scan: Scan) -> Scan {
    scan.projections = Arc::new(Fixed::new(scan.projections));
    for field in scan.flat.iter_mut().chain(&mut scan.dark) {
        if let Field::Frames(stack) = field {
            *stack = Arc::new(Fixed::new(stack.clone()));
        }
    }
    scan
}

/// A flat field or a dark field.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Field {
    /// The same value at every pixel.
    Constant(f32),
    /// The mean of these frames.
    Frames(Arc<dyn Stack>),
}

impl Field {
    /// A field in memory: one frame `(rows, columns)`, or several `(frames, rows, columns)`. Messages
    /// call it `name`.
    pub fn from_samples(name: impl AsRef<Path>, samples: impl Into<Samples>) -> Result<Self> {
        arrays::in_memory(name.as_ref(), samples.into(), Flat::Frame).map(Self::Frames)
    }

    pub(crate) fn files(&self) -> Vec<PathBuf> {
        match self {
            Self::Constant(_) => Vec::new(),
            Self::Frames(stack) => stack.files(),
        }
    }

    /// The field over `rows` of a detector that is `columns` wide.
    pub fn mean(&self, rows: Range<usize>, columns: usize) -> Result<Array2<f32>> {
        fn add<T: Copy + Into<f64> + Sync>(sums: &mut [f64], frames: &[T]) {
            let pixels = sums.len();
            sums.par_chunks_mut(1 << 14).enumerate().for_each(|(piece, sums)| {
                for frame in frames.chunks(pixels) {
                    sums.iter_mut()
                        .zip(&frame[piece << 14..])
                        .for_each(|(sum, &sample)| *sum += sample.into());
                }
            });
        }
        let shape = (rows.len(), columns);
        let stack = match self {
            Self::Constant(value) => return Ok(Array2::from_elem(shape, *value)),
            Self::Frames(stack) => Fixed::new(&**stack),
        };
        let [frames, height, width] = stack.shape();
        if frames == 0 || rows.end > height || width != columns {
            let problem =
                format!("its frames {:?} lack rows {rows:?} of {columns} columns", stack.shape());
            return Err(unsuitable(problem)).at(stack.path());
        }
        let mut sums = vec![0.0; shape.0 * shape.1];
        for first in (0..frames).step_by(FIELD_FRAMES) {
            let samples = stack.samples(first..frames.min(first + FIELD_FRAMES), rows.clone())?;
            each_type!(samples, |array| add(&mut sums, array.as_slice().expect("it is new")));
        }
        Ok(Array2::from_shape_fn(shape, |(row, column)| {
            (sums[row * columns + column] / frames as f64) as f32
        }))
    }
}

/// Refuses frames that are larger than any detector's. A sparse file can claim them at no cost.
pub(crate) fn check_frame(rows: usize, columns: usize) -> Result<(), Problem> {
    if rows.saturating_mul(columns) <= MAX_FRAME_PIXELS {
        return Ok(());
    }
    let message = format!(
        "its frames of {rows} × {columns} are past the limit of {MAX_FRAME_PIXELS} pixels for one frame"
    );
    Err(problem(ErrorKind::OutOfMemory, message))
}

/// Checks what [`Stack::read`] requires of its caller.
pub(crate) fn check_read(
    stack: &dyn Stack,
    frames: &Range<usize>,
    rows: &Range<usize>,
    target: &mut SamplesMut,
) -> Result<()> {
    let [count, height, columns] = stack.shape();
    let kind = stack.sample_type();
    let within = |range: &Range<usize>, len| range.start <= range.end && range.end <= len;
    let suits = within(frames, count)
        && within(rows, height)
        && target.sample_type() == kind
        && target.bytes().len() == frames.len() * rows.len() * columns * kind.bytes();
    let problem = || format!("frames {frames:?} and rows {rows:?} do not suit it or their buffer");
    suits.then_some(()).ok_or_else(|| unsuitable(problem())).at(stack.path())
}
