//! Development tasks: `cargo xtask test`, `web`, `lint` and others.

mod browser;
mod page;
mod platforms;
mod process;
mod python;
mod sanitize;
mod server;
mod setup;
mod vite;
mod wasm;
mod web;
mod webdriver;

use std::process::ExitCode;
use std::thread::ScopedJoinHandle;

use anyhow::Result;

use process::{cargo, run, timed};

const USAGE: &str = "usage: cargo xtask TASK
  test     set up what is missing, and run every test
  browser  run only the tests in Chromium
  page     run only the page's and the JavaScript package's
  python   run only the Python package's
  web      build the page and serve it; with --out DIR, only write it there
  sanitize run every kernel under compute-sanitizer, on CUDA; a test binary may be named
  lint     run rustfmt, rustdoc, clippy for this machine and for wasm32, ruff and mypy
  systems  type-check for Windows and macOS";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["test"] => test(),
        ["browser"] => {
            setup::browser().and_then(|tools| test_in_browser(&tools, &python::Environment::new()?))
        }
        ["page"] => {
            setup::browser().and_then(|tools| page::test(&tools, &python::Environment::new()?))
        }
        ["python"] => python::Environment::new().and_then(|python| python.test(&required())),
        ["web"] => web::serve(),
        ["web", "--out", folder] => web::write(folder.as_ref()),
        ["sanitize"] => sanitize::sanitize(None),
        ["sanitize", suite] => sanitize::sanitize(Some(suite)),
        ["lint"] => lint(),
        ["systems"] => platforms::check(),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// The backends whose absence fails a test.
fn required() -> String {
    std::env::var("CUBELENS_REQUIRE").unwrap_or_default() + ",wgpu"
}

fn test() -> Result<()> {
    let tell = |error: &anyhow::Error| eprintln!("a part has failed: {error:#}");
    let join = |thread: ScopedJoinHandle<Result<()>>| thread.join().expect("it does not panic");
    // Installing, and much of the browser's part, leave a core idle.
    std::thread::scope(|scope| {
        let build = scope.spawn(|| run(&mut cargo("test --locked --no-run")));
        setup::vulkan()?;
        setup::mpi()?;
        let (tools, python) = (setup::browser()?, python::Environment::new()?);
        std::thread::scope(|scope| {
            let in_browser = scope.spawn(|| test_in_browser(&tools, &python).inspect_err(tell));
            let native = join(build).and_then(|()| test_natively(&python)).inspect_err(tell);
            native.and(join(in_browser))
        })
    })
}

fn test_in_browser(tools: &setup::Browser, python: &python::Environment) -> Result<()> {
    timed("the cases in Chromium", || browser::test(tools))?;
    timed("the page in Chromium", || page::test(tools, python))
}

fn test_natively(python: &python::Environment) -> Result<()> {
    let required = required();
    run(cargo("test --locked --no-fail-fast -- --skip the_browsers_cases")
        .env("CUBELENS_REQUIRE", &required))?;
    eprintln!("Every kernel, checking each access:");
    run(cargo("test --locked --test suite -- the_browsers_cases launches:: many_cases::")
        .env("CUBELENS_REQUIRE", &required)
        .env("CUBELENS_CHECKED", "1")
        .env("PROPTEST_CASES", "8"))?;
    for example in ["chain", "solver", "steps"] {
        run(&mut cargo(&format!("run --locked --example {example}")))?;
    }
    python.test(&required)
}

fn lint() -> Result<()> {
    setup::rust_components()?;
    python::Environment::new()?.lint()?;
    run(&mut cargo("fmt --all --check"))?;
    run(&mut cargo("clippy --locked --workspace --all-targets -- -D warnings"))?;
    run(&mut cargo(
        "clippy --locked --package cubelens --no-default-features --lib --examples -- -D warnings",
    ))?;
    // With the examples, the dependencies have the features that clippy has just checked them with.
    run(cargo("doc --locked --no-deps --workspace --lib --examples")
        .env("RUSTDOCFLAGS", "-D warnings"))?;
    let for_browser = "--workspace --exclude cubelens-cli --exclude cubelens-python --exclude xtask --lib --tests";
    run(&mut cargo(&format!(
        "clippy --locked {for_browser} --target {} -- -D warnings",
        wasm::TARGET
    )))
}
