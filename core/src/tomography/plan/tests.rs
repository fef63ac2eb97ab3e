//! The policy, on findings that are made up.

use serde_json::{Value, json};

use super::stored::Stored;
use super::*;
use crate::tomography::calibrate::{Alignment, Center, Line};
use crate::tomography::examine::{Air, Axis, FieldSource, Files, SureAir};
use crate::{Keywords, WarningKind};

/// A half turn of raw counts whose axis is sure, and in which nothing is wrong.
fn valid() -> Findings {
    let acquisition = Acquisition {
        shape: [180, 40, 100],
        flat: Some(FieldSource::Frames(4)),
        dark: Some(FieldSource::Constant(0.0)),
        degrees: Some((0..180).map(f64::from).collect()),
        numbers: (0..180).collect(),
        stored_count: 180,
        ..Acquisition::default()
    };
    let center = Center { column: 48.25, is_sure: true, tilt: None, row: None };
    let alignment = Alignment {
        center,
        axis: None,
        overhang: Default::default(),
        is_reversed: false,
        is_contradicted: false,
    };
    Findings {
        acquisition,
        files: Files::default(),
        references: References::default(),
        are_radians: false,
        defects: None,
        left_out: LeftOut::default(),
        blank_numbers: Vec::new(),
        has_changed: false,
        saturation: 65535.0,
        axis: Some(Axis {
            alignment,
            rows: 40,
            is_unexpected_turn: false,
            turning: None,
            has_moved: false,
        }),
        air: Some(Air {
            levels: vec![0.0; 180],
            transmissions: Some([1.0; 3]),
            noise: 0.001,
            sure: None,
        }),
        calibration: Default::default(),
    }
}

fn request(findings: &Findings, given: Value) -> Result<Request> {
    let options: ReconOptions = Keywords::from_iter(given.as_object().unwrap().clone()).read()?;
    Request::new(&findings.acquisition, &options.pipeline, &options.storage)
}

fn plan(findings: &Findings, given: Value) -> ReconPlan {
    Draft::new(&request(findings, given).unwrap(), findings).unwrap().0
}

fn kinds(plan: &ReconPlan) -> Vec<WarningKind> {
    plan.warnings.iter().map(|warning| warning.kind).collect()
}

fn tilted(degrees: f64) -> Findings {
    let mut findings = valid();
    let alignment = &mut findings.axis.as_mut().unwrap().alignment;
    alignment.axis =
        Some(Line { column: 48.25, slope: degrees.to_radians().tan(), error: 1e-4, gain: 9.0 });
    alignment.center.tilt = Some(degrees);
    findings
}

#[test]
fn what_is_given_wins_over_what_is_found() {
    let found = plan(&valid(), json!({})).report();
    assert_eq!((found.center, found.sure, found.shape), (48.25, Some(true), vec![40, 100, 100]));
    let given = plan(&valid(), json!({ "center": 50, "rows": "3..8", "bin": 2 })).report();
    assert_eq!(
        (given.center, given.sure, given.rows, given.shape),
        (50.0, None, [2, 8], vec![3, 50, 50])
    );
}

/// A tilted axis, in a beam that has faded to 70%.
fn faulty() -> Findings {
    let mut findings = tilted(3.0);
    let air = findings.air.as_mut().unwrap();
    air.transmissions = Some([1.0, 0.85, 0.7]);
    air.sure = Some(SureAir { levels: vec![0.2; 180], is_on_both_sides: true, is_off: true });
    findings
}

fn corrected(plan: &ReconPlan) -> Vec<CorrectionKind> {
    plan.auto_corrections.iter().map(|made| made.kind).collect()
}

#[test]
fn a_fault_is_corrected_unless_that_is_forbidden() {
    let found = plan(&faulty(), json!({}));
    assert_eq!(corrected(&found), [CorrectionKind::Dose, CorrectionKind::Tilt]);
    let asked = plan(&faulty(), json!({ "tilt": "auto", "normalize_dose": true, "auto": false }));
    assert!(found.corrections == asked.corrections && found.corrections.tilt == Some([48.25, 3.0]));
    let forbidden = plan(&faulty(), json!({ "tilt": 0, "no_normalize_dose": true }));
    assert!(forbidden.corrections.air.is_none() && forbidden.corrections.tilt.is_none());
    assert!([&found, &asked, &forbidden].iter().all(|plan| plan.warnings.is_empty()));
    let plain = plan(&faulty(), json!({ "no_auto": true }));
    assert!(plain.corrections == forbidden.corrections && corrected(&plain).is_empty());
    assert_eq!(kinds(&plain), [WarningKind::Dose, WarningKind::Tilt]);
}

