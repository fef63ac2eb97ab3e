//! A plan on a device: its steps, fitted into the memory, and the rows that they are to make.

use std::ops::Range;
use std::sync::Arc;

use cubelens_io::SampleType;
use ndarray::{Array3, ArrayView3, Axis, concatenate};

use super::conveyor::{self, Ends, InTurn, Progress};
use super::crossing::Demand;
use super::flat_fields::FlatFields;
use super::reader::{Reader, Source};
use super::slicer::{Slicer, circle_of};
use super::stages::{Reconstruction, Stages, Steps};
use super::workload::Workload;
use crate::tomography::geometry::Beam;
use crate::tomography::plan::ReconPlan;
use crate::tomography::preprocess::{
    BeamHardening, Binning, Correction, DoseNormalization, Paganin, RingRemoval, TiltCorrection,
    ZingerRemoval,
};
use crate::tomography::volume::Window;
use crate::{Device, PlanCache, Result, Warning};

/// With zingers removed, up to this share of saturated samples are taken for those.
const ZINGER_SHARE: f64 = 0.002;

/// The number of samples that were replaced, and any warning of them.
pub type BadPixels = (u64, Option<Warning>);

/// What an [`Executor`] makes of each row.
#[derive(Clone, Copy, PartialEq)]
pub enum Product {
    /// The corrected line integrals.
    Sinograms,
    /// Slices as floats, whatever the plan stores.
    Floats,
    /// Slices of the plan's type, of which the output holds so many on the host.
    #[cfg_attr(target_family = "wasm", expect(dead_code, reason = "a browser stores only floats"))]
    Stored { held_slices: usize },
}

pub struct Executor {
    pub(super) reader: Reader,
    stages: Stages,
    /// The binned rows to make, rising.
    pub(super) runs: Vec<Range<usize>>,
}

impl Executor {
    /// Allocates all but the memory of the batches.
    pub fn new(
        device: &Device,
        source: &Source,
        plan: &ReconPlan,
        runs: impl IntoIterator<Item = Range<usize>>,
        product: Product,
        plans: &PlanCache,
    ) -> Result<Self> {
        let runs = Vec::from_iter(runs.into_iter().filter(|rows| !rows.is_empty()));
        let (side, angles) = (plan.region().0, plan.acquisition.shape[0]);
        let name = format!("a slice {side} pixels wide from {angles} angles");
        Self::assemble(device, source, plan, runs, product, plans)
            .map_err(|error| error.during(name))
    }

