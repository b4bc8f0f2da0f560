//! What all connections of a server share.

use std::sync::Arc;
use std::time::Duration;

use levee_catalog::Accounts;
use levee_engine::Engine;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::Tls;

/// Who may connect, and the limits on connections.
pub struct Options {
    /// The users of the configuration.
    pub accounts: Accounts,
    /// With this, no client logs in without TLS.
    pub tls: Option<Tls>,
    /// How many clients may be logged in at once.
    pub max_connections: usize,
    /// How long a client may take from connecting to being logged in.
    pub login_time: Duration,
    /// How long statements and transactions get to finish at shutdown.
    pub drain_time: Duration,
}

pub(crate) struct Server {
    pub engine: Arc<Engine>,
    pub options: Options,
    /// A permit for each session.
    pub session_permits: Semaphore,
    /// Gives an unknown name a steady salt, so that it looks like a known one.
    pub decoy_key: uuid::Uuid,
    pub stopping: CancellationToken,
}
