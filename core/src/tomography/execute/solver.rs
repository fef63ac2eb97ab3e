//! Gathers the views of a slab whose rays cross the slices, and solves for it by iteration.

use std::ops::Range;
use std::sync::Arc;

use cubelens_backends::Buffer;

use super::crossing::{Pass, SlabMaker};
use crate::device::Scratch;
use crate::layout::block::{Corner, copy_block};
use crate::tomography::analytic::backproject::Part;
use crate::tomography::geometry::slabs::{Slab, Slabs};
use crate::tomography::iterative::{Checkpoint, coupled};
use crate::tomography::options::Options;
use crate::tomography::plan::ReconPlan;
use crate::{Device, Result};

/// A plan's iterative method, as plain data.
#[derive(Clone, Debug)]
pub struct Problem {
    pub slabs: Slabs,
    options: Options,
    /// The left column, the top row, the width and the height of the part of each slice that is kept.
    region: [usize; 4],
}

impl Problem {
    pub fn of(plan: &ReconPlan) -> Self {
        let slabs =
            Slabs::new(plan.binned_geometry().trajectory(), plan.slices.extend == Some(true));
        Self { slabs, options: plan.slices.clone(), region: plan.region().1 }
    }

    /// The bytes of each kind of buffer for runs of so many slices, and how many there are.
    pub fn bytes(&self, slices: usize) -> Vec<(u64, u64)> {
        let [depth, ..] = self.slabs.whole.volume;
        let spare = depth.saturating_sub(slices);
        let slabs = [0, spare / 2, spare].map(|first| self.slabs.slab(&(first..first + slices)));
        let most = |len: &dyn Fn(&Slab) -> usize| slabs.iter().map(len).fold(0, usize::max);
        let scan =
            [most(&|it| it.views.len()), most(&|it| it.rows.len()), self.slabs.whole.detector[1]];
        let [_, height, width] = self.slabs.shape(&slabs[0]);
        coupled::bytes(self.options.method, scan, [most(&|it| it.slices.len()), height, width])
    }
}

pub struct Solver {
    device: Device,
    problem: Arc<Problem>,
    data: Scratch<f32>,
    /// The slab that was last solved for, with the place of its first wanted voxel.
    solved: Option<(Buffer<f32>, Corner)>,
}

impl Solver {
    pub fn new(device: &Device, problem: Arc<Problem>) -> Self {
        Self { device: device.clone(), problem, data: Scratch::default(), solved: None }
    }
}

impl SlabMaker for Solver {
    fn take(&mut self, pass: &Pass, integrals: Part<&Buffer<f32>>) -> Result<()> {
        self.solved = None;
        let columns = self.problem.slabs.whole.detector[1];
        let data =
            self.data.reserve(&self.device, pass.angles.len() * pass.rows.len() * columns)?;
        pass.gather(&self.device, integrals, columns, data)
    }

    /// The first batch solves for all.
    fn copy(
        &mut self,
        pass: &Pass,
        batch: Range<usize>,
        target: &mut Buffer<f32>,
        checkpoint: &mut Checkpoint,
    ) -> Result<()> {
        let Problem { slabs, options, region: [left, top, width, height] } = &*self.problem;
        if self.solved.is_none() {
            let slab = slabs.slab(&pass.slices);
            let (data, shape) = (self.data.buffer_mut(), slabs.shape(&slab));
            let volume =
                coupled::solve(&self.device, &slabs.trajectory(&slab), options, data, checkpoint)?;
            let [above, beside] = [1, 2].map(|axis| (shape[axis] - slabs.whole.volume[axis]) / 2);
            let first = [
                (pass.slices.start as isize - slab.slices.start) as usize,
                above + top,
                beside + left,
            ];
            self.solved = Some((volume, Corner { shape, first }));
        }
        let (volume, mut from) =
            self.solved.as_ref().map(|(volume, corner)| (volume, *corner)).expect("it is solved");
        from.first[0] += batch.start - pass.slices.start;
        let shape = [batch.len(), *height, *width];
        let to = Corner { shape, first: [0; 3] };
        copy_block(&self.device, (volume, from), (target, to), shape, options.unit()? as f32)
    }
}
