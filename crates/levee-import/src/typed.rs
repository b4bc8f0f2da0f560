//! Values that have a type already, as those of Parquet and Avro do, brought to another as their text would be.
//!
//! Struct fields go by name. A scalar is printed and parsed again, unless a cast is sure to give the same.

use arrow::array::{Array, ArrayRef, AsArray, StringArray, new_null_array};
use arrow::datatypes::DataType as ArrowType;
use levee_error::{Result, refuse};
use levee_schema::{ColumnPath, DataType, Field, find_by_any_name, supplied_twice};
use levee_values::{
    Arrow, Style, Zone, arrow_type, cast, entries, field_of, from_text, parse_variants, read_as, render, render_all,
};

use crate::converted::{Converted, Misfit, as_wholes};
use crate::{Findings, ValueFormat};

/// Converts the values of one file.
#[derive(Clone, Copy)]
pub(crate) struct Converter<'a> {
    pub spelling: &'a ValueFormat,
    pub findings: &'a Findings,
    /// Whether the file is text, so that bytes are written as Postgres writes them.
    pub is_text: bool,
    /// Whether a field that is not wanted is passed over without a note.
    pub ignores_other_fields: bool,
}

/// Brings values of the type `from` to the type `to`, as those of a file are.
pub fn convert(values: &ArrayRef, from: &DataType, to: &DataType, zone: &Zone) -> Result<Converted> {
    let (spelling, findings) = (&ValueFormat::plain(zone.clone()), &Findings::default());
    let converter = Converter { spelling, findings, is_text: false, ignores_other_fields: true };
    converter.convert(values, from, to, &ColumnPath::default())
}

