//! Some columns of CSV, JSON, Parquet or Avro files that are in no Delta table.

use std::ops::Range;
use std::sync::Arc;
use std::task::Poll;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, stream};
use levee_error::Result;
use levee_import::{File, FileRows, Source, Tracing};
use levee_memory::Share;
use levee_schema::Field;
use levee_values::batch_of;
use serde::{Deserialize, Serialize};

use crate::metadata::{Facts, Origin, metadata_column};
use crate::{Interrupt, RowStream, TRACE_COLUMN};

/// What each core may hold of a file, as bytes and as rows.
const READ_AHEAD_BYTES: u64 = 8 << 20;

/// Files that are read as one table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileSet {
    /// The files, and how they are read.
    pub source: Arc<Source>,
    /// The columns that they are read as. `_metadata` follows them, unless one has that name.
    pub columns: Vec<Field>,
    /// Whether a last column has each row's [trace](levee_import::Trace), and what that tells.
    pub tracing: Option<Tracing>,
    /// Counts the rows that are read.
    #[serde(skip)]
    pub interrupt: Interrupt,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FileScan {
    pub table: FileSet,
    pub wanted: Vec<usize>,
    #[serde(with = "crate::arrow_serde::schema")]
    pub schema: SchemaRef,
}

impl FileSet {
    pub(crate) fn all_columns(&self) -> Vec<Field> {
        let metadata = metadata_column(&self.columns, Facts::File);
        let trace =
            self.tracing.map(|tracing| Field::new(TRACE_COLUMN, self.source.trace_type(&self.columns, tracing)));
        self.columns.iter().cloned().chain(metadata).chain(trace).collect()
    }
}

impl FileScan {
    pub(crate) async fn read(
        &self,
        (number, bytes): (usize, Range<u64>),
        memory: &Share,
    ) -> Result<RowStream<'static>> {
        let (FileSet { source, columns, tracing, interrupt }, scan) = (&self.table, self.clone());
        let own: Vec<_> = self.wanted.iter().copied().filter(|index| *index < columns.len()).collect();
        memory.admit(source.files[number].meta.size.min(READ_AHEAD_BYTES) as usize).await?;
        let (progress, files) = (interrupt.clone(), u64::from(bytes.start == 0));
        let meter = Arc::new(move |bytes| progress.count_copied(0, bytes));
        let rows = source.read((number, bytes), (columns, &own), *tracing, meter).await?;
        let progress = interrupt.clone();
        let end = stream::poll_fn(move |_| {
            progress.count_copied(files, 0);
            Poll::Ready(None)
        });
        Ok(rows.map(move |rows| scan.output(number, rows?)).chain(end).boxed())
    }

    fn output(&self, number: usize, FileRows { columns, trace, rows }: FileRows) -> Result<RecordBatch> {
        let (mut read, mut columns) = (columns.into_iter(), Vec::new());
        for (index, field) in self.wanted.iter().zip(self.schema.fields()) {
            match field.name().as_str() {
                _ if *index < self.table.columns.len() => columns.extend(read.next()),
                TRACE_COLUMN => columns.extend(trace.clone()),
                _ => columns.push(self.metadata(&self.table.source.files[number], rows)?),
            }
        }
        batch_of(self.schema.clone(), columns, rows).inspect(|batch| self.table.interrupt.count_read(batch))
    }

    fn metadata(&self, file: &File, rows: usize) -> Result<ArrayRef> {
        let (size, modified) = (file.meta.size, file.meta.last_modified.timestamp_micros());
        Origin { location: &file.location, size, modified }.values(
            rows,
            &self.table.source.reading.spelling.zone,
            Vec::new(),
        )
    }
}
