//! The `.log` of Bruker's SkyScan scanners. The camera's pixel there is nominal, and the image's is
//! the calibrated one.

use super::settings::Settings;
use super::{Cone, Description, HELIX};
use crate::error::Problem;
use crate::format::Format;
use crate::input::Input;

const HEADING: &str = "Acquisition";
const KIND: &str = "log of a Bruker scan";
const SOURCE_TO_DETECTOR: &str = "Camera to Source (mm)";

/// A reconstruction's log repeats that of its scan, whose name it has before `_rec`. This gives that name.
pub fn reconstructed_scan(input: &Input) -> Option<String> {
    let stem = input.path.file_stem()?.to_string_lossy().to_lowercase();
    stem.strip_suffix("_rec")
        .filter(|_| Format::of(&input.path) == Some(Format::Bruker))
        .map(String::from)
}

/// Whether it is an X-ray scanner's log at all. Optical scanners write such logs too.
pub fn has_cone(input: &Input) -> bool {
    Settings::read(input).is_ok_and(|settings| {
        settings.section(HEADING, KIND).is_ok_and(|scan| scan.get(SOURCE_TO_DETECTOR).is_some())
    })
}

pub fn describe(settings: &Settings) -> Result<Description, Problem> {
    let scan = settings.section(HEADING, KIND)?;
    if let Some(path) =
        scan.get("Scanning Trajectory").filter(|path| !path.eq_ignore_ascii_case("round"))
    {
        return Err(
            format!("its Scanning Trajectory is {path}, and only ROUND is read; {HELIX}").into()
        );
    }
    let white = match scan.get("Reference Intensity") {
        Some(_) => scan.positive("Reference Intensity")?,
        None => scan.optional("Depth (bits)")?.unwrap_or(16.0).clamp(8.0, 16.0).exp2() - 1.0,
    };
    let is_counterclockwise =
        scan.get("Rotation Direction").is_none_or(|sense| sense.eq_ignore_ascii_case("CC"));
    let line = scan.optional("Optical Axis (line)")?.zip(scan.optional("Number of Rows")?);
    Ok(Description {
        maker: "Bruker",
        name: scan.text("Filename Prefix")?.into(),
        count: scan.count("Number of Files")?,
        may_lack_last: true,
        white,
        size: scan.size(["Number of Rows", "Number of Columns"]),
        step_degrees: scan.number("Rotation Step (deg)")?
            * if is_counterclockwise { 1.0 } else { -1.0 },
        voxel: [scan.positive("Image Pixel Size (um)")?; 2],
        cone: Cone {
            rows_off_middle: line.map_or(0.0, |(line, rows)| (line - rows / 2.0).abs()),
            ..Cone::new(scan.positive("Object to Source (mm)")?, scan.positive(SOURCE_TO_DETECTOR)?)
        },
        ..Description::default()
    })
}
