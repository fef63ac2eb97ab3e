//! What an electron microscope's tilt series shows of its contrast and of its axis.

use cubelens_io::Scan;
use ndarray::{Array3, ArrayView3, Axis};

use super::References;
use crate::Result;
use crate::tomography::calibrate::images::{binned, read_binned};
use crate::tomography::calibrate::neighbours::Neighbours;
use crate::tomography::calibrate::spread;
use crate::tomography::statistics::{fit, median, quantile};

/// The most pixels a side of the frames that tell the axis.
const SIDE: usize = 256;
/// The frames that tell the contrast, and the blocks along each of their sides.
const FRAMES: usize = 24;
const BLOCKS: usize = 16;
/// The vacuum lies within this share of the contrast from its end, in the second share of the blocks at the border.
const VACUUM: [f64; 2] = [0.04, 0.2];

fn thumbnails(scan: &Scan, frames: &[usize]) -> Result<Array3<f32>> {
    let [_, height, width] = scan.projections.shape();
    let bin = height.max(width).div_ceil(SIDE);
    read_binned(scan, frames, [bin.min(height), bin.min(width)])
}

/// The tilt of the axis on the stored frames, if they tell it. They cannot tell which end of the axis is up, so
/// that is as the scan's file has it.
pub fn tilt(scan: &Scan) -> Result<Option<f64>> {
    let [count, height, width] = scan.projections.shape();
    let Some(degrees) = scan.degrees.as_ref().filter(|it| it.len() == count && count >= 8) else {
        return Ok(None);
    };
    if height.min(width) < 24.max(height.max(width) / 8) {
        return Ok(None);
    }
    let chosen = spread(count, 128);
    let radians = Vec::from_iter(chosen.iter().map(|&view| degrees[view].to_radians()));
    let found =
        Neighbours::match_up(thumbnails(scan, &chosen)?.view(), &radians).and_then(|it| it.tilt());
    let wanted = scan.tilt.unwrap_or(0.0);
    let nearer = |found: f64| {
        if (found - wanted).abs() > 90.0 { found + 180f64.copysign(-found) } else { found }
    };
    Ok(found.map(nearer).map(|degrees| (100.0 * degrees).round() / 100.0))
}

/// The level of the vacuum, if blocks of it lie at the border of all frames. With a negative `sign` it is the
/// brightest level, and not the darkest.
fn vacuum(blocks: ArrayView3<f32>, sign: f64) -> Option<f64> {
    let (_, height, width) = blocks.dim();
    let value = |block: &f32| sign * f64::from(*block);
    let [low, high] = [0.02, 0.995].map(|share| quantile(blocks.iter().map(value), share));
    let is_border = |y: usize, x: usize| {
        [0, width - 1].contains(&x) || height > 2 && [0, height - 1].contains(&y)
    };
    let (mut levels, mut clear) = (Vec::new(), 0);
    for frame in blocks.outer_iter() {
        let border = Vec::from_iter(
            frame.indexed_iter().filter(|((y, x), _)| is_border(*y, *x)).map(|(_, it)| value(it)),
        );
        let own = Vec::from_iter(border.iter().filter(|&&it| it < low + VACUUM[0] * (high - low)));
        clear += usize::from(own.len() as f64 > VACUUM[1] * border.len() as f64);
        levels.extend(own);
    }
    (10 * clear >= 9 * blocks.dim().0).then(|| sign * median(levels))
}

/// Whether the sample is darker than its ground, where no vacuum tells that. A slab grows thicker as it is tilted.
/// If the frames have been evened out, what stands out from them is taken for the denser.
fn is_dark(images: ArrayView3<f32>, degrees: &[f64]) -> bool {
    let means = images
        .map_axis(Axis(2), |line| line.mean().unwrap_or(0.0))
        .mean_axis(Axis(1))
        .expect("it has rows");
    let paths =
        Vec::from_iter(degrees.iter().map(|angle| angle.to_radians().cos().abs().max(0.2).recip()));
    let [_, growth] =
        fit(paths.iter().zip(&means).map(|(&path, &mean)| ([1.0, path], mean.into())));
    let details = (&images
        - &means.into_shape_with_order((paths.len(), 1, 1)).expect("it has one each"))
        .mapv(f64::from);
    let change = growth * (quantile(paths.iter().copied(), 1.0) - quantile(paths, 0.0));
    if change.abs() > 0.5 * details.std(0.0) { change < 0.0 } else { details.powi(3).sum() < 0.0 }
}

/// What makes line integrals of a series without a flat.
pub fn references(scan: &Scan) -> Result<References> {
    let chosen = spread(scan.projections.shape()[0], FRAMES);
    let images = thumbnails(scan, &chosen)?;
    let block = [1, 2].map(|axis| images.len_of(Axis(axis)).div_ceil(BLOCKS));
    let blocks = Vec::from_iter(images.outer_iter().map(|image| binned(image, block)));
    let blocks = ndarray::stack(Axis(0), &Vec::from_iter(blocks.iter().map(|it| it.view())))
        .expect("they are alike");
    let [low, high] = [0.0, 1.0].map(|share| quantile(blocks.iter().map(|&it| it.into()), share));
    let degrees = Vec::from_iter(
        chosen.iter().map(|&view| scan.degrees.as_ref().map_or(0.0, |all| all[view])),
    );
    let (sign, level) = match [1.0, -1.0].map(|sign| vacuum(blocks.view(), sign)) {
        [Some(level), None] => (1.0, level),
        [None, Some(level)] => (-1.0, level),
        [_, bright] if is_dark(images.view(), &degrees) => (-1.0, bright.unwrap_or(high)),
        // Without a vacuum, nothing tells the offset, unless it makes the sample negative.
        [dark, _] => (1.0, dark.unwrap_or(low.min(0.0))),
    };
    let level = format!("{level:.5e}").parse::<f32>().unwrap_or(0.0);
    let mut found = References { is_air: true, ..References::default() };
    if high <= low {
        return Ok(found);
    }
    if sign < 0.0 && images.iter().all(|&counts| counts > 0.0) {
        found.level = Some(level);
    } else if sign < 0.0 || f64::from(level.abs()) > 0.002 * (high - low) {
        found.vacuum = Some([level, sign as f32]);
    }
    Ok(found)
}
