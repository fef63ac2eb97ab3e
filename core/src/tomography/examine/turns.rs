//! Whether a sample that is seen again from the same direction still looks the same.

use std::f64::consts::TAU;

use ndarray::{ArrayView2, Axis, s};

use crate::Result;
use crate::tomography::calibrate::images::{blurred, read_binned, slopes};
use crate::tomography::calibrate::{Frames, spread};
use crate::tomography::geometry::Turn;
use crate::tomography::statistics::{deviation, median, quantile};

/// A scan whose angles travel fewer degrees sees few directions twice.
const LEAST_TRAVEL: f64 = 450.0;
const PAIRS: usize = 16;
/// The columns of the images that are compared. Views that are further apart need the fewer.
const COLUMNS: [usize; 2] = [128, 32];
/// A change counts if it exceeds this share of the sample's contrast, in the second share of an image.
const CHANGE: [f64; 2] = [0.04, 0.005];

/// Views that were taken long after each other, and so nearly from one direction that no point of an image of so
/// many columns moves by half a pixel.
fn pairs(radians: &[f64], columns: usize) -> Vec<[usize; 2]> {
    let views = Turn::new(radians).views;
    let of_place = |(number, place): (usize, usize)| {
        let near =
            views[place..].iter().take_while(|it| it.0 - views[place].0 < 1.0 / columns as f64);
        let mut times = Vec::from_iter(near.map(|view| view.1));
        times.sort_unstable();
        // A sample may also change and return.
        let later = times[if number % 2 == 0 { times.len() - 1 } else { times.len() / 2 }];
        (4 * (later - times[0]) >= views.len()).then_some([times[0], later])
    };
    let all =
        Vec::from_iter(spread(views.len(), 8 * PAIRS).into_iter().enumerate().filter_map(of_place));
    spread(all.len(), PAIRS).into_iter().map(|place| all[place]).collect()
}

/// Whether two images differ by more than their noise, their dose and half a pixel's move explain.
fn differ(first: ArrayView2<f32>, second: ArrayView2<f32>) -> bool {
    let values = |image: ArrayView2<f32>| Vec::from_iter(image.iter().map(|&it| f64::from(it)));
    let change = &second - &first;
    let noise =
        deviation(values((&change.slice(s![.., 1..]) - &change.slice(s![.., ..-1])).view()));
    let (change, smooth) = (blurred(change.view(), 1.5), blurred(first, 1.5));
    let edges = (slopes(smooth.view(), 0).pow2() + slopes(smooth.view(), 1).pow2()).sqrt();
    let dose = median(values(change.view())) as f32;
    let excess = (change - dose).abs() - 0.5 * edges;
    let [low, high] = [0.01, 0.99].map(|share| quantile(values(smooth.view()), share));
    quantile(values(excess.view()), 1.0 - CHANGE[1]) > CHANGE[0] * (high - low) + 1.5 * noise
}

/// It is false for a scan of one turn, and where no two views are near enough to tell.
pub fn has_changed(scan: &dyn Frames, degrees: &[f64]) -> Result<bool> {
    let [_, height, width] = scan.shape();
    let travel = degrees.windows(2).map(|pair| (pair[1] - pair[0]).abs()).sum::<f64>();
    if travel < LEAST_TRAVEL || width < 8 {
        return Ok(false);
    }
    let radians = Vec::from_iter(degrees.iter().map(|angle| angle / 360.0 * TAU));
    let mut choices = COLUMNS.into_iter().map(|columns| (columns, pairs(&radians, columns)));
    let Some((columns, pairs)) = choices.find(|(_, pairs)| pairs.len() >= 4) else {
        return Ok(false);
    };
    let bin = width.div_ceil(columns);
    let images = read_binned(scan, pairs.as_flattened(), [bin.min(height), bin])?;
    let changed = images
        .axis_chunks_iter(Axis(0), 2)
        .filter(|pair| differ(pair.index_axis(Axis(0), 0), pair.index_axis(Axis(0), 1)));
    Ok(3 * changed.count() > pairs.len())
}
