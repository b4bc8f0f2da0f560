//! Accepting clients, and letting them go at shutdown.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use levee_engine::{Engine, Interrupt};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

/// How long running statements get to finish at shutdown.
const DRAIN: Duration = Duration::from_secs(10);

pub(crate) struct Server {
    pub engine: Arc<Engine>,
    pub stopping: CancellationToken,
    /// Each connection's interrupt, by the process id and secret that a cancel request must bring.
    pub interrupts: Mutex<HashMap<(i32, i32), Interrupt>>,
}

/// Serves until `shutdown` completes. Open transactions are then rolled back.
pub async fn serve(listener: TcpListener, engine: Arc<Engine>, shutdown: impl Future<Output = ()>) {
    let server = Arc::new(Server { engine, stopping: CancellationToken::new(), interrupts: Mutex::default() });
    let (connections, mut shutdown) = (TaskTracker::new(), std::pin::pin!(shutdown));
    for id in (1..=i32::MAX).cycle() {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut shutdown => break,
        };
        match accepted {
            Ok((stream, peer)) => {
                let span = tracing::info_span!("connection", id, %peer);
                connections.spawn(crate::startup::greet(server.clone(), stream, id).instrument(span));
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
