//! What Levee's rules for physical plans have in common.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

use crate::scan::Scan;

pub(super) type Plan = Arc<dyn ExecutionPlan>;

/// A rule that is off where a plan may be spread, since there operators share nothing but their rows.
#[derive(Debug)]
pub(super) struct OnOneServer(pub &'static str, pub fn(Plan, &ConfigOptions) -> Result<Transformed<Plan>>);

impl PhysicalOptimizerRule for OnOneServer {
    fn name(&self) -> &str {
        self.0
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if config.optimizer.enable_join_dynamic_filter_pushdown { Ok(self.1(plan, config)?.data) } else { Ok(plan) }
    }
}

/// The size of the files that a plan reads.
pub(super) fn bytes(plan: &Plan) -> u64 {
    let own = plan.downcast_ref::<Scan>().map_or(0, |scan| scan.scanned.sizes().iter().sum());
    own + plan.children().into_iter().map(bytes).sum::<u64>()
}
