//! Looks for what would make a reconstruction wrong.

use cubelens_io::{Field, Scan, span_of};

use super::{Examination, Pipeline, PipelineOptions, Tilt, beam};
use crate::tomography::directions::Directions;
use crate::tomography::{BeamGeometry, Center, Geometry};
use crate::{Result, Warning, WarningKind};

/// With zingers removed, up to this share of saturated samples are taken for those.
const ZINGER_SHARE: f64 = 0.002;

/// What is odd about a scan, as far as its files and a few rows tell.
pub fn diagnose(scan: &Scan) -> Result<Vec<Warning>> {
    let scan = &cubelens_io::fix_shapes(scan.clone());
    let [count, rows, columns] = scan.projections.shape();
    let of_files =
        scan.warnings.iter().map(|message| Warning::new(WarningKind::MissingFrames, message));
    let mut warnings: Vec<_> = of_files.collect();
    if let Some(angles) = scan.degrees.as_ref().map(Vec::len).filter(|&angles| angles != count) {
        let message = format!("there are {angles} angles, but {count} projections");
        warnings.push(Warning::new(WarningKind::AngleCount, message));
    }
    if scan.flat.is_none() && scan.looks_raw()? {
        let message = "this looks like raw counts, but is taken as line integrals; give `flat`";
        warnings.push(Warning::new(WarningKind::NoFlat, message));
    }
    if matches!(scan.flat, Some(Field::Frames(_))) && scan.dark.is_none() {
        let message = "there are flats but no dark, which makes all values too low; give `dark`, as 0 if the detector has no offset";
        warnings.push(Warning::new(WarningKind::NoDark, message));
    }
    if rows == 0 || Geometry::check_size(columns, count).is_err() {
        return Ok(warnings);
    }
    // An acquisition that was cut off lacks its last frames.
    let middle = rows / 2..rows / 2 + 1;
    scan.projections.samples(count - 1..count, middle.clone())?;
    if let (Some(flat), Some(dark)) = (&scan.flat, &scan.dark) {
        // Fields that cannot be read are an error where they are used.
        let level = |field: &Field| field.mean(middle.clone(), columns).ok()?.mean();
        if level(flat).zip(level(dark)).is_some_and(|(flat, dark)| flat < dark) {
            let message = "the flat is darker than the dark; they may be swapped";
            warnings.push(Warning::new(WarningKind::SwappedReferences, message));
        }
    }
    Ok(warnings)
}

/// Radians taken for degrees show up here too, as a scan of about 3°.
pub(super) fn of_gap(geometry: &Geometry) -> Option<Warning> {
    let gap = geometry.widest_gap().to_degrees();
    let step = 180.0 / geometry.radians().len() as f64;
    let hint = if gap > 170.0 { "; if they are radians, give `radians`" } else { "" };
    let message = format!("the angles leave a gap of {gap:.0}°, which will streak{hint}");
    (gap > (10.0 * step).max(10.0) || Directions::new(geometry.radians()).has_wedge())
        .then(|| Warning::new(WarningKind::AngleGap, message))
}

/// Of a scanner's file that puts the source so far from the middle row that a voxel moves by one.
pub(super) fn of_center_row(scan: &Scan, geometry: &BeamGeometry) -> Option<Warning> {
    let offset = scan.cone?.rows_off_middle;
    let middle = (geometry.rows as f64 - 1.0) / 2.0;
    let shift = offset * geometry.rays.divergence.abs() * geometry.side() as f64 / 2.0;
    let [above, below] =
        [middle - offset, middle + offset].map(|row| (100.0 * row).round() / 100.0);
    let message = format!(
        "the file puts the source's plane at row {above} or {below}, and the middle was taken; compare both with `try`, and give `center-row`"
    );
    (shift > 1.0).then(|| Warning::new(WarningKind::CenterRowUnsure, message))
}

