//! Uses the JavaScript package from the apps that `web/tests/vite.js` serves.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Result, ensure};

use crate::process::{find, in_workspace, root, run};
use crate::setup::Browser;
use crate::webdriver::Session;

const APPS: usize = 3;

pub fn test(tools: &Browser, package: &Path) -> Result<()> {
    if find(&["npm"]).is_none() {
        ensure!(std::env::var_os("CI").is_none(), "npm is missing");
        println!("left out: the package under Vite, since npm is missing");
        return Ok(());
    }
    if !root().join("web/node_modules/vite").exists() {
        run(&mut in_workspace("npm", "ci --prefix web --no-audit --no-fund"))?;
    }
    let apps = tempfile::tempdir()?;
    let mut command = in_workspace("node", "web/tests/vite.js");
    // It serves until its input is closed.
    let mut servers = command
        .args([package, apps.path()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let lines = BufReader::new(servers.stdout.take().expect("it is piped")).lines();
    let session = Session::start(tools, false)?;
    let mut passed = 0;
    for line in lines.map_while(Result::ok).take(APPS) {
        let (url, name) = line.split_once(' ').unwrap_or_default();
        session.visit(url)?;
        let value = session.evaluate("return window.blurred")?;
        ensure!(
            value.as_f64().is_some_and(|value| (value - 2.0).abs() < 1e-5),
            "{name} gives {value}"
        );
        println!("ok page: the package works under Vite, {name}");
        passed += 1;
    }
    ensure!(servers.wait()?.success() && passed == APPS, "Vite has failed");
    Ok(())
}
