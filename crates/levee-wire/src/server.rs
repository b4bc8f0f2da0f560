//! Accepting clients, and letting them go at shutdown.

use std::sync::Arc;
use std::time::Duration;

use levee_engine::Engine;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

/// How long running statements get to finish at shutdown.
const DRAIN: Duration = Duration::from_secs(10);

pub(crate) struct Server {
    pub engine: Arc<Engine>,
    pub stopping: CancellationToken,
}

/// Serves until `shutdown` completes. Open transactions are then rolled back.
pub async fn serve(listener: TcpListener, engine: Arc<Engine>, shutdown: impl Future<Output = ()>) {
    let server = Arc::new(Server { engine, stopping: CancellationToken::new() });
    let (connections, mut shutdown) = (TaskTracker::new(), std::pin::pin!(shutdown));
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut shutdown => break,
        };
        match accepted {
            Ok((stream, peer)) => {
                let span = tracing::info_span!("connection", %peer);
                connections.spawn(crate::startup::greet(server.clone(), stream).instrument(span));
            }
            Err(cause) => {
                // Most often too many open files, which only time can cure.
                tracing::warn!(%cause, "a client could not be accepted");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    server.stopping.cancel();
    connections.close();
    if tokio::time::timeout(DRAIN, connections.wait()).await.is_err() {
        tracing::warn!(running = connections.len(), "stopping with statements still running");
    }
}
