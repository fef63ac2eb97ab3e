//! Samples that are not finite. They are blurred as zeros, and then spoil just what the kernel reaches.

use ndarray::{ArrayView3, ArrayViewMut1, ArrayViewMut3, Axis};

use super::Options;
use crate::Border;

/// Marks all within `reach` of a mark. At any border but a periodic one, what is repeated beyond the
/// edge is farther than the sample that it repeats.
fn widen(mut marks: ArrayViewMut1<bool>, reach: usize, wraps: bool) {
    let places = Vec::from_iter((0..marks.len()).filter(|&place| marks[place]));
    let len = marks.len() as isize;
    let reach = reach.min(marks.len()) as isize;
    let laps = if wraps { -1..2 } else { 0..1 };
    let mut done = 0;
    for middle in laps.flat_map(|lap| places.iter().map(move |&place| place as isize + lap * len)) {
        let end = (middle + reach + 1).min(len);
        ((middle - reach).max(done)..end).for_each(|place| marks[place as usize] = true);
        done = done.max(end);
    }
}

/// Makes NaN of all in `blurred` that a hole of `original` has gone into.
pub fn spoil(mut blurred: ArrayViewMut3<f32>, original: ArrayView3<f32>, options: &Options) {
    let mut marks = original.mapv(|value| !value.is_finite());
    for axis in (0..3).filter(|&axis| options.reach(axis) > 0) {
        for line in marks.lanes_mut(Axis(axis)) {
            widen(line, options.reach(axis), options.convolution.border == Border::Wrap);
        }
    }
    blurred.zip_mut_with(&marks, |value, &is_marked| {
        *value = if is_marked { f32::NAN } else { *value }
    });
}
