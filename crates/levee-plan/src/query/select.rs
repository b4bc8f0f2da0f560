//! One SELECT. Its clauses are bound first, and then built into a plan in the order in which SQL evaluates them:
//!
//! ```text
//! FROM → WHERE → GROUP BY → HAVING → windows → QUALIFY → select list and generators → DISTINCT
//! ```
//!
//! While a clause is bound, each aggregate, window function and generator in it becomes a column, and its call is noted
//! in the scope. The step that computes those calls then makes the columns exist.

use std::ops::ControlFlow;

use datafusion::logical_expr::{Expr, LogicalPlan};
use levee_error::Result;
use levee_schema::same_name;
use levee_sql::tree::{
    self, Distinct, Expr as Sql, FunctionArg, FunctionArgExpr, FunctionArguments, OrderBy, Select, SelectFlavor,
    TableFactor,
};

use super::items::Item;
use crate::binder::{Binder, refuse_any};
use crate::scope::Clause;
use crate::typed::{Ordered, Relation, Typed};

/// What is left to compute once FROM and WHERE have given their rows.
struct Outputs {
    items: Vec<Item>,
    /// The keys of DISTINCT ON, and of ORDER BY. One that is an item has its position, and is not computed again.
    distinct_on: Vec<(Option<usize>, Typed)>,
    order: Vec<(Option<usize>, Ordered)>,
}

impl Outputs {
    /// Each value that must be computed, with a name for its column.
    fn values(&mut self) -> impl Iterator<Item = (&str, &mut Typed)> {
        let on = self.distinct_on.iter_mut().map(|(item, value)| (item, value));
        let keys = on.chain(self.order.iter_mut().map(|(item, key)| (item, &mut key.value)));
        let items = self.items.iter_mut().map(|item| (item.name.as_str(), &mut item.value));
        items.chain(keys.filter(|(item, _)| item.is_none()).map(|(_, value)| ("key", value)))
    }

    /// Gives each key that is an item that item's present value.
    fn keys(&self) -> (Vec<Typed>, Vec<Ordered>) {
        let value = |item: &Option<usize>, own: &Typed| item.map_or(own, |at| &self.items[at].value).clone();
        let order = self.order.iter().map(|(item, key)| Ordered { value: value(item, &key.value), ..*key });
        (self.distinct_on.iter().map(|(item, own)| value(item, own)).collect(), order.collect())
    }
}

