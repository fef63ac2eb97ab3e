//! Measures a fixed sample of a scan before any slice is made. Its [`Findings`] are numbers: what to do
//! about them, and what to say, is for [`plan`](super::plan) to decide.

mod acquisition;
mod air;
mod angles;
mod beam;
pub(super) mod fields;
mod files;
mod references;
mod repaired;
pub(super) mod rows;
pub(super) mod tilt_series;
mod turns;

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cubelens_io::{Field, Scan, select_frames};
use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};

pub use acquisition::Acquisition;
#[cfg(all(test, not(target_family = "wasm")))]
pub use acquisition::FieldSource;
pub use air::Air;
#[cfg(all(test, not(target_family = "wasm")))]
pub use air::SureAir;
pub use angles::Turning;
pub use files::Files;
pub use references::References;
pub use repaired::ZingerFloor;
use repaired::{Defects, Repaired};

use crate::Result;
use crate::tomography::calibrate::images::Shifted;
use crate::tomography::calibrate::matching::Matched;
use crate::tomography::calibrate::{self, Alignment, Band, Effort, Frames, check_rows, motion};
use crate::tomography::geometry::{Beam, BeamOptions, Geometry, Turn};
use crate::tomography::preprocess::FlatMethod;

/// What is to be measured, beyond what every scan is checked for.
#[derive(Clone, Debug, PartialEq)]
pub struct Inquiry {
    pub axis: Option<AxisInquiry>,
    /// The air beside the sample, against the flat that this method makes.
    pub air: Option<FlatMethod>,
    /// Whether the sample differs from one turn to another.
    pub compares_turns: bool,
}

/// All that the search for the axis depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AxisInquiry {
    pub beam: BeamOptions,
    /// The detector's, in µm, if the beam is a cone.
    pub pixel_size: Option<f64>,
    /// A scan without angles is taken as a full turn, and not as a half.
    pub assumes_full_turn: bool,
    pub effort: Effort,
}

/// What the search for the axis has found.
#[derive(Clone, Debug)]
pub struct Axis {
    /// Its column counts all the detector's.
    pub alignment: Alignment,
    /// The rows that were searched.
    pub rows: usize,
    /// The frames make a full turn, although a half was assumed and is kept.
    pub is_unexpected_turn: bool,
    /// The angles that it was searched with, if they were to be found too.
    pub turning: Option<Turning>,
    /// The views seem to jump or to drift.
    pub has_moved: bool,
}

/// What has been measured on a device.
#[derive(Clone, Debug, Default)]
pub struct Calibration {
    /// The result of aligning the upright frames.
    pub matched: Option<Matched>,
    /// The coefficient, or nothing if it was sought and the slices do not tell it.
    pub hardening: Option<Option<f64>>,
}

/// The frames that would corrupt the slices, each by its place in its stack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    pub flats: Vec<usize>,
    pub darks: Vec<usize>,
    pub projections: Vec<usize>,
    /// The other flats before and after the projections.
    pub flats_around: Option<[usize; 2]>,
}

/// All that has been measured of a scan.
#[derive(Clone, Debug)]
pub struct Findings {
    /// With the references and the angles that were found, and without the frames that are left out.
    pub acquisition: Acquisition,
    pub files: Files,
    pub references: References,
    /// The scan's angles were radians.
    pub are_radians: bool,
    pub defects: Option<Arc<Defects>>,
    pub left_out: LeftOut,
    /// The stored numbers of the projections that are left out.
    pub blank_numbers: Vec<usize>,
    /// Counts from here up are saturated.
    pub saturation: f32,
    pub axis: Option<Axis>,
    pub air: Option<Air>,
    /// The sample differs from one turn to another.
    pub has_changed: bool,
    pub calibration: Calibration,
}

impl Findings {
    /// What the frames show of angles that the scan lacks, if that was asked.
    pub fn turning(&self) -> Option<&Turning> {
        self.axis.as_ref()?.turning.as_ref()
    }
}

