//! Extrema of the differences between levels, refined to a fraction of a pixel and of a layer.

use super::Levels;
use crate::sift::pyramid::SIGMA;
use crate::sift::{MARGIN, MOVES, OctaveKeypoint, Options};
use crate::simd::widest;

/// A column, a row and a layer.
type Place = [usize; 3];

fn difference(levels: &Levels, place: Place, step: [isize; 3]) -> f32 {
    let [x, y, layer] = [0, 1, 2].map(|axis| place[axis].wrapping_add_signed(step[axis]));
    levels.planes[layer + 1][y * levels.width + x] - levels.planes[layer][y * levels.width + x]
}

/// Marks the pixels of a row whose difference is beyond `least`, and an extremum among its eight neighbours
/// in the layer. Both levels begin above and left of the first.
#[inline(always)]
fn mark_extrema([lower, upper]: [&[f32]; 2], width: usize, least: f32, marks: &mut [u8]) {
    let len = marks.len();
    let lines: [_; 9] = std::array::from_fn(|which| {
        [lower, upper].map(|level| &level[which / 3 * width + which % 3..][..len])
    });
    for (column, mark) in marks.iter_mut().enumerate() {
        let at = |which: usize| lines[which][1][column] - lines[which][0][column];
        let (mut is_highest, mut is_lowest) = (at(4) > least, at(4) < -least);
        for which in [0, 1, 2, 3, 5, 6, 7, 8] {
            is_highest &= at(4) >= at(which);
            is_lowest &= at(4) <= at(which);
        }
        *mark = u8::from(is_highest | is_lowest);
    }
}

/// The features whose search starts in a row, each with its layer.
pub fn in_row(
    levels: &Levels,
    octave: usize,
    row: usize,
    options: &Options,
) -> Vec<(OctaveKeypoint, usize)> {
    let mut found = Vec::new();
    let width = levels.width;
    let mut marks = vec![0; width - 2 * MARGIN];
    for layer in 1..=options.layers {
        let pair =
            [layer, layer + 1].map(|level| &levels.planes[level][(row - 1) * width + MARGIN - 1..]);
        widest(
            #[inline(always)]
            || mark_extrema(pair, width, 0.5 * options.least_response(), &mut marks),
        );
        // Few are marked, and this skips many at once.
        let runs = marks.chunks(16).zip((MARGIN..).step_by(16)).filter(|(run, _)| **run != [0; 16]);
        for (_, column) in
            runs.flat_map(|(run, first)| run.iter().zip(first..)).filter(|(mark, _)| **mark != 0)
        {
            let place = [column, row, layer];
            let value = difference(levels, place, [0; 3]);
            let beats = |step| value.signum() * (value - difference(levels, place, step)) >= 0.0;
            if [4, 0, 1, 2, 3, 5, 6, 7, 8].into_iter().all(|which| {
                [-1, 1].into_iter().all(|side| beats([which % 3 - 1, which / 3 - 1, side]))
            }) {
                found.extend(refine(levels, octave, place, options));
            }
        }
    }
    found
}

fn determinant([a, b, c]: [[f64; 3]; 3]) -> f64 {
    a[0] * (b[1] * c[2] - b[2] * c[1]) - a[1] * (b[0] * c[2] - b[2] * c[0])
        + a[2] * (b[0] * c[1] - b[1] * c[0])
}

/// Moves to the sample nearest the extremum of a quadratic, until that is the one it was fitted at.
fn refine(
    levels: &Levels,
    octave: usize,
    mut place: Place,
    options: &Options,
) -> Option<(OctaveKeypoint, usize)> {
    let allowed =
        [MARGIN..levels.width - MARGIN, MARGIN..levels.height - MARGIN, 1..options.layers + 1];
    for _ in 0..MOVES {
        let at = |moves: &[(usize, isize)]| {
            let mut step = [0; 3];
            moves.iter().for_each(|&(axis, sign)| step[axis] += sign);
            f64::from(difference(levels, place, step))
        };
        let slope = [0, 1, 2].map(|i| (at(&[(i, 1)]) - at(&[(i, -1)])) / 2.0);
        let curvature = |i, j| match i == j {
            true => at(&[(i, 1)]) + at(&[(i, -1)]) - 2.0 * at(&[]),
            false => {
                (at(&[(i, 1), (j, 1)]) - at(&[(i, 1), (j, -1)]) - at(&[(i, -1), (j, 1)])
                    + at(&[(i, -1), (j, -1)]))
                    / 4.0
            }
        };
        let hessian = [0, 1, 2].map(|i| [0, 1, 2].map(|j| curvature(i, j)));
        let offset = [0, 1, 2].map(|axis| {
            let mut replaced = hessian;
            replaced[axis] = slope;
            -determinant(replaced) / determinant(hessian)
        });
        let exact = [0, 1, 2].map(|axis| place[axis] as f64 + offset[axis]);
        if offset.iter().all(|step| step.abs() < 0.5) {
            let response = (at(&[])
                + (0..3).map(|axis| slope[axis] * offset[axis]).sum::<f64>() / 2.0)
                .abs() as f32;
            let trace = hessian[0][0] + hessian[1][1];
            let area = hessian[0][0] * hessian[1][1] - hessian[0][1].powi(2);
            let sigma = (SIGMA * (exact[2] / options.layers as f64).exp2()) as f32;
            let found = OctaveKeypoint {
                octave: octave as u32,
                x: exact[0] as f32,
                y: exact[1] as f32,
                sigma,
                turns: 0.0,
                response,
            };
            let is_kept = response >= options.least_response()
                && trace * trace < f64::from(options.edge_limit()) * area;
            return is_kept.then_some((found, place[2]));
        }
        // What is negative or NaN becomes zero, which no axis allows.
        place = exact.map(|coordinate| coordinate.round() as usize);
        if !(0..3).all(|axis| allowed[axis].contains(&place[axis])) {
            return None;
        }
    }
    None
}
