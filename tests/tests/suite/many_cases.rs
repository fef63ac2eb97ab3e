//! Many cases on every backend. What is compiled into a kernel comes from a short list, so only the
//! first few cases compile any.

use cubelens::separable::Method;
use cubelens::tomography::{Filter, Geometry, Options};
use cubelens_tests::cases::beams;
use cubelens_tests::cases::blur::check_separable;
use cubelens_tests::cases::filters::check_bank;
use cubelens_tests::cases::fourier::{FFT_ERROR, check_real, fft};
use cubelens_tests::cases::iteration::check_projector;
use cubelens_tests::cases::tomography::{GRIDDING_ERROR, phantom_scan, reconstruct};
use cubelens_tests::cases::{Outcome, expect_close};
use cubelens_tests::complex_noise;
use cubelens_tests::environment::property_devices;
use cubelens_tests::reference::fourier::transform;
use cubelens_tests::reference::tomography::back_projection;
use ndarray::s;
use pollster::block_on;
use proptest::prelude::*;
use proptest::sample::select;

use crate::{BORDERS, seeded};

fn on_every_device(check: impl AsyncFn(&cubelens::Device) -> Outcome) -> Result<(), TestCaseError> {
    property_devices().iter().try_for_each(|device| {
        block_on(check(device)).map_err(|why| TestCaseError::fail(format!("{device:?}: {why}")))
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn transforms_of_any_batch(length in select(&[60, 17][..]), batch in 1..300usize, inverse: bool, seed: u64) {
        let values = complex_noise((batch, length), seed);
        let expected = transform(&values, 1, inverse);
        on_every_device(async |device| {
            expect_close(&fft(device, values.view(), 1, inverse).await?, &expected, FFT_ERROR)?;
            check_real(device, &[batch, 72], 1, seed).await
        })?;
    }

    #[test]
    fn convolutions_of_any_picture(shape in (6..70usize, 9..200usize), border in select(&BORDERS[..])) {
        on_every_device(async |device| {
            check_separable(device, shape, (5, 8), border, Method::Direct).await?;
            check_bank(device, shape, (3, 4, 5), border, Method::Direct).await
        })?;
    }

    #[test]
    fn projection_and_its_adjoint_at_any_angles(
        degrees in prop::collection::vec(-400.0..400.0f64, 1..60),
        center in 23.0..30.0f64,
        rows in 1..3usize,
        seed: u64,
    ) {
        let geometry = Geometry::from_degrees(54, degrees).with_center(center);
        on_every_device(async |device| check_projector(device, &geometry, rows, seed).await)?;
    }

    #[test]
    fn back_projection_of_any_beam(
        distance in prop::option::of(45.0..400.0f64),
        degrees in -80.0..80.0f64,
        (rows, views) in (4..20usize, 3..8usize),
        center_row in -5.0..25.0f64,
        seed: u64,
    ) {
        let mut setup = beams::setup(beams::turn(views), distance, if distance.is_some() { 0.0 } else { degrees });
        (setup.rows, setup.center_row) = (rows, center_row);
        on_every_device(async |device| beams::check_sums(device, &setup, seed).await)?;
    }

    #[test]
    fn gridding_at_any_angles(
        steps in prop::collection::vec((0.0..0.9f64, -2..2i32), 40..90),
        center in 23.0..30.0f64,
        rows in 1..5usize,
        filter in select(&[Filter::Ramp, Filter::Shepp, Filter::Hann][..]),
    ) {
        // The explicit sum is for distinct directions, here uneven and from either side.
        let step = 180.0 / steps.len() as f64;
        let degrees = steps.iter().zip(0..).map(|(&(late, half_turns), count)| step * (f64::from(count) + late) + 180.0 * f64::from(half_turns));
        let geometry = Geometry::from_degrees(54, degrees).with_center(center);
        let scan = phantom_scan(&geometry, rows);
        let expected = back_projection(scan.slice(s![.., rows - 1, ..]), &geometry, filter);
        on_every_device(async |device| {
            let volume = reconstruct(device, &geometry, Options { filter, ..Default::default() }, scan.view()).await?;
            expect_close(&volume.slice(s![rows - 1, .., ..]), &expected, GRIDDING_ERROR)
        })?;
    }
}
