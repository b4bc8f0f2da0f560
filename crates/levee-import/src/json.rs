//! JSON Lines. Values stay text until their column's type is known, so that a number keeps all its digits.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, StringArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType as ArrowType;
use levee_error::{Error, Result, error, refuse};
use levee_schema::{DataType, Field, MAX_DEPTH, MAX_FIELDS, find_field, same_name};
use levee_values::{Arrow, arrow_type};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::cells::parse_with_location;
use crate::columns::widen;
use crate::dialect::break_length;
use crate::value_format::integer_type;
use crate::{Chunk, ReadOptions};

/// A JSON value's text, or nothing for `null`.
type Value<'a> = Option<&'a str>;

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's members in their order, repeated ones too.
struct Members<'a>(Vec<(Text<'a>, Option<&'a RawValue>)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some(member) = object.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| {
        let words = cause.to_string();
        let what = words.rsplit_once(" at line ").map_or(&*words, |(what, _)| what);
        error!(BadCopyData, "The JSON is malformed at character {}: {what}.", cause.column())
    })
}

fn items(array: &str) -> Result<Vec<Value<'_>>> {
    Ok(parse::<Vec<Option<&RawValue>>>(array)?.into_iter().map(|item| item.map(RawValue::get)).collect())
}

/// Each line that is not blank, with its number.
fn lines(chunk: &Chunk) -> impl Iterator<Item = (u64, &str)> {
    let mut rest = chunk.text.as_str();
    let next = move || {
        let end = memchr::memchr2(b'\n', b'\r', rest.as_bytes()).or((!rest.is_empty()).then_some(rest.len()))?;
        let (line, after) = rest.split_at(end);
        rest = after.get(break_length(after.as_bytes())..).unwrap_or_default();
        Some(line)
    };
    (chunk.line..).zip(std::iter::from_fn(next)).filter(|(_, line)| !line.trim_ascii().is_empty())
}

fn on_line(bad: Error, line: u64) -> Error {
    let bad = bad.adding(format_args!("It is on line {line}."));
    match bad.class {
        levee_error::Class::BadCopyData => {
            bad.with_hint("Write one whole object on each line, with no array around them.")
        }
        _ => bad,
    }
}

/// Objects mostly keep their members in one order, so the search starts at the field after the last one found.
fn find_from(fields: &[Field], name: &str, next: &mut usize) -> Option<usize> {
    let guess = Some(*next).filter(|at| fields.get(*at).is_some_and(|field| same_name(&field.name, name)));
    guess.or_else(|| find_field(fields, name)).inspect(|found| *next = found + 1)
}

pub(crate) fn columns(chunk: &Chunk) -> Result<Vec<Field>> {
    let mut columns = Vec::new();
    lines(chunk)
        .try_for_each(|(number, line)| observe_object(&mut columns, line, 1).map_err(|bad| on_line(bad, number)))?;
    Ok(columns)
}

fn observe_object(fields: &mut Vec<Field>, object: &str, depth: usize) -> Result<()> {
    let mut next = 0;
    for (Text(name), value) in parse::<Members<'_>>(object)?.0 {
        let index = find_from(fields, &name, &mut next).unwrap_or(fields.len());
        if index == MAX_FIELDS {
            refuse!(LimitExceeded, "The objects have over {MAX_FIELDS} different keys.");
        }
        fields.extend((index == fields.len()).then(|| Field::new(name, DataType::Void)));
        observe(&mut fields[index].data_type, value.map(RawValue::get), depth)?;
    }
    Ok(())
}

/// Widens a type to hold one more value. Where values disagree it is STRING, which holds their JSON.
fn observe(known: &mut DataType, value: Value<'_>, depth: usize) -> Result<()> {
    let Some(value) = value.filter(|_| *known != DataType::String) else { return Ok(()) };
    if depth > MAX_DEPTH {
        refuse!(LimitExceeded, "A value is nested over {MAX_DEPTH} deep.");
    }
    let seen = match value.as_bytes().first() {
        Some(b'{') => DataType::Struct(Vec::new()),
        Some(b'[') => DataType::array(DataType::Void),
        Some(b't' | b'f') => DataType::Boolean,
        Some(b'"') => DataType::String,
        _ if value.contains(['.', 'e', 'E']) => DataType::Double,
        _ => integer_type(value),
    };
    widen(known, &seen);
    match known {
        DataType::Struct(fields) => observe_object(fields, value, depth + 1),
        DataType::Array(element) => {
            items(value)?.into_iter().try_for_each(|item| observe(&mut element.data_type, item, depth + 1))
        }
        _ => Ok(()),
    }
}