#[test]
fn a_doubtful_estimate_only_warns() {
    let mut findings = faulty();
    findings.air.as_mut().unwrap().sure = None;
    findings.axis.as_mut().unwrap().alignment.axis.as_mut().unwrap().gain = 0.01;
    let plan = plan(&findings, json!({}));
    assert!(corrected(&plan).is_empty() && kinds(&plan) == [WarningKind::Dose, WarningKind::Tilt]);
}

#[test]
fn a_run_of_an_earlier_release_is_resumed_without_corrections() {
    let request = request(&faulty(), json!({})).unwrap();
    let begun = Stored::parse(r#"{"center": 47, "tilt": null, "half_acquisition": false}"#);
    let Draft(plan) = Draft::new(&request.resuming(Some(begun)), &faulty()).unwrap();
    assert!(
        plan.corrections.air.is_none() && plan.corrections.tilt.is_none() && !plan.depends_on_auto
    );
}

#[test]
fn a_plans_own_options_and_its_json_give_the_same_plan() {
    let findings = tilted(3.0);
    let first = plan(
        &findings,
        json!({ "tilt": "auto", "ring_size": 9, "pixel_size": 0.1, "method": "sirt" }),
    );
    let options = json!(first.options());
    assert!(!options.to_string().contains(":\"auto\""));
    assert_eq!(plan(&findings, options), ReconPlan { is_sure: None, ..first.clone() });
    assert_eq!(serde_json::from_str::<ReconPlan>(&json!(first).to_string()).unwrap(), first);
}

#[test]
fn a_resumed_run_keeps_the_estimates_that_began_it() {
    let asked = json!({ "tilt": "auto", "method": "tv", "dtype": "u8" });
    let begun = r#"{"center": 47, "tilt": 2.5, "method": "tv", "weight": 0.5, "extend": false, "dtype": "u8", "window": [0, 2]}"#;
    let findings = tilted(3.0);
    let draft = Draft::new(
        &request(&findings, asked).unwrap().resuming(Some(Stored::parse(begun))),
        &findings,
    )
    .unwrap();
    assert!(!draft.lacks_window() && draft.0.slices.is_resolved());
    let report = draft.0.report();
    assert_eq!((report.center, report.tilt, report.weight), (47.0, Some(2.5), Some(0.5)));
    // That release knew no negative values, so its record lacks the key.
    assert_eq!((report.allow_negative, report.window), (Some(false), Some([0.0, 2.0])));
}

#[test]
fn line_integrals_with_a_centre_and_angles_are_not_examined() {
    let mut findings = valid();
    (findings.acquisition.flat, findings.acquisition.dark) = (None, None);
    let inquiry =
        |given| request(&findings, given).unwrap().inquiry(&findings.acquisition).unwrap();
    assert!(
        inquiry(json!({ "center": 50 })).axis.is_none()
            && inquiry(json!({ "center": 50 })).air.is_none()
    );
    assert!(
        inquiry(json!({})).axis.is_some()
            && inquiry(json!({ "center": 50, "tilt": "auto" })).axis.is_some()
    );
}

#[test]
fn what_cannot_suit_the_scan_is_refused() {
    let findings = valid();
    for (given, cause) in [
        (json!({ "center": 100 }), "off the detector"),
        (json!({ "rows": 40 }), "outside the scan's rows"),
        (json!({ "paganin": 30 }), "the scan does not say"),
        (json!({ "half_acquisition": true }), "needs a full turn"),
    ] {
        let refusal = request(&findings, given).and_then(|asked| Draft::new(&asked, &findings));
        assert!(refusal.unwrap_err().to_string().contains(cause), "{cause}");
    }
}
