//! `/health` and `/metrics`.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use levee_engine::Engine;
use tokio::net::TcpListener;

const STORE_TIME: Duration = Duration::from_secs(3);

/// Serves until the task is dropped.
pub(crate) async fn serve(listener: TcpListener, engine: Arc<Engine>) {
    let routes = Router::new().route("/health", get(health)).route("/metrics", get(async || levee_metrics::render()));
    if let Err(cause) = axum::serve(listener, routes.with_state(engine)).await {
        tracing::error!(%cause, "health and metrics are no longer served");
    }
}

/// Anyone may ask, so the store's own words stay in the log.
async fn health(State(engine): State<Arc<Engine>>) -> (StatusCode, &'static str) {
    match tokio::time::timeout(STORE_TIME, engine.check_health()).await {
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
