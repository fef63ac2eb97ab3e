//! Reads views as line integrals, with neighbouring rows averaged.

use std::collections::BTreeSet;
use std::ops::Range;

use ndarray::Array2;
use rayon::prelude::*;

use super::opposites::View;
use super::projections::Frames;
use crate::Result;

/// Rows are averaged into at most so many bands.
const BANDS: usize = 32;
/// The rows that are in memory at once, unless more are compressed together.
const PIECE_ROWS: usize = 64;

/// For each pair and band, the profile of either view.
pub fn read(
    scan: &dyn Frames,
    rows: Range<usize>,
    pairs: &[[View; 2]],
) -> Result<Vec<[Vec<f64>; 2]>> {
    let frames: BTreeSet<usize> = pairs.iter().flatten().flatten().map(|term| term.0).collect();
    let frames = Vec::from_iter(frames);
    let bands = read_bands(scan, rows, &frames)?;
    let profile = |view: &View, band: usize| {
        let mut sum = vec![0.0; bands[0].ncols()];
        for &(frame, weight) in view {
            let values = bands[frames.partition_point(|&other| other < frame)].row(band);
            sum.iter_mut().zip(values).for_each(|(sum, &value)| *sum += weight * f64::from(value));
        }
        sum
    };
    let each_band = |pair: &'_ [View; 2]| {
        (0..bands[0].nrows())
            .map(|band| pair.each_ref().map(|view| profile(view, band)))
            .collect::<Vec<_>>()
    };
    Ok(pairs.iter().flat_map(each_band).collect())
}

/// `(bands, columns)` for each frame. Bad pixels are left out of the means.
fn read_bands(scan: &dyn Frames, rows: Range<usize>, frames: &[usize]) -> Result<Vec<Array2<f32>>> {
    let height = rows.len().div_ceil(BANDS);
    let columns = scan.shape()[2];
    let piece_rows = PIECE_ROWS.max(scan.rows_together());
    let mut is_light = false;
    let mut sums = vec![
        Array2::from_elem((rows.len().div_ceil(height), columns), (0.0f32, 0.0f32));
        frames.len()
    ];
    for first in rows.clone().step_by(piece_rows) {
        let piece = first..rows.end.min(first + piece_rows);
        let fields = scan.fields(piece.clone())?;
        is_light = fields.is_some();
        let plain = || [1.0, 0.0].map(|level| Array2::from_elem((piece.len(), columns), level));
        let [flat, dark] = fields.unwrap_or_else(plain);
        frames.par_iter().zip(&mut sums).try_for_each(|(&frame, sums)| -> Result<()> {
            let counts = scan.frame(frame, piece.clone())?;
            for (row, counts) in counts.outer_iter().enumerate() {
                let band = sums.row_mut((first + row - rows.start) / height);
                ndarray::azip!((sum in band, &count in counts, &flat in flat.row(row), &dark in dark.row(row)) {
                    let value = (count - dark) / (flat - dark);
                    if value.is_finite() && (value > 0.0 || !is_light) {
                        *sum = (sum.0 + value, sum.1 + 1.0);
                    }
                });
            }
            Ok(())
        })?;
    }
    let integrals = |sums: Array2<(f32, f32)>| {
        let mut means =
            sums.mapv(|(sum, count)| if is_light { -(sum / count).ln() } else { sum / count });
        for mut band in means.outer_iter_mut() {
            let mut good = band.iter().copied().find(|value| value.is_finite()).unwrap_or(0.0);
            band.map_inplace(|value| if value.is_finite() { good = *value } else { *value = good });
        }
        means
    };
    Ok(sums.into_par_iter().map(integrals).collect())
}
