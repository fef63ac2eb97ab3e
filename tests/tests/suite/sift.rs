//! Properties of the extractor.

use std::f32::consts::FRAC_PI_2;

use cubelens::sift::{Features, Keypoint, Options, Plan};
use cubelens::{Device, Sample};
use cubelens_tests::cases::sift::{check_against_cpu, shared, texture};
use cubelens_tests::environment::{cpu, device_options, devices, gpus};
use ndarray::{Array2, s};
use pollster::block_on;
use proptest::prelude::*;

use crate::{refusal, seeded, some_devices};

fn extract<T: Sample>(device: &Device, picture: &Array2<T>, options: Options) -> Features {
    block_on(cubelens_tests::cases::sift::extract(device, picture, options)).unwrap()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn backends_share_their_features(shape in (120..160usize, 120..160usize), seed in any::<u64>(), devices in some_devices(3)) {
        for device in devices.into_iter().filter(|device| device.info().backend() != cubelens::Backend::Cpu) {
            let outcome = block_on(check_against_cpu(&device, &texture(shape, seed), Options::default()));
            prop_assert!(outcome.is_ok(), "{device:?}: {outcome:?}");
        }
    }

    /// Halving keeps the even pixels, so only the first octave turns and shifts exactly.
    #[test]
    fn features_follow_a_quarter_turn_and_a_shift(seed in any::<u64>(), down in 0..9usize, right in 0..9usize, devices in some_devices(3)) {
        let picture = texture((80, 90), seed);
        let options = Options { octaves: Some(1), ..Default::default() };
        for device in devices {
            let original = extract(&device, &picture, options.clone());
            let turned = extract(&device, &picture.t().slice(s![.., ..;-1]).to_owned(), options.clone());
            prop_assert!(shared(&turned, &original, |keypoint| Some([79.0 - keypoint.y, keypoint.x, keypoint.angle + FRAC_PI_2])) > 0.98);
            let shifted = extract(&device, &picture.slice(s![down.., right..]).to_owned(), options.clone());
            let moved = |keypoint: &Keypoint| (keypoint.x.min(keypoint.y) > 35.0).then_some([keypoint.x - right as f32, keypoint.y - down as f32, keypoint.angle]);
            prop_assert!(shared(&shifted, &original, moved) > 0.98);
        }
    }
}

#[test]
fn the_other_options_agree_between_backends_too() {
    let options =
        Options { layers: 2, double: false, upright: true, root_sift: false, ..Default::default() };
    for device in gpus() {
        block_on(check_against_cpu(&device, &texture((150, 150), 2), options.clone())).unwrap();
    }
}

#[test]
fn runs_repeat_to_the_bit_and_limits_keep_the_strongest() {
    let picture = texture((64, 80), 1);
    for device in devices() {
        let mut plan = Plan::new(&device, (64, 80), Options::default()).unwrap();
        let all = plan.run(picture.view()).unwrap();
        assert!(
            all.keypoints.len() > 64 * 80 / 48 + 1
                && all.keypoints.is_sorted_by(|a, b| a.response >= b.response)
        );
        assert_eq!(plan.run(picture.view()).unwrap(), all);
        assert_eq!(
            extract(&device, &picture, Options { max_features: Some(9), ..Default::default() })
                .keypoints,
            all.keypoints[..9]
        );

        let masked = extract(
            &device,
            &picture,
            Options {
                mask: Some(Array2::from_shape_fn((64, 80), |at| at.1 < 30)),
                ..Default::default()
            },
        );
        assert!(
            masked.keypoints.iter().eq(all.keypoints.iter().filter(|keypoint| keypoint.x < 29.5))
        );
    }
}

/// The budget cuts the first two octaves into tiles both ways, and leaves the rest to another round.
#[test]
fn tiles_give_the_features_of_the_whole() {
    let fine = texture((210, 296), 4);
    let coarse = texture((60, 85), 5);
    let picture = Array2::from_shape_fn((419, 591), |(y, x)| {
        fine[(y / 2, x / 2)] / 3 + coarse[(y / 7, x / 7)] / 3 * 2
    });
    let same = |keypoint: &Keypoint| Some([keypoint.x, keypoint.y, keypoint.angle]);
    for options in device_options() {
        let whole = extract(&Device::open(options.clone()).unwrap(), &picture, Options::default());
        let tiled = extract(
            &Device::open(options.memory_budget(24 << 20)).unwrap(),
            &picture,
            Options::default(),
        );
        assert!(whole.keypoints.iter().filter(|keypoint| keypoint.sigma > 4.0).count() > 100);
        assert!(tiled.keypoints.len().abs_diff(whole.keypoints.len()) <= 2);
        assert!(shared(&tiled, &whole, same) > 0.998 && shared(&whole, &tiled, same) > 0.998);
    }
}

#[test]
fn blank_and_tiny_pictures_have_no_features() {
    for (device, shape) in devices()
        .iter()
        .flat_map(|device| [(0, 0), (1, 1), (3, 500), (64, 80)].map(|shape| (device, shape)))
    {
        let features = extract(device, &Array2::from_elem(shape, f32::NAN), Options::default());
        assert!(features.keypoints.is_empty() && features.descriptors.dim() == (0, 128));
    }
}

#[test]
fn bad_requests_are_refused() {
    let refused = |shape, options| refusal(Plan::new(&cpu(), shape, options));
    assert!(refused((9, 9), Options { layers: 0, ..Default::default() }).contains("layers"));
    assert!(
        refused((9, 9), Options { range: Some(f64::NAN), ..Default::default() }).contains("range")
    );
    assert!(
        refused((9, 9), Options { mask: Some(Array2::default((9, 8))), ..Default::default() })
            .contains("mask")
    );
    assert!(refused((1 << 30, 1 << 30), Options::default()).contains("too large"));
}
