//! Gathers the views of a slab whose rays cross the slices, and solves for it by iteration.

use std::ops::Range;
use std::sync::Arc;

use cubelens_backends::Buffer;

use super::crossing::{Pass, SlabMaker};
use super::layout::largest;
use crate::device::Scratch;
use crate::layout::block::{Corner, copy_block};
use crate::tomography::analytic::backproject::Part;
use crate::tomography::geometry::slabs::Slabs;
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

    /// The most views, rows and slices that it takes to make any run of so many slices.
    fn room(&self, slices: usize) -> [usize; 3] {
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
        [0, 1, 2].map(|axis| tried.iter().map(|it| it.1.sizes()[axis]).fold(0, usize::max))
    }

    /// The bytes of each kind of buffer for runs of so many slices, and how many there are.
    pub fn bytes(&self, slices: usize) -> Vec<(u64, u64)> {
        let [views, rows, depth] = self.room(slices);
        let [height, width] = self.slabs.plane;
        let scan = [views, rows, self.slabs.whole.detector[1]];
        coupled::bytes(self.options.method, scan, [depth, height, width])
    }

    /// Cuts a run into slabs that fit those buffers. Near the source's plane the rays cross few other slices, so a
    /// slab holds many more of its own.
    pub fn cut(&self, slices: usize, mut run: Range<usize>) -> Vec<Range<usize>> {
        let mut room = self.room(slices);
        room[1] = room[1].min(self.slabs.most_rows(slices));
        let mut parts = Vec::new();
        while !run.is_empty() {
            let fits = |len: usize| {
                let sizes = self.slabs.slab(&(run.start..run.start + len)).sizes();
                len <= slices || (0..3).all(|axis| sizes[axis] <= room[axis])
            };
            let end = run.start + largest(run.len(), fits);
            parts.push(std::mem::replace(&mut run.start, end)..end);
        }
        parts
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
            let rays = [&slabs.trajectory(&slab), &slabs.whole];
            let volume = coupled::solve(&self.device, rays, options, data, checkpoint)?;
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
    use crate::tomography::geometry::slabs::densest;

    fn cone(side: usize, source: f64) -> Problem {
        let turn = Geometry::from_degrees(side, (0..360).step_by(30).map(f64::from));
        let slabs = Slabs::new(turn.cone(side, source).trajectory(), false);
        Problem { slabs, options: Options::default(), region: [0, 0, side, side] }
    }

    #[test]
    fn slabs_grow_toward_the_sources_plane_within_the_same_room() {
        let problem = cone(2048, 8192.0);
        let (parts, room) = (problem.cut(58, 0..2048), problem.room(58));
        assert_eq!(Vec::from_iter(parts.iter().cloned().flatten()), Vec::from_iter(0..2048));
        assert!(parts.len() < 2048 / 58 / 2, "{parts:?}");
        for part in parts {
            let [_, rows, depth] = problem.slabs.slab(&part).sizes();
            assert!(rows <= problem.slabs.most_rows(58) && depth <= room[2] + 1, "{part:?}");
        }
    }

    #[test]
    fn an_outer_slab_takes_its_step_from_a_thin_one() {
        let Problem { slabs, .. } = cone(2048, 8192.0);
        let outer = slabs.trajectory(&slabs.slab(&(200..258)));
        let [depth, plane @ ..] = densest(&outer, &slabs.whole).volume;
        assert!(outer.volume[0] > 400 && depth < 30 && plane == slabs.plane, "{depth}");
    }

    #[test]
    fn there_is_room_for_the_deepest_slab() {
        let problem = cone(256, 512.0);
        for slices in [1, 20, 90] {
            let shapes = (0..=256 - slices)
                .map(|first| problem.slabs.shape(&problem.slabs.slab(&(first..first + slices))));
            let most = shapes.map(|shape| 4 * shape.iter().product::<usize>() as u64).max();
            let (own, most) = (problem.bytes(slices)[1].0, most.unwrap());
            assert!(own as f64 > 0.99 * most as f64, "{slices}: {own} for {most}");
        }
    }
}