impl LeftOut {
    /// The scan without these frames.
    pub fn apply(&self, mut scan: Scan) -> Result<Scan> {
        let others = |count: usize, chosen: &[usize]| {
            Vec::from_iter((0..count).filter(|frame| chosen.binary_search(frame).is_err()))
        };
        for (field, chosen) in [(&mut scan.flat, &self.flats), (&mut scan.dark, &self.darks)] {
            if let (Some(Field::Frames(stack)), false) = (field, chosen.is_empty()) {
                *stack = select_frames(stack, others(stack.shape()[0], chosen));
            }
        }
        scan.flats_around = self.flats_around;
        if !self.projections.is_empty() {
            scan.choose_projections(&others(scan.projections.shape()[0], &self.projections))?;
        }
        Ok(scan)
    }
}

/// A scan under examination. It keeps what it has read and found, and clones share that.
#[derive(Clone, Debug)]
pub struct Examination {
    /// With the references that were found, and without the frames that are left out.
    scan: Scan,
    /// It looks for all that can be corrected unasked, and keeps each fault from misleading the other estimates.
    pub is_thorough: bool,
    /// The findings that need no inquiry.
    pub findings: Findings,
    /// The rows that are sampled.
    rows: Range<usize>,
    band: Arc<OnceLock<Band>>,
    has_changed: Arc<OnceLock<bool>>,
    /// Against a flat that is the same for all projections, and against one that is interpolated.
    air: Arc<[OnceLock<Air>; 2]>,
    last_axis: Arc<Mutex<Option<(AxisInquiry, Axis)>>>,
}

impl Examination {
    /// Samples `rows`, or all, of a scan whose shapes are fixed. Line integrals are read only once an
    /// inquiry needs them.
    pub fn new(scan: &Scan, rows: Option<Range<usize>>, is_thorough: bool) -> Result<Self> {
        let given = Acquisition::of(scan)?;
        let rows = rows.unwrap_or(0..given.shape[1]);
        check_rows(&rows, given.shape[1])?;
        let mut files = Files::of(scan)?;
        let references =
            if is_thorough { References::find(scan, &mut files)? } else { References::default() };
        let mut scan = references.apply(scan.clone());
        references::check(&scan)?;
        let has_unit = scan.opened_with.contains_key("radians");
        let radians = scan
            .degrees
            .as_mut()
            .filter(|angles| is_thorough && !has_unit && angles::are_radians(angles));
        let are_radians = radians.is_some();
        radians.into_iter().flatten().for_each(|angle| *angle = angle.to_degrees());

        let mut left_out = fields::outliers(&scan)?;
        let (mut saturation, mut defects) = (f32::MAX, None);
        let sample = OnceLock::new();
        if scan.flat.is_some() {
            let valid = left_out.apply(scan.clone())?;
            let band = if is_thorough {
                let (found, band) = Defects::find(&valid, rows.clone())?;
                defects = Some(Arc::new(found));
                band
            } else {
                Band::read(&valid, rows.clone())?
            };
            saturation = beam::saturation(&scan, &band);
            left_out.projections = beam::blank_frames(&band);
            sample.get_or_init(|| band.without(&left_out.projections));
        }
        let scan = left_out.apply(scan)?;
        let blank_numbers =
            left_out.projections.iter().map(|&frame| given.numbers[frame]).collect();
        let is_as_given = scan.flat.is_none() && !are_radians && references.vacuum.is_none();
        let findings = Findings {
            acquisition: if is_as_given { given } else { Acquisition::of(&scan)? },
            files,
            references,
            are_radians,
            defects,
            left_out,
            blank_numbers,
            saturation,
            axis: None,
            air: None,
            has_changed: false,
            calibration: Calibration::default(),
        };
        Ok(Self {
            scan,
            is_thorough,
            findings,
            rows,
            band: sample.into(),
            has_changed: Arc::default(),
            air: Arc::default(),
            last_axis: Arc::default(),
        })
    }

