//! WITH queries.
//!
//! Each is bound once, and its plan is put in at each use under new column ids. One that calls a function such as
//! `random()` would differ from use to use, so its rows are computed once and held. So are those of one with a very
//! large plan: a chain of queries that each use the last one twice would double at every step.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, RecursiveQuery};
use levee_error::{Result, error, refuse};
use levee_query::expressions::replace_columns;
use levee_query::{Planned, folded_schema};
use levee_schema::{DataType, Field, common_type, same_name};
use levee_sql::tree::{Cte, Query, SetExpr, SetOperator, SetQuantifier, TableAlias, With, visit_relations};

use super::from::renamed;
use crate::binder::{Binder, located, refuse_any};
use crate::plans::{Output, free_columns, is_volatile, limit, project};
use crate::scope::{WithBody, WithQuery};
use crate::typed::{Column, Ordered, Relation, Typed};

/// How often a query has a bare name in FROM.
fn mentions(query: &Query, name: &str) -> usize {
    let mut count = 0;
    let _ = visit_relations(query, |table| {
        count += usize::from(
            matches!(&table.0[..], [only] if only.as_ident().is_some_and(|only| same_name(&only.value, name))),
        );
        ControlFlow::<()>::Continue(())
    });
    count
}

fn is_large(plan: &LogicalPlan) -> bool {
    const MAX_NODES: usize = 500;
    let mut nodes = 0;
    let passes_limit = plan.exists(|_| {
        nodes += 1;
        Ok(nodes > MAX_NODES)
    });
    passes_limit.unwrap_or(true)
}

/// Each column that a relation's readers can use, once.
fn exposed(relation: &Relation) -> Vec<Typed> {
    let values = relation.columns.iter().map(Column::value).chain(relation.order.iter().map(|key| key.value.clone()));
    let mut seen = HashSet::new();
    values.filter(|value| seen.insert(value.expr.clone())).collect()
}

/// Columns that are named by their positions.
fn numbered(types: impl Iterator<Item = DataType>) -> Vec<Field> {
    types.enumerate().map(|(position, data_type)| Field::new(position.to_string(), data_type)).collect()
}

