//! Long use of plans, and use from several threads.

use cubelens::tomography::{Geometry, Phantom};
use cubelens::{Device, blur, fft, filter, matching, register, sift, tomography};
use cubelens_tests::cases::sift::texture;
use cubelens_tests::environment::{backends, devices};
use ndarray::{Array2, Axis};

const SIDE: usize = 24;

/// Each call runs one of each kind of plan, on data of this seed, and gives a value from each.
fn round_of_plans(device: &Device, seed: u64) -> impl FnMut() -> [f32; 6] {
    let shape = (SIDE, SIDE);
    let geometry = Geometry::half_turn(SIDE, 30);
    let photo: Array2<u8> = texture(shape, seed);
    let picture = device.upload(photo.view()).unwrap().to_f32().unwrap();
    let sinogram = Phantom::shepp_logan(8.0 + seed as f64).sinogram(&geometry);
    let scan = device.upload(sinogram.insert_axis(Axis(1)).view()).unwrap();
    let bank = filter::generate(device, &[filter::Kernel::dog(0.5)]).unwrap();

    let mut recon = tomography::Plan::new(device, &geometry, Default::default()).unwrap();
    let mut fft = fft::RealPlan::new(device, &[SIDE, SIDE], Default::default()).unwrap();
    let mut blur = blur::Plan::new(device, shape, Default::default()).unwrap();
    let mut filter = filter::Plan::new(device, shape, bank, Default::default()).unwrap();
    let mut register = register::Plan::new(device, shape).unwrap();
    let mut sift = sift::Plan::new(device, shape, Default::default()).unwrap();
    let mut matcher = matching::Matcher::new(device, Default::default()).unwrap();
    move || {
        let blurred = blur.run(&picture).unwrap();
        let descriptors =
            device.upload(sift.run(photo.view()).unwrap().descriptors.view()).unwrap();
        [
            recon.run(&scan).unwrap().download().unwrap().sum(),
            fft.run(&blurred).unwrap().download().unwrap().sum().im,
            filter.run(&picture).unwrap().download().unwrap()[(0, 5, 5)],
            register.run(&picture, &blurred).unwrap().dx as f32,
            descriptors.download().unwrap().mapv(f32::from).sum(),
            matcher.matches(&descriptors, &descriptors).unwrap().len() as f32,
        ]
    }
}

/// Only Linux tells it so simply.
fn resident_kibibytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    line.split_whitespace().next()?.parse().ok()
}

#[test]
fn a_thousand_runs_give_the_same_bits_in_the_same_memory() {
    // Other tests would add to this process's memory.
    if !crate::is_alone("a_thousand_runs") {
        return;
    }
    for &backend in backends() {
        let device = Device::open(cubelens::DeviceOptions::default().backend(backend)).unwrap();
        let mut round = round_of_plans(&device, 1);
        let first = round();
        let mut memory_after = |runs: usize| {
            (0..runs).for_each(|run| assert_eq!(round(), first, "{device:?}, run {run}"));
            (device.memory_used(), resident_kibibytes().unwrap_or(0))
        };
        let early = memory_after(100);
        let late = memory_after(900);
        assert_eq!(early.0, late.0, "{device:?}");
        assert!(late.1 < early.1 + 4096, "{device:?}: {} KiB became {}", early.1, late.1);
    }
}

#[test]
fn threads_that_share_a_device_get_what_each_would_alone() {
    for device in &devices() {
        let alone = [1, 2].map(|seed| (seed, round_of_plans(device, seed)()));
        assert_ne!(alone[0].1, alone[1].1);
        std::thread::scope(|scope| {
            for (seed, expected) in alone {
                scope.spawn(move || {
                    let mut round = round_of_plans(device, seed);
                    (0..30).for_each(|_| assert_eq!(round(), expected, "{device:?}"));
                });
            }
        });
    }
}
