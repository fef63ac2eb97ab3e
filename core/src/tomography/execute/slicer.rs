//! From the corrected sinograms of a parallel beam to their finished slices.

use cubelens_backends::Buffer;

use super::Plan;
use crate::device::Scratch;
use crate::tomography::iterative::Checkpoint;
use crate::tomography::plan::ReconPlan;
use crate::tomography::preprocess::HalfAcquisition;
use crate::tomography::volume::CircleMask;
use crate::{Device, Lent, PlanCache, Result};

pub struct Slicer {
    device: Device,
    half_acquisition: Option<HalfAcquisition>,
    /// A half acquisition's sinograms, on the wide detector.
    wide: Scratch<f32>,
    pub(super) method: Lent<Plan>,
    circle: Option<CircleMask>,
}

pub(super) fn circle_of(device: &Device, plan: &ReconPlan) -> Result<Option<CircleMask>> {
    let (side, region) = plan.region();
    plan.settings
        .circle
        .map(|ratio| CircleMask::for_region(device, side, region, ratio))
        .transpose()
}

impl Slicer {
    pub fn new(device: &Device, plan: &ReconPlan, plans: &PlanCache) -> Result<Self> {
        let binned = plan.binned_geometry();
        let half_acquisition = binned
            .is_half_acquisition
            .then(|| HalfAcquisition::new(device, &binned))
            .transpose()?;
        let geometry = half_acquisition.as_ref().map_or(binned, |half| half.geometry().clone());
        let method =
            plans.lend(device, (geometry, plan.slices.clone()), |(geometry, options)| {
                Plan::new(device, geometry, options.clone())
            })?;
        let circle = circle_of(device, plan)?;
        Ok(Self {
            device: device.clone(),
            half_acquisition,
            wide: Scratch::default(),
            method,
            circle,
        })
    }

    /// The buffers begin with `(angles, rows, columns)` and `(rows, height, width)`.
    pub fn run<'a>(
        &'a mut self,
        mut sinograms: &'a Buffer<f32>,
        rows: usize,
        slices: &mut Buffer<f32>,
        checkpoint: &mut Checkpoint,
    ) -> Result<()> {
        if let Some(half) = &self.half_acquisition {
            let (angles, _, side) = half.geometry().scan_shape();
            let wide = self.wide.reserve(&self.device, angles * rows * side)?;
            half.run_buffers(sinograms, rows, wide)?;
            sinograms = wide;
        }
        self.method.run_buffers(sinograms, rows, slices, checkpoint)?;
        self.circle.iter().try_for_each(|circle| circle.run_buffer(slices, rows))
    }
}
