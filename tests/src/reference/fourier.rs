//! Transforms by rustfft in f64.

use ndarray::{Array, ArrayRef, Axis, Dimension};
use num_complex::Complex64;
use rustfft::FftPlanner;

use crate::Widen;

/// NumPy's `fftn` or `ifftn` over the last `dims` axes.
pub fn transform<D: Dimension>(
    values: &ArrayRef<impl Widen, D>,
    dims: usize,
    inverse: bool,
) -> Array<Complex64, D> {
    let mut values = values.map(|value| value.widen());
    for axis in (values.ndim() - dims..values.ndim()).map(Axis) {
        let len = values.len_of(axis);
        let mut planner = FftPlanner::new();
        let plan =
            if inverse { planner.plan_fft_inverse(len) } else { planner.plan_fft_forward(len) };
        for mut lane in values.lanes_mut(axis) {
            let mut line = lane.to_vec();
            plan.process(&mut line);
            lane.iter_mut()
                .zip(line)
                .for_each(|(to, from)| *to = from / if inverse { len as f64 } else { 1.0 });
        }
    }
    values
}
