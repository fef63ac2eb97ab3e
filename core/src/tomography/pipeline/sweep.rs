//! How a cone beam or laminography is cut up, as plain data, and the buffers that this takes.
//!
//! A *sweep* makes some slices, which stay on the device in *parts*, from all views of the rows that
//! those need. The views come in *passes*, each filtered into *batches* and then back-projected. A pass
//! reads only its own angles, unless rings are removed: that takes whole sinograms, so then each pass
//! reads all, and is as long as the memory allows.

use std::ops::Range;

use cubelens_backends::Buffer;

use super::layout::{Block, Layout, Workload, largest, pieces};
use crate::device::copy;
use crate::tomography::BackProjection;
use crate::tomography::backproject::{BATCH, Part, Sizes};
use crate::{Device, Result};

/// More slices in a sweep would save little reading, and lose more work to a run that is killed.
const SWEEP_SLICES: usize = 512;

/// What a back-projection adds to a [`Workload`].
#[derive(Clone, Copy, Debug)]
pub struct Volumetric {
    sizes: Sizes,
    table_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sweep {
    /// A power of two.
    part_slices: usize,
    parts: usize,
    batch_angles: usize,
    batches: usize,
}

/// The pass that a block is of.
#[derive(Clone, Debug)]
pub struct Pass {
    slices: Range<usize>,
    rows: Range<usize>,
    angles: Range<usize>,
    is_last_block: bool,
}

impl Sweep {
    pub const LEAST: Self = Self { part_slices: 1, parts: 1, batch_angles: 1, batches: 1 };

    /// Pieces of `len`, counted from where a part would begin, so that kernels' tiles are full.
    fn cut(&self, slices: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let origin = slices.start / self.part_slices * self.part_slices;
        pieces(origin..slices.end, len).map(move |piece| piece.start.max(slices.start)..piece.end)
    }
}

impl Volumetric {
    pub fn of(plan: &BackProjection) -> Self {
        Self { sizes: plan.sizes, table_bytes: plan.filter.bytes() }
    }

    /// The most that a sweep needs.
    pub fn rows(&self, sweep: &Sweep) -> usize {
        self.sizes.reach.most_rows(sweep.parts * sweep.part_slices)
    }

    /// The floats of a batch and of a part.
    fn lengths(&self, sweep: &Sweep) -> [u64; 2] {
        let region = self.sizes.region;
        [
            sweep.batch_angles as u64 * self.sizes.filtered_len(self.rows(sweep)) as u64,
            sweep.part_slices as u64 * region.width as u64 * region.height as u64,
        ]
    }

    /// The bytes of each kind of buffer, and how many there are.
    pub fn buffers(&self, sweep: &Sweep) -> [(u64, u64); 3] {
        let [batch, part] = self.lengths(sweep);
        [(4 * batch, sweep.batches as u64), (4 * part, sweep.parts as u64), (self.table_bytes, 1)]
    }
}

impl Workload {
    /// Completes a layout for runs of up to `slices`. `tall` are the rows that are best read together.
    pub fn lay_out_sweep(
        &self,
        volumetric: Volumetric,
        mut layout: Layout,
        slices: usize,
        tall: usize,
        fits: impl Fn(Layout, f64) -> bool,
    ) -> Layout {
        let angles = self.raw[0];
        let with = |layout: Layout, sweep: Sweep, share| fits(Layout { sweep, ..layout }, share);
        // The filtered views take what the slices leave.
        let share = if self.removes_rings { 0.35 } else { 0.6 };
        let depth = volumetric.sizes.depth.min(slices.next_power_of_two());
        let powers = largest(depth.ilog2() as usize + 1, |powers| {
            with(layout, Sweep { part_slices: 1 << (powers - 1), ..layout.sweep }, share)
        });
        layout.sweep.part_slices = 1 << (powers - 1);
        let useful = self.useful_chunk_rows().min(layout.sweep.part_slices.max(8));
        layout.chunk_rows = 2 * largest(useful / 2, |pairs| {
            let beside_slices = Layout { chunk_rows: 2 * pairs, sweep: Sweep::LEAST, ..layout };
            fits(beside_slices, 0.2)
                && fits(Layout { chunk_rows: 2 * pairs, ..layout }, share + 0.1)
        });
        let part_slices = layout.sweep.part_slices;
        let useful =
            (slices + part_slices - 1).min(SWEEP_SLICES).min(self.height()).div_ceil(part_slices);
        layout.sweep.parts =
            largest(useful, |parts| with(layout, Sweep { parts, ..layout.sweep }, share + 0.1));
        if self.removes_rings {
            let useful = tall.min(volumetric.rows(&layout.sweep)).div_ceil(layout.chunk_rows);
            layout.chunks = largest(useful, |chunks| fits(Layout { chunks, ..layout }, 0.65));
            layout.block_angles = self.block_angles(layout, angles, |layout| fits(layout, 0.7));
        }
        layout.sweep.batch_angles = largest(BATCH.min(angles), |batch_angles| {
            with(layout, Sweep { batch_angles, ..layout.sweep }, 0.85)
        });
        let batch_angles = layout.sweep.batch_angles;
        if self.removes_rings {
            layout.sweep.batches = largest(angles.div_ceil(batch_angles), |batches| {
                with(layout, Sweep { batches, ..layout.sweep }, 1.0)
            });
        } else {
            layout.block_angles =
                self.block_angles(layout, batch_angles, |layout| fits(layout, 1.0));
        }
        layout
    }

