//! Making expressions cheaper without changing any value, NULL included.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::execution::context::ExecutionProps;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::utils::{split_binary, split_conjunction};
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, LogicalPlan, Operator, ReturnFieldArgs, ScalarFunctionArgs, Volatility,
    binary_expr, lit,
};
use datafusion::physical_expr::PhysicalExpr;

/// Simplifies under a statement's options, which hold its time zone.
#[derive(Clone, Debug)]
pub(crate) struct Simplifier(pub Arc<ConfigOptions>);

fn truth(expression: &Expr) -> Option<bool> {
    if let Expr::Literal(ScalarValue::Boolean(truth), _) = expression { *truth } else { None }
}

fn is_null(expression: &Expr) -> bool {
    expression.as_literal().is_some_and(ScalarValue::is_null)
}

fn is_comparison(operator: Operator) -> bool {
    use Operator::*;
    matches!(operator, Eq | NotEq | Lt | LtEq | Gt | GtEq)
}

impl Simplifier {
    /// Every computed column of a bound plan has an alias, so no name changes.
    pub(super) fn plan(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let simplify =
            |node: LogicalPlan| node.map_expressions(|expression| Ok(Transformed::yes(self.expression(expression))));
        Ok(plan.transform_up(simplify)?.data)
    }

    pub(crate) fn expression(&self, expression: Expr) -> Expr {
        let simplified = expression.transform_up(|part| Ok(Transformed::yes(self.fold(logic(part)))));
        simplified.map(|simplified| simplified.data).unwrap_or_default()
    }

    /// The value of one operator or call, if its operands are constants. A call that fails stays, since the query may
    /// never reach it.
    pub(crate) fn fold(&self, expression: Expr) -> Expr {
        let value = match &expression {
            Expr::ScalarFunction(call) => self.call(call),
            Expr::Alias(_) | Expr::Column(_) | Expr::Literal(..) | Expr::GroupingSet(_) => None,
            Expr::AggregateFunction(_) | Expr::WindowFunction(_) => None,
            other if has_constant_operands(other) => self.evaluate(other).ok(),
            _ => None,
        };
        value.map_or(expression, lit)
    }

    fn call(&self, ScalarFunction { func, args }: &ScalarFunction) -> Option<ScalarValue> {
        let values: Vec<_> = args.iter().map(Expr::as_literal).collect();
        if func.signature().volatility != Volatility::Immutable || values.contains(&None) {
            return None;
        }
        let field = |value: &&ScalarValue| Arc::new(Field::new("", value.data_type(), true));
        let arg_fields: Vec<_> = values.iter().flatten().map(field).collect();
        let return_field =
            func.return_field_from_args(ReturnFieldArgs { arg_fields: &arg_fields, scalar_arguments: &values }).ok()?;
        let args = values.into_iter().flatten().cloned().map(ColumnarValue::Scalar).collect();
        let call =
            ScalarFunctionArgs { args, arg_fields, number_rows: 1, return_field, config_options: self.0.clone() };
        single(func.invoke_with_args(call).ok()?).ok()
    }

    fn evaluate(&self, constant: &Expr) -> Result<ScalarValue> {
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        let batch = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &one_row)?;
        single(self.physical(constant, &DFSchema::empty())?.evaluate(&batch)?)
    }

    pub(crate) fn physical(&self, expression: &Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
        let mut properties = ExecutionProps::new();
        properties.config_options = Some(self.0.clone());
        datafusion::physical_expr::create_physical_expr(expression, schema, &properties, &Default::default())
    }
}

fn single(value: ColumnarValue) -> Result<ScalarValue> {
    match value {
        ColumnarValue::Scalar(value) => Ok(value),
        ColumnarValue::Array(values) => ScalarValue::try_from_array(&values, 0),
    }
}

fn has_constant_operands(expression: &Expr) -> bool {
    let stop_at_variable = |operand: &Expr| {
        Ok(if operand.as_literal().is_some() { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
    };
    expression.apply_children(stop_at_variable).is_ok_and(|walk| walk == TreeNodeRecursion::Continue)
}

/// The identities of SQL's logic of three values. They leave conditions in the forms that can skip files.
fn logic(expression: Expr) -> Expr {
    match expression {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            let decisive = op == Operator::Or;
            match (truth(&left), truth(&right)) {
                (Some(known), _) | (_, Some(known)) if known == decisive => lit(decisive),
                (Some(_), _) => *right,
                (_, Some(_)) => *left,
                _ => binary_expr(*left, op, *right),
            }
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(op) => match op.swap() {
            _ if is_null(&left) || is_null(&right) => lit(ScalarValue::Boolean(None)),
            Some(swapped) if left.as_literal().is_some() => binary_expr(*right, swapped, *left),
            _ => binary_expr(*left, op, *right),
        },
        Expr::Not(inner) => match *inner {
            Expr::Not(twice) => *twice,
            Expr::IsNull(value) => Expr::IsNotNull(value),
            Expr::IsNotNull(value) => Expr::IsNull(value),
            Expr::BinaryExpr(BinaryExpr { left, op, right })
                if let Some(negated) = op.negate()
                    && is_comparison(op) =>
            {
                binary_expr(*left, negated, *right)
            }
            other => !other,
        },
        other => other,
    }
}

/// The terms that every branch of an OR has, which so hold wherever it does. They may be a join's keys.
pub(super) fn common_terms(disjunction: &Expr) -> Vec<Expr> {
    let branches = split_binary(disjunction, Operator::Or);
    let [first, others @ ..] = &branches[..] else { return Vec::new() };
    let others: Vec<HashSet<_>> = others.iter().map(|branch| split_conjunction(branch).into_iter().collect()).collect();
    let shared =
        |term: &&Expr| !others.is_empty() && !term.is_volatile() && others.iter().all(|terms| terms.contains(term));
    split_conjunction(first).into_iter().filter(shared).cloned().collect()
}
