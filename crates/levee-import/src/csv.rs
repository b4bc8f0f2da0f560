//! CSV files: their names for their columns, their types, and their rows.
//!
//! These are files as people save them. Empty rows and unnamed empty columns at the end are passed over. A file that
//! seems to have another delimiter is refused with a hint, since it would otherwise load as one wide column.

use arrow::array::ArrayRef;
use levee_error::{Error, Result, error, refuse};
use levee_schema::{DataType, Field, MAX_FIELDS, repeated, same_name};

use crate::columns::widen;
use crate::{Cells, Chunk, Dialect, ReadOptions, Records};

/// How many records are looked at to tell whether a file is what its options say.
const SAMPLE: usize = 10;
const TITLE_HINT: &str = "If a title stands above the table, set the option skipRows to its number of lines.";
const UNEVEN_HINT: &str =
    "Every row needs a value for each named column, and no other. Quote any value that holds the delimiter.";

/// The names in a file, from its first chunk. Those past the last named one are left out: Excel writes such columns.
pub(crate) fn names(first: &Chunk, reading: &ReadOptions) -> Result<Vec<String>> {
    check_delimiter(first, reading)?;
    let mut records = Records::new(first, &reading.layout.dialect);
    if !advance(&mut records, false)? {
        return Ok(Vec::new());
    }
    let written = if reading.header { records.names() } else { vec![""; records.fields.len()] };
    let width = written.iter().rposition(|name| !name.is_empty()).map_or(written.len(), |last| last + 1);
    if width > MAX_FIELDS {
        refuse!(LimitExceeded, "There are over {MAX_FIELDS} columns on line {}.", records.line);
    }
    let name = |(index, name): (usize, &&str)| if name.is_empty() { format!("_c{index}") } else { (*name).to_owned() };
    let names: Vec<_> = written[..width].iter().enumerate().map(name).collect();
    if let Some(name) = repeated(names.iter().map(String::as_str)) {
        refuse!(DuplicateColumns, "The header on line {} has `{name}` twice.", records.line);
    }
    if advance(&mut records, false)? && !fits(&records, width) {
        return Err(
            records.field_count_error(width, if records.fields.len() > width { TITLE_HINT } else { UNEVEN_HINT })
        );
    }
    Ok(names)
}

/// Refuses a file whose lines another delimiter cuts evenly, and into at least as many values.
fn check_delimiter(first: &Chunk, reading: &ReadOptions) -> Result<()> {
    let widths = |dialect: &Dialect| {
        let mut records = Records::new(first, dialect);
        let mut next = move || advance(&mut records, false).ok()?.then_some(records.fields.len());
        std::iter::from_fn(&mut next).take(SAMPLE).collect::<Vec<_>>()
    };
    let own = widths(&reading.layout.dialect).first().copied().unwrap_or(1);
    let is_even = |(other, _): &(Dialect, _)| matches!(&widths(other)[..], [first, rest @ ..] if *first >= own.max(2) && rest.iter().all(|width| width == first));
    let is_wide =
        |(other, _): &(Dialect, _)| own == 1 && reading.header && widths(other).first().is_some_and(|width| *width > 1);
    match reading
        .layout
        .dialect
        .lookalikes()
        .find(|other| !reading.has_explicit_delimiter && (is_even(other) || is_wide(other)))
    {
        Some((_, spelled)) => Err(separated_by(spelled)),
        None => Ok(()),
    }
}

fn separated_by(spelled: &str) -> Error {
    error!(BadCopyData, "The values seem to be separated by {spelled}, and not by the delimiter ','.")
        .with_hint(format!("Set the option DELIMITER to {spelled}, or to ',' if that is meant."))
}

/// Moves to the next record that is a row. Excel saves an empty row as delimiters alone.
fn advance(records: &mut Records<'_>, keeps_nulls: bool) -> Result<bool> {
    while records.advance()? {
        let is_empty = || records.fields.iter().all(Option::is_none) && records.written.len() < records.fields.len();
        if !records.is_blank() && (keeps_nulls || !is_empty()) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn fits(records: &Records<'_>, width: usize) -> bool {
    records.fields.get(width..).is_some_and(|surplus| surplus.iter().all(Option::is_none))
}

fn each_row(chunk: &Chunk, reading: &ReadOptions, width: usize, mut take: impl FnMut(&Records<'_>)) -> Result<()> {
    let mut records = Records::new(chunk, &reading.layout.dialect);
    if chunk.first && reading.header {
        advance(&mut records, false)?;
    }
    while advance(&mut records, reading.is_lenient())? {
        if !reading.is_lenient() && !fits(&records, width) {
            return Err(records.field_count_error(width, UNEVEN_HINT));
        }
        take(&records);
    }
    Ok(())
}

pub(crate) fn columns(chunk: &Chunk, reading: &ReadOptions, names: &[String]) -> Result<Vec<Field>> {
    let mut columns: Vec<_> = names.iter().map(|name| Field::new(name, DataType::Void)).collect();
    each_row(chunk, reading, names.len(), |row| {
        for (column, text) in
            columns.iter_mut().zip(&row.fields).filter(|(column, _)| column.data_type != DataType::String)
        {
            text.iter().for_each(|text| widen(&mut column.data_type, &reading.spelling.type_of(text)));
        }
    })?;
    Ok(columns)
}

/// Where each wanted column is among a file's `names`.
pub(crate) fn positions(wanted: &[Field], names: &[String]) -> Vec<Option<usize>> {
    wanted.iter().map(|column| names.iter().position(|name| same_name(name, &column.name))).collect()
}

/// The wanted columns, which lie at `positions` in records of `width` fields, and each row's line.
pub(crate) fn rows(
    chunk: &Chunk,
    reading: &ReadOptions,
    wanted: &[Field],
    (positions, width): (&[Option<usize>], usize),
) -> Result<(Vec<ArrayRef>, Vec<u64>)> {
    let mut cells = Cells::new(wanted.len());
    each_row(chunk, reading, width, |row| {
        // Some programs quote every field, the empty ones too.
        let value = |(at, column): (&Option<usize>, &Field)| {
            row.fields
                .get((*at)?)?
                .as_deref()
                .filter(|text| column.data_type.is_text() || !text.trim_ascii().is_empty())
        };
        cells.push(row.line, positions.iter().zip(wanted).map(value));
    })?;
    let parse = if reading.is_lenient() { Cells::parse_or_null } else { Cells::parse };
    Ok((parse(&mut cells, wanted, &reading.spelling)?, cells.lines))
}
