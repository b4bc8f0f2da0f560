//! Building the pieces of an expression from templates such as `power($1, $2)`, and looking into its literals.

use std::ops::ControlFlow;

use levee_error::{Error, Result, error};
use levee_sql::parse_stored;
use levee_sql::tree::{
    self, Expr as Sql, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Value, visit_expressions_mut,
};

pub(super) fn no_spelling(part: &dyn std::fmt::Display) -> Error {
    error!(Unsupported, "Spark has nothing that means the same as {part}.")
}

pub(super) fn text(value: &str) -> Sql {
    Sql::value(Value::SingleQuotedString(value.to_owned()))
}

pub(super) fn as_text(part: &Sql) -> Option<String> {
    let Sql::Value(literal) = part else { return None };
    literal.value.clone().into_string().filter(|_| !matches!(literal.value, Value::HexStringLiteral(_)))
}

pub(super) fn as_count(part: &Sql) -> Option<u64> {
    if let Sql::Value(literal) = part
        && let Value::Number(digits, _) = &literal.value
    {
        digits.parse().ok()
    } else {
        None
    }
}

pub(super) fn enclosed(part: &Sql) -> Sql {
    let needs_none = matches!(
        part,
        Sql::Identifier(_)
            | Sql::CompoundIdentifier(_)
            | Sql::CompoundFieldAccess { .. }
            | Sql::Value(_)
            | Sql::Nested(_)
            | Sql::Function(_)
            | Sql::Cast { .. }
            | Sql::TypedString(_)
            | Sql::Array(_)
            | Sql::Trim { .. }
    );
    if needs_none { part.clone() } else { Sql::Nested(part.clone().into()) }
}

/// A template with its `$1`, `$2`, … filled in.
pub(super) fn filled(template: &str, parts: &[&Sql]) -> Result<Sql> {
    let mut whole = parse_stored(template)?;
    let _ = visit_expressions_mut(&mut whole, |place| {
        if let Sql::Value(literal) = place
            && let Value::Placeholder(name) = &literal.value
            && let Some(part) = name[1..].parse::<usize>().ok().and_then(|number| parts.get(number - 1))
        {
            *place = enclosed(part);
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(whole)
}

/// A call, as it prints. The tree that `array(…)` parses to would print with brackets.
pub(super) fn call(name: &str, arguments: &[&Sql]) -> Result<Sql> {
    let mut whole = parse_stored("f()")?;
    if let Sql::Function(Function { name: called, args: FunctionArguments::List(list), .. }) = &mut whole {
        *called = vec![tree::Ident::new(name)].into();
        list.args =
            arguments.iter().map(|value| FunctionArg::Unnamed(FunctionArgExpr::Expr((*value).clone()))).collect();
    }
    Ok(whole)
}

pub(super) fn arguments(call: &Function) -> Option<Vec<&Sql>> {
    let FunctionArguments::List(list) = &call.args else { return Some(Vec::new()) };
    list.args
        .iter()
        .map(
            |argument| {
                if let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = argument { Some(value) } else { None }
            },
        )
        .collect()
}
