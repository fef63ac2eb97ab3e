//! Where the rays go, and which rows of the detector a slice needs.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Geometry, Region};
use crate::{Error, Result};

/// Places on the detector are floats, which keep a hundredth of a pixel up to here.
const MAX_ROWS: usize = 65_536;
/// Only the corners of a slice come so near the source, far outside the field of view.
pub const MAX_MAGNIFICATION: f32 = 7.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Beam {
    Parallel,
    Cone,
    Laminography,
}

/// How the rays run. A mirror image of the detector negates both numbers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rays {
    /// One over the voxels from the source to the axis.
    pub divergence: f64,
    /// α
    pub radians: f64,
}

impl Rays {
    pub fn inclined(degrees: f64) -> Self {
        Self { divergence: 0.0, radians: degrees.to_radians() }
    }

    pub fn check(&self) -> Result<()> {
        let degrees = self.radians.to_degrees();
        if degrees.is_nan() || degrees.abs() > 89.9999 {
            return Err(Error::option(
                "lamino-angle",
                format!("{degrees:.4} is not between -90 and 90"),
            ));
        }
        Ok(())
    }

    /// The magnification of a voxel that is `s` behind the axis.
    pub fn magnification(&self, s: f64) -> f64 {
        1.0 / (1.0 + s * self.divergence).max(1.0 / f64::from(MAX_MAGNIFICATION))
    }

    /// From the ray through the axis to that so many columns beside it.
    pub fn fan_angle(&self, columns: f64) -> f64 {
        (columns * self.divergence).atan()
    }
}

impl Geometry {
    /// Makes it a cone beam on a flat detector of so many rows, from a source so many voxels from the
    /// axis. One row is a fan beam.
    pub fn cone(self, rows: usize, source_to_axis: f64) -> Self {
        // A distance that is not positive is refused as one inside the volume.
        let divergence = if source_to_axis > 0.0 { source_to_axis.recip() } else { f64::INFINITY };
        let rays = Rays { divergence, radians: 0.0 };
        Self { rays, beam: Beam::Cone, ..self.laminography(rows, 0.0) }
    }

    /// Makes it laminography, on a detector of so many rows: a parallel beam that runs at so many degrees
    /// toward slice 0.
    pub fn laminography(self, rows: usize, degrees: f64) -> Self {
        let center_row = (rows as f64 - 1.0) / 2.0;
        Self { beam: Beam::Laminography, rows, center_row, rays: Rays::inclined(degrees), ..self }
    }

    /// The row that meets the axis at its own slice's height along a level ray: that of the source.
    /// By default it is the middle one.
    pub fn with_center_row(mut self, row: f64) -> Self {
        self.center_row = row;
        self
    }

    /// A cone beam's detector is shifted sideways, so that a full turn sees a sample of up to twice
    /// its width. The slice then reaches as far as the detector's farther edge.
    pub fn with_half_acquisition(mut self, is_half: bool) -> Self {
        self.is_half_acquisition = is_half;
        self
    }

    /// `(angles, rows, columns)`
    pub fn scan_shape(&self) -> (usize, usize, usize) {
        (self.radians().len(), self.rows, self.columns())
    }

    /// The cosine and the sine of each angle.
    pub(crate) fn directions(&self) -> Vec<[f32; 2]> {
        self.radians().iter().map(|angle| [angle.cos() as f32, angle.sin() as f32]).collect()
    }

    /// For frames that are stored as mirror images, and whose angles have been turned by a half.
    #[cfg(feature = "io")]
    pub(crate) fn mirrored(mut self) -> Self {
        self.rays = Rays { divergence: -self.rays.divergence, radians: -self.rays.radians };
        self
    }

    /// As [`validate`](Self::validate), for the back-projection of a circular scan.
    pub(crate) fn validate_crossing(&self) -> Result<()> {
        if self.beam == Beam::Parallel || !self.is_circular() {
            let problem = match self.beam {
                Beam::Parallel => "its beam is parallel to the slices, so it needs a `Plan`",
                _ => "it is no plain circle, so it needs a `Pipeline`",
            };
            return Err(Error::Input(format!("the geometry does not suit this plan: {problem}")));
        }
        self.validate()
    }