impl Converter<'_> {
    /// `path` is that of the column or field that the values are for.
    pub(crate) fn convert(
        &self,
        values: &ArrayRef,
        from: &DataType,
        to: &DataType,
        path: &ColumnPath,
    ) -> Result<Converted> {
        let (arrow, json) = (arrow_type(to, &self.spelling.zone), |row| render(values, row, Style::Json));
        // A file's map may have a key twice.
        if *values.data_type() == arrow && !to.contains(&|inner| matches!(inner, DataType::Map(_))) {
            return Ok(Converted::fitting(values.clone()));
        } else if values.logical_null_count() == values.len() {
            return Ok(Converted::fitting(new_null_array(&arrow, values.len())));
        } else if *to == DataType::Variant && !from.is_text() {
            let is_stored_variant = ["metadata", "value"].iter().all(|name| is_bytes(from.parts(), name));
            return if is_stored_variant { read_as(values, &arrow) } else { cast(values, &arrow) }
                .map(Converted::fitting);
        } else if !from.nests_like(to) {
            return self.as_text_would(values, from, to, path);
        }
        let part = |values: &ArrayRef, index: usize| {
            let wanted = &to.parts()[index];
            self.convert(values, &from.parts()[index].data_type, &wanted.data_type, &path.child(&wanted.name))
        };
        let nulls = values.nulls().cloned();
        match arrow {
            ArrowType::Struct(fields) => {
                let own = (0..from.parts().len()).map(|index| field_of(values, index)).collect::<Result<Vec<_>>>()?;
                let (parts, others) = self.by_name((from.parts(), &own), to.parts(), path, values.len())?;
                Ok(Converted::of_structs(fields, parts, nulls)?.with_misfits(others))
            }
            ArrowType::List(item) => {
                let (offsets, items) = entries(values)?;
                Converted::of_arrays(item, (offsets, nulls), part(&items, 0)?, json)
            }
            ArrowType::Map(entry, _) => {
                let (offsets, pairs) = entries(values)?;
                let parts = [part(&field_of(&pairs, 0)?, 0)?, part(&field_of(&pairs, 1)?, 1)?];
                Converted::of_maps(entry, (offsets, nulls), parts, json)
            }
            other => refuse!(Internal, "The type {other} has no parts."),
        }
    }

    /// The `wanted` members of rows or structs, and the values of the others.
    pub(crate) fn by_name(
        &self,
        (fields, values): (&[Field], &[ArrayRef]),
        wanted: &[Field],
        parent: &ColumnPath,
        rows: usize,
    ) -> Result<(Vec<Converted>, Vec<Misfit>)> {
        let (mut sources, mut others) = (vec![None; wanted.len()], Vec::new());
        for (field, values) in fields.iter().zip(values) {
            match find_by_any_name(wanted, &field.name) {
                Some(index) if let Some((earlier, _)) = sources[index].replace((field, values)) => {
                    return Err(supplied_twice(&earlier.name, &field.name));
                }
                None if !self.ignores_other_fields => {
                    let nulls = values.logical_nulls();
                    for row in (0..rows).filter(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row))) {
                        others.push(Misfit::unknown(row, parent, &field.name, render(values, row, Style::Json)?));
                    }
                }
                _ => {}
            }
        }
        let member = |(source, to): (Option<(&Field, &ArrayRef)>, &Field)| match source {
            Some((field, values)) => self.convert(values, &field.data_type, &to.data_type, &parent.child(&to.name)),
            None => Ok(Converted::fitting(new_null_array(&arrow_type(&to.data_type, &self.spelling.zone), rows))),
        };
        Ok((sources.into_iter().zip(wanted).map(member).collect::<Result<_>>()?, others))
    }

    fn as_text_would(&self, values: &ArrayRef, from: &DataType, to: &DataType, path: &ColumnPath) -> Result<Converted> {
        let json = |row| render(values, row, Style::Json);
        let is_as_cast = match (from, to) {
            (_, DataType::Date) => false,
            (DataType::String, DataType::Binary) => !self.is_text,
            (_, DataType::String) => !from.is_nested(),
            _ if from.is_temporal() => to.is_temporal(),
            (DataType::Int, DataType::Float) | (DataType::Long, DataType::Float | DataType::Double) => false,
            _ => from.integer_digits().is_some() && to.is_number(),
        };
        if is_as_cast && let Ok(values) = cast(values, &arrow_type(to, &self.spelling.zone)) {
            return Ok(Converted::fitting(values));
        }
        let texts = match values.as_string_opt::<i32>() {
            Some(texts) => texts.clone(),
            None if from.is_nested() => render_all(values, Style::Json)?,
            // Bytes that are not UTF-8 have no text.
            None if *from == DataType::Binary => return self.of_bytes(values, to, path),
            None => render_all(values, Style::Cast)?,
        };
        let plain = ValueFormat::plain(self.spelling.zone.clone());
        let spelling = if from.is_temporal() { &plain } else { self.spelling };
        Converter { spelling, ..*self }.parse(&texts, to, path, json)
    }

    fn of_bytes(&self, values: &ArrayRef, to: &DataType, path: &ColumnPath) -> Result<Converted> {
        let (texts, json) =
            (arrow::compute::cast(values, &ArrowType::Utf8).or_internal()?, |row| render(values, row, Style::Json));
        let mut converted = self.parse(texts.as_string(), to, path, json)?;
        for row in (0..values.len()).filter(|row| values.is_valid(*row) && texts.is_null(*row)) {
            let cause = levee_error::error!(CastInvalidInput, "The bytes are not UTF-8 text.");
            converted.misfits.push(Misfit::unfit(row, json(row)?, cause));
        }
        Ok(converted)
    }

    /// Reads texts as values of any type. `json` gives the value in a row as its file has it.
    pub(crate) fn parse(
        &self,
        texts: &StringArray,
        to: &DataType,
        path: &ColumnPath,
        json: impl Fn(usize) -> Result<String>,
    ) -> Result<Converted> {
        if *to == DataType::Variant {
            return variants(texts, json);
        } else if !to.is_nested() {
            return self.spelling.parse(texts, (to, self.findings.order_at(path)), json);
        }
        // A nested value is first taken apart into texts, so that the same rule reads each of those.
        let (parts, mut misfits) = (with_text_inside(to), Vec::new());
        let apart = |texts: &StringArray| from_text(texts, &parts, &self.spelling.zone);
        let values = match apart(texts) {
            Ok(values) => values,
            Err(_) => {
                let mut readable: Vec<_> = texts.iter().collect();
                for (row, text) in readable.iter_mut().enumerate() {
                    if let Err(cause) = apart(&texts.slice(row, 1)) {
                        *text = None;
                        misfits.push(Misfit::unfit(row, json(row)?, cause.adding(format_args!("The column is {to}."))));
                    }
                }
                apart(&readable.into())?
            }
        };
        let inside = Self { is_text: true, ..*self }.convert(&values, &parts, to, path)?;
        Ok(Converted { misfits: as_wholes(inside.misfits, |row| row, json)?, ..inside }.with_misfits(misfits))
    }
}

fn is_bytes(fields: &[Field], name: &str) -> bool {
    fields.iter().any(|field| field.name == name && field.data_type == DataType::Binary)
}

/// A text has to be JSON.
fn variants(texts: &StringArray, json: impl Fn(usize) -> Result<String>) -> Result<Converted> {
    let mut converted = Converted::fitting(parse_variants(texts, true)?);
    for row in (0..texts.len()).filter(|row| texts.is_valid(*row) && converted.values.is_null(*row)) {
        if let Err(cause) = parse_variants(&texts.slice(row, 1), false) {
            converted.misfits.push(Misfit::unfit(row, json(row)?, cause));
        }
    }
    Ok(converted)
}

fn with_text_inside(nested: &DataType) -> DataType {
    let mut texts = if nested.is_nested() { nested.clone() } else { DataType::String };
    texts.parts_mut().iter_mut().for_each(|part| part.data_type = with_text_inside(&part.data_type));
    texts
}
