//! Cuts through a volume on the disk, which may be larger than the memory.

use std::ops::Range;

use cubelens_io::{Volume, VolumeInfo};
use ndarray::{Array2, Array3, ArrayView2, Axis};

use super::overview::Overview;
use super::{OVERVIEW_SIDE, check_cut};
use crate::{Error, Job, Result, pieces};

/// A cut comes from the finest level of which it reads no more voxels than this.
const READ_VOXELS: usize = 1 << 28;
/// So many are in memory at a time, unless more are compressed together.
const HELD_VOXELS: usize = 1 << 24;

/// Shows a stored volume as a [`Preview`](super::Preview) shows a scan's.
#[derive(Clone, Debug)]
pub struct VolumePreview {
    volume: Volume,
    /// The step of a time series that is shown.
    pub step: usize,
}

impl VolumePreview {
    /// Reads nothing yet.
    pub fn new(volume: Volume) -> Self {
        Self { volume, step: 0 }
    }

    /// The volume that it shows.
    pub fn volume(&self) -> &Volume {
        &self.volume
    }

    /// The shape of one step at a level.
    fn shape(&self, level: usize) -> [usize; 3] {
        let [slices, height, width] = self.volume.levels()[level].shape();
        [slices / self.volume.info().steps.unwrap_or(1), height, width]
    }

    /// The finest level that `suits`, or else the coarsest.
    fn level(&self, suits: impl Fn(usize) -> bool) -> usize {
        let last = self.volume.levels().len() - 1;
        (0..last).find(|&level| suits(level)).unwrap_or(last)
    }

    /// Hands `take` these rows of each of these slices, with the slice's number among them.
    fn read(
        &self,
        job: &Job,
        level: usize,
        [slices, rows]: [Range<usize>; 2],
        mut take: impl FnMut(usize, ArrayView2<f32>),
    ) -> Result<()> {
        let (VolumeInfo { steps, .. }, [depth, _, width]) = (self.volume.info(), self.shape(level));
        if self.step >= steps.unwrap_or(1) {
            return Err(Error::option("step", format!("there are only {}", steps.unwrap_or(1))));
        }
        let together = self.volume.levels()[level].grain()[0].max(1);
        let count = (HELD_VOXELS / (rows.len() * width)).max(1).next_multiple_of(together);
        for some in pieces(slices.clone(), count) {
            job.progress("slices read", some.start - slices.start, slices.len())?;
            let stored = self.step * depth + some.start..self.step * depth + some.end;
            let values = self.volume.read(level, stored, rows.clone())?;
            some.zip(values.outer_iter()).for_each(|(z, slice)| take(z - slices.start, slice));
        }
        Ok(())
    }

    /// The plane at a place along an axis. Where that would take much reading, it comes from a coarser level of a Zarr
    /// store, and so has fewer pixels.
    pub fn cut(&self, job: &Job, axis: usize, place: usize) -> Result<Array2<f32>> {
        check_cut(self.shape(0), axis, place)?;
        let level = self.level(|level| {
            let mut read = self.shape(level);
            if let Some(&together) = self.volume.levels()[level].grain().get(axis) {
                read[axis] = together.min(read[axis]);
            }
            read.into_iter().fold(1, usize::saturating_mul) <= READ_VOXELS
        });
        let shape @ [depth, height, width] = self.shape(level);
        let place = (2 * place + 1) * shape[axis] / (2 * self.shape(0)[axis]);
        let mut part = [0..depth, 0..height, 0..width];
        part[axis] = place..place + 1;
        let mut cut = Array3::zeros(part.clone().map(|range| range.len()));
        let [slices, rows, columns] = part;
        self.read(job, level, [slices, rows], |z, slice| {
            let kept = slice.slice_axis(Axis(1), columns.clone().into());
            cut.index_axis_mut(Axis(0), z).assign(&kept);
        })?;
        Ok(cut.remove_axis(Axis(axis)))
    }

    /// The whole volume, binned to be small enough for a [`Rendering`](crate::tomography::volume::Rendering).
    pub fn overview(&self, job: &Job) -> Result<Array3<f32>> {
        let level =
            self.level(|level| self.shape(level).iter().all(|&len| len < 2 * OVERVIEW_SIDE));
        let shape @ [depth, height, _] = self.shape(level);
        let mut overview = Overview::new(shape, OVERVIEW_SIDE);
        self.read(job, level, [0..depth, 0..height], |z, slice| overview.add(z, slice))?;
        Ok(overview.finish())
    }
}
