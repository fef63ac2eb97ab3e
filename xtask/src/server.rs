//! Serves a folder on the loopback address, which browsers count as secure enough for WebGPU.

use std::fs::File;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, anyhow};
use tiny_http::{Header, Request, Response, Server};

/// Serves until the process ends, and gives the URL of the folder.
pub fn serve(folder: PathBuf) -> Result<String> {
    let server = Server::http("127.0.0.1:0").map_err(|error| anyhow!(error))?;
    let url = format!("http://{}/", server.server_addr());
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            // A browser that has hung up wants no answer.
            let _ = answer(&folder, request);
        }
    });
    Ok(url)
}

fn answer(folder: &Path, request: Request) -> std::io::Result<()> {
    let url = request.url().split('?').next().unwrap_or_default();
    let mut name = percent_encoding::percent_decode_str(url).decode_utf8_lossy().into_owned();
    if name.ends_with('/') {
        name += "index.html";
    }
    let name = Path::new(name.trim_start_matches('/'));
    let kind = match name.extension().and_then(|it| it.to_str()) {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript",
        Some("css") => "text/css",
        Some("svg") => "image/svg+xml",
        Some("wasm") => "application/wasm",
        _ => "application/octet-stream",
    };
    let is_inside = name.components().all(|it| matches!(it, Component::Normal(_)));
    match is_inside.then(|| File::open(folder.join(name))) {
        Some(Ok(file)) => {
            let header = Header::from_bytes("Content-Type", kind).expect("the header is ASCII");
            request.respond(Response::from_file(file).with_header(header))
        }
        _ => request.respond(Response::empty(404)),
    }
}
