//! The steps that finish a volume, each against its definition.

use cubelens::Device;
use cubelens::tomography::volume::{CircleMask, Window};
use ndarray::Array3;

use super::Outcome;
use crate::noise;

/// Each level is within half a step, and single precision's rounding, of the exact one.
pub async fn check_window(
    device: &Device,
    len: usize,
    [low, high]: [f64; 2],
    seed: u64,
) -> Outcome {
    let mut values =
        noise(len, seed).mapv(|value| (low + (high - low) * (0.5 + 0.7 * f64::from(value))) as f32);
    for (value, odd) in
        values.iter_mut().skip(2).zip([f32::NAN, f32::INFINITY, -f32::INFINITY, f32::MAX])
    {
        *value = odd;
    }
    let window = Window::new(low, high)?;
    let uploaded = device.upload(values.view())?;
    let bytes = window.to_u8(&uploaded)?.download_async().await?.mapv(f64::from);
    let words = window.to_u16(&uploaded)?.download_async().await?.mapv(f64::from);
    for (levels, greatest) in [(bytes, 255.0), (words, 65_535.0)] {
        let rounding =
            4.0 * f64::from(f32::EPSILON) * greatest * low.abs().max(high.abs()).max(high - low)
                / (high - low);
        for (&value, level) in values.iter().zip(levels) {
            let share = if value.is_nan() { 0.0 } else { (f64::from(value) - low) / (high - low) };
            if (level - greatest * share.clamp(0.0, 1.0)).abs() > 0.5 + rounding {
                return Err(format!("{value} became {level} of {greatest}").into());
            }
        }
    }
    Ok(())
}

/// Also where the samples fill no whole word.
pub async fn a_window_rounds_and_clamps(device: &Device) -> Outcome {
    check_window(device, 1, [0.0, 1.0], 1).await?;
    check_window(device, 3001, [-0.002, 0.02], 2).await
}

/// A pixel stays exactly if its middle is within the radius.
pub async fn check_circle(device: &Device, side: usize, ratio: f64) -> Outcome {
    let values = noise((2, side, side), 3) + 2.0;
    let mut slices = device.upload(values.view())?;
    CircleMask::new(device, side, ratio)?.run_in_place(&mut slices)?;
    let expected = Array3::from_shape_fn(values.dim(), |place @ (_, y, x)| {
        let [down, across] = [y, x].map(|at| 2.0 * at as f64 + 1.0 - side as f64);
        if down.hypot(across) <= ratio * side as f64 { values[place] } else { 0.0 }
    });
    (slices.download_async().await? == expected)
        .then_some(())
        .ok_or("other pixels were cleared".into())
}

/// Of an odd side and of an even one.
pub async fn a_circle_clears_the_corners(device: &Device) -> Outcome {
    check_circle(device, 37, 1.0).await?;
    check_circle(device, 64, 0.6).await
}
