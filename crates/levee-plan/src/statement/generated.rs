//! Columns that a write computes: generated columns, and the identity columns that Databricks makes.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType as ArrowType;
use datafusion::logical_expr::Volatility;
use levee_error::{Result, error, refuse};
use levee_query::functions::{Call, closure};
use levee_schema::{DataType, Definition, Field, can_cast, find_field, fold};
use levee_sql::tree::{Expr as Sql, visit_expressions};
use levee_sql::{parse_stored, stored_paths};

use super::rules::one_row;
use crate::binder::Binder;
use crate::rows::Generated;
use crate::scope::Clause;
use crate::typed::Typed;

/// The functions that are constant within a statement, and no longer.
const PASSING: [&str; 8] =
    ["now", "current_", "localtime", "session_user", "user", "getdate", "transaction_", "statement_"];

/// Refuses a new generated column whose value might not be the same each time.
pub(super) fn check_generation(column: &Field, table: &Definition) -> Result<()> {
    let Some(text) = column.generation() else { return Ok(()) };
    let refusal = |why: String| error!(InvalidGeneration, "`{}` cannot be generated as {text}: {why}", column.name);
    let inputs = stored_paths(text)?.into_iter().filter_map(|path| Field::at(&table.columns, &path.0[..1]));
    if let Some(other) = inputs.into_iter().find(|input| input.is_computed()) {
        return Err(refusal(format!("`{}` is generated too.", other.name)));
    } else if column.default().is_some() || column.numbering().is_some() {
        return Err(refusal("it has a default or an identity.".to_owned()));
    }
    let is_passing = |name: &str| PASSING.iter().any(|start| name.starts_with(start));
    let passing = visit_expressions(&parse_stored(text)?, |part| match part {
        Sql::Function(call) if is_passing(&fold(&call.name.to_string())) => ControlFlow::Break(call.name.to_string()),
        _ => ControlFlow::Continue(()),
    });
    passing.break_value().map_or(Ok(()), |name| Err(refusal(format!("{name} does not stay the same."))))
}

impl Binder<'_> {
    /// The generated columns of a table without hidden ones.
    pub(super) fn generated_columns(&mut self, table: &Definition) -> Result<Vec<Generated>> {
        let mut generated = Vec::new();
        for (position, column) in table.columns.iter().enumerate() {
            let Some(text) = column.generation() else { continue };
            let value = self.stored_expression(text, one_row(table), Clause::GENERATION);
            let value =
                value.map_err(|cause| cause.with_detail(format_args!("`{}` is generated as {text}.", column.name)))?;
            let value = self.stored(value, Some(&column.data_type))?;
            if !can_cast(&value.data_type, &column.data_type) {
                refuse!(
                    InvalidGeneration,
                    "`{}` is {}, and {text} is {}.",
                    column.name,
                    column.data_type,
                    value.data_type
                );
            }
            let inputs =
                value.expr.column_refs().iter().filter_map(|input| find_field(&table.columns, &input.name)).collect();
            let value = self.compile_on_row(value.expr, table)?;
            generated.push(Generated { position, inputs, value, default_rows: Vec::new() });
        }
        Ok(generated)
    }

    /// A call that gives the next number to such an identity column of the table that the statement writes.
    pub(super) fn next_identity(&mut self, column: &Field) -> Result<Typed> {
        let table = self.written.clone().ok_or_else(|| error!(Internal, "`{}` has no table.", column.name))?;
        let (numbers, interrupt) =
            (self.participant(&table)?.identity_numbers(column)?, self.executor.interrupt.clone());
        let name = format!("identity_{}", numbers.id());
        let body = move |call: &Call<'_>| {
            Ok(Arc::new(Int64Array::from(interrupt.wait_for(numbers.take(call.rows))?)) as ArrayRef)
        };
        Ok(Typed::new(closure(name, ArrowType::Int64, Volatility::Volatile, body).call(Vec::new()), DataType::Long))
    }
}
