//! Values that arrive as Postgres's text: the reverse of what Levee sends.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, ListArray, MapArray, StringArray, StructArray, new_null_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType as ArrowType;
use levee_error::{Error, Result, error, refuse};
use levee_schema::{DataType, Field, find_field};
use serde_json::value::RawValue;

use crate::{Arrow, Zone, arrow_type, cast, check_distinct_keys};

type Texts = Vec<Option<String>>;

/// Reads values of any type. Arrays may be Postgres's or JSON, and structs and maps are JSON.
pub fn from_text(texts: &StringArray, data_type: &DataType, zone: &Zone) -> Result<ArrayRef> {
    let to = arrow_type(data_type, zone);
    let nulls = || arrow::array::Array::nulls(texts).cloned();
    match (data_type, &to) {
        (DataType::Void, _) if let Some(text) = texts.iter().flatten().next() => Err(invalid(text, data_type)),
        (DataType::Void, _) => Ok(new_null_array(&to, arrow::array::Array::len(texts))),
        (DataType::Variant, _) => crate::parse_variants(texts, false),
        (DataType::Binary, _) => {
            Ok(Arc::new(texts.iter().map(|text| text.map(parse_bytea).transpose()).collect::<Result<BinaryArray>>()?))
        }
        (DataType::Struct(fields), ArrowType::Struct(arrow_fields)) => {
            let mut columns = vec![Texts::new(); fields.len()];
            for text in texts {
                columns
                    .iter_mut()
                    .zip(struct_fields(text, fields, data_type)?)
                    .for_each(|(column, value)| column.push(value));
            }
            let columns =
                columns.into_iter().zip(fields).map(|(texts, field)| from_text(&texts.into(), &field.data_type, zone));
            Ok(Arc::new(
                StructArray::try_new(arrow_fields.clone(), columns.collect::<Result<_>>()?, nulls()).or_internal()?,
            ))
        }
        (DataType::Array(element), ArrowType::List(item)) => {
            let (offsets, items) = flattened(texts, |text| array_items(text).ok_or_else(|| invalid(text, data_type)))?;
            let items = from_text(&items.into(), &element.data_type, zone)?;
            Ok(Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls()).or_internal()?))
        }
        (DataType::Map(parts), ArrowType::Map(entry, _)) => maps(texts, data_type, parts, entry, nulls(), zone),
        _ => cast(&(Arc::new(texts.clone()) as ArrayRef), &to),
    }
}

fn maps(
    texts: &StringArray,
    data_type: &DataType,
    [key, value]: &[Field; 2],
    entry: &arrow::datatypes::FieldRef,
    nulls: Option<NullBuffer>,
    zone: &Zone,
) -> Result<ArrayRef> {
    let ArrowType::Struct(pair) = entry.data_type() else { refuse!(Internal, "A map has no entries.") };
    let (offsets, members) = flattened(texts, |text| members(text).ok_or_else(|| invalid(text, data_type)))?;
    let (keys, values): (Vec<String>, Texts) = members.into_iter().unzip();
    let columns =
        vec![from_text(&keys.into(), &key.data_type, zone)?, from_text(&values.into(), &value.data_type, zone)?];
    check_distinct_keys(&columns[0], &offsets)?;
    let pairs = StructArray::try_new(pair.clone(), columns, None).or_internal()?;
    Ok(Arc::new(MapArray::try_new(entry.clone(), offsets, pairs, nulls, false).or_internal()?))
}

fn invalid(text: &str, data_type: &DataType) -> Error {
    error!(CastInvalidInput, "'{}' is not a value of type {data_type}.", text.chars().take(100).collect::<String>())
}

fn flattened<T>(texts: &StringArray, items: impl Fn(&str) -> Result<Vec<T>>) -> Result<(OffsetBuffer<i32>, Vec<T>)> {
    let rows = texts.iter().map(|text| text.map_or(Ok(Vec::new()), &items)).collect::<Result<Vec<_>>>()?;
    Ok((OffsetBuffer::from_lengths(rows.iter().map(Vec::len)), rows.into_iter().flatten().collect()))
}

/// A JSON value as the text of a cell. A number keeps its digits.
fn json_cell(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).unwrap_or_else(|_| Some(value.get().to_owned()))
}

/// An object's members, in their order.
fn members(text: &str) -> Option<Vec<(String, Option<String>)>> {
    let mut members: Vec<_> = serde_json::from_str::<HashMap<String, &RawValue>>(text).ok()?.into_iter().collect();
    members.sort_by_key(|(_, value)| value.get().as_ptr());
    Some(members.into_iter().map(|(name, value)| (name, json_cell(value))).collect())
}

fn struct_fields(text: Option<&str>, fields: &[Field], data_type: &DataType) -> Result<Texts> {
    let mut values = vec![None; fields.len()];
    for (name, value) in text.map_or(Ok(Vec::new()), |text| members(text).ok_or_else(|| invalid(text, data_type)))? {
        let Some(index) = find_field(fields, &name) else {
            refuse!(FieldNotFound, "There is no field `{name}` in {data_type}.")
        };
        values[index] = value;
    }
    Ok(values)
}

/// The items of a JSON array, or of Postgres's `{a,"b c",NULL}`.
fn array_items(text: &str) -> Option<Texts> {
    if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) {
        return Some(items.into_iter().map(json_cell).collect());
    }
    let inside = text.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    let (mut items, mut chars) = (Texts::new(), inside.chars().peekable());
    while !inside.is_empty() {
        while chars.next_if(|c| c.is_whitespace()).is_some() {}
        let (quoted, mut item) = (chars.next_if_eq(&'"').is_some(), String::new());
        while let Some(c) = chars.next_if(|c| if quoted { *c != '"' } else { !",{}\"".contains(*c) }) {
            item.push(if c == '\\' { chars.next()? } else { c });
        }
        if quoted {
            chars.next()?;
            while chars.next_if(|c| c.is_whitespace()).is_some() {}
            items.push(Some(item));
        } else {
            let bare = Some(item.trim_end()).filter(|bare| !bare.is_empty())?;
            items.push((!bare.eq_ignore_ascii_case("null")).then(|| bare.to_owned()));
        }
        match chars.next() {
            None => break,
            Some(',') => {}
            Some(_) => return None,
        }
    }
    Some(items)
}

/// `\x` and hex digits, or else the text's own bytes with `\\` and `\ooo` escapes.
pub fn parse_bytea(text: &str) -> Result<Vec<u8>> {
    let number = |digits: &[u8], radix| u8::from_str_radix(std::str::from_utf8(digits).ok()?, radix).ok();
    let decoded = match text.strip_prefix("\\x") {
        Some(hex) => hex
            .split_ascii_whitespace()
            .flat_map(|group| group.as_bytes().chunks(2))
            .map(|pair| number(pair.get(..2)?, 16))
            .collect(),
        None => {
            let mut rest = text.as_bytes();
            let mut next = move || match rest.split_off_first()? {
                b'\\' if rest.first() == Some(&b'\\') => Some(rest.split_off_first().copied()),
                b'\\' => Some(rest.split_off(..3).and_then(|digits| number(digits, 8))),
                byte => Some(Some(*byte)),
            };
            std::iter::from_fn(&mut next).collect::<Option<Vec<_>>>()
        }
    };
    decoded.ok_or_else(|| invalid(text, &DataType::Binary))
}
