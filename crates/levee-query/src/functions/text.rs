//! Functions that build text: joining, padding, quoting and `format`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray};
use arrow::compute::kernels::concat_elements::concat_elements_dyn;
use levee_error::{Result, error, refuse};
use levee_schema::quote_identifier;
use levee_values::{Arrow, Style, render};

use super::call::{Body, Call};

pub(super) const FUNCTIONS: &[(&str, Body)] = &[
    ("quote_ident", |call| of_texts(call, |texts| Ok(texts[0].as_deref().map(quote_identifier)))),
    ("quote_literal", |call| of_texts(call, |texts| Ok(texts[0].as_deref().map(quote_literal)))),
    ("quote_nullable", |call| of_texts(call, |texts| Ok(Some(nullable(texts[0].as_deref()))))),
    ("format", |call| of_texts(call, format)),
    ("postgres_text", |call| of_texts(call, |texts| Ok(texts[0].clone()))),
    ("vector_text", vector_text),
];

pub(super) fn concatenate(call: &Call<'_>) -> Result<ArrayRef> {
    concat_elements_dyn(&call.arguments[0], &call.arguments[1]).or_internal()
}

pub(super) fn pad(call: &Call<'_>, length: u32) -> Result<ArrayRef> {
    let padded =
        |row| call.text(0, row).chars().chain(std::iter::repeat(' ')).take(length as usize).collect::<String>();
    call.map::<StringArray, _>(|row| Ok(Some(padded(row))))
}

pub(super) fn unpad(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<StringArray, _>(|row| Ok(Some(call.text(0, row).trim_end_matches(' '))))
}

/// Runs a body on each row's arguments as Postgres would send them.
fn of_texts(call: &Call<'_>, body: fn(&[Option<String>]) -> Result<Option<String>>) -> Result<ArrayRef> {
    let nulls: Vec<_> = call.arguments.iter().map(Array::logical_nulls).collect();
    let row = |row| {
        let text = |(values, nulls): (&ArrayRef, &Option<arrow::buffer::NullBuffer>)| {
            nulls
                .as_ref()
                .is_none_or(|nulls| nulls.is_valid(row))
                .then(|| render(values, row, Style::Postgres))
                .transpose()
        };
        body(&call.arguments.iter().zip(&nulls).map(text).collect::<Result<Vec<_>>>()?)
    };
    Ok(Arc::new((0..call.rows).map(row).collect::<Result<StringArray>>()?))
}

/// An `int2vector` or `oidvector` is its numbers with spaces between.
fn vector_text(call: &Call<'_>) -> Result<ArrayRef> {
    of_texts(call, |texts| Ok(texts[0].as_ref().map(|array| array.trim_matches(['{', '}']).replace(',', " "))))
}

/// Text as a string literal of SQL.
pub fn quote_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn nullable(text: Option<&str>) -> String {
    text.map_or("NULL".to_owned(), quote_literal)
}

fn format(texts: &[Option<String>]) -> Result<Option<String>> {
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
