//! Puts into words what may make a reconstruction wrong.

use cubelens_io::{Missing, name_runs};

use super::{ReconPlan, Request, Tilt};
use crate::tomography::examine::{Air, Axis, Files, Findings, Turning};
use crate::tomography::geometry::{Beam, Geometry, Turn, directions::Directions};
use crate::{Warning, WarningKind};

/// A larger change of the beam is a warning.
const DOSE: f64 = 0.05;

/// This refuses a scan, unless nothing is to be corrected unasked.
pub const CHANGES: &str = "the sample differs from one turn to another, so their average would be smeared; give `split` for a time series, `pitch` for a helix, or `projections` for one turn";

/// What is odd about a scan's files.
pub fn of_files(files: &Files) -> Vec<Warning> {
    let of_counts =
        |[angles, count]: [usize; 2]| format!("there are {angles} angles, but {count} projections");
    let no_flat = "this looks like raw counts, but there is no flat; give `flat`";
    let no_dark = "there are flats but no dark, which makes all values too low; give `dark`, as 0 if the detector has no offset";
    let swapped = "the flat is darker than the dark; they may be swapped";
    let messages = [
        (WarningKind::MissingFrames, files.missing.as_ref().and_then(of_missing)),
        (WarningKind::AngleCount, files.unequal_counts.map(of_counts)),
        (WarningKind::NoFlat, files.lacks_flat.then(|| no_flat.into())),
        (WarningKind::NoDark, files.lacks_dark.then(|| no_dark.into())),
        (WarningKind::SwappedReferences, files.is_flat_darker.then(|| swapped.into())),
    ];
    messages.into_iter().filter_map(|(kind, message)| Some(Warning::new(kind, message?))).collect()
}

fn of_missing(missing: &Missing) -> Option<String> {
    Some(match missing {
        Missing::Frames { after, numbers } => {
            let next = numbers.windows(2).find(|pair| pair[1] > pair[0] + 1)?[1];
            let after = after.display();
            format!(
                "{after} is followed by number {next}; if projections are missing, give the angles of the others"
            )
        }
        Missing::Links(names) => format!(
            "it has no angles, but links to files that were not chosen: {}",
            names.join(", ")
        ),
        Missing::Projections(problem) => problem.clone(),
        _ => return None,
    })
}

/// All that is odd about a scan and is not corrected by its plan, but for an unsure centre.
pub fn of_scan(request: &Request, findings: &Findings, plan: &ReconPlan) -> Vec<Warning> {
    let mut warnings = of_files(&findings.files);
    if let (Some(Turning::Even { .. }), Some(Missing::Frames { .. })) =
        (findings.turning(), &findings.files.missing)
    {
        warnings.retain(|warning| warning.kind != WarningKind::MissingFrames);
    }
    warnings
        .extend(findings.has_changed.then(|| Warning::new(WarningKind::SampleChanges, CHANGES)));
    let lacks_air = findings.references.level.is_some() && !findings.references.is_air;
    if lacks_air {
        let message = "the projections are counts without a flat, and show no air, so all values may be too low; give `flat`";
        warnings.push(Warning::new(WarningKind::NoFlat, message));
    }
    for (role, frames) in [("flat", &findings.left_out.flats), ("dark", &findings.left_out.darks)] {
        if !frames.is_empty() {
            let message =
                format!("left out for a beam unlike the others': {}", name_runs(role, frames));
            warnings.push(Warning::new(WarningKind::OddReferences, message));
        }
    }
    if !findings.blank_numbers.is_empty() {
        let frames = name_runs("projection", &findings.blank_numbers);
        let message = format!("left out for lack of beam: {frames}");
        warnings.push(Warning::new(WarningKind::BlankFrames, message));
    }
    let (asked, made, axis) = (&request.options, &plan.settings, findings.axis.as_ref());
    let has_angles = findings.acquisition.degrees.is_some() && findings.turning().is_none();
    let heeds_sense = asked.reverse.is_none() && made.reverse == Some(false);
    warnings.extend(axis.and_then(|axis| of_angles(axis, has_angles, heeds_sense)));
    // The ground of a tilt series is the sample's own, whose thickness grows with the tilt.
    let heeds_dose = asked.normalize_dose.is_none()
        && !plan.acquisition.is_tilt_series
        && made.normalize_dose == Some(false);
    warnings.extend(findings.air.as_ref().filter(|_| heeds_dose && !lacks_air).and_then(of_dose));
    let corrected = plan.tilt.filter(|_| plan.corrections.tilt.is_some());
    let corrected = corrected.map_or(0.0, |degrees| plan.acquisition.tilt_left(degrees));
    let is_forbidden = asked.auto && asked.tilt == Some(Tilt::Degrees(0.0));
    warnings.extend(axis.filter(|_| !is_forbidden).and_then(|axis| of_tilt(axis, corrected)));
    if plan.acquisition.half_acquisition == Some(true)
        && asked.half_acquisition.is_none()
        && !plan.geometry.is_half_acquisition
    {
        let message = "the file speaks of a half acquisition, but its angles make no full turn; `no-half-acquisition` overrules it";
        warnings.push(Warning::new(WarningKind::HalfAcquisition, message));
    }
    warnings.extend(super::calibrated::warnings(request, findings));
    warnings
}

