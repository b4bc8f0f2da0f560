//! Where DataFusion's typing would give a wrong answer or none: integer overflow, mixed numbers, CHAR padding, and
//! correlated subqueries without an aggregate.

use std::sync::Arc;

use arrow::datatypes::DataType as ArrowType;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions_aggregate::expr_fn::array_agg;
use datafusion::logical_expr::planner::{PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlanBuilder, Subquery, cast, lit};
use levee_exec::functions::{Arithmetic, MAP, checked, only_element};
use levee_rows::column_type;
use levee_schema::{DataType, common_type};
use levee_sql::tree::BinaryOperator;

use super::intrinsic::Intrinsics;

/// Nothing where a name is not resolved yet, or the type is one that only DataFusion has.
fn type_of(expression: &Expr, schema: &DFSchema) -> Option<DataType> {
    column_type(&expression.get_type(schema).ok()?).ok()
}

impl Intrinsics {
    pub(super) fn refine_operator(&self, mut raw: RawBinaryExpr, schema: &DFSchema) -> PlannerResult<RawBinaryExpr> {
        use BinaryOperator::*;
        let operands = vec![&mut raw.left, &mut raw.right];
        let arithmetic = match raw.op {
            Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship => {
                self.compare(operands, schema);
                return PlannerResult::Original(raw);
            }
            Plus => Some(Arithmetic::Add),
            Minus => Some(Arithmetic::Subtract),
            Multiply => Some(Arithmetic::Multiply),
            Divide | Modulo => None,
            _ => return PlannerResult::Original(raw),
        };
        let common = self.common(&operands, schema).filter(DataType::is_number);
        match (arithmetic, common) {
            (Some(operation), Some(integer)) if integer.integer_digits().is_some() => {
                return PlannerResult::Planned(checked(operation, raw.left, raw.right, &integer));
            }
            (_, Some(DataType::Double)) => self.convert(operands, &DataType::Double, schema),
            _ => {}
        }
        PlannerResult::Original(raw)
    }

    pub(super) fn refine(&self, mut expression: Expr, schema: &DFSchema) -> Result<Expr> {
        match &mut expression {
            Expr::InList(list) => self.compare([&mut *list.expr].into_iter().chain(&mut list.list).collect(), schema),
            Expr::Between(between) => {
                self.compare(vec![&mut between.expr, &mut between.low, &mut between.high], schema)
            }
            Expr::BinaryExpr(distinct) => self.compare(vec![&mut distinct.left, &mut distinct.right], schema),
            Expr::Case(case) => {
                let results = case.when_then_expr.iter_mut().map(|(_, then)| then).chain(&mut case.else_expr);
                self.unify(results.map(|result| &mut **result).collect(), schema);
            }
            Expr::Negative(value)
                if let Some(integer) = type_of(value, schema).filter(|t| t.integer_digits().is_some()) =>
            {
                return Ok(checked(Arithmetic::Subtract, lit(0), (**value).clone(), &integer));
            }
            Expr::ScalarFunction(call) => match call.func.name() {
                "make_array" | "coalesce" | "nvl" | "nullif" | "greatest" | "least" => {
                    self.unify(call.args.iter_mut().collect(), schema)
                }
                "if" => self.unify(call.args.iter_mut().skip(1).collect(), schema),
                "power" | "log" => self.convert(call.args.iter_mut().collect(), &DataType::Double, schema),
                "array_has" if let [array, item] = &call.args[..] => {
                    type_of(item, schema).into_iter().for_each(|item| self.infer(array, &DataType::array(item)));
                }
                MAP => (0..2).for_each(|side| self.unify(call.args.iter_mut().skip(side).step_by(2).collect(), schema)),
                _ => {}
            },
            Expr::AggregateFunction(call) if call.func.name() == "sum" && wraps(&call.params.args, schema) => {
                call.params.args = widened(&call.params.args);
                return Ok(self.cast(expression, &DataType::Long));
            }
            Expr::WindowFunction(call) if call.fun.name() == "sum" && wraps(&call.params.args, schema) => {
                call.params.args = widened(&call.params.args);
                return Ok(self.cast(expression, &DataType::Long));
            }
            Expr::ScalarSubquery(subquery) if !subquery.outer_ref_columns.is_empty() => {
                return gathered(subquery.clone());
            }
            _ => {}
        }
        Ok(expression)
    }

