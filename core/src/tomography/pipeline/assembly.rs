//! Makes a pipeline's steps from its options, and fits them into the memory.

use std::ops::Range;

use cubelens_backends::Bytes;
use cubelens_io::Scan;

use super::diagnosis::of_center_row;
use super::layout::{Delivery, Layout, Needs, Workload};
use super::references::References;
use super::slots::Reader;
use super::stages::{Reconstruction, Stages, Steps};
use super::sweep::{Sweeper, Volumetric};
use super::{Examination, Pipeline, PipelineOptions, Tilt, shard, upright};
use crate::tomography::backproject::turn::Turn;
use crate::tomography::correct::{
    Binning, Correction, DoseNormalization, HalfAcquisition, Paganin, RingRemoval, TiltCorrection,
    ZingerRemoval, parts,
};
use crate::tomography::volume::CircleMask;
use crate::tomography::{BackProjection, Center, Geometry, Plan};
use crate::{Device, Error, Lent, PlanCache, Result};

/// What makes the slices, before the layout is known.
enum Planned {
    Parallel(Lent<Plan>),
    Oblique(Box<BackProjection>),
}

impl Pipeline {
    /// `found` is the axis, if it has been searched for already.
    pub(super) fn of_examined(
        device: &Device,
        examination: &Examination,
        options: PipelineOptions,
        found: Option<Center>,
        delivery: Delivery,
        plans: &PlanCache,
    ) -> Result<Self> {
        let options = options.completed(&examination.scan)?;
        let scan = upright::scan(examination.scan.clone());
        let [angles, height, columns] = scan.projections.shape();
        let is_half = examination.is_half_acquisition(options.half_acquisition);
        let mut findings = examination.warnings.clone();
        let found = match found {
            None if options.center.is_none() || options.tilt == Some(Tilt::Auto) => {
                let (alignment, of_angles) =
                    examination.align(&options, options.center.is_none())?;
                findings.extend(of_angles);
                Some(alignment.center)
            }
            known => known,
        };
        let center =
            options.center.or(found.map(|found| found.column)).expect("it is given or found");
        let geometry = Geometry::from_degrees(
            columns,
            upright::degrees(&scan, examination.degrees(is_half || !options.beam.is_parallel())),
        )
        .with_center(center - scan.first_column() as f64);
        let beam = options.beam_geometry(&scan, geometry.clone())?;
        let beam = beam.map(|beam| upright::beam(&scan, beam).with_half_acquisition(is_half));
        if let Some(beam) = &beam {
            findings
                .extend(of_center_row(&scan, beam).filter(|_| options.beam.center_row.is_none()));
            if options.tilt == Some(Tilt::Auto) && !Turn::new(geometry.radians()).is_full {
                return Err(Error::option(
                    "tilt",
                    "here only a full turn tells it; give it in degrees",
                ));
            }
        }
        let tilt_degrees = options.tilt.map(|tilt| match tilt {
            Tilt::Auto => found.and_then(|found| found.tilt).unwrap_or(0.0),
            Tilt::Degrees(degrees) => degrees,
        });

        let references = References::new(&scan, options.flat_method, options.remove_zingers)?;
        let correction = Correction::new(device)?.saturation(examination.ceiling);
        let zingers = options.remove_zingers.then(|| ZingerRemoval::of_integrals(device));
        let dose =
            || DoseNormalization::new(device, examination.sinogram(options.flat_method)?.view());
        let dose = options.normalize_dose.then(dose).transpose()?;
        let tilt = |degrees| {
            TiltCorrection::new(
                device,
                (height, columns),
                geometry.center(),
                upright::tilt(&scan, degrees),
            )
        };
        let tilt = tilt_degrees.filter(|&degrees| degrees != 0.0).map(tilt).transpose()?;
        let binning = Binning::new(device, options.bin)?.average_light(scan.flat.is_some());
        let bin = binning.block(height, columns)?;
        let run = binned_rows(&scan, &options, bin[0])?;
        let propagation = options.propagation()?;
        let margin = propagation
            .map(|known| Paganin::margins([height / bin[0], columns / bin[1]], known))
            .transpose()?;
        let rings =
            || RingRemoval::new(device, &binning.geometry(&geometry), options.rings.clone());
        let rings = options.remove_rings.then(rings).transpose()?;
        findings.extend(options.rings.warning(columns / bin[1]).filter(|_| options.remove_rings));
        let binned = binning.geometry(&geometry);
        let half_acquisition = (is_half && beam.is_none())
            .then(|| HalfAcquisition::new(device, &binned))
            .transpose()?;
        let planned = half_acquisition.as_ref().map_or(&binned, HalfAcquisition::geometry);
        let side_of = |geometry: &Geometry| match is_half {
            true => parts::side(geometry.columns(), geometry.center()),
            false => geometry.columns(),
        };
        let side = side_of(&binned);
        let plan_options = options.plan_at_axis()?.binned(options.bin, side_of(&geometry), side)?;
        let region = plan_options.roi.unwrap_or([0, 0, side, side]);
        let name = format!("a slice {side} pixels wide from {angles} angles");
        let mut plan = match &beam {
            Some(beam) => {
                let plan = BackProjection::new(device, &beam.binned(bin), plan_options);
                Planned::Oblique(plan.map_err(|error| error.during(&name))?.into())
            }
            None => Planned::Parallel(Plan::lent(plans, device, planned.clone(), plan_options)?),
        };
        let circle = options
            .circle
            .map(|ratio| CircleMask::for_region(device, side, region, ratio))
            .transpose()?;
        let (pair_bytes, volumetric) = match &mut plan {
            Planned::Parallel(plan) => (plan.pair_bytes(), None),
            Planned::Oblique(plan) => (Vec::new(), Some(Volumetric::of(plan))),
        };

        let workload = Workload {
            raw: [angles, height, columns],
            sample_bytes: scan.projections.sample_type().bytes(),
            grain: scan.projections.grain(),
            bin,
            margin,
            halo: (usize::from(zingers.is_some())
                + tilt.as_ref().map_or(0, TiltCorrection::margin))
            .div_ceil(bin[0]),
            fields: references.count(),
            piece_bytes: references.piece_bytes(),
            removes_rings: rings.is_some(),
            widened: if half_acquisition.is_some() { side } else { 0 },
            slice_pixels: region[2] * region[3],
            pair_bytes,
            volumetric,
            delivery,
            is_iterative: options.plan.method.is_iterative(),
            is_gpu: !device.is_cpu(),
        };
        let layout = lay_out(device, &workload, workload.paired(&run).len(), options.memory)
            .map_err(|error| error.during(&name))?;
        let paganin = |known| {
            let size = [workload.slab_rows(&layout).min(workload.height()), workload.columns()];
            Paganin::for_slab(device, size, workload.height(), known)
        };
        let stages = || {
            let paganin = propagation.map(paganin).transpose()?;
            let reconstruction = match plan {
                Planned::Parallel(plan) => Reconstruction::Parallel(plan),
                Planned::Oblique(plan) => {
                    Reconstruction::Oblique(Sweeper::new(device, *plan, layout.sweep)?.into())
                }
            };
            let steps = Steps {
                correction,
                zingers,
                dose,
                tilt,
                binning,
                paganin,
                rings,
                half_acquisition,
                reconstruction,
                circle,
                window: None,
            };
            Stages::new(device, &workload, layout, steps, &examination.progress())
        };
        let stages = stages().map_err(|error| error.during(&name))?;
        let runs = Vec::from_iter(Some(run).filter(|rows| !rows.is_empty()));
        Ok(Self {
            reader: Reader {
                device: device.clone(),
                scan,
                stamps: examination.stamps.clone(),
                references,
                workload,
                layout,
            },
            stages,
            geometry,
            beam,
            is_half_acquisition: is_half,
            slice_shape: (region[3], region[2]),
            center,
            found: found.filter(|_| options.center.is_none()),
            tilt: tilt_degrees,
            findings,
            runs,
        })
    }
}

