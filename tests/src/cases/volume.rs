//! The steps that finish a volume, each against its definition.

use cubelens::Device;
use cubelens::tomography::volume::{CircleMask, Compositing, Rendering, Window};
use ndarray::{Array2, Array3};

use super::{Outcome, cpu, expect_close};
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

/// It tries an odd side and an even one.
pub async fn a_circle_clears_the_corners(device: &Device) -> Outcome {
    check_circle(device, 37, 1.0).await?;
    check_circle(device, 64, 0.6).await
}

/// The maximum along a ray through a Gaussian blob is the same Gaussian of the ray's distance from its middle.
pub async fn a_blob_is_rendered_at_its_place(device: &Device) -> Outcome {
    const SIGMA: f64 = 4.0;
    // Down, toward the viewer and to the right of the middle, in a voxel's widths.
    let (offset, aspect, side) = ([-4.0, 3.0, 6.0], 1.25, 40);
    let gaussian = |square: f64| (-square / (2.0 * SIGMA * SIGMA)).exp();
    let volume = Array3::from_shape_fn((32, 36, 44), |(z, y, x)| {
        let place = [(z as f64 - 15.5) * aspect, y as f64 - 17.5, x as f64 - 21.5];
        (2.0 + 3.0 * gaussian((0..3).map(|axis| (place[axis] - offset[axis]).powi(2)).sum())) as f32
    });
    let (volume, pixel) = (
        device.upload(volume.view())?,
        (40f64 * 40.0 + 36.0 * 36.0 + 44.0 * 44.0).sqrt() / side as f64,
    );
    for (azimuth, elevation, [down, right]) in
        [(0.0, 0.0, [-4.0, 6.0]), (90.0, 0.0, [-4.0, -3.0]), (0.0, 90.0, [3.0, 6.0])]
    {
        let (compositing, window) = (Compositing::Maximum, [2.0, 5.0]);
        let rendering = Rendering {
            azimuth,
            elevation,
            compositing,
            window,
            aspect,
            side,
            ..Default::default()
        };
        let expected = Array2::from_shape_fn((side, side), |(y, x)| {
            let [y, x] = [y, x].map(|at| (at as f64 - 19.5) * pixel);
            gaussian((y - down).powi(2) + (x - right).powi(2))
        });
        expect_close(&rendering.run(&volume)?.download_async().await?, &expected, 0.04)?;
    }
    Ok(())
}

/// An opaque wall hides what is behind it and nothing before it, and the CPU agrees from any side.
pub async fn opacity_hides_what_lies_behind(device: &Device) -> Outcome {
    let wall = Array3::from_shape_fn((16, 16, 16), |(_, y, _)| f32::from((6..10).contains(&y)));
    let mut with_dust = wall.clone();
    with_dust.slice_mut(ndarray::s![5..11, 1..3, 5..11]).fill(0.3);
    with_dust[(0, 15, 0)] = f32::NAN;
    let image = async |device: &Device, volume: &Array3<f32>, azimuth, elevation| -> Outcome<_> {
        let rendering =
            Rendering { azimuth, elevation, opacity: 1.0, side: 24, ..Default::default() };
        Ok(rendering.run(&device.upload(volume.view())?)?.download_async().await?)
    };
    let plain = image(device, &wall, 0.0, 0.0).await?;
    expect_close(&image(device, &with_dust, 0.0, 0.0).await?, &plain, 2e-3)?;
    if crate::distance(
        &image(device, &with_dust, 180.0, 0.0).await?,
        &image(device, &wall, 180.0, 0.0).await?,
    ) < 0.01
    {
        return Err("what is before the wall does not show".into());
    }
    expect_close(
        &image(device, &with_dust, 215.0, -35.0).await?,
        &image(&cpu().await?, &with_dust, 215.0, -35.0).await?,
        3e-3,
    )
}