    /// The type that holds all these values. It also becomes the type of any untyped parameter among them.
    fn common(&self, values: &[&mut Expr], schema: &DFSchema) -> Option<DataType> {
        let common =
            values.iter().try_fold(DataType::Void, |common, value| common_type(&common, &type_of(value, schema)?))?;
        values.iter().for_each(|value| self.infer(value, &common));
        Some(common)
    }

    fn convert(&self, values: Vec<&mut Expr>, to: &DataType, schema: &DFSchema) {
        for value in values {
            match type_of(value, schema) {
                Some(from) if from == *to => {}
                // DataFusion's own cast is exact here, and file skipping sees through it.
                Some(DataType::Float | DataType::Int) if *to == DataType::Double => {
                    *value = cast(value.clone(), ArrowType::Float64)
                }
                _ => *value = self.cast(value.clone(), to),
            }
        }
    }

    pub(super) fn unify(&self, values: Vec<&mut Expr>, schema: &DFSchema) {
        if let Some(common) = self.common(&values, schema).filter(|common| *common != DataType::Void) {
            self.convert(values, &common, schema);
        }
    }

    /// DataFusion would compare a double and a decimal as decimals, and times at nanoseconds and outside the zone.
    fn compare(&self, mut values: Vec<&mut Expr>, schema: &DFSchema) {
        let is_string = |value: &Expr| matches!(value, Expr::Literal(ScalarValue::Utf8(Some(_)), _));
        let length = values.iter().find_map(|value| *self.padding.lock().get(&value.try_as_col()?.name)?);
        for value in &mut values {
            if let (Expr::Literal(ScalarValue::Utf8(Some(text)), _), Some(length)) = (&mut **value, length) {
                text.truncate(text.trim_end_matches(' ').len());
                text.push_str(&" ".repeat((length as usize).saturating_sub(text.chars().count())));
            }
        }
        let (strings, typed): (Vec<_>, Vec<_>) = values.into_iter().partition(|value| is_string(value));
        match self.common(&typed, schema) {
            Some(common) if common == DataType::Double || common.is_temporal() => {
                self.convert(typed.into_iter().chain(strings).collect(), &common, schema);
            }
            Some(common @ (DataType::Boolean | DataType::Binary)) => self.convert(strings, &common, schema),
            _ => {}
        }
    }
}

/// DataFusion's sum of BIGINTs wraps, so they are summed as decimals.
fn wraps(summands: &[Expr], schema: &DFSchema) -> bool {
    matches!(summands, [summand] if type_of(summand, schema) == Some(DataType::Long))
}

fn widened(summands: &[Expr]) -> Vec<Expr> {
    summands.iter().map(|summand| cast(summand.clone(), ArrowType::Decimal128(20, 0))).collect()
}

/// DataFusion takes a correlated scalar subquery only if it aggregates. So one that does not gathers its rows, and
/// the outer query takes the only one.
fn gathered(subquery: Subquery) -> Result<Expr> {
    let plan = &*subquery.subquery;
    let [column] = &plan.schema().columns()[..] else { return Ok(Expr::ScalarSubquery(subquery)) };
    if plan.max_rows().is_some_and(|rows| rows <= 1) {
        return Ok(Expr::ScalarSubquery(subquery));
    }
    let rows = [array_agg(Expr::Column(column.clone()))];
    let plan = LogicalPlanBuilder::from(plan.clone()).aggregate(Vec::<Expr>::new(), rows)?.build()?;
    Ok(only_element(Expr::ScalarSubquery(subquery.with_plan(Arc::new(plan)))))
}
