//! CSV, JSON and Parquet files, as a table that a query can scan.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, StructArray};
use arrow::datatypes::{Int64Type, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, TableSource, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::StreamExt;
use levee_error::Result;
use levee_import::{FileRows, Source};
use levee_schema::{DataType, Field};
use levee_values::{Arrow, batch_of};
use serde::{Deserialize, Serialize};

use crate::scan::{Part, Scan, Scanned};
use crate::{FILE_COLUMN, Interrupt, ROW_COLUMN, RowStream, folded_schema};

pub const METADATA_COLUMN: &str = "_metadata";

/// A column that tells where a row is from.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Provenance {
    /// For users.
    Metadata,
    /// The file's position in the source.
    File,
    Line,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileSet {
    pub source: Arc<Source>,
    pub columns: Vec<Field>,
    /// These follow the files' own columns.
    pub provenance: Vec<Provenance>,
    #[serde(skip)]
    pub interrupt: Interrupt,
}

impl Provenance {
    pub fn field(self) -> Field {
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

impl FileSet {
    /// The table, and all its columns.
    pub fn into_source(self) -> (Arc<dyn TableSource>, Vec<Field>) {
        let columns = self.all_columns();
        (provider_as_source(Arc::new(self)), columns)
    }

    fn all_columns(&self) -> Vec<Field> {
        self.columns.iter().cloned().chain(self.provenance.iter().map(|extra| extra.field())).collect()
    }
}

#[async_trait]
impl TableProvider for FileSet {
    fn schema(&self) -> SchemaRef {
        folded_schema(&self.all_columns(), &self.source.reading.spelling.zone)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _limit: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let all = self.schema();
        let wanted = projection.cloned().unwrap_or_else(|| (0..all.fields().len()).collect());
        let schema = Arc::new(all.project(&wanted)?);
        Ok(Scan::plan(Scanned::Files(FileScan { table: self.clone(), wanted, schema }), session.config()))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FileScan {
    pub table: FileSet,
    wanted: Vec<usize>,
    #[serde(with = "crate::portable::schema")]
    pub schema: SchemaRef,
}

impl FileScan {
    pub(crate) async fn read(&self, (number, bytes): Part) -> Result<RowStream<'static>> {
        let (FileSet { source, columns, .. }, scan) = (&self.table, self.clone());
        let own: Vec<_> = self.wanted.iter().copied().filter(|index| *index < columns.len()).collect();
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
