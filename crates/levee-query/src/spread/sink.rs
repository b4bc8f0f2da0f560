//! The plan node that turns rows into files, and reports them in one row.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, LargeStringArray, RecordBatch};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, Schema};
use async_trait::async_trait;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, LexOrdering, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::{StreamExt, stream};
use levee_data::Scratch;
use levee_delta::DataFile;
use levee_memory::Share;
use levee_store::Folder;
use serde::{Deserialize, Serialize};

use crate::memory::Pool;
use crate::{Planned, RowStream, external};

pub(super) fn unusable(cause: impl std::fmt::Display) -> DataFusionError {
    exec_datafusion_err!("{cause}")
}

/// What a statement does with its rows. Each of several servers may do it with a part of them.
#[async_trait]
pub trait Sink: Send + Sync {
    /// The table that it writes to.
    fn folder(&self) -> &Folder;

    /// What a [`SinkReader`] makes the same sink from.
    fn describe(&self) -> levee_error::Result<String>;

    /// If there are any, a part must be sorted by these columns, and hold all the rows that agree in their last column.
    fn order(&self) -> &[usize];

    /// Writes one part of the rows to new files.
    async fn write(&self, rows: RowStream<'static>, scratch: &Scratch, memory: &Share) -> levee_error::Result<Written>;
}

/// Makes a sink from its description, on a worker.
pub type SinkReader = fn(&str) -> levee_error::Result<Arc<dyn Sink>>;

/// The files that a sink has written and replaced, and how many rows it has changed.
#[expect(missing_docs, reason = "the names say it all")]
#[derive(Default, Serialize, Deserialize)]
pub struct Written {
    pub added: Vec<Arc<DataFile>>,
    /// Further new files, which hold only rows that the transaction has inserted.
    pub added_apart: Vec<Arc<DataFile>>,
    pub removed: Vec<Arc<DataFile>>,
    pub change_files: Vec<Arc<DataFile>>,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
    /// On an online table, the ids of the columns and fields that were given a value.
    pub filled: BTreeSet<i64>,
    /// For each column, how many of a file's values it has rounded.
    pub rounded: BTreeMap<String, u64>,
    pub quarantined: u64,
}

impl Written {
    /// The count of a command tag.
    pub fn rows(&self) -> u64 {
        self.inserted + self.updated + self.deleted
    }

    /// Adds the sinks' reports. From now on their files are `scratch`'s to delete.
    pub(super) fn absorb(&mut self, reports: &RecordBatch, scratch: &Scratch) -> Result<()> {
        for report in reports.column(0).as_string::<i64>().iter().flatten() {
            let (part, files): (Self, _) = serde_json::from_str(report).map_err(unusable)?;
            scratch.adopt(files);
            self.added.extend(part.added);
            self.added_apart.extend(part.added_apart);
            self.filled.extend(part.filled);
            part.rounded.into_iter().for_each(|(column, count)| *self.rounded.entry(column).or_default() += count);
            self.removed.extend(part.removed);
            self.change_files.extend(part.change_files);
            self.inserted += part.inserted;
            self.updated += part.updated;
            self.deleted += part.deleted;
        }
        Ok(())
    }
}

pub(super) struct SinkExec {
    pub sink: Arc<dyn Sink>,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl SinkExec {
    /// Brings the rows into the parts and the order that the sink needs.
    pub(super) fn plan(
        mut input: Arc<dyn ExecutionPlan>,
        sink: Arc<dyn Sink>,
        partitions: usize,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = input.schema();
        let column = |index: usize| Arc::new(Column::new(schema.field(index).name(), index)) as Arc<dyn PhysicalExpr>;
        let keys =
            sink.order().iter().map(|index| PhysicalSortExpr::new(column(*index), SortOptions::default().nulls_last()));
        if let Some(order) = LexOrdering::new(keys) {
            let parts = RepartitionExec::try_new(
                input,
                Partitioning::Hash(vec![column(schema.fields().len() - 1)], partitions),
            )?;
            input = Arc::new(SortExec::new(order, Arc::new(parts)).with_preserve_partitioning(true));
        }
        Ok(Self::over(input, sink))
    }

    pub(super) fn over(input: Arc<dyn ExecutionPlan>, sink: Arc<dyn Sink>) -> Arc<dyn ExecutionPlan> {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(Schema::new(vec![Field::new("report", DataType::LargeUtf8, false)]))),
            Partitioning::UnknownPartitioning(input.properties().partitioning.partition_count()),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Arc::new(Self { sink, input, properties: Arc::new(properties) })
    }
}

impl fmt::Debug for SinkExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for SinkExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for SinkExec {
    fn name(&self) -> &str {
        "WriteFiles"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::over(children.pop().ok_or_else(|| unusable("A sink has no input."))?, self.sink.clone()))
    }

    fn execute(&self, part: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let memory = Pool::share_of(&context);
        let (rows, sink, schema) =
            (self.input.execute(part, context)?.map(Planned::classified), self.sink.clone(), self.schema());
        let report = async move {
            let scratch = Scratch::new(sink.folder().clone());
            let written = sink.write(rows.boxed(), &scratch, &memory).await.map_err(external)?;
            let report =
                serde_json::to_string(&(written, scratch.hand_over().await.map_err(external)?)).map_err(unusable)?;
            Ok(RecordBatch::try_new(schema, vec![Arc::new(LargeStringArray::from(vec![report]))])?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::once(report))))
    }
}
