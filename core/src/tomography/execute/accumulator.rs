//! Adds the views of a circular cone beam or of laminography to a slab of slices, which stays on the device.

use std::ops::Range;

use cubelens_backends::Buffer;

use super::crossing::{Buffers, Pass, SlabMaker};
use crate::device::copy;
use crate::tomography::analytic::BackProjection;
use crate::tomography::analytic::backproject::{Part, Sizes};
use crate::tomography::iterative::Checkpoint;
use crate::{Device, Result, pieces};

/// The floats of a buffer of views, and of one of slices.
pub fn lengths(sizes: &Sizes, buffers: &Buffers) -> [u64; 2] {
    let rows = sizes.footprint.most_rows(buffers.of_slices * buffers.slices_each);
    [
        buffers.views_each as u64 * sizes.filtered_len(rows) as u64,
        buffers.slices_each as u64 * sizes.region.width as u64 * sizes.region.height as u64,
    ]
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
        let [views, slices] = lengths(&plan.sizes, &buffers);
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
}

impl SlabMaker for Accumulator {
    fn take(&mut self, pass: &Pass, integrals: Part<&Buffer<f32>>) -> Result<()> {
        for (angles, values) in
            pieces(pass.angles.clone(), self.buffers.views_each).zip(&mut self.views)
        {
            let filtered = Part { values, angles, rows: pass.rows.clone() };
            self.plan.filter.run(&self.device, integrals.clone(), filtered)?;
        }
        Ok(())
    }

    fn complete(&mut self, pass: &Pass) -> Result<()> {
        for (angles, values) in
            pieces(pass.angles.clone(), self.buffers.views_each).zip(&self.views)
        {
            for (slices, sums) in self.parts(pass).into_iter().zip(&mut self.slices) {
                self.plan.add(
                    Part { values, angles: angles.clone(), rows: pass.rows.clone() },
                    slices,
                    sums,
                )?;
            }
        }
        Ok(())
    }

    fn parts(&self, pass: &Pass) -> Vec<Range<usize>> {
        self.buffers.cut(pass.slices.clone(), self.buffers.slices_each).collect()
    }

    fn copy(
        &mut self,
        pass: &Pass,
        batch: Range<usize>,
        target: &mut Buffer<f32>,
        _: &mut Checkpoint,
    ) -> Result<()> {
        let mut held = self.parts(pass).into_iter().zip(&self.slices);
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
