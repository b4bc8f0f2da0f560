//! CSV, JSON, Parquet and Avro files, as a table that a query can scan.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, TableSource, TableType};
use datafusion::physical_plan::ExecutionPlan;
use levee_schema::Field;

use crate::file_scan::{FileScan, FileSet};
use crate::folded_schema;
use crate::scan::{Scan, Scanned};

impl FileSet {
    /// The table, and all its columns.
    pub fn into_source(self) -> (Arc<dyn TableSource>, Vec<Field>) {
        let columns = self.all_columns();
        (provider_as_source(Arc::new(self)), columns)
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
