//! The column `_metadata`, which tells where a row is from.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, StructArray, TimestampMicrosecondArray};
use levee_error::Result;
use levee_schema::{DataType, Field, find_field};
use levee_values::{Arrow, Zone};

use crate::METADATA_COLUMN;

const FIELDS: [(&str, DataType); 7] = [
    ("file_path", DataType::String),
    ("file_name", DataType::String),
    ("file_size", DataType::Long),
    ("file_modification_time", DataType::Timestamp),
    ("row_index", DataType::Long),
    ("row_id", DataType::Long),
    ("row_commit_version", DataType::Long),
];

/// How many of the fields there are.
#[derive(Clone, Copy)]
pub(crate) enum Facts {
    File = 4,
    TableRow = 5,
    TrackedRow = 7,
}

/// The column, unless one of a table's own has its name.
pub(crate) fn metadata_column(own: &[Field], facts: Facts) -> Option<Field> {
    let fields = FIELDS.into_iter().take(facts as usize).map(|(name, data_type)| Field::new(name, data_type));
    find_field(own, METADATA_COLUMN).is_none().then(|| Field::new(METADATA_COLUMN, DataType::Struct(fields.collect())))
}

/// A file, as the column describes it.
pub(crate) struct Origin<'a> {
    pub location: &'a str,
    pub size: u64,
    /// In microseconds.
    pub modified: i64,
}

impl Origin<'_> {
    /// The column for so many of its rows. `of_rows` are the fields that follow the file's.
    pub(crate) fn values(&self, rows: usize, zone: &Zone, of_rows: Vec<ArrayRef>) -> Result<ArrayRef> {
        let of_file: [ArrayRef; 4] = [
            Arc::new(StringArray::new_repeated(self.location, rows)),
            Arc::new(StringArray::new_repeated(self.location.rsplit('/').next().unwrap_or_default(), rows)),
            Arc::new(Int64Array::from_value(self.size.cast_signed(), rows)),
            Arc::new(TimestampMicrosecondArray::from_value(self.modified, rows).with_timezone(zone.label())),
        ];
        let fields =
            FIELDS.iter().zip(of_file.into_iter().chain(of_rows)).map(|((name, _), values)| (name, values, true));
        Ok(Arc::new(StructArray::from(RecordBatch::try_from_iter_with_nullable(fields).or_internal()?)))
    }
}
