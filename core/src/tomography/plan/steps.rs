//! A time series, whose steps share all of a plan but their views.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{PipelineOptions, ReconPlan, Request, StorageOptions, Tilt, upright};
use crate::tomography::calibrate::matching::Shifts;
use crate::tomography::examine::Acquisition;
use crate::tomography::geometry::{Beam, Geometry};
use crate::{Error, Result};

/// What a plan knows of all the views of a series.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub scan: Acquisition,
    /// The line integral of the air in each, if the dose is normalised.
    pub air: Option<Vec<f32>>,
}

/// The geometry of a scan's upright frames, for settings that leave nothing open. It also gives their shifts, unless
/// the geometry has taken those.
pub fn place_views(
    settings: &PipelineOptions,
    scan: &Acquisition,
    degrees: Vec<f64>,
) -> Result<(Geometry, Option<Shifts>)> {
    let request =
        Request { options: settings.clone(), storage: StorageOptions::default(), begun: None };
    let center = settings.center.expect("it is resolved") - scan.first_column as f64;
    let stored = scan.geometry_at(&degrees, settings.beam, settings.plan.micrometres()?)?;
    let geometry = upright::geometry(scan, stored, degrees)
        .with_center(center)
        .with_half_acquisition(settings.half_acquisition == Some(true));
    geometry.validate()?;
    let mut geometry = request.with_grid(geometry)?;
    let mut shifts = scan.shifts.as_ref().map(|all| upright::shifts(scan, all));
    let is_turned = matches!(settings.tilt, Some(Tilt::Degrees(it)) if scan.tilt_left(it) != 0.0);
    // These methods interpolate each view anyway.
    let takes_poses = !geometry.is_circular() || settings.plan.method.is_iterative();
    if geometry.beam != Beam::Parallel && takes_poses && !is_turned {
        geometry.shifts = shifts.take();
    }
    Ok((geometry, shifts))
}

impl ReconPlan {
    /// How many volumes it makes, if it is the plan of a whole time series.
    pub fn step_count(&self) -> Option<usize> {
        let series = self.series.as_ref().filter(|_| self.step.is_none())?;
        Some(series.scan.steps.len())
    }

    /// The plan of one volume of a time series. Any other plan has only step 0, which is itself.
    pub fn of_step(&self, step: usize) -> Result<Self> {
        let count = self.step_count().unwrap_or(1);
        if step >= count {
            return Err(Error::option(
                "split",
                format!("there is no step {step}, but only {count}"),
            ));
        }
        let Some(series) = self.series.as_ref().filter(|_| self.step.is_none()) else {
            return Ok(self.clone());
        };
        let views = series.scan.views_of(step)?;
        let acquisition = series.scan.of_views(views.clone());
        let degrees = acquisition.degrees.clone().unwrap_or_default();
        let (geometry, shifts) = place_views(&self.settings, &acquisition, degrees)?;
        if geometry.volume_shape() != self.geometry.volume_shape() {
            let problem =
                format!("step {step} has a volume of another size than the first; give it");
            return Err(Error::option("volume", problem));
        }
        let mut plan = Self { acquisition, geometry, step: Some(step), ..self.clone() };
        plan.corrections.shifts = shifts;
        plan.corrections.air = series.air.as_ref().map(|air| air[views].into());
        Ok(plan)
    }

    /// The scan with all the views that it is for, in any step.
    pub(crate) fn whole(&self) -> &Acquisition {
        self.series.as_ref().map_or(&self.acquisition, |series| &series.scan)
    }

    /// Where its own views are among those.
    pub(crate) fn views(&self) -> Result<Range<usize>> {
        self.whole().views_of(self.step.unwrap_or(0))
    }

    /// The first, the middle and the last step, as far as those differ.
    pub(crate) fn sampled_steps(&self) -> Vec<usize> {
        let count = self.step_count().unwrap_or(1);
        let mut steps = vec![0, count / 2, count - 1];
        steps.dedup();
        steps
    }
}
