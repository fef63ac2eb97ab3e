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
        // A cone's deepest slab is where its outer rays just leave the detector, between the middle and an end.
        let at = |first: usize| (first, self.slabs.slab(&(first..first + slices)));
        let mut tried = Vec::from_iter((0..=4).map(|quarter| at(spare * quarter / 4)));
        let mut step = spare / 4;
        while step > 1 {
            step = step.div_ceil(2);
            let deepest = tried.iter().max_by_key(|it| it.1.slices.len()).map_or(0, |it| it.0);
            tried.extend([deepest.saturating_sub(step), spare.min(deepest + step)].map(at));
        }
        let slabs = Vec::from_iter(tried.into_iter().map(|it| it.1));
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

#[cfg(all(test, not(target_family = "wasm")))]
mod tests {
    use super::*;
    use crate::tomography::geometry::Geometry;

    #[test]
    fn there_is_room_for_the_deepest_slab() {
        let turn = Geometry::from_degrees(256, (0..360).step_by(30).map(f64::from));
        let slabs = Slabs::new(turn.cone(256, 512.0).trajectory(), false);
        let problem = Problem { slabs, options: Options::default(), region: [0, 0, 256, 256] };
        for slices in [1, 20, 90] {
            let shapes = (0..=256 - slices)
                .map(|first| problem.slabs.shape(&problem.slabs.slab(&(first..first + slices))));
            let most = shapes.map(|shape| 4 * shape.iter().product::<usize>() as u64).max();
            let (own, most) = (problem.bytes(slices)[1].0, most.unwrap());
            assert!(own as f64 > 0.99 * most as f64, "{slices}: {own} for {most}");
        }
    }
}
