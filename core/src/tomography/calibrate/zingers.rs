//! Finds the bright specks that are beyond doubt in a projection.

use ndarray::ArrayView2;

use crate::tomography::statistics::deviation;

/// A speck is brighter than its neighbours by this share, by so many standard deviations of the noise, and
/// by so many times their range.
const EXCESS: f32 = 0.075;
const DEVIATIONS: f32 = 8.0;
const RANGES: f32 = 3.0;
/// Below this transmission, the noise is the camera's own and falls no further.
const DARK: f32 = 0.1;

/// The noise where the transmission is 1, if it is that of counted photons.
pub fn noise(transmissions: ArrayView2<f32>) -> f32 {
    let line = transmissions.row(transmissions.nrows() / 2);
    let steps = line.windows(2).into_iter().step_by(line.len().div_ceil(128));
    let steps = steps.map(|pair| (pair[1] - pair[0]) / (pair[0] + pair[1]).max(2.0 * DARK).sqrt());
    deviation(steps.filter(|step| step.is_finite()).map(f64::from)) as f32
}

fn stands_out(excess: f32, level: f32, noise: f32) -> bool {
    let level = level.max(DARK);
    (excess > EXCESS * level) & (excess * excess > (DEVIATIONS * noise).powi(2) * level)
}

/// The row and the column of each speck in some rows of a projection, with its neighbours' median.
pub fn in_frame(transmissions: ArrayView2<f32>) -> Vec<((usize, usize), f32)> {
    let (rows, columns) = transmissions.dim();
    let noise = noise(transmissions);
    let reach = if rows == 1 { 4 } else { 1 };
    let mut found = Vec::new();
    for (y, line) in transmissions.outer_iter().enumerate() {
        let line = line.to_slice().expect("it is contiguous");
        for (x, three) in (1usize..).zip(line.windows(3)) {
            let darker = three[0].min(three[2]);
            if !stands_out(three[1] - darker, darker, noise) {
                continue;
            }
            // At the first and the last row, the other side counts twice.
            let mirror = |y: usize| (rows - 1).saturating_sub((rows - 1).abs_diff(y.abs_diff(1)));
            let near = (y..y + 3).take(2 * rows - 1).flat_map(|y| {
                (x.saturating_sub(reach)..columns.min(x + reach + 1)).map(move |x| (mirror(y), x))
            });
            let mut around =
                Vec::from_iter(near.filter(|&at| at != (y, x)).map(|at| transmissions[at]));
            around.retain(|value| value.is_finite());
            around.sort_by(f32::total_cmp);
            let [_, low, .., second, brightest] = around[..] else { continue };
            // A speck may cover two pixels, but so may a gap in the sample.
            let high = if three[1] > 1.0 + EXCESS { second } else { brightest };
            if stands_out(three[1] - high, high, noise) && three[1] - high > RANGES * (high - low) {
                found.push(((y, x), around[around.len() / 2]));
            }
        }
    }
    found
}
