//! The direct sums on the CPU, a row of the result at a time.

use rayon::prelude::*;

use super::Taps;
use crate::simd::widest;

/// Sums that stay in registers through all the taps of a pass.
const RUN: usize = 64;
/// Rows that together hold more samples than this are summed in passes of [`ROWS_IN_PASS`]. More at
/// once evict each other from the first cache, whose eight ways they share if the width is round.
const CACHED_SAMPLES: usize = 48 << 10;
const ROWS_IN_PASS: usize = 6;

/// Sets `sums` to the weighted sum of the lines that exist. None is shorter than `sums`.
pub fn sum_lines<'a>(sums: &mut [f32], weights: &[f32], line: impl Fn(usize) -> Option<&'a [f32]>) {
    sum_in_passes(sums, weights, usize::MAX, line);
}

/// The bits are the same however many lines a pass takes.
fn sum_in_passes<'a>(
    sums: &mut [f32],
    weights: &[f32],
    lines_in_pass: usize,
    line: impl Fn(usize) -> Option<&'a [f32]>,
) {
    let mut terms = Vec::with_capacity(weights.len());
    terms
        .extend(weights.iter().enumerate().filter_map(|(tap, &weight)| Some((weight, line(tap)?))));
    let (first, later) = terms.split_at(lines_in_pass.min(terms.len()));
    let done = sums.len() / RUN * RUN;
    let (runs, rest) = sums.as_chunks_mut::<RUN>();
    widest(
        #[inline(always)]
        || {
            add_pass(runs, first, |_| [0.0; RUN]);
            for terms in later.chunks(lines_in_pass) {
                add_pass(runs, terms, |run| *run);
            }
            rest.fill(0.0);
            add_terms(rest, &terms, done);
        },
    );
}

#[inline(always)]
fn add_pass(
    runs: &mut [[f32; RUN]],
    terms: &[(f32, &[f32])],
    initial: impl Fn(&[f32; RUN]) -> [f32; RUN],
) {
    for (number, run) in runs.iter_mut().enumerate() {
        let mut held = initial(run);
        add_terms(&mut held, terms, number * RUN);
        *run = held;
    }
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
    let in_pass = if vertical.len() * width > CACHED_SAMPLES { ROWS_IN_PASS } else { usize::MAX };
    // The positions that are the line itself.
    let inside = across.first.unsigned_abs()..across.first.unsigned_abs() + width;
    output.par_chunks_mut(width).enumerate().for_each_init(
        || vec![0.0; columns.len()],
        |extended, (line, results)| {
            let page = &input[line / height * height * width..][..height * width];
            sum_in_passes(&mut extended[inside.clone()], &vertical, in_pass, |tap| {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passes_give_the_bits_of_a_plain_sum() {
        let samples: Vec<f32> = (0..200).map(|index| (index as f32).sin()).collect();
        for taps in [0, 1, 6, 7, 17] {
            let weights = &samples[50..][..taps];
            let line = |tap: usize| (tap != 3).then(|| &samples[tap..]);
            let term =
                |at: usize, tap: usize| line(tap).map_or(0.0, |line| weights[tap] * line[at]);
            let plain: Vec<f32> =
                (0..150).map(|at| (0..taps).map(|tap| term(at, tap)).sum()).collect();
            for lines_in_pass in [1, ROWS_IN_PASS, usize::MAX] {
                let mut sums = [f32::NAN; 150];
                sum_in_passes(&mut sums, weights, lines_in_pass, line);
                assert_eq!(sums[..], plain, "{taps} taps, {lines_in_pass} in a pass");
            }
        }
    }
}
