//! Carrying out an UPDATE, a DELETE or a MERGE, one file at a time.
//!
//! The statement's query gives the changes sorted by file and row, and reads only the columns that conditions and
//! right-hand sides name. Each touched file is then walked once, in step with its changes, so no table has to fit in
//! memory. An update is a delete and an insert: the old row is left out of the rewritten file, or marked in its
//! deletion vector.
//!
//! On an online table, the rows that a transaction has inserted get files of their own. If a column with a default is
//! added before it commits, those rows get the default, and the ones that it has only rewritten do not.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, partition};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use futures::future::OptionFuture;
use levee_data::{ChangeType, ChangeWriter, FileWriter, Scratch, deleted_rows, write_deletion_vectors};
use levee_delta::DataFile;
use levee_error::{Class, Result, error};
use levee_memory::Share;
use levee_plan::{Change, Effect, Repeats, RowRules, Rule};
use levee_query::{Interrupt, RowStream, Written};
use levee_sql::When;
use levee_values::{Arrow, Zone};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::conflicts::with_positions;
use crate::cursor::Cursor;
use crate::departures::Departures;
use crate::job::Job;
use crate::old_rows::OldRows;
use crate::pipeline::{make_rows, visible};
use crate::returned::Returned;
use crate::sieve::Sieve;

const APART: usize = 1;
/// So many rows are picked out of their file, and more are found by walking it.
const FEW_ROWS: usize = 256;

/// A change without its query.
#[derive(Serialize, Deserialize)]
pub(crate) struct Changer {
    table: String,
    files: Arc<[Arc<DataFile>]>,
    rules: Vec<Rule>,
    repeats: Repeats,
    row_rules: RowRules,
    /// If inserted rows are kept apart: the keys of the files that hold the transaction's earlier ones.
    apart: Option<BTreeSet<String>>,
    zone: Zone,
    #[serde(skip)]
    returned: Option<Returned>,
    /// Whether the changes' last column goes with each row that is returned.
    has_ordinals: bool,
    #[serde(skip)]
    departures: Option<Departures>,
    #[serde(skip)]
    interrupt: Interrupt,
}

/// The file whose changes are arriving.
struct Touched {
    number: usize,
    /// Which writer its rows go to.
    writer: usize,
    rows: RoaringTreemap,
    /// Opened once many of its rows are needed.
    cursor: Option<Cursor>,
}

struct Applier<'a> {
    changer: &'a Changer,
    scratch: Scratch,
    old_rows: OldRows,
    /// The second is for the rows that are kept [`APART`].
    writers: [FileWriter; 2],
    feed: Option<ChangeWriter>,
    /// Whether a touched file is rewritten, rather than given a deletion vector.
    rewrites: bool,
    touched: Option<Touched>,
    /// The files that stay, each with all its deleted rows and its row count.
    marked: Vec<(Arc<DataFile>, RoaringTreemap, u64)>,
    written: Written,
}

impl Changer {
    pub(crate) fn new(
        Change { name, table, rules, row_rules, repeats, has_ordinals, .. }: Change,
        apart: Option<BTreeSet<String>>,
        job: &Job<'_>,
    ) -> Self {
        let (zone, interrupt) = (job.executor.zone.clone(), job.executor.interrupt.clone());
        Self {
            table: name.to_string(),
            files: table.files,
            rules,
            repeats,
            row_rules,
            apart,
            zone,
            returned: job.returned.clone(),
            has_ordinals,
            departures: job.departures.clone(),
            interrupt,
        }
    }

    fn only_inserts(&self) -> bool {
        self.rules.iter().all(|rule| rule.when == When::NotMatched)
    }

    /// The columns that the changes must be sorted by.
    pub(crate) fn order(&self) -> &[usize] {
        if self.only_inserts() { &[] } else { &[Change::FILE, Change::ROW] }
    }

