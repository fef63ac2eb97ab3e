//! Reads views as line integrals, with neighbouring rows averaged.

use std::ops::Range;

use ndarray::{Array2, ArrayView1, ArrayView2, s};
use rayon::prelude::*;

use super::band::{RowMean, to_integrals};
use super::opposites::{View, frames_of};
use super::projections::Frames;
use crate::Result;
use crate::tomography::statistics::{deviation, median, quantile};

/// Rows are averaged into at most so many bands.
const BANDS: usize = 32;
/// The rows that are in memory at once, unless more are compressed together.
const PIECE_ROWS: usize = 64;

/// Whether the sample leaves the detector on its left and on its right.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overhang {
    pub leaves: [bool; 2],
    /// In some rows it leaves on that side, and not on the other.
    pub leaves_only: [bool; 2],
}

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
        let (all, height) = (rows.len(), rows.len().div_ceil(BANDS));
        let offsets = (0..all)
            .step_by(height)
            .map(|first| (first + all.min(first + height)) as f64 / 2.0 - all as f64 / 2.0);
        let frame = |frame| {
            bands[frames.partition_point(|&other| other < frame)].slice(s![.., columns.clone()])
        };
        Ok(Self::of(frame, pairs, offsets.collect()))
    }

    /// Views of one band, from some columns of line integrals `(angles, columns)`.
    pub fn of_sinogram(
        integrals: ArrayView2<f32>,
        columns: Range<usize>,
        pairs: &[[View; 2]],
    ) -> Self {
        Self::of(|frame| integrals.slice(s![frame..=frame, columns.clone()]), pairs, vec![0.0])
    }

    fn of<'a>(
        frame: impl Fn(usize) -> ArrayView2<'a, f32> + Sync,
        pairs: &[[View; 2]],
        offsets: Vec<f64>,
    ) -> Self {
        let view = |view: &View| {
            let mut sum = Array2::zeros(frame(view[0].0).dim());
            for &(index, weight) in view {
                sum.zip_mut_with(&frame(index), |sum, &value| *sum += weight * f64::from(value));
            }
            sum
        };
        Self { pairs: pairs.par_iter().map(|pair| pair.each_ref().map(view)).collect(), offsets }
    }

    /// Where the sample leaves the detector, in a fifth of the views or more.
    pub fn overhang(&self) -> Overhang {
        let lines = |band| self.pairs.iter().flatten().map(move |view| view.row(band));
        let of_band = |band: usize| {
            let line = self.pairs[0][0].row(band);
            let width = (line.len() / 48).max(3);
            let noise = deviation(line.windows(2).into_iter().map(|pair| pair[1] - pair[0]))
                / (width as f64).sqrt();
            let end = |line: ArrayView1<f64>| median(line.iter().take(width).copied());
            let ends = [1, -1].map(|step| {
                let all = Vec::from_iter(lines(band).map(|line| end(line.slice(s![..;step]))));
                let [usual, high] = [0.5, 0.8].map(|share| quantile(all.iter().copied(), share));
                if high > 5.0 * noise { high } else { usual }
            });
            let peak = median(
                lines(band)
                    .step_by(self.pairs.len().div_ceil(4))
                    .map(|line| quantile(line.iter().copied(), 0.98)),
            );
            (ends, noise, peak)
        };
        let bands: Vec<_> = (0..self.offsets.len()).into_par_iter().map(of_band).collect();
        let peak = bands.iter().fold(0.0, |most, band| band.2.max(most));
        let mut overhang = Overhang::default();
        for (ends, noise, _) in bands {
            for side in 0..2 {
                // A tipped beam takes from one end what it adds to the other.
                let leaves = ends[side] + ends[1 - side].min(0.0) > (0.1 * peak).max(2.5 * noise);
                overhang.leaves[side] |= leaves;
                overhang.leaves_only[side] |= leaves && ends[1 - side] < 0.25 * ends[side];
            }
        }
        overhang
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
    let integrals = |(means, &frame): (Vec<RowMean>, &usize)| {
        let mut integrals = Array2::zeros((bands, columns));
        for (mut band, mean) in integrals.outer_iter_mut().zip(means) {
            band.assign(&mean.finish());
            to_integrals(band, is_light);
        }
        integrals - scan.air(frame)
    };
    Ok(means.into_par_iter().zip(frames).map(integrals).collect())
}