/// What is doubtful about a plan's geometry and corrections.
pub(super) fn of_plan(request: &Request, findings: &Findings, plan: &ReconPlan) -> Vec<Warning> {
    let geometry = &plan.geometry;
    let columns = geometry.columns() / plan.corrections.bin[1];
    let is_stated =
        request.options.half_acquisition.or(plan.acquisition.half_acquisition) == Some(false);
    let is_seen_whole =
        findings.axis.as_ref().is_some_and(|axis| axis.alignment.overhang.leaves == [false; 2]);
    let of_rings = plan.corrections.rings.as_ref().and_then(|rings| rings.warning(columns));
    if geometry.poses.is_some() {
        return Vec::from_iter(of_rings);
    }
    let warnings = [
        of_center_row(plan).filter(|_| {
            findings.axis.as_ref().is_none_or(|axis| axis.alignment.center.row.is_none())
        }),
        of_rings,
        match geometry.beam {
            // No microscope can tilt further.
            Beam::Parallel if plan.acquisition.is_tilt_series && request.options.auto => None,
            Beam::Parallel => of_wedge(geometry),
            _ => of_arc(geometry),
        },
        of_offset_axis(geometry)
            .filter(|_| !(request.options.auto && (is_stated || is_seen_whole))),
    ];
    warnings.into_iter().flatten().collect()
}

fn of_angles(axis: &Axis, has_angles: bool, heeds_sense: bool) -> Option<Warning> {
    let (kind, message) = if axis.is_unexpected_turn {
        let message = "the scan has no angles, and its frames make a full turn, not the default half; give `angles` 0..360 or 0..=360";
        (WarningKind::AnglesAssumed, message)
    } else if axis.turning == Some(Turning::Unknown) {
        let message = "the scan has no angles, and its frames do not tell whether the default holds; give `angles`";
        (WarningKind::AnglesAssumed, message)
    } else if axis.alignment.is_reversed && heeds_sense {
        let message = "the rays fit the opposite sense of rotation better; give `reverse`";
        (WarningKind::Direction, message)
    } else if axis.alignment.is_contradicted && !has_angles {
        let message = "the scan has no angles, and its frames do not fit the default, a full turn; give `angles`";
        (WarningKind::AnglesAssumed, message)
    } else {
        return None;
    };
    Some(Warning::new(kind, message))
}

fn of_dose(air: &Air) -> Option<Warning> {
    let ([most, usual, least], noise) = (air.transmissions?, air.noise);
    let percent = |transmission: f64| (100.0 * transmission).round();
    let finding = if 1.0 - least / most > DOSE + 6.0 * noise {
        format!("from {}% to {}%", percent(least), percent(most))
    } else if (usual - 1.0).abs() > DOSE {
        format!("{}%", percent(usual))
    } else {
        return None;
    };
    let message = format!(
        "the air beside the sample has {finding} of the flat's beam; give `normalize-dose`, or check the flats"
    );
    Some(Warning::new(WarningKind::Dose, message))
}

