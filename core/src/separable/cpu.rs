//! The direct sums on the CPU, a row of the result at a time.

use rayon::prelude::*;

use super::Taps;

/// Few enough columns to keep their sums in the first cache.
const STRIP: usize = 2048;

/// Sets `sums` to the weighted sum of the lines that exist.
pub fn sum_lines<'a>(sums: &mut [f32], weights: &[f32], line: impl Fn(usize) -> Option<&'a [f32]>) {
    for (strip, sums) in sums.chunks_mut(STRIP).enumerate() {
        sums.fill(0.0);
        for (tap, weight) in weights.iter().enumerate() {
            let values = line(tap).map_or(&[][..], |line| &line[strip * STRIP..]);
            sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value);
        }
    }
}

pub fn convolve([down, across]: &[Taps; 2], input: &[f32], output: &mut [f32]) {
    let (height, width) = (down.len, across.len);
    let (rows, columns) = (down.sources(down.extent()), across.sources(across.extent()));
    let (vertical, horizontal) = (down.floats(), across.floats());
    output.par_chunks_mut(width).enumerate().for_each_init(
        || (vec![0.0; width], vec![0.0; columns.len()]),
        |(sums, extended), (line, results)| {
            let page = &input[line / height * height * width..][..height * width];
            sum_lines(sums, &vertical, |tap| {
                page.chunks_exact(width).nth(rows[line % height + tap] as usize)
            });
            for (value, &column) in extended.iter_mut().zip(&columns) {
                *value = sums.get(column as usize).copied().unwrap_or(0.0);
            }
            sum_lines(results, &horizontal, |tap| Some(&extended[tap..]));
        },
    );
}
