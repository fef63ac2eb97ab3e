//! Decides what becomes of the shifts, the source's row and the beam hardening that have been measured.

use super::{Aligning, CorrectionKind, Hardening, PipelineOptions, ReconPlan, Request, upright};
use crate::tomography::calibrate::matching::{Matched, size_of};
use crate::tomography::examine::{Acquisition, Findings};
use crate::{Warning, WarningKind};

/// The source's row that the frames have told, if that is not the middle one.
fn own_row(request: &Request, findings: &Findings) -> Option<f64> {
    let middle = (findings.acquisition.shape[1] as f64 - 1.0) / 2.0;
    let row = findings.axis.as_ref()?.alignment.center.row;
    row.filter(|&row| row != middle && request.begun.is_none())
}

/// Takes them into the settings and the scan. It gives true if the alignment has found the centre.
pub fn resolve(
    request: &Request,
    findings: &Findings,
    settings: &mut PipelineOptions,
    scan: &mut Acquisition,
) -> bool {
    settings.beam.center_row = settings.beam.center_row.or(own_row(request, findings));
    if let Some(found) =
        findings.calibration.hardening.filter(|_| settings.beam_hardening == Some(Hardening::Auto))
    {
        settings.beam_hardening = Some(Hardening::Coefficient(found.unwrap_or(0.0)));
    }
    settings.align = Some(false);
    let (center, mut shifts) = match &findings.calibration.matched {
        Some(Matched::Moved(center, shifts)) => (center, Some(upright::shifts(scan, shifts))),
        Some(Matched::Steady(center)) if scan.lacks_opposites() => (center, None),
        _ => return false,
    };
    let center = center + scan.first_column as f64;
    // Nobody can know the axis of a series that jumps, so its views are moved to the one that is given.
    if let Some(given) = settings.center.filter(|_| scan.lacks_opposites()) {
        shifts.iter_mut().flatten().for_each(|shift| shift[1] += given - center);
    }
    scan.shifts = shifts.or(scan.shifts.take());
    let is_own = settings.center.is_none();
    settings.center.get_or_insert(center);
    is_own
}

/// What they have corrected.
pub fn corrections(
    request: &Request,
    findings: &Findings,
    plan: &ReconPlan,
) -> [(CorrectionKind, Option<String>); 3] {
    let moved = matches!(findings.calibration.matched, Some(Matched::Moved(..)));
    let alignment = plan.whole().shifts.as_ref().filter(|_| moved).map(|shifts| {
        let most = shifts.iter().fold(0.0, |most, [dy, dx]| dy.hypot(*dx).max(most));
        format!(
            "the views are moved by {:.2} pixels (root mean square), and by {most:.1} at most",
            size_of(shifts)
        )
    });
    let row = own_row(request, findings)
        .map(|row| format!("the source's plane is at row {row}, and not at the middle one"));
    let hardening = findings.calibration.hardening.flatten().filter(|&found| found != 0.0);
    [
        (CorrectionKind::CenterRow, row),
        (CorrectionKind::Alignment, alignment),
        (
            CorrectionKind::BeamHardening,
            hardening.map(|found| format!("each line integral p becomes p + {found}·p²")),
        ),
    ]
}

/// Where something was needed that the scan does not tell.
pub fn warnings(request: &Request, findings: &Findings) -> impl Iterator<Item = Warning> {
    let is_unaligned = findings.calibration.matched == Some(Matched::Unsure)
        && request.aligning(findings) == Some(Aligning::Needed);
    let alignment = is_unaligned.then(|| {
        let message = "the views are too few or show too little to be aligned, and are left as they are; give `shifts`, or `no-align`";
        Warning::new(WarningKind::AlignmentUnsure, message)
    });
    let hardening = (findings.calibration.hardening == Some(None)).then(|| {
        let message = "the sample has no large even region to tell the beam's hardening by, which is left as it is; give `beam-hardening` as a number";
        Warning::new(WarningKind::HardeningUnsure, message)
    });
    alignment.into_iter().chain(hardening)
}
