//! Postgres's functions that build text: quoting, `format` and JSON objects.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray};
use arrow::datatypes::DataType;
use datafusion::logical_expr::ScalarUDF;
use levee_error::{Result, error, refuse};
use levee_schema::quote_identifier;
use levee_values::{Style, render};

use super::kernel::kernel;

type Texts<'a> = &'a [Option<String>];

pub(super) fn functions() -> [ScalarUDF; 7] {
    [
        of_texts("quote_ident", 1..=1, |texts| Ok(texts[0].as_deref().map(quote_identifier))),
        of_texts("quote_literal", 1..=1, |texts| Ok(texts[0].as_deref().map(quote_literal))),
        of_texts("quote_nullable", 1..=1, |texts| Ok(Some(nullable(texts[0].as_deref())))),
        of_texts("format", 1..=usize::MAX, format),
        of_texts("like_escape", 2..=2, like_escape),
        json_object("json_build_object"),
        json_object("jsonb_build_object"),
    ]
}

fn text(values: &ArrayRef, row: usize, style: Style) -> Result<Option<String>> {
    values.logical_nulls().is_none_or(|nulls| nulls.is_valid(row)).then(|| render(values, row, style)).transpose()
}

fn of_texts(
    name: &'static str,
    count: RangeInclusive<usize>,
    body: fn(Texts<'_>) -> Result<Option<String>>,
) -> ScalarUDF {
    let typing = move |arguments: &[DataType]| match count.contains(&arguments.len()) {
        true => Ok(DataType::Utf8),
        false => refuse!(TypeMismatch, "{name} does not take {} arguments.", arguments.len()),
    };
    kernel(name, typing, move |arguments, _| {
        let row =
            |row| body(&arguments.iter().map(|values| text(values, row, Style::Postgres)).collect::<Result<Vec<_>>>()?);
        Ok(Arc::new((0..arguments[0].len()).map(row).collect::<Result<StringArray>>()?))
    })
}

pub fn quote_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn nullable(text: Option<&str>) -> String {
    text.map_or("NULL".to_owned(), quote_literal)
}

fn format(texts: Texts<'_>) -> Result<Option<String>> {
    let Some(pattern) = &texts[0] else { return Ok(None) };
    let (mut result, mut pattern, mut values) = (String::new(), pattern.chars(), texts[1..].iter());
    let mut next =
        || values.next().map(Option::as_deref).ok_or_else(|| error!(InvalidValue, "format has too few arguments."));
    while let Some(sign) = pattern.next() {
        match (sign == '%').then(|| pattern.next()) {
            None | Some(Some('%')) => result.push(sign),
            Some(Some('s')) => result.push_str(next()?.unwrap_or_default()),
            Some(Some('L')) => result.push_str(&nullable(next()?)),
            Some(Some('I')) if let Some(name) = next()? => result.push_str(&quote_identifier(name)),
            Some(_) => refuse!(InvalidValue, "format takes %s, %L, %% and, for a value that is not NULL, %I."),
        }
    }
    Ok(Some(result))
}

/// A pattern of `LIKE … ESCAPE c`, spelled with the backslash that DataFusion knows.
fn like_escape(texts: Texts<'_>) -> Result<Option<String>> {
    let [Some(pattern), Some(escape)] = texts else { return Ok(None) };
    if escape.chars().count() > 1 {
        refuse!(InvalidValue, "ESCAPE takes one character, not '{escape}'.");
    }
    let (mut spelled, mut signs) = (String::new(), pattern.chars());
    while let Some(sign) = signs.next() {
        match escape.starts_with(sign).then(|| signs.next()) {
            Some(None) => refuse!(InvalidValue, "A LIKE pattern cannot end with its escape character."),
            Some(Some(literal)) => spelled.extend(['\\', literal]),
            None => spelled.extend((sign == '\\').then_some('\\').into_iter().chain([sign])),
        }
    }
    Ok(Some(spelled))
}

fn json_object(name: &'static str) -> ScalarUDF {
    let typing = move |arguments: &[DataType]| match arguments.len().is_multiple_of(2) {
        true => Ok(DataType::Utf8),
        false => refuse!(TypeMismatch, "{name} takes keys, each followed by a value."),
    };
    kernel(name, typing, |arguments, _| {
        let member = |pair: &[ArrayRef], row| {
            let key =
                text(&pair[0], row, Style::Postgres)?.ok_or_else(|| error!(NullMapKey, "A key cannot be NULL."))?;
            let value = text(&pair[1], row, Style::Json)?.unwrap_or("null".to_owned());
            Ok(format!("{}:{value}", serde_json::Value::from(key)))
        };
        let object = |row| {
            let members = arguments.chunks(2).map(|pair| member(pair, row)).collect::<Result<Vec<_>>>()?;
            Ok(Some(format!("{{{}}}", members.join(","))))
        };
        let rows = arguments.first().map_or(1, |keys| keys.len());
        Ok(Arc::new((0..rows).map(object).collect::<Result<StringArray>>()?))
    })
}
