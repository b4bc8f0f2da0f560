//! This file reads COPY's text and CSV formats into the text of each value.
//!
//! When a file is not what its options say, as when a header would be loaded as a row, the error names the cause and
//! the option that would load it.

use levee_error::{Result, error, refuse};
use levee_import::{Cells, Chunk, Dialect, Records, unique_names};
use levee_schema::{Field, find_by_any_name, find_field, quote_name, repeated, same_name};

use super::options::Header;

const TITLE: &str = "If a title stands above the table, set the option skipRows to its number of lines.";
const UNEVEN: &str = "List the file's columns after the table's name, and quote any value that holds the delimiter.";

/// A header is looked for on so many lines.
const TITLE_LINES: u64 = 10;

pub(super) struct Lines<'a> {
    pub columns: &'a [Field],
    pub header: Header,
    pub dialect: &'a Dialect,
}

impl Lines<'_> {
    /// The rows, and the first line that has nothing but delimiters, which a spreadsheet leaves for no row.
    pub(super) fn parse(&self, chunk: &Chunk) -> Result<(Cells, Option<u64>)> {
        let (width, mut empty_line) = (self.columns.len(), None);
        let (mut records, mut cells) =
            (Records::new(&chunk.text, chunk.line, self.dialect), Cells::new(width, &chunk.text));
        let mut header_due = chunk.first && self.header != Header::Absent;
        while records.advance() {
            if records.written == "\\." {
                if chunk.last && records.rest().trim_ascii().is_empty() {
                    break;
                }
                refuse!(BadCopyData, "There is more after the \\. on line {}, which ends the data.", records.line);
            }
            // With one column an empty line is a row, as on Postgres.
            if records.is_blank() && (width > 1 || header_due) {
                continue;
            }
            if std::mem::take(&mut header_due) {
                records.fault.take().map_or_else(|| self.check_header(&records), Err)?;
                continue;
            }
            let is_first = chunk.first && cells.is_empty();
            let hint = if is_first && records.fields.len() == 1 { TITLE } else { UNEVEN };
            let uneven = (records.fields.len() != width).then(|| records.field_count_error(width, hint));
            if let Some(fault) = records.fault.take().or(uneven) {
                cells.push_malformed(records.line, records.written, fault);
                continue;
            }
            if chunk.first && records.line < chunk.line + TITLE_LINES {
                self.check_is_no_header(&records, is_first)?;
            }
            empty_line = empty_line.or((width > 1 && records.is_only_delimiters()).then_some(records.line));
            cells.push(records.line, records.fields.iter().map(Option::as_deref));
        }
        Ok((cells, empty_line))
    }

    fn check_is_no_header(&self, row: &Records<'_>, is_first: bool) -> Result<()> {
        let names = row.names();
        let is_named = |name: &&str| find_field(self.columns, name).is_some();
        if self.columns.len() == 1 || !names.iter().all(is_named) || (!is_first && repeated(names).is_some()) {
            return Ok(());
        }
        let hint = if self.header == Header::Absent && is_first { "Add the option HEADER." } else { TITLE };
        Err(error!(BadCopyData, "The columns' names stand on line {}, and would be loaded as a row.", row.line)
            .with_hint(hint))
    }

    /// Postgres ignores a header's names. Levee does too, unless they show that values would go into the wrong columns.
    fn check_header(&self, header: &Records<'_>) -> Result<()> {
        let names = unique_names(&header.names());
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let in_place = |(name, column): (&&str, &Field)| same_name(name, &column.name) || column.has_alias(name);
        let misplaced = |(name, column): (&&str, &Field)| {
            !in_place((name, column)) && find_by_any_name(self.columns, name).is_some()
        };
        if let ([name], [column]) = (&names[..], self.columns)
            && !same_name(name, &column.name)
            && let Some((_, spelled)) =
                self.dialect.lookalikes().find(|(other, _)| name.as_bytes().contains(&other.delimiter))
        {
            return Err(error!(BadCopyData, "The header seems to name several columns, and the table has one.")
                .with_hint(format!("Set the option DELIMITER to {spelled}, or leave the header out by skipRows.")));
        }
        let wrong = match self.header {
            Header::Match if names.len() != self.columns.len() => {
                return Err(header.field_count_error(self.columns.len(), TITLE));
            }
            Header::Match => !names.iter().zip(self.columns).all(in_place),
            _ => names.iter().zip(self.columns).any(misplaced),
        };
        if !wrong {
            return Ok(());
        }
        let expected: Vec<_> = Field::names(self.columns).collect();
        let listed: Vec<_> = names.iter().map(|name| quote_name(name)).collect();
        Err(error!(
            BadCopyData,
            "The header has ({}), and the values would go into ({}).",
            names.join(", "),
            expected.join(", ")
        )
        .with_hint(format!("List the columns after the table's name, in the file's order: ({})", listed.join(", "))))
    }
}
