//! Shifts that are found, and pictures that are moved.

use cubelens::{Border, Device, register};
use ndarray::{Array2, Array3, ArrayView1, s};

use super::{Outcome, expect_close};
use crate::noise;
use crate::reference::convolution::gaussian;

/// The pictures' height and width.
pub const SHAPE: (usize, usize) = (96, 72);

/// Small spots, moved down and to the right.
pub fn spots([down, right]: [f64; 2]) -> Array2<f32> {
    let spots = noise((900, 3), 11).mapv(f64::from);
    Array2::from_shape_fn(SHAPE, |(y, x)| {
        let glow = |spot: ArrayView1<f64>| {
            let y = y as f64 - down - 48.0 - 60.0 * spot[0];
            let x = x as f64 - right - 36.0 - 50.0 * spot[1];
            spot[2] * (-(y * y + x * x) / 2.5).max(-30.0).exp()
        };
        (5.0 + spots.outer_iter().map(glow).sum::<f64>()) as f32
    })
}

/// Both pictures have a hot pixel in one place.
pub async fn a_shift_is_found_to_a_fraction_of_a_pixel(device: &Device) -> Outcome {
    let [mut first, mut second] = [[0.0; 2], [-4.3, 2.55]].map(spots);
    (first[(40, 30)], second[(40, 30)]) = (6e4, 6e4);
    let (first, second) = (device.upload(first.view())?, device.upload(second.view())?);
    let found = register::Plan::new(device, SHAPE)?.run_async(&first, &second).await?;
    let is_right = (found.dy + 4.3).hypot(found.dx - 2.55) < 0.05 && found.peak > 0.8;
    if is_right && found.is_sure { Ok(()) } else { Err(format!("{found:?}").into()) }
}

/// Keys's cubic is exact for a quadratic.
pub async fn a_quadratic_is_moved_exactly(device: &Device) -> Outcome {
    let planes = |down: f64, right: f64| {
        Array3::from_shape_fn((2, 19, 23), |(page, y, x)| {
            let (y, x) = (y as f64 - down, x as f64 - right);
            (1.0 + page as f64) * (0.3 * y * y - x * y + 0.1 * x * x + 40.0)
        })
    };
    let still = device.upload(planes(0.0, 0.0).mapv(|value| value as f32).view())?;
    let moved = register::shift(&still, [2.3, -3.75])?.download_async().await?;
    let inside = s![.., 4.., ..17];
    expect_close(&moved.slice(inside), &planes(2.3, -3.75).slice(inside), 1e-6)?;
    let uncovered = [moved.slice(s![.., ..2, ..]), moved.slice(s![.., .., 19..])];
    match uncovered.iter().flatten().all(|&value| value == 0.0) {
        true => Ok(()),
        false => Err("what is uncovered is not zero".into()),
    }
}

/// The camera's pattern of pixels and columns is stronger than the noise, and the scene is dim.
pub async fn a_cameras_pattern_does_not_pin_the_shift(device: &Device) -> Outcome {
    const SIDE: usize = 160;
    let scene = noise((SIDE + 20, SIDE + 20), 1).mapv(|it| 400.0 * f32::from(it > 0.99));
    let scene = gaussian(&scene, 2.0, Border::Wrap).mapv(|value| value as f32);
    let pattern = 8.0 * noise((SIDE, SIDE), 2) + 4.0 * noise(SIDE, 3) + 100.0;
    let frame = |top: usize, left: usize, seed| {
        let view = scene.slice(s![top..top + SIDE, left..left + SIDE]);
        device.upload((3.0 * noise((SIDE, SIDE), seed) + &pattern + view).view())
    };
    let mut plan = register::Plan::new(device, (SIDE, SIDE))?;
    for (top, left) in [(10, 10), (11, 10), (8, 12), (16, 3)] {
        let found = plan.run_async(&frame(top, left, 4)?, &frame(10, 10, 5)?).await?;
        let error = (found.dy + 10.0 - top as f64).hypot(found.dx + 10.0 - left as f64);
        if error > 0.3 || !found.is_sure {
            return Err(format!("{found:?} for a view from {top}, {left}").into());
        }
    }
    Ok(())
}
