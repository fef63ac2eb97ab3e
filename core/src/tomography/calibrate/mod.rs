//! Estimators on arrays: the centre of rotation, its tilt, the source's row, the span of a turn, the views' shifts,
//! beam hardening, stripes and zingers.

mod band;
mod conjugates;
pub(super) mod crossing;
mod faint;
#[cfg(feature = "io")]
pub(super) mod hardening;
#[cfg_attr(not(feature = "io"), expect(dead_code, reason = "most is for the estimators of files"))]
pub(super) mod images;
#[cfg(feature = "io")]
pub(super) mod matching;
mod mirror;
#[cfg(feature = "io")]
pub(super) mod motion;
#[cfg(feature = "io")]
pub(super) mod neighbours;
mod opposites;
mod profiles;
mod projections;
mod reflection;
mod search;
mod source_plane;
#[cfg(feature = "io")]
pub(super) mod span;
#[cfg(feature = "io")]
pub(super) mod stripes;
mod tilt;
pub(super) mod trials;
#[cfg(feature = "io")]
pub(super) mod zingers;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::options::text;
use crate::tomography::geometry::{Beam, BeamOptions, Geometry};
use crate::tomography::options::{Options, PixelSize};
use crate::{Error, Result, Warning, WarningKind};
pub(crate) use band::Band;
pub use projections::Projections;
#[cfg(feature = "io")]
pub(super) use projections::{Frames, read_some, spread};
#[cfg(feature = "io")]
pub(super) use search::{Alignment, is_full_turn};
pub(super) use search::{Effort, search};
#[cfg(all(test, feature = "io", not(target_family = "wasm")))]
pub(super) use tilt::Line;

/// The rotation axis that a search found.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Center {
    /// In the middle row, to a hundredth of a pixel. With nothing to go by, it is the middle of the detector.
    pub column: f64,
    /// It is false where the scan is too noisy, too bare or too short to tell.
    pub is_sure: bool,
    /// In degrees, positive where the column grows with the row. Few or bare rows do not tell it.
    pub tilt: Option<f64>,
    /// The row of a cone beam's source, if it was sought and the frames tell it.
    pub row: Option<f64>,
}

impl Center {
    /// Its warning, unless it is sure.
    pub fn warning(&self) -> Option<Warning> {
        let column = self.column;
        let message = format!(
            "the centre {column} is unsure; check the angles, compare trial slices, and give `center`"
        );
        (!self.is_sure).then(|| Warning::new(WarningKind::CenterUnsure, message))
    }
}

/// The settings of a search for the centre.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
pub struct CenterOptions {
    /// Search only these rows; trials show the middle one
    #[cfg_attr(feature = "clap", arg(long, value_name = "A..B", value_parser = text::range))]
    #[serde(deserialize_with = "text::range_field")]
    pub rows: Option<Range<usize>>,
    /// The scan is a full turn about an axis near the detector's edge
    #[cfg_attr(feature = "clap", arg(long, num_args = 0, default_missing_value = "true"))]
    pub half_acquisition: Option<bool>,
    /// Take the frames as they are, without the corrections that a reconstruction makes unasked
    #[cfg_attr(feature = "clap", arg(long = "no-auto", action = clap::ArgAction::SetFalse))]
    pub auto: bool,
    /// The size of the detector's pixel in micrometres, or auto for the scan's own; a cone beam needs it
    #[cfg_attr(feature = "clap", arg(long, value_name = "UM|auto", allow_negative_numbers = true))]
    #[serde(deserialize_with = "text::parsed_field")]
    pub pixel_size: Option<PixelSize>,
    /// A cone beam or laminography.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub beam: BeamOptions,
}

impl Default for CenterOptions {
    fn default() -> Self {
        Self {
            rows: None,
            half_acquisition: None,
            auto: true,
            pixel_size: None,
            beam: BeamOptions::default(),
        }
    }
}

/// Refuses rows that are not some of a detector's.
pub(super) fn check_rows(rows: &Range<usize>, height: usize) -> Result<()> {
    if rows.is_empty() || rows.end > height {
        let problem = format!("{rows:?} is empty or outside the scan's rows 0..{height}");
        return Err(Error::option("rows", problem));
    }
    Ok(())
}

impl Projections<'_> {
    /// Finds the axis, for the angles of `geometry`: half a turn or more, in any order.
    ///
    /// ```
    /// use cubelens::tomography::align::Projections;
    /// use cubelens::tomography::{CenterOptions, Geometry, Phantom};
    ///
    /// let geometry = Geometry::half_turn(128, 200);
    /// let sinogram = Phantom::shepp_logan(50.0).sinogram(&geometry.clone().with_center(60.25));
    /// let projections = Projections::of_integrals(sinogram.view().insert_axis(ndarray::Axis(1)));
    /// let found = projections.find_center(&geometry, CenterOptions::default())?;
    /// assert!(found.is_sure && (found.column - 60.25).abs() < 0.2);
    /// # Ok::<(), cubelens::Error>(())
    /// ```
    pub fn find_center(&self, geometry: &Geometry, options: CenterOptions) -> Result<Center> {
        let shape @ [angles, height, columns] = self.0.shape();
        geometry.validate()?;
        let detector_rows = if geometry.beam == Beam::Parallel { height } else { geometry.rows };
        let expected = [geometry.radians().len(), detector_rows, geometry.columns()];
        if [angles, height, columns] != expected {
            return Err(Error::Input(format!("the scan has shape {shape:?}, not {expected:?}")));
        }
        let rows = options.rows.unwrap_or(0..height);
        check_rows(&rows, height)?;
        let band = Band::read(&*self.0, rows.clone())?;
        let pixel_size =
            Options { pixel_size: options.pixel_size, ..Options::default() }.micrometres()?;
        let geometry = options.beam.geometry(geometry.clone(), height, pixel_size)?;
        let effort = if options.auto { Effort::Persist } else { Effort::Confirm };
        let found = match geometry.beam {
            Beam::Parallel => search(&*self.0, geometry.radians(), rows, Some(&band), effort),
            _ => {
                let seeks_row = options.auto && options.beam.center_row.is_none();
                crossing::search(&*self.0, &geometry, rows, &band, effort, seeks_row)
            }
        };
        Ok(found?.center)
    }
}
