//! Runs `web/tests/page.js` in headless Chromium, on WebGPU, on the CPU and against `cubelens view`.
//!
//! The script is a generator. It yields the names of tests that have passed, keys to press, paths of the pointer, and the
//! commands that the page shows, which are run here on the CPU for it to compare with.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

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
        run_suite(&session, &url, suite, has_webgpu, &folder)?;
    }
    let session = Session::start(tools, false)?;
    let made = run_natively(
        &json!({ "commands": "cubelens recon inputs/scans/plain.h5 --pixel-size 2 -o plain.zarr" }),
        &folder,
    )?;
    ensure!(made["failure"].is_null(), "{made}");
    for (input, flags, suite) in [
        ("inputs/scans/faulty-stuck.h5", "--filter hann --circle", "remoteScan"),
        ("plain.zarr", "", "remoteVolume"),
    ] {
        let (_viewer, address) = Viewer::start(&folder.join(input), flags)?;
        session.visit(&address)?;
        run_suite(&session, &url, suite, false, &folder)?;
    }
    vite::test(tools, &folder.join("package"))?;
    web::check_size(&folder)
}

/// Runs a generator of the tests that are at `url` in the page that is open.
fn run_suite(
    session: &Session,
    url: &str,
    suite: &str,
    has_webgpu: bool,
    folder: &Path,
) -> Result<()> {
    session.evaluate(&format!(
        "return import('{url}tests/page.js').then(it => void (window.steps = it.{suite}()))"
    ))?;
    let (mut answer, mut passed) = (Value::Null, 0);
    loop {
        let step = session.evaluate(&format!("return window.steps.next({answer})"));
        let mut complaints = session.complaints()?;
        // Chromium itself remarks on a request for an adapter that it lacks.
        complaints.retain(|line| has_webgpu || !line.contains("No available adapters"));
        ensure!(complaints.is_empty(), "Chromium's console has {complaints:#?}");
        let request = &step?["value"];
        answer = Value::Null;
        match request {
            Value::Null => break,
            Value::String(name) => {
                println!("ok page: {name}");
                passed += 1;
            }
            _ if request["keys"].is_string() => {
                session.press(request["keys"].as_str().unwrap_or_default())?
            }
            _ if request["pointer"].is_array() => {
                session.drag(&serde_json::from_value::<Vec<_>>(request["pointer"].clone())?)?
            }
            _ => answer = run_natively(request, folder)?,
        }
    }
    ensure!(passed > 0, "no test of the page has run");
    Ok(())
}

fn binary() -> Result<PathBuf> {
    Ok(wasm::target_folder()?.join("debug/cubelens"))
}

/// `cubelens view`, which ends when this is dropped.
struct Viewer(Child);

impl Viewer {
    /// It also gives the address.
    fn start(input: &Path, flags: &str) -> Result<(Self, String)> {
        let mut command = Command::new(binary()?);
        command
            .arg("view")
            .arg(input)
            .args(format!("{flags} --no-open --quiet --backend cpu").split_whitespace());
        let mut viewer =
            Self(command.current_dir(input.with_file_name("")).stdout(Stdio::piped()).spawn()?);
        let address = BufReader::new(viewer.0.stdout.take().expect("it is piped")).lines().next();
        Ok((viewer, address.context("the viewer has ended")??))
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Runs the lines of `commands` in a shell, beside `files`, and gives what the last prints, or the `failure`.
fn run_natively(request: &Value, folder: &Path) -> Result<Value> {
    for (name, bytes) in request["files"].as_object().into_iter().flatten() {
        std::fs::write(folder.join(name), serde_json::from_value::<Vec<u8>>(bytes.clone())?)?;
    }
    let commands = request["commands"].as_str().context("the script asks for no command")?;
    let script =
        format!("cubelens() {{ \"$0\" \"$@\" --backend cpu --quiet --json; }}\n{commands}");
    let output =
        Command::new("sh").args(["-ec", &script]).arg(binary()?).current_dir(folder).output()?;
    if !output.status.success() {
        return Ok(json!({ "failure": String::from_utf8_lossy(&output.stderr) }));
    }
    let reports = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    Ok(reports.last().transpose()?.unwrap_or_default())
}
