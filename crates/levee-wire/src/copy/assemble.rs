//! Records into typed batches, and a message that names the cause when a file is not what its options say.

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray, StringBuilder};
use levee_rows::{Zone, arrow_schema, batch_of, from_text};
use levee_schema::{Error, Field, Result, error, find_field, quote_name, same_name};

use super::options::{CopyFormat, Header, Kind};
use super::records::Record;
use crate::value::utf8;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 32 << 20;
const DELIMITERS: [(u8, &str); 4] = [(b',', "','"), (b';', "';'"), (b'\t', "E'\\t'"), (b'|', "'|'")];

pub(super) struct Assembler {
    columns: Vec<Field>,
    format: CopyFormat,
    zone: Zone,
    texts: Vec<StringBuilder>,
    /// The line of each row in `texts`.
    lines: Vec<u64>,
    bytes: usize,
    /// The records so far, a header included.
    seen: u64,
}

impl Assembler {
    pub(super) fn new(columns: Vec<Field>, format: CopyFormat, zone: Zone) -> Self {
        let texts = columns.iter().map(|_| StringBuilder::new()).collect();
        Self { columns, format, zone, texts, lines: Vec::new(), bytes: 0, seen: 0 }
    }

    pub(super) fn push(&mut self, record: &Record) -> Result<()> {
        // With one column an empty line is a row, as on Postgres.
        if self.columns.len() > 1 && record.ends.len() == 1 && record.bytes.trim_ascii().is_empty() {
            return Ok(());
        }
        let located = |bad: Error| bad.with_detail(format_args!("On line {}.", record.line));
        let fields =
            record.fields().map(|field| field.map(utf8).transpose()).collect::<Result<Vec<_>>>().map_err(located)?;
        self.seen += 1;
        let first_row = 1 + u64::from(self.format.header != Header::Absent);
        if self.seen < first_row {
            return self.check_header(&fields, record);
        }
        if fields.len() != self.columns.len() {
            return Err(self.miscounted(record));
        }
        if self.seen == first_row
            && self.format.kind != Kind::Binary
            && self.columns.len() > 1
            && self.positions(&fields).is_some()
        {
            let hint = if first_row == 1 { "Add the option HEADER." } else { "Remove the title line above it." };
            return Err(error!(
                BadCopyData,
                "Line {} holds the columns' names, and would be loaded as a row.", record.line
            )
            .with_hint(hint));
        }
        self.texts.iter_mut().zip(fields).for_each(|(column, field)| column.append_option(field));
        self.lines.push(record.line);
        self.bytes += record.bytes.len();
        Ok(())
    }

    /// The column that each field names, if all do.
    fn positions(&self, fields: &[Option<&str>]) -> Option<Vec<usize>> {
        fields.iter().map(|field| find_field(&self.columns, (*field)?.trim())).collect()
    }

    /// Postgres ignores a header's names. Levee does too, unless they show that values would go into the wrong columns.
    fn check_header(&self, fields: &[Option<&str>], record: &Record) -> Result<()> {
        let names: Vec<_> = fields.iter().map(|name| name.unwrap_or_default().trim()).collect();
        let in_place = |(name, column): (&&str, &Field)| same_name(name, &column.name);
        let misplaced =
            |(name, column): (&&str, &Field)| !in_place((name, column)) && find_field(&self.columns, name).is_some();
        let wrong = match self.format.header {
            Header::Match if names.len() != self.columns.len() => return Err(self.miscounted(record)),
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

    fn miscounted(&self, record: &Record) -> Error {
        let (found, wanted) = (record.ends.len(), self.columns.len());
        let separates = |(other, _): &&(u8, &str)| {
            *other != self.format.delimiter
                && record.bytes.iter().filter(|byte| *byte == other).count() + 1 >= wanted.max(2)
        };
        let hint = match DELIMITERS.iter().find(separates) {
            Some((b',', _)) if self.format.kind == Kind::Text => {
                "It looks like CSV: add the option FORMAT csv.".to_owned()
            }
            Some((_, spelled)) => {
                format!("Its values seem to be separated by {spelled}: add the option DELIMITER {spelled}.")
            }
            None if self.seen <= 2 && found == 1 => "If it is a title or a remark, remove it.".to_owned(),
            None => "List the file's columns after the table's name, and quote any value that holds the delimiter."
                .to_owned(),
        };
        error!(BadCopyData, "Line {} has {found} values, and {wanted} are expected.", record.line).with_hint(hint)
    }

    pub(super) fn is_full(&self) -> bool {
        self.lines.len() >= BATCH_ROWS || self.bytes >= BATCH_BYTES
    }

    /// The rows so far.
    pub(super) fn take(&mut self) -> Result<RecordBatch> {
        let texts: Vec<_> = self.texts.iter_mut().map(StringBuilder::finish).collect();
        let columns =
            texts.iter().zip(&self.columns).map(|(texts, column)| self.typed(texts, column)).collect::<Result<_>>()?;
        self.bytes = 0;
        batch_of(arrow_schema(&self.columns, &self.zone), columns, std::mem::take(&mut self.lines).len())
    }

    fn typed(&self, texts: &StringArray, column: &Field) -> Result<ArrayRef> {
        from_text(texts, &column.data_type, &self.zone).map_err(|bad| {
            let fails = |row: &usize| from_text(&texts.slice(*row, 1), &column.data_type, &self.zone).is_err();
            let line = self.lines[(0..texts.len()).find(fails).unwrap_or(0)];
            bad.with_detail(format_args!("On line {line}, in column `{}`.", column.name))
        })
    }
}
