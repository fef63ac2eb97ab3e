//! How a scan was taken: its detector, its axis, its views, and the directions that those cover.

mod beam;
pub(super) mod directions;
#[cfg(feature = "io")]
mod grid;
mod options;
#[cfg(feature = "io")]
pub(super) mod orbit;
#[cfg(feature = "io")]
pub(super) mod slabs;
pub(super) mod trajectory;
mod turn;

use serde::{Deserialize, Serialize};

pub(super) use beam::{Beam, Footprint, MAX_MAGNIFICATION, Rays};
#[cfg(feature = "io")]
pub use grid::{GridOptions, of_vectors};
pub use options::BeamOptions;
use trajectory::{Grid, Pose};
pub(super) use turn::Turn;

use crate::{Error, Result};

/// The widest detector accepted, in columns.
const MAX_COLUMNS: usize = 65_536;
/// The most projections accepted in one scan.
const MAX_ANGLES: usize = 1_000_000;

/// A rectangle of a slice, in pixels from its top left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub height: usize,
}

/// A scan's detector, rotation axis, angles and beam.
///
/// Column `i` is centred at `i`. In a parallel beam, which is the default, a point (x right, y up) of
/// a slice projects to `center + x·cos θ + y·sin θ`, and the detector may have any number of rows.
///
/// In a [cone beam](Self::cone) and in [laminography](Self::laminography) the rays cross the slices.
/// Lengths are then in voxels, and a voxel is a pixel of the detector over the magnification at the axis.
/// The volume has a slice for each row, which meets the axis where that row does, unless it has a
/// [grid](Self::with_grid) of its own. The views may also lie on a [helix](Self::with_pitch), or
/// [anywhere](Self::cone_vectors).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Geometry {
    columns: usize,
    center: f64,
    radians: Vec<f64>,
    pub(crate) beam: Beam,
    /// The rest holds only where the beam is not parallel.
    pub(crate) rows: usize,
    pub(crate) center_row: f64,
    pub(crate) rays: Rays,
    pub(crate) is_half_acquisition: bool,
    pub(crate) pitch: f64,
    /// How far the axis stands beside the ray that is square to the detector, toward higher columns.
    pub(crate) aside: f64,
    /// If it has them, they alone say where the views are.
    pub(crate) poses: Option<Vec<Pose>>,
    pub(crate) grid: Option<Grid>,
    /// The rows and the columns by which each frame would have to be moved.
    pub(crate) shifts: Option<Vec<[f64; 2]>>,
}

/// The side of the slice of a half acquisition, which reaches as far as the detector's farther edge.
pub(super) fn extended_side(columns: usize, center: f64) -> usize {
    2 * (center + 0.5).max(columns as f64 - 0.5 - center).ceil() as usize
}

impl Geometry {
    /// One projection at each angle, in any order and over any range, with the axis at the middle
    /// of the detector.
    pub fn from_radians(columns: usize, angles: impl IntoIterator<Item = f64>) -> Self {
        Self {
            columns,
            center: (columns as f64 - 1.0) / 2.0,
            radians: angles.into_iter().collect(),
            beam: Beam::Parallel,
            rows: 1,
            center_row: 0.0,
            rays: Rays::inclined(0.0),
            is_half_acquisition: false,
            pitch: 0.0,
            aside: 0.0,
            poses: None,
            grid: None,
            shifts: None,
        }
    }

    /// As [`from_radians`](Self::from_radians), in degrees.
    pub fn from_degrees(columns: usize, angles: impl IntoIterator<Item = f64>) -> Self {
        Self::from_radians(columns, angles.into_iter().map(f64::to_radians))
    }

    /// `count` even steps from 0° up to, but without, 180°.
    pub fn half_turn(columns: usize, count: usize) -> Self {
        Self::from_degrees(columns, (0..count).map(|step| 180.0 * step as f64 / count as f64))
    }

    /// A half turn of π/2 steps for each column, which samples a slice as finely along the angle
    /// as along the detector.
    pub fn fully_sampled(columns: usize) -> Result<Self> {
        let count = (columns as f64 * std::f64::consts::FRAC_PI_2).round() as usize;
        Self::check_size(columns, count).map(|()| Self::half_turn(columns, count))
    }

