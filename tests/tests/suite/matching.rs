//! Matches and homographies.

use cubelens::matching::{Homography, Matcher, Options, RansacOptions};
use cubelens_tests::cases::matching::{check_neighbours, descriptors, ranked};
use cubelens_tests::environment::{cpu, devices};
use cubelens_tests::noise;
use pollster::block_on;
use proptest::prelude::*;

use crate::{refusal, seeded};

fn any_count() -> impl Strategy<Value = usize> {
    prop_oneof![0..3usize, 126..131usize, 3..400usize]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn matches_equal_brute_force_for_every_count(
        counts in (any_count(), any_count()),
        levels in prop::sample::select(&[2u8, 255][..]),
        cross_check in any::<bool>(),
        seed in any::<u64>(),
    ) {
        let first = descriptors(counts.0, levels, seed);
        let second = descriptors(counts.1, levels, !seed);
        let expected: Vec<_> = first.outer_iter().enumerate().filter_map(|(row, query)| {
            let ranks = ranked(query, &second);
            let (nearest, index) = *ranks.first()?;
            let is_distinct = ranks.get(1).is_none_or(|second| f64::from(nearest).sqrt() < 0.99 * f64::from(second.0).sqrt());
            (is_distinct && (!cross_check || ranked(second.row(index), &first)[0].1 == row)).then_some([row, index])
        }).collect();
        for device in devices() {
            prop_assert!(block_on(check_neighbours(&device, &first, &second)).is_ok(), "{device:?}");
            let mut matcher = Matcher::new(&device, Options { ratio: 0.99, cross_check,  }).unwrap();
            let a = device.upload(first.view()).unwrap();
            let b = device.upload(second.view()).unwrap();
            prop_assert_eq!(&matcher.matches(&a, &b).unwrap(), &expected, "{:?}", device);
        }
    }
}

/// With this many tiles of candidates, one cube takes several.
#[test]
fn a_few_queries_find_their_neighbours_among_very_many() {
    let queries = descriptors(3, 2, 1);
    let candidates = descriptors(70_000, 2, 2);
    for device in devices() {
        block_on(check_neighbours(&device, &queries, &candidates)).unwrap();
    }
}

fn random_pairs(count: usize, seed: u64) -> Vec<[[f64; 2]; 2]> {
    let values = noise((count, 4), seed).mapv(|value| 400.0 + 400.0 * f64::from(value));
    values.outer_iter().map(|row| [[row[0], row[1]], [row[2], row[3]]]).collect()
}

#[test]
fn a_homography_is_found_among_twice_as_many_outliers() {
    let truth = |[x, y]: [f64; 2]| {
        [0.9 * x + 0.3 * y - 40.0, 1.1 * y - 0.2 * x + 150.0]
            .map(|coordinate| coordinate / (1.0 + 2e-4 * x - 1e-4 * y))
    };
    let mut pairs = random_pairs(600, 3);
    let jitter = noise((200, 2), 4).mapv(f64::from);
    for (pair, jitter) in pairs.iter_mut().zip(jitter.outer_iter()) {
        pair[1] = [0, 1].map(|axis| truth(pair[0])[axis] + jitter[axis]);
    }
    let found = Homography::fit(&pairs, RansacOptions::default()).unwrap().unwrap();
    assert_eq!(found.inliers, (0..200).collect::<Vec<_>>());
    for corner in [[0.0, 0.0], [800.0, 0.0], [0.0, 800.0], [800.0, 800.0]] {
        let (actual, expected) = (found.map(corner).unwrap(), truth(corner));
        assert!(
            (actual[0] - expected[0]).hypot(actual[1] - expected[1]) < 0.7,
            "{actual:?}, {expected:?}"
        );
    }
    assert_eq!(Homography::fit(&pairs, RansacOptions::default()).unwrap(), Some(found));
}

#[test]
fn unrelated_or_degenerate_pairs_have_no_homography() {
    let unrelated = random_pairs(300, 5);
    let collapsed: Vec<_> = unrelated
        .iter()
        .map(|pair| [pair[0], pair[1].map(|coordinate| 50.0 + coordinate / 800.0)])
        .collect();
    let collinear: Vec<_> = unrelated.iter().map(|pair| [[pair[0][0]; 2]; 2]).collect();
    for pairs in
        [&unrelated[..], &collapsed, &collinear, &unrelated[..3], &[], &[[[f64::NAN; 2]; 2]; 20]]
    {
        assert_eq!(Homography::fit(pairs, RansacOptions::default()).unwrap(), None);
    }
}

#[test]
fn bad_requests_are_refused() {
    let device = cpu();
    assert!(
        refusal(Matcher::new(&device, Options { ratio: f64::NAN, ..Default::default() }))
            .contains("ratio")
    );
    let short = device.zeros((3, 64)).unwrap();
    assert!(
        refusal(Matcher::new(&device, Options::default()).unwrap().matches(&short, &short))
            .contains("128")
    );
    assert!(
        refusal(Homography::fit(&[], RansacOptions { tolerance: -1.0, ..Default::default() }))
            .contains("tolerance")
    );
}
