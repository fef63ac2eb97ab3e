//! What can be told of a scan without reconstructing it.

use cubelens_io::{Scan, ScanOptions, fix_shapes};

use super::SourceOptions;
use crate::tomography::calibrate::{Center, CenterOptions};
use crate::tomography::examine::Files;
use crate::tomography::execute::Planner;
use crate::tomography::plan::diagnosis;
use crate::{Result, Warning};

/// Finds the axis of a tilt series, or of a scan of half a turn or more, in any order of angles.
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
    Ok(Planner::new(scan.clone()).center(&options)?.0)
}

/// As [`open_scan`](super::open_scan), but a scanner's parameter file opens even without its frames. Then only what
/// the file says is known, and [`diagnose`] tells what is missing.
pub fn describe_scan(path: impl AsRef<std::path::Path>, options: &SourceOptions) -> Result<Scan> {
    let datasets = ScanOptions { may_lack_frames: true, ..options.datasets() };
    options.apply(Scan::open_with(path, &datasets)?)
}

/// Tells what is wrong with a scan, as far as its files and a few rows show.
pub fn diagnose(scan: &Scan) -> Result<Vec<Warning>> {
    Ok(diagnosis::of_files(&Files::of(&fix_shapes(scan.clone()))?))
}
