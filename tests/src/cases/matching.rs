//! The matcher against brute force.

use cubelens::Device;
use cubelens::matching::{Matcher, Options, warp};
use ndarray::{Array2, ArrayView1};

use super::Outcome;
use crate::noise;

/// Descriptors of `levels` values from 0 to 255. Few levels make many distances equal.
pub fn descriptors(count: usize, levels: u8, seed: u64) -> Array2<u8> {
    let level = |value: f32| (((value + 1.0) / 2.0 * f32::from(levels)) as u8).min(levels - 1);
    noise((count, 128), seed).mapv(|value| level(value) * (255 / (levels - 1)))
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
        Some((*ranked.first()?, ranked.get(1).map(|second| second.0)))
    });
    let is_right =
        found.iter().map(|found| ((found.nearest, found.index), found.runner_up)).eq(expected);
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

/// Linear interpolation is exact on a plane.
pub async fn a_warp_moves_a_plane(device: &Device) -> Outcome {
    let matrix = [[0.9, -0.3, 8.0], [0.2, 1.1, -3.0], [1e-3, 2e-3, 1.0]];
    let plane =
        device.upload(Array2::from_shape_fn((30, 40), |(y, x)| (100 * y + x) as f32).view())?;
    let columns = device.upload(Array2::from_shape_fn((30, 40), |(_, x)| x as f32).view())?;
    let mixed = warp(&plane, matrix, (33, 45), -1.0)?.download_async().await?;
    let across = warp(&columns, matrix, (33, 45), -1.0)?.download_async().await?;
    let mut inside = 0;
    for ((row, column), &x) in across.indexed_iter() {
        let (x, y) = (f64::from(x), f64::from(mixed[(row, column)] - x) / 100.0);
        let [to_x, to_y, depth] = matrix.map(|row| row[0] * x + row[1] * y + row[2]);
        if (0.01..38.99).contains(&x) && (0.01..28.99).contains(&y) {
            inside +=
                usize::from((to_x / depth - column as f64).hypot(to_y / depth - row as f64) < 1e-3);
        }
    }
    let is_right = inside > 850 && mixed[(32, 44)] == -1.0 && mixed[(0, 0)] == -1.0;
    if is_right { Ok(()) } else { Err(format!("{inside} pixels came from their places").into()) }
}
