//! Measures how far a sample moved between two scans. The raw counts go to the device once, and
//! pass through four operations there; only the shift comes back.
//!
//!     cargo run --release --example chain

use cubelens::ndarray::{Array2, Array3, Axis, s};
use cubelens::tomography::correct::Correction;
use cubelens::tomography::{self, Geometry, Phantom};
use cubelens::{Device, Result, blur, register};

const SIDE: usize = 256;
const FLAT: f32 = 50_000.0;

/// A detector's counts, `(angles, 1, columns)`, of a phantom that is `right` of the axis.
fn scan(geometry: &Geometry, right: f64) -> Array3<u16> {
    let phantom = Phantom::shepp_logan(0.4 * SIDE as f64);
    let mut counts = Array2::zeros((geometry.radians().len(), SIDE));
    for (mut row, &angle) in counts.outer_iter_mut().zip(geometry.radians()) {
        let center = geometry.center() + right * angle.cos();
        let line = phantom.sinogram(&Geometry::from_radians(SIDE, [angle]).with_center(center));
        row.assign(&line.slice(s![0, ..]).mapv(|value| (FLAT * (-0.03 * value).exp()) as u16));
    }
    counts.insert_axis(Axis(1))
}

fn main() -> Result<()> {
    let device = Device::best()?;
    let geometry = Geometry::half_turn(SIDE, 400);
    let flat = device.upload(Array2::from_elem((1, SIDE), FLAT).view())?;
    let dark = device.zeros((1, SIDE))?;

    // Plans are made once, and then run for any number of scans.
    let mut correction = Correction::new(&device)?;
    let mut reconstruction = tomography::Plan::new(&device, &geometry, Default::default())?;
    let mut edges = blur::Plan::new(
        &device,
        (SIDE, SIDE),
        blur::Options { edges: true, ..blur::Options::gaussian(2.0) },
    )?;
    let mut registration = register::Plan::new(&device, (SIDE, SIDE))?;
    let mut integrals = device.zeros((400, 1, SIDE))?;

    let mut outline = |counts: Array3<u16>| {
        correction.normalize_into(&device.upload(counts.view())?, &flat, &dark, &mut integrals)?;
        edges.run(&reconstruction.run(&integrals)?.into_shape((SIDE, SIDE))?)
    };
    let (before, after) = (outline(scan(&geometry, 0.0))?, outline(scan(&geometry, 3.4))?);
    let moved = registration.run(&before, &after)?;
    println!("{}: it moved {:.2} right and {:.2} down", device.info().name(), moved.dx, moved.dy);
    assert!((moved.dx - 3.4).hypot(moved.dy) < 0.1, "it was moved by 3.4 to the right");
    Ok(())
}
