//! Cursors: a query's rows, fetched forward a few at a time. They end with their transaction, unless they are WITH HOLD.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use levee_error::{Error, Result, error, refuse};
use levee_query::RowStream;
use levee_schema::Field;
use tokio::sync::Mutex;

use crate::{Outcome, Rows, Session, Tag};

pub(crate) struct Cursor {
    columns: Vec<Field>,
    /// Shared with the result of the FETCH that is being sent.
    unread: Arc<Mutex<Unread>>,
    endless: bool,
    hold: bool,
    committed: bool,
}

impl Cursor {
    pub(crate) fn is_committed(&self) -> bool {
        self.committed
    }

    /// Its query reads a snapshot, so it needs nothing of the transaction to go on.
    pub(crate) fn outlives_commit(&mut self) -> bool {
        self.committed = true;
        self.hold
    }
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
    pub(crate) fn declare(&mut self, name: &str, hold: bool, rows: Rows) -> Result<Outcome> {
        let cursors = &mut self.cursors;
        if cursors.contains_key(name) {
            refuse!(CursorExists, "The cursor `{name}` already exists.");
        }
        let unread = Arc::new(Mutex::new(Unread { stream: rows.stream.fuse().boxed(), rest: None }));
        cursors.insert(
            name.to_owned(),
            Cursor { columns: rows.columns, unread, endless: rows.endless, hold, committed: false },
        );
        Ok(Outcome::Done("DECLARE CURSOR".to_owned()))
    }

    fn cursor(&self, name: &str) -> Result<&Cursor> {
        self.cursors.get(name).ok_or_else(|| unknown(name))
    }

    pub fn cursor_columns(&self, name: &str) -> Result<Vec<Field>> {
        Ok(self.cursor(name)?.columns.clone())
    }

    pub(crate) fn fetch(&self, name: &str, rows: u64) -> Result<Rows> {
        let Cursor { columns, unread, endless, .. } = self.cursor(name)?;
        let batches = stream::try_unfold((unread.clone(), rows), |(unread, wanted)| async move {
            let batch = if wanted == 0 { None } else { unread.lock().await.take(wanted).await? };
            Ok(batch.map(|batch| (batch.num_rows() as u64, batch)).map(|(got, batch)| (batch, (unread, wanted - got))))
        });
        Ok(Rows { columns: columns.clone(), stream: batches.boxed(), tag: Tag::Counted("FETCH"), endless: *endless })
    }

    pub(crate) fn skip(&self, name: &str, rows: u64) -> impl Future<Output = Result<Outcome>> + use<> {
        let (fetched, interrupt) = (self.fetch(name, rows), self.interrupt());
        async move {
            let counted = fetched?.stream.try_fold(0, async |count, batch| Ok(count + batch.num_rows()));
            Ok(Outcome::Done(format!("MOVE {}", interrupt.guard(counted).await?)))
        }
    }

    /// Without a name, closes them all.
    pub(crate) fn close(&mut self, name: Option<&str>) -> Result<()> {
        let cursors = &mut self.cursors;
        let Some(name) = name else {
            cursors.clear();
            return Ok(());
        };
        cursors.remove(name).map(drop).ok_or_else(|| unknown(name))
    }
}