    fn assemble(
        device: &Device,
        source: &Source,
        plan: &ReconPlan,
        runs: Vec<Range<usize>>,
        product: Product,
        plans: &PlanCache,
    ) -> Result<Self> {
        let scan = plan.frames_of(&source.scan)?;
        let (corrections, binned) = (&plan.corrections, plan.binned_geometry());
        let raw @ [angles, height, columns] = scan.projections.shape();
        let (side, [.., width, tall]) = plan.region();
        let bin = corrections.bin;
        let fields = Arc::new(FlatFields::new(&plan.all_frames_of(&source.scan)?, plan)?);
        let tilt = |[center, degrees]: [f64; 2]| {
            let tilt = TiltCorrection::new(device, (height, columns), center, degrees)?;
            corrections.shifts.iter().try_fold(tilt, |tilt, shifts| tilt.with_shifts(shifts))
        };
        let upright = corrections.shifts.as_ref().map(|_| [0.0; 2]);
        let tilt = corrections.tilt.or(upright).map(tilt).transpose()?;
        let hardening = |(polynomial, coefficient): (Option<_>, f64)| {
            BeamHardening::new(device, coefficient)
                .map(|own| polynomial.into_iter().fold(own, BeamHardening::after))
        };
        let margins = |known| Paganin::margins([height / bin[0], columns / bin[1]], known);

        let makes_slices = product != Product::Sinograms;
        let is_parallel = binned.beam == Beam::Parallel;
        let mut slicer =
            (makes_slices && is_parallel).then(|| Slicer::new(device, plan, plans)).transpose()?;
        let (crossing, build) =
            (makes_slices && !is_parallel).then(|| Demand::of(device, plan)).transpose()?.unzip();
        let (sample_type, held_slices) = match product {
            Product::Stored { held_slices } => (plan.storage.dtype, held_slices),
            _ => (SampleType::F32, 0),
        };
        let workload = Workload {
            raw,
            sample_bytes: scan.projections.sample_type().bytes(),
            grain: scan.projections.grain(),
            bin,
            margin: corrections.paganin.map(margins).transpose()?,
            halo: (usize::from(corrections.removes_zingers)
                + tilt.as_ref().map_or(0, TiltCorrection::margin))
            .div_ceil(bin[0]),
            fields: fields.count(),
            surveyed_frames: fields.surveyed_frames(),
            piece_bytes: fields.piece_bytes(),
            removes_rings: corrections.rings.is_some(),
            widened: if slicer.is_some() && binned.is_half_acquisition { side } else { 0 },
            slice_pixels: if makes_slices { width * tall } else { angles * binned.columns() },
            sample_type,
            pair_bytes: slicer.as_mut().map_or(Vec::new(), |slicer| slicer.method.pair_bytes()),
            slice_step: if makes_slices { plan.slice_step() } else { bin[0] },
            crossing,
            is_iterative: makes_slices && plan.slices.method.is_iterative(),
            held_slices,
            is_gpu: !device.is_cpu(),
        };
        let longest = runs
            .iter()
            .map(|run| match workload.crossing {
                Some(Demand::Rebinned(_) | Demand::Iteration(_)) => run.len(),
                Some(Demand::Circle { .. }) | None => workload.paired(run).len(),
            })
            .max()
            .unwrap_or(0);
        let layout = workload.fit(device, longest, plan.settings.memory)?;

        let slab = [workload.slab_rows(&layout).min(workload.height()), workload.columns()];
        let paganin = |known| Paganin::for_slab(device, slab, workload.height(), known);
        let window = plan.storage.window.filter(|_| sample_type != SampleType::F32);
        let steps = Steps {
            correction: Correction::new(device)?.saturation(corrections.saturation),
            zingers: corrections.removes_zingers.then(|| {
                ZingerRemoval::of_integrals(device)
                    .above(corrections.zinger_floor.map_or(0.0, |floor| floor.integral))
            }),
            dose: corrections
                .air
                .as_ref()
                .map(|air| DoseNormalization::of_levels(device, air))
                .transpose()?,
            hardening: corrections.hardening.map(hardening).transpose()?,
            tilt,
            binning: Binning::new(device, plan.settings.bin)?.average_light(scan.flat.is_some()),
            paganin: corrections.paganin.map(paganin).transpose()?,
            rings: corrections
                .rings
                .clone()
                .map(|rings| RingRemoval::new(device, &binned, rings))
                .transpose()?,
            reconstruction: match (slicer, build) {
                (Some(slicer), _) => Reconstruction::Parallel(slicer.into()),
                (_, Some(build)) => {
                    Reconstruction::Crossing(build(layout.accumulator)?, circle_of(device, plan)?)
                }
                _ => Reconstruction::None,
            },
            window: window.map(|[low, high]| Window::new(low, high)).transpose()?,
        };
        let stages = Stages::new(device, &workload, layout, steps, &plan.acquisition.progress())?;
        let source = Source { scan, stamps: source.stamps.clone() };
        Ok(Self {
            reader: Reader { device: device.clone(), source, fields, workload, layout },
            stages,
            runs,
        })
    }

    /// For each slice to be made, the first row of the detector that it is from.
    pub fn rows(&self) -> Vec<usize> {
        self.runs
            .iter()
            .cloned()
            .flatten()
            .map(|row| row * self.reader.workload.slice_step)
            .collect()
    }

    /// Keeps only those [`rows`](Self::rows) that `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(usize) -> bool) {
        let bin = self.reader.workload.slice_step;
        let kept = Vec::from_iter(self.runs.drain(..).flatten().filter(|row| keep(row * bin)));
        self.runs =
            kept.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len()).collect();
    }

    async fn run_in_turn(&mut self, ends: Ends<'_, '_>, progress: &mut Progress<'_>) -> Result<()> {
        let Self { reader, stages, runs } = self;
        let mut conveyor =
            InTurn::new(reader, reader.workload.view_batches(reader.layout, runs.clone()), ends);
        conveyor::run(&reader.device, stages, &mut conveyor, progress).await
    }

    /// Hands `take` some rows at a time, with the bytes of their slices. The stages run in turn.
    pub async fn stream(
        &mut self,
        mut take: impl FnMut(&[usize], &[u8]) -> cubelens_io::Result<()> + Send,
        progress: &mut Progress<'_>,
    ) -> Result<()> {
        self.run_in_turn(Ends::Host(&mut take), progress).await
    }

    /// As [`stream`](Self::stream), with the stages overlapping where there are threads.
    pub async fn deliver(
        &mut self,
        take: impl FnMut(&[usize], &[u8]) -> cubelens_io::Result<()> + Send,
        progress: &mut Progress<'_>,
    ) -> Result<()> {
        #[cfg(not(target_family = "wasm"))]
        return self.run(super::Outlet::Writers(vec![Box::new(take)]), progress);
        #[cfg(target_family = "wasm")]
        self.stream(take, progress).await
    }

    /// For [`Product::Sinograms`]: those of the whole pairs of its rows, as `(angles, rows, columns)`.
    pub async fn sinograms(&mut self) -> Result<Array3<f32>> {
        let (angles, columns) = (self.reader.workload.raw[0], self.reader.workload.columns());
        let mut batches = Vec::new();
        let keep = |rows: &[usize], bytes: &[u8]| {
            let batch = ArrayView3::<f32>::from_shape(
                (angles, rows.len(), columns),
                bytemuck::cast_slice(bytes),
            );
            batches.push(batch.expect("it is cut to size").to_owned());
            Ok(())
        };
        self.stream(keep, &mut |_| Ok(())).await?;
        Ok(concatenate(Axis(1), &Vec::from_iter(batches.iter().map(|batch| batch.view())))
            .expect("they are alike"))
    }

    /// Waits for the device, and gives the bad pixels of one run of its rows, with any warning of them.
    pub async fn bad_pixels(&self) -> Result<BadPixels> {
        let (workload, steps) = (&self.reader.workload, &self.stages.steps);
        let mut end = 0;
        let fresh = self.runs.iter().map(|run| {
            let rows = workload.rows_for(run.clone());
            (rows.start.max(std::mem::replace(&mut end, rows.end))..rows.end).len()
        });
        let samples = (fresh.sum::<usize>() * workload.bin[0]) as u64
            * (workload.raw[0] as u64 * workload.raw[2] as u64);
        let allowed = if steps.zingers.is_some() { ZINGER_SHARE } else { 0.0 };
        Ok((
            steps.correction.repaired_async().await?,
            steps.correction.warning_beyond(samples, allowed).await?,
        ))
    }
}

