//! Whether a join would have read some rows of its target, for a commit where conflicts go by rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, new_null_array};
use arrow::datatypes::Int64Type;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{LogicalPlan, TableScan, TableSource};
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use levee_delta::{DataFile, FileFilter, NumberedBatches, RowFilter};
use levee_error::Result;
use levee_schema::{Field, find_field};
use levee_values::{Zone, batch_of};

use crate::expressions::is_immutable;
use crate::{DeltaTable, Executor, FILE_COLUMN, Planned, buffered};

/// With more bytes of changed rows than this, a join is not run again, and counts as having read them.
const MAX_JOINED_BYTES: usize = 32 << 20;

/// The condition of a MERGE, or of an UPDATE or a DELETE with other tables: that a row of its target has a partner.
///
/// To tell, the join is run again with some rows in the target's place.
#[derive(Debug)]
pub struct JoinRead {
    files: Arc<dyn FileFilter>,
    executor: Executor,
    partnered: LogicalPlan,
    columns: Vec<Field>,
}

fn is_target(scan: &TableScan) -> bool {
    DeltaTable::of(&scan.source).is_some() && scan.source.schema().index_of(FILE_COLUMN).is_ok()
}

fn with_sources(plan: LogicalPlan, new: impl Fn(&TableScan) -> Option<Arc<dyn TableSource>>) -> Result<LogicalPlan> {
    let replace = |node| match node {
        LogicalPlan::TableScan(scan) if let Some(source) = new(&scan) => {
            Ok(Transformed::yes(LogicalPlan::TableScan(TableScan { source, ..scan })))
        }
        other => Ok(Transformed::no(other)),
    };
    Ok(plan.transform_up(replace).classified()?.data)
}

impl JoinRead {
    /// `partnered` gives the [file](FILE_COLUMN) of each target row that has a partner, and needs these `columns` of
    /// the target. Nothing if it might give other rows the next time.
    pub fn new(
        files: Arc<dyn FileFilter>,
        executor: &Executor,
        partnered: LogicalPlan,
        columns: Vec<Field>,
    ) -> Result<Option<Self>> {
        let varies = |node: &LogicalPlan| {
            Ok(matches!(node, LogicalPlan::Limit(_)) || !node.expressions().iter().all(is_immutable))
        };
        if partnered.exists(varies).classified()? {
            return Ok(None);
        }
        // The statement itself has recorded what it reads of the others.
        let unrecorded =
            |scan: &TableScan| Some(DeltaTable { reads: None, ..DeltaTable::of(&scan.source)? }.into_source());
        Ok(Some(Self {
            files,
            executor: executor.detached(),
            partnered: with_sources(partnered, unrecorded)?,
            columns,
        }))
    }

    /// Some rows as the target's scan would give them, with their number as their file.
    fn as_scanned(&self, scan: &TableScan, (number, rows): &(usize, RecordBatch)) -> Result<RecordBatch> {
        let schema = scan.source.schema();
        let column = |field: &Arc<arrow::datatypes::Field>| match find_field(&self.columns, field.name()) {
            Some(position) => rows.column(position).clone(),
            None if field.name() == FILE_COLUMN => {
                Arc::new(Int64Array::from_value(*number as i64, rows.num_rows())) as ArrayRef
            }
            None => new_null_array(field.data_type(), rows.num_rows()),
        };
        batch_of(schema.clone(), schema.fields().iter().map(column).collect(), rows.num_rows())
    }

    async fn first_partnered(&self, batches: &[(usize, RecordBatch)]) -> Result<Option<usize>> {
        let in_place = |scan: &TableScan| {
            let rows = is_target(scan).then(|| batches.iter().map(|rows| self.as_scanned(scan, rows)).collect())?;
            buffered(scan.source.schema(), std::future::ready(rows)).ok()
        };
        let plan = with_sources(self.partnered.clone(), in_place)?;
        let mut found = self.executor.run(&plan).await?;
        while let Some(rows) = found.try_next().await? {
            if let Some(number) = rows.column(0).as_primitive::<Int64Type>().values().first() {
                return Ok(Some(number.unsigned_abs() as usize));
            }
        }
        Ok(None)
    }
}

impl FileFilter for JoinRead {
    fn select(&self, files: Vec<Arc<DataFile>>) -> Vec<Arc<DataFile>> {
        self.files.select(files)
    }

    fn on_rows(&self) -> Option<&dyn RowFilter> {
        Some(self)
    }
}

impl RowFilter for JoinRead {
    fn columns(&self) -> (&[Field], &Zone) {
        (&self.columns, &self.executor.zone)
    }

    fn find<'a>(&'a self, mut batches: NumberedBatches<'a>) -> BoxFuture<'a, Result<Option<usize>>> {
        let find = async move {
            let (mut held, mut bytes) = (Vec::new(), 0);
            while let Some((number, rows)) = batches.try_next().await? {
                bytes += rows.get_array_memory_size();
                if bytes > MAX_JOINED_BYTES {
                    return Ok(Some(number));
                }
                held.push((number, rows));
            }
            let Some((first, _)) = held.first() else { return Ok(None) };
            Ok(self.first_partnered(&held).await.unwrap_or(Some(*first)))
        };
        find.boxed()
    }
}
