//! Measures a fixed sample of a scan before any slice is made. Its [`Findings`] are numbers: what to do
//! about them, and what to say, is for [`plan`](super::plan) to decide.

mod acquisition;
mod beam;
pub(super) mod fields;
mod files;

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cubelens_io::{Field, Scan, select_frames};
use ndarray::Array2;
use serde::{Deserialize, Serialize};

pub use acquisition::Acquisition;
#[cfg(test)]
pub use acquisition::FieldSource;
pub use beam::Air;
pub use files::Files;

use crate::Result;
use crate::tomography::calibrate::{self, Alignment, Band, check_rows};
use crate::tomography::geometry::{Beam, BeamOptions};
use crate::tomography::preprocess::FlatMethod;

/// What is to be measured, beyond what every scan is checked for.
#[derive(Clone, Debug, PartialEq)]
pub struct Inquiry {
    pub axis: Option<AxisInquiry>,
    /// The air beside the sample, against the flat that this method makes.
    pub air: Option<FlatMethod>,
}

/// All that the search for the axis depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AxisInquiry {
    pub beam: BeamOptions,
    /// The detector's, in µm, if the beam is a cone.
    pub pixel_size: Option<f64>,
    /// A scan without angles is taken as a full turn, and not as a half.
    pub assumes_full_turn: bool,
    /// A second measure checks the centre. Without that it is never sure.
    pub confirms: bool,
}

/// What the search for the axis has found.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    /// Its column counts all the detector's.
    pub alignment: Alignment,
    /// The rows that were searched.
    pub rows: usize,
    /// The frames make a full turn, although a half was assumed.
    pub is_unexpected_turn: bool,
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
    /// Without the frames that are left out.
    pub acquisition: Acquisition,
    pub files: Files,
    pub left_out: LeftOut,
    /// The stored numbers of the projections that are left out.
    pub blank_numbers: Vec<usize>,
    /// Counts from here up are saturated.
    pub saturation: f32,
    pub axis: Option<Axis>,
    pub air: Option<Air>,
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
    /// Without the frames that are left out.
    scan: Scan,
    /// Those that need no inquiry.
    findings: Findings,
    /// The rows that are sampled.
    rows: Range<usize>,
    band: Arc<OnceLock<Band>>,
    last_axis: Arc<Mutex<Option<(AxisInquiry, Axis)>>>,
}

impl Examination {
    /// Samples `rows`, or all, of a scan whose shapes are fixed. Line integrals are read only once an
    /// inquiry needs them.
    pub fn new(scan: &Scan, rows: Option<Range<usize>>) -> Result<Self> {
        let given = Acquisition::of(scan)?;
        let rows = rows.unwrap_or(0..given.shape[1]);
        check_rows(&rows, given.shape[1])?;
        let files = Files::of(scan)?;
        let mut left_out = fields::outliers(scan)?;
        let mut saturation = f32::MAX;
        let sample = OnceLock::new();
        if scan.flat.is_some() {
            let band = Band::read(&left_out.apply(scan.clone())?, rows.clone())?;
            saturation = beam::saturation(scan, &band);
            left_out.projections = beam::blank_frames(&band);
            sample.get_or_init(|| band.without(&left_out.projections));
        }
        let scan = left_out.apply(scan.clone())?;
        let blank_numbers =
            left_out.projections.iter().map(|&frame| given.numbers[frame]).collect();
        let acquisition =
            if left_out == LeftOut::default() { given } else { Acquisition::of(&scan)? };
        let findings = Findings {
            acquisition,
            files,
            left_out,
            blank_numbers,
            saturation,
            axis: None,
            air: None,
        };
        Ok(Self { scan, findings, rows, band: sample.into(), last_axis: Arc::default() })
    }

    /// Measures what is asked, unless it has done so before.
    pub fn findings(&self, inquiry: &Inquiry) -> Result<Findings> {
        let axis = || inquiry.axis.map(|inquiry| self.axis(inquiry)).transpose();
        let air =
            || inquiry.air.map(|method| Ok(Air::of(self.sinogram(method)?.view()))).transpose();
        let (axis, air): (_, Result<_>) =
            if inquiry.air.is_some() { rayon::join(axis, air) } else { (axis(), Ok(None)) };
        Ok(Findings { axis: axis?, air: air?, ..self.findings.clone() })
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
            *asked == inquiry || *asked == AxisInquiry { confirms: true, ..inquiry }
        };
        if let Some((_, axis)) = last().filter(answers) {
            return Ok(axis);
        }
        let axis = self.search(inquiry)?;
        *last() = Some((inquiry, axis));
        Ok(axis)
    }

    fn search(&self, inquiry: AxisInquiry) -> Result<Axis> {
        let AxisInquiry { beam, pixel_size, assumes_full_turn, confirms } = inquiry;
        let (scan, acquisition, rows) = (&self.scan, &self.findings.acquisition, self.rows.clone());
        let geometry = acquisition.geometry(beam, pixel_size, assumes_full_turn)?;
        let mut is_unexpected_turn = false;
        let mut alignment = if geometry.beam == Beam::Parallel {
            // That of raw counts has been read already.
            let needs_band = confirms || scan.projections.grain()[0] > 1;
            let band = if needs_band { Some(self.band()?) } else { self.band.get() };
            is_unexpected_turn = scan.degrees.is_none()
                && !assumes_full_turn
                && calibrate::is_full_turn(scan, rows.clone(), band)?;
            let geometry =
                acquisition.geometry(beam, pixel_size, assumes_full_turn || is_unexpected_turn)?;
            calibrate::search(scan, geometry.radians(), rows.clone(), band, confirms)?
        } else {
            calibrate::crossing::search(scan, &geometry, rows.clone(), self.band()?)?
        };
        alignment.center.is_sure &= !is_unexpected_turn;
        if let first @ 1.. = scan.first_column() {
            let column = alignment.center.column + first as f64;
            alignment.center.column = (100.0 * column).round() / 100.0;
        }
        Ok(Axis { alignment, rows: rows.len(), is_unexpected_turn })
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
        Ok(band.integrals().slice_move(ndarray::s![.., self.band()?.lit_columns()]))
    }
}