impl Binder<'_> {
    pub(super) fn select(&mut self, select: &Select, order_by: Option<&OrderBy>) -> Result<Relation> {
        let Select {
            select_token: _,
            optimizer_hints: _,
            distinct,
            select_modifiers,
            top,
            top_before_distinct: _,
            projection,
            exclude,
            into,
            from,
            lateral_views,
            prewhere,
            selection,
            connect_by,
            group_by,
            cluster_by,
            distribute_by,
            sort_by,
            having,
            named_window,
            qualify,
            window_before_qualify: _,
            value_table_mode,
            flavor,
        } = select;
        refuse_any([
            (into.is_some(), "INTO here; use CREATE TABLE … AS"),
            (top.is_some(), "TOP; use LIMIT"),
            (
                !cluster_by.is_empty() || !distribute_by.is_empty() || !sort_by.is_empty(),
                "CLUSTER BY, DISTRIBUTE BY or SORT BY",
            ),
            (
                select_modifiers.is_some() || exclude.is_some() || prewhere.is_some() || !connect_by.is_empty(),
                "that clause",
            ),
            (value_table_mode.is_some() || *flavor != SelectFlavor::Standard, "that form of SELECT"),
        ])?;
        self.in_scope(Vec::new(), Clause::per_row("FROM"), |binder| {
            binder.scope()?.counts_rows = from.iter().any(|item| !item.joins.is_empty()) && counts_rows(select);
            let (plan, input_order) = binder.from(from)?;
            let plan = lateral_views.iter().try_fold(plan, |plan, view| binder.lateral_view(plan, view))?;
            let condition = binder.clause(Clause::per_row("WHERE"), selection.as_ref())?;
            let plan = binder.filtered(plan, condition)?;

            binder.name_windows(named_window)?;
            binder.enter(Clause::SELECT)?.input_order = input_order;
            let items = binder.items(projection)?;
            binder.scope()?.aliases = items.iter().map(|item| (item.name.clone(), item.value.clone())).collect();
            let groups = binder.group_by(group_by)?;
            let mut conditions =
                [binder.clause(Clause::HAVING, having.as_ref())?, binder.clause(Clause::QUALIFY, qualify.as_ref())?];
            binder.enter(Clause::SELECT)?;
            let order = order_by.map(|keys| binder.order_by(keys)).transpose()?.unwrap_or_default();
            let on: &[Sql] = if let Some(Distinct::On(keys)) = distinct { keys } else { &[] };
            let mut outputs = Outputs {
                items,
                distinct_on: on.iter().map(|key| binder.item_or_value(key)).collect::<Result<_>>()?,
                order,
            };

            let scope = binder.scope()?;
            let is_grouped = groups.is_some()
                || having.is_some()
                || !scope.aggregates.list.is_empty()
                || !scope.groupings.is_empty();
            let input_order = Some(std::mem::take(&mut scope.input_order)).filter(|_| !is_grouped).unwrap_or_default();
            let plan = if is_grouped {
                let values = outputs.values().map(|(_, value)| &mut value.expr).chain(conditions.iter_mut().flatten());
                binder.grouped(plan, groups.unwrap_or_default(), values.collect())?
            } else {
                plan
            };
            let [having, qualify] = conditions;
            let plan = binder.filtered(plan, having)?;
            let plan = binder.windowed(plan, &input_order)?;
            let plan = binder.filtered(plan, qualify)?;

            if matches!(distinct, Some(Distinct::Distinct)) {
                return binder.distinct_outputs(plan, outputs);
            } else if order_by.is_none() {
                outputs.order = input_order.into_iter().map(|key| (None, key)).collect();
            }
            binder.outputs(plan, outputs)
        })
    }

    /// Binds the condition of a clause, if it is there.
    pub(crate) fn clause(&mut self, clause: Clause, condition: Option<&Sql>) -> Result<Option<Expr>> {
        self.enter(clause)?;
        condition.map(|condition| self.condition(condition)).transpose()
    }

    /// As in Postgres, DISTINCT ON picks its rows before generators multiply them, unless a key needs them.
    fn outputs(&mut self, mut plan: LogicalPlan, mut outputs: Outputs) -> Result<Relation> {
        let written: Vec<_> = outputs.items.iter().map(|item| item.value.clone()).collect();
        let generators = std::mem::take(&mut self.scope()?.generators);
        let is_generated = |value: &Typed| generators.appear_in(&value.expr);
        let mut positions = Vec::new();
        if !generators.list.is_empty() {
            plan = self.computed(plan, outputs.values().filter(|(_, value)| !is_generated(value)).collect(), true)?;
            let (on, order) = outputs.keys();
            if !on.iter().chain(order.iter().map(|key| &key.value)).any(is_generated) {
                plan = self.first_of_each(plan, on, &order)?;
                outputs.distinct_on.clear();
            }
            (plan, positions) = self.generated(plan, generators.list.clone(), !order.is_empty())?;
        }
        outputs.order.extend(positions.into_iter().map(|key| (None, key)));
        plan = self.computed(plan, outputs.values().collect(), false)?;
        let (on, order) = outputs.keys();
        let columns = outputs
            .items
            .into_iter()
            .zip(written)
            .map(|(item, written)| item.into_column(written))
            .collect::<Result<_>>()?;
        Ok(Relation { plan: self.first_of_each(plan, on, &order)?, columns, order })
    }

    fn distinct_outputs(&mut self, plan: LogicalPlan, mut outputs: Outputs) -> Result<Relation> {
        let order = std::mem::take(&mut outputs.order);
        let values: Vec<_> = outputs.items.iter().map(|item| item.value.expr.clone()).collect();
        let input = plan.schema().clone();
        let relation = self.outputs(plan, outputs)?;
        let order = order
            .into_iter()
            .map(|(item, key)| self.over_items(key, item, &values, &relation, &input))
            .collect::<Result<_>>()?;
        self.distinct(Relation { order, ..relation })
    }
}

/// Whether a SELECT may take a table's row as a whole, as `count(t.*)` and `to_json(t)` do.
fn counts_rows(select: &Select) -> bool {
    let factors =
        select.from.iter().flat_map(|item| item.joins.iter().map(|join| &join.relation).chain([&item.relation]));
    let name_of = |factor| match factor {
        &TableFactor::Table { alias: Some(ref alias), .. } | &TableFactor::Derived { alias: Some(ref alias), .. } => {
            Some(&alias.name)
        }
        TableFactor::Table { name, .. } => name.0.last()?.as_ident(),
        _ => None,
    };
    let tables: Vec<_> = factors.filter_map(name_of).collect();
    let is_row =
        |argument: &FunctionArg| matches!(argument, FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(_)));
    let search = tree::visit_expressions(select, |part| match part {
        Sql::Function(tree::Function { args: FunctionArguments::List(list), .. }) if list.args.iter().any(is_row) => {
            ControlFlow::Break(())
        }
        Sql::Identifier(name) if tables.iter().any(|table| same_name(&table.value, &name.value)) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    search.is_break()
}
