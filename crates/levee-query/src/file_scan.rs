//! Some columns of CSV, JSON or Parquet files that are in no Delta table.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, StructArray};
use arrow::datatypes::{Int64Type, SchemaRef};
use futures::StreamExt;
use levee_error::Result;
use levee_import::{FileRows, Source};
use levee_memory::Share;
use levee_schema::{DataType, Field};
use levee_values::{Arrow, batch_of};
use serde::{Deserialize, Serialize};

use crate::{FILE_COLUMN, Interrupt, METADATA_COLUMN, ROW_COLUMN, RowStream};

/// What each core may hold of a file, as bytes and as rows.
const READ_AHEAD_BYTES: u64 = 8 << 20;

/// A column that tells where a row is from.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Provenance {
    /// For users.
    Metadata,
    /// The file's position in the source.
    File,
    /// The line of a text file, or the row of a Parquet file.
    Line,
}

/// Files that are read as one table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileSet {
    /// The files, and how they are read.
    pub source: Arc<Source>,
    /// The columns that they are read as.
    pub columns: Vec<Field>,
    /// These follow the files' own columns.
    pub provenance: Vec<Provenance>,
    /// Counts the rows that are read.
    #[serde(skip)]
    pub interrupt: Interrupt,
}

impl Provenance {
    pub(crate) fn field(self) -> Field {
        match self {
            Self::Metadata => {
                let names = ["file_path", "file_name"].map(|name| Field::new(name, DataType::String));
                Field::new(METADATA_COLUMN, DataType::Struct(names.into()))
            }
            Self::File => Field::new(FILE_COLUMN, DataType::Long),
            Self::Line => Field::new(ROW_COLUMN, DataType::Long),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FileScan {
    pub table: FileSet,
    pub wanted: Vec<usize>,
    #[serde(with = "crate::arrow_serde::schema")]
    pub schema: SchemaRef,
}

impl FileScan {
    pub(crate) async fn read(
        &self,
        (number, bytes): (usize, Range<u64>),
        memory: &Share,
    ) -> Result<RowStream<'static>> {
        let (FileSet { source, columns, .. }, scan) = (&self.table, self.clone());
        let own: Vec<_> = self.wanted.iter().copied().filter(|index| *index < columns.len()).collect();
        memory.admit(source.files[number].meta.size.min(READ_AHEAD_BYTES) as usize).await?;
        let rows = source.read(&source.files[number], bytes, columns, &own).await?;
        Ok(rows.map(move |rows| scan.output(number, rows?)).boxed())
    }

    fn output(&self, number: usize, FileRows { columns, lines }: FileRows) -> Result<RecordBatch> {
        let (file, rows, mut read) = (&self.table.source.files[number], lines.len(), columns.into_iter());
        let repeated = |text: &str| Arc::new(StringArray::new_repeated(text, rows)) as ArrayRef;
        let mut columns: Vec<ArrayRef> = Vec::new();
        for index in &self.wanted {
            match index.checked_sub(self.table.columns.len()).map(|extra| self.table.provenance[extra]) {
                None => columns.extend(read.next()),
                Some(Provenance::File) => columns.push(Arc::new(Int64Array::from_value(number as i64, rows))),
                Some(Provenance::Line) => columns.push(Arc::new(lines.unary::<_, Int64Type>(u64::cast_signed))),
                Some(Provenance::Metadata) => {
                    let names =
                        [("file_path", repeated(&file.location), true), ("file_name", repeated(file.name()), true)];
                    columns.push(Arc::new(StructArray::from(
                        RecordBatch::try_from_iter_with_nullable(names).or_internal()?,
                    )));
                }
            }
        }
        batch_of(self.schema.clone(), columns, rows).inspect(|batch| self.table.interrupt.count_read(batch))
    }
}
