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

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt64Array, new_null_array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Int32Type, SchemaRef, UInt16Type, UInt64Type};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput};
use datafusion::physical_plan::stream::{EmptyRecordBatchStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, InputOrderMode, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use levee_delta::StoredFile;
use levee_values::Coder;
use parking_lot::Mutex;

use super::coded_keys::with_coded;
use super::hash_joins::{Plan, bytes};
use crate::external;

/// The codes of so many keys fit in 64 bits.
const MAX_KEYS: usize = 4;

/// Puts the node in the place of each first step that reads much, and whose groups have results of a fixed size.
pub(super) fn code_groups(plan: Plan, _: &ConfigOptions) -> Result<Transformed<Plan>> {
    plan.transform_up(|node| match node.downcast_ref::<AggregateExec>() {
        Some(step) if is_worth_coding(step) && StoredFile::is_large(bytes(step.input())) => {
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

struct Groups<'a> {
    step: &'a AggregateExec,
    keys: Vec<Coder>,
    /// Of the keys' codes, with the first key's in the highest bits.
    groups: Coder,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
}

impl<'a> Groups<'a> {
    fn new(step: &'a AggregateExec) -> Result<Self> {
        let keys = step.schema().fields()[..step.group_expr().expr().len()].to_vec();
        Ok(Self {
            step,
            keys: keys.iter().map(|key| Coder::new(key.data_type())).collect(),
            groups: Coder::new(&DataType::UInt64),
            accumulators: step
                .aggr_expr()
                .iter()
                .map(|call| call.create_groups_accumulator())
                .collect::<Result<_>>()?,
        })
    }

    fn bytes(&self) -> usize {
        self.accumulators.iter().map(|accumulator| accumulator.size()).sum()
    }

    /// Takes in all the rows, or none of them if they make too many groups.
    fn add(&mut self, batch: &RecordBatch) -> Result<bool> {
        let keys = evaluate_expressions_to_arrays(&self.step.group_expr().input_exprs(), batch)?;
        let Some(groups) = self.group_of_each(&keys, batch.num_rows()).map_err(external)? else { return Ok(false) };
        let calls = self.step.aggr_expr().iter().zip(self.step.filter_expr());
        for ((call, filter), accumulator) in calls.zip(&mut self.accumulators) {
            let arguments = evaluate_expressions_to_arrays(&call.expressions(), batch)?;
            let filter = evaluate_expressions_to_arrays(filter, batch)?;
            let filter = filter.first().map(AsArray::as_boolean);
            accumulator.update_batch(&arguments, &groups, filter, self.groups.values().len())?;
        }
        Ok(true)
    }

    fn group_of_each(&mut self, keys: &[ArrayRef], rows: usize) -> levee_error::Result<Option<Vec<usize>>> {
        let mut joint = vec![0_u64; rows];
        for (coder, key) in self.keys.iter_mut().zip(keys) {
            let Some(codes) = codes_of(key, coder)? else { return Ok(None) };
            joint.iter_mut().zip(codes).for_each(|(joint, code)| *joint = *joint << u16::BITS | u64::from(code));
        }
        let groups = self.groups.code(&(Arc::new(UInt64Array::from(joint)) as ArrayRef))?;
        Ok(groups.map(|groups| groups.into_iter().map(usize::from).collect()))
    }

    /// Nothing if there is no group.
    fn into_results(mut self) -> Result<Option<RecordBatch>> {
        let joint = self.groups.values().as_primitive::<UInt64Type>();
        if joint.is_empty() {
            return Ok(None);
        }
        let mut columns = Vec::new();
        for (place, coder) in (0..self.keys.len() as u32).rev().zip(&self.keys) {
            let codes = joint.unary::<_, UInt16Type>(|joint| (joint >> (place * u16::BITS)) as u16);
            columns.push(take(coder.values(), &codes, None)?);
        }
        for accumulator in &mut self.accumulators {
            columns.extend(accumulator.state(EmitTo::All)?);
        }
        Ok(Some(RecordBatch::try_new(self.step.schema(), columns)?))
    }
}

fn codes_of(key: &ArrayRef, coder: &mut Coder) -> levee_error::Result<Option<Vec<u16>>> {
    let Some(coded) = key.as_dictionary_opt::<Int32Type>() else { return coder.code(key) };
    let Some(of_entries) = coder.code(coded.values())? else { return Ok(None) };
    if coded.null_count() == 0 {
        return Ok(Some(coded.keys().values().iter().map(|entry| of_entries[*entry as usize]).collect()));
    }
    let of_null = coder.code(&new_null_array(&DataType::Utf8, 1))?;
    Ok(of_null.map(|null| coded.keys_iter().map(|entry| entry.map_or(null[0], |entry| of_entries[entry])).collect()))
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
