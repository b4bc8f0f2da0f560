//! Rows of text on their way to typed columns, each with the line that it came from.
//!
//! A whole column is parsed at once, which is fast but does not tell which row was bad. Only after a failure is the row
//! found, by bisection, so that the error can name its line.

use std::ops::Range;

use arrow::array::{ArrayRef, StringBuilder};
use levee_error::{Error, Result};
use levee_schema::Field;

use crate::ValueFormat;

/// Collects records as columns of text.
pub struct Cells {
    texts: Vec<StringBuilder>,
    /// The line that each row starts on.
    pub lines: Vec<u64>,
}

/// The first row of many that `attempt` fails for. It must judge each row by itself.
pub fn first_failure<T>(rows: usize, attempt: impl Fn(Range<usize>) -> Result<T>) -> Option<(usize, Error)> {
    let mut suspects = 0..rows;
    while suspects.len() > 1 {
        let middle = suspects.start.midpoint(suspects.end);
        suspects = if attempt(suspects.start..middle).is_err() { suspects.start..middle } else { middle..suspects.end };
    }
    Some(suspects.start).filter(|row| *row < rows).zip(attempt(suspects).err())
}

/// Parses a column's rows, and says where the first that fails stands.
pub(crate) fn parse_with_location(
    column: &Field,
    lines: &[u64],
    parse: impl Fn(Range<usize>) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    parse(0..lines.len()).map_err(|bad| match first_failure(lines.len(), &parse) {
        Some((row, bad)) => bad.adding(format_args!("It is on line {}, in column `{}`.", lines[row], column.name)),
        None => bad,
    })
}

impl Cells {
    /// An empty collection with this many columns.
    pub fn new(columns: usize) -> Self {
        Self { texts: (0..columns).map(|_| StringBuilder::with_capacity(0, 0)).collect(), lines: Vec::new() }
    }

    /// Takes a value for each column.
    pub fn push<'a>(&mut self, line: u64, values: impl Iterator<Item = Option<&'a str>>) {
        self.texts.iter_mut().zip(values).for_each(|(column, value)| column.append_option(value));
        self.lines.push(line);
    }

    /// Takes the texts out as arrays of the columns' types. Fails at the first bad value of the first column that has
    /// one, and names its line.
    pub fn parse(&mut self, columns: &[Field], spelling: &ValueFormat) -> Result<Vec<ArrayRef>> {
        let parse = |(texts, column): (&mut StringBuilder, &Field)| {
            let texts = texts.finish();
            parse_with_location(column, &self.lines, |rows| {
                spelling.parse(&texts.slice(rows.start, rows.len()), &column.data_type)
            })
        };
        self.texts.iter_mut().zip(columns).map(parse).collect()
    }

    pub(crate) fn parse_or_null(&mut self, columns: &[Field], spelling: &ValueFormat) -> Result<Vec<ArrayRef>> {
        let pairs = self.texts.iter_mut().zip(columns);
        pairs.map(|(texts, column)| spelling.parse_or_null(&texts.finish(), &column.data_type)).collect()
    }
}
