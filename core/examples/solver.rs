//! A solver of one's own on the `Projector`: conjugate gradients for ‖Ax − b‖² + λ‖x‖², which is
//! Tikhonov's regularisation. The volumes stay on the device; only the step lengths come back.
//!
//!     cargo run --release --example solver

use cubelens::ndarray::Axis;
use cubelens::tomography::{Geometry, Phantom, Projector};
use cubelens::{Device, Result};

const SIDE: usize = 128;
const LAMBDA: f32 = 2.0;

fn main() -> Result<()> {
    let device = Device::best()?;
    let geometry = Geometry::half_turn(SIDE, 40);
    let sinogram = Phantom::shepp_logan(0.45 * SIDE as f64).sinogram(&geometry);
    let scan = device.upload(sinogram.insert_axis(Axis(1)).view())?;
    let mut projector = Projector::new(&device, &geometry)?;

    let mut slice = device.zeros((1, SIDE, SIDE))?;
    let mut residual = projector.adjoint(&scan)?;
    let mut direction = residual.try_clone()?;
    let mut square = residual.dot(&residual)?;
    for _ in 0..20 {
        let projected = projector.forward(&direction)?;
        let mut image = projector.adjoint(&projected)?;
        image.axpy(LAMBDA, &direction)?;
        let step = (square / direction.dot(&image)?) as f32;
        slice.axpy(step, &direction)?;
        residual.axpy(-step, &image)?;

        let before = std::mem::replace(&mut square, residual.dot(&residual)?);
        image.copy_from(&residual)?;
        image.axpy((square / before) as f32, &direction)?;
        direction = image;
    }

    let mut miss = projector.forward(&slice)?;
    miss.axpy(-1.0, &scan)?;
    let share = miss.norm()? / scan.norm()?;
    println!("its projections are {:.1}% off the scan's", 100.0 * share);
    assert!(share < 0.05);
    Ok(())
}