    pub(super) fn validate_beam(&self) -> Result<()> {
        self.rays.check()?;
        let Self { rows, center_row, .. } = *self;
        if rows == 0 {
            return Err(Error::Input("a detector of no rows is empty".into()));
        }
        if rows > MAX_ROWS {
            return Err(Error::Limit(format!(
                "{rows} rows are past the limit of {MAX_ROWS} for a cone beam or laminography"
            )));
        }
        if !(-(MAX_ROWS as f64)..=MAX_ROWS as f64).contains(&center_row) {
            return Err(Error::option(
                "center-row",
                format!("{center_row} is not from -{MAX_ROWS} to {MAX_ROWS}"),
            ));
        }
        if self.is_half_acquisition && (self.beam == Beam::Laminography || self.rays.radians != 0.0)
        {
            return Err(Error::option(
                "half-acquisition",
                "in laminography, opposite views do not share their rays",
            ));
        }
        Ok(())
    }

    /// For this part of each slice, which the source must stay outside of.
    pub(crate) fn footprint(&self, region: Region) -> Result<Footprint> {
        let middle = (self.side() as f64 - 1.0) / 2.0;
        let farthest = |first: usize, len: usize| {
            (first as f64 - middle).abs().max(((first + len - 1) as f64 - middle).abs())
        };
        let radius = farthest(region.x, region.width).hypot(farthest(region.y, region.height));
        let distance = self.rays.divergence.abs().recip();
        if distance <= radius {
            let problem = format!(
                "the source is inside the volume: {distance:.1} voxels from the axis, and a slice's corner {radius:.1}; check the units of the distances (mm) and of `pixel-size` (µm)"
            );
            return Err(Error::option("source-to-axis", problem));
        }
        Ok(Footprint { rays: self.rays, center_row: self.center_row, height: self.rows, radius })
    }
}

/// Tells which rows of the detector some slices project to.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    rays: Rays,
    center_row: f64,
    height: usize,
    /// The distance from the axis to the farthest voxel.
    radius: f64,
}

impl Footprint {
    /// The least and the greatest row, on a detector with no end.
    fn span(&self, slices: Range<usize>) -> [f64; 2] {
        let (sine, cosine) = self.rays.radians.sin_cos();
        let mut span = [f64::MAX, f64::MIN];
        for z in [slices.start, slices.end - 1] {
            for s in [-self.radius, self.radius] {
                let height = (z as f64 - self.center_row) * cosine + s * sine;
                let row = self.center_row + self.rays.magnification(s) * height;
                span = [span[0].min(row), span[1].max(row)];
            }
        }
        span
    }

    /// The rows that at least one slice needs, in whole pairs, since two rows share a transform.
    pub fn rows(&self, slices: Range<usize>) -> Range<usize> {
        let [least, greatest] = self.span(slices);
        let first = ((least - 0.5) as usize).min(self.height - 1);
        let end = ((greatest + 2.5) as usize).max(first + 1);
        first / 2 * 2..end.next_multiple_of(2).min(self.height)
    }

    /// The most that any run of so many slices needs.
    #[cfg(feature = "io")]
    pub fn most_rows(&self, slices: usize) -> usize {
        let slices = slices.min(self.height);
        let spans = [0, self.height - slices].map(|first| self.span(first..first + slices));
        let longest =
            spans.iter().fold(0.0, |most, [least, greatest]| f64::max(most, greatest - least));
        (longest as usize + 7).min(self.height)
    }
}

#[cfg(all(test, feature = "io"))]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::options::tests::seeded())]

        #[test]
        fn the_rows_of_some_slices_hold_each_voxels_own(
            is_cone: bool,
            distance in 29.0..200.0f64,
            degrees in -80.0..80.0f64,
            center_row in -20.0..120.0f64,
            (first, count) in (0..90usize, 1..10usize),
            s in -27.5..27.5f64,
        ) {
            let plane = Geometry::half_turn(40, 1);
            let (geometry, m, tilt) = match is_cone {
                true => (plane.cone(99, distance), (distance / (distance + s)).min(7.0), 0.0),
                false => (plane.laminography(99, degrees), 1.0, degrees.to_radians()),
            };
            let region = Region { x: 0, y: 0, width: 40, height: 40 };
            let footprint = geometry.with_center_row(center_row).footprint(region).unwrap();
            let rows = footprint.rows(first..first + count);
            prop_assert!(rows.len() <= footprint.most_rows(count) && rows.start % 2 == 0);
            for z in first..first + count {
                let row = center_row + m * ((z as f64 - center_row) * f64::cos(tilt) + s * f64::sin(tilt));
                let needed = [row, row + 1.0].map(|row| (row as usize).min(98));
                prop_assert!(needed.iter().all(|row| rows.contains(row)));
            }
        }
    }
}
