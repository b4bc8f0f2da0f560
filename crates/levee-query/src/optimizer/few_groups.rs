//! The plan node that takes an aggregate's first step for as long as there are few groups.
//!
//! ```text
//! rows ──▶ a code for each key ──▶ a code for those together ──▶ accumulators ──▶ partial results
//!   └───── the rest, once there are too many codes ──▶ DataFusion's node ─────────────┘
//! ```
//!
//! DataFusion hashes each row's keys, and compares them with a group's. A [`Coder`] does without both. A group may get
//! a partial result from either side, since the aggregate's last step merges them.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput};
use datafusion::physical_plan::stream::{EmptyRecordBatchStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, InputOrderMode, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use levee_values::Coder;
use parking_lot::Mutex;

use super::coded_groups::{Groups, MAX_KEYS};
use super::coded_keys::with_coded;
use super::physical::{Plan, bytes};

/// An aggregate that reads no more than this is quick as it is.
const FEW_BYTES: u64 = 256 << 10;

/// Puts the node in the place of each first step that reads much, and whose groups have results of a fixed size.
pub(super) fn code_groups(plan: Plan, _: &ConfigOptions) -> Result<Transformed<Plan>> {
    plan.transform_up(|node| match node.downcast_ref::<AggregateExec>() {
        Some(step) if is_worth_coding(step) && bytes(step.input()) > FEW_BYTES => {
            Ok(Transformed::yes(FewGroups::plan(node.clone(), with_coded_keys(step)?)))
        }
        _ => Ok(Transformed::no(node)),
    })
}

fn is_worth_coding(step: &AggregateExec) -> bool {
    let (keys, schema) = (step.group_expr(), step.schema());
    let types: Vec<_> = schema.fields().iter().map(|field| field.data_type()).collect();
    let (key_types, state_types) = types.split_at(keys.expr().len());
    let is_plain =
        |call: &Arc<AggregateFunctionExpr>| call.groups_accumulator_supported() && call.order_bys().is_empty();
    *step.mode() == AggregateMode::Partial
        && *step.input_order_mode() == InputOrderMode::Linear
        && step.limit_options().is_none()
        && keys.is_single()
        // DataFusion is as quick with a single number.
        && ((2..=MAX_KEYS).contains(&key_types.len()) || key_types == [&DataType::Utf8])
        && key_types.iter().copied().all(Coder::takes)
        // Those of one batch may be computed twice.
        && !keys.input_exprs().iter().any(is_volatile)
        && state_types.iter().all(|state| state.is_primitive() || **state == DataType::Boolean)
        && step.aggr_expr().iter().all(is_plain)
}

fn with_coded_keys(step: &AggregateExec) -> Result<Plan> {
    let (keys, mut input) = (step.group_expr().input_exprs(), step.input().clone());
    let arguments = step.aggr_expr().iter().flat_map(|call| call.expressions());
    let readers: Vec<_> = keys.iter().chain(step.filter_expr().iter().flatten()).cloned().chain(arguments).collect();
    for (key, _) in keys.iter().zip(step.schema().fields()).filter(|(_, key)| *key.data_type() == DataType::Utf8) {
        input = with_coded(&input, key, &readers)?.unwrap_or(input);
    }
    Ok(input)
}

#[derive(Debug)]
struct FewGroups {
    /// The node that it stands for.
    step: Plan,
    /// That node's input, but some keys may be in dictionaries.
    input: Plan,
    metrics: ExecutionPlanMetricsSet,
}

impl FewGroups {
    fn plan(step: Plan, input: Plan) -> Plan {
        Arc::new(Self { step, input, metrics: ExecutionPlanMetricsSet::new() })
    }
}

impl DisplayAs for FewGroups {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.step.fmt_as(format, f).and_then(|()| write!(f, ", coded"))
    }
}

impl ExecutionPlan for FewGroups {
    fn name(&self) -> &str {
        "FewGroups"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.step.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.step.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Self::plan(self.step.clone(), inputs.swap_remove(0)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (step, mut input) = (self.step.clone(), self.input.execute(partition, context.clone())?);
        let counts = BaselineMetrics::new(&self.metrics, partition);
        let busy = counts.elapsed_compute().clone();
        let results = async move {
            let own = step.downcast_ref().ok_or_else(|| internal_datafusion_err!("This is no aggregate."))?;
            let mut groups = Groups::new(own)?;
            let memory = MemoryConsumer::new("FewGroups").register(context.memory_pool());
            while let Some(batch) = input.try_next().await? {
                let _timer = busy.timer();
                if memory.try_resize(groups.bytes()).is_err() || !groups.add(&batch)? {
                    let rest = Rest::plan(own.input().schema(), batch, input)?;
                    let rest =
                        step.clone().map_children(|_| Ok(Transformed::yes(rest.clone())))?.data.execute(0, context)?;
                    return Ok(stream::iter(groups.into_results().transpose()).chain(rest).boxed());
                }
            }
            Result::<_>::Ok(stream::iter(groups.into_results().transpose()).boxed())
        };
        let results = stream::once(results).try_flatten().map_ok(move |batch| batch.record_output(&counts));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), results)))
    }
}

/// What is left of a partition that is being read, with no key in a dictionary.
struct Rest(SchemaRef, Mutex<Option<SendableRecordBatchStream>>);

impl Rest {
    fn plan(schema: SchemaRef, first: RecordBatch, others: SendableRecordBatchStream) -> Result<Plan> {
        let wanted = schema.clone();
        let plain = move |batch: Result<RecordBatch>| {
            let (_, columns, _) = batch?.into_parts();
            let columns = columns.iter().zip(wanted.fields()).map(|(values, field)| cast(values, field.data_type()));
            Ok(RecordBatch::try_new(wanted.clone(), columns.collect::<Result<_, _>>()?)?)
        };
        let batches = RecordBatchStreamAdapter::new(schema.clone(), stream::iter([Ok(first)]).chain(others).map(plain));
        let rest = Arc::new(Self(schema.clone(), Mutex::new(Some(Box::pin(batches)))));
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![rest], None, [], false, None)?))
    }
}

impl fmt::Debug for Rest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Rest")
    }
}

impl PartitionStream for Rest {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.1.lock().take().unwrap_or_else(|| Box::pin(EmptyRecordBatchStream::new(self.0.clone())))
    }
}
