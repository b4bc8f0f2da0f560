//! This file reads COPY's text and CSV formats into typed batches.
//!
//! When a file is not what its options say, as when a header would be loaded as a row, the error names the cause and
//! the option that would load it.

use arrow::array::RecordBatch;
use levee_error::{Result, error, refuse};
use levee_import::{Cells, Chunk, Records};
use levee_schema::{Field, find_by_any_name, find_field, quote_name, same_name};
use levee_values::{arrow_schema, batch_of};

use super::options::{CopyFormat, Header};

const TITLE: &str = "If a title stands above the table, set the option skipRows to its number of lines.";
const UNEVEN: &str = "List the file's columns after the table's name, and quote any value that holds the delimiter.";

pub(super) struct Lines {
    pub columns: Vec<Field>,
    pub format: CopyFormat,
}

impl Lines {
    pub(super) fn parse(&self, chunk: &Chunk) -> Result<RecordBatch> {
        let (width, spelling) = (self.columns.len(), &self.format.spelling);
        let (mut records, mut cells) = (Records::new(chunk, &self.format.layout.dialect), Cells::new(width));
        let mut header_due = chunk.first && self.format.header != Header::Absent;
        while records.advance()? {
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
                self.check_header(&records)?;
                continue;
            }
            let is_first = chunk.first && cells.lines.is_empty();
            if records.fields.len() != width {
                return Err(records
                    .field_count_error(width, if is_first && records.fields.len() == 1 { TITLE } else { UNEVEN }));
            }
            if is_first {
                self.check_first_row(&records)?;
            }
            cells.push(records.line, records.fields.iter().map(Option::as_deref));
        }
        batch_of(arrow_schema(&self.columns, &spelling.zone), cells.parse(&self.columns, spelling)?, cells.lines.len())
    }

    fn check_first_row(&self, row: &Records<'_>) -> Result<()> {
        if self.columns.len() == 1 || row.names().iter().any(|name| find_field(&self.columns, name).is_none()) {
            return Ok(());
        }
        let hint = if self.format.header == Header::Absent { "Add the option HEADER." } else { TITLE };
        Err(error!(BadCopyData, "The columns' names stand on line {}, and would be loaded as a row.", row.line)
            .with_hint(hint))
    }

    /// Postgres ignores a header's names. Levee does too, unless they show that values would go into the wrong columns.
    fn check_header(&self, header: &Records<'_>) -> Result<()> {
        let names = header.names();
        let in_place = |(name, column): (&&str, &Field)| same_name(name, &column.name) || column.has_alias(name);
        let misplaced = |(name, column): (&&str, &Field)| {
            !in_place((name, column)) && find_by_any_name(&self.columns, name).is_some()
        };
        if let ([name], [column]) = (&names[..], &self.columns[..])
            && !same_name(name, &column.name)
            && let Some((_, spelled)) =
                self.format.layout.dialect.lookalikes().find(|(other, _)| name.as_bytes().contains(&other.delimiter))
        {
            return Err(error!(BadCopyData, "The header seems to name several columns, and the table has one.")
                .with_hint(format!("Set the option DELIMITER to {spelled}, or leave the header out by skipRows.")));
        }
        let wrong = match self.format.header {
            Header::Match if names.len() != self.columns.len() => {
                return Err(header.field_count_error(self.columns.len(), TITLE));
            }
            Header::Match => !names.iter().zip(&self.columns).all(in_place),
            _ => names.iter().zip(&self.columns).any(misplaced),
        };
        if !wrong {
            return Ok(());
        }
        let expected: Vec<_> = Field::names(&self.columns).collect();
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
