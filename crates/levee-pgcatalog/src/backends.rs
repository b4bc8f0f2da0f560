//! The server keeps a list of its connections, which `pg_stat_activity` shows and a cancel request searches.
//!
//! Postgres has a process for each connection and calls it a backend. Levee has one process, so a connection's process
//! id is only a number that no other open connection has.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use levee_catalog::User;
use levee_query::Interrupt;
use levee_sql::Shown;
use levee_txn::{OpenStream, OpenWrites};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::history::{Ended, Ending, History};

/// A client's network address, if it has one.
pub type Peer = Option<SocketAddr>;

/// The open connections of one server.
#[derive(Debug)]
pub struct Backends {
    /// The last process id that was given out, and the connections by theirs.
    open: Mutex<(i32, BTreeMap<i32, Arc<Backend>>)>,
    pub(crate) started: Moment,
    pub(crate) history: History,
}

/// One connection, as other connections can see it and stop it.
#[derive(Debug)]
pub struct Backend {
    /// The number that stands for a process id in the protocol and in `pg_stat_activity`.
    pub pid: i32,
    /// The random key that a cancel request must bring.
    pub secret: i32,
    /// Who has logged in.
    pub user: Arc<User>,
    /// Stops the statement that is running.
    pub interrupt: Interrupt,
    /// Is cancelled when the connection has to end.
    pub terminated: CancellationToken,
    pub(crate) peer: Peer,
    pub(crate) started: Moment,
    /// What its open transaction has staged.
    pub writes: Mutex<OpenWrites>,
    /// The streams that it has started. Some may have ended.
    pub streams: Mutex<Vec<OpenStream>>,
    activity: Mutex<Activity>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Activity {
    pub catalog: String,
    pub application: String,
    pub state: &'static str,
    pub query: Shown,
    pub transaction_started: Option<Moment>,
    pub query_started: Option<Moment>,
    pub changed: Option<Moment>,
    /// Whether the query has yet to be recorded in the history.
    pub is_running: bool,
}

/// Microseconds since 1970.
pub(crate) type Moment = i64;

fn now() -> Moment {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as Moment)
}

/// Keeps a connection in the list until this is dropped.
#[derive(Debug)]
pub struct Registration {
    /// The list that the connection is in.
    pub backends: Arc<Backends>,
    /// The connection's own entry.
    pub backend: Arc<Backend>,
}

impl Registration {
    /// Records the connection's statement in the history, if one is running.
    pub fn end_statement(&self, ending: Ending) {
        let mut activity = self.backend.activity.lock();
        if let Some(started) = activity.query_started.filter(|_| std::mem::take(&mut activity.is_running)) {
            let (user, statement) = (self.backend.user.clone(), activity.query.statement.clone());
            self.backends.history.record(Ended { started, micros: now() - started, user, statement, ending });
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.backends.open.lock().1.remove(&self.backend.pid);
    }
}

impl Backends {
    /// An empty list. The present time is recorded as the server's start.
    pub fn new() -> Arc<Self> {
        Arc::new(Self { open: Mutex::default(), started: now(), history: History::default() })
    }

    /// Lists a new connection under the next free process id, with a new secret.
    pub fn register(self: &Arc<Self>, user: Arc<User>, peer: Peer) -> Registration {
        let (last, open) = &mut *self.open.lock();
        *last = (*last..=i32::MAX).skip(1).chain(1..).find(|pid| !open.contains_key(pid)).unwrap_or(1);
        let (interrupt, terminated, activity, writes, streams) = Default::default();
        let secret = uuid::Uuid::new_v4().as_fields().0.cast_signed();
        let backend = Arc::new(Backend {
            pid: *last,
            secret,
            user,
            interrupt,
            terminated,
            peer,
            started: now(),
            writes,
            streams,
            activity,
        });
        open.insert(*last, backend.clone());
        Registration { backends: self.clone(), backend }
    }

    /// The open connection that has this process id.
    pub fn find(&self, pid: i32) -> Option<Arc<Backend>> {
        self.open.lock().1.get(&pid).cloned()
    }

    /// The open connections, in the order of their process ids.
    pub fn all(&self) -> Vec<Arc<Backend>> {
        self.open.lock().1.values().cloned().collect()
    }
}

impl Backend {
    /// Stops the running statement and leaves the connection open, as `pg_cancel_backend` does.
    pub fn cancel(&self) {
        self.interrupt.cancel();
    }

    /// Stops the running statement and ends the connection, as `pg_terminate_backend` does.
    pub fn terminate(&self) {
        self.terminated.cancel();
        self.cancel();
    }

    /// Lists a stream that it starts, and forgets those that have ended.
    pub fn show_stream(&self, stream: OpenStream) {
        let mut streams = self.streams.lock();
        streams.retain(OpenStream::is_open);
        streams.push(stream);
    }

    pub(crate) fn activity(&self) -> Activity {
        self.activity.lock().clone()
    }

    /// Shows the connection as active with this query. If no transaction is open, one counts as starting now.
    pub fn start_statement(&self, query: &Shown) {
        let (mut activity, now) = (self.activity.lock(), Some(now()));
        (activity.state, activity.query, activity.is_running) = ("active", query.clone(), true);
        (activity.transaction_started, activity.query_started, activity.changed) =
            (activity.transaction_started.or(now), now, now);
    }

    /// Shows the connection as waiting for its client.
    ///
    /// `state` is Postgres's word for that, such as `idle in transaction`. Plain `idle` means that no transaction is
    /// open.
    pub fn rest(&self, state: &'static str, catalog: &str, application: &str) {
        let mut activity = self.activity.lock();
        catalog.clone_into(&mut activity.catalog);
        application.clone_into(&mut activity.application);
        activity.transaction_started.take_if(|_| state == "idle");
        (activity.state, activity.changed, activity.is_running) = (state, Some(now()), false);
    }
}
