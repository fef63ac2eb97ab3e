//! The `.pca` of GE's and Waygate's phoenix scanners. It does not say which way the stage turns, and so leaves
//! that to the frames.

use super::settings::Settings;
use super::{Cone, Description, HELIX};
use crate::error::Problem;

const KIND: &str = "file of a phoenix scan";

pub fn describe(settings: &Settings) -> Result<Description, Problem> {
    let [geometry, scan, image] = ["Geometry", "CT", "Image"].map(|it| settings.section(it, KIND));
    let (geometry, scan, image) = (geometry?, scan?, image?);
    let several = "give a quoted pattern of one part's frames, with the distances";
    for (heading, key, advice) in [
        ("Helixscan", "Active", HELIX),
        ("Multiscan", "Active", several),
        ("Trajectory", "Active", "give a quoted pattern of its frames, with `cone-vectors`"),
        (
            "Geometry",
            "Tilt",
            "give a quoted pattern of its frames, with `lamino-angle` and the distances",
        ),
    ] {
        let value = settings.section(heading, KIND).map_or(Ok(None), |it| it.unless_zero(key))?;
        if let Some(value) = value {
            return Err(
                format!("its [{heading}] has {key}={value}, which is not read; {advice}").into()
            );
        }
    }
    let (count, voxel) = (scan.count("NumberImages")?, geometry.positive("VoxelSizeX")?);
    let height = geometry.unless_zero("VoxelSizeY")?.map_or(voxel, f64::abs);
    Ok(Description {
        maker: "phoenix",
        first_number: 1,
        count,
        white: image.positive("FreeRay")?,
        size: image.size(["DimY", "DimX"]),
        step_degrees: scan.number("RotationSector")? / count as f64,
        voxel: [voxel, height].map(|millimetres| 1e3 * millimetres),
        cone: Cone::new(geometry.positive("FOD")?, geometry.positive("FDD")?),
        ..Description::default()
    })
}
