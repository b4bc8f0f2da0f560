//! Which old rows an INSERT replaces.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};
use futures::StreamExt;
use levee_data::{Partition, partitions};
use levee_delta::{DataFile, FileFilter};
use levee_error::{Result, error, refuse};
use levee_query::{Planned, Pruner, RowStream};
use levee_schema::{ColumnPath, Definition, Field, find_field, fold};
use levee_sql::{Insert, mentioned_paths, tree};
use levee_txn::DataChange;
use levee_values::{arrow_type, cast, enforce_limits};

use super::Checks;
use crate::context::{Context, Redefinition};

pub(crate) enum Replaced {
    Everything,
    /// The partitions with these values in these columns.
    Partitions(Vec<(String, ArrayRef)>),
    /// The partitions that get a new row.
    Written,
    Where(Box<tree::Expr>),
}

/// Selects the files of some partitions.
#[derive(Debug)]
struct Among(Arc<Definition>, HashSet<Partition>);

impl Among {
    fn exactly(&self, files: &[Arc<DataFile>]) -> Result<Vec<Arc<DataFile>>> {
        let located = files.iter().zip(partitions(files, &self.0)?);
        Ok(located.filter(|(_, partition)| self.1.contains(partition)).map(|(file, _)| file.clone()).collect())
    }
}

impl FileFilter for Among {
    fn select(&self, files: Vec<Arc<DataFile>>) -> Vec<Arc<DataFile>> {
        self.exactly(&files).unwrap_or(files)
    }
}

impl Replaced {
    pub(super) fn of(
        insert: &Insert,
        dynamic: bool,
        table: &Definition,
        preset: &[Field],
        values: &[ArrayRef],
    ) -> Result<Option<Self>> {
        let replaced = match &insert.replace_where {
            Some(predicate) => Self::Where(Box::new(predicate.clone())),
            None if !insert.overwrite => return Ok(None),
            None if dynamic && preset.len() < table.partition_columns.len() => Self::Written,
            None if preset.is_empty() => Self::Everything,
            None => Self::Partitions(Field::names(preset).map(str::to_owned).zip(values.iter().cloned()).collect()),
        };
        if table.properties.append_only() {
            refuse!(AppendOnly, "The table is append-only (delta.appendOnly), so its rows cannot be replaced.");
        }
        Ok(Some(replaced))
    }
}

impl Context<'_> {
    /// Stages conformed rows in place of the replaced ones, and returns how many there were.
    pub(crate) async fn overwrite(
        &mut self,
        change: &Redefinition,
        replaced: &Replaced,
        mut rows: RowStream<'_>,
        checks: Arc<Checks>,
    ) -> Result<u64> {
        if let Replaced::Where(predicate) = replaced {
            rows = self.within(predicate, change, rows, checks).await?;
            self.delete_where(&change.table, predicate).await?;
            return self.append(change, rows).await;
        }
        let written = self.write_files(change, rows).await?;
        self.overwrite_with_files(change, replaced, written).await
    }

    pub(super) async fn overwrite_with_files(
        &mut self,
        change: &Redefinition,
        replaced: &Replaced,
        written: levee_query::Written,
    ) -> Result<u64> {
        let (old, new, count) = (self.current(&change.table).await?.files, written.added, written.inserted);
        let reads = self.draft(&change.table).await?.reads.clone();
        let removed = match replaced {
            Replaced::Written => {
                let written = Arc::new(Among(change.new.clone(), partitions(&new, &change.new)?.into_iter().collect()));
                reads.record(written.clone());
                written.exactly(&old)?
            }
            Replaced::Partitions(values) => {
                let terms = values.iter().map(|(name, value)| self.has_value(&change.new, name, value));
                let pruner = Arc::new(Pruner::new(&self.executor, &change.new, &terms.collect::<Result<Vec<_>>>()?));
                reads.record(pruner.clone());
                if !pruner.is_exact() {
                    refuse!(Internal, "The partitions to replace could not be worked out.");
                }
                pruner.select_partitions(&old)?
            }
            Replaced::Everything | Replaced::Where(_) => {
                return self.draft(&change.table).await?.replace_all(new).await.map(|()| count);
            }
        };
        self.draft(&change.table).await?.replace_files(&removed, new, DataChange::WholeFiles)?;
        Ok(count)
    }

    /// `column IS NOT DISTINCT FROM value`, with the value as the column would store it.
    fn has_value(&self, table: &Definition, name: &str, value: &ArrayRef) -> Result<Expr> {
        let column =
            &table.columns[find_field(&table.columns, name).ok_or_else(|| error!(Internal, "No column {name}."))?];
        let value =
            super::checks::empty_as_null(cast(value, &arrow_type(&column.data_type, &self.executor.zone))?, column)?;
        let value =
            ScalarValue::try_from_array(&enforce_limits(&value, column, &ColumnPath::of(name))?, 0).classified()?;
        Ok(binary_expr(Expr::Column(Column::from_name(fold(name))), Operator::IsNotDistinctFrom, lit(value)))
    }

    /// Refuses each new row that REPLACE WHERE would not replace the next time.
    async fn within<'r>(
        &mut self,
        predicate: &tree::Expr,
        change: &Redefinition,
        rows: RowStream<'r>,
        checks: Arc<Checks>,
    ) -> Result<RowStream<'r>> {
        let schema = self.row_schema(&change.new)?;
        let test = self.plan_condition(predicate, &schema).await?;
        crate::change::check_condition(&test, "REPLACE WHERE")?;
        let (test, text, paths) =
            (self.executor.compile(test, &schema)?, predicate.to_string(), mentioned_paths(predicate));
        let checked = rows.map(move |batch| {
            let batch = batch?;
            match test.holds(&batch)?.values().iter().position(|holds| !holds) {
                None => Ok(batch),
                Some(row) => Err(error!(ReplaceWhereMismatch, "A new row does not satisfy REPLACE WHERE {text}.")
                    .with_detail(checks.show(&batch, row, &paths)?)),
            }
        });
        Ok(checked.boxed())
    }
}
