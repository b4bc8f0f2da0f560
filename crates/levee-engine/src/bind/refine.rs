//! Where DataFusion's typing would give a wrong answer or none: integer overflow, mixed numbers and CHAR padding.

use arrow::datatypes::DataType as ArrowType;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions::expr_fn::rtrim;
use datafusion::logical_expr::planner::{PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlanBuilder, cast, lit};
use levee_pgcatalog::{as_oid, is_alias, shown};
use levee_query::functions::{
    Arithmetic, MAP, checked, decimal_arithmetic, from_literal, interval_length, interval_part,
};
use levee_schema::{DataType, common_type};
use levee_sql::tree::BinaryOperator;
use levee_values::column_type;

use super::intrinsic::Intrinsics;

/// Nothing where a name is not resolved yet, or the type is one that only DataFusion has.
fn type_of(expression: &Expr, schema: &DFSchema) -> Option<DataType> {
    column_type(&expression.get_type(schema).ok()?).ok()
}

/// A `regclass` or its like compares as its OID.
pub(super) fn comparable(value: Expr, schema: &DFSchema) -> Expr {
    if value.get_type(schema).is_ok_and(|of| is_alias(&of)) { as_oid(value) } else { value }
}

/// In text it stands as its name.
fn show(value: &mut Expr, schema: &DFSchema) {
    if value.get_type(schema).is_ok_and(|of| is_alias(&of)) {
        *value = shown(value.clone());
    }
}

fn is_string(value: &Expr) -> bool {
    matches!(value, Expr::Literal(ScalarValue::Utf8(Some(_)), _))
}

fn names_seconds(part: &Expr) -> bool {
    matches!(part, Expr::Literal(ScalarValue::Utf8(Some(name)), _) if name.to_lowercase().trim_end_matches('s') == "second")
}

fn is_interval(expression: &Expr, schema: &DFSchema) -> bool {
    matches!(expression.get_type(schema), Ok(ArrowType::Interval(_) | ArrowType::Duration(_)))
}

/// The precision and scale of a decimal or an integer. A literal has only the digits that it shows.
fn digits(number: &Expr, schema: &DFSchema) -> Option<(u8, u8)> {
    match (number, type_of(number, schema)?) {
        (Expr::Literal(ScalarValue::Int32(Some(value)), _), _) => {
            Some((value.unsigned_abs().max(1).ilog10() as u8 + 1, 0))
        }
        (_, DataType::Decimal(precision, scale)) => Some((precision, scale)),
        (_, other) => Some((other.integer_digits()?, 0)),
    }
}

impl Intrinsics {
    pub(super) fn refine_operator(&self, mut raw: RawBinaryExpr, schema: &DFSchema) -> PlannerResult<RawBinaryExpr> {
        use BinaryOperator::*;
        let mut operands = vec![&mut raw.left, &mut raw.right];
        let arithmetic = match raw.op {
            Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship => {
                self.compare(operands, schema);
                return PlannerResult::Original(raw);
            }
            Plus => Some(Arithmetic::Add),
            Minus => Some(Arithmetic::Subtract),
            Multiply => Some(Arithmetic::Multiply),
            Divide => Some(Arithmetic::Divide),
            Modulo => None,
            StringConcat => {
                operands.into_iter().for_each(|operand| show(operand, schema));
                return PlannerResult::Original(raw);
            }
            _ => return PlannerResult::Original(raw),
        };
        if operands.iter().any(|operand| is_interval(operand, schema)) {
            // A date plus an hour is no date.
            let dates = operands.into_iter().filter(|operand| type_of(operand, schema) == Some(DataType::Date));
            self.convert(dates.collect(), &DataType::TimestampNtz, schema);
            return PlannerResult::Original(raw);
        }
        // In `n + '1'` the string is a number of the other side's type.
        if let Some(text) = operands.iter().position(|operand| is_string(operand))
            && let Some(number) = type_of(operands[1 - text], schema).filter(DataType::is_number)
        {
            let to = if let DataType::Decimal(..) = number {
                DataType::Decimal(DataType::MAX_PRECISION, 18)
            } else {
                number
            };
            *operands[text] = self.cast(operands[text].clone(), &to);
        }
        let common = self.common(&operands, schema).filter(DataType::is_number);
        let is_decimal = operands.iter().any(|operand| matches!(type_of(operand, schema), Some(DataType::Decimal(..))));
        if let (Some(operation), true, [Some(left), Some(right)]) =
            (arithmetic, is_decimal, [0, 1].map(|side| digits(operands[side], schema)))
        {
            return PlannerResult::Planned(decimal_arithmetic(operation, [raw.left, raw.right], [left, right]));
        }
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
            Expr::InSubquery(test) => {
                *test.expr = comparable((*test.expr).clone(), schema);
                let rows = &test.subquery.subquery;
                if rows.schema().fields().iter().any(|field| is_alias(field.data_type())) {
                    let oids = rows
                        .schema()
                        .columns()
                        .into_iter()
                        .map(|column| comparable(Expr::Column(column), rows.schema()));
                    test.subquery.subquery = LogicalPlanBuilder::from(rows.clone()).project(oids)?.build()?.into();
                }
            }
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
                "date_part"
                    if let [part, span] = &call.args[..]
                        && is_interval(span, schema) =>
                {
                    return Ok(interval_part(part.clone(), span.clone()));
                }
                // DataFusion would drop the fraction.
                "date_part" if call.args.first().is_some_and(names_seconds) => {
                    call.args[0] = lit("microsecond");
                    return Ok(cast(expression, ArrowType::Float64) / lit(1e6));
                }
                "to_timestamp" => return Ok(self.cast(expression, &DataType::Timestamp)),
                "power" | "log" => self.convert(call.args.iter_mut().collect(), &DataType::Double, schema),
                "concat" | "concat_ws" | "format" => call.args.iter_mut().for_each(|value| show(value, schema)),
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
            _ => {}
        }
        Ok(expression)
    }

    /// The array that an item is looked for in. A parameter or a string becomes an array of the item's type.
    pub(super) fn array_like(&self, array: Expr, item: &Expr, schema: &DFSchema) -> Expr {
        let wanted =
            DataType::array(type_of(item, schema).filter(|item| *item != DataType::Void).unwrap_or(DataType::String));
        self.infer(&array, &wanted);
        match type_of(&array, schema) {
            Some(DataType::String) => from_literal(array, &wanted, &self.zone),
            Some(DataType::Void) => self.cast(array, &wanted),
            _ => array,
        }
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
        if values.iter().any(|value| is_interval(value, schema)) {
            return values.into_iter().for_each(|value| *value = interval_length(value.clone()));
        }
        values.iter_mut().for_each(|value| **value = comparable((**value).clone(), schema));
        let length = values.iter().find_map(|value| *self.padding.lock().get(&value.try_as_col()?.name)?);
        // Against literals alone the column can stay as it is, so that its statistics still skip files.
        let computed = values.iter().filter(|value| !is_string(value)).count();
        if length.is_some()
            && computed > 1
            && values.iter().all(|value| type_of(value, schema) == Some(DataType::String))
        {
            return values.into_iter().for_each(|value| *value = rtrim(vec![value.clone()]));
        }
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
            Some(common @ (DataType::Boolean | DataType::Binary | DataType::Oid)) => {
                self.convert(strings, &common, schema)
            }
            Some(array @ DataType::Array(_)) => {
                strings.into_iter().for_each(|text| *text = from_literal(text.clone(), &array, &self.zone));
            }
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
