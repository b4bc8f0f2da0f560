//! The rows that a write keeps for its RETURNING clause.

use std::sync::Arc;

use arrow::array::RecordBatch;
use levee_error::{Result, error};
use parking_lot::Mutex;

const MAX_BYTES: usize = 1 << 30;

/// The rows so far, and their size.
#[derive(Clone, Default)]
pub(crate) struct Returned(Arc<Mutex<(Vec<RecordBatch>, usize)>>);

impl Returned {
    pub(crate) fn keep(&self, rows: &RecordBatch) -> Result<()> {
        let (batches, bytes) = &mut *self.0.lock();
        *bytes += rows.get_array_memory_size();
        if *bytes > MAX_BYTES {
            return Err(error!(LimitExceeded, "RETURNING holds its rows in memory, and these are over 1 GiB.")
                .with_hint("Write fewer rows at a time, or read them afterwards."));
        }
        batches.push(rows.clone());
        Ok(())
    }

    pub(crate) fn take(&self) -> Vec<RecordBatch> {
        std::mem::take(&mut self.0.lock().0)
    }
}
