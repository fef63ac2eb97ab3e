//! The work on the device: from blocks to a slab of sinograms, and from its chunks to slices.

use std::ops::Range;

use cubelens_backends::{Buffer, Readback};
use cubelens_io::SampleType;
use ndarray::{Array2, Array3, Axis};

use super::layout::{Block, Layout, Workload, pieces};
use super::slots::{ChunkMemory, Finished, Loaded, Staged};
use super::sweep::{Pass, Sweeper};
use crate::tomography::Plan;
use crate::tomography::backproject::Part;
use crate::tomography::correct::parts::{Drift, Fields, Frames, Resampling};
use crate::tomography::correct::{
    Binning, Correction, DoseNormalization, HalfAcquisition, Paganin, RingRemoval, TiltCorrection,
    ZingerRemoval,
};
use crate::tomography::iterate::Checkpoint;
use crate::tomography::volume::{CircleMask, Window};
use crate::{Device, Lent, Result};

/// What makes the slices.
pub enum Reconstruction {
    /// Each from its own sinogram.
    Parallel(Lent<Plan>),
    Oblique(Box<Sweeper>),
}

/// The public steps, in the order in which they run.
pub struct Steps {
    pub correction: Correction,
    pub zingers: Option<ZingerRemoval>,
    pub dose: Option<DoseNormalization>,
    pub tilt: Option<TiltCorrection>,
    pub binning: Binning,
    pub paganin: Option<Paganin>,
    pub rings: Option<RingRemoval>,
    pub half_acquisition: Option<HalfAcquisition>,
    pub reconstruction: Reconstruction,
    pub circle: Option<CircleMask>,
    /// Without one, slices stay floats whatever the workload's type.
    pub window: Option<Window>,
}

/// The steps, with the buffers between them.
pub struct Stages {
    device: Device,
    workload: Workload,
    layout: Layout,
    pub steps: Steps,
    /// The flat, the dark, and the flat after the projections, as far as they are used.
    fields: Vec<Buffer<f32>>,
    /// For each projection, how far through the scan it is.
    progress: Buffer<f32>,
    /// A block's line integrals, before binning.
    integrals: Buffer<f32>,
    /// Their twin, for a step that cannot work in place.
    spare: Buffer<f32>,
    /// The slab: `(angles, rows, columns)` for each chunk.
    chunks: Vec<Buffer<f32>>,
    /// A chunk of a half acquisition, on the wide detector.
    wide: Buffer<f32>,
    /// A chunk's slices, before a window makes whole numbers of them.
    floats: Buffer<f32>,
}

impl Stages {
    pub fn new(
        device: &Device,
        workload: &Workload,
        layout: Layout,
        mut steps: Steps,
        progress: &[f32],
    ) -> Result<Self> {
        let frame = workload.frame(&layout);
        let rows = workload.chunk_rows(&layout);
        let lines = workload.raw[0] * rows;
        steps.paganin.iter_mut().try_for_each(|paganin| paganin.reserve(layout.block_angles))?;
        steps.rings.iter_mut().try_for_each(|rings| rings.reserve(rows))?;
        Ok(Self {
            device: device.clone(),
            workload: workload.clone(),
            layout,
            steps,
            fields: (0..workload.fields).map(|_| device.buffer(frame)).collect::<Result<_>>()?,
            progress: device.table(progress)?,
            spare: device.buffer(if workload.halo > 0 {
                layout.block_angles * frame
            } else {
                0
            })?,
            integrals: device.buffer(layout.block_angles * frame)?,
            chunks: (0..layout.chunks)
                .map(|_| device.buffer(workload.chunk_len(&layout) as usize))
                .collect::<Result<_>>()?,
            wide: device.buffer(lines * workload.widened)?,
            floats: device.buffer(match workload.delivery.sample_type {
                SampleType::F32 => 0,
                _ => rows * workload.slice_pixels,
            })?,
        })
    }

    /// The rows of each chunk of a block's slab.
    fn chunk_rows(&self, block: &Block) -> impl Iterator<Item = Range<usize>> + use<> {
        let is_one = block.pass.is_some() && self.workload.streams_views();
        pieces(block.slab.clone(), if is_one { block.slab.len() } else { self.layout.chunk_rows })
    }

