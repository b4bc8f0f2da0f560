//! RETURNING: a write keeps the rows that it inserts, updates or deletes, and a query runs over them.
//!
//! That query is finished before the write commits, so that a fault in it refuses the write.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::LogicalPlan;
use levee_error::{Result, error, refuse};
use levee_pgtypes::types::Label;
use levee_query::{Planned, folded_schema};
use levee_schema::{Definition, Field};
use levee_sql::tree::{Ident, Query, SelectItem, SetExpr, TableAlias, TableFactor};
use levee_sql::{Name, Statement, Verb, select_columns};
use levee_values::batch_of;
use parking_lot::Mutex;

use crate::context::Context;
use crate::{Rows, Tag};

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
}

/// The table that a write changes, the name that it goes by, and the start of the command tag.
fn target(write: &Statement) -> Result<(&Name, &str, &'static str)> {
    Ok(match write {
        Statement::Insert(insert) => (&insert.table, insert.table.last(), "INSERT 0"),
        Statement::Modify(modify) => {
            let (table, tag) =
                (&modify.target.table, if matches!(modify.verb, Verb::Delete) { "DELETE" } else { "UPDATE" });
            (table, modify.target.alias.as_deref().unwrap_or(table.last()), tag)
        }
        _ => refuse!(Internal, "This statement has no RETURNING."),
    })
}

impl Context<'_> {
    pub(crate) async fn returning(&mut self, write: &Statement, items: &[SelectItem]) -> Result<Rows> {
        let returned = self.returned.insert(Returned::default()).clone();
        Box::pin(self.perform(write)).await?;
        let (table, _, tag) = target(write)?;
        let (definition, batches) =
            (self.table(table).await?.draft.definition(), std::mem::take(&mut returned.0.lock().0));
        let query = self.over_returned(write, items, &definition, batches).await?;
        Ok(Rows { tag: Tag::Counted(tag), ..self.query(&query).await?.collected().await? })
    }

    /// `definition` is the table's after the write.
    pub(crate) async fn returned_columns(
        &mut self,
        write: &Statement,
        items: &[SelectItem],
        definition: &Definition,
    ) -> Result<Vec<Field>> {
        let query = self.over_returned(write, items, definition, Vec::new()).await?;
        Ok(self.plan_query(&query).await?.result_columns())
    }

    async fn over_returned(
        &mut self,
        write: &Statement,
        items: &[SelectItem],
        definition: &Definition,
        batches: Vec<RecordBatch>,
    ) -> Result<Box<Query>> {
        let ((table, name, _), schema) = (target(write)?, folded_schema(&definition.columns, &self.executor.zone));
        let batches = batches.iter().map(|rows| batch_of(schema.clone(), rows.columns().to_vec(), rows.num_rows()));
        let rows = MemTable::try_new(schema.clone(), vec![batches.collect::<Result<_>>()?]).classified()?;
        let columns = Label::mark(self.table(table).await?.entry.oid, &definition.columns);
        let mut query = select_columns(&self.binder.lend((provider_as_source(Arc::new(rows)), columns)), &[])?;
        if let SetExpr::Select(select) = &mut *query.body
            && let TableFactor::Table { alias, .. } = &mut select.from[0].relation
        {
            *alias = Some(TableAlias { explicit: true, name: Ident::new(name), columns: Vec::new(), at: None });
            select.projection = items.to_vec();
        }
        let spans_rows = |node: &LogicalPlan| {
            Ok(matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) | LogicalPlan::Unnest(_)))
        };
        if self.plan_query(&query).await?.plan.exists(spans_rows).classified()? {
            refuse!(
                UnsupportedAggregate,
                "RETURNING gives one row for each row written, so no aggregate, window or unnest."
            );
        }
        Ok(query)
    }
}
