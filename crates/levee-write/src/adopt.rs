//! Writes that bring whole files, and no rows: CLONE and CONVERT TO DELTA.

use std::sync::Arc;

use arrow::array::StringArray;
use futures::{StreamExt, TryStreamExt, stream};
use levee_data::{LooseFile, copy_file, measured, partition_texts};
use levee_delta::{Add, DataFile};
use levee_error::{Result, error};
use levee_import::File;
use levee_schema::{DataType, Definition, Field, find_field};
use levee_store::Folder;
use levee_values::{column_type, from_text};

use crate::job::Job;

const FILES_AT_ONCE: usize = 4;

impl Job<'_> {
    /// Copies files of the table in a folder.
    pub(crate) async fn copy(&self, source: &Folder, files: Vec<Arc<DataFile>>) -> Result<Vec<Arc<DataFile>>> {
        let copies: Vec<_> =
            files.iter().map(|file| copy_file(source, file, &self.scratch, &self.executor.memory)).collect();
        stream::iter(copies).buffered(FILES_AT_ONCE).try_collect().await
    }

    /// Describes Parquet files in the table's folder as its log will. Fails if one does not fit the definition.
    pub(crate) async fn adopt(&self, files: &[File], table: &Arc<Definition>) -> Result<Vec<Arc<DataFile>>> {
        let adopt = |file| async move {
            let adopted = self.adopt_one(file, table).await;
            adopted.map_err(|cause| cause.adding(format_args!("The file is {}.", file.location)))
        };
        stream::iter(files.iter().map(adopt).collect::<Vec<_>>()).buffered(FILES_AT_ONCE).try_collect().await
    }

    async fn adopt_one(&self, file: &File, table: &Arc<Definition>) -> Result<Arc<DataFile>> {
        let folder = self.scratch.table();
        for stored in &LooseFile::open(folder, &file.meta).await?.columns() {
            let Some(column) = Field::at(&table.columns, std::slice::from_ref(stored.name())) else { continue };
            let own = column_type(stored.data_type()).map_err(|bad| bad.in_column(&column.name))?;
            if !table.is_partition_column(&column.name) && !is_stored_as(&column.data_type, &own) {
                return Err(error!(
                    CreateSchemaMismatch,
                    "`{}` is {}, and a file has it as {own}.", column.name, column.data_type
                )
                .with_hint("Load the files into a new table with COPY INTO, which converts values."));
            }
        }
        let modification_time = file.meta.last_modified.timestamp_millis();
        let path = DataFile::uri_of(&folder.relative(&file.meta.location));
        let mut add = Add { path, size: file.meta.size, modification_time, ..Add::default() };
        for (column, (_, text)) in table.partition_indices().iter().map(|at| &table.columns[*at]).zip(&file.partition) {
            let value = from_text(&StringArray::from(vec![text.as_deref()]), &column.data_type, &self.executor.zone);
            let spelled = partition_texts(&value.map_err(|bad| bad.in_column(&column.name))?, column)?;
            add.partition_values.insert(column.name.clone(), spelled.iter().next().flatten().map(str::to_owned));
        }
        measured(folder, table, &DataFile::new(add)).await
    }
}

/// Whether any Delta reader takes a file's type for a column's. Either may lack fields of a struct.
fn is_stored_as(column: &DataType, stored: &DataType) -> bool {
    let fits = |part: &Field| {
        find_field(stored.parts(), &part.name)
            .is_none_or(|at| is_stored_as(&part.data_type, &stored.parts()[at].data_type))
    };
    if column.nests_like(stored) {
        column.parts().iter().all(fits)
    } else {
        *stored == DataType::Void || column.plain() == *stored
    }
}
