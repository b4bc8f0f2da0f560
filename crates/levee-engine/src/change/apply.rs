//! Carrying out the changes, one file at a time.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch, new_null_array};
use arrow::compute::{filter_record_batch, partition};
use arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::logical_expr::LogicalPlanBuilder;
use futures::TryStreamExt;
use futures::future::OptionFuture;
use levee_catalog::TableName;
use levee_data::{ChangeType, ChangeWriter, FileReader, FileWriter, Scratch, deleted_rows, write_deletion_vectors};
use levee_delta::DataFile;
use levee_error::{Result, error};
use levee_query::{Interrupt, RowStream, Written};
use levee_sql::When;
use levee_txn::DataChange;
use levee_values::{Arrow, Zone, batch_of};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::assign::Effect;
use super::cursor::Cursor;
use super::plan::{ChangePlan, FILE, FIRST_VALUE, ROW, RULE, Repeats};
use super::plan::{Rule, grouped, sorted};
use crate::context::Context;
use crate::returning::Returned;
use crate::sink::Writing;
use crate::write::Checks;

/// All that applying a plan's changes takes.
#[derive(Serialize, Deserialize)]
pub(crate) struct Changer {
    table: String,
    files: Arc<[Arc<DataFile>]>,
    rules: Vec<Rule>,
    repeats: Repeats,
    checks: Checks,
    zone: Zone,
    #[serde(skip)]
    returned: Option<Returned>,
    #[serde(skip)]
    watcher: Interrupt,
}

/// The file whose changes are arriving.
struct Touched {
    number: usize,
    rows: RoaringTreemap,
    /// Nothing if neither its old values nor its other rows are needed.
    cursor: Option<Cursor>,
}

struct Applier<'a> {
    plan: &'a Changer,
    schema: SchemaRef,
    scratch: Scratch,
    reader: FileReader,
    writer: FileWriter,
    feed: Option<ChangeWriter>,
    /// Whether a touched file is rewritten, rather than given a deletion vector.
    rewrites: bool,
    touched: Option<Touched>,
    /// The files that stay, each with all its deleted rows and its row count.
    marked: Vec<(Arc<DataFile>, RoaringTreemap, u64)>,
    written: Written,
}

impl Context<'_> {
    /// Stages the changes of a plan whose definition is already staged.
    pub(super) async fn apply(&mut self, plan: ChangePlan) -> Result<Written> {
        let (changes, ChangePlan { change, target, rules, repeats, reads, .. }) = (plan.query()?, plan);
        let (checks, zone) = (self.checks(&change.new).await?, self.executor.zone.clone());
        let (table, returned, watcher) =
            (change.table.to_string(), self.returned.clone(), self.executor.interrupt.clone());
        let changer =
            Arc::new(Changer { table, files: target.table.files, rules, repeats, checks, zone, returned, watcher });
        let mut written = self.write_changes(&change.table, changer, changes).await?;
        let told = match change.new.properties.change_data_feed() && !written.removed.is_empty() {
            true => DataChange::Rows(std::mem::take(&mut written.change_files)),
            false => DataChange::WholeFiles,
        };
        let draft = self.draft(&change.table).await?;
        draft.reads.record(reads);
        draft.replace_files(&written.removed, std::mem::take(&mut written.added), told).map(|()| written)
    }

    async fn write_changes(
        &mut self,
        table: &TableName,
        changer: Arc<Changer>,
        changes: LogicalPlanBuilder,
    ) -> Result<Written> {
        let (parts, whole) = if changer.only_inserts() {
            (changes.clone(), changes)
        } else {
            (grouped(changes.clone())?, sorted(changes)?)
        };
        if let Some(written) = self.write_on_workers(table, parts.plan(), Writing::Change(changer.clone())).await? {
            return Ok(written);
        }
        let changes = self.executor.run(whole.plan()).await?;
        changer.apply(changes, &self.draft(table).await?.scratch).await
    }
}

impl Changer {
    fn only_inserts(&self) -> bool {
        self.rules.iter().all(|rule| rule.when == When::NotMatched)
    }

    /// The columns that the changes must be sorted by.
    pub(crate) fn order(&self) -> &[usize] {
        if self.only_inserts() { &[] } else { &[FILE, ROW] }
    }

    /// Takes all the changes to some of the files.
    pub(crate) async fn apply(&self, mut changes: RowStream<'_>, scratch: &Scratch) -> Result<Written> {
        let definition = &self.checks.definition;
        let mut applier = Applier {
            plan: self,
            schema: self.checks.schema.clone(),
            reader: FileReader::of_all_columns(scratch.table().clone(), definition.clone(), self.zone.clone()),
            writer: FileWriter::new(scratch.clone(), definition.clone()),
            feed: (definition.properties.change_data_feed() && !self.only_inserts())
                .then(|| ChangeWriter::new(scratch.clone(), definition)),
            rewrites: !definition.properties.deletion_vectors(),
            scratch: scratch.clone(),
            touched: None,
            marked: Vec::new(),
            written: Written::default(),
        };
        while let Some(batch) = changes.try_next().await? {
            for run in partition(&batch.columns()[FILE..=FILE]).or_internal()?.ranges() {
                applier.take(batch.slice(run.start, run.len())).await?;
            }
        }
        applier.finish().await
    }
}

