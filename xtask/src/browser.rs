//! Runs the test crate's cases in headless Chromium.

use anyhow::{Result, ensure};

use crate::setup::Browser;
use crate::webdriver::Session;
use crate::{server, wasm};

const PAGE: &str = "<!doctype html><title>cubelens tests</title><link rel=icon href=data:,>";

/// A panic leaves its promise pending, but raises an error event.
const SCRIPT: &str = "return new Promise((resolve, reject) => {
    addEventListener('error', event => reject(event.error));
    import('./module.js').then(async it => { await it.default(); return it.run_cases(); })
        .then(resolve, reject);
})";

pub fn test(tools: &Browser) -> Result<()> {
    let folder = tempfile::tempdir()?;
    wasm::build("cubelens-tests", folder.path())?;
    std::fs::write(folder.path().join("index.html"), PAGE)?;
    let session = Session::start(tools, true)?;
    session.visit(&server::serve(folder.path().into())?)?;

    let outcome = session.evaluate(SCRIPT);
    let complaints = session.complaints()?;
    complaints.iter().for_each(|line| println!("console: {line}"));
    let lines: Vec<String> = serde_json::from_value(outcome?)?;
    lines.iter().for_each(|line| println!("{line}"));
    let passed = lines.iter().filter(|line| line.starts_with("ok ")).count();
    println!("chromium: {passed} passed, {} failed", lines.len() - passed);
    ensure!(passed > 0 && passed == lines.len(), "tests failed in Chromium");
    ensure!(complaints.is_empty(), "Chromium's console has warnings or errors");
    Ok(())
}