fn of_tilt(axis: &Axis, corrected: f64) -> Option<Warning> {
    let slope = corrected.to_radians().tan();
    let line = axis.alignment.axis.filter(|line| line.strays_from(slope, axis.rows))?;
    let message = format!(
        "the axis is tilted by {:.2}°, not {corrected}°, which is {:.1} pixels from the first row to the last; give `tilt` auto",
        line.slope.atan().to_degrees(),
        (line.slope - slope).abs() * (axis.rows - 1) as f64
    );
    Some(Warning::new(WarningKind::Tilt, message))
}

/// Radians taken for degrees show up here too, as a scan of about 3°.
fn of_wedge(geometry: &Geometry) -> Option<Warning> {
    let directions = Directions::new(geometry.radians());
    let gap = directions.widest_gap().to_degrees();
    let step = 180.0 / geometry.radians().len() as f64;
    let hint = if gap > 170.0 { "; if they are radians, give `radians`" } else { "" };
    let message = format!("the angles leave a gap of {gap:.0}°, which will streak{hint}");
    (gap > (10.0 * step).max(10.0) || directions.has_wedge())
        .then(|| Warning::new(WarningKind::AngleGap, message))
}

/// Warns of angles that leave some rays of a cone beam or of laminography unmeasured.
fn of_arc(geometry: &Geometry) -> Option<Warning> {
    let turn = Turn::new(geometry.radians());
    let span = turn.span().to_degrees();
    let center = geometry.center();
    let nearer_edge = center.min(geometry.columns() as f64 - 1.0 - center).max(0.0);
    let fan = 2.0 * geometry.rays.fan_angle(nearer_edge).abs().to_degrees();
    let hint = if span < 10.0 { "; if they are radians, give `radians`" } else { "" };
    let message = if !turn.is_full && geometry.rays.radians != 0.0 {
        format!("laminography needs a full turn, but the angles span {span:.0}°{hint}")
    } else if span + 0.01 < 180.0 + fan {
        format!(
            "the angles span {span:.1}°, but a short scan needs 180° and the fan's {fan:.1}°; it will streak{hint}"
        )
    } else {
        let gap = turn.inner_gap().map(f64::to_degrees).filter(|&gap| gap > 10.0)?;
        format!("the angles leave a gap of {gap:.0}°, which will streak")
    };
    Some(Warning::new(WarningKind::AngleGap, message))
}

/// Warns of a scanner's file that puts the source so far from the middle row that a voxel moves by one.
fn of_center_row(plan: &ReconPlan) -> Option<Warning> {
    let geometry = &plan.geometry;
    let offset =
        plan.acquisition.cone.filter(|_| plan.settings.beam.center_row.is_none())?.rows_off_middle;
    let middle = (geometry.rows as f64 - 1.0) / 2.0;
    let shift = offset * geometry.rays.divergence.abs() * geometry.side() as f64 / 2.0;
    let [above, below] =
        [middle - offset, middle + offset].map(|row| (100.0 * row).round() / 100.0);
    let message = format!(
        "the file puts the source's plane at row {above} or {below}, and the middle was taken; compare both with `try`, and give `center-row`"
    );
    (shift > 1.0).then(|| Warning::new(WarningKind::CenterRowUnsure, message))
}

fn of_offset_axis(geometry: &Geometry) -> Option<Warning> {
    let can_widen = !geometry.is_half_acquisition
        && geometry.beam != Beam::Laminography
        && geometry.rays.radians == 0.0
        && geometry.pitch == 0.0;
    let place = (geometry.center() + 0.5) / geometry.columns() as f64;
    let message = "the axis of this full turn is near the detector's edge; `half-acquisition` would show all of the sample";
    (can_widen && !(0.25..0.75).contains(&place) && Turn::new(geometry.radians()).has_opposites())
        .then(|| Warning::new(WarningKind::HalfAcquisition, message))
}
