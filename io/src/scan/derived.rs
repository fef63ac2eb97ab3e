//! Stacks that rearrange the frames of others as they are read.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use ndarray::{ArrayViewMut3, s};

use super::stack::{check_frame, check_read};
use crate::error::Problem;
use crate::samples::each_type;
use crate::{Result, SampleType, Samples, SamplesMut, Stack, samples_in};

type Read = dyn Fn(Range<usize>, Range<usize>, &mut [u8]) -> Result<()> + Send + Sync;

struct Derived {
    /// At least one.
    sources: Vec<Arc<dyn Stack>>,
    shape: [usize; 3],
    grain: [usize; 2],
    sample_type: SampleType,
    /// Fills the bytes of some frames and rows, of which there is at least one sample.
    read: Box<Read>,
}

impl Derived {
    /// Like `source` in all but how it is read.
    fn of(
        source: &Arc<dyn Stack>,
        read: impl Fn(&dyn Stack, Range<usize>, Range<usize>, &mut [u8]) -> Result<()>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        let stack = source.clone();
        Self {
            sources: vec![source.clone()],
            shape: source.shape(),
            grain: source.grain(),
            sample_type: source.sample_type(),
            read: Box::new(move |frames, rows, bytes| read(&*stack, frames, rows, bytes)),
        }
    }
}

impl Stack for Derived {
    fn path(&self) -> &Path {
        self.sources[0].path()
    }

    fn shape(&self) -> [usize; 3] {
        self.shape
    }

    fn sample_type(&self) -> SampleType {
        self.sample_type
    }

    fn read(&self, frames: Range<usize>, rows: Range<usize>, mut target: SamplesMut) -> Result<()> {
        check_read(self, &frames, &rows, &mut target)?;
        if target.bytes().is_empty() { Ok(()) } else { (self.read)(frames, rows, target.bytes()) }
    }

    fn grain(&self) -> [usize; 2] {
        self.grain
    }

    fn files(&self) -> Vec<PathBuf> {
        self.sources.iter().flat_map(|source| source.files()).collect()
    }
}

fn read_bytes(
    stack: &dyn Stack,
    frames: Range<usize>,
    rows: Range<usize>,
    bytes: &mut [u8],
) -> Result<()> {
    stack.read(frames, rows, samples_in(stack.sample_type(), bytes))
}

/// The bytes of `(frames, rows, columns)`, with each row's as the last axis.
fn lines<'a>(
    bytes: &'a mut [u8],
    frames: &Range<usize>,
    rows: &Range<usize>,
) -> ArrayViewMut3<'a, u8> {
    let row_bytes = bytes.len() / frames.len() / rows.len();
    ArrayViewMut3::from_shape((frames.len(), rows.len(), row_bytes), bytes)
        .expect("its size is checked")
}

/// These frames of a stack, which has them all.
pub fn select_frames(stack: &Arc<dyn Stack>, chosen: Vec<usize>) -> Arc<dyn Stack> {
    let [_, height, columns] = stack.shape();
    let shape = [chosen.len(), height, columns];
    let derived = Derived::of(stack, move |stack, frames, rows, mut rest| {
        let frame_bytes = rest.len() / frames.len();
        for run in chosen[frames].chunk_by(|a, b| a + 1 == *b) {
            let (part, later) = rest.split_at_mut(run.len() * frame_bytes);
            read_bytes(stack, run[0]..run[0] + run.len(), rows.clone(), part)?;
            rest = later;
        }
        Ok(())
    });
    Arc::new(Derived { shape, ..derived })
}

/// These columns of a stack, which has them all.
pub(super) fn select_columns(stack: &Arc<dyn Stack>, chosen: Range<usize>) -> Arc<dyn Stack> {
    let [count, height, columns] = stack.shape();
    let size = stack.sample_type().bytes();
    let shape = [count, height, chosen.len()];
    let derived = Derived::of(stack, move |stack, frames, rows, bytes| {
        let mut whole = stack.samples(frames, rows)?;
        let mut whole = whole.as_mut();
        for (line, stored) in
            bytes.chunks_mut(chosen.len() * size).zip(whole.bytes().chunks(columns * size))
        {
            line.copy_from_slice(&stored[chosen.start * size..chosen.end * size]);
        }
        Ok(())
    });
    Arc::new(Derived { shape, ..derived })
}

