//! Decides which of the faults that a scan shows are corrected unasked, and says so.

use serde::{Deserialize, Serialize};

use super::{PipelineOptions, ReconPlan, Request, Tilt};
use crate::Span;
use crate::tomography::calibrate::stripes::{Axes, Fault};
use crate::tomography::examine::{Acquisition, Findings, Turning};
use crate::tomography::geometry::{Geometry, Turn};

/// Where the sample leaves the detector on both sides, an axis within these shares of the width is taken for
/// that of local tomography, whose slices keep their size.
const MIDDLE: std::ops::Range<f64> = 0.35..0.65;

/// What was corrected, for a program to match. It displays as in JSON: `swapped-references`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display, strum::EnumIter,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum CorrectionKind {
    /// The flat and the dark have changed places.
    SwappedReferences,
    /// Counts without a flat were measured against the level of the air, or of the vacuum.
    Flat,
    /// The angles were found from the frames, or taken as radians.
    Angles,
    /// The angles of a cone beam were negated.
    Direction,
    /// Bright specks were replaced.
    Zingers,
    /// Stuck pixels and stripes were repaired.
    Rings,
    /// Each projection was scaled to the flat's dose.
    Dose,
    /// The axis's tilt was undone.
    Tilt,
    /// The slices were widened for an axis near the detector's edge.
    HalfAcquisition,
    /// The row of a cone beam's source was found.
    CenterRow,
    /// Each view was moved by a shift that was found.
    Alignment,
    /// The line integrals were made linear, by a coefficient that was found.
    BeamHardening,
}

impl CorrectionKind {
    /// The option, and its value, that leave this fault as it is on a detector of so many rows.
    pub fn denial(self, rows: usize) -> (&'static str, serde_json::Value) {
        match self {
            Self::SwappedReferences | Self::Flat | Self::Angles => ("auto", false.into()),
            Self::Direction => ("reverse", false.into()),
            Self::Zingers => ("remove-zingers", false.into()),
            Self::Rings => ("remove-rings", false.into()),
            Self::Dose => ("normalize-dose", false.into()),
            Self::Tilt => ("tilt", 0.into()),
            Self::HalfAcquisition => ("half-acquisition", false.into()),
            Self::CenterRow => ("center-row", ((rows as f64 - 1.0) / 2.0).into()),
            Self::Alignment => ("align", false.into()),
            Self::BeamHardening => ("beam-hardening", 0.into()),
        }
    }
}

/// A correction that was made because the scan showed its fault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AutoCorrection {
    /// For a program.
    pub kind: CorrectionKind,
    /// For a person, with the size of the fault.
    pub message: String,
}

impl std::fmt::Display for AutoCorrection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "corrected {}: {}", self.kind, self.message)
    }
}

impl AutoCorrection {
    /// Tells of the faulty pixels in so many rows, if there are any.
    pub(crate) fn of_stripes(faults: &[Fault], rows: usize) -> Option<Self> {
        let gains = Vec::from_iter(faults.iter().filter_map(|fault| fault.gain));
        let worst = 100.0 * gains.iter().fold(0.0, |most, gain| (gain - 1.0).abs().max(most));
        let parts = [
            (faults.len() - gains.len(), "stuck or erratic".into()),
            (gains.len(), format!("off in gain by up to {worst:.1}%")),
        ];
        let parts =
            parts.iter().filter(|part| part.0 > 0).map(|(count, what)| format!("{count} {what}"));
        let rows = if rows == 1 { "the row".into() } else { format!("the {rows} rows") };
        let message = format!(
            "pixels that would draw rings are repaired; {rows} examined had {}",
            Vec::from_iter(parts).join(" and ")
        );
        (!faults.is_empty()).then_some(Self { kind: CorrectionKind::Rings, message })
    }
}

/// Turns each correction that the settings leave open on or off. `geometry` is that of the stored frames,
/// about the centre in use.
pub(super) fn resolve(settings: &mut PipelineOptions, findings: &Findings, geometry: &Geometry) {
    let auto = settings.auto;
    let defects = findings.defects.as_ref().filter(|_| auto);
    let axis = findings.axis.as_ref().filter(|_| auto);
    let air = findings.air.as_ref().filter(|_| auto).and_then(|air| air.sure.as_ref());
    settings.remove_zingers.get_or_insert(defects.is_some_and(|defects| defects.zingers > 0));
    settings.normalize_dose.get_or_insert(air.is_some_and(|air| air.is_off));
    settings.reverse.get_or_insert(axis.is_some_and(|axis| axis.alignment.is_reversed));
    settings.remove_rings = settings.remove_rings.or(defects.is_none().then_some(false));

    let scan = &findings.acquisition;
    let of_file = scan.tilt.map(|degrees| scan.tilt_left(degrees).to_radians().tan());
    let line = axis.and_then(|axis| Some((axis.alignment.axis?, axis.rows)));
    let is_own = line.is_some_and(|(line, rows)| {
        of_file.map_or(line.is_tilted(rows), |slope| line.strays_from(slope, rows))
    });
    let found = findings.axis.as_ref().and_then(|axis| axis.alignment.center.tilt);
    let found = found.map(|degrees| scan.whole_tilt(degrees));
    settings.tilt = match settings.tilt {
        Some(Tilt::Auto) => Some(found.or(scan.tilt).unwrap_or(0.0)),
        None if is_own => Some(found.unwrap_or(scan.whole_tilt(0.0))),
        None => scan.tilt,
        Some(Tilt::Degrees(degrees)) => Some(degrees),
    }
    .map(Tilt::Degrees);

    let columns = geometry.columns() as f64;
    let place = (geometry.center() + 0.5) / columns;
    let near = usize::from(place > 0.5);
    let overhangs = axis.map(|axis| axis.alignment.overhang).is_some_and(|overhang| {
        overhang.leaves_only[near] || overhang.leaves[near] && !MIDDLE.contains(&place)
    });
    let can_widen = settings.beam.lamino_angle.is_none() && (place - 0.5).abs() * columns >= 1.0;
    settings
        .half_acquisition
        .get_or_insert_with(|| overhangs && can_widen && Turn::new(geometry.radians()).is_full);
}