/// This shard's part of the bins that the rows touch.
fn binned_rows(scan: &Scan, options: &PipelineOptions, bin: usize) -> Result<Range<usize>> {
    let height = scan.projections.shape()[1];
    let rows = options.rows.clone().unwrap_or(0..height);
    let rows = upright::rows(scan, rows);
    let (first, end) = (rows.start / bin, rows.end.div_ceil(bin).min(height / bin));
    if first >= end {
        return Err(Error::option(
            "rows",
            format!("{rows:?} lies past the last whole bin of {bin} rows"),
        ));
    }
    Ok(shard::Place::of(options.shard)?.share(first..end))
}

fn lay_out(
    device: &Device,
    workload: &Workload,
    rows: usize,
    memory: Option<u64>,
) -> Result<Layout> {
    let least = workload.needs(&Layout::LEAST);
    let free = device.raw.free_memory();
    let total = |needs: &Needs| needs.device.saturating_add(needs.host);
    device.raw.check_room(&[least.largest])?;
    if least.device > free {
        let needed = Bytes(least.device);
        let free = Bytes(free);
        return Err(Error::Limit(format!(
            "{needed} of memory are needed, but the device has {free} free"
        )));
    }
    if let Some(given) = memory.filter(|&bytes| bytes < total(&least)) {
        let problem = format!(
            "{} is less than the {} that two slices need",
            Bytes(given),
            Bytes(total(&least))
        );
        return Err(Error::option("memory", problem));
    }
    // The host holds the device's buffers too, unless that is a real GPU.
    let is_separate = device.info().is_hardware_gpu();
    let on_host = |needs: &Needs| if is_separate { needs.host } else { total(needs) };
    cubelens_backends::check_host_room(on_host(&least))?;
    let host_room =
        cubelens_backends::host_room().map_or(u64::MAX, |room| on_host(&least).max(room / 2));
    let memory =
        memory.unwrap_or(if workload.is_gpu { u64::MAX } else { total(&least).max(free / 2) });
    Ok(workload.lay_out(rows, |needs, share| {
        let fits = |needed: u64, least: u64, room: u64| {
            (needed - least) as f64 <= share * (room - least) as f64
        };
        needs.largest <= device.limits().buffer_bytes
            && fits(needs.device, least.device, free)
            && fits(total(needs), total(&least), memory)
            && fits(on_host(needs), on_host(&least), host_room)
    }))
}
