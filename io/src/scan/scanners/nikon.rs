//! Nikon's `.xtekct`. Its stage turns against our angles, as the readers of CIL and TIGRE have it.

use super::settings::Settings;
use super::{Cone, Description};
use crate::error::Problem;

/// An axis that leans toward the source by more degrees would blur the slices.
const MAX_LEAN: f64 = 0.1;

pub fn describe(settings: &Settings) -> Result<Description, Problem> {
    let scan = settings.section("XTekCT", "Nikon scan")?;
    if let Some(units) = scan.get("Units").filter(|units| !units.eq_ignore_ascii_case("mm")) {
        return Err(format!("its Units are {units:?}, and only mm are read").into());
    }
    if let Some(lean) = scan.optional("ObjectTilt")?.filter(|lean| lean.abs() > MAX_LEAN) {
        return Err(
            format!("its ObjectTilt is {lean}°, and a cone beam needs an upright axis").into()
        );
    }
    let source_to_axis = scan.positive("SrcToObject")?;
    let source_to_detector = scan.positive("SrcToDetector")?;
    let pixel = [scan.positive("DetectorPixelSizeX")?, scan.positive("DetectorPixelSizeY")?];
    let rows_off_middle = scan.optional("DetectorOffsetY")?.unwrap_or(0.0).abs() / pixel[1];
    Ok(Description {
        maker: "Nikon",
        folder: scan.get("InputFolderName").unwrap_or_default().into(),
        name: scan.text("Name")?.into(),
        separator: scan.get("InputSeparator").unwrap_or("_").into(),
        first_number: 1,
        count: scan.count("Projections")?,
        may_lack_last: false,
        white: scan.positive("WhiteLevel")?,
        first_degrees: -scan.optional("InitialAngle")?.unwrap_or(0.0),
        step_degrees: -scan.number("AngularStep")?,
        voxel: pixel.map(|millimetres| 1e3 * millimetres * source_to_axis / source_to_detector),
        cone: Cone { source_to_axis, source_to_detector, rows_off_middle },
    })
}