#[cfg(not(target_family = "wasm"))]
mod native {
    use ndarray::Ix3;
    use pollster::block_on;

    use super::super::threads::{self, Outlet};
    use super::*;
    use crate::DeviceArray;
    use crate::tomography::analytic::BackProjection;
    use crate::tomography::iterative::paced;

    impl Executor {
        /// The executor of another step of its series, which takes over its flat fields. Its own memory is freed first.
        pub fn for_step(self, make: impl FnOnce() -> Result<Self>) -> Result<Self> {
            let fields = self.reader.fields.clone();
            drop(self);
            let mut next = make()?;
            next.reader.fields = fields;
            Ok(next)
        }

        /// After a run, what it has done about stripes.
        pub fn repairs(&self) -> Option<crate::tomography::plan::AutoCorrection> {
            self.reader.fields.repairs()
        }

        /// With one writer, the cores would idle while a batch's last slice is written.
        pub fn useful_writers(&self) -> usize {
            self.reader.layout.ring.saturating_sub(2).max(1)
        }

        /// Makes all its rows, with the stages overlapping.
        pub fn run(&mut self, outlet: Outlet, progress: &mut Progress) -> Result<()> {
            let batches = self.reader.workload.view_batches(self.reader.layout, self.runs.clone());
            threads::run(&self.reader, &mut self.stages, batches, outlet, progress)
        }

        /// Makes some rows of a scan that is this array, without leaving its device. It also gives the
        /// [`bad_pixels`](Self::bad_pixels).
        pub fn run_on_device(
            projections: &DeviceArray<f32, Ix3>,
            source: &Source,
            plan: &ReconPlan,
            rows: Range<usize>,
            plans: &PlanCache,
            progress: &mut Progress,
        ) -> Result<(DeviceArray<f32, Ix3>, BadPixels)> {
            let device = projections.device();
            let (_, [.., width, height]) = plan.region();
            let mut volume = DeviceArray::unwritten(device, Ix3(rows.len(), height, width))?;
            let is_parallel = plan.geometry.beam == Beam::Parallel;
            // Where the array holds just the line integrals that the method takes, nothing has to be copied.
            let is_ready = plan.takes_stored_values()
                && (is_parallel || plan.geometry.is_circular() && !plan.is_coupled())
                && projections.shape() == plan.acquisition.shape
                && rows.len() == projections.dim().1;
            // Each is set up before the wait for the values' test, so that the device hardly idles after that.
            if is_ready && is_parallel {
                let mut slicer = Slicer::new(device, plan, plans)?;
                if projections.is_finite()? {
                    let checkpoint = &mut paced(device, || progress(0));
                    slicer.run(&projections.buffer, rows.len(), &mut volume.buffer, checkpoint)?;
                    return Ok((volume, (0, None)));
                }
            } else if is_ready {
                let mut method =
                    BackProjection::new(device, &plan.binned_geometry(), plan.slices.clone())?;
                let circle = circle_of(device, plan)?;
                if projections.is_finite()? {
                    let checkpoint = &mut paced(device, || progress(0));
                    method.run_checked((projections, 0), (&mut volume, 0), checkpoint)?;
                    circle
                        .iter()
                        .try_for_each(|it| it.run_buffer(&mut volume.buffer, rows.len()))?;
                    return Ok((volume, (0, None)));
                }
            }
            let mut executor =
                Self::new(device, source, plan, [rows.clone()], Product::Floats, plans)?;
            if plan.acquisition.quarter_turns == 0 {
                block_on(
                    executor.run_in_turn(Ends::Device(projections, &mut volume.buffer), progress),
                )?;
            } else {
                // Frames are turned as they are read.
                let mut values = vec![0.0; volume.len()];
                executor.run(Outlet::Array(bytemuck::cast_slice_mut(&mut values)), progress)?;
                volume.buffer.write(&values)?;
            }
            Ok((volume, block_on(executor.bad_pixels())?))
        }
    }
}
