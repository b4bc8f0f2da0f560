//! Stopping a statement: by a cancel request, or by `statement_timeout`.

use std::sync::Arc;
use std::time::Duration;

use levee_schema::{Result, refuse};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<Mutex<(CancellationToken, Option<Instant>)>>);

impl Interrupt {
    /// Stops the statement that is running, if one is.
    pub fn cancel(&self) {
        self.0.lock().0.cancel();
    }

    pub fn arm(&self, timeout: Option<Duration>) {
        *self.0.lock() = (CancellationToken::new(), timeout.and_then(|timeout| Instant::now().checked_add(timeout)));
    }

    /// Waits for work inside a SQL function, which cannot await. It must have a thread that may block.
    pub(crate) fn wait_for<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(self.guard(work)))
    }

    /// Runs work that may be dropped at any point. A commit is never such work.
    pub async fn guard<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let (token, deadline) = self.0.lock().clone();
        tokio::select! {
            biased;
            () = token.cancelled() => refuse!(Cancelled, "The statement was cancelled at the client's request."),
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                refuse!(Cancelled, "The statement was cancelled by statement_timeout.")
            }
            outcome = work => outcome,
        }
    }
}
