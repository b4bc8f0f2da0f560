//! The plan node that reads a Delta table's files.
//!
//! It holds a plain description, and reads through [`FileReader`] like everything else in Levee. So column mapping,
//! widened types and deletion vectors cannot be lost by a rewrite of the plan.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PhysicalExpr, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};
use levee_log::{DataFile, FileFilter, FileReader, Rows};
use levee_rows::{Zone, batch_of};
use levee_schema::Definition;
use levee_store::Folder;

use crate::{Interrupt, external};

/// Less than this is read by one task, in the order in which it was written.
const MIN_BYTES_PER_TASK: u64 = 4 << 20;
pub(crate) const FILES_OPENED_AHEAD: usize = 8;

#[derive(Debug)]
pub(crate) struct ScanSpec {
    pub folder: Folder,
    pub definition: Arc<Definition>,
    pub zone: Zone,
    pub schema: SchemaRef,
    /// Positions among the table's columns. The two past its last are the number of a row's file, and its position there.
    pub columns: Vec<usize>,
    /// The files to read, each with its number.
    pub files: Vec<(usize, Arc<DataFile>)>,
    pub skipped: usize,
    /// The query's condition, if statistics can judge it.
    pub filter: Option<Arc<dyn FileFilter>>,
    pub counts_from_log: bool,
    pub interrupt: Interrupt,
}

/// A position in [`ScanSpec::files`], and a range of that file's bytes.
pub(crate) type Part = (usize, Range<u64>);

#[derive(Debug)]
pub(crate) struct DeltaScan {
    spec: Arc<ScanSpec>,
    tasks: Vec<Vec<Part>>,
    properties: Arc<PlanProperties>,
}

impl DeltaScan {
    pub(crate) fn new(spec: ScanSpec, max_tasks: usize) -> Self {
        let tasks = divide(spec.files.iter().map(|(_, file)| file.size().max(1)).collect(), max_tasks);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(spec.schema.clone()),
            Partitioning::UnknownPartitioning(tasks.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self { spec: Arc::new(spec), tasks, properties: Arc::new(properties) }
    }
}

/// Lays the files end to end, and cuts that into equal runs.
pub(crate) fn divide(sizes: Vec<u64>, max_tasks: usize) -> Vec<Vec<Part>> {
    let share = sizes.iter().sum::<u64>().div_ceil(max_tasks as u64).max(MIN_BYTES_PER_TASK);
    let (mut tasks, mut task, mut room) = (Vec::new(), Vec::new(), share);
    for (file, size) in sizes.into_iter().enumerate() {
        let mut start = 0;
        while size - start > room {
            task.push((file, start..start + room));
            tasks.push(std::mem::take(&mut task));
            (start, room) = (start + room, share);
        }
        task.push((file, start..u64::MAX));
        room -= size - start;
    }
    tasks.push(task);
    tasks
}

impl ScanSpec {
    fn output(&self, number: usize, Rows { batch, positions }: Rows) -> levee_schema::Result<RecordBatch> {
        let (width, rows) = (self.definition.columns.len(), batch.num_rows());
        self.interrupt.count_read(&batch);
        let mut read = batch.columns().iter().cloned();
        let column = |&index: &usize| -> Option<ArrayRef> {
            match index.checked_sub(width) {
                None => read.next(),
                Some(0) => Some(Arc::new(Int64Array::from_value(number as i64, rows))),
                Some(_) => Some(Arc::new(positions.unary::<_, Int64Type>(u64::cast_signed))),
            }
        };
        batch_of(self.schema.clone(), self.columns.iter().filter_map(column).collect(), rows)
    }
}

impl DisplayAs for DeltaScan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "DeltaScan: files={}, skipped={}", self.spec.files.len(), self.spec.skipped)
    }
}

impl ExecutionPlan for DeltaScan {
    fn name(&self) -> &str {
        "DeltaScan"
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
        let spec = self.spec.clone();
        let columns = spec.columns.iter().filter_map(|&index| spec.definition.columns.get(index).cloned()).collect();
        let reader = FileReader::new(spec.folder.clone(), spec.definition.clone(), columns, spec.zone.clone())
            .skipping(spec.filter.clone())
            .with_batch_rows(context.session_config().batch_size());
        let open = move |(index, bytes): Part| {
            let (spec, reader) = (spec.clone(), reader.clone());
            async move {
                let (number, file) = spec.files[index].clone();
                let rows = reader.read_part(&file, bytes).await?;
                levee_schema::Result::Ok(rows.map(move |rows| spec.output(number, rows?)))
            }
        };
        let batches = stream::iter(self.tasks[task].clone()).map(open).buffered(FILES_OPENED_AHEAD).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.map_err(external))))
    }

    fn partition_statistics(&self, task: Option<usize>) -> Result<Arc<Statistics>> {
        let mut statistics = Statistics::new_unknown(&self.schema());
        if task.is_none() || self.tasks.len() == 1 {
            let files = || self.spec.files.iter().map(|(_, file)| file);
            let rows = files().map(|file| usize::try_from(file.live_rows()?).ok()).sum::<Option<usize>>();
            let precision = if self.spec.counts_from_log { Precision::Exact } else { Precision::Inexact };
            statistics.num_rows = rows.map_or(Precision::Absent, precision);
            statistics.total_byte_size = Precision::Inexact(files().map(|file| file.size() as usize).sum());
        }
        Ok(Arc::new(statistics))
    }
}
