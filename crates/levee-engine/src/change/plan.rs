//! The query that finds the rows to change.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, DFSchemaRef, ScalarValue, TableReference};
use datafusion::logical_expr::cast;
use datafusion::logical_expr::{Case, Expr, LogicalPlan, LogicalPlanBuilder, lit, when};
use levee_error::{Result, refuse};
use levee_query::functions::is_subquery;
use levee_query::{DeltaTable, Extra, FILE_COLUMN, HIDDEN, Planned, Pruner, ROW_COLUMN};
use levee_schema::fold;
use levee_sql::{Target, When};
use serde::{Deserialize, Serialize};

use super::assign::Effect;
use crate::context::{Context, Redefinition};

/// The positions in the query's result. The assigned values follow.
pub(super) const RULE: usize = 0;
pub(super) const FILE: usize = 1;
pub(super) const ROW: usize = 2;
pub(super) const FIRST_VALUE: usize = 3;

#[derive(Serialize, Deserialize)]
pub(super) struct Rule {
    pub when: When,
    /// Where it fires, unless an earlier rule does.
    #[serde(skip)]
    pub condition: Expr,
    pub effect: Effect,
}

/// What it means when two source rows fire for one target row.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Repeats {
    Refused,
    /// The row is deleted either way.
    Harmless,
}

pub(crate) struct ChangePlan {
    pub change: Redefinition,
    pub(super) target: TargetScan,
    /// The target, joined with any source.
    pub(super) rows: LogicalPlan,
    pub(super) rules: Vec<Rule>,
    pub(super) repeats: Repeats,
    /// The files that the statement counts as having read.
    pub(super) reads: Arc<Pruner>,
}

pub(super) struct TargetScan {
    pub table: DeltaTable,
    pub plan: LogicalPlan,
    /// The folded name by which the statement refers to the table.
    pub alias: String,
}

pub(super) fn hidden(name: &str) -> Expr {
    Expr::Column(Column::from_name(name))
}

/// Refuses what a condition must not hold if it is to mean the same each time that it is evaluated for a row.
pub(crate) fn check_condition(condition: &Expr, place: &str) -> Result<()> {
    if condition.exists(|part| Ok(is_subquery(part))).classified()? {
        refuse!(UnsupportedSubquery, "{place} cannot hold a subquery.");
    }
    if condition.is_volatile() {
        refuse!(NonDeterministic, "{place} cannot hold a function such as random().");
    }
    check_not_aggregate(condition, place)
}

pub(super) fn check_not_aggregate(expression: &Expr, place: &str) -> Result<()> {
    if expression
        .exists(|part| Ok(matches!(part, Expr::AggregateFunction(_) | Expr::WindowFunction(_))))
        .classified()?
    {
        refuse!(UnsupportedAggregate, "{place} cannot hold an aggregate or window function.");
    }
    Ok(())
}

impl TargetScan {
    /// Refuses a source that goes by the target's name: a condition could not tell the two apart.
    pub(super) fn check_distinct_from(&self, source: &LogicalPlan) -> Result<()> {
        if source.schema().iter().any(|(table, _)| table.is_some_and(|table| table.table() == self.alias)) {
            refuse!(
                AmbiguousReference,
                "`{}` names both the target and a source; give one of them an alias.",
                self.alias
            );
        }
        Ok(())
    }

    pub(super) fn schema(&self) -> &DFSchemaRef {
        self.plan.schema()
    }
}

impl Context<'_> {
    pub(super) async fn scan_target(&mut self, change: &Redefinition, target: &Target) -> Result<TargetScan> {
        // The statement records its reads by its own condition, whatever the optimizer pushes into this scan.
        let table = DeltaTable { reads: None, extra: Extra::RowIds, ..self.current(&change.table).await? };
        self.note_target(&table.definition);
        let alias = fold(target.alias.as_deref().unwrap_or(&change.table.name));
        let reference = match target.alias {
            Some(_) => TableReference::bare(alias.clone()),
            None if change.table.schema.is_temporary() => {
                TableReference::partial(change.table.schema.name.clone(), alias.clone())
            }
            None => {
                TableReference::full(fold(&change.table.schema.catalog), fold(&change.table.schema.name), alias.clone())
            }
        };
        let plan =
            LogicalPlanBuilder::scan(reference, table.clone().into_source(), None).and_then(LogicalPlanBuilder::build);
        Ok(TargetScan { table, plan: plan.classified()?, alias })
    }

    /// The files that may hold a row for which the terms of `condition` on the target alone are true.
    pub(super) fn files_read(&self, target: &TargetScan, condition: &Expr) -> Arc<Pruner> {
        let terms = datafusion::logical_expr::utils::split_conjunction(condition).into_iter();
        let own = terms.filter(|term| term.column_refs().iter().all(|column| target.schema().has_column(column)));
        Arc::new(Pruner::new(&self.executor, &target.table.definition, &own.cloned().collect::<Vec<_>>()))
    }
}

impl ChangePlan {
    /// For each row that a rule fires for: the rule's number, the target row's file and position, and the values.
    pub(super) fn query(&self) -> Result<LogicalPlanBuilder> {
        let rule = format!("{HIDDEN}rule");
        let number = |(index, rule): (usize, &Rule)| {
            let fired = if matches!(rule.effect, Effect::Nothing) { None } else { i64::try_from(index).ok() };
            (Box::new(rule.condition.clone()), Box::new(lit(ScalarValue::Int64(fired))))
        };
        let first_to_fire = Expr::Case(Case::new(None, self.rules.iter().enumerate().map(number).collect(), None));
        let everything = self.rows.schema().columns().into_iter().map(Expr::Column);
        let mut output = vec![hidden(&rule), hidden(FILE_COLUMN), hidden(ROW_COLUMN)];
        for (index, value) in
            self.rules.iter().enumerate().flat_map(|(i, rule)| rule.effect.values().map(move |value| (i, value)))
        {
            // A value is computed only where it is written, so that it cannot fail for a row that fires nothing.
            let guarded = match value {
                Expr::Column(_) | Expr::Literal(..) => value.clone(),
                _ if self.rules.len() == 1 => value.clone(),
                _ => when(hidden(&rule).eq(lit(index as i64)), value.clone()).end().classified()?,
            };
            output.push(guarded.alias(format!("{HIDDEN}{}", output.len())));
        }
        LogicalPlanBuilder::from(self.rows.clone())
            .project(everything.chain([first_to_fire.alias(&rule)]))
            .and_then(|plan| plan.filter(hidden(&rule).is_not_null()))
            .and_then(|plan| plan.project(output))
            .classified()
    }
}

/// The changes in the order of the rows that they are to.
pub(super) fn sorted(changes: LogicalPlanBuilder) -> Result<LogicalPlanBuilder> {
    changes.sort([FILE_COLUMN, ROW_COLUMN].map(|name| hidden(name).sort(true, false))).classified()
}

/// The changes with a last column in which all those to one file agree. Inserts, which have no file, differ in it.
pub(super) fn grouped(changes: LogicalPlanBuilder) -> Result<LogicalPlanBuilder> {
    let lot = cast(datafusion::functions::math::expr_fn::random() * lit(1024.0), arrow::datatypes::DataType::Int64);
    let group = when(hidden(FILE_COLUMN).is_null(), lot).otherwise(hidden(FILE_COLUMN)).classified()?;
    let columns = changes.schema().columns().into_iter().map(Expr::Column);
    changes.project(columns.chain([group.alias(format!("{HIDDEN}group"))])).classified()
}
