//! Rows of text on their way to typed columns, each with the line that it came from.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringBuilder};
use levee_error::{Error, Result};
use levee_schema::{ColumnPath, Field};
use serde_json::Value;

use crate::converted::Misfit;
use crate::decoded::Originals;
use crate::dialect::count_lines;
use crate::typed::Converter;
use crate::{BadRow, Decoded, Findings, ValueFormat};

/// Collects records as columns of text.
pub struct Cells {
    texts: Vec<StringBuilder>,
    lines: Vec<u64>,
    others: Vec<Misfit>,
    malformed: BTreeMap<usize, BadRow>,
}

impl Cells {
    /// An empty collection with this many columns, for the records of a text.
    pub fn new(columns: usize, text: &str) -> Self {
        let share = text.len() / columns.max(1);
        let rows = (count_lines(text.as_bytes()) as usize + 1).min(share);
        let texts = (0..columns).map(|_| StringBuilder::with_capacity(rows, share)).collect();
        Self { texts, lines: Vec::new(), others: Vec::new(), malformed: BTreeMap::new() }
    }

    /// Whether it has no row.
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Takes a value for each column.
    pub fn push<'a>(&mut self, line: u64, values: impl Iterator<Item = Option<&'a str>>) {
        self.texts.iter_mut().zip(values).for_each(|(column, value)| column.append_option(value));
        self.lines.push(line);
    }

    /// Takes a row that could not be parsed.
    pub fn push_malformed(&mut self, line: u64, text: &str, cause: Error) {
        self.malformed.insert(self.lines.len(), BadRow { cause, data: Some(text.to_owned()) });
        self.push(line, std::iter::repeat(None));
    }

    /// Takes a value of the last row that has no column.
    pub(crate) fn push_other(&mut self, name: &str, text: &str) {
        let json = Value::from(text).to_string();
        self.others.push(Misfit::unknown(self.lines.len() - 1, &ColumnPath::default(), name, json));
    }

    /// Reads the texts as values of the columns' types.
    pub fn parse(mut self, columns: &[Field], spelling: &ValueFormat, findings: &Findings) -> Result<Decoded> {
        let converter = Converter { spelling, findings, is_text: true, ignores_other_fields: false };
        let (mut originals, mut converted) = (Vec::new(), Vec::new());
        for (texts, column) in self.texts.iter_mut().map(StringBuilder::finish).zip(columns) {
            let json = |row| Ok(Value::from(texts.value(row)).to_string());
            converted.push(converter.parse(&texts, &column.data_type, &ColumnPath::of(&column.name), json)?);
            originals.push(Arc::new(texts) as ArrayRef);
        }
        let Self { lines, others, malformed, .. } = self;
        Ok(Decoded { lines, columns: converted, others, malformed, originals: Originals::Texts(originals) })
    }
}
