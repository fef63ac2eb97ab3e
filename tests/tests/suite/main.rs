//! The library's tests, on every backend that this machine has.
#![cfg(not(target_family = "wasm"))]

mod arrays;
mod auto;
mod beamline;
mod beams;
mod blur;
mod calibration;
mod choice;
mod corrections;
mod devices;
mod endurance;
mod facilities;
mod faults;
mod filters;
mod fourier;
mod frames;
mod launches;
mod looking;
mod many_cases;
mod matching;
mod options;
mod ordinary;
mod parsers;
mod pictures;
mod pipeline;
mod registration;
mod safety;
mod scanners;
mod scans;
mod series;
mod sift;
mod solvers;
mod source;
mod steps;
mod tomography;
mod trajectories;
mod volumes;

use cubelens::{Border, Device};
use cubelens_tests::{cases, environment};
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed};

const BORDERS: [Border; 5] =
    [Border::Reflect, Border::Mirror, Border::Nearest, Border::Wrap, Border::Constant];

const CASES: u32 = 64;

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for more or other cases.
fn seeded() -> Config {
    let mut config =
        Config { failure_persistence: None, max_shrink_iters: 20, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = CASES;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}

/// The CPU, and in about `gpu_cases` of all cases the GPUs too. That is for properties whose every
/// case compiles kernels; `many_cases` has those that reuse them.
fn some_devices(gpu_cases: u32) -> impl Strategy<Value = Vec<Device>> {
    let on_gpus = proptest::bool::weighted(f64::from(gpu_cases) / f64::from(CASES)).no_shrink();
    on_gpus.prop_map(|on_gpus| {
        if on_gpus { environment::property_devices() } else { vec![environment::cpu()] }
    })
}

/// The message of a call that must fail.
fn refusal<T, E: ToString>(outcome: Result<T, E>) -> String {
    outcome.err().expect("the call is refused").to_string()
}

/// Whether this process runs only the test `name`. If not, this has another one do so.
fn is_alone(name: &str) -> bool {
    if std::env::var_os("CUBELENS_ALONE").is_some() {
        return true;
    }
    let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
    let output = alone.arg(name).env("CUBELENS_ALONE", "1").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("ok. 1 passed"), "{text}");
    false
}

#[test]
fn the_browsers_cases_pass_natively() {
    for device in environment::devices() {
        for (name, case) in cases::ALL {
            if let Err(why) = pollster::block_on(case(&device)) {
                panic!("{name} on {device:?}: {why}");
            }
        }
    }
}
