//! A snapshot of a Delta table, as DataFusion plans with it.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableSource, TableType};
use datafusion::physical_plan::ExecutionPlan;
use levee_delta::{DataFile, FileFilter, Reads};
use levee_schema::{DataType, Definition, Field, fold};
use levee_store::Folder;
use levee_values::{Zone, arrow_schema};

use crate::scan::{Scan, Scanned};
use crate::table_scan::TableScan;
use crate::{Executor, Pruner};

/// Marks the names that Levee makes up. No client's name holds it.
pub const HIDDEN: char = '\u{1}';
/// A row's file, as a position in [`DeltaTable::files`], and its position in that file.
pub const FILE_COLUMN: &str = "\u{1}file";
pub const ROW_COLUMN: &str = "\u{1}row";

pub const VERSION_COLUMN: &str = "_commit_version";

/// The columns that follow a table's own.
#[derive(Clone, Debug)]
pub enum Extra {
    None,
    /// [`FILE_COLUMN`] and [`ROW_COLUMN`].
    RowIds,
    /// [`VERSION_COLUMN`], with a value for each file.
    Versions(Arc<[usize]>),
}

/// Columns as DataFusion sees them: it compares names exactly, so it is only ever shown folded ones.
pub fn folded_schema(columns: &[Field], zone: &Zone) -> SchemaRef {
    let folded = columns.iter().map(|column| Field::new(fold(&column.name), column.data_type.clone()));
    arrow_schema(&folded.collect::<Vec<_>>(), zone)
}

#[derive(Clone, Debug)]
pub struct DeltaTable {
    pub executor: Executor,
    pub folder: Folder,
    pub definition: Arc<Definition>,
    pub files: Arc<[Arc<DataFile>]>,
    /// Where a transaction records what it reads of its own snapshot. Nothing for an old version.
    pub reads: Option<Reads>,
    pub extra: Extra,
}

impl DeltaTable {
    pub fn columns(&self) -> Vec<Field> {
        let extra: &[_] = match self.extra {
            Extra::None => &[],
            Extra::RowIds => &[FILE_COLUMN, ROW_COLUMN],
            Extra::Versions(_) => &[VERSION_COLUMN],
        };
        self.definition
            .columns
            .iter()
            .cloned()
            .chain(extra.iter().map(|name| Field::new(*name, DataType::Long)))
            .collect()
    }

    pub fn into_source(self) -> Arc<dyn TableSource> {
        provider_as_source(Arc::new(self))
    }
}

#[async_trait]
impl TableProvider for DeltaTable {
    fn schema(&self) -> SchemaRef {
        folded_schema(&self.columns(), &self.executor.zone)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let pruner = Arc::new(Pruner::new(&self.executor, &self.definition, filters));
        let kept: std::collections::HashSet<_> = pruner.select(self.files.to_vec()).iter().map(Arc::as_ptr).collect();
        let filter = pruner.uses_statistics().then(|| pruner.clone() as Arc<dyn FileFilter>);
        if let Some(reads) = &self.reads {
            reads.record(pruner);
        }
        let schema = self.schema();
        let columns = projection.cloned().unwrap_or_else(|| (0..schema.fields().len()).collect());
        let number = |index: usize| if let Extra::Versions(versions) = &self.extra { versions[index] } else { index };
        let files = self.files.iter().enumerate().filter(|(_, file)| kept.contains(&Arc::as_ptr(file)));
        let scan = TableScan {
            folder: self.folder.clone(),
            definition: self.definition.clone(),
            zone: self.executor.zone.clone(),
            schema: Arc::new(schema.project(&columns)?),
            columns,
            files: files.map(|(index, file)| (number(index), file.clone())).collect(),
            skipped: self.files.len() - kept.len(),
            filter,
            // An old version's files may be vacuumed, and a count from the log would hide that.
            counts_from_log: self.reads.is_some(),
            interrupt: self.executor.interrupt.clone(),
        };
        Ok(Scan::plan(Scanned::Table(scan), session.config()))
    }
}
