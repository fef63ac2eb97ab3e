//! A flat and a dark that have changed places, and counts that have no flat.

use cubelens_io::{Field, SampleType, Scan};
use ndarray::{Array1, Axis, s};
use serde::{Deserialize, Serialize};

use super::{Air, Files};
use crate::tomography::calibrate::{Band, Frames, spread};
use crate::tomography::preprocess::dose::strips;
use crate::tomography::statistics::{deviation, quantile};
use crate::{Error, Result};

/// The projections that tell counts from line integrals.
const FRAMES: usize = 24;
/// The air of line integrals is below this share of their peak.
const ZERO: f64 = 0.04;
/// The air of transmissions is above this share of their peak.
const DIM: f64 = 0.6;
/// No line integrals are so high, even in pixels of a phantom.
const LARGE: f64 = 1000.0;
/// Large values that are so much higher in the middle than beside it may be scaled line integrals.
const DOME: f64 = 0.15;
/// The shadow of a slit ends within so many columns.
const PENUMBRA: usize = 8;

/// What has to change in a scan's flat and dark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct References {
    pub are_swapped: bool,
    /// The count that stands in for a missing flat.
    pub level: Option<f32>,
    /// That is the air's, and not merely the brightest.
    pub is_air: bool,
    /// In a tilt series whose values are linear in the thickness: that of the vacuum, and −1 if the sample is
    /// darker than that, or else 1.
    pub vacuum: Option<[f32; 2]>,
}

impl References {
    /// Judges a scan by its values, and leaves in `files` only what this cannot put right.
    pub fn find(scan: &Scan, files: &mut Files) -> Result<Self> {
        let mut found =
            Self { are_swapped: std::mem::take(&mut files.is_flat_darker), ..Self::default() };
        if scan.is_tilt_series && scan.flat.is_none() && scan.dark.is_none() {
            (found, files.lacks_flat) = (super::tilt_series::references(scan)?, false);
        } else if scan.flat.is_none() {
            files.lacks_flat = found.judge_values(scan)?;
        }
        Ok(found)
    }

    pub fn apply(&self, mut scan: Scan) -> Scan {
        if self.are_swapped {
            (scan.flat, scan.dark, scan.flats_around) = (scan.dark, scan.flat, None);
        }
        scan.flat = self.level.map(Field::Constant).or(scan.flat);
        if let Some([level, sign]) = self.vacuum.map(|it| it.map(f64::from)) {
            scan.polynomial = Some([-sign * level, sign, 0.0, 0.0, 0.0]);
        }
        scan
    }

    /// Takes the level of projections that are surely counts or transmissions. Those are brightest in the
    /// air, where line integrals are zero. It gives true if they only may be.
    fn judge_values(&mut self, scan: &Scan) -> Result<bool> {
        let [count, height, columns] = scan.projections.shape();
        let line = scan.frame(0, height / 2..height / 2 + 1)?.index_axis_move(Axis(0), 0);
        let [low, top] =
            [0.02, 0.98].map(|share| quantile(line.iter().map(|&it| it.into()), share));
        let is_whole = scan.projections.sample_type() != SampleType::F32
            || top > 20.0 && line.iter().all(|value| value.fract() == 0.0);
        let has_zero_air = strips(line.view()).iter().all(|strip| strip[0] <= ZERO * top);
        // That is a sample wider than the detector.
        let has_dim_edges = || {
            top <= LARGE
                && strips(line.view()).iter().all(|strip| strip[0] < DIM * top)
                && hollowness(&line.mapv(f64::from)) <= 0.0
        };
        let are_integrals = || has_zero_air || low < -0.1 * top || has_dim_edges();
        if columns < 16 || !is_whole && scan.dark.is_none() && are_integrals() {
            return Ok(false);
        }

        let values = Band::read_some(scan, 0..height, &spread(count, FRAMES))?.integrals();
        let profile = values.mean_axis(Axis(0)).expect("there are frames").mapv(f64::from);
        let top = quantile(profile.iter().copied(), 0.98);
        let [left, right] = [1, -1].map(|step| {
            let side = profile.slice(s![..;step]);
            let [rise, lit] =
                [0.1, 0.85].map(|share| side.iter().position(|&it| it > share * top).unwrap_or(0));
            if is_whole && rise > 0 && lit - rise < PENUMBRA && lit < columns / 4 {
                lit + 2
            } else {
                0
            }
        });
        let (values, profile) = (
            values.slice_move(s![.., left..columns - right]),
            profile.slice_move(s![left..columns - right]),
        );
        if top <= 0.0
            || strips(profile.mapv(|it| it as f32).view()).iter().any(|strip| strip[0] < ZERO * top)
                && scan.dark.is_none()
        {
            return Ok(false);
        }
        let is_large = is_whole && top > 20.0 || top > LARGE;
        let air = Air::of(values.mapv(|value| -(value / top as f32).max(1e-4).ln()).view()).sure;
        let level = air
            .as_ref()
            .map(|air| top * (-quantile(air.levels.iter().map(|&it| it.into()), 0.5)).exp());
        let (hollow, has_slits) = (hollowness(&profile), left + right > 0);
        let is_sure = scan.dark.is_some()
            || air.is_some_and(|air| air.is_on_both_sides || hollow > 0.0 || is_large)
            || is_large && !has_slits && hollow > -DOME;
        if is_sure {
            let counts =
                level.unwrap_or_else(|| quantile(values.iter().map(|&it| it.into()), 0.995));
            self.level = format!("{counts:.4e}").parse().ok();
            self.is_air = level.is_some();
        }
        Ok(!is_sure && !has_slits && (is_large || hollow > 0.02))
    }
}

/// By what share a profile is lower in its middle half than beside that, or zero if that may be noise.
fn hollowness(profile: &Array1<f64>) -> f64 {
    let quarter = profile.len() / 4;
    let middle = profile.slice(s![quarter..profile.len() - quarter]);
    let beside = (profile.sum() - middle.sum()) / (2 * quarter) as f64;
    let depth = beside - middle.sum() / middle.len() as f64;
    let noise = deviation(profile.windows(2).into_iter().map(|pair| pair[1] - pair[0]));
    if depth.abs() > 5.0 * noise / (quarter as f64).sqrt() { depth / beside } else { 0.0 }
}

/// Refuses a dark without a flat, and levels that leave no beam.
pub fn check(scan: &Scan) -> Result<()> {
    match (&scan.flat, scan.dark.as_ref().unwrap_or(&Field::Constant(0.0))) {
        (None, _) if scan.dark.is_some() => {
            Err(Error::option("flat", "a scan with a dark needs a flat too"))
        }
        (Some(Field::Constant(flat)), Field::Constant(dark)) if flat <= dark => {
            Err(Error::option("flat", format!("{flat} is not above the dark, {dark}")))
        }
        _ => Ok(()),
    }
}
