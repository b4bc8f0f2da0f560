//! The first records of a CSV file: the names that they give its columns, and whether they are what the options say.
//!
//! A title that is taken for the header, or a row that is, loses data without any error. So these are looked for, and
//! refused with the option that settles them. An option that is given is never doubted.

use std::collections::HashSet;

use levee_error::{Result, error, refuse};
use levee_schema::{Field, MAX_FIELDS, find_by_any_name, fold};
use levee_values::parse_moment;

use crate::dates::Spelled;
use crate::numbers::Literal;
use crate::{Dialect, ReadOptions, Records};

const SAMPLE_RECORDS: usize = 20;

/// The first records that are not empty.
pub(crate) struct Sample(Vec<Record>);

/// Its values have no spaces around them. A malformed one has none.
struct Record {
    line: u64,
    values: Vec<String>,
}

/// Whether a value could be a name, and is not plainly data.
fn is_word(value: &str) -> bool {
    Literal::of(value).is_none() && parse_moment(value).is_none() && Spelled::of(value).is_none()
}

impl Record {
    fn filled(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Its width without the empty values at its end.
    fn extent(&self) -> usize {
        self.values.iter().rposition(|value| !value.is_empty()).map_or(0, |last| last + 1)
    }

    fn named(&self, columns: &[Field]) -> usize {
        self.filled().filter(|value| find_by_any_name(columns, value).is_some()).count()
    }

    fn names_only(&self, columns: &[Field]) -> bool {
        self.extent() > 0 && self.named(columns) == self.filled().count()
    }
}

impl Sample {
    pub(crate) fn of(text: &str, line: u64, dialect: &Dialect) -> Self {
        let mut records = Records::new(text, line, dialect);
        let next = || {
            records.advance_to_row(false).then(|| {
                let values = records.names().into_iter().filter(|_| records.fault.is_none()).map(str::to_owned);
                Record { line: records.line, values: values.collect() }
            })
        };
        Self(std::iter::from_fn(next).take(SAMPLE_RECORDS).collect())
    }

    pub(crate) fn widths(&self) -> impl Iterator<Item = usize> + Clone {
        self.0.iter().map(|record| record.values.len())
    }

    /// The width that most records have. Of two it is the earlier.
    pub(crate) fn usual_width(&self) -> usize {
        let count = |width: &usize| self.widths().filter(|other| other == width).count();
        self.widths().filter(|width| *width > 0).min_by_key(|width| std::cmp::Reverse(count(width))).unwrap_or(0)
    }

    /// How many of these columns the first record names.
    pub(crate) fn named_in_first(&self, columns: &[Field]) -> usize {
        self.0.first().map_or(0, |first| first.named(columns))
    }

