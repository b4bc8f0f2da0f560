//! JSON objects as rows.
//!
//! A chunk's objects are split into a column of texts for each key. Each column is then read as its type, and one of
//! objects or arrays is split again in the same way.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray, StringBuilder};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType as ArrowType;
use levee_error::{Error, Result, error};
use levee_schema::{ColumnPath, DataType, Field, MAX_DEPTH, find_by_any_name};
use levee_values::arrow_type;
use serde_json::value::RawValue;

use crate::converted::{Converted, Misfit};
use crate::decoded::Originals;
use crate::lookup::Lookup;
use crate::objects::{Members, Objects, Value, elements, split_object, unquoted, with_quoted_non_finite};
use crate::typed::Converter;
use crate::{BadRow, Chunk, Decoded, Findings, ValueFormat};

/// The `wanted` columns of a chunk. If it `notes_others`, the values of any other are misfits.
pub(crate) fn decode(
    chunk: &Chunk,
    converter: Converter<'_>,
    (wanted, notes_others): (&[Field], bool),
    keeps_originals: bool,
) -> Result<Decoded> {
    let (text, root) = (with_quoted_non_finite(&chunk.text), ColumnPath::default());
    let mut objects = Objects::new(&text, chunk, converter.findings.is_array);
    let mut splitter = Splitter::new(wanted, &root, notes_others);
    let (mut lines, mut malformed) = (Vec::new(), BTreeMap::new());
    let mut originals = keeps_originals.then(|| StringBuilder::with_capacity(0, text.len()));
    while objects.advance()? {
        objects.make_single(converter.findings.variant_column.as_deref());
        let line = objects.line;
        let repeated =
            splitter.push(&objects.members).err().map(|bad| bad.adding(format_args!("It is on line {line}.")));
        if let Some(cause) = objects.fault.take().or(repeated) {
            malformed.insert(lines.len(), BadRow { cause, data: Some(objects.written.to_owned()) });
        }
        originals.iter_mut().for_each(|originals| originals.append_value(objects.written));
        lines.push(line);
    }
    let (columns, others) = splitter.finish(converter)?;
    let originals = Originals::Objects(originals.map(|mut originals| Arc::new(originals.finish()) as ArrayRef));
    Ok(Decoded { lines, columns, others, malformed, originals })
}

/// JSON texts as values of a type, as those of a file are read. What does not fit is NULL, and so is each field of a
/// struct whose text is no object.
pub fn parse_json(texts: &StringArray, to: &DataType, spelling: &ValueFormat) -> Result<ArrayRef> {
    let findings = &Findings::default();
    let converter = Converter { spelling, findings, is_text: true, ignores_other_fields: true };
    let value = |text| match serde_json::from_str::<&RawValue>(text).map(RawValue::get) {
        Ok(value) if value.starts_with('{') || !to.is_struct() => Some(value).filter(|value| *value != "null"),
        _ => (to.is_struct() && !text.trim().is_empty()).then_some("{}"),
    };
    let values: Vec<_> = texts.iter().map(|text| value(text?)).collect();
    Ok(column(converter, &values, to, &ColumnPath::default())?.values)
}

/// Sorts the members of objects into a column for each field.
struct Splitter<'a, 'f> {
    fields: &'f [Field],
    path: &'f ColumnPath,
    notes_others: bool,
    lookup: Lookup,
    rows: usize,
    columns: Vec<Vec<Value<'a>>>,
    others: Vec<Misfit>,
}

impl<'a, 'f> Splitter<'a, 'f> {
    fn new(fields: &'f [Field], path: &'f ColumnPath, notes_others: bool) -> Self {
        let columns = vec![Vec::new(); fields.len()];
        Self { fields, path, notes_others, lookup: Lookup::default(), rows: 0, columns, others: Vec::new() }
    }

