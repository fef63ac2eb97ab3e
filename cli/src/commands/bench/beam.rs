//! The time of a whole volume from a cone beam or laminography, whose views are on the device already.

use anyhow::{Result, ensure};
use cubelens::tomography::{BackProjection, Geometry, Options};
use cubelens::{Device, Error};
use ndarray::{Array3, s};

use super::median;

/// The views of one array, and the slices of one. Vulkan binds no array of 4 GiB.
const PART: usize = 256;
/// From the source to the axis, in sides of the volume. The fan is then 28° wide.
const DISTANCE: f64 = 2.0;
const LAMINO_DEGREES: f64 = 20.0;

/// A volume of `side³` from `side` views of a ball about its middle, which all look alike.
pub fn time(device: &Device, side: usize, is_cone: bool) -> Result<f64> {
    if side > PART && !device.info().is_hardware_gpu() {
        return Err(Error::Limit("it would take many minutes without a GPU".into()).into());
    }
    let turn =
        Geometry::from_degrees(side, (0..side).map(|view| 360.0 * view as f64 / side as f64));
    let (middle, radius, source) =
        ((side as f64 - 1.0) / 2.0, side as f64 / 4.0, DISTANCE * side as f64);
    // Laminography misses a double cone of frequencies, and with it a share of the value.
    let (geometry, value) = match is_cone {
        true => (turn.cone(side, source), 1.0),
        false => (turn.laminography(side, LAMINO_DEGREES), LAMINO_DEGREES.to_radians().cos()),
    };
    let view = Array3::from_shape_fn((1, side, side), |(_, row, column)| {
        let offset = (row as f64 - middle).hypot(column as f64 - middle);
        let miss = if is_cone { offset * source / offset.hypot(source) } else { offset };
        2.0 * (radius * radius - miss * miss).max(0.0).sqrt() as f32
    });
    let mut plan = BackProjection::new(device, &geometry, Options::default())?;
    let firsts = Vec::from_iter((0..side).step_by(PART));
    let repeated = view.broadcast((PART, side, side)).expect("one view broadcasts to many");
    // One array serves as each part of the scan, and one as each slab, so that 4 GiB are enough.
    let views = device.upload(repeated)?;
    let mut slab = device.zeros((PART, side, side))?;
    let mut make = |slab: &mut _, first_slice| {
        firsts
            .iter()
            .try_for_each(|&first_view| plan.run_part(&views, first_view, slab, first_slice))
    };

    let z = side / 2;
    make(&mut slab, z / PART * PART)?;
    let slice = slab.view(z % PART..z % PART + 1)?.download()?;
    let across = slice.slice(s![0, side / 2, ..]);
    let inside = f64::from(across[side / 2]);
    let width = across.iter().filter(|&&voxel| f64::from(voxel) > inside / 2.0).count();
    ensure!(
        (inside / value - 1.0).abs() < 0.01 && width == side / 2,
        "the ball is {width} voxels wide and has the value {inside}"
    );
    median(device, || firsts.iter().try_for_each(|&first_slice| make(&mut slab, first_slice)))
}
