//! Serves the page and its calls on the loopback address, to whoever holds a random token.

use std::convert::Infallible;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::buf::{Buf, Chain};
use cubelens_web::{Remote, page};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderName};
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};

use crate::ending;

/// A call holds only options.
const MAX_REQUEST_BYTES: usize = 1 << 20;
/// Ctrl-C is noticed within this time.
const POLL: Duration = Duration::from_millis(100);
/// The token is in the URL, which nothing may pass on or keep.
const HEADERS: [(HeaderName, &str); 4] = [
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CONTENT_SECURITY_POLICY, "frame-ancestors 'self'"),
];

/// Its body is in two parts, of which most leave the second empty.
type Reply = Response<Full<Chain<Bytes, Bytes>>>;

struct Site {
    remote: Remote,
    token: String,
    /// It leads to the token once. A browser is started with this, since other users can read a command line.
    ticket: String,
    is_ticket_valid: AtomicBool,
}

pub struct Server {
    listener: TcpListener,
    site: Arc<Site>,
    pub port: u16,
}

fn secret() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|cause| anyhow::anyhow!("the system gives no random numbers: {cause}"))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

/// Its time does not tell how much of a guess is right.
fn is_secret(guess: &str, secret: &str) -> bool {
    let differences = guess.bytes().zip(secret.bytes()).fold(0, |all, (a, b)| all | (a ^ b));
    guess.len() == secret.len() && std::hint::black_box(differences) == 0
}

fn reply(status: StatusCode, header: (HeaderName, &str), body: impl Into<Bytes>) -> Reply {
    reply_in_parts(status, header, body.into().chain(Bytes::new()))
}

fn reply_in_parts(
    status: StatusCode,
    (name, value): (HeaderName, &str),
    body: Chain<Bytes, Bytes>,
) -> Reply {
    let response = Response::builder().status(status).header(name, value);
    let response =
        HEADERS.into_iter().fold(response, |response, (name, value)| response.header(name, value));
    response.body(Full::new(body)).expect("the headers are valid")
}

fn refusal(status: StatusCode, reason: &'static str) -> Reply {
    reply(status, (header::CONTENT_TYPE, "text/plain"), reason)
}

/// Whether a request is addressed to this machine, and comes from no other site. A tunnel may have another port.
fn is_local(request: &Request<Incoming>) -> bool {
    let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text(header::HOST).unwrap_or_default();
    let is_loopback =
        |named: Authority| ["127.0.0.1", "localhost", "[::1]"].contains(&named.host());
    host.parse().is_ok_and(is_loopback)
        && text(header::ORIGIN).is_none_or(|origin| origin == format!("http://{host}"))
}

fn file(name: &str) -> Reply {
    let name = if name.is_empty() { "index.html" } else { name };
    let Some((_, text)) = page::files().find(|(known, _)| *known == name) else {
        return refusal(StatusCode::NOT_FOUND, "The page has no such file.");
    };
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript",
    };
    reply(StatusCode::OK, (header::CONTENT_TYPE, kind), text.into_owned())
}

async fn call(site: Arc<Site>, body: Incoming) -> Reply {
    let Ok(body) = Limited::new(body, MAX_REQUEST_BYTES).collect().await else {
        return refusal(
            StatusCode::PAYLOAD_TOO_LARGE,
            "The call is cut short, or past the limit of 1 MiB.",
        );
    };
    match tokio::task::spawn_blocking(move || site.remote.answer(&body.to_bytes())).await {
        Ok((head, payload)) => {
            let body = Bytes::from(head).chain(Bytes::from_owner(payload));
            reply_in_parts(StatusCode::OK, (header::CONTENT_TYPE, "application/octet-stream"), body)
        }
        Err(_) => refusal(StatusCode::SERVICE_UNAVAILABLE, "The viewer is ending."),
    }
}

async fn respond(site: Arc<Site>, request: Request<Incoming>) -> Result<Reply, Infallible> {
    if !is_local(&request) {
        return Ok(refusal(
            StatusCode::FORBIDDEN,
            "The viewer answers only at 127.0.0.1 or localhost, and only its own page.",
        ));
    }
    let (head, body) = request.into_parts();
    let path = head.uri.path().trim_start_matches('/');
    let (key, name) = path.split_once('/').map_or((path, None), |(key, name)| (key, Some(name)));
    let is_admitted = is_secret(key, &site.ticket) && site.is_ticket_valid.swap(false, SeqCst);
    Ok(match (head.method, name) {
        _ if !is_admitted && !is_secret(key, &site.token) => refusal(
            StatusCode::FORBIDDEN,
            "Open the whole address that `cubelens view` has printed.",
        ),
        (_, name) if is_admitted || name.is_none() => {
            reply(StatusCode::SEE_OTHER, (header::LOCATION, &format!("/{}/", site.token)), "")
        }
        (Method::POST, Some("call")) => call(site, body).await,
        (Method::GET | Method::HEAD, Some(name)) => file(name),
        _ => refusal(StatusCode::METHOD_NOT_ALLOWED, "Only a call is posted."),
    })
}

impl Server {
    /// Port 0 stands for any that is free.
    pub fn listen(port: u16, remote: Remote) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("--port {port}"))?;
        listener.set_nonblocking(true)?;
        let site =
            Site { remote, token: secret()?, ticket: secret()?, is_ticket_valid: false.into() };
        Ok(Self { port: listener.local_addr()?.port(), listener, site: site.into() })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.site.token)
    }

    /// An address that leads to the page once.
    pub fn ticket(&self) -> String {
        self.site.is_ticket_valid.store(true, SeqCst);
        format!("http://127.0.0.1:{}/{}", self.port, self.site.ticket)
    }

    /// Until a signal is [pending](ending::is_pending).
    pub fn serve(self) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            while !ending::is_pending() {
                match tokio::time::timeout(POLL, listener.accept()).await {
                    Ok(Ok((stream, _))) => {
                        // Without this, the end of an answer could wait for an acknowledgement.
                        _ = stream.set_nodelay(true);
                        let site = self.site.clone();
                        let service = service_fn(move |request| respond(site.clone(), request));
                        tokio::spawn(
                            http1::Builder::new()
                                .timer(TokioTimer::new())
                                .serve_connection(TokioIo::new(stream), service),
                        );
                    }
                    // The process may be out of files for a while.
                    Ok(Err(_)) => tokio::time::sleep(POLL).await,
                    Err(_) => {}
                }
            }
            Ok(())
        });
        self.site.remote.close();
        outcome
    }
}
