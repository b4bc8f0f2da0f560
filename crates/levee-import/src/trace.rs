//! What the row pipeline has to know of a row besides its values: where it is from, and what reading it has done to it.
//!
//! This travels with the row, as one more column. So it stays true however a plan splits the rows, and on whichever
//! server they were read.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, Int64Array, StringArray, StructArray, new_null_array,
};
use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, Int64Type};
use levee_error::{Class, Error, Result, error};
use levee_schema::{DataType, Field};
use levee_values::{Arrow, Style, render};
use serde::{Deserialize, Serialize};

const FILE: usize = 0;
const LINE: usize = 1;
const FAULT: usize = 2;
const ORIGINAL: usize = 3;
/// Each further field tells of one column, whose name follows this.
const ROUNDED: &str = "rounded ";

/// What becomes of a row that cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tracing {
    /// It fails the statement.
    Places,
    /// It goes on, with its fault in its trace. Each trace then has the row as it was before any cast.
    Faults,
}

/// A row that its table does not get.
pub struct BadRow {
    /// What the statement would have failed with.
    pub cause: Error,
    /// The row as a JSON object, or its text if it could not be parsed. Nothing if its trace tells.
    pub data: Option<String>,
}

/// The traces of a batch's rows.
pub struct Trace<'a>(&'a StructArray);

/// A [`BadRow`] on its way: the class, message, detail and hint of its cause, and its data.
type Sent = (String, String, Option<String>, Option<String>, Option<String>);

fn may_round(column: &Field) -> bool {
    column
        .data_type
        .contains(&|inner| inner.is_temporal() || inner.is_float() || matches!(inner, DataType::Decimal(..)))
}

impl<'a> Trace<'a> {
    /// The type of the trace of rows that have these columns. `original` is STRING for JSON, or else a struct.
    pub fn data_type(columns: &[Field], original: DataType) -> DataType {
        let fixed =
            [("file", DataType::Long), ("line", DataType::Long), ("fault", DataType::String), ("original", original)];
        let rounded = |column: &Field| Field::new(format!("{ROUNDED}{}", column.name), DataType::Boolean);
        let fixed = fixed.into_iter().map(|(name, data_type)| Field::new(name, data_type));
        DataType::Struct(fixed.chain(columns.iter().filter(|column| may_round(column)).map(rounded)).collect())
    }

    /// The traces of rows of the file with this number. Each column comes with the rows in which it was rounded.
    pub fn build(
        (file, lines): (usize, &[u64]),
        bad_rows: BTreeMap<usize, BadRow>,
        original: Option<ArrayRef>,
        columns: &[(&Field, Vec<usize>)],
    ) -> Result<ArrayRef> {
        let (rows, no_text) = (lines.len(), new_null_array(&ArrowType::Utf8, lines.len()));
        let sent = |BadRow { cause, data }: &BadRow| {
            serde_json::json!([cause.class.name(), cause.message, cause.detail, cause.hint, data]).to_string()
        };
        let faults = || Arc::new((0..rows).map(|row| bad_rows.get(&row).map(sent)).collect::<StringArray>());
        let mut fields: Vec<(String, ArrayRef)> = vec![
            ("file".into(), Arc::new(Int64Array::from_value(file as i64, rows))),
            ("line".into(), Arc::new(Int64Array::from_iter_values(lines.iter().map(|line| line.cast_signed())))),
            ("fault".into(), if bad_rows.is_empty() { no_text.clone() } else { faults() }),
            ("original".into(), original.unwrap_or(no_text)),
        ];
        for (column, rounded) in columns.iter().filter(|(column, _)| may_round(column)) {
            let mut flags = BooleanBufferBuilder::new(rows);
            flags.append_n(rows, false);
            rounded.iter().for_each(|row| flags.set_bit(*row, true));
            fields.push((format!("{ROUNDED}{}", column.name), Arc::new(BooleanArray::from(flags.finish()))));
        }
        struct_of(fields, rows)
    }

    /// Reads a column that [`build`](Self::build) has made.
    pub fn of(column: &'a ArrayRef) -> Self {
        Self(column.as_struct())
    }

    /// A row's file, as its position among the source's, and its line there.
    pub fn place(&self, row: usize) -> (usize, i64) {
        let number = |field: usize| self.0.column(field).as_primitive::<Int64Type>().value(row);
        (number(FILE) as usize, number(LINE))
    }

    /// The rows that could not be read.
    pub fn bad_rows(&self) -> Result<BTreeMap<usize, BadRow>> {
        let faults = self.0.column(FAULT).as_string::<i32>();
        let bad_row = |row: usize| {
            let (class, message, detail, hint, data): Sent =
                serde_json::from_str(faults.value(row)).map_err(|cause| error!(Internal, "{cause}"))?;
            let cause = Error::new(Class::named(&class).unwrap_or(Class::Internal), message);
            let cause = hint.into_iter().fold(detail.into_iter().fold(cause, Error::with_detail), Error::with_hint);
            Ok((row, BadRow { cause, data }))
        };
        faults.nulls().map_or(Ok(BTreeMap::new()), |nulls| nulls.valid_indices().map(bad_row).collect())
    }

    /// A row as it was before any cast, as a JSON object. Nothing if that was not kept.
    pub fn original(&self, row: usize) -> Result<Option<String>> {
        let originals = self.0.column(ORIGINAL);
        let style = if originals.data_type().is_nested() { Style::Json } else { Style::Cast };
        originals.is_valid(row).then(|| render(originals, row, style)).transpose()
    }

    /// Each column that may have been rounded, with whether it was in each row.
    pub fn rounded(&self) -> impl Iterator<Item = (&'a str, &'a BooleanArray)> {
        let named = self.0.fields().iter().zip(self.0.columns()).skip(ORIGINAL + 1);
        named.map(|(field, flags)| (&field.name()[ROUNDED.len()..], flags.as_boolean()))
    }
}

/// Columns as one struct.
pub(crate) fn struct_of(columns: Vec<(String, ArrayRef)>, rows: usize) -> Result<ArrayRef> {
    let fields = columns.iter().map(|(name, values)| ArrowField::new(name, values.data_type().clone(), true)).collect();
    let values = columns.into_iter().map(|(_, values)| values).collect();
    Ok(Arc::new(StructArray::try_new_with_length(fields, values, None, rows).or_internal()?))
}
