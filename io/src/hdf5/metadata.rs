//! What a facility's file says of its scan, beside the frames and their angles.

use serde_json::Value;

use super::Container;
use crate::error::Problem;
use crate::{Cone, Field, Scan};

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

/// The times of so many projections. areaDetector stamps every frame that it writes, and notes its dataset.
#[cfg(not(target_family = "wasm"))]
pub(super) fn times_of_dxchange(file: &Container, count: usize) -> Option<Vec<f64>> {
    const STAMPS: &str = "/defaults/NDArrayTimeStamp";
    let [len] = file.shape(STAMPS).ok()??[..] else { return None };
    let datasets = file.texts("/defaults/HDF5FrameLocation");
    let is_projection = |&place: &usize| {
        len == count || datasets.get(place).is_some_and(|name| name.trim() == "/exchange/data")
    };
    let places = Vec::from_iter((0..len.min(1 << 22)).filter(is_projection));
    super::setup::seconds(file, STAMPS, &places).filter(|times| times.len() == count)
}

/// Takes the geometry that `phantom` and `project` store with the dataset `data`. They name it as their
/// options do, so its pixel size is the detector's. A reconstruction's parameters have no `views`.
pub(super) fn add_own_geometry(file: &Container, scan: &mut Scan, data: &str) {
    let stored = file.text_attribute(data, "parameters").and_then(|text| text.parse().ok());
    let Some(stored) = stored.filter(|stored: &Value| stored.get("views").is_some()) else {
        return;
    };
    let number = |key: &str| stored[key].as_f64();
    let distances = number("source_to_axis").zip(number("source_to_detector"));
    scan.cone = distances
        .map(|(source_to_axis, source_to_detector)| Cone::new(source_to_axis, source_to_detector));
    scan.lamino_angle = number("lamino_angle");
    scan.center_row = number("center_row");
    let magnification = distances.map_or(1.0, |(near, far)| far / near);
    scan.pixel_size = number("pixel_size").map(|size| size / magnification).or(scan.pixel_size);
}
