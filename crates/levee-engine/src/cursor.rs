//! Cursors: a query's rows, fetched forward a few at a time. They end with their transaction, unless they are WITH
//! HOLD.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use levee_catalog::Access;
use levee_error::{Error, Result, error, refuse};
use levee_memory::Share;
use levee_plan::Tag;
use levee_query::{Interrupt, RowStream};
use levee_schema::Field;
use tokio::sync::Mutex;

use crate::outcome::{Outcome, Rows};
use crate::spool::spooled;

/// A session's cursors, by name.
#[derive(Default)]
pub(crate) struct Cursors(HashMap<String, Cursor>);

struct Cursor {
    columns: Vec<Field>,
    /// Shared with the result of the FETCH that is being sent.
    unread: Arc<Mutex<Unread>>,
    endless: bool,
    accesses: Arc<[Access]>,
    hold: bool,
    committed: bool,
    /// How many savepoints there were when it was declared, of those that still are.
    depth: usize,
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

impl Cursors {
    /// Computes the rest of each new cursor WITH HOLD, whose files may go once its transaction has ended. A stream has
    /// no last row, and goes on following its table.
    pub(crate) fn hold(&self, interrupt: Interrupt) -> impl Future<Output = Result<()>> + use<> {
        let new = self.0.values().filter(|cursor| cursor.hold && !cursor.committed && !cursor.endless);
        let new: Vec<_> = new.map(|cursor| cursor.unread.clone()).collect();
        async move {
            for unread in new {
                let unread = &mut *unread.lock().await;
                let rows = std::mem::replace(&mut unread.stream, stream::empty().boxed());
                unread.stream = Box::pin(interrupt.guard(spooled(rows, &Share::unqueued()))).await?.fuse().boxed();
            }
            Ok(())
        }
    }

    pub(crate) fn commit(&mut self) {
        self.0.retain(|_, cursor| cursor.hold);
        self.0.values_mut().for_each(|cursor| cursor.committed = true);
    }

    pub(crate) fn roll_back(&mut self) {
        self.0.retain(|_, cursor| cursor.committed);
    }

    /// Closes the cursors that were declared after the savepoint at this index.
    pub(crate) fn roll_back_to(&mut self, savepoint: usize) {
        self.0.retain(|_, cursor| cursor.committed || cursor.depth <= savepoint);
    }

    /// Hands the cursors of the savepoints from this index on to the one before.
    pub(crate) fn release(&mut self, savepoint: usize) {
        self.0.values_mut().for_each(|cursor| cursor.depth = cursor.depth.min(savepoint));
    }

    /// `depth` is the number of open savepoints.
    pub(crate) fn declare(&mut self, name: &str, hold: bool, depth: usize, rows: Rows) -> Result<Outcome> {
        let cursors = &mut self.0;
        if cursors.contains_key(name) {
            refuse!(CursorExists, "The cursor `{name}` already exists.");
        }
        let unread = Arc::new(Mutex::new(Unread { stream: rows.stream.fuse().boxed(), rest: None }));
        cursors.insert(
            name.to_owned(),
            Cursor {
                columns: rows.columns,
                unread,
                endless: rows.endless,
                accesses: rows.accesses,
                hold,
                committed: false,
                depth,
            },
        );
        Ok(Outcome::Done("DECLARE CURSOR".to_owned()))
    }

    fn cursor(&self, name: &str) -> Result<&Cursor> {
        self.0.get(name).ok_or_else(|| unknown(name))
    }

    pub(crate) fn columns(&self, name: &str) -> Result<Vec<Field>> {
        Ok(self.cursor(name)?.columns.clone())
    }

    pub(crate) fn accesses(&self, name: &str) -> Result<Arc<[Access]>> {
        Ok(self.cursor(name)?.accesses.clone())
    }

    pub(crate) fn fetch(&self, name: &str, rows: u64) -> Result<Rows> {
        let Cursor { columns, unread, endless, .. } = self.cursor(name)?;
        let batches = stream::try_unfold((unread.clone(), rows), |(unread, wanted)| async move {
            let batch = if wanted == 0 { None } else { unread.lock().await.take(wanted).await? };
            Ok(batch.map(|batch| (batch.num_rows() as u64, batch)).map(|(got, batch)| (batch, (unread, wanted - got))))
        });
        Ok(Rows {
            columns: columns.clone(),
            stream: batches.boxed(),
            tag: Tag::Counted("FETCH"),
            endless: *endless,
            accesses: Arc::default(),
        })
    }

    pub(crate) fn skip(
        &self,
        name: &str,
        rows: u64,
        interrupt: Interrupt,
    ) -> impl Future<Output = Result<Outcome>> + use<> {
        let fetched = self.fetch(name, rows);
        async move {
            let counted = fetched?.stream.try_fold(0, async |count, batch| Ok(count + batch.num_rows()));
            Ok(Outcome::Done(format!("MOVE {}", interrupt.guard(counted).await?)))
        }
    }

    /// Without a name, closes them all.
    pub(crate) fn close(&mut self, name: Option<&str>) -> Result<()> {
        let cursors = &mut self.0;
        let Some(name) = name else {
            cursors.clear();
            return Ok(());
        };
        cursors.remove(name).map(drop).ok_or_else(|| unknown(name))
    }
}
