//! Some columns of some of a Delta table's files.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::common::stats::Precision;
use futures::StreamExt;
use levee_data::{FileReader, Querying, Rows, coded_schema, is_read_in_blocks};
use levee_delta::DataFile;
use levee_error::Result;
use levee_memory::Share;
use levee_schema::Definition;
use levee_store::Folder;
use levee_values::{Zone, batch_of};
use serde::{Deserialize, Serialize};

use crate::join_keys::{AmongKeys, JoinKeys};
use crate::metadata::Origin;
use crate::{Interrupt, METADATA_COLUMN, ROW_COLUMN, RowStream};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TableScan {
    pub folder: Folder,
    pub definition: Arc<Definition>,
    pub zone: Zone,
    #[serde(with = "crate::arrow_serde::schema")]
    pub schema: SchemaRef,
    /// Positions among the table's columns. One past its last is known by its name in `schema`.
    pub columns: Vec<usize>,
    /// The files to read, each with its number.
    pub files: Arc<[(usize, Arc<DataFile>)]>,
    pub skipped: usize,
    /// What it knows of the query's condition. A worker does without, and neither skips rows nor caches them.
    #[serde(skip)]
    pub querying: Querying,
    /// Those that come from the joins above.
    #[serde(skip)]
    pub keys: Vec<Arc<AmongKeys>>,
    pub counts_from_log: bool,
    #[serde(skip)]
    pub interrupt: Interrupt,
}

impl TableScan {
    pub(crate) fn of_files(&self, files: Range<usize>) -> Self {
        Self { files: self.files[files].into(), ..self.clone() }
    }

    /// The same scan, free to drop the rows whose `column` is not among `keys`. Nothing if that would not pay.
    pub(crate) fn among(&self, column: usize, keys: &Arc<JoinKeys>) -> Option<Self> {
        let (position, mut scan) = (self.position_in_blocks(column)?, self.clone());
        scan.keys.push(AmongKeys::new(keys.clone(), position));
        Some(scan)
    }

    /// The same scan, with a column of texts left in its dictionaries. Nothing if that would not pay.
    pub(crate) fn coded(&self, column: usize) -> Option<Self> {
        let (position, mut scan) = (self.position_in_blocks(column)?, self.clone());
        scan.querying.coded.push(position);
        Some(Self { schema: coded_schema(&self.schema, &[column]), ..scan })
    }

    /// A column's position among those of the file reader, if it is one of them and some file is read in blocks.
    fn position_in_blocks(&self, column: usize) -> Option<usize> {
        let is_own = |at: &&usize| **at < self.definition.columns.len();
        (is_own(&&self.columns[column]) && self.files.iter().any(|(_, file)| is_read_in_blocks(file)))
            .then(|| self.columns[..column].iter().filter(is_own).count())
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
        let mut columns: Vec<_> =
            self.columns.iter().filter_map(|&at| self.definition.columns.get(at).cloned()).collect();
        let is_extra = |at: usize| self.columns[at] >= self.definition.columns.len();
        if self.definition.properties.row_tracking()
            && self.schema.column_with_name(METADATA_COLUMN).is_some_and(|(at, _)| is_extra(at))
        {
            columns.extend(self.definition.properties.tracking_columns());
        }
        let reader = FileReader::new(self.folder.clone(), self.definition.clone(), columns, self.zone.clone());
        let ((number, file), scan) = (self.files[index].clone(), self.clone());
        let rows = reader
            .for_query(self.querying().await)
            .with_batch_rows(batch_rows)
            .with_memory(memory)
            .read_part(&file, bytes)
            .await?;
        Ok(rows.map(move |rows| scan.output(number, &file, rows?)).boxed())
    }

    async fn querying(&self) -> Querying {
        let mut querying = self.querying.clone();
        for among in &self.keys {
            among.keys.wait().await;
            querying.tests.push(among.clone());
        }
        querying
    }

    fn output(&self, number: usize, file: &DataFile, Rows { batch, positions }: Rows) -> Result<RecordBatch> {
        let (width, rows) = (self.definition.columns.len(), batch.num_rows());
        self.interrupt.count_read(&batch);
        let (own, tracking) = batch.columns().split_at(self.columns.iter().filter(|at| **at < width).count());
        let (mut own, mut columns) = (own.iter().cloned(), Vec::new());
        let positions = || Arc::new(positions.unary::<_, Int64Type>(u64::cast_signed)) as ArrayRef;
        for (index, field) in self.columns.iter().zip(self.schema.fields()) {
            match field.name().as_str() {
                _ if *index < width => columns.extend(own.next()),
                ROW_COLUMN => columns.push(positions()),
                METADATA_COLUMN => {
                    let location = &self.folder.location_of(&self.folder.resolve(file.path())?);
                    let origin = Origin {
                        location,
                        size: file.size(),
                        modified: file.add.modification_time.saturating_mul(1000),
                    };
                    columns.push(origin.values(rows, &self.zone, [&[positions()], tracking].concat())?);
                }
                _ => columns.push(Arc::new(Int64Array::from_value(number as i64, rows))),
            }
        }
        batch_of(self.schema.clone(), columns, rows)
    }
}
