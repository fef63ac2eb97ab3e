//! Views, copies, sums and lent memory.

use cubelens::{Backend, Complex32, ErrorKind, sift};
use cubelens_tests::cases::arrays::{check_part, check_sums};
use cubelens_tests::cases::sift::texture;
use cubelens_tests::environment::{device_options, devices};
use cubelens_tests::{complex_noise, noise};
use ndarray::{Array2, s};
use pollster::block_on;
use proptest::prelude::*;

use crate::{refusal, seeded};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_part_is_read_and_written(rows in 0..70usize, columns in prop_oneof![0..9usize, Just(64), Just(130)], ends: [prop::sample::Index; 2]) {
        let [a, b] = ends.map(|end| end.index(rows + 1));
        for device in devices() {
            let shape = (rows, columns);
            let part = a.min(b)..a.max(b);
            let outcome = block_on(check_part::<u8>(&device, shape, part.clone()))
                .and(block_on(check_part::<u16>(&device, shape, part.clone())))
                .and(block_on(check_part::<f32>(&device, shape, part)));
            prop_assert!(outcome.is_ok(), "{device:?}: {outcome:?}");
        }
    }

    #[test]
    fn sums_of_any_length_equal_f64(len in prop_oneof![0..5usize, 0..3000usize], seed: u64) {
        for device in devices() {
            let outcome = block_on(check_sums(&device, len, seed));
            prop_assert!(outcome.is_ok(), "{device:?}: {outcome:?}");
        }
    }
}

#[test]
fn an_aligned_view_takes_no_memory_and_a_wrong_one_is_refused() {
    for device in devices() {
        let values = complex_noise((4, 32), 1);
        let mut array = device.upload(values.view()).unwrap();
        let used = device.memory_used();
        let view = array.view(1..4).unwrap();
        assert_eq!(view.view(1..2).unwrap().download().unwrap(), values.slice(s![2..3, ..]));
        assert_eq!(device.memory_used(), used);
        drop(view);
        assert!(refusal(array.view(2..5)).contains("first axis"));
        // An array that takes the part's place is copied in.
        array.update(0..4, |part| device.zeros((4, 32)).map(|zeros| *part = zeros)).unwrap();
        assert_eq!(array.download().unwrap(), Array2::<Complex32>::zeros((4, 32)));
        let swapped = array.update(1..2, |part| device.zeros((2, 32)).map(|zeros| *part = zeros));
        assert!(refusal(swapped).contains("shape"));
    }
}

#[test]
#[expect(unsafe_code, reason = "it borrows an address")]
fn only_cuda_memory_is_lent_and_borrowed() {
    for device in devices() {
        let values = noise((3, 1000), 1);
        let lender = device.upload(values.view()).unwrap().try_clone().unwrap();
        if device.info().backend() != Backend::Cuda {
            assert_eq!(lender.cuda_address().unwrap_err().kind(), ErrorKind::BadInput);
            continue;
        }
        let address = lender.cuda_address().unwrap();
        let flat = values.as_slice().unwrap();
        for (first, is_shared) in [(1000, true), (1001, false)] {
            let keeper = std::sync::Arc::new(());
            let place = address + 4 * first as u64;
            // SAFETY: the lender holds so many more values there, and is idle.
            let borrower =
                unsafe { device.borrow_from_cuda::<f32, _>(place, 1999, keeper.clone()) };
            let borrower = borrower.unwrap();
            assert_eq!(borrower.cuda_address().unwrap() == place, is_shared);
            let copy = borrower.try_clone().unwrap();
            assert_eq!(std::sync::Arc::strong_count(&keeper), 1 + usize::from(is_shared));
            drop(borrower);
            assert_eq!(std::sync::Arc::strong_count(&keeper), 1);
            assert_eq!(copy.download().unwrap().to_vec(), flat[first..][..1999]);
        }
    }
}

#[test]
fn sift_cuts_a_picture_on_the_device_into_the_same_tiles() {
    let picture = texture((300, 420), 1);
    for options in device_options() {
        let device = cubelens::Device::open(options.memory_budget(16 << 20)).unwrap();
        let mut plan = sift::Plan::new(&device, picture.dim(), sift::Options::default()).unwrap();
        let features = plan.run_on_device(&device.upload(picture.view()).unwrap()).unwrap();
        assert!(features.keypoints.len() > 500 && features == plan.run(picture.view()).unwrap());
    }
}
