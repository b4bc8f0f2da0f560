//! A snapshot of a Delta table, as DataFusion plans with it.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableSource, TableType};
use datafusion::physical_plan::ExecutionPlan;
use levee_data::{Querying, is_read_in_blocks};
use levee_delta::{DataFile, FileFilter, Reads};
use levee_memory::BUDGET;
use levee_schema::{DataType, Definition, Field, fold};
use levee_store::Folder;

use crate::condition::Condition;
use crate::metadata::{Facts, metadata_column};
use crate::scan::{Scan, Scanned};
use crate::table_scan::TableScan;
use crate::{Evaluator, FILE_COLUMN, Pruner, ROW_COLUMN, VERSION_COLUMN, folded_schema};

/// The columns that follow a table's own.
#[derive(Clone, Debug)]
pub enum Extra {
    /// No column.
    None,
    /// [`METADATA_COLUMN`](crate::METADATA_COLUMN), unless the table has a column of that name.
    Metadata,
    /// [`FILE_COLUMN`] and [`ROW_COLUMN`], and then that.
    RowIds,
    /// [`VERSION_COLUMN`], with a value for each file.
    Versions(Arc<[usize]>),
}

/// Some files of a table, under one definition. A scan of it skips the files that its filters rule out.
#[derive(Clone, Debug)]
pub struct DeltaTable {
    /// That of the statement which scans it.
    pub evaluator: Evaluator,
    /// Where the table lies.
    pub folder: Folder,
    /// The columns that the files are read as.
    pub definition: Arc<Definition>,
    /// The files that hold its rows.
    pub files: Arc<[Arc<DataFile>]>,
    /// Where a transaction records what it reads of its own snapshot. Nothing for an old version.
    pub reads: Option<Reads>,
    /// What follows its own columns.
    pub extra: Extra,
}

impl DeltaTable {
    /// Its own columns, and the extra ones.
    pub fn columns(&self) -> Vec<Field> {
        let extra: &[_] = match self.extra {
            Extra::None | Extra::Metadata => &[],
            Extra::RowIds => &[FILE_COLUMN, ROW_COLUMN],
            Extra::Versions(_) => &[VERSION_COLUMN],
        };
        let (own, tracks) = (&self.definition.columns, self.definition.properties.row_tracking());
        let metadata = metadata_column(own, if tracks { Facts::TrackedRow } else { Facts::TableRow });
        let metadata = metadata.filter(|_| matches!(self.extra, Extra::Metadata | Extra::RowIds));
        own.iter().cloned().chain(extra.iter().map(|name| Field::new(*name, DataType::Long))).chain(metadata).collect()
    }

    /// The table that a plan's leaf scans, if it is one.
    pub fn of(source: &Arc<dyn TableSource>) -> Option<Self> {
        source_as_provider(source).ok()?.downcast_ref().cloned()
    }

    /// The leaf of a plan.
    pub fn into_source(self) -> Arc<dyn TableSource> {
        provider_as_source(Arc::new(self))
    }
}

#[async_trait]
impl TableProvider for DeltaTable {
    fn schema(&self) -> SchemaRef {
        folded_schema(&self.columns(), &self.evaluator.zone)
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
        let pruner = Arc::new(Pruner::new(&self.evaluator, &self.definition, filters));
        let kept: HashSet<_> = pruner.select(self.files.to_vec()).iter().map(Arc::as_ptr).collect();
        let filter = pruner.uses_statistics().then(|| pruner.clone() as Arc<dyn FileFilter>);
        if let Some(reads) = &self.reads {
            reads.record(pruner);
        }
        let schema = self.schema();
        let columns = projection.cloned().unwrap_or_else(|| (0..schema.fields().len()).collect());
        let number = |index: usize| if let Extra::Versions(versions) = &self.extra { versions[index] } else { index };
        let files = self.files.iter().enumerate().filter(|(_, file)| kept.contains(&Arc::as_ptr(file)));
        let files: Arc<[_]> = files.map(|(index, file)| (number(index), file.clone())).collect();
        let own: Vec<_> = columns.iter().filter_map(|at| self.definition.columns.get(*at)).collect();
        // An old version's files may be vacuumed, and a count from the log or a column from the cache would hide that.
        let is_current = self.reads.is_some();
        // A far larger scan would only push its own first blocks out again.
        let column_bytes = files.iter().map(|(_, file)| file.size()).sum::<u64>() / schema.fields().len().max(1) as u64;
        let fits_in_cache = column_bytes.saturating_mul(own.len() as u64) <= BUDGET.most_spare() as u64;
        let is_worth_testing = !filters.is_empty() && files.iter().any(|(_, file)| is_read_in_blocks(file));
        let named: HashSet<_> = filters.iter().flat_map(Expr::column_refs).map(|column| &column.name).collect();
        let querying = Querying {
            filter,
            filtered: (0..own.len()).filter(|at| named.contains(&fold(&own[*at].name))).collect(),
            tests: Condition::tests(&self.evaluator, &own, if is_worth_testing { filters } else { &[] }),
            witness: Some(Arc::new(self.evaluator.interrupt.clone())),
            coded: Vec::new(),
            uses_cache: is_current && fits_in_cache,
        };
        let scan = TableScan {
            folder: self.folder.clone(),
            definition: self.definition.clone(),
            zone: self.evaluator.zone.clone(),
            schema: Arc::new(schema.project(&columns)?),
            columns,
            files,
            skipped: self.files.len() - kept.len(),
            querying,
            keys: Vec::new(),
            counts_from_log: is_current,
            interrupt: self.evaluator.interrupt.clone(),
        };
        Ok(Scan::plan(Scanned::Table(scan.into()), session.config()))
    }
}