    /// Takes all the changes to some of the files.
    pub(crate) async fn apply(&self, mut changes: RowStream<'_>, scratch: &Scratch, memory: &Share) -> Result<Written> {
        let definition = &self.row_rules.definition;
        let rewrites = !definition.properties.deletion_vectors();
        let has_feed = definition.properties.change_data_feed() && !self.only_inserts();
        let needs_all = rewrites || has_feed || self.returned.is_some() || self.departures.is_some();
        let place = (scratch.table().clone(), self.zone.clone());
        let mut applier = Applier {
            changer: self,
            old_rows: OldRows::new((&self.rules, &self.row_rules), needs_all, place, memory),
            writers: [(); 2].map(|()| FileWriter::new(scratch.clone(), definition.clone(), memory)),
            feed: has_feed.then(|| {
                ChangeWriter::new(scratch.clone(), definition.without_hidden().as_ref().unwrap_or(definition), memory)
            }),
            rewrites,
            scratch: scratch.clone(),
            touched: None,
            marked: Vec::new(),
            written: Written::default(),
        };
        while let Some(batch) = changes.try_next().await? {
            for run in partition(&batch.columns()[Change::FILE..=Change::FILE]).or_internal()?.ranges() {
                applier.take(batch.slice(run.start, run.len())).await?;
            }
        }
        applier.finish().await
    }
}

