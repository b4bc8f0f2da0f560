//! Staging rows for a table, with the definition that they need.

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::logical_expr::LogicalPlan;
use futures::{StreamExt, TryStreamExt, stream};
use levee_catalog::Role;
use levee_data::{FileWriter, Scratch};
use levee_error::{Notice, Result};
use levee_query::{RowStream, Written};
use levee_schema::{ChangeKind, DataType, Definition, Shape, Source, diff};
use levee_txn::DataChange;

use super::Checks;
use super::conform::Origins;
use crate::context::{Context, Redefinition};
use crate::sink::Writing;

/// Rows on their way into a table.
pub(crate) enum Input<'a> {
    Query(Box<LogicalPlan>),
    Rows(RowStream<'a>),
}

impl Input<'_> {
    pub(crate) fn plan(&self) -> Option<&LogicalPlan> {
        if let Self::Query(plan) = self { Some(plan) } else { None }
    }
}

/// How the rows of an [`Input`] become the table's.
pub(crate) struct Load {
    pub change: Redefinition,
    /// For each column of the new definition, the input column that fills it.
    pub sources: Vec<Source>,
    /// Values that follow the input's own columns in every row.
    pub constants: Vec<ArrayRef>,
    pub origins: Option<Origins>,
}

impl Load {
    pub(crate) fn new(change: Redefinition, sources: Vec<Source>) -> Self {
        Self { change, sources, constants: Vec::new(), origins: None }
    }

    /// For an input whose columns are the table's.
    pub(crate) fn as_it_comes(change: Redefinition) -> Self {
        let sources = (0..change.new.columns.len()).map(|index| Some((index, Shape::Cast))).collect();
        Self::new(change, sources)
    }
}

impl Context<'_> {
    /// Stages the new definition, if it differs.
    pub(crate) async fn redefine(&mut self, change: &Redefinition) -> Result<()> {
        if change.old == change.new {
            return Ok(());
        }
        self.require(Role::Schema, &change.table)?;
        self.draft(&change.table).await?.set_definition((*change.new).clone()).await
    }

    /// Stages the definition that a write has evolved, and tells the client each change.
    pub(crate) async fn evolve(&mut self, change: &Redefinition) -> Result<()> {
        for step in diff(&change.old.columns, &change.new.columns) {
            self.notices.push(Notice::new(format!("The schema of {} changes: {step}.", change.table)));
            let added =
                levee_schema::Field::at(&change.new.columns, &step.path.0).filter(|_| step.kind == ChangeKind::Add);
            if added.is_some_and(|added| added.data_type.contains(&|inner| *inner == DataType::Void)) {
                let message = format!(
                    "{} holds the type void until a value gives it another; some Delta readers refuse void.",
                    step.path
                );
                self.notices.push(Notice {
                    hint: Some("Give a NULL a type, as in CAST(NULL AS STRING).".to_owned()),
                    ..Notice::new(message)
                });
            }
        }
        self.redefine(change).await
    }

    /// The input's rows, reshaped, cast and checked.
    pub(crate) async fn conform<'r>(&mut self, load: &Load, input: Input<'r>) -> Result<(RowStream<'r>, Arc<Checks>)> {
        let conformer = self.conformer(load).await?;
        let rows = match input {
            Input::Query(plan) => self.executor.run(&plan).await?,
            Input::Rows(rows) => rows,
        };
        let (checks, watcher) = (conformer.checks.clone(), self.executor.interrupt.clone());
        Ok((
            rows.map(move |batch| conformer.conform(batch?).inspect(|rows| watcher.count_written(rows))).boxed(),
            checks,
        ))
    }

    /// Has the workers conform a plan's rows and write its files, unless that is to be done here.
    pub(crate) async fn load_on_workers(&mut self, load: &Load, plan: Option<&LogicalPlan>) -> Result<Option<Written>> {
        let Some(plan) = plan.filter(|_| self.executor.has_peers()) else { return Ok(None) };
        let writing = Writing::Load(self.conformer(load).await?);
        self.write_on_workers(&load.change.table, plan, writing).await
    }

    /// Stages an input as an append, and returns how many rows it had.
    pub(crate) async fn append_input(&mut self, load: &Load, input: Input<'_>) -> Result<u64> {
        if let Some(written) = self.load_on_workers(load, input.plan()).await? {
            return self.append_files(&load.change, written).await;
        }
        let (rows, _) = self.conform(load, input).await?;
        self.append(&load.change, rows).await
    }

    pub(crate) async fn append_files(&mut self, change: &Redefinition, written: Written) -> Result<u64> {
        self.draft(&change.table)
            .await?
            .replace_files(&[], written.added, DataChange::WholeFiles)
            .map(|()| written.inserted)
    }

    /// Stages conformed rows as an append, and returns how many there were.
    pub(crate) async fn append(&mut self, change: &Redefinition, mut rows: RowStream<'_>) -> Result<u64> {
        let first: Vec<_> = rows.by_ref().take(2).try_collect().await?;
        let draft = self.draft(&change.table).await?;
        if let [only] = &first[..]
            && draft.buffer_rows(only).await?
        {
            return Ok(only.num_rows() as u64);
        }
        let rest = if first.len() < 2 { stream::empty().boxed() } else { rows };
        let written = self.write_files(change, stream::iter(first).map(Ok).chain(rest).boxed()).await?;
        self.append_files(change, written).await
    }

    pub(crate) async fn write_files(&mut self, change: &Redefinition, rows: RowStream<'_>) -> Result<Written> {
        let draft = self.draft(&change.table).await?;
        write_rows(rows, &draft.scratch, &draft.definition()).await
    }
}

/// Writes conformed rows to files that nothing refers to yet.
pub(crate) async fn write_rows(
    mut rows: RowStream<'_>,
    scratch: &Scratch,
    definition: &Arc<Definition>,
) -> Result<Written> {
    let (mut writer, mut inserted) = (FileWriter::new(scratch.clone(), definition.clone()), 0);
    while let Some(batch) = rows.try_next().await? {
        writer.write(&batch).await?;
        inserted += batch.num_rows() as u64;
    }
    Ok(Written { added: writer.finish().await?, inserted, ..Written::default() })
}
