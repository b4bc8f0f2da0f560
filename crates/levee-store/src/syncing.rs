//! Files on a disk that are written, and on their way to being durable.
//!
//! A small commit syncs four things. Only the last has to wait for the others:
//!
//! ```text
//! the data file ─────────────────┐
//! its directory ─────────────────┼──▶ the entry gets its name ──▶ the log's directory
//! the entry, under a hidden name ┘
//! ```

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use levee_error::{Result, error};

/// Some syncs that have been started. They go on whether or not anything waits for them.
#[derive(Clone, Debug, Default)]
pub struct Syncing(Vec<Shared<BoxFuture<'static, Result<()>>>>);

impl Syncing {
    pub(crate) fn start(work: impl Future<Output = Result<()>> + Send + 'static) -> Self {
        let outcome = tokio::spawn(work).map(|task| task.unwrap_or_else(|fault| Err(error!(Internal, "{fault}"))));
        Self(vec![outcome.boxed().shared()])
    }

    /// Adds others.
    pub fn extend(&mut self, others: Self) {
        self.0.extend(others.0);
    }

    /// How many files may not be durable yet. One that has failed counts for ever.
    pub fn pending(&mut self) -> usize {
        self.0.retain(|sync| !matches!(sync.clone().now_or_never(), Some(Ok(()))));
        self.0.len()
    }

    /// Returns once all the files are durable.
    pub async fn wait(&self) -> Result<()> {
        futures::future::try_join_all(self.0.clone()).await.map(drop)
    }
}