    /// Corrects a block into the slab. If that completes some slices, it gives the rows of their chunks.
    pub fn take(
        &mut self,
        Loaded { block, samples, fields, .. }: &Loaded,
    ) -> Result<Vec<Range<usize>>> {
        let workload = &self.workload;
        let chunk_rows = self.chunk_rows(block).collect::<Vec<_>>();
        for (buffer, field) in self.fields.iter_mut().zip(fields) {
            buffer.write(field.as_slice().expect("a mean is contiguous"))?;
        }
        let raw_row = |row: usize| (row - block.read.start) * workload.bin[0];
        let frames = Frames {
            shape: [block.angles.len(), raw_row(block.read.end), workload.raw[2]],
            sample_bytes: workload.sample_bytes,
            counted: raw_row(block.wanted.start)..raw_row(block.wanted.end),
        };
        let first = block.angles.start;
        let drift =
            self.fields.get(2).map(|last_flat| Drift { last_flat, shares: &self.progress, first });
        let fields = self.fields.first_chunk().map(|[flat, dark]| Fields { flat, dark, drift });
        let Steps { correction, zingers, dose, tilt, binning, paganin, .. } = &mut self.steps;

        correction.run_buffers(&samples.device, &frames, fields, &mut self.integrals)?;
        if let Some(zingers) = zingers {
            zingers.run_buffers(&self.integrals, frames.shape, &mut self.spare)?;
            std::mem::swap(&mut self.integrals, &mut self.spare);
        }
        if let Some(dose) = dose {
            dose.run_buffer(&mut self.integrals, frames.shape, first)?;
        }
        if let Some(tilt) = tilt {
            let first_row = block.read.start * workload.bin[0];
            tilt.run_buffers(&self.integrals, frames.shape, first_row, &mut self.spare)?;
            std::mem::swap(&mut self.integrals, &mut self.spare);
        }
        let binned = binning.apply(Resampling::of(&self.integrals, frames.shape));
        let mut slab = binned.shifted([(block.slab.start - block.read.start) as i32, 0]);
        if let Some(paganin) = paganin {
            slab = paganin.apply(slab.transmissions())?.minus_log();
        }

        let is_streamed = block.pass.is_some() && workload.streams_views();
        let held = if is_streamed { block.angles.clone() } else { 0..workload.raw[0] };
        for (rows, chunk) in chunk_rows.iter().zip(&mut self.chunks) {
            slab.write(&self.device, [rows.len(), workload.columns()], chunk, first - held.start)?;
            slab = slab.shifted([rows.len() as i32, 0]);
        }
        let complete = if block.angles.end == held.end { chunk_rows } else { Vec::new() };
        match &block.pass {
            Some(pass) => self.back_project(pass, held, complete),
            None => Ok(complete),
        }
    }

    /// Hands on the chunks that are complete, which hold these angles.
    fn back_project(
        &mut self,
        pass: &Pass,
        angles: Range<usize>,
        chunks: Vec<Range<usize>>,
    ) -> Result<Vec<Range<usize>>> {
        let Steps { rings, reconstruction: Reconstruction::Oblique(sweeper), .. } = &mut self.steps
        else {
            unreachable!("only a back-projection has passes");
        };
        for (rows, chunk) in chunks.into_iter().zip(&mut self.chunks) {
            rings.iter_mut().try_for_each(|rings| rings.run_buffer(chunk, rows.len()))?;
            sweeper.take(pass, Part { values: chunk, angles: angles.clone(), rows })?;
        }
        sweeper.end_block(pass, self.layout.chunk_rows)
    }

    /// Removes the rings of the chunk with these rows, and gives its number.
    fn clean(&mut self, block: &Block, rows: &Range<usize>) -> Result<usize> {
        let number = (rows.start - block.slab.start) / self.layout.chunk_rows;
        if let Some(rings) = &mut self.steps.rings {
            rings.run_buffer(&mut self.chunks[number], rows.len())?;
        }
        Ok(number)
    }

