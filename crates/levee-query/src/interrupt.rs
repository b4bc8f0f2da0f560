//! Watching a statement from outside: how far it has come, and stopping it by a cancel request or `statement_timeout`.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use futures::FutureExt;
use levee_error::{Error, Result, error};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

/// A connection's hold on the statement that it runs. Clones share it.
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
    /// How many rows.
    pub rows: u64,
    /// Their size.
    pub bytes: u64,
}

/// How far a statement has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// From tables, files and the client.
    pub read: Volume,
    /// To a table or the client.
    pub written: Volume,
    /// If it is a COPY into a table.
    pub copy: Option<Copying>,
}

/// How far a COPY into a table has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Copying {
    /// The table's OID.
    pub table: u32,
    /// The number of its files and their bytes. Nothing if the client sends the rows.
    pub total: Option<(u64, u64)>,
    /// The files that have been read to their ends.
    pub files: u64,
    /// The bytes that have been read, as they are stored or sent.
    pub bytes: u64,
    /// The rows that have gone to the quarantine.
    pub excluded: u64,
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

    /// Notes rows that were read.
    pub fn count_read(&self, batch: &RecordBatch) {
        self.0.lock().progress.read.add(batch);
    }

    /// Notes rows that were written or sent.
    pub fn count_written(&self, batch: &RecordBatch) {
        self.0.lock().progress.written.add(batch);
    }

    /// Notes that the statement is a COPY into the table with this OID, of so many files and bytes.
    pub fn start_copy(&self, table: u32, total: Option<(u64, u64)>) {
        self.0.lock().progress.copy = Some(Copying { table, total, ..Copying::default() });
    }

    /// Notes files and bytes that such a COPY has read.
    pub fn count_copied(&self, files: u64, bytes: u64) {
        if let Some(copy) = &mut self.0.lock().progress.copy {
            (copy.files, copy.bytes) = (copy.files + files, copy.bytes + bytes);
        }
    }

    /// Notes rows that it has set aside.
    pub fn count_excluded(&self, rows: usize) {
        self.0.lock().progress.copy.iter_mut().for_each(|copy| copy.excluded += rows as u64);
    }

    /// What was noted since the statement began.
    pub fn progress(&self) -> Progress {
        self.0.lock().progress
    }

    /// Fails if the statement is to stop. For work that does not await.
    pub fn check(&self) -> Result<()> {
        let watched = self.0.lock();
        match watched.deadline {
            _ if watched.token.is_cancelled() => Err(cancelled()),
            Some(deadline) if deadline <= Instant::now() => Err(timed_out()),
            _ => Ok(()),
        }
    }

    /// Waits for work where one cannot await: in the binder, or inside a SQL function. If the work is not done at once,
    /// the thread first hands its other tasks on.
    pub fn wait_for<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = std::pin::pin!(work);
        if let Some(outcome) = work.as_mut().now_or_never() {
            return outcome;
        }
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
            () = token.cancelled() => Err(cancelled()),
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => Err(timed_out()),
            outcome = work => outcome,
        }
    }
}

impl levee_data::Witness for Interrupt {
    fn count_dropped(&self, rows: usize) {
        self.0.lock().progress.read.rows += rows as u64;
        levee_metrics::METRICS.scanned_rows.inc_by(rows as u64);
    }
}

fn cancelled() -> Error {
    error!(Cancelled, "The statement was cancelled at the client's request.")
}

fn timed_out() -> Error {
    error!(Cancelled, "The statement was cancelled by statement_timeout.")
}
