//! Where a search gets its projections from: arrays, or a scan's files.

use std::fmt;
use std::ops::Range;

use ndarray::{Array2, Array3, ArrayView2, ArrayView3, s};

use crate::{Error, Result, Sample};

/// Frames on the host, of which any rows can be read from several threads.
pub(crate) trait Frames: Sync {
    /// Angles, rows and columns.
    fn shape(&self) -> [usize; 3];

    /// The rows that cost no more to read than one does.
    fn rows_together(&self) -> usize {
        1
    }

    /// The flat and the dark of these rows, if the frames are counts.
    fn fields(&self, rows: Range<usize>) -> Result<Option<[Array2<f32>; 2]>>;

    /// The frames that cost no more to read than one does.
    fn frames_together(&self) -> usize {
        1
    }

    fn frames(&self, frames: Range<usize>, rows: Range<usize>) -> Result<Array3<f32>>;

    fn frame(&self, index: usize, rows: Range<usize>) -> Result<Array2<f32>> {
        Ok(self.frames(index..index + 1, rows)?.slice_move(s![0, .., ..]))
    }

    /// The line integral of the air in a projection, if its dose is not the flat's.
    fn air(&self, _index: usize) -> f32 {
        0.0
    }
}

/// Up to `wanted` of so many places, evenly spread.
pub(crate) fn spread(count: usize, wanted: usize) -> Vec<usize> {
    let wanted = wanted.min(count);
    Vec::from_iter(
        (0..wanted)
            .map(|part| ((2 * part + 1) as u64 * count as u64 / (2 * wanted) as u64) as usize),
    )
}

/// These rows of some frames, which rise. Those that are compressed together are decoded once.
#[cfg(feature = "io")]
pub(crate) fn read_some(
    scan: &dyn Frames,
    chosen: &[usize],
    rows: Range<usize>,
) -> Result<Vec<Array2<f32>>> {
    use rayon::prelude::*;

    let together = scan.frames_together().max(1);
    let runs = chosen.par_chunk_by(|a, b| a / together == b / together).map(|run| {
        if let [frame] = *run {
            return Ok(vec![scan.frame(frame, rows.clone())?]);
        }
        let frames = scan.frames(run[0]..run[run.len() - 1] + 1, rows.clone())?;
        Ok(run.iter().map(|frame| frames.slice(s![frame - run[0], .., ..]).to_owned()).collect())
    });
    Ok(runs.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

/// A scan on the host, to search for its axis. A few of its projections are read, and a few rows
/// of all.
pub struct Projections<'a>(pub(crate) Box<dyn Frames + 'a>);

struct Arrays<'a, T> {
    frames: ArrayView3<'a, T>,
    fields: Option<[ArrayView2<'a, f32>; 2]>,
}

impl<'a> Projections<'a> {
    /// Line integrals, as `(angles, rows, columns)`.
    pub fn of_integrals(integrals: ArrayView3<'a, f32>) -> Self {
        Self(Box::new(Arrays { frames: integrals, fields: None }))
    }

    /// Raw counts, with their flat and their dark as `(rows, columns)`.
    pub fn of_counts<T: Sample>(
        counts: ArrayView3<'a, T>,
        flat: ArrayView2<'a, f32>,
        dark: ArrayView2<'a, f32>,
    ) -> Result<Self> {
        let frame = &counts.shape()[1..];
        for (role, shape) in [("the flat", flat.shape()), ("the dark", dark.shape())] {
            if shape != frame {
                return Err(Error::Input(format!("{role} has shape {shape:?}, not {frame:?}")));
            }
        }
        Ok(Self(Box::new(Arrays { frames: counts, fields: Some([flat, dark]) })))
    }
}

impl fmt::Debug for Projections<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Projections").field(&self.0.shape()).finish()
    }
}

impl<T: Sample> Frames for Arrays<'_, T> {
    fn shape(&self) -> [usize; 3] {
        self.frames.dim().into()
    }

    fn fields(&self, rows: Range<usize>) -> Result<Option<[Array2<f32>; 2]>> {
        let part = |field: ArrayView2<f32>| field.slice(s![rows.clone(), ..]).to_owned();
        Ok(self.fields.map(|fields| fields.map(part)))
    }

    fn frames(&self, frames: Range<usize>, rows: Range<usize>) -> Result<Array3<f32>> {
        Ok(self.frames.slice(s![frames, rows, ..]).mapv(Into::into))
    }
}

/// The scan's shapes are fixed.
#[cfg(feature = "io")]
impl Frames for cubelens_io::Scan {
    fn shape(&self) -> [usize; 3] {
        self.projections.shape()
    }

    fn rows_together(&self) -> usize {
        self.projections.grain()[1]
    }

    fn fields(&self, rows: Range<usize>) -> Result<Option<[Array2<f32>; 2]>> {
        let Some(flat) = &self.flat else { return Ok(None) };
        let dark = self.dark.as_ref().unwrap_or(&cubelens_io::Field::Constant(0.0));
        let columns = self.shape()[2];
        Ok(Some([flat.mean(rows.clone(), columns)?, dark.mean(rows, columns)?]))
    }

    fn frames_together(&self) -> usize {
        self.projections.grain()[0]
    }

    fn frames(&self, frames: Range<usize>, rows: Range<usize>) -> Result<Array3<f32>> {
        Ok(self.projections.samples(frames, rows)?.into_f32().slice_move(s![.., .., ..]))
    }
}
