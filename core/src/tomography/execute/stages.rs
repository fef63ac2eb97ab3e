//! The work on the device: from view batches to a slab of sinograms, and from that to batches of slices.

use std::ops::Range;

use cubelens_backends::Buffer;
use cubelens_io::SampleType;

use super::batches::ViewBatch;
use super::crossing::{Pass, SlabMaker};
use super::slicer::Slicer;
use super::staging::{Finished, Loaded, SliceMemory};
use super::workload::{Layout, Workload};
use crate::device::copy;
use crate::tomography::analytic::backproject::Part;
use crate::tomography::iterative::Checkpoint;
use crate::tomography::preprocess::parts::{Drift, Fields, Frames, Resampling};
use crate::tomography::preprocess::{
    BeamHardening, Binning, Correction, DoseNormalization, Paganin, RingRemoval, TiltCorrection,
    ZingerRemoval,
};
use crate::tomography::volume::{CircleMask, Window};
use crate::{Device, Result, pieces};

/// What is made of the sinograms.
pub enum Reconstruction {
    /// They are delivered themselves, a batch as `(angles, rows, columns)`.
    None,
    Parallel(Box<Slicer>),
    Crossing(Box<dyn SlabMaker>, Option<CircleMask>),
}

/// The public steps, in the order in which they run.
pub struct Steps {
    pub correction: Correction,
    pub zingers: Option<ZingerRemoval>,
    pub dose: Option<DoseNormalization>,
    pub hardening: Option<BeamHardening>,
    pub tilt: Option<TiltCorrection>,
    pub binning: Binning,
    pub paganin: Option<Paganin>,
    pub rings: Option<RingRemoval>,
    pub reconstruction: Reconstruction,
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
    /// A view batch's line integrals, before binning.
    integrals: Buffer<f32>,
    /// Their twin, for a step that cannot work in place.
    spare: Buffer<f32>,
    /// `(angles, rows, columns)` for each slice batch.
    slab: Vec<Buffer<f32>>,
    /// A batch of slices, before a window makes whole numbers of them.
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
        let rows = workload.batch_rows(&layout);
        let buffers = |count: usize, len: usize| {
            (0..count).map(|_| device.buffer(len)).collect::<Result<_>>()
        };
        steps.paganin.iter_mut().try_for_each(|paganin| paganin.reserve(layout.batch_views))?;
        steps.rings.iter_mut().try_for_each(|rings| rings.reserve(rows))?;
        Ok(Self {
            device: device.clone(),
            workload: workload.clone(),
            layout,
            steps,
            fields: buffers(workload.fields, frame)?,
            progress: device.table(progress)?,
            spare: device.buffer(if workload.halo > 0 { layout.batch_views * frame } else { 0 })?,
            integrals: device.buffer(layout.batch_views * frame)?,
            slab: buffers(layout.slab_batches, workload.sinograms_len(&layout) as usize)?,
            floats: device.buffer(if workload.sample_type == SampleType::F32 {
                0
            } else {
                rows * workload.slice_pixels
            })?,
        })
    }

    /// Corrects a view batch into the slab. If that completes some slices, it gives the rows of their batches.
    pub fn take(
        &mut self,
        Loaded { views, samples, fields, .. }: &Loaded,
    ) -> Result<Vec<Range<usize>>> {
        let workload = &self.workload;
        for (buffer, field) in self.fields.iter_mut().zip(fields) {
            buffer.write(field.as_slice().expect("a mean is contiguous"))?;
        }
        let raw_row = |row: usize| (row - views.read.start) * workload.bin[0];
        let frames = Frames {
            shape: [views.angles.len(), raw_row(views.read.end), workload.raw[2]],
            sample_bytes: workload.sample_bytes,
            counted: raw_row(views.wanted.start)..raw_row(views.wanted.end),
        };
        let first = views.angles.start;
        let drift =
            self.fields.get(2).map(|last_flat| Drift { last_flat, shares: &self.progress, first });
        let fields = self.fields.first_chunk().map(|[flat, dark]| Fields { flat, dark, drift });
        let Steps { correction, zingers, dose, hardening, tilt, binning, paganin, .. } =
            &mut self.steps;

        correction.run_buffers(&samples.device, &frames, fields, &mut self.integrals)?;
        if let Some(zingers) = zingers {
            zingers.run_buffers(&self.integrals, frames.shape, &mut self.spare)?;
            std::mem::swap(&mut self.integrals, &mut self.spare);
        }
        if let Some(dose) = dose {
            dose.run_buffer(&mut self.integrals, frames.shape, first)?;
        }
        if let Some(hardening) = hardening {
            hardening.run_buffer(&mut self.integrals, frames.shape.iter().product())?;
        }
        if let Some(tilt) = tilt {
            let first_row = views.read.start * workload.bin[0];
            tilt.run_buffers(&self.integrals, frames.shape, [first, first_row], &mut self.spare)?;
            std::mem::swap(&mut self.integrals, &mut self.spare);
        }
        let binned = binning.apply(Resampling::of(&self.integrals, frames.shape));
        let mut slab = binned.shifted([(views.slab.start - views.read.start) as i32, 0]);
        if let Some(paganin) = paganin {
            slab = paganin.apply(slab.transmissions())?.minus_log();
        }

        let (held, tall) = match workload.streams_views() {
            true => (views.angles.clone(), views.slab.len()),
            false => (0..workload.raw[0], self.layout.batch_rows),
        };
        let batches = pieces(views.slab.clone(), tall);
        for (rows, sinograms) in batches.clone().zip(&mut self.slab) {
            slab.write(
                &self.device,
                [rows.len(), workload.columns()],
                sinograms,
                first - held.start,
            )?;
            slab = slab.shifted([rows.len() as i32, 0]);
        }
        let complete = Vec::from_iter(batches.filter(|_| views.angles.end == held.end));
        match &views.pass {
            Some(pass) => self.hand_on(pass, held, complete),
            None => Ok(complete),
        }
    }

    /// Hands on the rows that are complete, which hold these angles.
    fn hand_on(
        &mut self,
        pass: &Pass,
        angles: Range<usize>,
        complete: Vec<Range<usize>>,
    ) -> Result<Vec<Range<usize>>> {
        let Steps { rings, reconstruction: Reconstruction::Crossing(method, _), .. } =
            &mut self.steps
        else {
            unreachable!("only rays that cross the slices have passes");
        };
        for (rows, sinograms) in complete.into_iter().zip(&mut self.slab) {
            rings.iter_mut().try_for_each(|rings| rings.run_buffer(sinograms, rows.len()))?;
            method.take(pass, Part { values: sinograms, angles: angles.clone(), rows })?;
        }
        if pass.is_complete {
            method.complete(pass)?;
        }
        let is_last = pass.is_complete && pass.angles.end == pass.all_angles.end;
        let parts = if is_last { method.parts(pass) } else { Vec::new() };
        Ok(parts
            .into_iter()
            .flat_map(|slices| pieces(slices, self.workload.batch_rows(&self.layout)))
            .collect())
    }

    /// The room for a batch of slices.
    pub fn slice_words(&self) -> usize {
        let pixels = self.workload.batch_rows(&self.layout) * self.workload.slice_pixels;
        (pixels * self.workload.sample_type.bytes()).div_ceil(4)
    }

    /// Makes one batch of slices of a complete slab.
    pub fn reconstruct(
        &mut self,
        views: &ViewBatch,
        rows: Range<usize>,
        mut slices: SliceMemory,
        checkpoint: &mut Checkpoint,
    ) -> Result<Finished> {
        let Steps { rings, reconstruction, window, .. } = &mut self.steps;
        let (pixels, sample_bytes) =
            (self.workload.slice_pixels, self.workload.sample_type.bytes());
        let floats = if window.is_some() { &mut self.floats } else { &mut slices.device };
        let mut wanted = rows.clone();
        if let (Reconstruction::Crossing(method, circle), Some(pass)) =
            (&mut *reconstruction, &views.pass)
        {
            method.copy(pass, rows.clone(), floats, checkpoint)?;
            circle.iter().try_for_each(|circle| circle.run_buffer(floats, rows.len()))?;
        } else {
            let sinograms =
                &mut self.slab[(rows.start - views.slab.start) / self.layout.batch_rows];
            rings.iter_mut().try_for_each(|rings| rings.run_buffer(sinograms, rows.len()))?;
            if let Reconstruction::Parallel(slicer) = reconstruction {
                slicer.run(sinograms, rows.len(), floats, checkpoint)?;
                wanted = rows.start.max(views.wanted.start)..rows.end.min(views.wanted.end);
            } else {
                copy(&self.device, (sinograms, 0), (floats, 0), rows.len() * pixels)?;
            }
        }
        if let Some(window) = window {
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
            rows: wanted.clone().map(|row| row * self.workload.slice_step).collect(),
            wanted: place(wanted.start)..place(wanted.end),
        })
    }
}
