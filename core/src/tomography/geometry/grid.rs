//! How a user asks for a helix, or for a grid of voxels of their own.

use std::f64::consts::{PI, TAU};

use serde::{Deserialize, Serialize};

#[cfg(feature = "clap")]
use super::options::HEADING;
use super::trajectory::{Pose, extent, norm};
use super::{Beam, Geometry};
use crate::options::text;
use crate::tomography::statistics::median;
use crate::{Error, Result};

/// A helix, and the voxels of any scan whose rays cross the slices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
pub struct GridOptions {
    /// A helix: the millimetres by which the source and the detector move toward higher slices in +360°
    #[cfg_attr(feature = "clap", arg(long, value_name = "MM", allow_negative_numbers = true, help_heading = HEADING))]
    pub pitch: Option<f64>,
    /// The volume's slices, height and width; by default it holds what the detector sees
    #[cfg_attr(feature = "clap", arg(long, value_name = "Z,Y,X", value_parser = text::volume, help_heading = HEADING))]
    #[serde(deserialize_with = "text::volume_field")]
    pub volume: Option<[usize; 3]>,
    /// The side of a voxel in micrometres; by default that of a pixel at the axis
    #[cfg_attr(feature = "clap", arg(long, value_name = "UM", allow_negative_numbers = true, help_heading = HEADING))]
    pub voxel_size: Option<f64>,
}

impl GridOptions {
    /// The name of the first that is given.
    pub(crate) fn given(&self) -> Option<&'static str> {
        let pitch = self.pitch.map(|_| "pitch");
        pitch.or(self.volume.map(|_| "volume")).or(self.voxel_size.map(|_| "voxel-size"))
    }

    /// Gives a geometry its helix and its grid. `pixel` is the unit of its lengths in µm, and a voxel is by
    /// default `bin` of those.
    pub(crate) fn apply(
        &self,
        geometry: Geometry,
        pixel: Option<f64>,
        bin: usize,
    ) -> Result<Geometry> {
        match (self.given(), &geometry.poses) {
            (None, None) => return Ok(geometry),
            (Some(name), None) if geometry.beam == Beam::Parallel => {
                let problem = "it is for rays that cross the slices; for a parallel beam, give `lamino-angle` 0";
                return Err(Error::option(name, problem));
            }
            (Some("pitch"), Some(_)) => {
                return Err(Error::option(
                    "pitch",
                    "the vectors say where each view is; leave it out",
                ));
            }
            _ => {}
        }
        let in_pixels = |name: &'static str, micrometres: f64, range: std::ops::Range<f64>| {
            let pixel = pixel.ok_or_else(|| Error::option(name, "it needs a `pixel-size`"))?;
            let problem =
                format!("it is {} pixels at the axis, not within {range:?}", micrometres / pixel);
            Some(micrometres / pixel)
                .filter(|it| range.contains(it))
                .ok_or(Error::option(name, problem))
        };
        let voxel = self
            .voxel_size
            .map_or(Ok(bin as f64), |size| in_pixels("voxel-size", size, 1e-3..1e3))?;
        let pitch = self.pitch.map_or(Ok(0.0), |mm| in_pixels("pitch", 1e3 * mm, -1e6..1e6))?;
        let geometry = geometry.with_pitch(pitch);
        let side = geometry.seen_side() as f64;
        let seen = [geometry.seen_height(), side, side]
            .map(|length| ((length / voxel + 1e-6) as usize).max(1));
        let geometry = geometry.with_grid(self.volume.unwrap_or(seen), voxel);
        geometry.validate().map(|()| geometry)
    }
}

impl Geometry {
    /// The length along the axis that is seen whole. On a helix that takes half a turn and the fan.
    fn seen_height(&self) -> f64 {
        let (rows, half) = (self.rows as f64, self.columns() as f64 / 2.0);
        if self.pitch == 0.0 {
            return rows;
        }
        let fan = self.rays.fan_angle(half).abs();
        let [first, last] = extent(self.radians().iter().copied());
        let turns = (last - first - 2.0 * (PI + 2.0 * fan)) / TAU;
        self.pitch.abs() * turns + rows * (1.0 - fan.sin())
    }
}

/// The geometry of vectors in millimetres, whose unit of length is a pixel at the origin, and that unit in µm.
pub fn of_vectors(detector: [usize; 2], given: &cubelens_io::Poses) -> (Geometry, f64) {
    let poses = Vec::from_iter(given.vectors.iter().map(|&it| Pose::of(it, given.are_parallel)));
    let sizes = poses
        .iter()
        .filter(|pose| pose.fault().is_none())
        .map(|pose| norm(pose.across) / pose.magnification([0.0; 3]).abs());
    // With few digits, it is the size that a user would write.
    let pixel: f64 = format!("{:.5e}", 1e3 * median(sizes)).parse().expect("it is a number");
    let poses = poses.iter().map(|pose| pose.mapped(1e3 / pixel, [0.0; 3]));
    (Geometry::of_poses(detector, poses.collect()), pixel)
}
