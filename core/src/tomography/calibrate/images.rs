//! Small copies of whole frames, for the estimators that need all their rows.

use ndarray::{Array2, Array3, ArrayView2, ArrayViewMut2, Axis, s};
use rayon::prelude::*;

use super::band::{RowMean, to_integrals};
use super::projections::Frames;
use crate::Result;
use crate::blur::gaussian_taps;

/// The line integrals of some frames, with so many rows and columns as one.
pub fn read_binned(scan: &dyn Frames, frames: &[usize], bin: [usize; 2]) -> Result<Array3<f32>> {
    let [_, height, width] = scan.shape();
    let [rows, columns] = [height / bin[0], width / bin[1]];
    let fields = scan.fields(0..height)?;
    let is_light = fields.is_some();
    let [flat, dark] =
        fields.unwrap_or_else(|| [1.0, 0.0].map(|it| Array2::from_elem((height, width), it)));
    let beam = flat - &dark;
    let mut images = Array3::zeros((frames.len(), rows, columns));
    let each = Vec::from_iter(images.outer_iter_mut().zip(frames));
    each.into_par_iter().try_for_each(|(mut image, &frame)| -> Result<()> {
        let counts = scan.frame(frame, 0..height)?;
        for (row, mut line) in image.outer_iter_mut().enumerate() {
            let mut mean = RowMean::new(width, if is_light { 0.0 } else { f32::NEG_INFINITY });
            for own in row * bin[0]..(row + 1) * bin[0] {
                mean.add(counts.row(own), beam.row(own), dark.row(own));
            }
            for (value, some) in line.iter_mut().zip(mean.finish().exact_chunks(bin[1])) {
                *value = some.sum() / bin[1] as f32;
            }
            to_integrals(line, is_light);
        }
        image -= scan.air(frame);
        Ok(())
    })?;
    Ok(images)
}

/// With so many rows and columns as one. What fills no block is dropped.
pub fn binned(image: ArrayView2<f32>, bin: [usize; 2]) -> Array2<f32> {
    ndarray::Zip::from(image.exact_chunks(bin))
        .map_collect(|block| block.sum() / block.len() as f32)
}

/// Blurs along one axis by a Gaussian of so many pixels, with the edges repeated.
pub fn blur_along(mut image: ArrayViewMut2<f32>, axis: usize, sigma: f64) {
    let taps = gaussian_taps(sigma);
    let (source, last) = (image.to_owned(), image.len_of(Axis(axis)) - 1);
    for (place, mut line) in image.axis_iter_mut(Axis(axis)).enumerate() {
        line.fill(0.0);
        for (tap, &weight) in taps.iter().enumerate() {
            let other = (place + tap).saturating_sub(taps.len() / 2).min(last);
            line.scaled_add(weight as f32, &source.index_axis(Axis(axis), other));
        }
    }
}

pub fn blurred(image: ArrayView2<f32>, sigma: f64) -> Array2<f32> {
    let mut image = image.to_owned();
    (0..2).for_each(|axis| blur_along(image.view_mut(), axis, sigma));
    image
}

/// Half the difference between each pixel's neighbours along an axis, and zero at its ends.
pub fn slopes(image: ArrayView2<f32>, axis: usize) -> Array2<f32> {
    let mut slopes = Array2::zeros(image.dim());
    let (image, mut inner) = match axis {
        0 => (image, slopes.view_mut()),
        _ => (image.reversed_axes(), slopes.view_mut().reversed_axes()),
    };
    if image.nrows() > 2 {
        let steps = &image.slice(s![2.., ..]) - &image.slice(s![..-2, ..]);
        inner.slice_mut(s![1..image.nrows() - 1, ..]).assign(&(steps / 2.0));
    }
    slopes
}

/// Between the pixels, by linear interpolation. Past an edge it is the edge's value.
pub fn sample(image: ArrayView2<f32>, place: [f64; 2]) -> f32 {
    let [(above, below, down), (left, right, across)] = [0, 1].map(|axis| {
        let last = image.len_of(Axis(axis)) - 1;
        let at = place[axis].clamp(0.0, last as f64);
        (at as usize, (at as usize + 1).min(last), at.fract() as f32)
    });
    let in_row = |row| image[(row, left)] + across * (image[(row, right)] - image[(row, left)]);
    in_row(above) + down * (in_row(below) - in_row(above))
}

/// It rises from 0 at either end of an axis of `len` pixels to 1 at `width` inside them.
pub fn fade(place: f64, len: usize, width: f64) -> f32 {
    let share = ((place + 0.5).min(len as f64 - 0.5 - place) / width).clamp(0.0, 1.0);
    (share * share * (3.0 - 2.0 * share)) as f32
}

/// The line integrals of a scan whose frames have been moved by their rows and columns.
pub struct Shifted<'a>(pub &'a dyn Frames, pub &'a [[f64; 2]]);

impl Frames for Shifted<'_> {
    fn shape(&self) -> [usize; 3] {
        self.0.shape()
    }

    fn rows_together(&self) -> usize {
        self.0.rows_together()
    }

    fn frames_together(&self) -> usize {
        self.0.frames_together()
    }

    fn air(&self, index: usize) -> f32 {
        self.0.air(index)
    }

    fn fields(&self, _: std::ops::Range<usize>) -> Result<Option<[Array2<f32>; 2]>> {
        Ok(None)
    }

    fn frames(
        &self,
        frames: std::ops::Range<usize>,
        rows: std::ops::Range<usize>,
    ) -> Result<Array3<f32>> {
        let (shifts, [_, height, columns]) = (&self.1[frames.clone()], self.shape());
        let reach = shifts.iter().fold(0.0, |most, it| it[0].abs().max(most)) as usize + 1;
        let read = rows.start.saturating_sub(reach)..height.min(rows.end + reach);
        let (mut stored, fields) =
            (self.0.frames(frames, read.clone())?, self.0.fields(read.clone())?);
        if let Some([flat, dark]) = &fields {
            stored = (stored - dark) / (flat - dark);
        }
        stored.rows_mut().into_iter().for_each(|line| to_integrals(line, fields.is_some()));
        Ok(Array3::from_shape_fn((shifts.len(), rows.len(), columns), |(view, row, column)| {
            let [dy, dx] = shifts[view];
            let place = [(rows.start + row - read.start) as f64 - dy, column as f64 - dx];
            sample(stored.index_axis(Axis(0), view), place)
        }))
    }
}
