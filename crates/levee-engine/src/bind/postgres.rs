//! Forms that Postgres's clients write and DataFusion does not know, spelled in ones that it does.

use levee_error::{Result, refuse};
use levee_pgcatalog::Alias;
use levee_query::HIDDEN;
use levee_schema::fold;
use levee_sql::tree::{Value, *};

use super::calls::{arguments, call, function_name, unnamed};

/// Text sorts by its bytes, which is what all of these mean.
const COLLATIONS: [&str; 4] = ["default", "c", "posix", "ucs_basic"];

pub(super) fn respell(expression: &mut Expr) -> Result<()> {
    match expression {
        Expr::Collate { expr, collation } => {
            let name = collation.0.last().and_then(ObjectNamePart::as_ident).map(|name| fold(&name.value));
            if !COLLATIONS.contains(&name.unwrap_or_default().as_str()) {
                refuse!(Unsupported, "Levee does not support COLLATE {collation}: text sorts by its bytes.");
            }
            *expression = Expr::Nested(expr.clone());
        }
        Expr::BinaryOp { op, .. } if let BinaryOperator::PGCustomBinaryOperator(name) = &*op => *op = operator(name)?,
        Expr::Like { pattern, escape_char, .. } | Expr::ILike { pattern, escape_char, .. } => {
            if let Some(escape) = escape_char.take() {
                **pattern = call("like_escape", vec![(**pattern).clone(), Expr::Value(escape)]);
            }
        }
        Expr::Cast { expr, data_type, array: false, .. } if let Some(alias) = alias_name(data_type) => {
            *expression = call(&format!("{HIDDEN}{alias}"), vec![(**expr).clone()]);
        }
        Expr::Substring { expr, substring_from: Some(pattern), substring_for: None, .. } if is_pattern(pattern) => {
            let matches = call("regexp_match", vec![(**expr).clone(), (**pattern).clone()]);
            *expression = call("element_at", vec![matches, Expr::value(Value::Number("1".to_owned(), false))]);
        }
        Expr::Function(function)
            if function_name(function).as_deref() == Some("timezone")
                && let [zone, moment] = arguments(function) =>
        {
            *expression = Expr::AtTimeZone { timestamp: unnamed(moment)?.into(), time_zone: unnamed(zone)?.into() };
        }
        Expr::TypedString(TypedString { data_type, value, .. }) if let Some(alias) = alias_name(data_type) => {
            *expression = call(&format!("{HIDDEN}{alias}"), vec![Expr::Value(value.clone())]);
        }
        _ => {}
    }
    Ok(())
}

/// In `substring(s FROM x)`, a string is a regular expression.
fn is_pattern(from: &Expr) -> bool {
    matches!(from, Expr::Value(literal) if literal.value.clone().into_string().is_some())
}

/// `regclass` or one of its kin.
fn alias_name(data_type: &DataType) -> Option<String> {
    let name = match data_type {
        DataType::Regclass => "regclass".to_owned(),
        DataType::Custom(name, _) => fold(&name.0.last()?.as_ident()?.value),
        _ => return None,
    };
    Alias::named(&name).map(|_| name)
}

/// `OPERATOR(pg_catalog.~)`
fn operator(name: &[String]) -> Result<BinaryOperator> {
    use BinaryOperator::*;
    let known = [
        Eq,
        NotEq,
        Lt,
        LtEq,
        Gt,
        GtEq,
        Plus,
        Minus,
        Multiply,
        Divide,
        Modulo,
        StringConcat,
        PGRegexMatch,
        PGRegexIMatch,
        PGRegexNotMatch,
        PGRegexNotIMatch,
        PGLikeMatch,
        PGILikeMatch,
        PGNotLikeMatch,
        PGNotILikeMatch,
    ];
    let sign = match name {
        [sign] => sign,
        [schema, sign] if fold(schema) == "pg_catalog" => sign,
        _ => "",
    };
    match known.into_iter().find(|known| known.to_string() == sign) {
        Some(operator) => Ok(operator),
        None => refuse!(Unsupported, "Levee does not support OPERATOR({}).", name.join(".")),
    }
}
