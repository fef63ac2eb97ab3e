//! Drives a headless Chromium through its driver's HTTP interface.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use ureq::Agent;

use crate::process::is_root;
use crate::setup::Browser;

const SCRIPT_MILLISECONDS: u64 = 900_000;

const FLAGS: [&str; 8] = [
    "--window-size=1280,900",
    "--headless",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
];

/// One browser window. Dropping it ends the browser and the driver.
pub struct Session {
    driver: Child,
    agent: Agent,
    url: String,
}

impl Session {
    pub fn start(tools: &Browser, has_webgpu: bool) -> Result<Self> {
        let mut command = Command::new(&tools.driver);
        let driver = command.arg("--port=0").stdout(Stdio::piped()).spawn();
        let driver = driver.with_context(|| format!("{} cannot start", tools.driver.display()))?;
        let agent = Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let mut session = Self { driver, agent, url: String::new() };

        let stdout = session.driver.stdout.take().expect("it is piped");
        let mut lines = BufReader::new(stdout).lines().map_while(Result::ok);
        let port = lines.find_map(|line| {
            line.split_once("successfully on port ")?.1.trim_end_matches('.').parse::<u16>().ok()
        });
        session.url =
            format!("http://127.0.0.1:{}/session", port.context("the driver names no port")?);
        std::thread::spawn(move || lines.for_each(drop));

        // Without the first, a machine with no GPU has no adapter.
        let gpu = if has_webgpu { "--enable-unsafe-webgpu" } else { "--disable-gpu" };
        // Chromium refuses to run as root inside its sandbox.
        let flags: Vec<_> =
            FLAGS.into_iter().chain([gpu]).chain(is_root().then_some("--no-sandbox")).collect();
        let capabilities = json!({
            "goog:chromeOptions": { "binary": tools.chromium, "args": flags },
            "goog:loggingPrefs": { "browser": "WARNING" },
            "timeouts": { "script": SCRIPT_MILLISECONDS },
        });
        let created =
            session.post("", json!({ "capabilities": { "alwaysMatch": capabilities } }))?;
        session.url +=
            &format!("/{}", created["sessionId"].as_str().context("the driver gives no id")?);
        Ok(session)
    }

    fn post(&self, command: &str, body: Value) -> Result<Value> {
        let mut response = self.agent.post(format!("{}{command}", self.url)).send_json(body)?;
        let value = response.body_mut().read_json::<Value>()?["value"].take();
        ensure!(response.status().is_success(), "Chromium reports: {}", value["message"]);
        Ok(value)
    }

    pub fn visit(&self, url: &str) -> Result<()> {
        self.post("/url", json!({ "url": url })).map(drop)
    }

    /// Runs the body of a function in the page, and waits for a promise that it returns.
    pub fn evaluate(&self, script: &str) -> Result<Value> {
        self.post("/execute/sync", json!({ "script": script, "args": [] }))
    }

    /// Presses and releases each key in turn, as a keyboard does, in whatever has the focus.
    pub fn press(&self, keys: &str) -> Result<()> {
        let stroke = |key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key }));
        let actions = Vec::from_iter(keys.chars().flat_map(stroke));
        let keyboard = json!({ "type": "key", "id": "keyboard", "actions": actions });
        self.post("/actions", json!({ "actions": [keyboard] })).map(drop)
    }

    /// Presses the mouse's button at the first of these points of the window, and releases it at the last.
    pub fn drag(&self, points: &[[i32; 2]]) -> Result<()> {
        let mut actions = Vec::from_iter(
            points.iter().map(|[x, y]| json!({ "type": "pointerMove", "x": x, "y": y })),
        );
        actions.insert(1, json!({ "type": "pointerDown", "button": 0 }));
        actions.push(json!({ "type": "pointerUp", "button": 0 }));
        self.post(
            "/actions",
            json!({ "actions": [{ "type": "pointer", "id": "mouse", "actions": actions }] }),
        )
        .map(drop)
    }

    /// The console's warnings and errors since the last call.
    pub fn complaints(&self) -> Result<Vec<String>> {
        let entries = self.post("/se/log", json!({ "type": "browser" }))?;
        let messages =
            entries.as_array().into_iter().flatten().filter_map(|entry| entry["message"].as_str());
        Ok(messages.map(String::from).collect())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.agent.delete(&self.url).call();
        let _ = self.driver.kill().and_then(|()| self.driver.wait());
    }
}