    /// The rows that are corrected for these rising runs of slices, each counted once.
    pub fn rows_for(&self, runs: &[Range<usize>]) -> usize {
        let mut end = 0;
        let fresh = runs.iter().map(|run| {
            let rows = self
                .volumetric
                .map_or(run.clone(), |volumetric| volumetric.sizes.reach.rows(run.clone()));
            (rows.start.max(std::mem::replace(&mut end, rows.end))..rows.end).len()
        });
        fresh.sum()
    }

    /// A row is wanted, and so has its bad pixels counted, only the first time that it is read.
    pub fn sweep_blocks(
        &self,
        volumetric: Volumetric,
        layout: Layout,
        runs: Vec<Range<usize>>,
    ) -> impl Iterator<Item = Block> + Send + use<> {
        let sweep = layout.sweep;
        let all = 0..self.raw[0];
        let mut counted = 0;
        let sweeps =
            runs.into_iter().flat_map(move |run| sweep.cut(run, sweep.parts * sweep.part_slices));
        let passes = sweeps.flat_map(move |slices| {
            let rows = volumetric.sizes.reach.rows(slices.clone());
            let fresh = std::mem::replace(&mut counted, rows.end)..rows.end;
            pieces(all.clone(), sweep.batches * sweep.batch_angles).map(move |angles| {
                (
                    Pass {
                        slices: slices.clone(),
                        rows: rows.clone(),
                        angles,
                        is_last_block: false,
                    },
                    fresh.clone(),
                )
            })
        });
        let workload = self.clone();
        passes.flat_map(move |(pass, fresh)| {
            let (read, wanted) = match workload.streams_views() {
                true => (pass.angles.clone(), fresh),
                false => (0..workload.raw[0], if pass.angles.start == 0 { fresh } else { 0..0 }),
            };
            workload.blocks_of(layout, read.clone(), pass.rows.clone(), wanted).map(move |block| {
                let is_last_block = block.angles.end == read.end && block.slab.end == pass.rows.end;
                Block { pass: Some(Pass { is_last_block, ..pass.clone() }), ..block }
            })
        })
    }
}

/// A back-projection, with the batches and the parts of one sweep.
pub struct Sweeper {
    device: Device,
    plan: BackProjection,
    sweep: Sweep,
    batches: Vec<Buffer<f32>>,
    parts: Vec<Buffer<f32>>,
}

impl Sweeper {
    pub fn new(device: &Device, plan: BackProjection, sweep: Sweep) -> Result<Self> {
        let [batch, part] = Volumetric::of(&plan).lengths(&sweep);
        let buffers = |count: usize, len: u64| {
            (0..count).map(|_| device.buffer(len as usize)).collect::<Result<_>>()
        };
        Ok(Self {
            device: device.clone(),
            plan,
            sweep,
            batches: buffers(sweep.batches, batch)?,
            parts: buffers(sweep.parts, part)?,
        })
    }

    /// Filters those of some line integrals that are of this pass.
    pub fn take(&mut self, pass: &Pass, integrals: Part<&Buffer<f32>>) -> Result<()> {
        for (angles, values) in
            pieces(pass.angles.clone(), self.sweep.batch_angles).zip(&mut self.batches)
        {
            self.plan.filter.run(
                &self.device,
                integrals.clone(),
                Part { values, angles, rows: pass.rows.clone() },
            )?;
        }
        Ok(())
    }

    /// After each block. If that completes the sweep, it gives the slices, in chunks of one part each.
    pub fn end_block(&mut self, pass: &Pass, chunk_slices: usize) -> Result<Vec<Range<usize>>> {
        if !pass.is_last_block {
            return Ok(Vec::new());
        }
        let parts = || self.sweep.cut(pass.slices.clone(), self.sweep.part_slices);
        for (angles, values) in
            pieces(pass.angles.clone(), self.sweep.batch_angles).zip(&self.batches)
        {
            for (slices, part) in parts().zip(&mut self.parts) {
                self.plan.add(
                    Part { values, angles: angles.clone(), rows: pass.rows.clone() },
                    slices,
                    part,
                )?;
            }
        }
        let is_complete = pass.angles.end == self.plan.sizes.angles;
        Ok(parts().filter(|_| is_complete).flat_map(|part| pieces(part, chunk_slices)).collect())
    }

    /// Copies one of those chunks to the beginning of a buffer.
    pub fn copy_chunk(
        &self,
        pass: &Pass,
        chunk: Range<usize>,
        target: &mut Buffer<f32>,
    ) -> Result<()> {
        let mut parts =
            self.sweep.cut(pass.slices.clone(), self.sweep.part_slices).zip(&self.parts);
        let (slices, part) =
            parts.find(|(slices, _)| slices.contains(&chunk.start)).expect("it is of this sweep");
        let (_, height, width) = self.plan.volume_shape();
        let pixels = height * width;
        copy(
            &self.device,
            (part, (chunk.start - slices.start) * pixels),
            (target, 0),
            chunk.len() * pixels,
        )
    }
}
