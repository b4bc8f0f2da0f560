//! Keeping DataFusion from trusting what it knows of rows that are later padded with NULLs.
//!
//! Below `a LEFT JOIN (SELECT … WHERE x = 1) b` the column `x` is constant. Above it `x` is 1 or NULL, but DataFusion
//! still takes it for a constant, and drops it from `ORDER BY x` and `PARTITION BY x`. Grouping sets pad their keys
//! likewise. So such an input goes through a node that passes on its rows and nothing that is known about them.

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties, StatisticsArgs,
};

/// The rule that puts an [`Opaque`] over each input that is padded.
#[derive(Debug)]
pub(super) struct HidePaddedInputs;

impl PhysicalOptimizerRule for HidePaddedInputs {
    fn name(&self) -> &str {
        "HidePaddedInputs"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let hide = |node: Arc<dyn ExecutionPlan>| {
            let mut padded = padded_inputs(&node).into_iter();
            node.map_children(|input| {
                let is_known =
                    !input.equivalence_properties().eq_group().is_empty() || input.output_ordering().is_some();
                let is_hidden = padded.next() == Some(true) && is_known;
                Ok(if is_hidden { Transformed::yes(Opaque::over(input)) } else { Transformed::no(input) })
            })
        };
        Ok(plan.transform_up(hide)?.data)
    }
}

/// Whether a node may put NULLs in place of the values of its first input, and of its second.
fn padded_inputs(node: &Arc<dyn ExecutionPlan>) -> [bool; 2] {
    if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        return [
            !aggregate.group_expr().is_single() && aggregate.mode().input_mode() == AggregateInputMode::Raw,
            false,
        ];
    }
    let kind = (node.downcast_ref::<HashJoinExec>().map(|join| *join.join_type()))
        .or_else(|| node.downcast_ref::<NestedLoopJoinExec>().map(|join| *join.join_type()))
        .or_else(|| node.downcast_ref::<SortMergeJoinExec>().map(SortMergeJoinExec::join_type));
    [JoinType::Right, JoinType::Left].map(|padding| kind == Some(padding) || kind == Some(JoinType::Full))
}

/// Its input's rows, with no claim that any column is constant, sorted, or equal to another.
#[derive(Debug)]
pub(crate) struct Opaque {
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl Opaque {
    pub(crate) fn over(input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        let properties = (**input.properties()).clone().with_eq_properties(EquivalenceProperties::new(input.schema()));
        Arc::new(Self { input, properties: Arc::new(properties) })
    }
}

impl DisplayAs for Opaque {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Opaque {
    fn name(&self) -> &str {
        "Opaque"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::over(inputs.swap_remove(0)))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    /// Only the sizes, which choose a join's sides. The columns' bounds would say again that they are constant.
    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let Statistics { num_rows, total_byte_size, .. } = *inputs[0];
        Ok(Arc::new(Statistics { num_rows, total_byte_size, ..Statistics::new_unknown(&self.schema()) }))
    }
}
