//! Functions that build text: joining, padding, quoting and `format`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::kernels::concat_elements::concat_elements_dyn;
use levee_error::{Result, error, refuse};
use levee_schema::quote_identifier;
use levee_values::{Arrow, Style, render, render_all};

use super::call::{Body, Call, check_room};

pub(super) const FUNCTIONS: &[(&str, Body)] = &[
    ("quote_ident", |call| of_texts(call, |texts| Ok(texts[0].as_deref().map(quote_identifier)))),
    ("quote_literal", |call| of_texts(call, |texts| Ok(texts[0].as_deref().map(quote_literal)))),
    ("quote_nullable", |call| of_texts(call, |texts| Ok(Some(nullable(texts[0].as_deref()))))),
    ("format", |call| of_texts(call, format)),
    ("mask", |call| of_texts(call, mask)),
    ("postgres_text", |call| Ok(Arc::new(render_all(&call.arguments[0], Style::Postgres)?))),
    ("unistr", |call| {
        let invalid = || error!(InvalidValue, "A Unicode escape is malformed, or names no character.");
        call.map::<StringArray, _>(|row| unescaped(call.text(0, row)).map(Some).ok_or_else(invalid))
    }),
    ("csv_fields", |call| call.lists(|row| Ok(Some(csv_fields(call.text(0, row), call.text(1, row)))))),
    ("raise_error", |call| call.map::<StringArray, &str>(|row| refuse!(RaisedByUser, "{}", call.text(0, row)))),
    ("unless", |call| match call.arguments[0].as_boolean().iter().position(|fails| fails == Some(true)) {
        Some(row) => refuse!(InvalidValue, "{}", call.text(1, row)),
        None => Ok(call.arguments[2].clone()),
    }),
    ("room", room),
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

/// The first argument, which is a count, once there is room for so many pieces of the size that the second gives.
fn room(call: &Call<'_>) -> Result<ArrayRef> {
    let bytes = |row| usize::try_from(call.long(0, row).max(0).saturating_mul(call.long(1, row))).unwrap_or(0);
    let nulls = call.nulls();
    let counted = (0..call.rows).filter(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)));
    check_room(counted.map(bytes).fold(0, usize::saturating_add)).map(|()| call.arguments[0].clone())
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

/// Each `%` may go on with the number of its argument and `$`, with `-`, and with a width or `*`.
fn format(texts: &[Option<String>]) -> Result<Option<String>> {
    let Some(mut rest) = texts[0].as_deref() else { return Ok(None) };
    let (mut result, mut last) = (String::new(), 0);
    let mut argument = |position: Option<usize>| {
        last = position.unwrap_or(last + 1);
        let value = texts.get(last).filter(|_| last > 0).map(Option::as_deref);
        value.ok_or_else(|| error!(InvalidValue, "format has no argument {last}."))
    };
    while let Some((plain, after)) = rest.split_once('%') {
        (result, rest) = (result + plain, after);
        if let Some(after) = rest.strip_prefix('%') {
            (result, rest) = (result + "%", after);
            continue;
        }
        let (position, is_left) = (take_number(&mut rest, "$"), rest.starts_with('-'));
        rest = rest.trim_start_matches('-');
        let width: isize = if let Some(after) = rest.strip_prefix('*') {
            rest = after;
            let given = argument(take_number(&mut rest, "$"))?.unwrap_or("0");
            given.parse().map_err(|_| error!(CastInvalidInput, "'{given}' is no width for format."))?
        } else {
            take_number(&mut rest, "").unwrap_or(0).cast_signed()
        };
        let text = match rest.as_bytes().first() {
            Some(b's') => argument(position)?.unwrap_or_default().to_owned(),
            Some(b'L') => nullable(argument(position)?),
            Some(b'I') if let Some(name) = argument(position)? => quote_identifier(name),
            _ => refuse!(InvalidValue, "format takes %s, %L, %% and, for a value that is not NULL, %I."),
        };
        check_room(width.unsigned_abs())?;
        let padding = " ".repeat(width.unsigned_abs().saturating_sub(text.chars().count()));
        result.extend(if is_left || width < 0 { [text, padding] } else { [padding, text] });
        rest = &rest[1..];
    }
    Ok(Some(result + rest))
}

/// Takes digits off the start of a text, if `end` follows them.
fn take_number(text: &mut &str, end: &str) -> Option<usize> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let number = digits.parse().ok()?;
    *text = rest.strip_prefix(end)?;
    Some(number)
}

/// Each kind of character by the argument for it, unless that is NULL: upper case, lower case, digits, and others.
fn mask(texts: &[Option<String>]) -> Result<Option<String>> {
    if let Some(long) = texts[1..].iter().flatten().find(|mask| mask.chars().count() != 1) {
        refuse!(InvalidValue, "A mask is one character, not '{long}'.");
    }
    let masked = |sign: char| {
        let kind = [sign.is_uppercase(), sign.is_lowercase(), sign.is_numeric()].iter().position(|is_it| *is_it);
        texts[1 + kind.unwrap_or(3)].as_deref().and_then(|mask| mask.chars().next()).unwrap_or(sign)
    };
    Ok(texts[0].as_ref().map(|text| text.chars().map(masked).collect()))
}

/// `\0061`, `\+000061`, `\u0061` and `\U00000061` are each an `a`.
fn unescaped(text: &str) -> Option<String> {
    let (mut units, mut rest) = (Vec::new(), text);
    while let Some((plain, escape)) = rest.split_once('\\') {
        let (skipped, length) = match escape.as_bytes().first()? {
            b'\\' => (1, 0),
            b'+' => (1, 6),
            b'u' => (1, 4),
            b'U' => (1, 8),
            _ => (0, 4),
        };
        let code =
            if length == 0 { 0x5c } else { u32::from_str_radix(escape.get(skipped..skipped + length)?, 16).ok()? };
        units.extend(plain.encode_utf16());
        match u16::try_from(code) {
            Ok(unit) => units.push(unit),
            Err(_) => units.extend_from_slice(char::from_u32(code)?.encode_utf16(&mut [0; 2])),
        }
        rest = &escape[skipped + length..];
    }
    String::from_utf16(&units).ok().filter(|text| !text.contains('\0')).map(|start| start + rest)
}

/// The fields of one line of CSV. An empty one without quotes is NULL.
fn csv_fields(line: &str, separator: &str) -> Vec<Option<String>> {
    let (mut fields, mut open) = (Vec::new(), None::<String>);
    for piece in line.split(separator) {
        let field = open.take().map_or_else(|| piece.to_owned(), |start| start + separator + piece);
        match field.replace("\\\"", "\"\"").strip_prefix('"') {
            Some(inside) if inside.matches('"').count() % 2 == 0 => open = Some(field),
            Some(inside) => fields.push(Some(inside.strip_suffix('"').unwrap_or(inside).replace("\"\"", "\""))),
            None => fields.push(Some(field).filter(|field| !field.is_empty())),
        }
    }
    fields.extend(open.map(Some));
    fields
}
