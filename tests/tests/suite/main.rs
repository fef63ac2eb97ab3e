//! The library's tests, on every backend that this machine has.
#![cfg(not(target_family = "wasm"))]

mod beamline;
mod blur;
mod corrections;
mod devices;
mod endurance;
mod filters;
mod fourier;
mod launches;
mod matching;
mod parsers;
mod pictures;
mod pipeline;
mod safety;
mod scans;
mod sift;
mod tomography;

use cubelens::Border;
use cubelens_tests::{cases, environment};
use proptest::test_runner::{Config, RngSeed};

const BORDERS: [Border; 5] =
    [Border::Reflect, Border::Mirror, Border::Nearest, Border::Wrap, Border::Constant];

/// Few cases, since each compiles kernels. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for others.
fn seeded(cases: u32) -> Config {
    let mut config =
        Config { failure_persistence: None, max_shrink_iters: 20, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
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
