//! Whether a column holds anything but NULL.

use std::sync::Arc;

use futures::TryStreamExt;
use levee_delta::DataFile;
use levee_error::Result;
use levee_schema::{Definition, Field};
use levee_store::Folder;
use levee_values::{Zone, each_with_value};

use crate::{FileReader, null_counts};

/// Whether a live row of a file has a value in the last of the fields that `path` leads through. The file is read only
/// if its statistics do not tell.
pub async fn holds_value(
    table: &Folder,
    definition: &Arc<Definition>,
    file: &Arc<DataFile>,
    path: &[Field],
) -> Result<bool> {
    let (Some(column), Some(wanted)) = (path.first(), path.last()) else { return Ok(false) };
    let is_counted = path.iter().all(|field| !field.data_type.is_collection());
    match (
        null_counts(std::slice::from_ref(file), path).iter().next().flatten().filter(|_| is_counted),
        file.stored_rows(),
    ) {
        (Some(nulls), Some(rows)) if nulls == rows => return Ok(false),
        (Some(_), Some(_)) if !file.has_deletion_vector() => return Ok(true),
        _ => {}
    }
    let reader = FileReader::new(table.clone(), definition.clone(), vec![column.clone()], Zone::utc());
    let (mut batches, mut found) = (reader.read(file).await?, false);
    while !found && let Some(rows) = batches.try_next().await? {
        each_with_value(rows.batch.column(0), column, &mut |field| found |= field == wanted)?;
    }
    Ok(found)
}