    /// Adds a row. It is all NULL if this fails, which it does if the object has two values for one field.
    fn push(&mut self, members: &Members<'a>) -> Result<()> {
        let (row, earlier_others) = (self.rows, self.others.len());
        self.rows += 1;
        self.columns.iter_mut().for_each(|column| column.push(None));
        for (name, value) in members {
            let field = self.lookup.get(name);
            match (field.unwrap_or_else(|| self.lookup.remember(name, find_by_any_name(self.fields, name))), *value) {
                (Some(field), Some(value)) if self.columns[field][row].replace(value).is_some() => {
                    self.columns.iter_mut().for_each(|column| column[row] = None);
                    self.others.truncate(earlier_others);
                    let field = &self.fields[field].name;
                    return Err(error!(
                        DuplicateColumns,
                        "An object gives `{field}` twice; names do not differ by case alone."
                    ));
                }
                (None, Some(value)) if self.notes_others && holds_value(value, MAX_DEPTH) => {
                    self.others.push(Misfit::unknown(row, self.path, name, value.to_owned()));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn finish(self, converter: Converter<'_>) -> Result<(Vec<Converted>, Vec<Misfit>)> {
        let read = |(values, field): (&Vec<Value<'_>>, &Field)| {
            column(converter, values, &field.data_type, &self.path.child(&field.name))
        };
        Ok((self.columns.iter().zip(self.fields).map(read).collect::<Result<_>>()?, self.others))
    }
}

/// An object of nothing but NULLs holds none, and so needs no column yet.
fn holds_value(value: &str, depth: usize) -> bool {
    let mut members = Members::new();
    depth == 0
        || !value.starts_with('{')
        || split_object(value, &mut members).is_err()
        || members.iter().filter_map(|(_, inside)| *inside).any(|inside| holds_value(inside, depth - 1))
}

fn not_of_type(value: &str, to: &DataType) -> Error {
    error!(CastInvalidInput, "{value:.100} is not a value of type {to}.")
}

fn column(converter: Converter<'_>, values: &[Value<'_>], to: &DataType, path: &ColumnPath) -> Result<Converted> {
    let json = |row: usize| Ok(values[row].unwrap_or("null").to_owned());
    let part = |values: &[Value<'_>], index: usize| {
        column(converter, values, &to.parts()[index].data_type, &path.child(&to.parts()[index].name))
    };
    let (mut parts, mut members) = (Parts::new(values, to), Members::new());
    let converted = match arrow_type(to, &converter.spelling.zone) {
        _ if *to == DataType::Variant => converter.parse(&values.iter().copied().collect(), to, path, json)?,
        ArrowType::Struct(fields) => {
            let mut splitter = Splitter::new(to.parts(), path, !converter.ignores_other_fields);
            for (row, value) in values.iter().enumerate() {
                let is_object = value.is_some_and(|value| split_object(value, &mut members).is_ok());
                members.retain(|_| is_object);
                match splitter.push(&members) {
                    Ok(()) => parts.note(is_object.then_some(0)),
                    Err(cause) => parts.refuse(row, cause),
                }
            }
            let (columns, others) = splitter.finish(converter)?;
            Converted::of_structs(fields, columns, parts.layout().1)?.with_misfits(others)
        }
        ArrowType::List(item) => {
            let mut items = Vec::new();
            for value in values {
                let before = items.len();
                parts.note(
                    value.and_then(elements).map(|elements| items.extend(elements)).map(|()| items.len() - before),
                );
            }
            Converted::of_arrays(item, parts.layout(), part(&items, 0)?, json)?
        }
        ArrowType::Map(entry, _) if values.iter().flatten().any(|value| !value.starts_with('"')) => {
            let mut pairs = Members::new();
            for value in values {
                parts.note(value.and_then(|value| split_object(value, &mut members).ok()).map(|_| members.len()));
                pairs.extend(members.drain(..).filter(|_| value.is_some()));
            }
            let (keys, items): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
            let keys = StringArray::from_iter_values(keys);
            let keys = converter.parse(&keys, &to.parts()[0].data_type, &path.child("key"), |_| Ok(String::new()))?;
            Converted::of_maps(entry, parts.layout(), [keys, part(&items, 1)?], json)?
        }
        _ => {
            let mut texts =
                StringBuilder::with_capacity(values.len(), values.iter().flatten().map(|value| value.len()).sum());
            for (row, value) in values.iter().enumerate() {
                let text = value.map(unquoted);
                if let (Some(value), Some(None)) = (value, &text) {
                    parts.refuse(row, error!(CastInvalidInput, "{value:.100} holds an escape that is no character."));
                }
                texts.append_option(text.flatten());
            }
            converter.parse(&texts.finish(), to, path, json)?
        }
    };
    Ok(converted.with_misfits(parts.misfits))
}

/// Keeps count of the parts of each of a column's values.
struct Parts<'a> {
    values: &'a [Value<'a>],
    to: &'a DataType,
    /// Nothing for a value that becomes NULL.
    counts: Vec<Option<usize>>,
    misfits: Vec<Misfit>,
}

impl<'a> Parts<'a> {
    fn new(values: &'a [Value<'a>], to: &'a DataType) -> Self {
        Self { values, to, counts: Vec::new(), misfits: Vec::new() }
    }

    /// Takes the next value's count, or nothing if it is NULL or of another kind.
    fn note(&mut self, count: Option<usize>) {
        let row = self.counts.len();
        match (count, self.values[row]) {
            (None, Some(value)) => self.refuse(row, not_of_type(value, self.to)),
            _ => self.counts.push(count),
        }
    }

    fn refuse(&mut self, row: usize, cause: Error) {
        self.misfits.push(Misfit::unfit(row, self.values[row].unwrap_or_default().to_owned(), cause));
        self.counts.push(None);
    }

    fn layout(&self) -> (OffsetBuffer<i32>, Option<NullBuffer>) {
        let offsets = OffsetBuffer::from_lengths(self.counts.iter().map(|count| count.unwrap_or(0)));
        (offsets, Some(self.counts.iter().map(Option::is_some).collect()))
    }
}
