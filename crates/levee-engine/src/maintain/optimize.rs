//! OPTIMIZE and REORG: the same rows, in better files.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use futures::TryStreamExt;
use futures::{StreamExt, stream};
use levee_catalog::TableName;
use levee_data::{FileReader, FileWriter, partitions};
use levee_delta::{DataFile, Operation};
use levee_error::{Result, refuse, suggestion};
use levee_query::functions::{StructField, ZOrder};
use levee_query::{DeltaTable, Planned, Pruner};
use levee_schema::{ColumnPath, Definition, Field, fold};
use levee_sql::tree;
use levee_txn::{DataChange, Draft};
use levee_values::Zone;

use crate::context::Context;

const FILES_AT_ONCE: usize = 16;

type Files = Vec<Arc<DataFile>>;

pub(super) fn by_partition(files: Files, definition: &Definition) -> Result<Vec<Files>> {
    let mut groups: BTreeMap<_, Files> = BTreeMap::new();
    for (partition, file) in partitions(&files, definition)?.into_iter().zip(files) {
        groups.entry(partition).or_default().push(file);
    }
    Ok(groups.into_values().collect())
}

/// Below half the target, so that what one OPTIMIZE wrote is left alone by the next.
pub(super) fn is_small(file: &DataFile, definition: &Definition) -> bool {
    file.size() < definition.properties.target_file_size() / 2
}

/// Stages the live rows of one partition's files in as few new ones as the target size allows. Returns how many.
pub(super) async fn rewrite(draft: &mut Draft, files: &[Arc<DataFile>]) -> Result<usize> {
    let reader = FileReader::of_all_columns(draft.scratch.table().clone(), draft.definition(), Zone::utc());
    let mut writer = FileWriter::new(draft.scratch.clone(), draft.definition());
    let opening: Vec<_> = files.iter().map(|file| reader.read(file)).collect();
    let mut rows = stream::iter(opening).buffered(FILES_AT_ONCE).try_flatten().boxed();
    while let Some(rows) = rows.try_next().await? {
        writer.write(&rows.batch).await?;
    }
    replace(draft, files, writer.finish().await?)
}

fn replace(draft: &mut Draft, old: &[Arc<DataFile>], new: Files) -> Result<usize> {
    let count = new.len();
    draft.replace_files(old, new, DataChange::None).map(|()| count)
}

