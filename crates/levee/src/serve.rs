//! Starting and stopping the server.

use std::io::{IsTerminal, Write};

use levee_engine::{Engine, STACK_BYTES};
use levee_store::{Folder, parse_location};
use tokio::net::{TcpListener, lookup_host};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tracing_subscriber::EnvFilter;

use crate::config::{LogFormat, Settings};

/// An error is one line for the user.
pub(crate) fn run(settings: Settings) -> Result<(), String> {
    let filter = EnvFilter::try_new(&settings.log)
        .map_err(|cause| format!("the log filter '{}' is unusable: {cause}", settings.log))?;
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    match settings.log_format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    std::panic::set_hook(Box::new(|fault| tracing::error!(%fault, "a task failed")));
    crate::allocator::keep_within(settings.engine.memory_limit);
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build();
    let runtime = runtime.map_err(|cause| format!("cannot start: {cause}"))?;
    let outcome = runtime.block_on(serve(settings));
    // Whatever still runs was never acknowledged.
    runtime.shutdown_background();
    levee_store::remove_temporary_folder();
    outcome
}

async fn serve(settings: Settings) -> Result<(), String> {
    let Settings { warehouse, listen, http, unity_catalog, wire, engine, cluster, .. } = settings;
    let cannot_listen =
        |cause: std::io::Error| format!("cannot listen on {listen}: {cause}; choose another address with --listen");
    let addresses: Vec<_> = lookup_host(&listen).await.map_err(cannot_listen)?.collect();
    let is_public = addresses.iter().any(|address| !address.ip().is_loopback());
    if is_public && wire.accounts.is_empty() {
        return Err(format!(
            "{listen} is not a loopback address, and there are no users; set LEVEE_PASSWORD, or [users] in --config"
        ));
    } else if is_public && wire.tls.is_none() {
        tracing::warn!("without --tls-certificate, statements and rows cross the network in the clear");
    }
    let listener = TcpListener::bind(&addresses[..]).await.map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;

    let cannot_open =
        |cause: levee_error::Error| format!("cannot open the warehouse: {}", cause.message.replace('\n', " "));
    let folder = parse_location(&warehouse).and_then(Folder::open).map_err(cannot_open)?;
    let location = folder.location();
    let engine = Engine::open(folder, &engine, cluster).await.map_err(cannot_open)?;

    let mut monitoring = JoinSet::new();
    if let Some(http) = http {
        let listener = TcpListener::bind(&http)
            .await
            .map_err(|cause| format!("cannot listen on {http}: {cause}; choose another address with --http"))?;
        let is_public = !listener.local_addr().is_ok_and(|address| address.ip().is_loopback());
        if unity_catalog && is_public && wire.accounts.is_empty() {
            return Err(format!("{http} is not a loopback address, and there are no users for --unity-catalog"));
        } else if unity_catalog && is_public && wire.tls.is_none() {
            tracing::warn!("without --tls-certificate, tokens cross the network in the clear");
        }
        let api = unity_catalog.then(|| levee_unity::routes(engine.warehouse.clone(), wire.accounts.clone()));
        let tls = wire.tls.as_ref().filter(|_| unity_catalog).map(|tls| tls.acceptor_for("http/1.1"));
        monitoring.spawn(crate::http::serve(listener, engine.clone(), api, tls));
    }
    let on = |kind| signal(kind).map_err(|cause| format!("cannot wait for a signal: {cause}"));
    let mut interrupt = on(SignalKind::interrupt())?;
    let mut terminate = on(SignalKind::terminate())?;
    let host = address.ip();
    let port = address.port();
    // Nobody may be reading, and that is no reason to stop.
    writeln!(std::io::stdout(), "Levee is serving {location}. Connect with:\n  psql -h {host} -p {port} main").ok();
    let shutdown = async {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        tracing::info!("shutting down");
        monitoring.abort_all();
    };
    levee_pgwire::serve(listener, engine, wire, shutdown).await;
    Ok(())
}
