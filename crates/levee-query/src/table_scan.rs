//! Some columns of some of a Delta table's files.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::common::stats::Precision;
use futures::StreamExt;
use levee_data::{FileReader, Rows};
use levee_delta::{DataFile, FileFilter};
use levee_error::Result;
use levee_memory::Share;
use levee_schema::Definition;
use levee_store::Folder;
use levee_values::{Zone, batch_of};
use serde::{Deserialize, Serialize};

use crate::{Interrupt, RowStream};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TableScan {
    pub folder: Folder,
    pub definition: Arc<Definition>,
    pub zone: Zone,
    #[serde(with = "crate::arrow_serde::schema")]
    pub schema: SchemaRef,
    /// Positions among the table's columns. The two past its last are the number of a row's file, and its position
    /// there.
    pub columns: Vec<usize>,
    /// The files to read, each with its number.
    pub files: Arc<[(usize, Arc<DataFile>)]>,
    pub skipped: usize,
    /// The query's condition, if statistics can judge it. A worker does without, and skips no row group.
    #[serde(skip)]
    pub filter: Option<Arc<dyn FileFilter>>,
    pub counts_from_log: bool,
    #[serde(skip)]
    pub interrupt: Interrupt,
}

impl TableScan {
    pub(crate) fn of_files(&self, files: Range<usize>) -> Self {
        Self { files: self.files[files].into(), ..self.clone() }
    }

    pub(crate) fn row_count(&self) -> Precision<usize> {
        let rows = self.files.iter().map(|(_, file)| usize::try_from(file.live_rows()?).ok()).sum::<Option<usize>>();
        rows.map_or(Precision::Absent, if self.counts_from_log { Precision::Exact } else { Precision::Inexact })
    }

    pub(crate) async fn read(
        &self,
        (index, bytes): (usize, Range<u64>),
        batch_rows: usize,
        memory: &Share,
    ) -> Result<RowStream<'static>> {
        let columns = self.columns.iter().filter_map(|&index| self.definition.columns.get(index).cloned()).collect();
        let reader = FileReader::new(self.folder.clone(), self.definition.clone(), columns, self.zone.clone());
        let ((number, file), scan) = (self.files[index].clone(), self.clone());
        let rows = reader
            .with_filter(self.filter.clone())
            .with_batch_rows(batch_rows)
            .with_memory(memory)
            .read_part(&file, bytes)
            .await?;
        Ok(rows.map(move |rows| scan.output(number, rows?)).boxed())
    }

    fn output(&self, number: usize, Rows { batch, positions }: Rows) -> Result<arrow::array::RecordBatch> {
        let (width, rows) = (self.definition.columns.len(), batch.num_rows());
        self.interrupt.count_read(&batch);
        let mut read = batch.columns().iter().cloned();
        let column = |&index: &usize| -> Option<ArrayRef> {
            match index.checked_sub(width) {
                None => read.next(),
                Some(0) => Some(Arc::new(Int64Array::from_value(number as i64, rows))),
                Some(_) => Some(Arc::new(positions.unary::<_, Int64Type>(u64::cast_signed))),
            }
        };
        batch_of(self.schema.clone(), self.columns.iter().filter_map(column).collect(), rows)
    }
}
