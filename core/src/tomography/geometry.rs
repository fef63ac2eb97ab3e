//! How a scan was taken.

use crate::{Error, Result};

/// The widest detector accepted, in columns.
const MAX_COLUMNS: usize = 65_536;
/// The most projections accepted in one scan.
const MAX_ANGLES: usize = 1_000_000;

/// A parallel-beam scan's detector width, rotation axis and angles.
///
/// Column `i` is centred at `i`. A point (x right, y up) of the slice projects to
/// `center + x·cos θ + y·sin θ`.
#[derive(Clone, Debug, PartialEq)]
pub struct Geometry {
    columns: usize,
    center: f64,
    radians: Vec<f64>,
}

impl Geometry {
    /// One projection at each angle, in any order and over any range, with the axis at the middle
    /// of the detector.
    pub fn from_radians(columns: usize, angles: impl IntoIterator<Item = f64>) -> Self {
        Self {
            columns,
            center: (columns as f64 - 1.0) / 2.0,
            radians: angles.into_iter().collect(),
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

    /// The widest wedge of directions that no projection covers, in radians. Far more than the
    /// mean step, it leaves streaks in a slice.
    pub fn widest_gap(&self) -> f64 {
        super::directions::Directions::new(&self.radians).widest_gap()
    }

    /// With each `factor` columns as one.
    pub(super) fn binned(&self, factor: usize) -> Self {
        let columns = self.columns / factor;
        let center = (self.center + 0.5) / factor as f64 - 0.5;
        let center = if factor == 1 { self.center } else { center.min(columns as f64 - 0.5) };
        Self { columns, center, radians: self.radians.clone() }
    }

    pub(super) fn validate(&self) -> Result<()> {
        let columns = self.columns;
        let angles = self.radians.len();
        let center = self.center;
        Self::check_size(columns, angles)?;
        if let Some(at) = self.radians.iter().position(|angle| !angle.is_finite()) {
            return Err(Error::option("angles", format!("angle {at} is {}", self.radians[at])));
        }
        let last = columns as f64 - 0.5;
        if !(-0.5..=last).contains(&center) {
            let problem = format!("{center} is off the detector, which spans -0.5 to {last}");
            return Err(Error::option("center", problem));
        }
        Ok(())
    }
}
