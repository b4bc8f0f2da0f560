//! A piece of a file, decoded, and the decision about what in it does not fit.
//!
//! | | Strict | Rescued | Quarantined | Lenient |
//! |---|---|---|---|---|
//! | A value of another type | error | rescued | the row's fault | NULL |
//! | A value with no column or field | error | rescued | error | ignored |
//! | A row that cannot be parsed | error | error | the row's fault | NULLs |
//!
//! Rescuing comes first, so under both options only the last kind is a fault.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use levee_error::{Result, error};
use levee_schema::Field;
use levee_values::{Style, render};

use crate::converted::{Cause, Converted, Misfit};
use crate::rescue::rescued;
use crate::trace::struct_of;
use crate::{BadRow, Trace, Tracing};

/// Rows, with all that is wrong with them.
pub struct Decoded {
    /// Each row's line, or in Parquet and Avro its position, from 1.
    pub(crate) lines: Vec<u64>,
    pub(crate) columns: Vec<Converted>,
    /// The values that have no column.
    pub(crate) others: Vec<Misfit>,
    /// The rows that could not be parsed, which are NULL in every column.
    pub(crate) malformed: BTreeMap<usize, BadRow>,
    pub(crate) originals: Originals,
}

/// The rows as they were before any cast.
pub(crate) enum Originals {
    /// The text of each column.
    Texts(Vec<ArrayRef>),
    /// The text of each JSON object, if that is kept.
    Objects(Option<ArrayRef>),
    /// A struct of the file's own columns. A row whose values fit is told by those, since its type is the same for all
    /// files.
    Stored(ArrayRef),
}

/// What becomes of misfits.
#[derive(Clone, Copy)]
pub struct Handling<'a> {
    /// The name of the rescued column, and the file's path.
    pub(crate) rescue: Option<(&'a str, &'a str)>,
    pub(crate) is_lenient: bool,
    /// The file's number and what its traces tell, if the rows get any.
    pub(crate) tracing: Option<(usize, Tracing)>,
    /// What places are counted in: `line` or `row`.
    pub(crate) unit: &'a str,
}

/// A batch of one file's rows.
pub struct FileRows {
    /// The wanted columns, and then the rescued one.
    pub columns: Vec<ArrayRef>,
    /// A [`Trace`], if that was asked for.
    pub trace: Option<ArrayRef>,
    /// How many there are.
    pub rows: usize,
}

impl Handling<'_> {
    /// For the rows that a client sends.
    pub fn of_client(tracing: Tracing) -> Self {
        Self { rescue: None, is_lenient: false, tracing: Some((0, tracing)), unit: "line" }
    }
}

impl Decoded {
    /// The rows, whose `columns` these are. Fails at the first bad one, unless `handling` has a place for it.
    pub fn settle(self, columns: &[Field], handling: Handling<'_>) -> Result<FileRows> {
        let Self { lines, columns: converted, others, malformed: mut bad_rows, originals } = self;
        let (mut values, mut misfits, mut rounded) = (Vec::new(), Vec::new(), Vec::new());
        for (column, own) in columns.iter().zip(converted) {
            values.push(own.values);
            misfits.extend(own.misfits.into_iter().map(|misfit| misfit.under(&column.name)));
            rounded.push((column, own.rounded));
        }
        misfits.extend(others);
        match handling.rescue {
            Some((_, file)) => values.push(Arc::new(rescued(&misfits, lines.len(), file))),
            None if handling.is_lenient => bad_rows.clear(),
            None => {
                for misfit in misfits {
                    blame(misfit, columns, (&lines, handling.unit), &originals, &mut bad_rows)?;
                }
            }
        }
        let keeps_faults = matches!(handling.tracing, Some((_, Tracing::Faults)));
        if !keeps_faults && let Some((_, first)) = bad_rows.pop_first() {
            return Err(first.cause);
        }
        let names = Field::names(columns).chain(handling.rescue.map(|(name, _)| name)).map(str::to_owned);
        let original = match originals {
            _ if !keeps_faults => None,
            Originals::Objects(objects) => objects,
            Originals::Texts(texts) => {
                let rescued = values[texts.len()..].iter().cloned();
                Some(struct_of(names.zip(texts.into_iter().chain(rescued)).collect(), lines.len())?)
            }
            Originals::Stored(_) => Some(struct_of(names.zip(values.iter().cloned()).collect(), lines.len())?),
        };
        let trace = handling.tracing.map(|(file, _)| Trace::build((file, &lines), bad_rows, original, &rounded));
        Ok(FileRows { columns: values, trace: trace.transpose()?, rows: lines.len() })
    }
}

/// Makes a misfit the fault of its row, unless that has one. Fails if it is the fault of the schema.
fn blame(
    Misfit { row, keys, cause, .. }: Misfit,
    columns: &[Field],
    (lines, unit): (&[u64], &str),
    originals: &Originals,
    bad_rows: &mut BTreeMap<usize, BadRow>,
) -> Result<()> {
    let (line, column) = (lines[row], keys.iter().rev().map(String::as_str).collect::<Vec<_>>().join("."));
    let cause = match cause {
        _ if bad_rows.contains_key(&row) => return Ok(()),
        Cause::Unfit(cause) => cause.adding(format_args!("It is on {unit} {line}, in column `{column}`.")),
        Cause::Unknown(path) => {
            return Err(error!(CopyIntoMismatch, "There is no column `{path}` for the value on {unit} {line}.")
                .with_detail(format_args!("The columns are {}.", Field::list(columns)))
                .with_hint(
                    "To add it, use COPY_OPTIONS ('mergeSchema' = 'true'). To keep it aside, set rescuedDataColumn.",
                ));
        }
    };
    let data = if let Originals::Stored(stored) = originals { Some(render(stored, row, Style::Json)?) } else { None };
    bad_rows.insert(row, BadRow { cause, data });
    Ok(())
}
