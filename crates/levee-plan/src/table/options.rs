//! The options of `STREAM` and `read_files`, and other constants that decide what a name in FROM stands for.

use arrow::array::ArrayRef;
use levee_error::{Result, refuse};
use levee_query::Planned;
use levee_schema::DataType;
use levee_sql::Options;
use levee_sql::tree::{BinaryOperator, Expr as Sql, FunctionArg, FunctionArgExpr};
use levee_values::{Style, render};

use crate::binder::{Binder, located};
use crate::scope::Clause;
use crate::typed::Origin;

/// `key = value` in `WITH (…)`.
pub(super) fn option_pair(option: &Sql) -> Result<(String, &Sql)> {
    match option {
        Sql::BinaryOp { left, op: BinaryOperator::Eq, right } if let Some(key) = word(left) => Ok((key, right)),
        other => refuse!(Syntax, "An option is written key = value, unlike {other}."),
    }
}

/// `key => value` in a call.
pub(super) fn named_argument(argument: &FunctionArg) -> Result<(String, &Sql)> {
    match argument {
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), operator: _ } => Ok((name.value.clone(), value)),
        other => refuse!(Syntax, "An option is written key => value, unlike {other}."),
    }
}

fn word(expression: &Sql) -> Option<String> {
    match expression {
        Sql::Identifier(name) => Some(name.value.clone()),
        Sql::Value(literal) => literal.value.clone().into_string(),
        _ => None,
    }
}

impl Binder<'_> {
    /// The value of an expression that names no column, as an array of one. An untyped parameter takes `expected`.
    pub(crate) fn constant(&mut self, written: &Sql, expected: &DataType) -> Result<ArrayRef> {
        let value = self.in_scope(Vec::new(), Clause::per_row("A constant"), |binder| binder.expression(written))?;
        if value.expr.any_column_refs() {
            return located(
                Err(levee_error::error!(InvalidQuery, "{written} cannot depend on a column here.")),
                written,
            );
        }
        let value = if matches!(value.origin, Origin::Parameter(_)) {
            self.cast(value, expected)?
        } else {
            self.presented(value)?
        };
        self.evaluate(value)?.to_array().classified()
    }

    /// Options with their values as text. One whose value is not known while the statement is described is left out.
    pub(super) fn option_texts(&mut self, written: &[(String, &Sql)]) -> Result<Options> {
        let mut options = Options::new();
        for (key, value) in written {
            let text = match word(value) {
                Some(text) => text,
                None => match self.constant(value, &DataType::String)? {
                    value if value.logical_null_count() == 0 => render(&value, 0, Style::Cast)?,
                    _ if self.is_dry => continue,
                    _ => refuse!(IllegalOption, "`{key}` cannot be NULL."),
                },
            };
            options.push((key.clone(), text));
        }
        Ok(options)
    }
}
