//! INSERT: pairing a query with a table.

use std::sync::Arc;

use arrow::array::ArrayRef;
use futures::StreamExt;
use levee_catalog::{TableEntry, TableName};
use levee_delta::Operation;
use levee_error::{Class, Error, Result, error, refuse};
use levee_schema::{Definition, Evolution, Field, Matching, find_field, fit_insert, same_name};
use levee_sql::Insert;
use levee_sql::tree::{Query, SetExpr};
use levee_values::column_type;

use super::options::WriteOptions;
use super::overwrite::Replaced;
use super::{Input, Load, dependencies};
use crate::context::{Context, Redefinition};
use crate::stream::{Destination, Position};

pub(crate) struct InsertPlan {
    pub load: Load,
    input: Input<'static>,
    replaced: Option<Replaced>,
    /// If the input is a stream.
    position: Option<Position>,
}

impl Context<'_> {
    pub(crate) async fn insert(&mut self, insert: &Insert) -> Result<u64> {
        let InsertPlan { load, input, replaced, position } = self.plan_insert(insert).await?;
        self.evolve(&load.change).await?;
        if let Some(files) = self.transaction.find(&load.change.table).and_then(TableEntry::files).cloned() {
            let (rows, _) = self.conform(&load, input).await?;
            return self.add_file(&files, rows).await;
        }
        let count = self.stage_input(&load, input, replaced.as_ref()).await?;
        let mut operation =
            Operation::new("WRITE").with_parameter("mode", if replaced.is_some() { "Overwrite" } else { "Append" });
        if let Some(predicate) = &insert.replace_where {
            operation = operation.with_parameter("predicate", predicate);
        }
        let draft = self.draft(&load.change.table).await?;
        draft.record_operation(operation.with_metric("numOutputRows", count));
        position.into_iter().for_each(|position| position.record(draft));
        Ok(count)
    }

    async fn stage_input(&mut self, load: &Load, input: Input<'_>, replaced: Option<&Replaced>) -> Result<u64> {
        let (change, checks_each_row) = (&load.change, matches!(replaced, Some(Replaced::Where(_))));
        match (self.load_on_workers(load, input.plan().filter(|_| !checks_each_row)).await?, replaced) {
            (Some(written), None) => return self.append_files(change, written).await,
            (Some(written), Some(replaced)) => return self.overwrite_with_files(change, replaced, written).await,
            (None, _) => {}
        }
        let (rows, checks) = self.conform(load, input).await?;
        // Taken, so that the rows which REPLACE WHERE deletes are not returned too.
        let rows = match self.returned.take() {
            Some(returned) => rows.map(move |rows| rows.and_then(|rows| returned.keep(&rows).map(|()| rows))).boxed(),
            None => rows,
        };
        match replaced {
            None => self.append(change, rows).await,
            Some(replaced) => Box::pin(self.overwrite(change, replaced, rows, checks)).await,
        }
    }

    pub(crate) async fn plan_insert(&mut self, insert: &Insert) -> Result<InsertPlan> {
        let mut options = WriteOptions::of(insert, self.settings)?;
        let (mut change, appends_to_log) = match self.file_target(insert)? {
            Some(change) => {
                options.evolution = Evolution::Off;
                (change, false)
            }
            None => (self.target(&insert.table).await?, !insert.overwrite && insert.replace_where.is_none()),
        };
        let (table, name) = (change.old.clone(), change.table.to_string());
        let (preset, constants) = self.partition_constants(insert, &change).await?;
        let replaced = Replaced::of(insert, options.dynamic, &table, &preset, &constants)?;
        let ((mut columns, input), position) = match insert.query.as_deref() {
            Some(query) if appends_to_log && !super::values::is_bare(query) => {
                self.appended_query(query, &change.table).await?
            }
            _ => (self.insert_input(insert, &table, &preset, options.overwrite_schema).await?, None),
        };
        if options.overwrite_schema {
            if matches!(insert.matching, Matching::Columns(_)) || !insert.partition.is_empty() {
                refuse!(
                    Unsupported,
                    "overwriteSchema takes its columns from the query, so no column list or PARTITION."
                );
            }
            let partition_by = options.partition_by.unwrap_or_default();
            change.new = Arc::new(table.overwritten(&columns, partition_by, &dependencies(&table)?, &name)?);
            self.validate_expressions(&change.new).await?;
            return Ok(InsertPlan { load: Load::as_it_comes(change), input, replaced, position });
        }
        check_partitioning(options.partition_by.as_deref(), &table, &name)?;
        let matching = if insert.query.is_some() { &insert.matching } else { &Matching::Name };
        let preset_count = preset.len();
        columns.extend(preset);
        let fit =
            fit_insert(&table, &name, &columns, preset_count, matching, options.evolution).map_err(|refusal| {
                if refusal.class == Class::MetadataMismatch
                    && self.transaction.find(&change.table).is_none_or(|entry| entry.files().is_none())
                {
                    refusal.with_hint(way_out(insert, &table, &name))
                } else {
                    refusal
                }
            })?;
        self.notices.extend(fit.warnings);
        change.new = Arc::new(table.evolved(fit.columns, &dependencies(&table)?, &name)?);
        Ok(InsertPlan { load: Load { constants, ..Load::new(change, fit.sources) }, input, replaced, position })
    }

    /// The columns and values of `PARTITION (p = v, …)`.
    async fn partition_constants(
        &mut self,
        insert: &Insert,
        change: &Redefinition,
    ) -> Result<(Vec<Field>, Vec<ArrayRef>)> {
        let (mut columns, mut values) = (Vec::new(), Vec::new());
        for (name, value) in &insert.partition {
            if !change.old.is_partition_column(name) {
                refuse!(NonPartitionColumn, "`{name}` is not a partition column of {}.", change.table);
            }
            let Some(value) = value else { continue };
            let value = self.constant(value).await?;
            columns.push(Field::new(name, column_type(value.data_type())?));
            values.push(value);
        }
        Ok((columns, values))
    }

    async fn insert_input(
        &mut self,
        insert: &Insert,
        table: &Definition,
        preset: &[Field],
        overwrite_schema: bool,
    ) -> Result<(Vec<Field>, Input<'static>)> {
        let targets: Vec<_> = match &insert.matching {
            _ if overwrite_schema => Vec::new(),
            Matching::Position => {
                table.columns.iter().filter(|column| find_field(preset, &column.name).is_none()).collect()
            }
            Matching::Columns(listed) => {
                let find = |name: &String| Field::at(&table.columns, std::slice::from_ref(name));
                listed.iter().map_while(find).collect()
            }
            Matching::Name => Vec::new(),
        };
        match insert.query.as_deref() {
            None => self.values(&[&[]], &targets).await,
            Some(query)
                if let SetExpr::Values(values) = &*query.body
                    && super::values::is_bare(query) =>
            {
                self.values(&values.rows.iter().map(|row| &row[..]).collect::<Vec<_>>(), &targets).await
            }
            Some(query) => self.query_input(query).await,
        }
    }

    /// The rows of a query that may read a stream.
    async fn appended_query(
        &mut self,
        query: &Query,
        table: &TableName,
    ) -> Result<((Vec<Field>, Input<'static>), Option<Position>)> {
        let (planned, stream) = self.plan_streaming(query, Destination::Table(table.clone())).await?;
        let (columns, position) =
            (planned.stored_columns()?, stream.as_ref().and_then(|stream| stream.position.clone()));
        let input = match stream {
            Some(stream) => Input::Rows(stream.rows(planned.plan, query)),
            None => Input::Query(Box::new(planned.plan)),
        };
        Ok(((columns, input), position))
    }

    /// A query's columns as a table gets them, and its rows.
    pub(crate) async fn query_input(&mut self, query: &Query) -> Result<(Vec<Field>, Input<'static>)> {
        let planned = self.plan_query(query).await?;
        Ok((planned.stored_columns()?, Input::Query(Box::new(planned.plan))))
    }
}

fn check_partitioning(wanted: Option<&[String]>, table: &Definition, name: &str) -> Result<(), Error> {
    let present = &table.partition_columns;
    match wanted {
        Some(wanted) if wanted.len() != present.len() || !wanted.iter().zip(present).all(|(a, b)| same_name(a, b)) => {
            Err(error!(
                MetadataMismatch,
                "{name} is partitioned by ({}), not by ({}).",
                present.join(", "),
                wanted.join(", ")
            )
            .with_hint("To change the partitioning, use INSERT OVERWRITE with overwriteSchema = true."))
        }
        _ => Ok(()),
    }
}

/// The hint for an INSERT that brings more than its table has.
fn way_out(insert: &Insert, definition: &Definition, table: &str) -> String {
    if definition.properties.forbids_evolution() {
        return format!("The schema of {table} changes only by ALTER TABLE (levee.schemaEvolution is off).");
    }
    let verb = if insert.overwrite { "OVERWRITE" } else { "INTO" };
    format!("To change the table to fit, begin the statement with INSERT WITH SCHEMA EVOLUTION {verb} {table}.")
}
