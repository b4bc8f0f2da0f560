//! Bringing rows into a table's shape, and staging them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::Int64Type;
use datafusion::logical_expr::LogicalPlan;
use futures::{StreamExt, TryStreamExt, stream};
use levee_catalog::Role;
use levee_exec::RowStream;
use levee_files::first_failure;
use levee_log::{DataChange, DataFile, FileWriter};
use levee_rows::{Arrow, arrow_type, cast, reshape};
use levee_schema::{ChangeKind, Class, DataType, Error, Notice, Result, Shape, Source, diff};

use super::Checks;
use crate::context::{Context, Redefinition};

/// Rows on their way into a table.
pub(crate) enum Input<'a> {
    Query(Box<LogicalPlan>),
    Rows(RowStream<'a>),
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

/// For an input whose last two columns are each row's file, as a position in `files`, and its place there.
#[derive(Clone)]
pub(crate) struct Origins {
    pub files: Arc<[String]>,
    /// What places are counted in.
    pub unit: &'static str,
}

impl Origins {
    /// The refusal of a batch's first bad row, with where that is from.
    fn blame(&self, batch: &RecordBatch, conform: impl Fn(RecordBatch) -> Result<RecordBatch>) -> Option<Error> {
        let (row, bad) = first_failure(batch.num_rows(), |rows| conform(batch.slice(rows.start, rows.len())))?;
        let [file, place] =
            batch.columns().last_chunk()?.each_ref().map(|numbers| numbers.as_primitive::<Int64Type>().value(row));
        Some(bad.adding(format_args!(
            "It is on {} {place}. The file is {}.",
            self.unit,
            self.files.get(file as usize)?
        )))
    }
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
        self.draft(&change.table).await?.define((*change.new).clone()).await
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
        let checks = Arc::new(self.checks(&load.change.new).await?);
        let mut columns = Vec::new();
        for (column, source) in load.change.new.columns.iter().zip(&load.sources) {
            let filler = self.filler(column).await?;
            columns.push((
                source.clone(),
                arrow_type(&column.data_type, &self.executor.zone),
                filler,
                column.name.clone(),
            ));
        }
        let rows = match input {
            Input::Query(plan) => self.executor.run(&plan).await?,
            Input::Rows(rows) => rows,
        };
        let (constants, admitting, watcher) = (load.constants.clone(), checks.clone(), self.executor.interrupt.clone());
        let conform = move |batch: RecordBatch| {
            let (rows, mut given) = (batch.num_rows(), batch.columns().to_vec());
            for constant in &constants {
                given.push(take(constant, &UInt32Array::from_value(0, rows), None).or_internal()?);
            }
            let columns = columns.iter().map(|(source, to, filler, name)| match source {
                Some((index, shape)) => reshape(&given[*index], shape, to, cast).map_err(|bad| bad.in_column(name)),
                None => filler.fill(rows),
            });
            let columns = columns
                .collect::<Result<_>>()
                .map_err(|bad| bad.reclassify(Class::CastOverflow, Class::CastOverflowInInsert));
            admitting.admit(columns?, rows)
        };
        let origins = load.origins.clone();
        let conformed = rows.map(move |batch| {
            let batch = batch?;
            let blamed = |bad| origins.as_ref().and_then(|origins| origins.blame(&batch, &conform)).unwrap_or(bad);
            conform(batch.clone()).map_err(blamed).inspect(|rows| watcher.count_written(rows))
        });
        Ok((conformed.boxed(), checks))
    }

    /// Stages conformed rows as an append, and returns how many there were.
    pub(crate) async fn append(&mut self, change: &Redefinition, mut rows: RowStream<'_>) -> Result<u64> {
        let first: Vec<_> = rows.by_ref().take(2).try_collect().await?;
        let draft = self.draft(&change.table).await?;
        if let [only] = &first[..]
            && draft.hold(only).await?
        {
            return Ok(only.num_rows() as u64);
        }
        let rest = if first.len() < 2 { stream::empty().boxed() } else { rows };
        let (files, count) = self.write_files(change, stream::iter(first).map(Ok).chain(rest).boxed()).await?;
        self.draft(&change.table).await?.swap_files(&[], files, DataChange::WholeFiles)?;
        Ok(count)
    }

    /// Writes conformed rows to files that nothing refers to yet.
    pub(crate) async fn write_files(
        &mut self,
        change: &Redefinition,
        mut rows: RowStream<'_>,
    ) -> Result<(Vec<Arc<DataFile>>, u64)> {
        let draft = self.draft(&change.table).await?;
        let (mut writer, mut count) = (FileWriter::new(draft.scratch.clone(), draft.definition()), 0);
        while let Some(batch) = rows.try_next().await? {
            writer.write(&batch).await?;
            count += batch.num_rows() as u64;
        }
        Ok((writer.finish().await?, count))
    }
}
