//! The rows whose slices are likely to hold the volume's greatest and least values.

use cubelens_io::Scan;
use ndarray::{Array2, ArrayView1, Axis};
use rayon::prelude::*;

use crate::Result;
use crate::tomography::calibrate::{Frames, read_some, spread};
use crate::tomography::statistics::median;

const FRAMES: usize = 5;
/// The rows that are in memory at once, unless more are compressed together.
const PIECE_ROWS: usize = 64;
/// Details of about these widths are looked for, in columns.
const WIDTHS: [usize; 3] = [3, 12, 48];

/// For each width, the height of the highest bump that wide; and last the greatest line integral.
fn contrasts(line: ArrayView1<f32>) -> [f64; 4] {
    let mut sums = vec![0.0];
    // The median of three takes out zingers and lone stripes.
    for three in line.windows(3) {
        let value = three[0].min(three[1]).max(three[0].max(three[1]).min(three[2]));
        sums.push(sums[sums.len() - 1] + if value.is_finite() { f64::from(value) } else { 0.0 });
    }
    let highest = |width: usize, sides: f64| {
        let bump = |at: &[f64]| {
            (1.0 + sides) * (at[2 * width] - at[width]) - sides * (at[3 * width] - at[0])
        };
        sums.windows(3 * width + 1).map(|at| bump(at).abs()).fold(0.0, f64::max)
    };
    let [fine, middle, coarse] = WIDTHS.map(|width| highest(width, 0.5));
    [fine, middle, coarse, highest(WIDTHS[0], 0.0)]
}

/// Up to four rows of a scan, from a few whole projections.
pub fn densest(scan: &Scan) -> Result<Vec<usize>> {
    let [angles, height, _] = scan.projections.shape();
    let mut scores: Vec<[f64; 4]> = Vec::new();
    for rows in crate::pieces(0..height, PIECE_ROWS.max(scan.rows_together())) {
        let mut frames = read_some(scan, &spread(angles, FRAMES), rows.clone())?;
        if let Some([flat, dark]) = scan.fields(rows.clone())? {
            let integrals = |frame: &mut Array2<f32>| {
                *frame = ((&flat - &dark) / (&*frame - &dark)).mapv(f32::ln)
            };
            frames.par_iter_mut().for_each(integrals);
        }
        scores.par_extend((0..rows.len()).into_par_iter().map(|row| {
            let each = Vec::from_iter(
                frames.iter().map(|frame| contrasts(frame.index_axis(Axis(0), row))),
            );
            [0, 1, 2, 3].map(|kind| median(each.iter().map(|scores| scores[kind])))
        }));
    }
    let best =
        |kind: usize| (0..height).max_by(|&a, &b| scores[a][kind].total_cmp(&scores[b][kind]));
    Ok((0..4).filter_map(best).collect())
}
