//! Makes unbounded values fit to look at.

use ndarray::{Array, ArrayView, Dimension};

/// The share of values that may saturate at each end, so that a few outliers do not dim the rest.
const CLIPPED: f64 = 0.001;

/// Maps the values linearly to 0..=255, from their 0.1th percentile to their 99.9th. NaN is black.
pub fn scale_for_viewing<D: Dimension>(values: ArrayView<'_, f32, D>) -> Array<u8, D> {
    let mut finite: Vec<f32> = values.iter().copied().filter(|value| value.is_finite()).collect();
    let Some(last) = finite.len().checked_sub(1) else {
        return Array::zeros(values.raw_dim());
    };
    let mut window = |clipped: usize| {
        [clipped, last - clipped]
            .map(|rank| f64::from(*finite.select_nth_unstable_by(rank, f32::total_cmp).1))
    };
    let [black, white] = match window((last as f64 * CLIPPED) as usize) {
        [black, white] if black == white => window(0),
        wide => wide,
    };
    values.mapv(|value| ((f64::from(value) - black) / (white - black) * 255.0).round() as u8)
}