pub(super) fn of_offset_axis(geometry: &Geometry) -> Option<Warning> {
    let is_full_turn = span_of(geometry.radians()).to_degrees() > 330.0;
    let place = (geometry.center() + 0.5) / geometry.columns() as f64;
    let message = "the axis of this full turn is near the detector's edge; `half-acquisition` would show all of the sample";
    (is_full_turn && !(0.25..0.75).contains(&place))
        .then(|| Warning::new(WarningKind::HalfAcquisition, message))
}

impl Examination {
    /// Finds the axis, and gives all that is odd about the scan for a run with these options. The
    /// centre's own warning and those of [`Pipeline::warnings`] are not among them.
    pub(super) fn judge(&self, options: &PipelineOptions) -> Result<(Center, Vec<Warning>)> {
        let (aligned, of_dose) = rayon::join(
            || self.align(options, options.center.is_none()),
            || {
                let is_open = self.scan.flat.is_some() && !options.normalize_dose;
                is_open.then(|| {
                    self.sinogram(options.flat_method)
                        .map(|sinogram| beam::dose_warning(sinogram.view()))
                })
            },
        );
        let (found, of_angles) = aligned?;
        let corrected = match options.tilt {
            Some(Tilt::Degrees(degrees)) => degrees,
            Some(Tilt::Auto) => found.center.tilt.unwrap_or(0.0),
            None => 0.0,
        };
        let slope = corrected.to_radians().tan();
        let of_tilt = found.axis.filter(|axis| axis.strays_from(slope, self.rows.len())).map(|axis| {
            let message = format!(
                "the axis is tilted by {:.2}°, not {corrected}°, which is {:.1} pixels from the first row to the last; give `tilt` auto",
                axis.slope.atan().to_degrees(),
                (axis.slope - slope).abs() * (self.rows.len() - 1) as f64
            );
            Warning::new(WarningKind::Tilt, message)
        });
        let message = "the file speaks of a half acquisition, but its angles make no full turn; `no-half-acquisition` overrules it";
        let is_ignored =
            self.scan.is_half_acquisition && !self.is_half_acquisition(options.half_acquisition);
        let of_view = is_ignored.then(|| Warning::new(WarningKind::HalfAcquisition, message));
        let others =
            [of_angles, of_dose.transpose()?.flatten(), of_tilt, of_view].into_iter().flatten();
        Ok((found.center, self.warnings.iter().cloned().chain(others).collect()))
    }
}

impl Pipeline {
    /// What it has left out, and what is odd about its angles and its centre. [`diagnose`] has the rest.
    pub fn warnings(&self) -> Vec<Warning> {
        let can_widen =
            !self.is_half_acquisition && self.beam.as_ref().is_none_or(|beam| beam.is_cone);
        let of_axis = of_offset_axis(&self.geometry).filter(|_| can_widen);
        let of_angles =
            self.beam.as_ref().map_or_else(|| of_gap(&self.geometry), BeamGeometry::gap_warning);
        let of_center = self.found.and_then(|center| center.warning());
        let own = [of_angles, of_axis, of_center].into_iter().flatten();
        self.findings.iter().cloned().chain(own).collect()
    }

    /// Waits for the device, and warns if one run of its rows has met saturated pixels or
    /// [`repaired`](Self::repaired) many.
    #[cfg(not(target_family = "wasm"))]
    pub fn bad_pixel_warning(&self) -> Result<Option<Warning>> {
        pollster::block_on(self.bad_pixel_warning_async())
    }

    /// Waits for the device, and warns if one run of its rows has met saturated pixels or repaired many.
    pub async fn bad_pixel_warning_async(&self) -> Result<Option<Warning>> {
        let [angles, _, columns] = self.reader.workload.raw;
        let workload = &self.reader.workload;
        let samples = (workload.rows_for(&self.runs) * workload.bin[0]) as u64
            * angles as u64
            * columns as u64;
        let allowed = if self.stages.steps.zingers.is_some() { ZINGER_SHARE } else { 0.0 };
        self.stages.steps.correction.warning_beyond(samples, allowed).await
    }
}