fn of_angles(request: &Request, findings: &Findings) -> Option<String> {
    if findings.are_radians {
        let span = cubelens_io::span_of(findings.acquisition.degrees.as_ref()?);
        return Some(format!(
            "the angles span only {:.2}, so they are taken as radians, which is {span:.1}°",
            span.to_radians()
        ));
    }
    let Turning::Even { range: Span { end, inclusive, .. }, places } = findings.turning()? else {
        return None;
    };
    let stored = Acquisition { degrees: None, ..findings.acquisition.clone() };
    let default = if request.assumes_full_turn(&stored) { 360.0 } else { 180.0 };
    let range = format!("0..{}{end}", if *inclusive { "=" } else { "" });
    match places {
        Some(places) => {
            let lost = places.last()? + 1 - places.len();
            Some(format!(
                "the angles are {range}, without the {lost} whose frames the files' numbers skip"
            ))
        }
        None => (*inclusive || *end != default)
            .then(|| format!("the scan has no angles, and its frames show that they are {range}")),
    }
}

/// What a plan corrects that its request did not ask for.
pub(super) fn list(
    request: &Request,
    findings: &Findings,
    plan: &ReconPlan,
) -> Vec<AutoCorrection> {
    let (asked, made) = (&request.options, &plan.settings);
    let is_own = |asked: Option<bool>, made: Option<bool>| asked.is_none() && made == Some(true);
    let references = findings.references;
    let source = if references.is_air { "the level of the air" } else { "the brightest level" };
    let defects = findings.defects.as_ref();
    let zingers =
        defects.filter(|_| is_own(asked.remove_zingers, made.remove_zingers)).map(|defects| {
            let (count, rows) = (defects.zingers, defects.stripes.rows.len());
            format!(
                "bright specks are replaced; there were {count} in {rows} of the detector's rows"
            )
        });
    let rings = defects.zip(plan.corrections.stripes).and_then(|(defects, axes)| {
        let stored = Axes { slope: super::upright::tilt(&plan.acquisition, axes.slope), ..axes };
        AutoCorrection::of_stripes(
            &defects.stripes.faults(Some(stored)),
            defects.stripes.rows.len(),
        )
    });
    let air = plan.series.as_ref().map_or(&plan.corrections.air, |series| &series.air);
    let dose = air.as_ref().filter(|_| asked.normalize_dose.is_none()).map(|levels| {
        let [least, most] = [f32::max, f32::min].map(|pick| 100.0 * (-levels.iter().copied().reduce(pick).unwrap_or(0.0)).exp());
        format!("the air has from {least:.1}% to {most:.1}% of the flat's beam, so each projection is scaled")
    });
    let scan = &plan.acquisition;
    let is_found = |&degrees: &f64| {
        let is_made = plan.corrections.tilt.is_some() || scan.quarter_turns > 0;
        asked.tilt.is_none() && is_made && (scan.is_tilt_series || Some(degrees) != scan.tilt)
    };
    let tilt = plan.tilt.filter(is_found).map(|degrees| {
        let pixels = degrees.to_radians().tan().abs() * (scan.shape[1] - 1) as f64;
        match scan.quarter_turns {
            0 => format!("the axis is tilted by {degrees}°, or {pixels:.1} pixels from the first row to the last, so the projections are turned"),
            _ => format!("the axis is tilted by {degrees}° from the frames' columns, so the projections are turned"),
        }
    });
    let level = references.level.map(|level| {
        format!(
            "the projections are counts without a flat, so they are divided by {source}, {level}"
        )
    });
    let vacuum = references.vacuum.map(|[level, sign]| match sign > 0.0 {
        true => {
            format!("the sample is brighter than its ground, whose level {level} is subtracted")
        }
        false => format!(
            "the sample is darker than its ground, so its values are subtracted from {level}"
        ),
    });
    let half_acquisition = is_own(request.half_acquisition(&plan.acquisition), made.half_acquisition).then(|| {
        let side = plan.geometry.side();
        format!("the sample leaves the detector on the side near the axis, so the slices are widened to {side} pixels")
    });
    let swapped = "the flat is darker than the dark, so they have changed places";
    let direction = "the frames fit the other sense of rotation, so the angles are negated; the volume may be mirrored";
    let messages = [
        (CorrectionKind::SwappedReferences, references.are_swapped.then(|| swapped.into())),
        (CorrectionKind::Flat, level.or(vacuum)),
        (CorrectionKind::Angles, of_angles(request, findings)),
        (CorrectionKind::Direction, is_own(asked.reverse, made.reverse).then(|| direction.into())),
        (CorrectionKind::Zingers, zingers),
        (CorrectionKind::Rings, rings.map(|rings| rings.message)),
        (CorrectionKind::Dose, dose),
        (CorrectionKind::Tilt, tilt),
        (CorrectionKind::HalfAcquisition, half_acquisition),
    ];
    messages
        .into_iter()
        .chain(super::calibrated::corrections(request, findings, plan))
        .filter_map(|(kind, message)| Some(AutoCorrection { kind, message: message? }))
        .collect()
}
