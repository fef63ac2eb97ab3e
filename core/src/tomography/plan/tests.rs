//! The policy, on findings that are made up.

use serde_json::{Value, json};

use super::*;
use crate::tomography::calibrate::{Alignment, Center, Line};
use crate::tomography::examine::{Air, Axis, FieldSource, Files};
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
    let center = Center { column: 48.25, is_sure: true, tilt: None };
    let alignment = Alignment { center, axis: None, is_reversed: false, is_contradicted: false };
    Findings {
        acquisition,
        files: Files::default(),
        left_out: LeftOut::default(),
        blank_numbers: Vec::new(),
        saturation: 65535.0,
        axis: Some(Axis { alignment, rows: 40, is_unexpected_turn: false }),
        air: Some(Air { levels: vec![0.0; 180], transmissions: Some([1.0; 3]), noise: 0.001 }),
    }
}

fn request(findings: &Findings, given: Value) -> Result<Request> {
    let options: ReconOptions = Keywords::from_iter(given.as_object().unwrap().clone()).read()?;
    Request::new(&findings.acquisition, &options.pipeline, &options.storage)
}

fn plan(findings: &Findings, given: Value) -> ReconPlan {
    Draft::new(&request(findings, given).unwrap(), findings, None).unwrap().0
}

fn kinds(plan: &ReconPlan) -> Vec<WarningKind> {
    plan.warnings.iter().map(|warning| warning.kind).collect()
}

fn tilted(degrees: f64) -> Findings {
    let mut findings = valid();
    let alignment = &mut findings.axis.as_mut().unwrap().alignment;
    alignment.axis = Some(Line { column: 48.25, slope: degrees.to_radians().tan(), error: 1e-4 });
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

#[test]
fn a_fault_is_a_warning_until_it_is_corrected() {
    let mut findings = tilted(3.0);
    findings.air.as_mut().unwrap().transmissions = Some([1.0, 0.85, 0.7]);
    assert_eq!(kinds(&plan(&findings, json!({}))), [WarningKind::Dose, WarningKind::Tilt]);
    let corrected = plan(&findings, json!({ "tilt": "auto", "normalize_dose": true }));
    assert!(corrected.warnings.is_empty() && corrected.corrections.air.is_some());
    assert_eq!(corrected.corrections.tilt, Some([48.25, 3.0]));
}

#[test]
fn a_plans_own_options_and_its_json_give_the_same_plan() {
    let findings = tilted(3.0);
    let first = plan(
        &findings,
        json!({ "tilt": "auto", "ring_size": 9, "pixel_size": 0.1, "method": "sirt" }),
    );
    let options = json!(first.options());
    assert!(!options.to_string().contains("\"auto\""));
    assert_eq!(plan(&findings, options), ReconPlan { is_sure: None, ..first.clone() });
    assert_eq!(serde_json::from_str::<ReconPlan>(&json!(first).to_string()).unwrap(), first);
}

#[test]
fn a_resumed_run_keeps_the_estimates_that_began_it() {
    let asked = json!({ "tilt": "auto", "method": "tv", "dtype": "u8" });
    let begun = r#"{"center": 47, "tilt": 2.5, "method": "tv", "weight": 0.5, "extend": false, "dtype": "u8", "window": [0, 2]}"#;
    let findings = tilted(3.0);
    let draft =
        Draft::new(&request(&findings, asked).unwrap(), &findings, Some(&Stored::parse(begun)))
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
    let inquiry = |given| request(&findings, given).unwrap().inquiry().unwrap();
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
        let refusal =
            request(&findings, given).and_then(|asked| Draft::new(&asked, &findings, None));
        assert!(refusal.unwrap_err().to_string().contains(cause), "{cause}");
    }
}
