//! The work on the device: from blocks to a slab of sinograms, and from its chunks to slices.

use std::ops::Range;

use cubelens_backends::Buffer;
use ndarray::{Array2, Array3, Axis, Ix3};

use super::layout::{Block, Job, Layout};
use super::slots::{Finished, Loaded, Staged};
use crate::tomography::correction::Frames;
use crate::tomography::half_acquisition::Widening;
use crate::tomography::paganin::{Decay, Retrieval};
use crate::tomography::resample::Window;
use crate::tomography::rings::{Reach, RingFilter};
use crate::tomography::{Correction, Plan};
use crate::{Device, Result};

/// The operations, before they have memory for a layout.
pub struct Recipe {
    pub plan: Plan,
    pub radians: Vec<f64>,
    pub normalizes: bool,
    pub decay: Option<Decay>,
    pub reach: Option<Reach>,
    pub widening: Option<Widening>,
}

pub struct Stages {
    device: Device,
    job: Job,
    layout: Layout,
    pub plan: Plan,
    pub correction: Correction,
    fields: Option<[Buffer<f32>; 2]>,
    /// A block's line integrals, before binning.
    integrals: Buffer<f32>,
    retrieval: Option<Retrieval>,
    /// The slab: `(angles, rows, columns)` for each chunk.
    chunks: Vec<Buffer<f32>>,
    rings: Option<RingFilter>,
    widening: Option<(Widening, Buffer<f32>)>,
}

impl Stages {
    pub fn new(device: &Device, job: &Job, layout: Layout, recipe: Recipe) -> Result<Self> {
        let Recipe { plan, radians, normalizes, decay, reach, widening } = recipe;
        let (frame, lines) = (job.frame(&layout), job.raw[0] * job.chunk_rows(&layout));
        let fields = || -> Result<_> { Ok([device.buffer(frame)?, device.buffer(frame)?]) };
        let retrieval = |(decay, [rows, columns]): (_, [usize; 2])| {
            Retrieval::new(device, decay, Ix3(layout.block_angles, rows, columns))
        };
        Ok(Self {
            device: device.clone(),
            job: job.clone(),
            layout,
            plan,
            correction: Correction::new(device)?,
            fields: normalizes.then(fields).transpose()?,
            integrals: device.buffer(layout.block_angles * frame)?,
            retrieval: decay.zip(job.padded(&layout)).map(retrieval).transpose()?,
            chunks: (0..layout.chunks)
                .map(|_| device.buffer(lines * job.columns()))
                .collect::<Result<_>>()?,
            rings: reach
                .map(|it| RingFilter::new(device, it, job.rings(&layout), &radians))
                .transpose()?,
            widening: widening
                .map(|it| device.buffer(lines * job.widened).map(|wide| (it, wide)))
                .transpose()?,
        })
    }

    /// The rows of each chunk of a block's slab.
    fn chunk_rows(&self, block: &Block) -> impl Iterator<Item = Range<usize>> + use<> {
        let (end, rows) = (block.slab.end, self.layout.chunk_rows);
        block.slab.clone().step_by(rows).map(move |first| first..end.min(first + rows))
    }

