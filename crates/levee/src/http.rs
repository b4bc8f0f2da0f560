//! The HTTP port: `/health`, `/metrics`, and perhaps Unity Catalog's API.
//!
//! With a certificate the API is served only under TLS, while the other two stay plain. So a connection's first byte
//! decides which it gets.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use levee_engine::Engine;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

const STORE_TIME: Duration = Duration::from_secs(3);
/// For a client to send the head of its next request.
const HEAD_TIME: Duration = Duration::from_secs(10);
/// After this, even a client that reads its answer too slowly is let go.
const CONNECTION_TIME: Duration = Duration::from_secs(10 * 60);
const MAX_HEAD_BYTES: usize = 16 << 10;
/// More wait in the listener's queue.
const MAX_CONNECTIONS: usize = 256;
const TLS_HANDSHAKE: u8 = 0x16;

/// Serves until the task is dropped.
pub(crate) async fn serve(listener: TcpListener, engine: Arc<Engine>, api: Option<Router>, tls: Option<TlsAcceptor>) {
    let own = Router::new().route("/health", get(health)).route("/metrics", get(async || levee_metrics::render()));
    let own = own.with_state(engine);
    let all = own.clone().merge(api.unwrap_or_default());
    let plain = if tls.is_some() { own.merge(levee_unity::needs_tls()) } else { all.clone() };
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        match listener.accept().await {
            Ok((stream, _)) => {
                let secure = tls.clone().map(|tls| (tls, all.clone()));
                connections.spawn(timeout(CONNECTION_TIME, serve_client(stream, plain.clone(), secure)));
            }
            Err(cause) => {
                tracing::warn!(%cause, "an HTTP client could not be accepted");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn serve_client(
    stream: tokio::net::TcpStream,
    plain: Router,
    secure: Option<(TlsAcceptor, Router)>,
) -> Option<()> {
    let mut first = [0];
    timeout(HEAD_TIME, stream.peek(&mut first)).await.ok()?.ok()?;
    match secure.filter(|_| first == [TLS_HANDSHAKE]) {
        Some((tls, routes)) => answer(timeout(HEAD_TIME, tls.accept(stream)).await.ok()?.ok()?, routes).await,
        None => answer(stream, plain).await,
    }
}

async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router) -> Option<()> {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME).max_buf_size(MAX_HEAD_BYTES);
    http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).await.ok()
}

/// Anyone may ask, so the store's own words stay in the log.
async fn health(State(engine): State<Arc<Engine>>) -> (StatusCode, &'static str) {
    match timeout(STORE_TIME, engine.check_health()).await {
        Ok(Ok(())) => (StatusCode::OK, "ok\n"),
        failed => {
            tracing::warn!(cause = ?failed.ok().and_then(Result::err).map(|cause| cause.message.clone()), "the store does not answer");
            (StatusCode::SERVICE_UNAVAILABLE, "the store does not answer\n")
        }
    }
}

/// For a container's health check, where there is no other HTTP client.
pub(crate) fn ask_health(address: &str) -> Result<(), String> {
    let ask = || {
        let mut server = TcpStream::connect(address)?;
        let mut answer = String::new();
        server.set_read_timeout(Some(STORE_TIME * 2))?;
        server.write_all(b"GET /health HTTP/1.0\r\n\r\n")?;
        server.read_to_string(&mut answer).map(|_| answer)
    };
    let answer = ask().map_err(|cause| format!("no answer from {address}: {cause}"))?;
    if answer.split(' ').nth(1) == Some("200") {
        Ok(())
    } else {
        Err(answer.lines().last().unwrap_or("no answer").to_owned())
    }
}