impl Context<'_> {
    /// Returns how many files were removed and how many added.
    pub(super) async fn optimize(
        &mut self,
        table: &TableName,
        condition: Option<&tree::Expr>,
        zorder: &[ColumnPath],
    ) -> Result<(usize, usize)> {
        let (scan, groups) = self.partitions_where(table, condition).await?;
        let keys = zorder.iter().map(|path| zorder_column(path, &scan.definition)).collect::<Result<Vec<_>>>()?;
        let (mut removed, mut added) = (0, 0);
        for mut files in groups {
            files.retain(|file| !keys.is_empty() || file.has_deletion_vector() || is_small(file, &scan.definition));
            if !keys.is_empty() {
                added += self
                    .cluster(table, DeltaTable { files: files.clone().into(), reads: None, ..scan.clone() }, &keys)
                    .await?;
            } else if files.len() > 1 || files.iter().any(|file| file.has_deletion_vector()) {
                added += rewrite(self.draft(table).await?, &files).await?;
            } else {
                continue;
            }
            removed += files.len();
        }
        let columns: Vec<_> = zorder.iter().map(ToString::to_string).collect();
        self.draft(table)
            .await?
            .record_operation(Operation::new("OPTIMIZE").with_parameter("zOrderBy", serde_json::json!(columns)));
        Ok((removed, added))
    }

    pub(super) async fn purge(&mut self, table: &TableName, condition: Option<&tree::Expr>) -> Result<(usize, usize)> {
        let (scan, groups) = self.partitions_where(table, condition).await?;
        let reader = FileReader::of_all_columns(scan.folder, scan.definition, Zone::utc());
        let (draft, mut removed, mut added) = (self.draft(table).await?, 0, 0);
        for files in groups {
            let mut tainted = Vec::new();
            for file in files {
                if file.has_deletion_vector() || reader.holds_dropped_data(&file).await? {
                    tainted.push(file);
                }
            }
            added += rewrite(draft, &tainted).await?;
            removed += tainted.len();
        }
        draft.record_operation(Operation::new("REORG").with_parameter("applyPurge", true));
        Ok((removed, added))
    }

    /// The files of each partition that a condition on partition columns selects.
    async fn partitions_where(
        &mut self,
        table: &TableName,
        condition: Option<&tree::Expr>,
    ) -> Result<(DeltaTable, Vec<Files>)> {
        let scan = self.current(table).await?;
        let mut terms = Vec::new();
        if let Some(condition) = condition {
            let planned = self.plan_condition(condition, &self.row_schema(&scan.definition)?).await?;
            if let Some(column) =
                planned.column_refs().into_iter().find(|column| !scan.definition.is_partition_column(&column.name))
            {
                refuse!(
                    NonPartitionColumn,
                    "WHERE may name only partition columns here, and `{}` is none.",
                    column.name
                );
            }
            crate::change::check_condition(&planned, "This WHERE")?;
            self.executor.compile(planned.clone(), &self.row_schema(&scan.definition)?)?;
            terms.push(planned);
        }
        let mut files = Pruner::new(&self.executor, &scan.definition, &terms).select_partitions(&scan.files)?;
        if scan.definition.properties.append_only() {
            // Merging the transaction's own new rows with old ones would make the old files' removal a data change.
            let draft = self.draft(table).await?;
            files.retain(|file| !draft.is_staged(file));
        }
        let groups = by_partition(files, &scan.definition)?;
        Ok((scan, groups))
    }

    /// Rewrites files in Z-order: one pass samples the keys, and a second sorts by them.
    async fn cluster(&mut self, table: &TableName, scan: DeltaTable, keys: &[Expr]) -> Result<usize> {
        let files = scan.files.clone();
        let rows = LogicalPlanBuilder::scan("table", scan.into_source(), None).classified()?;
        let numbered = keys.iter().enumerate().map(|(index, key)| key.clone().alias(index.to_string()));
        let mut sample = self
            .executor
            .run(&rows.clone().project(numbered).and_then(LogicalPlanBuilder::build).classified()?)
            .await?;
        let mut order = ZOrder::default();
        while let Some(batch) = sample.try_next().await? {
            order.observe(batch.columns())?;
        }
        let sorted =
            rows.sort([order.key(keys.to_vec()).sort(true, true)]).and_then(LogicalPlanBuilder::build).classified()?;
        let mut sorted = self.executor.run(&sorted).await?;
        let draft = self.draft(table).await?;
        let mut writer = FileWriter::new(draft.scratch.clone(), draft.definition());
        while let Some(batch) = sorted.try_next().await? {
            writer.write(&batch).await?;
        }
        replace(draft, &files, writer.finish().await?)
    }
}

fn zorder_column(path: &ColumnPath, table: &Definition) -> Result<Expr> {
    let is_struct =
        |depth| Field::at(&table.columns, &path.0[..depth]).is_some_and(|parent| parent.data_type.is_struct());
    let Some(field) = Field::at(&table.columns, &path.0).filter(|_| (1..path.0.len()).all(is_struct)) else {
        refuse!(
            ZOrderColumnNotFound,
            "There is no column {path} to order by.{}",
            suggestion(path.name(), Field::names(&table.columns))
        )
    };
    if table.is_partition_column(&path.0[0]) {
        refuse!(ZOrderOnPartition, "{path} is a partition column, so its rows are together already.");
    }
    if field.data_type.is_nested() {
        refuse!(TypeMismatch, "ZORDER BY takes scalars, and {path} is {}.", field.data_type);
    }
    Ok(path.0[1..]
        .iter()
        .fold(Expr::Column(Column::from_name(fold(&path.0[0]))), |parent, name| StructField::call(parent, name)))
}