    /// Corrects a block into the slab. If that completes the slab, it gives the rows of its chunks.
    pub fn take(
        &mut self,
        Loaded { block, samples, fields, .. }: &Loaded,
    ) -> Result<Vec<Range<usize>>> {
        let (job, chunk_rows) = (&self.job, self.chunk_rows(block).collect::<Vec<_>>());
        for (buffer, field) in self.fields.iter_mut().flatten().zip(fields.iter().flatten()) {
            buffer.write(field.as_slice().expect("a mean is contiguous"))?;
        }
        let raw_row = |row: usize| (row - block.read.start) * job.bin[0];
        let frames = Frames {
            shape: [block.angles.len(), raw_row(block.read.end), job.raw[2]],
            sample_bytes: job.sample_bytes,
            counted: raw_row(block.wanted.start)..raw_row(block.wanted.end),
        };
        let fields = self.fields.as_ref().map(|[flat, dark]| (flat, dark));
        self.correction.correct(&samples.device, &frames, fields, &mut self.integrals)?;

        // Counts are averaged as transmissions, since that is what a larger pixel would see.
        let is_light = fields.is_some() && job.bin != [1, 1];
        let mut source = &self.integrals;
        let mut window = Window {
            angles: block.angles.len(),
            source: [frames.shape[1], frames.shape[2]],
            bin: job.bin,
            corner: [(block.slab.start - block.read.start) as i32, 0],
            size: [0; 2],
            first_angle: 0,
            exponentiates: is_light,
            takes_logarithm: is_light,
        };
        if let (Some(retrieval), Some(margin)) = (&mut self.retrieval, job.margin) {
            let (margin, (_, rows, columns)) = (margin.map(|it| it as i32), retrieval.input.dim());
            let (corner, size) = ([window.corner[0] - margin[0], -margin[1]], [rows, columns]);
            let padding =
                Window { corner, size, exponentiates: true, takes_logarithm: false, ..window };
            padding.copy(&self.device, source, &mut retrieval.input.buffer)?;
            retrieval.run()?;
            source = &retrieval.output.buffer;
            window = Window {
                source: size,
                bin: [1, 1],
                corner: margin,
                exponentiates: false,
                takes_logarithm: true,
                ..window
            };
        }
        window.first_angle = block.angles.start;
        for (rows, chunk) in chunk_rows.iter().zip(&mut self.chunks) {
            Window { size: [rows.len(), job.columns()], ..window }.copy(
                &self.device,
                source,
                chunk,
            )?;
            window.corner[0] += rows.len() as i32;
        }
        Ok(if block.angles.end == job.raw[0] { chunk_rows } else { Vec::new() })
    }

    /// Removes the rings of the chunk with these rows, and gives its number.
    fn clean(&mut self, block: &Block, rows: &Range<usize>) -> Result<usize> {
        let number = (rows.start - block.slab.start) / self.layout.chunk_rows;
        if let Some(rings) = &mut self.rings {
            rings.run(&self.device, &mut self.chunks[number], rows.len())?;
        }
        Ok(number)
    }

    /// Reconstructs one chunk of a complete slab. `spare` is the memory of an earlier chunk.
    pub fn reconstruct(
        &mut self,
        block: &Block,
        rows: Range<usize>,
        spare: Option<Staged<f32>>,
    ) -> Result<Finished> {
        let room = self.job.chunk_rows(&self.layout) * self.job.slice_pixels;
        let mut slices = spare.map_or_else(|| Staged::new(&self.device, room), Ok)?;
        let number = self.clean(block, &rows)?;
        let mut sinograms = &self.chunks[number];
        if let Some((widening, wide)) = &mut self.widening {
            widening.run(&self.device, sinograms, rows.len(), wide)?;
            sinograms = wide;
        }
        self.plan.run_buffers(sinograms, rows.len(), &mut slices.device)?;
        let wanted = rows.start.max(block.wanted.start)..rows.end.min(block.wanted.end);
        Ok(Finished {
            slices,
            shape: self.plan.slice_shape(),
            rows: wanted.clone().map(|row| row * self.job.bin[0]).collect(),
            wanted: wanted.start - rows.start..wanted.end - rows.start,
        })
    }

    /// The first wanted sinogram of a complete slab.
    pub async fn sinogram(&mut self, block: &Block, rows: Range<usize>) -> Result<Array2<f32>> {
        let number = self.clean(block, &rows)?;
        let mut chunk = Array3::zeros((self.job.raw[0], rows.len(), self.job.columns()));
        self.chunks[number].read(chunk.as_slice_mut().expect("a new array is contiguous")).await?;
        Ok(chunk.index_axis(Axis(1), block.wanted.start - rows.start).to_owned())
    }
}
