//! Watching a statement from outside: how far it has come, and stopping it by a cancel request or `statement_timeout`.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use levee_error::{Result, refuse};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<Mutex<Watched>>);

#[derive(Debug, Default)]
struct Watched {
    token: CancellationToken,
    deadline: Option<Instant>,
    progress: Progress,
}

/// Rows, and the bytes that they take in memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Volume {
    pub rows: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// From tables, files and the client.
    pub read: Volume,
    /// To a table or the client.
    pub written: Volume,
}

impl Volume {
    fn add(&mut self, batch: &RecordBatch) {
        let bytes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0));
        self.rows += batch.num_rows() as u64;
        self.bytes += bytes.sum::<usize>() as u64;
    }
}

impl Interrupt {
    /// Stops the statement that is running, if one is.
    pub fn cancel(&self) {
        self.0.lock().token.cancel();
    }

    /// Starts a statement.
    pub fn arm(&self, timeout: Option<Duration>) {
        self.rearm(timeout);
        self.0.lock().progress = Progress::default();
    }

    /// Lets a suspended statement go on.
    pub fn rearm(&self, timeout: Option<Duration>) {
        let mut watched = self.0.lock();
        (watched.token, watched.deadline) =
            (CancellationToken::new(), timeout.and_then(|timeout| Instant::now().checked_add(timeout)));
    }

    pub fn count_read(&self, batch: &RecordBatch) {
        self.0.lock().progress.read.add(batch);
    }

    pub fn count_written(&self, batch: &RecordBatch) {
        self.0.lock().progress.written.add(batch);
    }

    pub fn progress(&self) -> Progress {
        self.0.lock().progress
    }

    /// Waits for work inside a SQL function, which cannot await. It must have a thread that may block.
    pub fn wait_for<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(self.guard(work)))
    }

    /// Runs work that may be dropped at any point. A commit is never such work.
    pub async fn guard<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let (token, deadline) = {
            let watched = self.0.lock();
            (watched.token.clone(), watched.deadline)
        };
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