    /// A word above numbers is a name for sure. Without one, a number in the first record is likely data.
    fn starts_with_data(&self) -> bool {
        let Some((first, later)) = self.0.split_first() else { return false };
        let heads_data = |(at, name): (usize, &String)| {
            let mut below = later.iter().filter_map(|record| record.values.get(at)).filter(|value| !value.is_empty());
            !name.is_empty() && is_word(name) && below.next().is_some_and(|value| !is_word(value))
        };
        !first.filled().all(is_word) && !first.values.iter().enumerate().any(heads_data)
    }
}

/// The number of lines above the header, if the first record is not that.
///
/// A header names the `columns`, or is the first record as wide as the table, below narrower ones.
pub(crate) fn title_lines(Sample(records): &Sample, columns: &[Field]) -> Option<u64> {
    let first = records.first().filter(|first| first.named(columns) == 0)?;
    let names_columns = |record: &&Record| record.named(columns) > 1 || record.names_only(columns);
    let by_shape = || {
        let widest = records.iter().map(Record::extent).max()?;
        let position = records.iter().position(|record| record.extent() == widest).filter(|at| *at > 0)?;
        let (header, later) = (&records[position], &records[position + 1..]);
        let alike = later.iter().filter(|record| record.values.len() == header.values.len()).count();
        let stands_out = first.values.len() < header.values.len() || later.iter().any(|row| !row.filled().all(is_word));
        let is_header = first.extent() == 1 || (header.filled().all(is_word) && stands_out);
        (alike * 2 > later.len() && is_header).then_some(header)
    };
    records.iter().find(names_columns).or_else(by_shape).map(|header| header.line - 1)
}

/// Refuses a file whose first record is not what the options leave it to be. It may name these `columns`.
pub(crate) fn check_start(sample: &Sample, reading: &ReadOptions, columns: &[Field]) -> Result<()> {
    let Some(first) = sample.0.first() else { return Ok(()) };
    let line = first.line;
    if reading.header
        && reading.layout.skip_rows.is_none()
        && let Some(lines) = title_lines(sample, columns)
    {
        return Err(error!(BadCopyData, "Line {line} seems to be a title, and line {} the header.", lines + 1)
            .with_hint(format!("Set the option skipRows to {lines}, or to 0 if line {line} is the header.")));
    }
    match (reading.states_header, reading.header) {
        (false, true) if first.named(columns) == 0 && sample.starts_with_data() => {
            Err(error!(BadCopyData, "Line {line} looks like a row of data, and would be taken for the header.")
                .with_hint("Set the option header to false, or to true if those are the columns' names."))
        }
        (false, false) if first.names_only(columns) => {
            Err(error!(CopyIntoMismatch, "The columns' names stand on line {line}, and would be loaded as a row.")
                .with_hint("Add FORMAT_OPTIONS ('header' = 'true'), or 'false' if that is a row."))
        }
        _ => Ok(()),
    }
}

/// The names of a file's columns, and those of them that were numbered to tell them from an earlier one.
///
/// Columns at the end that have neither a name nor a value in the first chunk are left out: Excel writes such.
pub(crate) fn names(text: &str, line: u64, dialect: &Dialect, has_header: bool) -> Result<(Vec<String>, Vec<String>)> {
    let mut records = Records::new(text, line, dialect);
    let written = match records.advance_to_row(false) {
        true if has_header && let Some(fault) = records.fault.take() => return Err(fault),
        true if has_header => records.names().into_iter().map(str::to_owned).collect(),
        _ => vec![String::new(); Sample::of(text, line, dialect).usual_width()],
    };
    let mut width = written.iter().rposition(|name| !name.is_empty()).map_or(written.len(), |last| last + 1);
    while width < written.len() && records.advance() {
        let filled = records.names().iter().take(written.len()).rposition(|value| !value.is_empty());
        width = width.max(filled.map_or(0, |last| last + 1));
    }
    if width > MAX_FIELDS {
        refuse!(LimitExceeded, "There are over {MAX_FIELDS} columns on line {line}.");
    }
    let names = unique_names(&written[..width]);
    let renamed = names.iter().zip(&written).filter(|(name, own)| name != own && !own.is_empty());
    let renamed = renamed.map(|(name, _)| name.clone()).collect();
    Ok((names, renamed))
}

/// A header's names, of which an empty one becomes `_c<position>`, and a repeated `a` becomes `a_1`.
pub fn unique_names(written: &[impl AsRef<str>]) -> Vec<String> {
    let mut taken: HashSet<_> = written.iter().map(|name| fold(name.as_ref())).collect();
    let mut met = HashSet::new();
    let unique = |(position, name): (usize, &str)| {
        if !name.is_empty() && met.insert(fold(name)) {
            return name.to_owned();
        }
        let stem = if name.is_empty() { format!("_c{position}") } else { name.to_owned() };
        let mut choices = std::iter::once(stem.clone()).chain((1..).map(|number: u32| format!("{stem}_{number}")));
        choices.find(|choice| taken.insert(fold(choice))).unwrap_or_default()
    };
    written.iter().map(AsRef::as_ref).enumerate().map(unique).collect()
}