impl Applier<'_> {
    /// Applies changes that are all to one file, or all inserts.
    async fn take(&mut self, mut changes: RecordBatch) -> Result<()> {
        let (mut old, mut writer) = (None, usize::from(self.changer.apart.is_some()));
        if let Some(Some(number)) = changes.column(Change::FILE).as_primitive::<Int64Type>().iter().next() {
            let mut touched = self.touch(number.unsigned_abs() as usize).await?;
            changes = self.first_for_each_row(changes, &mut touched.rows)?;
            writer = touched.writer;
            if self.old_rows.are_needed() {
                old = Some(self.read(&mut touched, &positions(&changes).collect::<Vec<_>>()).await?);
            }
            self.touched = Some(touched);
        }
        for (number, rule) in self.changer.rules.iter().enumerate() {
            let fired = BooleanArray::from_unary(changes.column(Change::RULE).as_primitive::<Int64Type>(), |rule| {
                rule == number as i64
            });
            if fired.true_count() > 0 {
                let old = old.as_ref().map(|old| filter_record_batch(old, &fired)).transpose().or_internal()?;
                self.fire(rule, &filter_record_batch(&changes, &fired).or_internal()?, old.as_ref(), writer).await?;
            }
        }
        Ok(())
    }

    /// The rows at some rising positions. If the file is rewritten, those before them are written now.
    async fn read(&mut self, touched: &mut Touched, positions: &[u64]) -> Result<RecordBatch> {
        let file = &self.changer.files[touched.number];
        let cursor = match &mut touched.cursor {
            Some(cursor) => cursor,
            None if !self.rewrites && positions.len() <= FEW_ROWS => {
                &mut self.old_rows.open(file, Some(positions)).await?
            }
            unopened => unopened.insert(self.old_rows.open(file, None).await?),
        };
        let survivors = self.rewrites.then_some(&mut self.writers[touched.writer]);
        self.old_rows.widened(&cursor.advance(positions, survivors).await?)
    }

    /// `old` has the target's rows if anything needs them.
    async fn fire(
        &mut self,
        Rule { when, effect }: &Rule,
        changes: &RecordBatch,
        old: Option<&RecordBatch>,
        writer: usize,
    ) -> Result<()> {
        let (count, rules) = (changes.num_rows() as u64, &self.changer.row_rules);
        let departures = self.changer.departures.as_ref().zip(old);
        let Effect::Write(assignments) = effect else {
            self.written.deleted += count;
            old.into_iter().try_for_each(|old| self.keep(old, changes))?;
            departures.map_or(Ok(()), |(departures, old)| departures.note_deleted(old, &rules.definition))?;
            return self.feed(old, ChangeType::Delete, writer).await;
        };
        let new = make_rows(
            rules,
            assignments,
            changes,
            old,
            Class::CastOverflowInWrite,
            &mut self.written.filled,
            &mut Sieve::Strict,
        )?;
        self.writers[writer].write(&new).await?;
        self.changer.interrupt.count_written(&new);
        self.keep(&new, changes)?;
        if *when == When::NotMatched {
            self.written.inserted += count;
            return self.feed(Some(&new), ChangeType::Insert, writer).await;
        }
        self.written.updated += count;
        departures
            .map_or(Ok(()), |(departures, old)| departures.note_updated([old, &new], assignments, &rules.definition))?;
        self.feed(old, ChangeType::BeforeUpdate, writer).await?;
        self.feed(Some(&new), ChangeType::AfterUpdate, writer).await
    }

    /// Keeps rows for RETURNING, if there is one.
    fn keep(&self, rows: &RecordBatch, changes: &RecordBatch) -> Result<()> {
        let Some(returned) = &self.changer.returned else { return Ok(()) };
        let rows = visible(&self.changer.row_rules, rows)?;
        match changes.columns().last().filter(|_| self.changer.has_ordinals) {
            Some(ordinals) => returned.keep(&with_positions(&rows, ordinals.clone())?),
            None => returned.keep(&rows),
        }
    }

    /// The files that are kept apart tell their own change: each row in them is inserted.
    async fn feed(&mut self, rows: Option<&RecordBatch>, change: ChangeType, writer: usize) -> Result<()> {
        match (&mut self.feed, rows) {
            (Some(feed), Some(rows)) if writer != APART => {
                feed.write(&visible(&self.changer.row_rules, rows)?, change).await
            }
            _ => Ok(()),
        }
    }

    fn first_for_each_row(&self, changes: RecordBatch, seen: &mut RoaringTreemap) -> Result<RecordBatch> {
        let first: BooleanArray = positions(&changes).map(|position| Some(seen.insert(position))).collect();
        if first.false_count() > 0 && self.changer.repeats == Repeats::Refused {
            return Err(error!(
                MultipleSourceRows,
                "Several source rows would change the same row of {}.", self.changer.table
            )
            .with_hint("Reduce the source to one row for each key, for example with DISTINCT ON or row_number()."));
        }
        filter_record_batch(&changes, &first).or_internal()
    }

    /// Takes the state of a file, after finishing the one before if this is a new one.
    async fn touch(&mut self, number: usize) -> Result<Touched> {
        if let Some(touched) = self.touched.take_if(|touched| touched.number == number) {
            return Ok(touched);
        }
        self.close_file().await?;
        let file = &self.changer.files[number];
        let writer = usize::from(self.changer.apart.as_ref().is_some_and(|keys| keys.contains(&file.key())));
        Ok(Touched { number, writer, rows: RoaringTreemap::new(), cursor: None })
    }

    async fn close_file(&mut self) -> Result<()> {
        let Some(Touched { number, writer, rows, cursor }) = self.touched.take() else { return Ok(()) };
        let file = self.changer.files[number].clone();
        if let Some(cursor) = cursor.filter(|_| self.rewrites) {
            cursor.copy_rest(&mut self.writers[writer]).await?;
        } else {
            let (deleted, stored) = (
                deleted_rows(self.scratch.table(), &file).await? | rows,
                self.old_rows.reader.stored_rows(&file).await?,
            );
            self.marked.extend((deleted.len() < stored).then(|| (file.clone(), deleted, stored)));
        }
        self.written.removed.push(file);
        Ok(())
    }

    async fn finish(mut self) -> Result<Written> {
        self.close_file().await?;
        let [main, apart] = self.writers;
        let (mut added, added_apart, marked) =
            futures::try_join!(main.finish(), apart.finish(), write_deletion_vectors(&self.scratch, self.marked))?;
        added.extend(marked);
        let change_files =
            OptionFuture::from(self.feed.map(ChangeWriter::finish)).await.transpose()?.unwrap_or_default();
        Ok(Written { added, added_apart, change_files, ..self.written })
    }
}

fn positions(changes: &RecordBatch) -> impl Iterator<Item = u64> {
    changes.column(Change::ROW).as_primitive::<Int64Type>().values().iter().map(|position| position.unsigned_abs())
}
