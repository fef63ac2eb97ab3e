//! rustfft along any axis, on all cores.

use ndarray::{ArrayView2, ArrayViewMut3, Axis};
use num_complex::Complex32;
use rayon::prelude::*;
use rustfft::Fft;

/// Strided lines are gathered this many at a time, which uses whole cache lines.
const BLOCK: usize = 16;
/// A task takes about this many contiguous points, so that short lines share its overhead.
const TASK_POINTS: usize = 1 << 14;

fn scratch(plan: &dyn Fft<f32>) -> Vec<Complex32> {
    vec![Complex32::ZERO; plan.get_inplace_scratch_len()]
}

fn process(plan: &dyn Fft<f32>, lines: &mut [Complex32], work: &mut [Complex32], factor: f32) {
    plan.process_with_scratch(lines, work);
    if factor != 1.0 {
        lines.iter_mut().for_each(|value| *value *= factor);
    }
}

/// As [`transform`], from `input`. Contiguous lines are transformed while their copy is in the cache.
pub fn transform_into(
    input: &[Complex32],
    output: &mut [Complex32],
    plan: &dyn Fft<f32>,
    inner: usize,
    factor: f32,
) {
    let points = TASK_POINTS.next_multiple_of(plan.len());
    output.par_chunks_mut(points).zip(input.par_chunks(points)).for_each_init(
        || scratch(plan),
        |work, (lines, source)| {
            lines.copy_from_slice(source);
            if inner == 1 {
                process(plan, lines, work, factor);
            }
        },
    );
    if inner > 1 {
        transform(output, plan, inner, factor);
    }
}

/// Transforms the middle axis of `(outer, plan.len(), inner)` in place, times `factor`.
pub fn transform(values: &mut [Complex32], plan: &dyn Fft<f32>, inner: usize, factor: f32) {
    let length = plan.len();
    if inner == 1 {
        let tasks = values.par_chunks_mut(TASK_POINTS.next_multiple_of(length));
        return tasks
            .for_each_init(|| scratch(plan), |work, lines| process(plan, lines, work, factor));
    }
    let shape = (values.len() / (length * inner), length, inner);
    let array = ArrayViewMut3::from_shape(shape, values).expect("the shape divides the values");
    let planes = array.into_outer_iter_mut();
    let blocks: Vec<_> =
        planes.flat_map(|plane| plane.into_axis_chunks_iter_mut(Axis(1), BLOCK)).collect();
    blocks.into_par_iter().for_each_init(
        || (Vec::new(), scratch(plan)),
        |(lines, work), mut block| {
            lines.resize(block.len(), Complex32::ZERO);
            for (index, row) in block.outer_iter().enumerate() {
                lines[index..]
                    .iter_mut()
                    .step_by(length)
                    .zip(row)
                    .for_each(|(to, from)| *to = *from);
            }
            process(plan, lines, work, factor);
            let lines =
                ArrayView2::from_shape((block.ncols(), length), lines).expect("it is sized so");
            block
                .outer_iter_mut()
                .zip(lines.columns())
                .for_each(|(mut row, from)| row.assign(&from));
        },
    );
}