    /// Refuses an empty scan, or one past the limits of 65,536 columns and a million angles. Plans
    /// check this too, but only once the angles are in memory.
    pub fn check_size(columns: usize, angles: usize) -> Result<()> {
        let scan = format!("a scan of {angles} projections of {columns} columns");
        if angles == 0 || columns == 0 {
            return Err(Error::Input(format!("{scan} is empty")));
        }
        if angles > MAX_ANGLES || columns > MAX_COLUMNS {
            let limit = format!("{MAX_ANGLES} projections of {MAX_COLUMNS} columns");
            return Err(Error::Limit(format!("{scan} is past the limit of {limit}")));
        }
        Ok(())
    }

    /// Puts the rotation axis at this column, which may be fractional.
    pub fn with_center(mut self, center: f64) -> Self {
        self.center = center;
        self
    }

    /// The same with other angles.
    #[cfg(feature = "io")]
    pub(super) fn with_degrees(self, angles: impl IntoIterator<Item = f64>) -> Self {
        Self { radians: angles.into_iter().map(f64::to_radians).collect(), ..self }
    }

    /// The width of the detector, and the side of a slice.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The column of the rotation axis.
    pub fn center(&self) -> f64 {
        self.center
    }

    /// The angle of each projection.
    pub fn radians(&self) -> &[f64] {
        &self.radians
    }

    /// With so many rows and columns as one pixel.
    pub(super) fn binned(&self, [down, across]: [usize; 2]) -> Self {
        let columns = self.columns / across;
        let center = (self.center + 0.5) / across as f64 - 0.5;
        let center = if across == 1 { self.center } else { center.min(columns as f64 - 0.5) };
        let in_plane = Self { columns, center, ..self.clone() };
        if self.beam == Beam::Parallel {
            return in_plane;
        }
        let binned = |pose: &Pose| {
            let dropped = [self.rows % down, self.columns % across].map(|len| len as f64 / -2.0);
            pose.resampled(dropped, [down as f64, across as f64])
                .mapped(1.0 / across as f64, [0.0; 3])
        };
        Self {
            pitch: self.pitch / across as f64,
            aside: self.aside / across as f64,
            poses: self.poses.as_ref().map(|poses| poses.iter().map(binned).collect()),
            grid: self.grid.map(|grid| Grid { voxel: grid.voxel / across as f64, ..grid }),
            shifts: self.shifts.as_ref().map(|all| {
                all.iter().map(|[dy, dx]| [dy / down as f64, dx / across as f64]).collect()
            }),
            rows: self.rows / down,
            center_row: (self.center_row + 0.5) / down as f64 - 0.5,
            rays: Rays { divergence: self.rays.divergence * across as f64, ..self.rays },
            ..in_plane
        }
    }

    /// The width of a whole slice.
    pub(crate) fn side(&self) -> usize {
        self.grid.map_or(self.seen_side(), |grid| grid.shape[2])
    }

    /// The columns that the detector spans about the axis.
    fn seen_side(&self) -> usize {
        if self.is_half_acquisition {
            extended_side(self.columns, self.center)
        } else {
            self.columns
        }
    }

    /// As [`validate`](Self::validate), for a method that takes each slice by itself.
    pub(super) fn validate_parallel(&self) -> Result<()> {
        if self.beam != Beam::Parallel {
            let problem =
                "its rays cross the slices, so it needs a `BackProjection` or a `Pipeline`";
            return Err(Error::Input(format!("the geometry does not suit this plan: {problem}")));
        }
        if self.is_half_acquisition {
            let problem = "in a parallel beam, the step `HalfAcquisition` comes first, and gives the geometry";
            return Err(Error::option("half-acquisition", problem));
        }
        self.validate()
    }

    pub(super) fn validate(&self) -> Result<()> {
        let columns = self.columns;
        let angles = self.radians.len();
        let center = self.center;
        Self::check_size(columns, angles)?;
        if self.poses.is_some() {
            return self.validate_beam().and_then(|()| self.validate_trajectory());
        }
        if let Some(at) = self.radians.iter().position(|angle| !angle.is_finite()) {
            return Err(Error::option("angles", format!("angle {at} is {}", self.radians[at])));
        }
        let last = columns as f64 - 0.5;
        if !(-0.5..=last).contains(&center) {
            let problem = format!("{center} is off the detector, which spans -0.5 to {last}");
            return Err(Error::option("center", problem));
        }
        match (self.beam, self.is_circular()) {
            (Beam::Parallel, true) => Ok(()),
            (Beam::Parallel, false) => {
                Err(Error::Input("a helix or a grid needs a cone beam or laminography".into()))
            }
            (_, true) => self.validate_beam(),
            (_, false) => self.validate_beam().and_then(|()| self.validate_trajectory()),
        }
    }
}