/// A stack whose frames, rows and columns lie along these axes of a stored one.
pub(crate) fn permuted(stack: Arc<dyn Stack>, axes: [usize; 3]) -> Result<Arc<dyn Stack>, Problem> {
    if axes == [0, 1, 2] {
        return Ok(stack);
    }
    let stored = stack.shape();
    let shape = axes.map(|axis| stored[axis]);
    check_frame(shape[1], shape[2])?;
    let [sections_together, lines_together] = stack.grain();
    let grain = [0, 1].map(|own| [sections_together, lines_together, stored[2]][axes[own]]);
    let mut inverse = [0; 3];
    (0..3).for_each(|own| inverse[axes[own]] = own);
    let derived = Derived::of(&stack, move |stack, frames, rows, bytes| {
        let ranges = [frames, rows, 0..shape[2]];
        let lens = ranges.clone().map(|range| range.len());
        let [sections, lines, columns] = inverse.map(|own| ranges[own].clone());
        // Lines are read whole. If only a part of each is wanted, one section at a time bounds the memory.
        let step = if columns.len() == stored[2] { sections.len() } else { 1 };
        for done in (0..sections.len()).step_by(step) {
            let first = sections.start + done;
            each_type!(stack.samples(first..first + step, lines.clone())?, |part| {
                let target = ArrayViewMut3::from_shape(lens, bytemuck::cast_slice_mut(bytes));
                let mut target = target.expect("its size is checked").permuted_axes(inverse);
                let part = part.slice(s![.., .., columns.clone()]);
                target.slice_mut(s![done..done + step, .., ..]).assign(&part);
            });
        }
        Ok(())
    });
    Ok(Arc::new(Derived { shape, grain, ..derived }))
}

/// A stack with its last row first.
pub fn upside_down(stack: &Arc<dyn Stack>) -> Arc<dyn Stack> {
    let height = stack.shape()[1];
    Arc::new(Derived::of(stack, move |stack, frames, rows, bytes| {
        read_bytes(stack, frames.clone(), height - rows.end..height - rows.start, bytes)?;
        let row_bytes = bytes.len() / frames.len() / rows.len();
        for frame in bytes.chunks_mut(rows.len() * row_bytes) {
            let (upper, lower) = frame.split_at_mut(rows.len() / 2 * row_bytes);
            let pairs = upper.chunks_mut(row_bytes).zip(lower.rchunks_mut(row_bytes));
            pairs.for_each(|(above, below)| above.swap_with_slice(below));
        }
        Ok(())
    }))
}

/// A stack with its last column first.
pub(super) fn mirrored(stack: &Arc<dyn Stack>) -> Arc<dyn Stack> {
    let (columns, size) = (stack.shape()[2], stack.sample_type().bytes());
    Arc::new(Derived::of(stack, move |stack, frames, rows, bytes| {
        read_bytes(stack, frames, rows, bytes)?;
        bytes.chunks_mut(columns * size).for_each(<[u8]>::reverse);
        bytes.chunks_mut(size).for_each(<[u8]>::reverse);
        Ok(())
    }))
}

/// A stack that keeps these runs of rows of each frame, from the first time that any of the frame is
/// read. Where whole frames are compressed, that saves decoding them again.
pub fn keep_rows(stack: &Arc<dyn Stack>, runs: Vec<Range<usize>>) -> Arc<dyn Stack> {
    let memory: Vec<OnceLock<Vec<Vec<u8>>>> = vec![OnceLock::new(); stack.shape()[0]];
    Arc::new(Derived::of(stack, move |stack, frames, rows, bytes| {
        let mut target = lines(bytes, &frames, &rows);
        let row_bytes = target.dim().2;
        let known = Option::<Vec<_>>::from_iter(memory[frames.clone()].iter().map(OnceLock::get));
        let holder = runs.iter().position(|run| run.start <= rows.start && rows.end <= run.end);
        match (known, holder) {
            (Some(known), Some(number)) => {
                let first = (rows.start - runs[number].start) * row_bytes;
                for (frame, to) in known.iter().zip(bytes.chunks_mut(rows.len() * row_bytes)) {
                    to.copy_from_slice(&frame[number][first..][..to.len()]);
                }
                return Ok(());
            }
            (Some(_), None) => return read_bytes(stack, frames, rows, bytes),
            (None, _) => {}
        }
        let both = runs
            .iter()
            .fold(rows.clone(), |both, run| both.start.min(run.start)..both.end.max(run.end));
        let mut samples = stack.samples(frames.clone(), both.clone())?;
        let mut samples = samples.as_mut();
        let all = lines(samples.bytes(), &frames, &both);
        let place = |rows: &Range<usize>| rows.start - both.start..rows.end - both.start;
        target.assign(&all.slice(s![.., place(&rows), ..]));
        for (slot, frame) in memory[frames].iter().zip(all.outer_iter()) {
            let frame = frame.to_slice().expect("a frame is contiguous");
            let copy =
                |run| frame[place(run).start * row_bytes..place(run).end * row_bytes].to_vec();
            slot.get_or_init(|| runs.iter().map(copy).collect());
        }
        Ok(())
    }))
}

