//! Estimates that a few outliers do not move.

/// The value that this share of the values are below, or NaN if there are none.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_by(f64::total_cmp);
    let place = share * (sorted.len() as f64 - 1.0);
    let at = |place: f64| sorted.get(place as usize).copied().unwrap_or(f64::NAN);
    (at(place.floor()) + at(place.ceil())) / 2.0
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

/// The standard deviation of normal errors about zero, from the median of their sizes.
pub fn deviation(errors: impl IntoIterator<Item = f64>) -> f64 {
    1.4826 * median(errors.into_iter().map(f64::abs))
}

/// Where the parabola through three evenly spaced values has its vertex, in steps from the middle one.
pub fn vertex([before, own, after]: [f64; 3]) -> f64 {
    0.5 * (before - after) / (before - 2.0 * own + after)
}

/// The factors of the `N` terms that fit some values best, by least squares. Each sample has its terms and its
/// value. A factor that the samples do not tell comes out small.
pub fn fit<const N: usize>(samples: impl IntoIterator<Item = ([f64; N], f64)>) -> [f64; N] {
    let (mut normal, mut factors) = ([[0.0; N]; N], [0.0; N]);
    for (terms, value) in samples {
        for i in 0..N {
            factors[i] += terms[i] * value;
            (0..N).for_each(|j| normal[i][j] += terms[i] * terms[j]);
        }
    }
    (0..N).for_each(|i| normal[i][i] += 1e-10 * normal[i][i] + 1e-30);
    for pivot in 0..N {
        for row in (0..N).filter(|&row| row != pivot) {
            let share = normal[row][pivot] / normal[pivot][pivot];
            normal[row] = std::array::from_fn(|j| normal[row][j] - share * normal[pivot][j]);
            factors[row] -= share * factors[pivot];
        }
    }
    std::array::from_fn(|i| factors[i] / normal[i][i])
}

/// Sorts each column of finite values by Batcher's merge exchange (Knuth, The Art of Computer Programming 3,
/// algorithm 5.2.2 M). Its comparisons are the same for all columns, and so take vector instructions.
#[cfg(feature = "io")]
pub fn sort_columns(values: &mut ndarray::Array2<f32>) {
    const TILE: usize = 128;
    let (count, columns) = values.dim();
    let top = count.next_power_of_two() / 2;
    let mut exchanges = Vec::new();
    for bit in std::iter::successors(Some(top), |bit| Some(bit / 2)).take_while(|&bit| bit > 0) {
        let merges =
            std::iter::successors(Some(top), |run| Some(run / 2)).take_while(|&run| run > bit);
        for (gap, side) in [(bit, 0)].into_iter().chain(merges.map(|run| (run - bit, bit))) {
            exchanges.extend(
                (0..count - gap).filter(|low| low & bit == side).map(|low| (low, low + gap)),
            );
        }
    }
    let values = values.as_slice_mut().expect("it is contiguous");
    for tile in crate::pieces(0..columns, TILE) {
        for &(low, high) in &exchanges {
            let (above, below) = values.split_at_mut(high * columns);
            for (a, b) in
                above[low * columns..][tile.clone()].iter_mut().zip(&mut below[tile.clone()])
            {
                (*a, *b) = (if *a < *b { *a } else { *b }, if *a < *b { *b } else { *a });
            }
        }
    }
}

#[cfg(all(test, feature = "io"))]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::options::tests::seeded())]

        #[test]
        fn each_column_is_sorted(count in 1..70usize, values in prop::collection::vec(-9.0..9.0f32, 70 * 130)) {
            let given = ndarray::Array2::from_shape_vec((count, 130), values[..count * 130].into()).unwrap();
            let mut sorted = given.clone();
            super::sort_columns(&mut sorted);
            for (actual, column) in sorted.columns().into_iter().zip(given.columns()) {
                let mut expected = column.to_vec();
                expected.sort_by(f32::total_cmp);
                prop_assert_eq!(actual.to_vec(), expected);
            }
        }
    }
}
