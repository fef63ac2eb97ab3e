//! The correction, a row at a time.

use rayon::prelude::*;

use super::{Conversion, Fields, Frames, MASKED, SEARCH, Sample};

/// Gives the number of bad pixels, and of those that are saturated.
pub fn correct<T: Sample>(
    bytes: &[u8],
    frames: &Frames,
    fields: Option<Fields>,
    (conversion, ceiling): (Conversion, f32),
    integrals: &mut [f32],
) -> [u64; 2] {
    let raw: &[T] = bytemuck::cast_slice(bytes);
    let [_, height, columns] = frames.shape;
    let rows = integrals.par_chunks_mut(columns).zip(raw.par_chunks(columns)).enumerate();
    rows.map(|(row, (integrals, raw))| {
        let start = row % height * columns;
        let references =
            fields.map(|fields| [fields.flat, fields.dark].map(|field| &field.host()[start..]));
        let drift = fields.and_then(|fields| fields.drift);
        let drift = drift.map(|drift| {
            (&drift.last_flat.host()[start..], drift.shares.host()[drift.first + row / height])
        });
        let is_saturated = |column: usize| {
            references.is_some() && (ceiling..f32::MAX).contains(&raw[column].into())
        };
        let is_masked = |column: usize| references.is_some_and(|[flat, _]| flat[column] == MASKED);
        let good = |column: usize| {
            let mut value: f32 = raw[column].into();
            if let Some([flat, dark]) = references {
                let flat = drift.map_or(flat[column], |(last, share)| {
                    flat[column] + share * (last[column] - flat[column])
                });
                value = (value - dark[column]) / (flat - dark[column]);
            }
            let is_good = if conversion.takes_light {
                value.is_normal() && value > 0.0
            } else {
                value.is_finite()
            };
            (is_good && !is_saturated(column) && !is_masked(column)).then_some(value)
        };
        let integral = |value: f32| if conversion.takes_light { -value.ln() } else { value };
        let mut bad = 0;
        let mut saturated = 0;
        for (column, result) in integrals.iter_mut().enumerate() {
            *result = match good(column) {
                Some(value) if conversion.gives_light => value,
                Some(value) => integral(value),
                None => {
                    bad += u64::from(!is_masked(column));
                    saturated += u64::from(is_saturated(column) && !is_masked(column));
                    let left = (0..column).rev().take(SEARCH).find_map(good).map(integral);
                    let right = (column + 1..columns).take(SEARCH).find_map(good).map(integral);
                    let mean = left.zip(right).map(|(a, b)| 0.5 * a + 0.5 * b);
                    let repaired = mean.or(left).or(right).unwrap_or(0.0);
                    if conversion.gives_light { (-repaired).exp() } else { repaired }
                }
            };
        }
        if frames.counted.contains(&(row % height)) { [bad, saturated] } else { [0; 2] }
    })
    .reduce(|| [0; 2], |a, b| [a[0] + b[0], a[1] + b[1]])
}
