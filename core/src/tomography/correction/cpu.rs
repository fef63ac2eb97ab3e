//! The correction, a row at a time.

use rayon::prelude::*;

use super::{Frames, SEARCH, Sample};

/// Gives the number of bad pixels. `fields` are the flat and the dark of one projection.
pub fn correct<T: Sample>(
    raw: &[T],
    frames: &Frames,
    fields: Option<(&[f32], &[f32])>,
    integrals: &mut [f32],
) -> u64 {
    let [_, height, columns] = frames.shape;
    let rows = integrals.par_chunks_mut(columns).zip(raw.par_chunks(columns)).enumerate();
    rows.map(|(row, (integrals, raw))| {
        let start = row % height * columns;
        let good = |column: usize| {
            let value: f32 = raw[column].into();
            match fields {
                None => value.is_finite().then_some(value),
                Some((flat, dark)) => {
                    let (flat, dark) = (flat[start + column], dark[start + column]);
                    let transmission = (value - dark) / (flat - dark);
                    (transmission.is_normal() && transmission > 0.0).then(|| -transmission.ln())
                }
            }
        };
        let mut bad = 0;
        for (column, integral) in integrals.iter_mut().enumerate() {
            *integral = good(column).unwrap_or_else(|| {
                bad += 1;
                let left = (0..column).rev().take(SEARCH).find_map(good);
                let right = (column + 1..columns).take(SEARCH).find_map(good);
                left.zip(right).map(|(a, b)| 0.5 * a + 0.5 * b).or(left).or(right).unwrap_or(0.0)
            });
        }
        if frames.counted.contains(&(row % height)) { bad } else { 0 }
    })
    .sum()
}
