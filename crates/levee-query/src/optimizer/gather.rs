//! The plan node through which one side of a hash join shows its keys.

use std::fmt;
use std::sync::Arc;
use std::task::{Poll, ready};

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, stream};

use crate::external;
use crate::join_keys::JoinKeys;

/// Its input's rows, one column of which becomes `keys`.
#[derive(Debug)]
pub(super) struct GatherKeys {
    pub input: Arc<dyn ExecutionPlan>,
    pub column: usize,
    pub keys: Arc<JoinKeys>,
}

/// Ends a partition however its stream ends, so that no scan waits for ever.
struct Partition(Option<Arc<JoinKeys>>);

impl Partition {
    fn end(&mut self, is_complete: bool) {
        self.0.take().inspect(|keys| keys.end_partition(is_complete));
    }
}

impl Drop for Partition {
    fn drop(&mut self) {
        self.end(false);
    }
}

impl DisplayAs for GatherKeys {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "GatherKeys: {}", self.schema().field(self.column).name())
    }
}

impl ExecutionPlan for GatherKeys {
    fn name(&self) -> &str {
        "GatherKeys"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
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

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: inputs.swap_remove(0), column: self.column, keys: self.keys.clone() }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (mut own, column, keys) = (Partition(Some(self.keys.clone())), self.column, self.keys.clone());
        let mut input = self.input.execute(partition, context)?;
        let batches = stream::poll_fn(move |context| {
            let next = ready!(input.poll_next_unpin(context));
            let next =
                next.map(|rows| rows.and_then(|rows| keys.add(rows.column(column)).map_err(external).map(|()| rows)));
            if !matches!(next, Some(Ok(_))) {
                own.end(next.is_none());
            }
            Poll::Ready(next)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
