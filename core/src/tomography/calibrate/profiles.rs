//! Reads views as line integrals, with neighbouring rows averaged.

use std::ops::Range;

use ndarray::{Array2, s};
use rayon::prelude::*;

use super::band::{RowMean, to_integrals};
use super::opposites::{View, frames_of};
use super::projections::Frames;
use crate::Result;

/// Rows are averaged into at most so many bands.
const BANDS: usize = 32;
/// The rows that are in memory at once, unless more are compressed together.
const PIECE_ROWS: usize = 64;

/// Pairs of opposite views, each as `(bands, columns)`.
pub struct Views {
    pub pairs: Vec<[Array2<f64>; 2]>,
    /// For each band, how far its middle lies below that of all the rows.
    pub offsets: Vec<f64>,
}

impl Views {
    pub fn read(
        scan: &dyn Frames,
        rows: Range<usize>,
        columns: Range<usize>,
        pairs: &[[View; 2]],
    ) -> Result<Self> {
        let frames = frames_of(pairs);
        let bands = read_bands(scan, rows.clone(), &frames)?;
        let view = |view: &View| {
            let mut sum = Array2::zeros((bands[0].nrows(), columns.len()));
            for &(frame, weight) in view {
                let values = bands[frames.partition_point(|&other| other < frame)]
                    .slice(s![.., columns.clone()]);
                sum.zip_mut_with(&values, |sum, &value| *sum += weight * f64::from(value));
            }
            sum
        };
        let (all, height) = (rows.len(), rows.len().div_ceil(BANDS));
        let offsets = (0..all)
            .step_by(height)
            .map(|first| (first + all.min(first + height)) as f64 / 2.0 - all as f64 / 2.0);
        Ok(Self {
            pairs: pairs.par_iter().map(|pair| pair.each_ref().map(view)).collect(),
            offsets: offsets.collect(),
        })
    }

    /// For each pair and each of these bands, the profile of either view.
    pub fn profiles(&self, bands: Range<usize>) -> Vec<[Vec<f64>; 2]> {
        let of_pair = |pair: &'_ [Array2<f64>; 2]| {
            Vec::from_iter(
                bands.clone().map(|band| pair.each_ref().map(|view| view.row(band).to_vec())),
            )
        };
        self.pairs.iter().flat_map(of_pair).collect()
    }

    /// Turned about the column `center` of the middle row, so that an axis of this tilt is upright.
    pub fn upright(&self, center: f64, radians: f64) -> Self {
        let (sine, cosine) = radians.sin_cos();
        let between = |at: f64, len: usize| {
            let at = at.clamp(0.0, len as f64 - 1.0);
            [(at as usize, 1.0 - at.fract()), ((at as usize + 1).min(len - 1), at.fract())]
        };
        let turn = |view: &Array2<f64>| {
            Array2::from_shape_fn(view.dim(), |(band, column)| {
                let along = self.offsets[band];
                let across = column as f64 - center;
                let down =
                    (along * cosine - across * sine - along) / (self.offsets[1] - self.offsets[0]);
                let columns = between(center + along * sine + across * cosine, view.ncols());
                let in_band = |band: usize| {
                    columns
                        .iter()
                        .map(|&(column, weight)| weight * view[(band, column)])
                        .sum::<f64>()
                };
                between(band as f64 + down, view.nrows())
                    .iter()
                    .map(|&(band, weight)| weight * in_band(band))
                    .sum()
            })
        };
        Self {
            pairs: self.pairs.par_iter().map(|pair| pair.each_ref().map(turn)).collect(),
            offsets: self.offsets.clone(),
        }
    }
}

/// `(bands, columns)` for each frame. Bad pixels are left out of the means.
fn read_bands(scan: &dyn Frames, rows: Range<usize>, frames: &[usize]) -> Result<Vec<Array2<f32>>> {
    let height = rows.len().div_ceil(BANDS);
    let columns = scan.shape()[2];
    let piece_rows = PIECE_ROWS.max(scan.rows_together());
    let bands = rows.len().div_ceil(height);
    let mut is_light = false;
    let mut means = vec![Vec::new(); frames.len()];
    for first in rows.clone().step_by(piece_rows) {
        let piece = first..rows.end.min(first + piece_rows);
        let fields = scan.fields(piece.clone())?;
        is_light = fields.is_some();
        let plain = || [1.0, 0.0].map(|level| Array2::from_elem((piece.len(), columns), level));
        let [flat, dark] = fields.unwrap_or_else(plain);
        let beam = flat - &dark;
        let empty = RowMean::new(columns, if is_light { 0.0 } else { f32::NEG_INFINITY });
        frames.par_iter().zip(&mut means).try_for_each(|(&frame, means)| -> Result<()> {
            means.resize(bands, empty.clone());
            let counts = scan.frame(frame, piece.clone())?;
            for (row, counts) in counts.outer_iter().enumerate() {
                means[(first + row - rows.start) / height].add(
                    counts,
                    beam.row(row),
                    dark.row(row),
                );
            }
            Ok(())
        })?;
    }
    let integrals = |means: Vec<RowMean>| {
        let mut integrals = Array2::zeros((bands, columns));
        for (mut band, mean) in integrals.outer_iter_mut().zip(means) {
            band.assign(&mean.finish());
            to_integrals(band, is_light);
        }
        integrals
    };
    Ok(means.into_par_iter().map(integrals).collect())
}
