//! How a user says that the beam is not parallel to the slices.

use serde::{Deserialize, Serialize};

use super::{Geometry, Rays};
use crate::options::{OrAuto, text};
use crate::{Error, Result};

/// A cone beam or laminography. By default the beam is parallel, and square to the axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
pub struct BeamOptions {
    /// Millimetres from the source of a cone beam to the rotation axis
    #[cfg_attr(feature = "clap", arg(long, value_name = "MM", allow_negative_numbers = true, help_heading = HEADING))]
    pub source_to_axis: Option<f64>,
    /// Millimetres from that source to the detector; the pixel size is then the detector's own
    #[cfg_attr(feature = "clap", arg(long, value_name = "MM", allow_negative_numbers = true, help_heading = HEADING))]
    pub source_to_detector: Option<f64>,
    /// Laminography: the degrees between the beam and the slices, positive if it runs toward slice 0
    #[cfg_attr(feature = "clap", arg(long, value_name = "DEG", allow_negative_numbers = true, help_heading = HEADING))]
    pub lamino_angle: Option<f64>,
    /// The row of the source's plane, or in laminography of the sample's; by default that of a cone
    /// beam is found if its frames tell it, and any other is the middle row
    #[cfg_attr(feature = "clap", arg(long, value_name = "auto|R", default_value = "auto", allow_negative_numbers = true, value_parser = text::number_or_auto, help_heading = HEADING))]
    #[serde(deserialize_with = "text::number_or_auto_field")]
    pub center_row: OrAuto<f64>,
}

#[cfg(feature = "clap")]
pub(super) const HEADING: &str = "Cone beam and laminography";

impl BeamOptions {
    pub(crate) fn is_cone(&self) -> bool {
        self.source_to_axis.is_some() || self.source_to_detector.is_some()
    }

    #[cfg(feature = "io")]
    pub(crate) fn is_parallel(&self) -> bool {
        !self.is_cone() && self.lamino_angle.is_none()
    }

    /// How much larger the detector's pixel is than a voxel.
    #[cfg(feature = "io")]
    pub(crate) fn magnification(&self) -> f64 {
        self.source_to_detector.zip(self.source_to_axis).map_or(1.0, |(far, near)| far / near)
    }

    /// Refuses what would suit no scan.
    pub(crate) fn check(&self) -> Result<()> {
        let distances = [
            ("source-to-axis", self.source_to_axis),
            ("source-to-detector", self.source_to_detector),
        ];
        for (name, distance) in distances {
            if let Some(distance) = distance.filter(|distance| !(1e-6..=1e12).contains(distance)) {
                return Err(Error::option(name, format!("{distance} mm is not from 1e-6 to 1e12")));
            }
        }
        if let (Some(near), Some(far)) = (self.source_to_axis, self.source_to_detector)
            && far < near
        {
            let problem = format!(
                "the detector, at {far} mm, is nearer than the axis, whose `source-to-axis` is {near} mm"
            );
            return Err(Error::option("source-to-detector", problem));
        }
        self.lamino_angle.map_or(Ok(()), |degrees| Rays::inclined(degrees).check())
    }

    /// Gives a parallel geometry this beam. `pixel_size` is the detector's, in µm.
    pub(crate) fn geometry(
        &self,
        plane: Geometry,
        rows: usize,
        pixel_size: Option<f64>,
    ) -> Result<Geometry> {
        self.check()?;
        let needed = |name, value: Option<f64>| {
            value.ok_or_else(|| Error::option(name, "a cone beam needs it too"))
        };
        let geometry = match self.lamino_angle {
            degrees if self.is_cone() => {
                needed("source-to-axis", self.source_to_axis)?;
                let far = needed("source-to-detector", self.source_to_detector)?;
                plane
                    .cone(rows, 1e3 * far / needed("pixel-size", pixel_size)?)
                    .with_lamino_angle(degrees.unwrap_or(0.0))
            }
            Some(degrees) => plane.laminography(rows, degrees),
            None if self.center_row.is_some() => {
                return Err(Error::option(
                    "center-row",
                    "it is only for a cone beam or laminography",
                ));
            }
            None => return Ok(plane),
        };
        let geometry = self.center_row.into_iter().fold(geometry, Geometry::with_center_row);
        geometry.validate().map(|()| geometry)
    }
}
