//! `COPY … FROM STDIN`: an INSERT with a column list, whose rows the wire decodes.

use futures::{StreamExt, TryStreamExt};
use levee_delta::Operation;
use levee_error::{Result, refuse};
use levee_query::RowStream;
use levee_schema::{Evolution, Field, Matching, find_field, fit_insert, no_column};
use levee_sql::Statement;

use super::{Input, Load};
use crate::context::Context;

impl Context<'_> {
    pub(crate) async fn copy_columns(&mut self, statement: &Statement) -> Result<Vec<Field>> {
        self.refresh(statement).await?;
        Ok(self.plan_copy(statement).await?.0)
    }

    pub(crate) async fn copy_in(&mut self, statement: &Statement, rows: RowStream<'_>) -> Result<u64> {
        let (_, load) = self.plan_copy(statement).await?;
        let watcher = self.executor.interrupt.clone();
        let rows = rows.inspect_ok(move |rows| watcher.count_read(rows)).boxed();
        let count = self.append_input(&load, Input::Rows(rows)).await?;
        let operation = Operation::new("WRITE").with_parameter("mode", "Append").with_metric("numOutputRows", count);
        self.draft(&load.change.table).await?.record_operation(operation);
        self.transaction.check_committable().map(|()| count)
    }

    async fn plan_copy(&mut self, statement: &Statement) -> Result<(Vec<Field>, Load)> {
        let Statement::CopyFrom { table, columns: listed, .. } = statement else {
            refuse!(Internal, "Not a COPY FROM.")
        };
        let change = self.target(table).await?;
        let (all, name) = (&change.old.columns, change.table.to_string());
        let column = |listed: &String| {
            find_field(all, listed).map(|index| all[index].plain()).ok_or_else(|| no_column(listed, all, &name))
        };
        let columns = if listed.is_empty() {
            all.iter().map(Field::plain).collect()
        } else {
            listed.iter().map(column).collect::<Result<Vec<_>>>()?
        };
        if columns.is_empty() {
            refuse!(InsertArity, "{name} has no columns to copy into.");
        }
        let matching = Matching::Columns(Field::names(&columns).map(str::to_owned).collect());
        let sources = fit_insert(&change.old, &name, &columns, 0, &matching, Evolution::Off)?.sources;
        Ok((columns, Load::new(change, sources)))
    }
}
