//! Adds the views of a cone beam or of laminography to a slab of slices, which stays on the device.
//!
//! The views come in *passes*, each of which is filtered and then back-projected. A pass reads only its own
//! angles, unless rings are removed. That takes whole sinograms, so then each pass reads all angles, and
//! is as long as the memory allows.

use std::ops::Range;

use cubelens_backends::Buffer;

use crate::device::copy;
use crate::tomography::analytic::BackProjection;
use crate::tomography::analytic::backproject::{Part, Sizes};
use crate::{Device, Result, pieces};

/// What a back-projection takes of the memory.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub sizes: Sizes,
    table_bytes: u64,
}

/// The buffers of an [`Accumulator`]. There are several of each kind, since a device limits their size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Buffers {
    /// A power of two.
    pub slices_each: usize,
    pub of_slices: usize,
    pub views_each: usize,
    pub of_views: usize,
}

/// Some views on their way into a slab of slices.
#[derive(Clone, Debug)]
pub struct Pass {
    pub slices: Range<usize>,
    /// The rows that those need.
    pub rows: Range<usize>,
    pub angles: Range<usize>,
    /// The view batch that has this is the last of the pass.
    pub is_complete: bool,
}

impl Buffers {
    pub const LEAST: Self = Self { slices_each: 1, of_slices: 1, views_each: 1, of_views: 1 };

    /// Pieces of `len`, counted from where a buffer would begin, so that kernels' tiles are full.
    pub fn cut(
        &self,
        slices: Range<usize>,
        len: usize,
    ) -> impl Iterator<Item = Range<usize>> + use<> {
        let origin = slices.start / self.slices_each * self.slices_each;
        pieces(origin..slices.end, len).map(move |piece| piece.start.max(slices.start)..piece.end)
    }
}

impl Demand {
    pub fn of(plan: &BackProjection) -> Self {
        Self { sizes: plan.sizes, table_bytes: plan.filter.bytes() }
    }

    /// The most rows that a slab of slices needs.
    pub fn rows(&self, buffers: &Buffers) -> usize {
        self.sizes.footprint.most_rows(buffers.of_slices * buffers.slices_each)
    }

    /// The floats of a buffer of views, and of one of slices.
    fn lengths(&self, buffers: &Buffers) -> [u64; 2] {
        let region = self.sizes.region;
        [
            buffers.views_each as u64 * self.sizes.filtered_len(self.rows(buffers)) as u64,
            buffers.slices_each as u64 * region.width as u64 * region.height as u64,
        ]
    }

    /// The bytes of each kind of buffer, and how many there are.
    pub fn bytes(&self, buffers: &Buffers) -> [(u64, u64); 3] {
        let [views, slices] = self.lengths(buffers);
        [
            (4 * views, buffers.of_views as u64),
            (4 * slices, buffers.of_slices as u64),
            (self.table_bytes, 1),
        ]
    }
}

/// A back-projection, with its filtered views and its slab of slices.
pub struct Accumulator {
    device: Device,
    plan: BackProjection,
    buffers: Buffers,
    views: Vec<Buffer<f32>>,
    slices: Vec<Buffer<f32>>,
}

impl Accumulator {
    pub fn new(device: &Device, plan: BackProjection, buffers: Buffers) -> Result<Self> {
        let [views, slices] = Demand::of(&plan).lengths(&buffers);
        let allocate = |count: usize, len: u64| {
            (0..count).map(|_| device.buffer(len as usize)).collect::<Result<_>>()
        };
        Ok(Self {
            device: device.clone(),
            plan,
            buffers,
            views: allocate(buffers.of_views, views)?,
            slices: allocate(buffers.of_slices, slices)?,
        })
    }

    /// Filters the line integrals, as far as they belong to this pass.
    pub fn take(&mut self, pass: &Pass, integrals: Part<&Buffer<f32>>) -> Result<()> {
        for (angles, values) in
            pieces(pass.angles.clone(), self.buffers.views_each).zip(&mut self.views)
        {
            let filtered = Part { values, angles, rows: pass.rows.clone() };
            self.plan.filter.run(&self.device, integrals.clone(), filtered)?;
        }
        Ok(())
    }

    /// Back-projects a complete pass. If that was the slab's last, it gives the slab's slice batches.
    pub fn add(&mut self, pass: &Pass, batch_slices: usize) -> Result<Vec<Range<usize>>> {
        let held = || self.buffers.cut(pass.slices.clone(), self.buffers.slices_each);
        for (angles, values) in
            pieces(pass.angles.clone(), self.buffers.views_each).zip(&self.views)
        {
            for (slices, sums) in held().zip(&mut self.slices) {
                self.plan.add(
                    Part { values, angles: angles.clone(), rows: pass.rows.clone() },
                    slices,
                    sums,
                )?;
            }
        }
        let is_last = pass.angles.end == self.plan.sizes.angles;
        Ok(held().filter(|_| is_last).flat_map(|slices| pieces(slices, batch_slices)).collect())
    }

    /// Copies one of those batches to the beginning of a buffer.
    pub fn copy(&self, pass: &Pass, batch: Range<usize>, target: &mut Buffer<f32>) -> Result<()> {
        let mut held =
            self.buffers.cut(pass.slices.clone(), self.buffers.slices_each).zip(&self.slices);
        let (slices, sums) =
            held.find(|(slices, _)| slices.contains(&batch.start)).expect("it is of this slab");
        let (_, height, width) = self.plan.volume_shape();
        let pixels = height * width;
        copy(
            &self.device,
            (sums, (batch.start - slices.start) * pixels),
            (target, 0),
            batch.len() * pixels,
        )
    }
}