/// The wanted columns, and each row's line.
pub(crate) fn rows(chunk: &Chunk, reading: &ReadOptions, wanted: &[Field]) -> Result<(Vec<ArrayRef>, Vec<u64>)> {
    let (decoder, mut numbers, mut columns) = (Decoder(reading), Vec::new(), vec![Vec::new(); wanted.len()]);
    for (number, line) in lines(chunk) {
        decoder.split_object(Some(line), wanted, &mut columns).map_err(|bad| on_line(bad, number))?;
        numbers.push(number);
    }
    let typed = |(values, column): (&Vec<Value<'_>>, &Field)| {
        parse_with_location(column, &numbers, |rows| decoder.column(&values[rows], &column.data_type))
    };
    Ok((columns.iter().zip(wanted).map(typed).collect::<Result<_>>()?, numbers))
}

struct Decoder<'a>(&'a ReadOptions);

impl Decoder<'_> {
    /// For a table without enforcement, what is malformed is NULL.
    fn null_if_lenient<T>(&self, outcome: Result<Option<T>>) -> Result<Option<T>> {
        if self.0.is_lenient() { Ok(outcome.ok().flatten()) } else { outcome }
    }

    /// Adds an object's members to the columns of their fields, and returns whether it is one.
    fn split_object<'a>(&self, object: Value<'a>, fields: &[Field], columns: &mut [Vec<Value<'a>>]) -> Result<bool> {
        columns.iter_mut().for_each(|column| column.push(None));
        let Some(Members(members)) = self.null_if_lenient(object.map(parse).transpose())? else { return Ok(false) };
        let mut next = 0;
        for (Text(name), value) in members {
            let Some(slot) = find_from(fields, &name, &mut next).and_then(|index| columns[index].last_mut()) else {
                continue;
            };
            if slot.is_some() && !self.0.is_lenient() {
                refuse!(DuplicateColumns, "An object has the key `{name}` twice; names do not differ by case alone.");
            }
            *slot = value.map(RawValue::get);
        }
        Ok(true)
    }

    fn column(&self, values: &[Value<'_>], to: &DataType) -> Result<ArrayRef> {
        match (to, arrow_type(to, &self.0.spelling.zone)) {
            (DataType::Struct(fields), ArrowType::Struct(arrow)) => {
                let mut columns = vec![Vec::new(); fields.len()];
                let present = values
                    .iter()
                    .map(|value| self.split_object(*value, fields, &mut columns))
                    .collect::<Result<Vec<_>>>()?;
                let columns = columns.iter().zip(fields).map(|(values, field)| self.column(values, &field.data_type));
                Ok(Arc::new(
                    StructArray::try_new(arrow, columns.collect::<Result<_>>()?, Some(present.into())).or_internal()?,
                ))
            }
            (DataType::Array(element), ArrowType::List(item)) => {
                let lists = values
                    .iter()
                    .map(|value| self.null_if_lenient(value.map(items).transpose()))
                    .collect::<Result<Vec<_>>>()?;
                let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.as_ref().map_or(0, Vec::len)));
                let nulls: NullBuffer = lists.iter().map(Option::is_some).collect();
                let all =
                    self.column(&lists.into_iter().flatten().flatten().collect::<Vec<_>>(), &element.data_type)?;
                Ok(Arc::new(ListArray::try_new(item, offsets, all, Some(nulls)).or_internal()?))
            }
            _ => {
                let texts = values
                    .iter()
                    .map(|value| self.null_if_lenient(value.map(unquoted).transpose()))
                    .collect::<Result<StringArray>>()?;
                let spelling = &self.0.spelling;
                if self.0.is_lenient() { spelling.parse_or_null(&texts, to) } else { spelling.parse(&texts, to) }
            }
        }
    }
}

/// A string's characters, or any other value's JSON.
fn unquoted(value: &str) -> Result<Cow<'_, str>> {
    if value.starts_with('"') { parse(value).map(|Text(text)| text) } else { Ok(value.into()) }
}
