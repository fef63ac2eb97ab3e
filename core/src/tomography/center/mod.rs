//! Finds the rotation axis: opposite projections are mirror images about it.
//!
//! This reads a few projections and runs on the host, so every device finds the same centre.

mod mirror;
mod opposites;
mod profiles;

use std::ops::Range;

use cubelens_io::Scan;

use super::pipeline::checks;
use crate::{Result, Warning, WarningKind};
use opposites::Opposites;

/// Profiles are blurred by at least this, in pixels.
const LEAST_BLUR: f64 = 1.5;
/// The samples of the projections that are compared, unless that leaves fewer than [`PAIRS`].
const SAMPLES: usize = 1 << 25;
/// The fewest and the most pairs of a full turn.
const PAIRS: (usize, usize) = (4, 32);

/// The rotation axis that [`find_center`] found.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Center {
    /// To a hundredth of a pixel. With nothing to go by, it is the middle of the detector.
    pub column: f64,
    /// It is false where the scan is too noisy, too bare or too short to tell.
    pub is_sure: bool,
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

/// The settings of [`find_center`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CenterOptions {
    rows: Option<Range<usize>>,
    is_half_acquisition: bool,
}

impl CenterOptions {
    /// Compares only these rows of the detector, instead of all.
    pub fn rows(mut self, rows: Range<usize>) -> Self {
        self.rows = Some(rows);
        self
    }

    /// As [`PipelineOptions::half_acquisition`](super::PipelineOptions::half_acquisition).
    pub fn half_acquisition(mut self, is_half: bool) -> Self {
        self.is_half_acquisition = is_half;
        self
    }
}

/// Finds the axis of a scan of half a turn or more, in any order of angles.
///
/// ```
/// use cubelens::io::Scan;
/// use cubelens::tomography::{CenterOptions, Geometry, Phantom, find_center};
///
/// let geometry = Geometry::half_turn(128, 200).with_center(60.25);
/// let scan = Scan::from_samples("phantom", Phantom::shepp_logan(50.0).sinogram(&geometry))?;
/// assert!((find_center(&scan, CenterOptions::default())?.column - 60.25).abs() < 0.2);
/// # Ok::<(), cubelens::Error>(())
/// ```
pub fn find_center(scan: &Scan, options: CenterOptions) -> Result<Center> {
    let scan = &cubelens_io::fix_shapes(scan.clone());
    let geometry = checks::geometry(scan, None, options.is_half_acquisition)?;
    let rows = options.rows.unwrap_or(0..scan.projections.shape()[1]);
    checks::rows(scan, &rows)?;
    let columns = geometry.columns();
    let wanted = (SAMPLES / 4 / columns / rows.len()).clamp(PAIRS.0, PAIRS.1);
    let opposites = Opposites::choose(geometry.radians(), columns, wanted);
    let blur = LEAST_BLUR.max(opposites.motion / 2.0).min(columns as f64 / 16.0);
    let pairs = profiles::read(scan, rows, &opposites.pairs)?;
    Ok(match mirror::fit(pairs, blur) {
        Some(fit) => Center {
            column: (100.0 * fit.column).round() / 100.0,
            is_sure: fit.is_sure && opposites.are_close,
        },
        None => Center { column: geometry.center(), is_sure: false },
    })
}
