//! Looks at a fixed sample of a scan before any slice is made, and leaves out what would spoil them.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use cubelens_io::{Scan, Stamps, name_runs};
use ndarray::Array2;

use super::{FlatMethod, PipelineOptions, beam, checks, references};
use crate::tomography::Geometry;
use crate::tomography::align::{self, Alignment, Band, check_rows};
use crate::{Result, Warning, WarningKind};

/// A scan without its odd references and its blank frames. Clones share what has been read.
#[derive(Clone, Debug)]
pub struct Examination {
    pub scan: Scan,
    /// Its files, as they were before any was examined.
    pub stamps: Stamps,
    /// Counts from here up are saturated.
    pub ceiling: f32,
    /// Of what was left out.
    pub warnings: Vec<Warning>,
    /// Those that are sampled.
    pub rows: Range<usize>,
    band: Arc<OnceLock<Band>>,
}

impl Examination {
    /// It samples `rows`, or all. Line integrals are read only once something asks for them.
    pub fn new(scan: Scan, rows: Option<Range<usize>>) -> Result<Self> {
        let mut scan = cubelens_io::fix_shapes(scan);
        checks::geometry(&scan, None)?;
        let stamps = Stamps::of(&scan);
        let [count, height, _] = scan.projections.shape();
        let rows = rows.unwrap_or(0..height);
        check_rows(&rows, height)?;
        let mut warnings = references::leave_out_odd(&mut scan)?;
        let mut ceiling = f32::MAX;
        let sample = OnceLock::new();
        if scan.flat.is_some() {
            let mut band = Band::read(&scan, rows.clone())?;
            ceiling = beam::ceiling(&scan, &band);
            let blank = beam::blank_frames(&band);
            if !blank.is_empty() {
                let kept =
                    Vec::from_iter((0..count).filter(|frame| blank.binary_search(frame).is_err()));
                let (numbers, _) = scan.projection_numbers();
                let blank = Vec::from_iter(blank.into_iter().map(|frame| numbers[frame]));
                band = band.select(&kept);
                scan.choose_projections(&kept)?;
                let message =
                    format!("left out for lack of beam: {}", name_runs("projection", &blank));
                warnings.push(Warning::new(WarningKind::BlankFrames, message));
            }
            sample.get_or_init(|| band);
        }
        Ok(Self { scan, stamps, ceiling, warnings, rows, band: sample.into() })
    }

    /// For each projection that is left, how far through the scan it was taken, from 0 to 1.
    pub fn progress(&self) -> Vec<f32> {
        let (numbers, count) = self.scan.projection_numbers();
        numbers.into_iter().map(|frame| frame as f32 / (count.max(2) - 1) as f32).collect()
    }

    pub fn band(&self) -> Result<&Band> {
        match self.band.get() {
            Some(band) => Ok(band),
            None => {
                Band::read(&self.scan, self.rows.clone()).map(|band| self.band.get_or_init(|| band))
            }
        }
    }

    /// Whether the scan is taken as a half acquisition: if that is asked for, or its file says so and
    /// its angles allow it.
    pub fn is_half_acquisition(&self, is_asked: bool) -> bool {
        let allows =
            self.scan.degrees.as_ref().is_none_or(|degrees| cubelens_io::span_of(degrees) > 270.0);
        is_asked || self.scan.is_half_acquisition && allows
    }

    /// The angles of the projections that are left: the scan's own, or else even steps.
    pub fn degrees(&self, is_full_turn: bool) -> Vec<f64> {
        let (kept, count) = self.scan.projection_numbers();
        let turn = if is_full_turn { 360.0 } else { 180.0 };
        self.scan.degrees.clone().unwrap_or_else(|| {
            kept.iter().map(|&frame| turn * frame as f64 / count as f64).collect()
        })
    }

    /// Finds the axis among the detector's columns, for completed options, and warns if the frames
    /// contradict the angles. Only if it `confirms` the centre can that be sure.
    pub fn align(
        &self,
        options: &PipelineOptions,
        confirms: bool,
    ) -> Result<(Alignment, Option<Warning>)> {
        let plane = Geometry::from_degrees(self.scan.projections.shape()[2], self.degrees(true));
        let (mut found, warning) = match options.beam_geometry(&self.scan, plane)? {
            Some(geometry) => {
                let found =
                    align::oblique::search(&self.scan, &geometry, self.rows.clone(), self.band()?)?;
                (found, self.angle_warning(&found))
            }
            None => {
                self.align_parallel(self.is_half_acquisition(options.half_acquisition), confirms)?
            }
        };
        if let first @ 1.. = self.scan.first_column() {
            found.center.column = (100.0 * (found.center.column + first as f64)).round() / 100.0;
        }
        Ok((found, warning))
    }

    fn align_parallel(
        &self,
        is_half: bool,
        confirms: bool,
    ) -> Result<(Alignment, Option<Warning>)> {
        // That of raw counts has been read already.
        let needs_band = confirms || self.scan.projections.grain()[0] > 1;
        let band = if needs_band { Some(self.band()?) } else { self.band.get() };
        let is_misread = self.scan.degrees.is_none()
            && !is_half
            && align::is_full_turn(&self.scan, self.rows.clone(), band)?;
        let radians =
            Vec::from_iter(self.degrees(is_half || is_misread).into_iter().map(f64::to_radians));
        let mut found = align::search(&self.scan, &radians, self.rows.clone(), band, confirms)?;
        found.center.is_sure &= !is_misread;
        let message = "the scan has no angles, and its frames make a full turn, not the default half; give `angles` 0..360 or 0..=360";
        Ok((found, is_misread.then(|| Warning::new(WarningKind::AnglesAssumed, message))))
    }

    fn angle_warning(&self, found: &Alignment) -> Option<Warning> {
        if found.is_reversed {
            let message = "the rays fit the opposite sense of rotation better; negate the `angles`, as in 0..-360";
            return Some(Warning::new(WarningKind::Direction, message));
        }
        let message = "the scan has no angles, and its frames do not fit the default, a full turn; give `angles`";
        (found.is_contradicted && self.scan.degrees.is_none())
            .then(|| Warning::new(WarningKind::AnglesAssumed, message))
    }

    /// The band's line integrals between the slits, against the flat that this method makes.
    pub fn sinogram(&self, method: FlatMethod) -> Result<Array2<f32>> {
        let mut band = self.band()?.clone();
        if let (FlatMethod::Interpolate, Some(pooled)) = (method, &band.beam) {
            let [first, last] = references::beams_around(&self.scan, band.rows.clone())?;
            for (mut light, share) in band.values.outer_iter_mut().zip(self.progress()) {
                light *= &(pooled / (&first + share * (&last - &first)));
            }
        }
        Ok(band.integrals().slice_move(ndarray::s![.., self.band()?.lit_columns()]))
    }
}
