//! Accepting clients, and letting them go at shutdown.
//!
//! A shutdown has three steps. The listener closes and idle clients are told to leave. Statements and open transactions
//! then get the drain time to finish. Whatever remains is terminated.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use levee_engine::Engine;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use crate::server::{Options, Server};

/// Sockets that may be logging in or cancelling, beyond the sessions. More wait in the listener's queue.
const MAX_PENDING_LOGINS: usize = 1000;
/// After the drain, the time that connections get to say why they end.
const TERMINATE_TIMEOUT: Duration = Duration::from_secs(2);

/// Serves until `shutdown` completes, and then until its clients are idle or their time is up.
pub async fn serve(listener: TcpListener, engine: Arc<Engine>, options: Options, shutdown: impl Future<Output = ()>) {
    let sessions = options.max_connections.min(Semaphore::MAX_PERMITS - MAX_PENDING_LOGINS);
    let server = Arc::new(Server {
        engine,
        options,
        session_permits: Semaphore::new(sessions),
        decoy_key: uuid::Uuid::new_v4(),
        stopping: CancellationToken::new(),
    });
    let connections = TaskTracker::new();
    let sockets = Arc::new(Semaphore::new(sessions + MAX_PENDING_LOGINS));
    let mut shutdown = std::pin::pin!(shutdown);
    loop {
        let next = async { (sockets.clone().acquire_owned().await, listener.accept().await) };
        let (permit, accepted) = tokio::select! {
            next = next => next,
            () = &mut shutdown => break,
        };
        match accepted {
            Ok((stream, peer)) => {
                let served = crate::startup::serve_client(server.clone(), stream)
                    .instrument(tracing::info_span!("connection", %peer));
                connections.spawn(served.map(|()| drop(permit)));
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
    if tokio::time::timeout(server.options.drain_time, connections.wait()).await.is_err() {
        tracing::warn!(open = connections.len(), "ending statements and transactions that did not finish");
        server.engine.backends.all().iter().for_each(|backend| backend.terminate());
        tokio::time::timeout(TERMINATE_TIMEOUT, connections.wait()).await.ok();
    }
}
