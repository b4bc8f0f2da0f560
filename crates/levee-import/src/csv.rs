//! The rows of a CSV file, as its survey has found it to be written.
//!
//! These are files as people save them, so empty rows are passed over, and so are empty values past the last column.

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use levee_error::{Error, Result};
use levee_schema::{DataType, Field, find_by_any_name, supplied_twice};

use crate::dates::Evidence;
use crate::seen::Seen;
use crate::{Cells, Chunk, Decoded, Dialect, Findings, ReadOptions, Records, ValueFormat};

const TITLE_HINT: &str = "If a title stands above the table, set the option skipRows to its number of lines.";
const UNEVEN_HINT: &str =
    "Every row needs a value for each named column, and no other. Quote any value that holds the delimiter.";
/// So much of a client's data may wait for a date that settles the order of day and month.
const MAX_HELD_BYTES: usize = 8 << 20;

/// A file's options, and what they have left open.
#[derive(Clone, Copy)]
pub(crate) struct Csv<'a> {
    pub reading: &'a ReadOptions,
    pub findings: &'a Findings,
}

impl Csv<'_> {
    fn dialect(&self) -> &Dialect {
        self.findings.dialect.as_ref().unwrap_or(&self.reading.layout.dialect)
    }

    /// Gives each row to `take`, with its fault if it is malformed or has too few or too many values.
    fn each_row(&self, chunk: &Chunk, mut take: impl FnMut(&Records<'_>, Option<Error>)) {
        let (mut records, width) = (Records::new(&chunk.text, chunk.line, self.dialect()), self.findings.names.len());
        if chunk.first && self.reading.header {
            records.advance_to_row(false);
        }
        let mut is_first = chunk.first;
        while records.advance_to_row(self.reading.is_lenient()) {
            let fault = records.fault.take().or_else(|| {
                let hint = if is_first && records.fields.len() > width { TITLE_HINT } else { UNEVEN_HINT };
                (!self.has_right_width(&records)).then(|| records.field_count_error(width, hint))
            });
            take(&records, fault);
            is_first = false;
        }
    }

    pub(crate) fn has_right_width(&self, row: &Records<'_>) -> bool {
        let Some(surplus) = row.fields.get(self.findings.names.len()..) else { return self.reading.is_lenient() };
        self.reading.is_lenient()
            || self.reading.rescued_column.is_some()
            || surplus.iter().flatten().all(|value| value.trim_ascii().is_empty())
    }

    /// Adds what a chunk shows of the columns to `root`.
    pub(crate) fn observe(&self, chunk: &Chunk, root: &mut Seen) -> Result<()> {
        let mut watched = Vec::new();
        for (position, name) in self.findings.names.iter().enumerate() {
            let part = root.meet(name)?.filter(|part| root.parts[*part].depends_on_values());
            watched.extend(part.map(|part| (position, part)));
        }
        if !watched.is_empty() {
            self.each_row(chunk, |row, fault| {
                for (position, part) in watched.iter().filter(|_| fault.is_none()) {
                    if let Some(Some(text)) = row.fields.get(*position) {
                        root.parts[*part].observe_cell(text, self.reading);
                    }
                }
            });
        }
        Ok(())
    }

    /// The `wanted` columns. If it `notes_others`, the values of any other are misfits.
    pub(crate) fn decode(&self, chunk: &Chunk, wanted: &[Field], notes_others: bool) -> Result<Decoded> {
        let (names, mut cells) = (&self.findings.names, Cells::new(wanted.len(), &chunk.text));
        let (mut positions, mut others) = (vec![None; wanted.len()], Vec::new());
        for (position, name) in names.iter().enumerate() {
            match find_by_any_name(wanted, name).map(|column| positions[column].replace(position)) {
                Some(Some(earlier)) => return Err(supplied_twice(&names[earlier], name)),
                Some(None) => {}
                None => others.push(position),
            }
        }
        let keeps_blanks: Vec<_> = wanted.iter().map(|column| column.data_type.is_text()).collect();
        self.each_row(chunk, |row, fault| {
            if let Some(fault) = fault {
                return cells.push_malformed(row.line, row.written, fault);
            }
            let value = |position: usize| row.fields.get(position)?.as_deref();
            // Some programs quote every field, the empty ones too.
            let wanted = |(at, keeps_blank): (&Option<usize>, &bool)| {
                value((*at)?).filter(|text| *keeps_blank || !text.trim_ascii().is_empty())
            };
            cells.push(row.line, positions.iter().zip(&keeps_blanks).map(wanted));
            for position in others.iter().copied().chain(names.len()..row.fields.len()).take_while(|_| notes_others) {
                match (names.get(position), value(position)) {
                    (Some(name), Some(text)) => cells.push_other(name, text),
                    (None, Some(text)) if !text.trim_ascii().is_empty() => {
                        cells.push_other(&format!("_c{position}"), text)
                    }
                    _ => {}
                }
            }
        });
        cells.parse(wanted, &self.reading.spelling, self.findings)
    }
}

/// Finds the order of day and month in a client's data, whose values go to `columns` by position.
///
/// That data cannot be read twice, so the chunks that it takes are held, and come again at the start of the result.
pub async fn survey_dates<'a>(
    mut chunks: BoxStream<'a, Result<Chunk>>,
    dialect: Dialect,
    columns: &[Field],
    spelling: &ValueFormat,
) -> Result<(Findings, BoxStream<'a, Result<Chunk>>)> {
    let temporal = columns.iter().enumerate().filter(|(_, column)| spelling.leaves_dates_open(&column.data_type));
    let mut watched: Vec<_> = temporal.map(|(position, _)| (position, None::<Evidence>)).collect();
    let mut held = Vec::<Chunk>::new();
    while watched.iter().any(|(_, evidence)| evidence.as_ref().is_none_or(|evidence| evidence.doubt().is_some()))
        && held.iter().map(|chunk| chunk.text.len()).sum::<usize>() < MAX_HELD_BYTES
        && let Some(chunk) = chunks.try_next().await?
    {
        let mut records = Records::new(&chunk.text, chunk.line, &dialect);
        while records.advance() {
            for (position, evidence) in &mut watched {
                let text = records.fields.get(*position).and_then(Option::as_deref).unwrap_or_default().trim();
                if text.starts_with(|first: char| first.is_ascii_digit()) {
                    evidence.get_or_insert_default().observe(text);
                }
            }
        }
        held.push(chunk);
    }
    let mut findings = Findings { dialect: Some(dialect), ..Findings::default() };
    for (position, evidence) in watched {
        let (Field { name, data_type, .. }, evidence) = (&columns[position], evidence.unwrap_or_default());
        evidence.check(name, *data_type == DataType::Date)?;
        findings.orders.extend(evidence.order().map(|order| (vec![name.clone()], order)));
    }
    Ok((findings, stream::iter(held).map(Ok).chain(chunks.fuse()).boxed()))
}