    /// The sinograms of one chunk of a complete slab, as the plan takes them.
    pub async fn planned_sinograms(
        &mut self,
        block: &Block,
        rows: Range<usize>,
    ) -> Result<Array3<f32>> {
        let number = self.finish_sinograms(block, &rows)?;
        let buffer = number.map_or(&self.wide, |number| &self.chunks[number]);
        let columns = self.workload.columns().max(self.workload.widened);
        let mut chunk = Array3::zeros((self.workload.raw[0], rows.len(), columns));
        buffer.read(chunk.as_slice_mut().expect("a new array is contiguous")).await?;
        Ok(chunk)
    }

    /// Gives the number of the chunk, unless its sinograms are now the wide ones.
    fn finish_sinograms(&mut self, block: &Block, rows: &Range<usize>) -> Result<Option<usize>> {
        let number = self.clean(block, rows)?;
        let Some(half_acquisition) = &self.steps.half_acquisition else { return Ok(Some(number)) };
        half_acquisition
            .run_buffers(&self.chunks[number], rows.len(), &mut self.wide)
            .map(|()| None)
    }

    /// Of a slice.
    fn sample_bytes(&self) -> usize {
        self.steps.window.map_or(4, |_| self.workload.delivery.sample_type.bytes())
    }

    /// The room for a chunk's slices.
    pub fn chunk_words(&self) -> usize {
        let pixels = self.workload.chunk_rows(&self.layout) * self.workload.slice_pixels;
        (pixels * self.sample_bytes()).div_ceil(4)
    }

    /// Reconstructs one chunk of a complete slab. `spare` is the memory of an earlier chunk.
    pub fn reconstruct(
        &mut self,
        block: &Block,
        rows: Range<usize>,
        spare: Option<ChunkMemory>,
        checkpoint: &mut Checkpoint,
    ) -> Result<Finished> {
        let pixels = self.workload.slice_pixels;
        let sample_bytes = self.sample_bytes();
        let mut slices = spare
            .map_or_else(|| Staged::new(&self.device, self.chunk_words(), Readback::new), Ok)?;
        let number = if block.pass.is_none() { self.finish_sinograms(block, &rows)? } else { None };
        let sinograms = number.map_or(&self.wide, |number| &self.chunks[number]);
        let floats =
            if self.steps.window.is_some() { &mut self.floats } else { &mut slices.device };
        let wanted = match (&mut self.steps.reconstruction, &block.pass) {
            (Reconstruction::Oblique(sweeper), Some(pass)) => {
                sweeper.copy_chunk(pass, rows.clone(), floats)?;
                rows.clone()
            }
            (Reconstruction::Parallel(plan), None) => {
                plan.run_buffers(sinograms, rows.len(), floats, checkpoint)?;
                rows.start.max(block.wanted.start)..rows.end.min(block.wanted.end)
            }
            _ => unreachable!("its blocks are those of its workload"),
        };
        if let Some(circle) = &self.steps.circle {
            circle.run_buffer(floats, rows.len())?;
        }
        if let Some(window) = self.steps.window {
            window.run_buffers(
                &self.device,
                &self.floats,
                rows.len() * pixels,
                sample_bytes,
                &mut slices.device,
            )?;
        }
        let place = |row: usize| (row - rows.start) * pixels * sample_bytes;
        Ok(Finished {
            slices,
            rows: wanted.clone().map(|row| row * self.workload.bin[0]).collect(),
            wanted: place(wanted.start)..place(wanted.end),
        })
    }

    /// The first wanted sinogram of a complete slab.
    pub async fn sinogram(&mut self, block: &Block, rows: Range<usize>) -> Result<Array2<f32>> {
        let number = self.clean(block, &rows)?;
        let mut chunk = Array3::zeros((self.workload.raw[0], rows.len(), self.workload.columns()));
        self.chunks[number].read(chunk.as_slice_mut().expect("a new array is contiguous")).await?;
        Ok(chunk.index_axis(Axis(1), block.wanted.start - rows.start).to_owned())
    }
}
