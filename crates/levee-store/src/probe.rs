//! Asking a remote store for a log's next entry, once for many statements.
//!
//! Every statement asks whether the same file exists, so those that ask at about the same time can share one request. A
//! caller joins only a request that is not yet sent, so its answer is never older than its question:
//!
//! ```text
//! asked at (ms)    0    1  2  3    5    20
//! sent at (ms)     0    4  4  4    8    20
//! ```
//!
//! A request is held back only while another for the same file is in flight, so a lone client never waits.

use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared, WeakShared};
use levee_error::Result;
use object_store::path::Path;
use parking_lot::Mutex;
use tokio::time::Instant;

/// The least time between two requests for one file.
const MIN_INTERVAL: Duration = Duration::from_millis(4);

type Request = BoxFuture<'static, Result<Probed>>;

/// What a probe has found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Probed {
    /// No file.
    Absent,
    /// A file with these bytes.
    Small(Bytes),
    /// A file that is better read a piece at a time.
    Large,
}

#[derive(Debug, Default)]
pub(crate) struct Probes(Mutex<Option<Probe>>);

#[derive(Debug)]
struct Probe {
    path: Path,
    send_at: Instant,
    answer: Option<WeakShared<Request>>,
}

impl Probes {
    pub(crate) fn join(&self, path: &Path, request: impl FnOnce() -> Request) -> Shared<Request> {
        let mut last = self.0.lock();
        let now = Instant::now();
        let same = last.as_ref().filter(|last| last.path == *path);
        if let Some(waiting) = same.filter(|last| last.send_at > now).and_then(|last| last.answer.as_ref()?.upgrade()) {
            return waiting;
        }
        let is_in_flight = |last: &&Probe| last.answer.as_ref().is_some_and(|answer| answer.upgrade().is_some());
        let send_at = same.filter(is_in_flight).map_or(now, |last| now.max(last.send_at + MIN_INTERVAL));
        let request = request();
        let answer =
            if send_at > now { tokio::time::sleep_until(send_at).then(|()| request).boxed() } else { request }.shared();
        *last = Some(Probe { path: path.clone(), send_at, answer: answer.downgrade() });
        answer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn many_share_a_request_but_none_that_was_sent_before_they_asked() {
        let probes = Probes::default();
        let path = Path::from("entry");
        let started = Instant::now();
        let request = move || {
            async move {
                let sent = started.elapsed().as_millis().to_string();
                tokio::time::sleep(Duration::from_millis(30)).await;
                Ok(Probed::Small(sent.into()))
            }
            .boxed()
        };
        let ask = async |at| {
            tokio::time::sleep(Duration::from_millis(at)).await;
            probes.join(&path, request).await.unwrap()
        };
        assert_eq!(
            futures::future::join_all([0, 1, 2, 3, 5, 20].map(ask)).await,
            ["0", "4", "4", "4", "8", "20"].map(|sent| Probed::Small(sent.into()))
        );
    }
}
