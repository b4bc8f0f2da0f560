//! Casts and integer arithmetic that fail where DataFusion's would wrap or cut.

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::compute::concat;
use arrow::compute::kernels::numeric;
use arrow::datatypes::DataType as ArrowType;
use arrow::error::ArrowError;
use datafusion::logical_expr::Expr;
use levee_error::{Result, error, refuse};
use levee_schema::{DataType, can_cast};
use levee_values::{Arrow, Zone, arrow_type, cast, column_type};
use serde::{Deserialize, Serialize};

use super::Recipe;
use super::kernel::kernel;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnFailure {
    Refuse,
    /// `TRY_CAST`.
    Null,
}

pub fn cast_to(value: Expr, to: &DataType, zone: &Zone, on_failure: OnFailure) -> Expr {
    let (to, arrow, recipe) = (to.clone(), arrow_type(to, zone), Recipe::Cast(to.clone(), zone.clone(), on_failure));
    let tries = if on_failure == OnFailure::Null { "try_" } else { "" };
    let name = format!("{tries}cast_to_{to}{}", if to == DataType::Timestamp { zone.label() } else { "".into() });
    let typing = move |arguments: &[ArrowType]| match column_type(&arguments[0]) {
        Ok(from) if !can_cast(&from, &to) => refuse!(NoCast, "A value of type {from} cannot be cast to {to}."),
        Err(unstorable) if !to.is_text() => Err(unstorable),
        _ => Ok(arrow.clone()),
    };
    let body = move |arguments: &[ArrayRef], to: &ArrowType| match cast(&arguments[0], to) {
        Err(_) if on_failure == OnFailure::Null => cast_each(&arguments[0], to),
        outcome => outcome,
    };
    recipe.making(kernel(name, typing, body)).call(vec![value])
}

fn cast_each(values: &ArrayRef, to: &ArrowType) -> Result<ArrayRef> {
    let one = |row| cast(&values.slice(row, 1), to).unwrap_or_else(|_| new_null_array(to, 1));
    let singles: Vec<_> = (0..values.len()).map(one).collect();
    concat(&singles.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>()).or_internal()
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
}

/// Arithmetic on two integers, in the type `result`.
pub fn checked(operation: Arithmetic, left: Expr, right: Expr, result: &DataType) -> Expr {
    let (result, arrow) = (result.clone(), arrow_type(result, &Zone::utc()));
    let (name, recipe) = (format!("{operation:?}_{result}").to_lowercase(), Recipe::Checked(operation, result.clone()));
    let body = move |arguments: &[ArrayRef], to: &ArrowType| {
        let (left, right) = (cast(&arguments[0], to)?, cast(&arguments[1], to)?);
        let outcome = match operation {
            Arithmetic::Add => numeric::add(&left, &right),
            Arithmetic::Subtract => numeric::sub(&left, &right),
            Arithmetic::Multiply => numeric::mul(&left, &right),
            Arithmetic::Divide => numeric::div(&left, &right),
        };
        if matches!(outcome, Err(ArrowError::DivideByZero)) {
            refuse!(DivideByZero, "Division by zero.");
        }
        outcome.map_err(|cause| {
            error!(ArithmeticOverflow, "The result is out of range for {result}.")
                .with_detail(cause)
                .with_hint("Cast an operand to BIGINT or DECIMAL.")
        })
    };
    recipe.making(kernel(name, move |_| Ok(arrow.clone()), body)).call(vec![left, right])
}

pub fn is_subquery(expression: &Expr) -> bool {
    matches!(expression, Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_) | Expr::SetComparison(_))
}
