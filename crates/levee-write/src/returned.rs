//! The rows that a write keeps in memory, such as those for its RETURNING clause.

use std::sync::Arc;

use arrow::array::RecordBatch;
use levee_error::Result;
use levee_memory::{Reservation, Share};
use parking_lot::Mutex;

/// The rows so far, the memory that they take, and what they are.
#[derive(Clone)]
pub(crate) struct Returned(Arc<Mutex<(Vec<RecordBatch>, Reservation)>>, &'static str);

impl Returned {
    pub(crate) fn new(memory: &Share, what: &'static str) -> Self {
        Self(Arc::new(Mutex::new((Vec::new(), memory.reservation()))), what)
    }

    pub(crate) fn keep(&self, rows: &RecordBatch) -> Result<()> {
        let (batches, memory) = &mut *self.0.lock();
        let kept = memory.try_grow(rows.get_array_memory_size(), self.1);
        kept.map_err(|full| full.with_hint("Write fewer rows at a time."))?;
        batches.push(rows.clone());
        Ok(())
    }

    pub(crate) fn take(&self) -> Vec<RecordBatch> {
        std::mem::take(&mut self.0.lock().0)
    }
}
