//! Runs `web/tests/page.js` in headless Chromium, on WebGPU and on the CPU.
//!
//! The script is a generator. It yields the names of tests that have passed, keys to press, and the
//! commands that the page shows, which are run here on the CPU for it to compare with.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::process::{cargo, root, run};
use crate::setup::Browser;
use crate::webdriver::Session;
use crate::{python, server, vite, wasm, web};

pub fn test(tools: &Browser, python: &python::Environment) -> Result<()> {
    run(&mut cargo("test --locked --no-run --test command"))?;
    let site = tempfile::tempdir()?;
    // The page must work below any prefix.
    let folder = site.path().join("some/prefix");
    web::write(&folder)?;
    web::copy(&root().join("web/tests"), &folder.join("tests"))?;
    run(python.command("python web/tests/inputs.py").arg(folder.join("inputs")))?;
    let url = server::serve(site.path().into())? + "some/prefix/";

    // The page prefers the CPU to an adapter in software, unless it is asked.
    for (has_webgpu, query, suite) in
        [(false, "", "onCpu"), (true, "?backend=wgpu", "onWebGpu"), (true, "", "byDefault")]
    {
        let session = Session::start(tools, has_webgpu)?;
        session.visit(&format!("{url}{query}"))?;
        session.evaluate(&format!(
            "return import('./tests/page.js').then(it => void (window.steps = it.{suite}()))"
        ))?;
        let mut answer = Value::Null;
        let mut passed = 0;
        loop {
            let step = session.evaluate(&format!("return window.steps.next({answer})"));
            let complaints = session.complaints()?;
            // Chromium itself remarks on a request for an adapter that it lacks.
            let complaints: Vec<_> = complaints
                .iter()
                .filter(|line| has_webgpu || !line.contains("No available adapters"))
                .collect();
            ensure!(complaints.is_empty(), "Chromium's console has {complaints:#?}");
            answer = match &step?["value"] {
                Value::Null => break,
                Value::String(name) => {
                    println!("ok page: {name}");
                    passed += 1;
                    Value::Null
                }
                Value::Object(request) if request.contains_key("keys") => {
                    session.press(request["keys"].as_str().context("keys are text")?)?;
                    Value::Null
                }
                request => run_natively(request, &folder)?,
            };
        }
        ensure!(passed > 0, "no test of the page has run");
    }
    vite::test(tools, &folder.join("package"))?;
    web::check_size(&folder)
}

/// Runs the lines of `commands` in a shell, beside `files`, and gives what the last prints, or the `failure`.
fn run_natively(request: &Value, folder: &Path) -> Result<Value> {
    for (name, bytes) in request["files"].as_object().into_iter().flatten() {
        std::fs::write(folder.join(name), serde_json::from_value::<Vec<u8>>(bytes.clone())?)?;
    }
    let commands = request["commands"].as_str().context("the script asks for no command")?;
    let script =
        format!("cubelens() {{ \"$0\" \"$@\" --backend cpu --quiet --json; }}\n{commands}");
    let binary = wasm::target_folder()?.join("debug/cubelens");
    let output =
        Command::new("sh").args(["-ec", &script]).arg(binary).current_dir(folder).output()?;
    if !output.status.success() {
        return Ok(json!({ "failure": String::from_utf8_lossy(&output.stderr) }));
    }
    let reports = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    Ok(reports.last().transpose()?.unwrap_or_default())
}
