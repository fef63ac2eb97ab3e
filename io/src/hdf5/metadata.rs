//! What a facility's file says of its scan, beside the frames and their angles.

use super::Container;
use super::survey::sibling;
use crate::error::Problem;
use crate::{Field, Scan};

/// Where APS's tomoscan records its settings.
const ACQUISITION: &str = "/process/acquisition";

/// The first value of a dataset, if that is there and finite.
pub(super) fn scalar(file: &Container, name: &str) -> Option<f64> {
    file.shape(name).ok()??;
    file.numbers(name).ok()?.first().copied().filter(|value| value.is_finite())
}

/// Whether a field is missing, or is the one frame of zeros that tomoscan leaves where it takes none.
fn is_absent(field: &Option<Field>) -> Result<bool, Problem> {
    match field {
        Some(Field::Frames(stack)) if stack.shape()[0] == 1 => {
            let frame =
                stack.samples(0..1, 0..stack.shape()[1]).map_err(crate::Error::into_problem)?;
            Ok(frame.into_f32().iter().all(|&count| count == 0.0))
        }
        other => Ok(other.is_none()),
    }
}

/// Takes tomoscan's values for the flat, the dark and the angles that the scan lacks.
pub(super) fn add_tomoscan(
    file: &Container,
    scan: &mut Scan,
    takes_angles: bool,
) -> Result<(), Problem> {
    let setting = |name: &str| scalar(file, &format!("{ACQUISITION}/{name}"));
    // A flat of zero has never been set.
    if let Some(level) = setting("flat_fields/flat_field_value").filter(|&level| level > 0.0)
        && is_absent(&scan.flat)?
    {
        scan.flat = Some(Field::Constant(level as f32));
    }
    if let Some(level) = setting("dark_fields/dark_field_value").filter(|_| scan.flat.is_some())
        && is_absent(&scan.dark)?
    {
        scan.dark = Some(Field::Constant(level as f32));
    }
    let count = scan.projections.shape()[0];
    if let (Some(start), Some(step)) =
        (setting("rotation/rotation_start"), setting("rotation/rotation_step"))
        && takes_angles
        && scan.degrees.is_none()
        && step != 0.0
    {
        crate::samples::checked_count(&[count, 1024])?;
        scan.degrees = Some((0..count).map(|taken| start + step * taken as f64).collect());
        scan.origin += &format!(", angles {ACQUISITION}/rotation");
    }
    Ok(())
}

/// Takes the flips and the field of view that the ESRF's NXtomo has in the detector's group, which
/// holds `key`.
pub(super) fn add_nxtomo(file: &Container, scan: &mut Scan, key: &str) {
    let rotation = |axis: &str| scalar(file, &sibling(key, &format!("transformations/{axis}")));
    let entry = key.rsplit_once("/instrument/").map_or("", |(entry, _)| entry);
    // Up to version 1.2 the flips are Booleans. From 1.3 they are half turns, about axes that
    // version 2.0 renamed to NeXus's own.
    let has_old_axes = file
        .group_number(entry, "version")
        .map_or(rotation("rz").is_some(), |version| version < 2.0);
    let [left_right, up_down] = if has_old_axes { ["rz", "ry"] } else { ["ry", "rx"] };
    let is_flipped = |flag: &str, axis: &str| {
        let half_turns = [180.0, std::f64::consts::PI];
        let is_turned = rotation(axis)
            .is_some_and(|angle| half_turns.iter().any(|half| (angle.abs() - half).abs() < 1e-4));
        is_turned || file.is_set(&sibling(key, flag))
    };
    scan.is_flipped_left_right = is_flipped("x_flipped", left_right);
    scan.is_flipped_up_down = is_flipped("y_flipped", up_down);
    scan.is_half_acquisition = file
        .text(&sibling(key, "field_of_view"))
        .is_some_and(|view| view.trim().eq_ignore_ascii_case("half"));
    for (is_said, words) in [
        (scan.is_flipped_left_right, ", flipped left to right"),
        (scan.is_flipped_up_down, ", flipped upside down"),
        (scan.is_half_acquisition, ", a half acquisition"),
    ] {
        scan.origin += if is_said { words } else { "" };
    }
}
