//! The correction, a row at a time.

use rayon::prelude::*;

use super::{Conversion, Frames, SEARCH, Sample};

/// Gives the number of bad pixels. `fields` are the flat and the dark of one projection.
pub fn correct<T: Sample>(
    bytes: &[u8],
    frames: &Frames,
    fields: Option<(&[f32], &[f32])>,
    conversion: Conversion,
    integrals: &mut [f32],
) -> u64 {
    let raw: &[T] = bytemuck::cast_slice(bytes);
    let [_, height, columns] = frames.shape;
    let rows = integrals.par_chunks_mut(columns).zip(raw.par_chunks(columns)).enumerate();
    rows.map(|(row, (integrals, raw))| {
        let start = row % height * columns;
        let good = |column: usize| {
            let mut value: f32 = raw[column].into();
            if let Some((flat, dark)) = fields {
                value =
                    (value - dark[start + column]) / (flat[start + column] - dark[start + column]);
            }
            let is_good = if conversion.takes_light {
                value.is_normal() && value > 0.0
            } else {
                value.is_finite()
            };
            is_good.then_some(value)
        };
        let integral = |value: f32| if conversion.takes_light { -value.ln() } else { value };
        let mut bad = 0;
        for (column, result) in integrals.iter_mut().enumerate() {
            *result = match good(column) {
                Some(value) if conversion.gives_light => value,
                Some(value) => integral(value),
                None => {
                    bad += 1;
                    let left = (0..column).rev().take(SEARCH).find_map(good).map(integral);
                    let right = (column + 1..columns).take(SEARCH).find_map(good).map(integral);
                    let mean = left.zip(right).map(|(a, b)| 0.5 * a + 0.5 * b);
                    let repaired = mean.or(left).or(right).unwrap_or(0.0);
                    if conversion.gives_light { (-repaired).exp() } else { repaired }
                }
            };
        }
        if frames.counted.contains(&(row % height)) { bad } else { 0 }
    })
    .sum()
}