impl Binder<'_> {
    /// Binds something with a WITH clause's queries in sight. `whole` is the query that the clause leads, if it is one.
    pub(crate) fn under_with<T>(
        &mut self,
        with: Option<&With>,
        whole: Option<&Query>,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let Some(With { with_token: _, recursive, cte_tables }) = with else { return bind(self) };
        if let Some(name) = levee_schema::repeated(cte_tables.iter().map(|query| query.alias.name.value.as_str())) {
            refuse!(InvalidQuery, "The WITH query `{name}` is defined twice.");
        }
        let around = self.lexical.with_queries.len();
        for Cte { alias, query, from, materialized: _, closing_paren_token: _ } in cte_tables {
            refuse_any([(from.is_some(), "FROM after a WITH query")])?;
            let name = &alias.name.value;
            let relation =
                if *recursive && mentions(query, name) > 0 { self.recursive(alias, query) } else { self.query(query) };
            let relation = relation.and_then(|mut relation| {
                self.number_repeats(&mut relation);
                Ok(Relation { columns: renamed(&relation.columns, alias)?, ..relation })
            });
            let is_named_once = || !*recursive && whole.is_some_and(|whole| mentions(whole, name) == 1);
            let body = self.with_body(located(relation, alias)?, is_named_once)?;
            self.push_with(name, body);
        }
        let bound = bind(self);
        self.lexical.with_queries.truncate(around);
        bound
    }

    fn push_with(&mut self, name: &str, body: WithBody) {
        self.lexical.with_queries.push(WithQuery { name: name.to_owned(), subqueries: self.lexical.subqueries, body });
    }

    fn with_body(&mut self, mut relation: Relation, is_named_once: impl FnOnce() -> bool) -> Result<WithBody> {
        let is_correlated = !self.lexical.scopes.is_empty() && !free_columns(&relation.plan).is_empty();
        if is_correlated {
            // No subquery is taken apart below a limit, so the ids that this plan's copies share never meet.
            relation.plan = limit(relation.plan, None);
        }
        if !is_volatile(&relation.plan) && !is_large(&relation.plan) {
            return Ok(WithBody::Inline(relation));
        }
        let is_named_once = is_named_once();
        if is_correlated {
            refuse_any([(
                !is_named_once,
                "several uses of a WITH query that names an outer column, and is volatile or very large",
            )])?;
            return Ok(WithBody::Inline(relation));
        }
        let values = exposed(&relation);
        let schema = folded_schema(&numbered(values.iter().map(|value| value.data_type.clone())), &self.executor.zone);
        let plan =
            project(relation.plan.clone(), values.into_iter().map(|value| self.output("value", value)).collect())?;
        Ok(WithBody::Shared { rows: self.executor.materialized(schema, plan)?, relation, is_named_once })
    }

    /// The rows of the WITH query that a name means, if it means one.
    pub(crate) fn with_query(&mut self, name: &str) -> Result<Option<Relation>> {
        let subqueries = self.lexical.subqueries;
        let Some(query) = self.lexical.with_queries.iter_mut().rfind(|query| same_name(&query.name, name)) else {
            return Ok(None);
        };
        // A subquery may run many times.
        let runs_once = query.subqueries == subqueries;
        let (relation, rows) = match &mut query.body {
            WithBody::Inline(relation) => (relation.clone(), None),
            WithBody::Shared { rows, relation, is_named_once } => {
                (relation.clone(), (!(*is_named_once && runs_once)).then(|| rows.clone()))
            }
            WithBody::LastRound(rows @ Some(_)) if runs_once => return Ok(rows.take()),
            WithBody::LastRound(_) => {
                refuse!(
                    InvalidQuery,
                    "The recursive query `{name}` may name itself once, after its last UNION and outside any subquery."
                )
            }
        };
        let old = exposed(&relation);
        let (input, sources) = match rows {
            None => (relation.plan, old.clone()),
            Some(rows) => {
                let held = self.scan(name, rows, &numbered(old.iter().map(|value| value.data_type.clone())))?;
                (held.plan, held.columns.iter().map(Column::value).collect())
            }
        };
        let outputs: Vec<_> = sources.into_iter().map(|value| self.output(name, value)).collect();
        let new: HashMap<_, _> = old.iter().filter_map(|value| value.expr.try_as_col()).zip(&outputs).collect();
        let columns = relation
            .columns
            .iter()
            .map(|column| Rc::new(Column { id: new[&column.id].id.clone(), ..(**column).clone() }))
            .collect();
        let key = |Ordered { value, ascending, nulls_first }| Ordered {
            value: Typed::new(replace_columns(value.expr, |id| Some(new.get(id)?.column())), value.data_type),
            ascending,
            nulls_first,
        };
        let order = relation.order.into_iter().map(key).collect();
        Ok(Some(Relation { plan: project(input, outputs)?, columns, order }))
    }

    /// `first UNION next`, where `next` runs again on its own last rows until it gives none. The first term sets the types.
    fn recursive(&mut self, alias: &TableAlias, query: &Query) -> Result<Relation> {
        let name = &alias.name.value;
        let (left, is_distinct, right) = match &*query.body {
            SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier: SetQuantifier::All, right } => {
                (left, false, right)
            }
            SetExpr::SetOperation {
                left,
                op: SetOperator::Union,
                set_quantifier: SetQuantifier::None | SetQuantifier::Distinct,
                right,
            } => (left, true, right),
            _ => {
                self.push_with(name, WithBody::LastRound(None));
                return self.query(query).inspect(|_| drop(self.lexical.with_queries.pop()));
            }
        };
        let has_clause = query.order_by.is_some()
            || query.limit_clause.is_some()
            || query.fetch.is_some()
            || !query.locks.is_empty();
        refuse_any([(has_clause, "ORDER BY, LIMIT or FOR UPDATE in a recursive query")])?;
        let (own, table) = (self.lexical.with_queries.len(), self.unique(name));
        self.push_with(name, WithBody::LastRound(None));
        let (first, fields, next) = self.under_with(query.with.as_ref(), None, |binder| {
            let first = binder.body(left, None)?;
            let plain = |column: &Rc<Column>| {
                if column.data_type.is_text() { DataType::String } else { column.data_type.clone() }
            };
            let fields = numbered(first.columns.iter().map(plain));
            let source =
                provider_as_source(Arc::new(CteWorkTable::new(&table, folded_schema(&fields, &binder.executor.zone))));
            let mut rows = binder.scan(name, source, &fields)?;
            rows.columns = renamed(&named_like(&rows.columns, &first.columns), alias)?;
            binder.lexical.with_queries[own].body = WithBody::LastRound(Some(rows));
            Ok((first, fields, binder.body(right, None)?))
        })?;
        if let Some(WithQuery { body: WithBody::LastRound(Some(_)), .. }) = self.lexical.with_queries.pop() {
            return self.query(query);
        } else if next.columns.len() != fields.len() {
            refuse!(Syntax, "The sides of UNION have {} and {} columns.", fields.len(), next.columns.len());
        }
        let (mut starts, mut steps, mut columns) = (Vec::new(), Vec::new(), Vec::new());
        for ((start, step), Field { data_type, .. }) in first.columns.iter().zip(&next.columns).zip(&fields) {
            check_recursive_type(&step.as_written(), data_type)?;
            let value = self.cast(start.value(), data_type)?;
            let output = self.output(&start.name, value);
            steps.push(Output { value: self.cast(step.as_written(), data_type)?.expr, ..output.clone() });
            columns.push(Rc::new(Column::new(&start.name, output.id.clone(), data_type.clone())));
            starts.push(output);
        }
        let terms = (project(first.plan, starts)?.into(), project(next.plan, steps)?.into());
        let plan = RecursiveQuery::try_new(table, terms.0, terms.1, is_distinct).classified()?;
        Ok(Relation::unordered(LogicalPlan::RecursiveQuery(plan), columns))
    }
}

fn named_like(columns: &[Rc<Column>], models: &[Rc<Column>]) -> Vec<Rc<Column>> {
    columns
        .iter()
        .zip(models)
        .map(|(column, model)| Rc::new(Column { name: model.name.clone(), ..(**column).clone() }))
        .collect()
}

/// A later value may be too large for the first term's type, which is an error then. It must never be rounded.
fn check_recursive_type(later: &Typed, first: &DataType) -> Result<()> {
    let has_places = matches!((later.data_type.digits(), first.digits()), (Some((_, needed)), Some((_, places))) if needed <= places);
    if later.is_untyped()
        || has_places
        || common_type(&later.data_type, first).is_some_and(|common| common.plain() == first.plain())
    {
        return Ok(());
    }
    Err(error!(TypeMismatch, "A column of a recursive query starts as {first}, and then gets {}.", later.data_type)
        .with_hint("Cast it in the first term."))
}