    /// Measures what is asked, unless it has done so before.
    pub fn inquire(&self, inquiry: &Inquiry) -> Result<Findings> {
        let axis = inquiry.axis.map(|inquiry| self.axis(inquiry)).transpose()?;
        let air = inquiry.air.map(|method| self.air(method)).transpose()?;
        let has_changed = inquiry.compares_turns && self.has_changed()?;
        let mut findings = Findings { axis, air, has_changed, ..self.findings.clone() };
        if let Some(turning) = findings.turning() {
            findings.acquisition.degrees = turning.degrees(&findings.acquisition);
        }
        Ok(findings)
    }

    fn has_changed(&self) -> Result<bool> {
        let Acquisition { degrees: Some(degrees), shifts, .. } = &self.findings.acquisition else {
            return Ok(false);
        };
        let shifted = shifts.as_ref().map(|shifts| Shifted(&self.scan, shifts));
        let scan = shifted.as_ref().map_or(&self.scan as &dyn Frames, |shifted| shifted);
        match self.has_changed.get() {
            Some(&known) => Ok(known),
            None => {
                turns::has_changed(scan, degrees).map(|it| *self.has_changed.get_or_init(|| it))
            }
        }
    }

    /// The same of a series' first step. The sample of a longer run would differ from its own mirror image.
    fn of_first_step(&self) -> Result<Self> {
        let views = Vec::from_iter(self.findings.acquisition.views_of(0)?);
        let mut own = self.clone();
        own.scan.choose_projections(&views)?;
        own.band = Arc::new(self.band.get().map_or(OnceLock::new(), |it| it.select(&views).into()));
        own.air = Arc::default();
        let mut scan = self.findings.acquisition.first_step()?.into_owned();
        let (count, places) = scan.places();
        (scan.numbers, scan.stored_count) = (Vec::from_iter(places), count);
        own.findings.acquisition = scan;
        Ok(own)
    }

    fn band(&self) -> Result<&Band> {
        match self.band.get() {
            Some(band) => Ok(band),
            None => {
                Band::read(&self.scan, self.rows.clone()).map(|band| self.band.get_or_init(|| band))
            }
        }
    }

    fn axis(&self, inquiry: AxisInquiry) -> Result<Axis> {
        let last = || self.last_axis.lock().unwrap_or_else(PoisonError::into_inner);
        let answers = |(asked, _): &(AxisInquiry, Axis)| {
            asked.effort >= inquiry.effort
                && *asked == AxisInquiry { effort: asked.effort, ..inquiry }
        };
        if let Some((_, axis)) = last().clone().filter(answers) {
            return Ok(axis);
        }
        let axis = match self.findings.acquisition.steps.is_empty() {
            true => self.search(inquiry)?,
            false => self.of_first_step()?.search(inquiry)?,
        };
        *last() = Some((inquiry, axis.clone()));
        Ok(axis)
    }

