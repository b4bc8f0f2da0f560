//! The server's connections, as `pg_stat_activity` shows them and a cancel request finds them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use levee_query::Interrupt;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub type Peer = Option<SocketAddr>;

#[derive(Debug)]
pub struct Backends {
    /// The last process id that was given out, and the connections by theirs.
    open: Mutex<(i32, BTreeMap<i32, Arc<Backend>>)>,
    pub(crate) started: Moment,
}

#[derive(Debug)]
pub struct Backend {
    pub pid: i32,
    /// What a cancel request must bring.
    pub secret: i32,
    pub user: String,
    pub interrupt: Interrupt,
    /// Ends the connection.
    pub terminated: CancellationToken,
    pub(crate) peer: Peer,
    pub(crate) started: Moment,
    activity: Mutex<Activity>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Activity {
    pub catalog: String,
    pub application: String,
    pub state: &'static str,
    pub query: Arc<str>,
    pub transaction_started: Option<Moment>,
    pub query_started: Option<Moment>,
    pub changed: Option<Moment>,
}

/// Microseconds since 1970.
pub(crate) type Moment = i64;

fn now() -> Moment {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as Moment)
}

/// Keeps a connection listed for as long as it lives.
#[derive(Debug)]
pub struct Registration {
    pub backends: Arc<Backends>,
    pub backend: Arc<Backend>,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.backends.open.lock().1.remove(&self.backend.pid);
    }
}

impl Backends {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { open: Mutex::default(), started: now() })
    }

    pub fn register(self: &Arc<Self>, user: &str, peer: Peer) -> Registration {
        let (last, open) = &mut *self.open.lock();
        *last = (*last..=i32::MAX).skip(1).chain(1..).find(|pid| !open.contains_key(pid)).unwrap_or(1);
        let (interrupt, terminated, activity) = Default::default();
        let (secret, user) = (uuid::Uuid::new_v4().as_fields().0.cast_signed(), user.to_owned());
        let backend =
            Arc::new(Backend { pid: *last, secret, user, interrupt, terminated, peer, started: now(), activity });
        open.insert(*last, backend.clone());
        Registration { backends: self.clone(), backend }
    }

    pub fn find(&self, pid: i32) -> Option<Arc<Backend>> {
        self.open.lock().1.get(&pid).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Backend>> {
        self.open.lock().1.values().cloned().collect()
    }
}

impl Backend {
    pub fn cancel(&self) {
        self.interrupt.cancel();
    }

    pub fn terminate(&self) {
        self.terminated.cancel();
        self.cancel();
    }

    pub(crate) fn activity(&self) -> Activity {
        self.activity.lock().clone()
    }

    pub fn start_statement(&self, query: &Arc<str>) {
        let (mut activity, now) = (self.activity.lock(), Some(now()));
        (activity.state, activity.query) = ("active", query.clone());
        (activity.transaction_started, activity.query_started, activity.changed) =
            (activity.transaction_started.or(now), now, now);
    }

    /// `state` is one of Postgres's words for a connection that waits for its client.
    pub fn rest(&self, state: &'static str, catalog: &str, application: &str) {
        let mut activity = self.activity.lock();
        catalog.clone_into(&mut activity.catalog);
        application.clone_into(&mut activity.application);
        activity.transaction_started.take_if(|_| state == "idle");
        (activity.state, activity.changed) = (state, Some(now()));
    }
}
