//! Calls that are settled in the tree: facts about the session, constructors of nested values, and other spellings.

use datafusion::common::ScalarValue;
use levee_error::{Result, refuse};
use levee_pgcatalog::SYSTEM_SCHEMAS;
use levee_query::functions::OnFailure;
use levee_schema::{DataType, fold};
use levee_sql::tree::{
    CastKind, DataType as SqlType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, Ident, ObjectName, Value, WindowType,
};

use super::intrinsic::Intrinsic;
use super::literal::keep_frame;
use super::rewrite::{Rewriter, null};
use crate::settings::SERVER_VERSION;

pub(super) fn unnamed(argument: &FunctionArg) -> Result<Expr> {
    match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok(value.clone()),
        other => refuse!(Syntax, "{other} is not a plain argument."),
    }
}

pub(super) fn arguments(function: &Function) -> &[FunctionArg] {
    if let FunctionArguments::List(list) = &function.args { &list.args } else { &[] }
}

/// A function's own name, folded and without `pg_catalog.`.
pub(super) fn function_name(function: &Function) -> Option<String> {
    match &function.name.0.iter().map(|part| Some(fold(&part.as_ident()?.value))).collect::<Option<Vec<_>>>()?[..] {
        [name] => Some(name.clone()),
        [schema, name] if SYSTEM_SCHEMAS.iter().any(|(system, _)| system == schema) => Some(name.clone()),
        _ => None,
    }
}

pub(super) fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).collect();
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::new(name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

fn text(value: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(value.to_owned()))
}

/// `struct(1 AS a, t.b, 3)` is `named_struct('a', 1, 'b', t.b, 'col3', 3)`.
fn named_struct(values: Vec<Expr>) -> Expr {
    let pair = |(index, value): (usize, Expr)| match value {
        Expr::Named { expr, name } => [text(&name.value), *expr],
        Expr::Identifier(ref name) => [text(&name.value), value],
        Expr::CompoundIdentifier(ref names) if let Some(name) = names.last() => [text(&name.value), value],
        other => [text(&format!("col{}", index + 1)), other],
    };
    call("named_struct", values.into_iter().enumerate().flat_map(pair).collect())
}

/// A function that is called without parentheses, and that sqlparser takes for a column.
pub(super) fn bare_function(word: &Ident) -> Option<&'static str> {
    ["current_schema", "current_role"]
        .into_iter()
        .find(|name| word.quote_style.is_none() && word.value.eq_ignore_ascii_case(name))
}

/// `date(x)` and its like are casts.
fn cast_function(name: &str) -> Option<SqlType> {
    Some(match name {
        "boolean" => SqlType::Boolean,
        "int" => SqlType::Int(None),
        "bigint" => SqlType::BigInt(None),
        "double" => SqlType::DoublePrecision,
        "string" => SqlType::Text,
        "date" | "to_date" => SqlType::Date,
        "timestamp" | "to_timestamp" | "from_unixtime" => SqlType::Timestamp(None, levee_sql::tree::TimezoneInfo::None),
        _ => return None,
    })
}

impl Rewriter<'_> {
    /// The value of a call such as `current_user` or `now()`, which is the same throughout a statement.
    pub(super) fn constant_call(&mut self, expression: &Expr) -> Result<Option<Expr>> {
        let Expr::Function(function) = expression else { return Ok(None) };
        let (name, arguments) = (function_name(function).unwrap_or_default(), arguments(function));
        let (settings, intrinsics) = (self.settings, &self.binder.intrinsics);
        let now_as = |to| {
            let now = ScalarValue::TimestampMicrosecond(Some(self.now), Some(settings.zone().label()));
            intrinsics.node(Intrinsic::Cast(to, OnFailure::Refuse), intrinsics.node(Intrinsic::Literal(now), null()))
        };
        Ok(Some(match (name.as_str(), arguments) {
            ("now" | "current_timestamp" | "statement_timestamp", []) => now_as(DataType::Timestamp),
            ("localtimestamp", []) => now_as(DataType::TimestampNtz),
            ("current_date" | "today", []) => now_as(DataType::Date),
            ("current_user" | "session_user" | "current_role" | "user", []) => text(&settings.user.name),
            ("current_catalog" | "current_database", []) => text(&settings.catalog),

            ("current_timezone", []) => text(&settings.zone().label()),
            ("version", []) => text(&format!("PostgreSQL {SERVER_VERSION}")),
            ("map", []) => {
                let none = arrow::array::new_null_array(
                    &levee_values::arrow_type(&DataType::map(DataType::Void, DataType::Void), &settings.zone()),
                    1,
                );
                let empty = none.to_data().into_builder().nulls(None).build().map(arrow::array::MapArray::from);
                intrinsics
                    .node(Intrinsic::Literal(ScalarValue::Map(levee_values::Arrow::or_internal(empty)?.into())), null())
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn enter_call(&mut self, expression: &mut Expr) -> Result<()> {
        match expression {
            Expr::Array(array) => *expression = call("make_array", std::mem::take(&mut array.elem)),
            Expr::Struct { values, fields } if fields.is_empty() => *expression = named_struct(std::mem::take(values)),

            Expr::Function(function) => {
                if let Some(WindowType::WindowSpec(window)) = &mut function.over {
                    keep_frame(window);
                }
                let Some(name) = function_name(function) else { return Ok(()) };
                if let (Some(data_type), [value]) = (cast_function(&name), arguments(function)) {
                    let expr = Box::new(unnamed(value)?);
                    *expression = Expr::Cast { kind: CastKind::Cast, expr, data_type, array: false, format: None };
                    return Ok(());
                }
                if let Some(rows) = super::generators::in_select_list(&name, arguments(function))? {
                    *expression = rows;
                    return Ok(());
                }
                if let ("count_if", FunctionArguments::List(list)) = (name.as_str(), &mut function.args) {
                    for argument in &mut list.args {
                        let counted = call("nullif", vec![unnamed(argument)?, Expr::value(Value::Boolean(false))]);
                        *argument = FunctionArg::Unnamed(FunctionArgExpr::Expr(counted));
                    }
                }
                let name = match name.as_str() {
                    "count_if" => "count",
                    "explode" => "unnest",
                    "first" => "first_value",
                    "last" => "last_value",
                    // DataFusion's planner has its own idea of `map`.
                    "map" => levee_query::functions::MAP,
                    other => other,
                };
                self.called.insert(name.to_owned());
                function.name = ObjectName::from(vec![Ident::new(name)]);
            }
            _ => {}
        }
        Ok(())
    }
}
