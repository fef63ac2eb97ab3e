//! The matcher against brute force.

use cubelens::Device;
use cubelens::matching::{Matcher, Options};
use ndarray::{Array2, ArrayView1};

use super::Outcome;
use crate::noise;

/// Descriptors of `levels` values from 0 to 255. Few levels make many distances equal.
pub fn descriptors(count: usize, levels: u8, seed: u64) -> Array2<u8> {
    let level = |value: f32| (((value + 1.0) / 2.0 * f32::from(levels)) as u8).min(levels - 1);
    noise((count, 128), seed).mapv(|it| level(it) * (255 / (levels - 1)))
}

/// The squared distance to each candidate with its index, the least first.
pub fn ranked(query: ArrayView1<u8>, candidates: &Array2<u8>) -> Vec<(u32, usize)> {
    let distance = |other: ArrayView1<u8>| {
        query.iter().zip(other).map(|(a, b)| u32::from(a.abs_diff(*b)).pow(2)).sum()
    };
    let mut ranked: Vec<_> = candidates.outer_iter().map(distance).zip(0..).collect();
    ranked.sort();
    ranked
}

/// Checks every query's two nearest neighbours.
pub async fn check_neighbours(
    device: &Device,
    queries: &Array2<u8>,
    candidates: &Array2<u8>,
) -> Outcome {
    let (first, second) = (device.upload(queries.view())?, device.upload(candidates.view())?);
    let found =
        Matcher::new(device, Options::default())?.search(&first, &second)?.download_async().await?;
    let expected = queries.outer_iter().filter_map(|query| {
        let ranked = ranked(query, candidates);
        Some((*ranked.first()?, ranked.get(1).map(|it| it.0)))
    });
    let is_right = found.iter().map(|it| ((it.nearest, it.index), it.runner_up)).eq(expected);
    if is_right {
        Ok(())
    } else {
        Err(format!("wrong for {:?} and {:?}", queries.dim(), candidates.dim()).into())
    }
}

/// Several tiles each way with many ties, and the largest sums that there can be.
pub async fn neighbours_equal_brute_force(device: &Device) -> Outcome {
    check_neighbours(device, &descriptors(150, 2, 1), &descriptors(300, 2, 2)).await?;
    let extremes = Array2::from_shape_fn((2, 128), |(row, _)| 255 * row as u8);
    check_neighbours(device, &extremes, &extremes).await
}
