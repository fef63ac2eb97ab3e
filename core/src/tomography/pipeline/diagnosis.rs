//! Looks for what would make a reconstruction wrong.

use cubelens_io::{Field, Scan, span_of};

use super::Pipeline;
use crate::tomography::Geometry;
use crate::{Result, Warning, WarningKind};

/// A larger share of replaced samples is a warning.
const BAD_SHARE: f64 = 0.01;

/// What is odd about a scan, whatever is done with it.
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
fn of_gap(geometry: &Geometry) -> Option<Warning> {
    let gap = geometry.widest_gap().to_degrees();
    let step = 180.0 / geometry.radians().len() as f64;
    let hint = if gap > 170.0 { "; if they are radians, give `radians`" } else { "" };
    let message = format!("the angles leave a gap of {gap:.0}°, which will streak{hint}");
    (gap > (10.0 * step).max(10.0)).then(|| Warning::new(WarningKind::AngleGap, message))
}

fn of_offset_axis(geometry: &Geometry) -> Option<Warning> {
    let is_full_turn = span_of(geometry.radians()).to_degrees() > 330.0;
    let place = (geometry.center() + 0.5) / geometry.columns() as f64;
    let message = "the axis of this full turn is near the detector's edge; `half-acquisition` would show all of the sample";
    (is_full_turn && !(0.25..0.75).contains(&place))
        .then(|| Warning::new(WarningKind::HalfAcquisition, message))
}

impl Pipeline {
    /// What is odd about its angles and its centre. [`diagnose`] has the rest.
    pub fn warnings(&self) -> Vec<Warning> {
        let is_half = self.reader.workload.widened > 0;
        let of_axis = of_offset_axis(&self.geometry).filter(|_| !is_half);
        let of_center = self.found.and_then(|center| center.warning());
        [of_gap(&self.geometry), of_axis, of_center].into_iter().flatten().collect()
    }

    /// The warning for so many [`repaired`](Self::repaired) pixels in one run of its rows.
    pub fn bad_pixel_warning(&self, repaired: u64) -> Option<Warning> {
        let [angles, _, columns] = self.reader.workload.raw;
        let rows = self.volume_shape()[0] * self.reader.workload.bin[0];
        let share = repaired as f64 / (rows as f64 * (angles * columns) as f64);
        let advice = if share > 10.0 * BAD_SHARE {
            "; so many cannot be repaired, so check the flat and the dark"
        } else {
            ""
        };
        let percent = 100.0 * share;
        let message = format!(
            "{repaired} bad pixels, {percent:.1}% of all, were replaced from their neighbours{advice}"
        );
        (share > BAD_SHARE).then(|| Warning::new(WarningKind::BadPixels, message))
    }
}
