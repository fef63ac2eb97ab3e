//! What NXtomo says of its detector, as the ESRF's `nxtomo` writes it and its `tomoscan` reads it.

use super::metadata::scalar;
use super::survey::parent;
use super::{Container, setup};
use crate::Scan;

/// A stage's encoder may flicker by fewer pixels.
const LEAST_MOVE: f64 = 0.1;

/// Takes the flips, the field of view and the set-up of the detector whose frames `key` marks. `places` are those
/// of the projections among the frames.
pub(super) fn add_metadata(file: &Container, scan: &mut Scan, key: &str, places: &[usize]) {
    let group = parent(key);
    let (entry, detector) = match key.rsplit_once("/instrument/") {
        Some((entry, _)) => (entry, group.to_owned()),
        None => {
            let usual = format!("{}/instrument/detector", parent(group));
            (parent(group), if file.children(&usual).is_empty() { group.into() } else { usual })
        }
    };
    let member = |leaf: &str| format!("{detector}/{leaf}");

    let rotation = |axis: &str| scalar(file, &member(&format!("transformations/{axis}")));
    // Up to version 1.2 the flips are Booleans. From 1.3 they are half turns about the ESRF's axes, and
    // from 2.0 about NeXus's own. A library that writes those names them, whatever version it is asked for.
    let has_esrf_axes = match file.group_text(entry, "NeXus_Coordinate_System") {
        Some(system) => system.trim().eq_ignore_ascii_case("esrf"),
        None => file
            .group_number(entry, "version")
            .map_or(rotation("rz").is_some(), |version| version < 2.0),
    };
    let [left_right, up_down] = if has_esrf_axes { ["rz", "ry"] } else { ["ry", "rx"] };
    let is_flipped = |flag: &str, axis: &str| {
        let half_turns = [180.0, std::f64::consts::PI];
        let is_turned = rotation(axis)
            .is_some_and(|angle| half_turns.iter().any(|half| (angle.abs() - half).abs() < 1e-4));
        is_turned || file.is_set(&member(flag))
    };
    scan.is_flipped_left_right = is_flipped("x_flipped", left_right);
    scan.is_flipped_up_down = is_flipped("y_flipped", up_down);

    // Version 2.1 replaces the field of view by a Boolean, but may still write both.
    let half = member("half_acquisition");
    let is_half = match file.shape(&half) {
        Ok(Some(_)) => file.is_set(&half),
        _ => file
            .text(&member("field_of_view"))
            .is_some_and(|view| view.trim().eq_ignore_ascii_case("half")),
    };
    scan.half_acquisition = is_half.then_some(true);
    for (is_said, words) in [
        (scan.is_flipped_left_right, ", flipped left to right"),
        (scan.is_flipped_up_down, ", flipped upside down"),
        (is_half, ", a half acquisition"),
    ] {
        scan.origin += if is_said { words } else { "" };
    }
    setup::add_nxtomo(file, scan, entry, &detector);
    let axes = if has_esrf_axes { ["z", "y"] } else { ["y", "x"] };
    scan.shifts =
        shifts(file, scan, axes.map(|axis| format!("{entry}/sample/{axis}_translation")), places);
    scan.origin += if scan.shifts.is_some() { ", with the sample's translations" } else { "" };
}

/// What undoes the sample's moves about their mean, if it has moved. The datasets are those of the move upward and
/// of that to the left as the source sees it, where an upright frame has its first row and its first column.
fn shifts(
    file: &Container,
    scan: &Scan,
    datasets: [String; 2],
    places: &[usize],
) -> Option<Vec<[f64; 2]>> {
    let sizes = [scan.pixel_height.or(scan.pixel_size)?, scan.pixel_size?];
    let flips = [scan.is_flipped_up_down, scan.is_flipped_left_right];
    let [down, across] = [0, 1].map(|axis| {
        let all = setup::lengths(file, &datasets[axis]).unwrap_or_default();
        let own = places.iter().map(|&place| all.get(place).copied().filter(|it| it.is_finite()));
        let own = Option::from_iter(own).unwrap_or(vec![0.0; places.len()]);
        let mean = own.iter().sum::<f64>() / own.len() as f64;
        let pixel = if flips[axis] { -sizes[axis] } else { sizes[axis] };
        own.into_iter().map(move |micrometres| (micrometres - mean) / pixel)
    });
    let shifts = Vec::from_iter(down.zip(across).map(<[f64; 2]>::from));
    shifts.as_flattened().iter().any(|pixels| pixels.abs() > LEAST_MOVE).then_some(shifts)
}