/// A stack that keeps what has been read of the last `count` frames, for windows that slide over it.
pub fn keep_latest(stack: &Arc<dyn Stack>, count: usize) -> Arc<dyn Stack> {
    type Parts = Vec<(Range<usize>, Vec<u8>)>;
    let slots = Vec::from_iter((0..count).map(|_| Mutex::new((0, Parts::new()))));
    Arc::new(Derived::of(stack, move |stack, frames, rows, bytes| {
        let size = bytes.len() / frames.len();
        let slot = |frame: usize| {
            let mut slot = slots[frame % count].lock().unwrap_or_else(PoisonError::into_inner);
            if slot.0 != frame {
                *slot = (frame, Parts::new());
            }
            slot
        };
        let mut missing = Vec::new();
        for (frame, target) in frames.clone().zip(bytes.chunks_mut(size)) {
            match slot(frame).1.iter().find(|(held, _)| *held == rows) {
                Some((_, kept)) => target.copy_from_slice(kept),
                None => missing.push(frame),
            }
        }
        for run in missing.chunk_by(|a, b| a + 1 == *b) {
            let part = &mut bytes[(run[0] - frames.start) * size..][..run.len() * size];
            read_bytes(stack, run[0]..run[0] + run.len(), rows.clone(), part)?;
            for (&frame, read) in run.iter().zip(part.chunks(size)) {
                slot(frame).1.push((rows.clone(), read.into()));
            }
        }
        Ok(())
    }))
}

/// The frames of at least one stack after another's. Where their types differ, all become floats.
pub fn concatenate(mut stacks: Vec<Arc<dyn Stack>>) -> Result<Arc<dyn Stack>> {
    let first = stacks[0].clone();
    let [_, height, columns] = first.shape();
    if let Some(other) = stacks.iter().find(|stack| stack.shape()[1..] != [height, columns]) {
        let problem = format!(
            "its frames are {:?}, but those of {} are {:?}",
            &other.shape()[1..],
            first.path().display(),
            [height, columns]
        );
        return Err(crate::Error::of_kind(std::io::ErrorKind::InvalidInput, other.path(), problem));
    }
    if stacks.len() == 1 {
        return Ok(stacks.remove(0));
    }
    let is_mixed = stacks.iter().any(|stack| stack.sample_type() != first.sample_type());
    let sources = stacks.clone();
    let read = move |frames: Range<usize>, rows: Range<usize>, mut rest: &mut [u8]| {
        let frame_bytes = rest.len() / frames.len();
        let mut start = 0;
        for stack in &stacks {
            let end = start + stack.shape()[0];
            let own = frames.start.clamp(start, end) - start..frames.end.clamp(start, end) - start;
            let (part, later) = rest.split_at_mut(own.len() * frame_bytes);
            if !own.is_empty() {
                let samples = stack.samples(own, rows.clone())?;
                let samples = if is_mixed { Samples::F32(samples.into_f32()) } else { samples };
                each_type!(samples, |array| part
                    .copy_from_slice(bytemuck::cast_slice(array.as_slice().expect("it is new"))));
            }
            rest = later;
            start = end;
        }
        Ok(())
    };
    Ok(Arc::new(Derived {
        shape: [sources.iter().map(|stack| stack.shape()[0]).sum(), height, columns],
        grain: first.grain(),
        sample_type: if is_mixed { SampleType::F32 } else { first.sample_type() },
        sources,
        read: Box::new(read),
    }))
}