impl Applier<'_> {
    /// Applies changes that are all to one file, or all inserts.
    async fn take(&mut self, mut changes: RecordBatch) -> Result<()> {
        let mut old = None;
        if let Some(Some(number)) = changes.column(FILE).as_primitive::<Int64Type>().iter().next() {
            let mut touched = self.touch(number.unsigned_abs() as usize).await?;
            changes = self.first_for_each_row(changes, &mut touched.rows)?;
            if let Some(cursor) = &mut touched.cursor {
                let positions: Vec<_> = positions(&changes).collect();
                old = Some(cursor.advance(&positions, &self.schema, self.rewrites.then_some(&mut self.writer)).await?);
            }
            self.touched = Some(touched);
        }
        let nulls =
            || self.schema.fields().iter().map(|field| new_null_array(field.data_type(), changes.num_rows())).collect();
        let old = old.map_or_else(|| batch_of(self.schema.clone(), nulls(), changes.num_rows()), Ok)?;
        let mut first_value = FIRST_VALUE;
        for (index, rule) in self.plan.rules.iter().enumerate() {
            let values = first_value..first_value + rule.effect.values().count();
            first_value = values.end;
            let fired =
                BooleanArray::from_unary(changes.column(RULE).as_primitive::<Int64Type>(), |rule| rule == index as i64);
            if fired.true_count() > 0 {
                let (old, changes) = (
                    filter_record_batch(&old, &fired).or_internal()?,
                    filter_record_batch(&changes, &fired).or_internal()?,
                );
                self.fire(rule.when, &rule.effect, &old, &changes.columns()[values]).await?;
            }
        }
        Ok(())
    }

    async fn fire(&mut self, when: When, effect: &Effect, old: &RecordBatch, values: &[Arc<dyn Array>]) -> Result<()> {
        let rows = old.num_rows();
        if matches!(effect, Effect::Delete) {
            self.written.deleted += rows as u64;
            self.plan.returned.iter().try_for_each(|returned| returned.keep(old))?;
            return self.tell(old, ChangeType::Delete).await;
        }
        let new = self.plan.checks.admit(effect.build(old, values)?, rows)?;
        self.writer.write(&new).await?;
        self.plan.watcher.count_written(&new);
        self.plan.returned.iter().try_for_each(|returned| returned.keep(&new))?;
        if when == When::NotMatched {
            self.written.inserted += rows as u64;
            return self.tell(&new, ChangeType::Insert).await;
        }
        self.written.updated += rows as u64;
        self.tell(old, ChangeType::BeforeUpdate).await?;
        self.tell(&new, ChangeType::AfterUpdate).await
    }

    async fn tell(&mut self, rows: &RecordBatch, change: ChangeType) -> Result<()> {
        match &mut self.feed {
            Some(feed) => feed.write(rows, change).await,
            None => Ok(()),
        }
    }

    fn first_for_each_row(&self, changes: RecordBatch, seen: &mut RoaringTreemap) -> Result<RecordBatch> {
        let first: BooleanArray = positions(&changes).map(|position| Some(seen.insert(position))).collect();
        if first.false_count() > 0 && self.plan.repeats == Repeats::Refused {
            return Err(error!(
                MultipleSourceRows,
                "Several source rows would change the same row of {}.", self.plan.table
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
        let width = self.schema.fields().len();
        let reads = self.rewrites
            || self.feed.is_some()
            || self.plan.returned.is_some()
            || self.plan.rules.iter().any(|rule| rule.effect.needs_old_row(width));
        let cursor = if reads { Some(Cursor::new(self.reader.read(&self.plan.files[number]).await?)) } else { None };
        Ok(Touched { number, rows: RoaringTreemap::new(), cursor })
    }

    async fn close_file(&mut self) -> Result<()> {
        let Some(Touched { number, rows, cursor }) = self.touched.take() else { return Ok(()) };
        let file = self.plan.files[number].clone();
        if let Some(cursor) = cursor.filter(|_| self.rewrites) {
            cursor.copy_rest(&mut self.writer).await?;
        } else {
            let (deleted, stored) =
                (deleted_rows(self.scratch.table(), &file).await? | rows, self.reader.stored_rows(&file).await?);
            self.marked.extend((deleted.len() < stored).then(|| (file.clone(), deleted, stored)));
        }
        self.written.removed.push(file);
        Ok(())
    }

    async fn finish(mut self) -> Result<Written> {
        self.close_file().await?;
        let (mut added, marked) =
            futures::try_join!(self.writer.finish(), write_deletion_vectors(&self.scratch, self.marked))?;
        added.extend(marked);
        let change_files =
            OptionFuture::from(self.feed.map(ChangeWriter::finish)).await.transpose()?.unwrap_or_default();
        Ok(Written { added, change_files, ..self.written })
    }
}

fn positions(changes: &RecordBatch) -> impl Iterator<Item = u64> {
    changes.column(ROW).as_primitive::<Int64Type>().values().iter().map(|position| position.unsigned_abs())
}
