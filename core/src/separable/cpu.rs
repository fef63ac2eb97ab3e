//! The direct sums on the CPU, a row of the result at a time.

use rayon::prelude::*;

use super::Taps;
use crate::simd::widest;

/// Sums that stay in registers through all the taps.
const RUN: usize = 64;

/// Sets `sums` to the weighted sum of the lines that exist. None is shorter than `sums`.
pub fn sum_lines<'a>(sums: &mut [f32], weights: &[f32], line: impl Fn(usize) -> Option<&'a [f32]>) {
    let term = |(tap, &weight): (usize, &f32)| Some((weight, line(tap)?));
    let terms: Vec<_> = weights.iter().enumerate().filter_map(term).collect();
    let done = sums.len() / RUN * RUN;
    let (runs, rest) = sums.as_chunks_mut::<RUN>();
    widest(
        #[inline(always)]
        || {
            for (number, run) in runs.iter_mut().enumerate() {
                let mut held = [0.0; RUN];
                add_terms(&mut held, &terms, number * RUN);
                *run = held;
            }
            rest.fill(0.0);
            add_terms(rest, &terms, done);
        },
    );
}

#[inline(always)]
fn add_terms(sums: &mut [f32], terms: &[(f32, &[f32])], start: usize) {
    for (weight, line) in terms {
        let values = &line[start..start + sums.len()];
        sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value);
    }
}

pub fn convolve([down, across]: &[Taps; 2], input: &[f32], output: &mut [f32]) {
    let (height, width) = (down.len, across.len);
    let (rows, columns) = (down.sources(down.extent()), across.sources(across.extent()));
    let vertical = down.floats();
    let horizontal = across.floats();
    // The positions that are the line itself.
    let inside = across.first.unsigned_abs()..across.first.unsigned_abs() + width;
    output.par_chunks_mut(width).enumerate().for_each_init(
        || vec![0.0; columns.len()],
        |extended, (line, results)| {
            let page = &input[line / height * height * width..][..height * width];
            sum_lines(&mut extended[inside.clone()], &vertical, |tap| {
                page.chunks_exact(width).nth(rows[line % height + tap] as usize)
            });
            for position in (0..inside.start).chain(inside.end..columns.len()) {
                let source = extended[inside.clone()].get(columns[position] as usize);
                extended[position] = source.copied().unwrap_or(0.0);
            }
            sum_lines(results, &horizontal, |tap| Some(&extended[tap..]));
        },
    );
}
