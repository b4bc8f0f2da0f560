//! OPTIMIZE and REORG: the same rows, in better files.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use futures::{StreamExt, TryStreamExt, stream};
use levee_data::{FileReader, Scratch, partitions};
use levee_delta::{Add, DataFile};
use levee_error::Result;
use levee_memory::Share;
use levee_query::functions::Curve;
use levee_query::{DeltaTable, Planned, RowStream};
use levee_schema::Definition;
use levee_txn::{DataChange, Swap};
use levee_values::Zone;

use crate::job::Job;
use crate::pipeline::write_files;

const FILES_AT_ONCE: usize = 16;
/// Marks a file as clustered, so that the next OPTIMIZE leaves it alone.
const PROVIDER: &str = "levee";

type Files = Vec<Arc<DataFile>>;

pub(crate) fn by_partition(files: Files, definition: &Definition) -> Result<Vec<Files>> {
    let mut groups: BTreeMap<_, Files> = BTreeMap::new();
    for (partition, file) in partitions(&files, definition)?.into_iter().zip(files) {
        groups.entry(partition).or_default().push(file);
    }
    Ok(groups.into_values().collect())
}

/// Below half the target, so that what one OPTIMIZE wrote is left alone by the next.
pub(crate) fn is_small(file: &DataFile, definition: &Definition) -> bool {
    file.size() < definition.properties.target_file_size() / 2
}

/// Moves a table's rows to new files.
pub(crate) struct Rewriter<'a> {
    pub scratch: &'a Scratch,
    pub definition: &'a Arc<Definition>,
    pub memory: &'a Share,
}

impl Rewriter<'_> {
    fn reader(&self) -> FileReader {
        FileReader::of_all_columns(self.scratch.table().clone(), self.definition.clone(), Zone::utc())
            .with_memory(self.memory)
    }

    /// Puts the live rows of one partition's files in as few new ones as the target size allows.
    pub(crate) async fn merge(&self, files: Files) -> Result<Swap> {
        let reader = self.reader();
        let open = |file| {
            let reader = reader.clone();
            async move { reader.read(&file).await }
        };
        let rows =
            stream::iter(files.clone()).map(open).buffered(FILES_AT_ONCE).try_flatten().map_ok(|rows| rows.batch);
        self.replace(files, rows.boxed()).await
    }

    async fn replace(&self, removed: Files, rows: RowStream<'_>) -> Result<Swap> {
        let added = write_files(rows, self.scratch, self.definition, self.memory).await?.added;
        Ok(Swap { removed, added, rows: DataChange::None })
    }

    /// Merges the files of each partition.
    pub(crate) async fn rewrite(&self, files: Files) -> Result<Vec<Swap>> {
        let mut swaps = Vec::new();
        for files in by_partition(files, self.definition)? {
            swaps.push(self.merge(files).await?);
        }
        Ok(swaps)
    }

    /// Rewrites those of the files that hold a deleted row or a dropped column.
    pub(crate) async fn purge(&self, files: Files) -> Result<Vec<Swap>> {
        let (reader, mut tainted) = (self.reader(), Vec::new());
        for file in files {
            if file.has_deletion_vector() || reader.holds_dropped_data(&file).await? {
                tainted.push(file);
            }
        }
        self.rewrite(tainted).await
    }
}

impl Job<'_> {
    pub(crate) fn rewriter<'a>(&'a self, definition: &'a Arc<Definition>) -> Rewriter<'a> {
        Rewriter { scratch: &self.scratch, definition, memory: &self.executor.memory }
    }
}

pub(crate) async fn optimize(job: &Job<'_>, table: DeltaTable, keys: &[Expr]) -> Result<Vec<Swap>> {
    let mut swaps = Vec::new();
    for mut files in by_partition(table.files.to_vec(), &table.definition)? {
        if !keys.is_empty() {
            swaps.push(cluster(job, DeltaTable { files: files.into(), ..table.clone() }, keys).await?);
            continue;
        }
        files.retain(|file| file.has_deletion_vector() || is_small(file, &table.definition));
        if files.len() > 1 || files.iter().any(|file| file.has_deletion_vector()) {
            swaps.push(job.rewriter(&table.definition).merge(files).await?);
        }
    }
    Ok(swaps)
}

/// Rewrites files along a curve: one pass samples the keys, and a second sorts by them.
async fn cluster(job: &Job<'_>, table: DeltaTable, keys: &[Expr]) -> Result<Swap> {
    let (files, definition) = (table.files.to_vec(), table.definition.clone());
    let rows = LogicalPlanBuilder::scan("table", table.into_source(), None).classified()?;
    let numbered = keys.iter().enumerate().map(|(index, key)| key.clone().alias(index.to_string()));
    let mut sample =
        job.executor.run(&rows.clone().project(numbered).and_then(LogicalPlanBuilder::build).classified()?).await?;
    let mut order = Curve::default();
    while let Some(batch) = sample.try_next().await? {
        order.observe(batch.columns())?;
    }
    let sorted =
        rows.sort([order.key(keys.to_vec()).sort(true, true)]).and_then(LogicalPlanBuilder::build).classified()?;
    let mut swap = job.rewriter(&definition).replace(files, job.executor.run(&sorted).await?).await?;
    for file in swap.added.iter_mut().filter(|_| !definition.clustering.is_empty()) {
        *file = DataFile::new(Add { clustering_provider: Some(PROVIDER.into()), ..file.add.clone() });
    }
    Ok(swap)
}
