//! The plan node that reads files: a Delta table's, or loose ones.
//!
//! It holds a plain description, which reads the same on whichever server it runs. So column mapping, widened types
//! and deletion vectors cannot be lost by a rewrite of the plan, or on the way to a worker.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use datafusion::prelude::SessionConfig;
use futures::{StreamExt, TryStreamExt, stream};
use levee_memory::Share;
use levee_metrics::METRICS;
use levee_store::Folder;
use serde::{Deserialize, Serialize};

use crate::file_scan::FileScan;
use crate::memory::Pool;
use crate::table_scan::TableScan;
use crate::{RowStream, external};

/// Less than this is read by one task, in the order in which it was written.
const MIN_BYTES_PER_TASK: u64 = 4 << 20;
const FILES_OPENED_AHEAD: usize = 8;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Scanned {
    Table(Box<TableScan>),
    Files(FileScan),
}

/// A file's position among the scanned ones, and a range of its bytes.
pub(crate) type Part = (usize, Range<u64>);

/// Among a session's extensions, this says that its plans may be spread. DataFusion takes one partition to be all the
/// rows, so then no scan may have only one.
pub(crate) struct AlwaysDivide;

#[derive(Debug)]
pub(crate) struct Scan {
    pub scanned: Arc<Scanned>,
    pub tasks: Vec<Vec<Part>>,
    properties: Arc<PlanProperties>,
}

impl Scanned {
    pub(crate) fn folder(&self) -> &Folder {
        match self {
            Self::Table(table) => &table.folder,
            Self::Files(files) => &files.table.source.folder,
        }
    }

    pub(crate) fn sizes(&self) -> Vec<u64> {
        match self {
            Self::Table(table) => table.files.iter().map(|(_, file)| file.size().max(1)).collect(),
            Self::Files(files) => files.table.source.files.iter().map(|file| file.meta.size).collect(),
        }
    }

    fn schema(&self) -> SchemaRef {
        match self {
            Self::Table(table) => table.schema.clone(),
            Self::Files(files) => files.schema.clone(),
        }
    }

    async fn read(&self, part: Part, batch_rows: usize, memory: &Share) -> levee_error::Result<RowStream<'static>> {
        match self {
            Self::Table(table) => table.read(part, batch_rows, memory).await,
            Self::Files(files) => files.read(part, memory).await,
        }
    }
}

impl Scan {
    pub(crate) fn plan(scanned: Scanned, session: &SessionConfig) -> Arc<dyn ExecutionPlan> {
        let tasks = match session.get_extension::<AlwaysDivide>() {
            Some(_) => divide_into(scanned.sizes(), session.target_partitions()),
            None => divide(scanned.sizes(), session.target_partitions(), MIN_BYTES_PER_TASK),
        };
        Self::of(Arc::new(scanned), tasks)
    }

    pub(crate) fn of(scanned: Arc<Scanned>, tasks: Vec<Vec<Part>>) -> Arc<dyn ExecutionPlan> {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(scanned.schema()),
            Partitioning::UnknownPartitioning(tasks.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Arc::new(Self { scanned, tasks, properties: Arc::new(properties) })
    }

    /// The same tasks for another scan of the same table, if `change` gives one.
    pub(crate) fn changed(
        &self,
        change: impl FnOnce(&TableScan) -> Option<TableScan>,
    ) -> Option<Arc<dyn ExecutionPlan>> {
        let Scanned::Table(table) = &*self.scanned else { return None };
        Some(Self::of(Arc::new(Scanned::Table(change(table)?.into())), self.tasks.clone()))
    }

    /// A scan for each of so many workers, which read it all between them. Each knows only its own of a table's files.
    pub(crate) fn shares(&self, workers: usize) -> Vec<Arc<dyn ExecutionPlan>> {
        let share = |tasks: &[Vec<Part>]| {
            let Scanned::Table(table) = &*self.scanned else { return Self::of(self.scanned.clone(), tasks.to_vec()) };
            let files = || tasks.iter().flatten().map(|(file, _)| *file);
            let own = files().min().unwrap_or(0)..files().max().map_or(0, |last| last + 1);
            let renumber =
                |task: &Vec<Part>| task.iter().map(|(file, bytes)| (file - own.start, bytes.clone())).collect();
            Self::of(Arc::new(Scanned::Table(table.of_files(own.clone()).into())), tasks.iter().map(renumber).collect())
        };
        divide_into(self.scanned.sizes(), workers * self.tasks.len()).chunks(self.tasks.len()).map(share).collect()
    }
}

/// Lays the files end to end, and cuts that into equal runs.
fn divide(sizes: Vec<u64>, max_tasks: usize, min_bytes: u64) -> Vec<Vec<Part>> {
    let share = sizes.iter().sum::<u64>().div_ceil(max_tasks as u64).max(min_bytes);
    let (mut tasks, mut task, mut room) = (Vec::new(), Vec::new(), share);
    for (file, size) in sizes.into_iter().enumerate() {
        let mut start = 0;
        while size - start > room {
            // Whoever gets a text file's first byte reads it all, so no part may be empty.
            task.extend((room > 0).then_some((file, start..start + room)));
            tasks.push(std::mem::take(&mut task));
            (start, room) = (start + room, share);
        }
        task.push((file, start..u64::MAX));
        room -= size - start;
    }
    tasks.push(task);
    tasks
}

fn divide_into(sizes: Vec<u64>, count: usize) -> Vec<Vec<Part>> {
    let mut tasks = divide(sizes, count, 1);
    tasks.resize(count, Vec::new());
    tasks
}

impl DisplayAs for Scan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match &*self.scanned {
            Scanned::Table(table) => {
                write!(f, "DeltaScan: files={}, skipped={}", table.files.len(), table.skipped)?;
                let counts = [("join_keys", table.keys.len()), ("dictionaries", table.querying.coded.len())];
                counts
                    .iter()
                    .filter(|(_, count)| *count > 0)
                    .try_for_each(|(name, count)| write!(f, ", {name}={count}"))
            }
            Scanned::Files(files) => write!(f, "FileScan: files={}", files.table.source.files.len()),
        }
    }
}

impl ExecutionPlan for Scan {
    fn name(&self) -> &str {
        "Scan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, task: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (scanned, batch_rows) = (self.scanned.clone(), context.session_config().batch_size());
        let memory = Pool::share_of(&context);
        let open = move |part| {
            let (scanned, memory) = (scanned.clone(), memory.clone());
            async move {
                let batches = scanned.read(part, batch_rows, &memory).await?;
                levee_error::Result::Ok(batches.inspect(move |_| memory.touch()))
            }
        };
        let batches = stream::iter(self.tasks[task].clone()).map(open).buffered(FILES_OPENED_AHEAD).try_flatten();
        let counted = batches.inspect_ok(|batch| METRICS.scanned_rows.inc_by(batch.num_rows() as u64));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), counted.map_err(external))))
    }

    fn partition_statistics(&self, task: Option<usize>) -> Result<Arc<Statistics>> {
        let mut statistics = Statistics::new_unknown(&self.schema());
        if task.is_none() || self.tasks.len() == 1 {
            statistics.total_byte_size = Precision::Inexact(self.scanned.sizes().iter().sum::<u64>() as usize);
            if let Scanned::Table(table) = &*self.scanned {
                statistics.num_rows = table.row_count();
            }
        }
        Ok(Arc::new(statistics))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_starts_where_a_share_ends_is_started_once() {
        assert_eq!(divide(vec![10, 10], 2, 1), [[(0, 0..u64::MAX)], [(1, 0..u64::MAX)]]);
    }
}
