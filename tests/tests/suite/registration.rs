//! Shifts that are right or unsure, and the drift of a stack.

use cubelens::register::{self, Drift, Options, Reference};
use cubelens::separable;
use cubelens::{Border, blur};
use cubelens_tests::cases::registration::{SHAPE, spots};
use cubelens_tests::environment::devices;
use cubelens_tests::noise;
use ndarray::{Array2, s};
use proptest::prelude::*;

use crate::{seeded, some_devices};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_sure_shift_is_right_however_blurred_the_pictures(
        sigma in prop_oneof![0.5..2.0, 2.0..16.0],
        (down, right) in (0..20usize, 0..20usize),
        hot_pixels in 0..20usize,
        seed in any::<u64>(),
        devices in some_devices(2),
    ) {
        for device in devices {
            let options = blur::Options { convolution: separable::Options { border: Border::Wrap, ..Default::default() }, ..blur::Options::gaussian(sigma) };
            let scene = noise((1, 148, 148, 1), seed) * (sigma as f32 * 1e3) + 2e3;
            let scene = blur::picture(&device, scene.view(), options).unwrap().mapv(f32::round);
            let [first, second] = [(10, 10), (down, right)].map(|(top, left)| {
                let mut view = scene.slice(s![0, top..top + 128, left..left + 128, 0]).to_owned();
                (0..hot_pixels).for_each(|number| view[(6 * number, 37 * number % 128)] = 65_535.0);
                device.upload(view.view()).unwrap()
            });
            let found = register::Plan::new(&device, (128, 128)).unwrap().run(&first, &second).unwrap();
            let error = (found.dy - 10.0 + down as f64).hypot(found.dx - 10.0 + right as f64);
            prop_assert!(if found.is_sure { error < 1.0 } else { sigma > 2.0 }, "{found:?} on {device:?}");
            prop_assert_eq!(found.warning().is_none(), found.is_sure);
        }
    }
}

#[test]
fn drift_is_followed_past_a_blank_page() {
    let path = [[0.0, 0.0], [1.4, -0.7], [2.9, -2.2], [2.9, -2.2], [5.25, -3.5]];
    let mut pages = path.map(spots);
    pages[3] = Array2::zeros(SHAPE);
    for device in devices() {
        for to in [Reference::First, Reference::Previous, Reference::Mean] {
            let options = Options { to };
            let mut drift = Drift::new(&device, SHAPE, options).unwrap();
            for (number, (page, [down, right])) in pages.iter().zip(path).enumerate() {
                let found = drift.next_page(&device.upload(page.view()).unwrap()).unwrap();
                let error = (found.dy + down).hypot(found.dx + right);
                assert!(
                    error < 0.1 && found.is_sure == (number != 3),
                    "{to:?}, {number}: {found:?}"
                );
            }
        }
    }
}
