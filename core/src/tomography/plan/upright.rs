//! Follows what a file says of how its frames are flipped.

use std::ops::Range;

use cubelens_io::{Field, Scan, upside_down};

use crate::tomography::examine::Acquisition;
use crate::tomography::geometry::{Beam, Geometry};

/// A scan whose first row is the top one.
pub fn scan(mut scan: Scan) -> Scan {
    if scan.is_flipped_up_down {
        scan.projections = upside_down(&scan.projections);
        for field in scan.flat.iter_mut().chain(&mut scan.dark) {
            if let Field::Frames(stack) = field {
                *stack = upside_down(stack);
            }
        }
    }
    scan
}

/// Where these stored rows are in that scan.
pub fn rows(scan: &Acquisition, rows: Range<usize>) -> Range<usize> {
    let height = scan.shape[1];
    if scan.is_flipped_up_down { height - rows.end..height - rows.start } else { rows }
}

/// A tilt that was measured on the stored frames, in that scan.
pub fn tilt(scan: &Acquisition, degrees: f64) -> f64 {
    if scan.is_flipped_up_down { -degrees } else { degrees }
}

/// Shifts of the stored frames in that scan, or the reverse.
pub fn shifts(scan: &Acquisition, shifts: &[[f64; 2]]) -> Vec<[f64; 2]> {
    shifts.iter().map(|&[dy, dx]| [tilt(scan, dy) + 0.0, dx]).collect()
}

/// A geometry of the stored frames, in that scan. The mirror image of a projection is the one from behind,
/// so no column has to move.
pub fn geometry(scan: &Acquisition, mut geometry: Geometry, degrees: Vec<f64>) -> Geometry {
    if let Some(poses) = &mut geometry.poses {
        let sign = if scan.is_flipped_up_down { -1.0 } else { 1.0 };
        poses.iter_mut().for_each(|pose| *pose = pose.resampled([0.0; 2], [sign, 1.0]));
        return geometry;
    }
    if scan.is_flipped_left_right {
        geometry = geometry.with_degrees(degrees.into_iter().map(|angle| angle + 180.0));
    }
    if scan.is_flipped_up_down && geometry.beam != Beam::Parallel {
        geometry.center_row = (geometry.rows - 1) as f64 - geometry.center_row;
    }
    geometry
}
