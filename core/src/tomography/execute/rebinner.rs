//! Adds views near a circle or a helix to a slab of slices, which stays on the device.

use std::ops::Range;
use std::sync::Arc;

use cubelens_backends::Buffer;

use super::crossing::{Pass, SlabMaker};
use crate::device::{Scratch, copy};
use crate::tomography::analytic::backproject::Part;
use crate::tomography::analytic::rebinned::{Layout, RebinnedBackProjection};
use crate::tomography::iterative::Checkpoint;
use crate::tomography::options::Options;
use crate::{Device, Result};

pub struct Rebinner {
    device: Device,
    method: RebinnedBackProjection,
    pixels: usize,
    views: Scratch<f32>,
    slices: Scratch<f32>,
}

impl Rebinner {
    pub fn new(device: &Device, layout: Arc<Layout>, options: &Options) -> Result<Self> {
        Ok(Self {
            device: device.clone(),
            pixels: layout.region[2] * layout.region[3],
            method: RebinnedBackProjection::new(device, layout, options)?,
            views: Scratch::default(),
            slices: Scratch::default(),
        })
    }
}

impl SlabMaker for Rebinner {
    fn take(&mut self, pass: &Pass, integrals: Part<&Buffer<f32>>) -> Result<()> {
        let columns = self.method.layout.orbit.circle.columns();
        let views =
            self.views.reserve(&self.device, pass.angles.len() * pass.rows.len() * columns)?;
        pass.gather(&self.device, integrals, columns, views)
    }

    fn complete(&mut self, pass: &Pass) -> Result<()> {
        let views = Part {
            values: self.views.buffer(),
            angles: pass.angles.clone(),
            rows: pass.rows.clone(),
        };
        let sums = self.slices.reserve(&self.device, pass.slices.len() * self.pixels)?;
        self.method.add(views, pass.slices.clone(), sums, !pass.is_first())
    }

    fn copy(
        &mut self,
        pass: &Pass,
        batch: Range<usize>,
        target: &mut Buffer<f32>,
        _: &mut Checkpoint,
    ) -> Result<()> {
        let first = (batch.start - pass.slices.start) * self.pixels;
        copy(&self.device, (self.slices.buffer(), first), (target, 0), batch.len() * self.pixels)
    }
}
