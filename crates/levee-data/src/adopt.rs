//! Making a table's own of files that were written elsewhere: copies for a clone, and plain Parquet files in place.

use std::sync::Arc;

use futures::TryStreamExt;
use levee_delta::{Add, DataFile, Statistics};
use levee_error::Result;
use levee_memory::Share;
use levee_schema::Definition;
use levee_store::{Folder, new_id};
use levee_values::Zone;

use crate::partition::partition_folder;
use crate::statistics::StatisticsCollector;
use crate::{FileReader, Scratch, deleted_rows, write_deletion_vectors};

/// Copies another table's data file byte for byte, with its deletion vector. Its rows get new ids.
pub async fn copy_file(source: &Folder, file: &DataFile, scratch: &Scratch, memory: &Share) -> Result<Arc<DataFile>> {
    let values = file.add.partition_values.iter();
    let folders: String = values.map(|(name, value)| partition_folder(name, value.as_deref())).collect();
    let path = format!("{folders}part-{}.parquet", new_id());
    let (mut upload, mut held) = (scratch.upload(&path)?, memory.reservation());
    let mut bytes = source.stream(&source.resolve(file.path())?).await?;
    while let Some(piece) = bytes.try_next().await? {
        upload.write(piece).await?;
        held.set(upload.held_bytes());
    }
    upload.finish().await?;
    let (deletion_vector, base_row_id, default_row_commit_version) = Default::default();
    let copy =
        DataFile::new(Add { path, deletion_vector, base_row_id, default_row_commit_version, ..file.add.clone() });
    if !file.has_deletion_vector() {
        return Ok(copy);
    }
    let rows = FileReader::of_all_columns(source.clone(), Arc::default(), Zone::utc()).stored_rows(file).await?;
    let marked = write_deletion_vectors(scratch, vec![(copy.clone(), deleted_rows(source, file).await?, rows)]).await?;
    Ok(marked.into_iter().next().unwrap_or(copy))
}

/// A file with the statistics that reading it under a definition gives.
pub async fn measured(table: &Folder, definition: &Arc<Definition>, file: &Arc<DataFile>) -> Result<Arc<DataFile>> {
    let mut statistics = StatisticsCollector::new(definition);
    let mut batches = FileReader::of_all_columns(table.clone(), definition.clone(), Zone::utc()).read(file).await?;
    while let Some(rows) = batches.try_next().await? {
        statistics.observe_with_texts(rows.batch.columns(), rows.batch.num_rows())?;
    }
    Ok(DataFile::new(Add { stats: Some(Statistics::new(&statistics.to_json())), ..file.add.clone() }))
}
