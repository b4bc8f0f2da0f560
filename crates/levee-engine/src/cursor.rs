//! Cursors: a query's rows, fetched forward a few at a time. They end with their transaction.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use levee_exec::RowStream;
use levee_schema::{Error, Field, Result, error, refuse};
use tokio::sync::Mutex;

use crate::{Outcome, Rows, Session, Tag};

pub(crate) struct Cursor {
    columns: Vec<Field>,
    /// Shared with the result of the FETCH that is being sent.
    unread: Arc<Mutex<Unread>>,
}

struct Unread {
    stream: RowStream<'static>,
    /// What the last FETCH left of a batch.
    rest: Option<RecordBatch>,
}

impl Unread {
    async fn take(&mut self, most: u64) -> Result<Option<RecordBatch>> {
        let batch = if self.rest.is_some() { self.rest.take() } else { self.stream.try_next().await? };
        Ok(batch.map(|batch| {
            let count = batch.num_rows().min(usize::try_from(most).unwrap_or(usize::MAX));
            self.rest = (count < batch.num_rows()).then(|| batch.slice(count, batch.num_rows() - count));
            batch.slice(0, count)
        }))
    }
}

fn unknown(name: &str) -> Error {
    error!(UnknownPortal, "There is no cursor `{name}`.")
}

impl Session {
    pub(crate) fn declare(&mut self, name: &str, rows: Rows) -> Result<Outcome> {
        let cursors = &mut self.open_block().cursors;
        if cursors.contains_key(name) {
            refuse!(CursorExists, "The cursor `{name}` already exists.");
        }
        let unread = Arc::new(Mutex::new(Unread { stream: rows.stream.fuse().boxed(), rest: None }));
        cursors.insert(name.to_owned(), Cursor { columns: rows.columns, unread });
        Ok(Outcome::Done("DECLARE CURSOR".to_owned()))
    }

    fn cursor(&self, name: &str) -> Result<&Cursor> {
        self.block.as_ref().and_then(|block| block.cursors.get(name)).ok_or_else(|| unknown(name))
    }

    pub fn cursor_columns(&self, name: &str) -> Result<Vec<Field>> {
        Ok(self.cursor(name)?.columns.clone())
    }

    pub(crate) fn fetch(&self, name: &str, rows: u64) -> Result<Outcome> {
        let Cursor { columns, unread } = self.cursor(name)?;
        let batches = stream::try_unfold((unread.clone(), rows), |(unread, wanted)| async move {
            let batch = if wanted == 0 { None } else { unread.lock().await.take(wanted).await? };
            Ok(batch.map(|batch| (batch.num_rows() as u64, batch)).map(|(got, batch)| (batch, (unread, wanted - got))))
        });
        Ok(Outcome::Rows(Rows { columns: columns.clone(), stream: batches.boxed(), tag: Tag::Counted("FETCH") }))
    }

    /// Without a name, closes them all.
    pub(crate) fn close(&mut self, name: Option<&str>) -> Result<()> {
        let cursors = &mut self.open_block().cursors;
        let Some(name) = name else {
            cursors.clear();
            return Ok(());
        };
        cursors.remove(name).map(drop).ok_or_else(|| unknown(name))
    }
}
