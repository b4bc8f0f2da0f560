//! Which rules run, and in what order. Each list runs once.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{NullEquality, Result};
use datafusion::logical_expr::{LogicalPlan, Operator, binary_expr};
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::eliminate_cross_join::EliminateCrossJoin;
use datafusion::optimizer::eliminate_filter::EliminateFilter;
use datafusion::optimizer::eliminate_limit::EliminateLimit;
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::single_distinct_to_groupby::SingleDistinctToGroupBy;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;

use super::columns::prune_columns;
use super::few_groups::code_groups;
use super::filters::push_filters;
use super::hash_joins::{pass_keys, share_tables};
use super::join_order::order_joins;
use super::padding::HidePaddedInputs;
use super::physical::OnOneServer;
use super::simplify::Simplifier;
use crate::expressions::all_of;

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

/// A rewrite of the whole plan.
#[derive(Debug)]
struct Pass(&'static str, fn(LogicalPlan, &dyn OptimizerConfig) -> Result<LogicalPlan>);

impl OptimizerRule for Pass {
    fn name(&self) -> &str {
        self.0
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        self.1(plan, config).map(Transformed::yes)
    }
}

/// `after_joins` runs once the joins have their keys, and the scans their filters.
pub(crate) fn logical_rules(after_joins: Rule) -> Vec<Rule> {
    let filters: Rule =
        Arc::new(Pass("push_filters", |plan, config| push_filters(plan, &Simplifier(config.options()))));
    vec![
        Arc::new(Pass("simplify", |plan, config| Simplifier(config.options()).plan(plan))),
        filters.clone(),
        Arc::new(ExtractEquijoinPredicate::new()),
        Arc::new(Pass("only_strict_keys", |plan, _| only_strict_keys(plan))),
        Arc::new(EliminateCrossJoin::new()),
        filters,
        Arc::new(ExtractEquijoinPredicate::new()),
        Arc::new(EliminateFilter::new()),
        Arc::new(EliminateLimit::new()),
        after_joins,
        Arc::new(Pass("order_joins", |plan, _| order_joins(plan))),
        Arc::new(Pass("prune_columns", |plan, _| prune_columns(plan))),
        Arc::new(PushDownLimit::new()),
        Arc::new(SingleDistinctToGroupBy::new()),
        Arc::new(CommonSubexprEliminate::new()),
    ]
}

/// Puts the keys of `IS NOT DISTINCT FROM` back in their join's condition. The rule that reorders joins would give
/// their way with NULLs to the keys of the other joins too.
fn only_strict_keys(plan: LogicalPlan) -> Result<LogicalPlan> {
    let restore = |node| match node {
        LogicalPlan::Join(mut join) if join.null_equality == NullEquality::NullEqualsNull => {
            let terms = join.on.drain(..).map(|(left, right)| binary_expr(left, Operator::IsNotDistinctFrom, right));
            (join.filter, join.null_equality) = (all_of(terms.chain(join.filter)), NullEquality::NullEqualsNothing);
            Ok(Transformed::yes(LogicalPlan::Join(join)))
        }
        other => Ok(Transformed::no(other)),
    };
    Ok(plan.transform_up(restore)?.data)
}

/// DataFusion's, without those that move filters: `filters` has put each where it belongs.
pub(crate) fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    rules.retain(|rule| !rule.name().starts_with("FilterPushdown"));
    // That rule turns a count into a constant.
    let after_constants = rules.iter().position(|rule| rule.name() == "aggregate_statistics").map_or(0, |at| at + 1);
    rules.insert(after_constants, Arc::new(OnOneServer("share_tables", share_tables)));
    rules.insert(after_constants, Arc::new(HidePaddedInputs));
    rules.push(Arc::new(OnOneServer("pass_keys", pass_keys)));
    rules.push(Arc::new(OnOneServer("code_groups", code_groups)));
    rules
}
