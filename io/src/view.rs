//! Makes unbounded values fit to look at.

use ndarray::{Array, ArrayView, Dimension};

/// The share of values that may saturate at each end, so that a few outliers do not dim the rest.
const CLIPPED: f64 = 0.001;

/// The 0.1th percentile of the finite values, and their 99.9th.
pub fn viewing_window(values: impl Iterator<Item = f32>) -> [f64; 2] {
    let mut finite = Vec::from_iter(values.filter(|value| value.is_finite()));
    let Some(last) = finite.len().checked_sub(1) else { return [f64::NAN; 2] };
    let mut window = |clipped: usize| {
        [clipped, last - clipped]
            .map(|rank| f64::from(*finite.select_nth_unstable_by(rank, f32::total_cmp).1))
    };
    match window((last as f64 * CLIPPED) as usize) {
        [black, white] if black == white => window(0),
        wide => wide,
    }
}

/// NaN is black.
pub fn grey_of(value: f32, [black, white]: [f64; 2]) -> u8 {
    ((f64::from(value) - black) / (white - black) * 255.0).round() as u8
}

/// Maps the values linearly to 0..=255, over their [`viewing_window`].
pub fn scale_for_viewing<D: Dimension>(values: ArrayView<'_, f32, D>) -> Array<u8, D> {
    let window = viewing_window(values.iter().copied());
    values.mapv(|value| grey_of(value, window))
}
