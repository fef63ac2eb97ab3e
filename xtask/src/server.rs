//! Serves a folder on the loopback address, which browsers count as secure enough for WebGPU.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

const MAX_HEAD_BYTES: u64 = 1 << 20;

/// Serves until the process ends, and gives the URL of the folder.
///
/// Each connection has a thread of its own. A browser opens several at once and leaves some idle,
/// behind which `tiny_http`'s pool can keep another waiting for minutes.
pub fn serve(folder: PathBuf) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/", listener.local_addr()?);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let folder = folder.clone();
            // A browser that has hung up wants no answer.
            std::thread::spawn(move || drop(answer(&folder, stream)));
        }
    });
    Ok(url)
}

fn requested_url(stream: &TcpStream) -> Result<String> {
    let mut reader = BufReader::new(stream.take(MAX_HEAD_BYTES));
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        ensure!(reader.read_until(b'\n', &mut head)? > 0, "the request is cut short");
    }
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head)?;
    Ok(request.path.context("the request names no file")?.into())
}

fn answer(folder: &Path, mut stream: TcpStream) -> Result<()> {
    let url = requested_url(&stream)?;
    let url = url.split('?').next().unwrap_or_default();
    let mut name = percent_encoding::percent_decode_str(url).decode_utf8_lossy().into_owned();
    if name.ends_with('/') {
        name += "index.html";
    }
    let name = Path::new(name.trim_start_matches('/'));
    let kind = match name.extension().and_then(|extension| extension.to_str()) {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript",
        Some("css") => "text/css",
        Some("svg") => "image/svg+xml",
        Some("wasm") => "application/wasm",
        _ => "application/octet-stream",
    };
    let is_inside = name.components().all(|component| matches!(component, Component::Normal(_)));
    let (status, body) = match is_inside.then(|| std::fs::read(folder.join(name))) {
        Some(Ok(body)) => ("200 OK", body),
        _ => ("404 Not Found", Vec::new()),
    };
    // The page of `cubelens view` has another origin, and loads its tests from here.
    let fields = format!(
        "Content-Type: {kind}\r\nContent-Length: {}\r\nAccess-Control-Allow-Origin: *\r\nConnection: close",
        body.len()
    );
    stream.write_all(format!("HTTP/1.1 {status}\r\n{fields}\r\n\r\n").as_bytes())?;
    Ok(stream.write_all(&body)?)
}
