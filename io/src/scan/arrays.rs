//! Stacks in memory, and in files that hold them uncompressed.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ndarray::{ArrayD, ArrayViewMut3, Axis, s};

use super::stack::{check_frame, check_read};
use crate::error::{At, within};
use crate::input::{Input, absolute};
use crate::npy::NpyFile;
use crate::raw::RawArray;
use crate::runs::name_frames;
use crate::samples::each_type;
use crate::{Result, SampleType, Samples, SamplesMut, Stack};

/// What an array of two axes is.
#[derive(Clone, Copy)]
pub(crate) enum Flat {
    /// Frames of one row.
    Sinogram,
    /// One frame.
    Frame,
}

fn stack_shape(path: &Path, shape: &[usize], flat: Flat) -> Result<[usize; 3]> {
    let shape = match (shape, flat) {
        (&[frames, rows, columns], _) => [frames, rows, columns],
        (&[steps, frames, rows, columns], Flat::Sinogram) => {
            [steps.saturating_mul(frames), rows, columns]
        }
        (&[frames, columns], Flat::Sinogram) => [frames, 1, columns],
        (&[rows, columns], Flat::Frame) => [1, rows, columns],
        (&[columns], _) => [1, 1, columns],
        _ => return Err(format!("its shape {shape:?} is not (frames, rows, columns)")).at(path),
    };
    check_frame(shape[1], shape[2]).map(|()| shape).at(path)
}

/// The stack, and whether the file has fewer than three axes.
pub(super) fn open_npy(input: &Input, flat: Flat) -> Result<(Arc<dyn Stack>, bool)> {
    let file = NpyFile::open(input)?;
    let path = &input.path;
    let is_flat = file.shape.len() < 3;
    // A column-major file is read whole, so it must be refused before that.
    stack_shape(path, &file.shape, flat)?;
    match file.fortran {
        true => Ok((in_memory(path, file.samples()?, flat)?, is_flat)),
        false => Ok((RawFrames::open(path, vec![file.array], flat)?, is_flat)),
    }
}

pub(super) fn in_memory(path: &Path, mut samples: Samples, flat: Flat) -> Result<Arc<dyn Stack>> {
    let shape = stack_shape(path, samples.shape(), flat)?;
    for (axis, &len) in shape[..2].iter().enumerate() {
        if samples.shape().len() < 3 && len == 1 {
            samples = each_type!(samples, |array| => array.insert_axis(Axis(axis)));
        }
    }
    let per_step = frames_per_step(samples.shape());
    if per_step.is_some() {
        samples = each_type!(samples, |array| => {
            array.into_shape_clone(&shape[..]).expect("it has as many samples")
        });
    }
    Ok(Arc::new(InMemory { path: path.into(), place: absolute(path), samples, per_step }))
}

fn frames_per_step(shape: &[usize]) -> Option<usize> {
    (shape.len() == 4).then(|| shape[1])
}

struct InMemory {
    path: PathBuf,
    /// The file that the samples were read from, if the path names one.
    place: PathBuf,
    samples: Samples,
    per_step: Option<usize>,
}

impl Stack for InMemory {
    fn path(&self) -> &Path {
        &self.path
    }

    fn shape(&self) -> [usize; 3] {
        std::array::from_fn(|axis| self.samples.shape()[axis])
    }

    fn sample_type(&self) -> SampleType {
        self.samples.sample_type()
    }

    fn read(&self, frames: Range<usize>, rows: Range<usize>, mut target: SamplesMut) -> Result<()> {
        fn copy<T: bytemuck::Pod>(
            array: &ArrayD<T>,
            frames: Range<usize>,
            rows: Range<usize>,
            bytes: &mut [u8],
        ) {
            let part = array.slice(s![frames, rows, ..]);
            let target = ArrayViewMut3::from_shape(part.raw_dim(), bytemuck::cast_slice_mut(bytes));
            target.expect("the size is checked").assign(&part);
        }
        check_read(self, &frames, &rows, &mut target)?;
        each_type!(&self.samples, |array| copy(array, frames, rows, target.bytes()));
        Ok(())
    }

    fn frames_per_step(&self) -> Option<usize> {
        self.per_step
    }

    fn files(&self) -> Vec<PathBuf> {
        vec![self.place.clone()]
    }
}

/// The frames of one file after another's.
pub(super) struct RawFrames {
    path: PathBuf,
    /// At least one, each with its frames' places in the stack.
    arrays: Vec<(Range<usize>, RawArray)>,
    shape: [usize; 3],
}

impl RawFrames {
    /// `path` is the one file, or the folder of at least one.
    pub fn open(path: &Path, files: Vec<RawArray>, flat: Flat) -> Result<Arc<dyn Stack>> {
        let describe = |array: &RawArray| -> Result<_> {
            let [frames, rows, columns] = stack_shape(&array.input.path, &array.shape, flat)?;
            Ok((frames, (rows, columns, array.sample_type())))
        };
        let first @ (rows, columns, kind) = describe(&files[0])?.1;
        let mut count = 0;
        let mut arrays = Vec::new();
        for array in files {
            let (frames, own) = describe(&array)?;
            if own != first {
                let problem = format!(
                    "it is {} × {} of {}, but the first frame is {rows} × {columns} of {kind}",
                    own.0, own.1, own.2
                );
                return Err(problem).at(&array.input.path);
            }
            arrays.push((count..count + frames, array));
            count += frames;
        }
        Ok(Arc::new(Self { path: path.into(), arrays, shape: [count, rows, columns] }))
    }
}

impl Stack for RawFrames {
    fn path(&self) -> &Path {
        &self.path
    }

    fn shape(&self) -> [usize; 3] {
        self.shape
    }

    fn sample_type(&self) -> SampleType {
        self.arrays[0].1.sample_type()
    }

    fn read(&self, frames: Range<usize>, rows: Range<usize>, mut target: SamplesMut) -> Result<()> {
        check_read(self, &frames, &rows, &mut target)?;
        let [_, height, columns] = self.shape;
        let kind = self.sample_type();
        let run =
            |frame| (frame * height + rows.start) * columns..(frame * height + rows.end) * columns;
        let first = self.arrays.partition_point(|(held, _)| held.end <= frames.start);
        let mut rest = target.bytes();
        for (held, array) in
            self.arrays[first..].iter().take_while(|(held, _)| held.start < frames.end)
        {
            let wanted = frames.start.max(held.start)..frames.end.min(held.end);
            let (part, later) =
                rest.split_at_mut(wanted.len() * rows.len() * columns * kind.bytes());
            let runs = wanted.clone().map(|frame| run(frame - held.start));
            let outcome = array.read_runs(runs, crate::samples_in(kind, part));
            outcome.map_err(|cause| within(name_frames(&wanted), cause)).at(&array.input.path)?;
            rest = later;
        }
        Ok(())
    }

    fn frames_per_step(&self) -> Option<usize> {
        frames_per_step(&self.arrays[0].1.shape)
    }

    fn files(&self) -> Vec<PathBuf> {
        self.arrays.iter().map(|(_, array)| array.input.place.clone()).collect()
    }
}
