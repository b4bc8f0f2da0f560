//! VALUES and set operations, whose columns must have types that lose nothing.
//!
//! DataFusion gives a UNION the types of its first side until long after the query above it is planned. Its one hook
//! for rows is a table in FROM, so each of these is first made one.

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder};
use levee_error::{error, refuse};
use levee_query::{Planned, external};
use levee_schema::common_type;
use levee_sql::select_all;
use levee_sql::tree::{Query, SetExpr, SetOperator, SetQuantifier, TableFactor, TableWithJoins, Values};
use levee_values::column_type;

use super::intrinsic::Intrinsics;

fn as_table(rows: SetExpr) -> levee_error::Result<TableFactor> {
    let mut subquery = select_all(Vec::new())?;
    *subquery.body = rows;
    Ok(TableFactor::Derived { lateral: false, subquery, alias: None, sample: None })
}

/// Turns a query's VALUES or set operation into `SELECT * FROM (…)`.
pub(super) fn set_aside(query: &mut Query) -> levee_error::Result<()> {
    // DataFusion knows a recursive query by its bare UNION.
    for cte in query.with.iter_mut().filter(|with| with.recursive).flat_map(|with| &mut with.cte_tables) {
        if let SetExpr::Select(select) = &*cte.query.body
            && let [TableWithJoins { relation: TableFactor::Derived { subquery, .. }, .. }] = &select.from[..]
            && matches!(*subquery.body, SetExpr::SetOperation { .. })
        {
            cte.query.body = subquery.body.clone();
        }
    }
    wrap(&mut query.body)
}

fn wrap(body: &mut SetExpr) -> levee_error::Result<()> {
    match body {
        SetExpr::SetOperation { op, set_quantifier, left, right } => {
            let supported = matches!(set_quantifier, SetQuantifier::None | SetQuantifier::Distinct)
                || (*op == SetOperator::Union && *set_quantifier == SetQuantifier::All);
            if !supported {
                refuse!(Unsupported, "Levee does not support {op} {set_quantifier}.");
            }
            wrap(left).and(wrap(right))?;
        }
        SetExpr::Values(_) => {}
        _ => return Ok(()),
    }
    let rows = std::mem::replace(body, *select_all(Vec::new())?.body);
    *body = *select_all(vec![TableWithJoins { relation: as_table(rows)?, joins: Vec::new() }])?.body;
    Ok(())
}

impl RelationPlanner for Intrinsics {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let plan = match relation {
            TableFactor::Derived { subquery, .. }
                if matches!(*subquery.body, SetExpr::Values(_) | SetExpr::SetOperation { .. }) =>
            {
                self.plan_rows(*subquery.body, context)?
            }
            other => return Ok(RelationPlanning::Original(Box::new(other))),
        };
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, None))))
    }
}

impl Intrinsics {
    fn plan_rows(&self, rows: SetExpr, context: &mut dyn RelationPlannerContext) -> Result<LogicalPlan> {
        match rows {
            SetExpr::Values(values) => self.plan_values(values, context),
            SetExpr::SetOperation { op, set_quantifier, left, right } => {
                let (left, right) = (self.plan_rows(*left, context)?, self.plan_rows(*right, context)?);
                let (width, other) = (left.schema().fields().len(), right.schema().fields().len());
                if width != other {
                    return Err(external(error!(Syntax, "The sides of {op} have {width} and {other} columns.")));
                }
                let (left, right) = (self.widened(&left, &right)?, self.widened(&right, &left)?);
                match (op, set_quantifier) {
                    (SetOperator::Union, SetQuantifier::All) => LogicalPlanBuilder::from(left).union(right)?.build(),
                    (SetOperator::Union, _) => LogicalPlanBuilder::from(left).union_distinct(right)?.build(),
                    (SetOperator::Intersect, _) => LogicalPlanBuilder::intersect(left, right, false),
                    _ => LogicalPlanBuilder::except(left, right, false),
                }
            }
            other => context.plan(as_table(other).map_err(external)?),
        }
    }

    /// The columns are named `col1`, `col2`, ….
    fn plan_values(&self, values: Values, context: &mut dyn RelationPlannerContext) -> Result<LogicalPlan> {
        let (empty, mut rows) = (DFSchema::empty(), Vec::new());
        for row in &values.rows {
            rows.push(row.iter().map(|cell| context.sql_to_expr(cell.clone(), &empty)).collect::<Result<Vec<_>>>()?);
        }
        for column in 0..rows.first().map_or(0, Vec::len) {
            self.unify(rows.iter_mut().filter_map(|row| row.get_mut(column)).collect(), &empty);
        }
        let plan = LogicalPlanBuilder::values(rows)?;
        let columns = plan.schema().columns().into_iter().enumerate();
        plan.project(columns.map(|(index, column)| Expr::Column(column).alias(format!("col{}", index + 1))))?.build()
    }

    /// One side of a set operation, under types that hold the other's values too.
    fn widened(&self, side: &LogicalPlan, other: &LogicalPlan) -> Result<LogicalPlan> {
        let pairs = side.schema().iter().zip(other.schema().fields());
        let columns = pairs.map(|((table, field), other)| {
            let column = Expr::Column((table, field).into());
            if levee_pgcatalog::is_alias(field.data_type()) && other.data_type().is_integer() {
                return levee_pgcatalog::as_oid(column).alias_qualified(table.cloned(), field.name());
            }
            let types = column_type(field.data_type()).ok().zip(column_type(other.data_type()).ok());
            match types.and_then(|(own, other)| common_type(&own, &other).filter(|common| *common != own)) {
                Some(common) => self.cast(column, &common).alias_qualified(table.cloned(), field.name()),
                None => column,
            }
        });
        let columns: Vec<_> = columns.collect();
        if columns.iter().all(|column| matches!(column, Expr::Column(_))) {
            return Ok(side.clone());
        }
        LogicalPlanBuilder::from(side.clone()).project(columns)?.build()
    }
}

/// A recursive query has the types of its first term, and DataFusion would cut later fractions to fit them.
pub(super) fn check_recursion(plan: &LogicalPlan) -> levee_error::Result<()> {
    let check = |node: &LogicalPlan| {
        let LogicalPlan::RecursiveQuery(query) = node else { return Ok(TreeNodeRecursion::Continue) };
        let LogicalPlan::Projection(last) = &*query.recursive_term else { return Ok(TreeNodeRecursion::Continue) };
        for column in &last.expr {
            let Expr::Cast(cast) = column.clone().unalias() else { continue };
            let (from, to) = (cast.expr.get_type(last.input.schema())?, cast.field.data_type());
            if (from.is_floating() || from.is_decimal()) && to.is_integer() {
                let refusal =
                    error!(TypeMismatch, "A column of `{}` starts as an integer, and then gets fractions.", query.name);
                return Err(external(refusal.with_hint("Cast it in the first term.")));
            }
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(check).classified().map(drop)
}