    fn search(&self, inquiry: AxisInquiry) -> Result<Axis> {
        let AxisInquiry { beam, pixel_size, assumes_full_turn, effort } = inquiry;
        let (mut acquisition, rows) = (self.findings.acquisition.clone(), self.rows.clone());
        let mut turning = None;
        if self.is_thorough && acquisition.degrees.is_none() {
            let (mut sinogram, missing) =
                (self.sinogram(FlatMethod::Mean)?, self.findings.files.missing.as_ref());
            let steps = Vec::from_iter(acquisition.numbers.iter().map(|&number| number as f64));
            if motion::jumps(&self.scan, sinogram.view(), &steps)? {
                let sums = Band::read_rows(&self.scan, rows.clone())?.integrals();
                sinogram = motion::steadied(sums.slice(s![.., self.band()?.lit_columns()]));
            }
            let found = Turning::of(
                sinogram.view(),
                &acquisition,
                missing,
                assumes_full_turn,
                beam.is_parallel(),
            );
            acquisition.degrees = found.degrees(&acquisition);
            turning = Some(found);
        }
        let defects = self.findings.defects.as_deref();
        let air = defects.map(|_| self.air(FlatMethod::Mean)).transpose()?.and_then(|air| air.sure);
        let levels = air.filter(|air| air.is_off).map_or(Vec::new(), |air| air.levels);
        let repaired = Repaired::new(&self.scan, defects, &levels);
        let shifted = acquisition.shifts.as_ref().map(|shifts| Shifted(&repaired, shifts));
        let scan = shifted.as_ref().map_or(&repaired as &dyn Frames, |shifted| shifted);
        let moved = shifted.as_ref().map(|it| Band::read(it, rows.clone())).transpose()?;
        let band = || moved.as_ref().map_or_else(|| self.band(), Ok);

        let geometry = acquisition.geometry(beam, pixel_size, assumes_full_turn)?;
        let mut is_unexpected_turn = false;
        let mut alignment = if geometry.beam == Beam::Parallel {
            // That of raw counts has been read already.
            let needs_band = effort > Effort::Guess || self.scan.projections.grain()[0] > 1;
            let band = if needs_band { Some(band()?) } else { moved.as_ref().or(self.band.get()) };
            is_unexpected_turn = self.scan.degrees.is_none()
                && !(assumes_full_turn || self.is_thorough)
                && calibrate::is_full_turn(scan, rows.clone(), band)?;
            let geometry =
                acquisition.geometry(beam, pixel_size, assumes_full_turn || is_unexpected_turn)?;
            calibrate::search(scan, geometry.radians(), rows.clone(), band, effort)?
        } else {
            let seeks_row = self.is_thorough && beam.center_row.is_none();
            calibrate::crossing::search(scan, &geometry, rows.clone(), band()?, effort, seeks_row)?
        };
        if self.is_thorough && acquisition.is_tilt_series && acquisition.lacks_opposites() {
            (alignment.axis, alignment.center.tilt) = (None, None);
        }
        let has_moved =
            self.is_thorough && effort == Effort::Persist && has_moved(scan, &geometry, band()?)?;
        alignment.center.is_sure &= !is_unexpected_turn;
        if let first @ 1.. = acquisition.first_column {
            let column = alignment.center.column + first as f64;
            alignment.center.column = (100.0 * column).round() / 100.0;
        }
        Ok(Axis { alignment, rows: rows.len(), is_unexpected_turn, turning, has_moved })
    }

    fn air(&self, method: FlatMethod) -> Result<Air> {
        let known = &self.air[usize::from(method == FlatMethod::Interpolate)];
        if let Some(air) = known.get() {
            return Ok(air.clone());
        }
        let air = Air::of(self.sinogram(method)?.view());
        Ok(known.get_or_init(|| air).clone())
    }

    /// The band's line integrals between the slits, against the flat that this method makes.
    fn sinogram(&self, method: FlatMethod) -> Result<Array2<f32>> {
        let mut band = self.band()?.clone();
        if let (FlatMethod::Interpolate, Some(pooled)) = (method, &band.beam) {
            let [first, last] = fields::beams_around(&self.scan, band.rows.clone())?;
            let progress = self.findings.acquisition.progress();
            for (mut transmission, share) in band.values.outer_iter_mut().zip(progress) {
                transmission *= &(pooled / (&first + share * (&last - &first)));
            }
        }
        Ok(band.integrals().slice_move(s![.., self.band()?.lit_columns()]))
    }
}

/// Whether the views seem to jump or to drift.
fn has_moved(scan: &dyn Frames, geometry: &Geometry, band: &Band) -> Result<bool> {
    let mut sinogram = band.integrals().slice_move(s![.., band.lit_columns()]);
    let (radians, is_cone) = (geometry.radians(), geometry.beam == Beam::Cone);
    if motion::jumps(scan, sinogram.view(), radians)? {
        return Ok(true);
    }
    let air = Air::of(sinogram.view()).sure.filter(|air| air.is_on_both_sides);
    // The rows of laminography do not keep their mass.
    if geometry.rays.radians != 0.0 {
        return Ok(false);
    }
    if let Some(air) = air {
        sinogram.outer_iter_mut().zip(air.levels).for_each(|(mut line, level)| line -= level);
        if motion::drifts_sideways(sinogram.view(), radians, is_cone) {
            return Ok(true);
        }
    }
    Ok((!is_cone || Turn::new(radians).is_full) && motion::drifts_along(scan)?)
}
