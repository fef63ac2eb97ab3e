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

use anyhow::Result;

use process::{cargo, run, timed};

const USAGE: &str = "usage: cargo xtask TASK
  test     set up what is missing, and run every test
  browser  run only the tests in Chromium
  page     run only the page's and the JavaScript package's
  python   run only the Python package's
  web      build the page and serve it; with --out DIR, only write it there
  sanitize run every kernel under compute-sanitizer, on CUDA; a test binary may be named
  lint     run rustfmt, rustdoc, clippy for this machine and for wasm32, ruff and mypy,
           and type-check for Windows and macOS";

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
    setup::vulkan()?;
    setup::mpi()?;
    let tools = setup::browser()?;
    let python = python::Environment::new()?;
    run(&mut cargo("test --locked --no-run"))?;
    let tell = |error: &anyhow::Error| eprintln!("a part has failed: {error:#}");
    // Much of the browser's part keeps only one core busy.
    std::thread::scope(|scope| {
        let in_browser = scope.spawn(|| test_in_browser(&tools, &python).inspect_err(tell));
        let native = test_natively(&python).inspect_err(tell);
        native.and(in_browser.join().expect("it does not panic"))
    })
}

fn test_in_browser(tools: &setup::Browser, python: &python::Environment) -> Result<()> {
    timed("the cases in Chromium", || browser::test(tools))?;
    timed("the page in Chromium", || page::test(tools, python))
}

fn test_natively(python: &python::Environment) -> Result<()> {
    let required = required();
    run(cargo("test --locked").env("CUBELENS_REQUIRE", &required))?;
    eprintln!("Every kernel once more, checking each access:");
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
    let libraries = "--package cubelens --package cubelens-io --package cubelens-backends";
    run(cargo(&format!("doc --locked --no-deps {libraries}")).env("RUSTDOCFLAGS", "-D warnings"))?;
    let for_browser = "--workspace --exclude cubelens-cli --exclude cubelens-python --exclude xtask --lib --tests";
    run(&mut cargo(&format!(
        "clippy --locked {for_browser} --target {} -- -D warnings",
        wasm::TARGET
    )))?;
    platforms::check()
}
