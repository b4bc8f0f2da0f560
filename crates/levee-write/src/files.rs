//! Writes that make one plain file: an INSERT into a table of files, and an export. With no log to commit to, the file
//! is there at once, whole, and no rollback takes it away.

use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, future, stream};
use levee_error::{Result, refuse};
use levee_import::{ReadOptions, encode};
use levee_plan::{Export, FileInsert};
use levee_query::{Executor, RowStream};
use levee_store::Upload;
use levee_values::{arrow_schema, batch_of};

use crate::load::Loader;

/// Stores the rows as a new file of their table, and returns how many there were.
pub async fn add_file(
    FileInsert { name: _, table, folder, options, load }: FileInsert,
    executor: &Executor,
) -> Result<u64> {
    if folder.as_file().await?.is_some() {
        refuse!(Unsupported, "The table is the one file {}, so no other can be added.", folder.location());
    }
    let (loader, input) = Loader::of(load);
    let schema = loader.rules.schema.clone();
    let mut rows =
        loader.rows(input, Default::default(), executor).await?.try_filter(|rows| future::ready(rows.num_rows() > 0));
    let Some(first) = rows.try_next().await? else { return Ok(0) };
    let name = format!("part-{}-{}.{}", levee_store::now_millis(), uuid::Uuid::new_v4(), table.format);
    let rows = stream::iter([Ok(first)]).chain(rows).boxed();
    store((rows, schema), &options, folder.upload(folder.file(&name)), executor).await
}

/// Stores a query's rows at a location, and returns how many there were.
pub async fn export(Export { plan, columns, file, options, overwrites }: Export, executor: &Executor) -> Result<u64> {
    let (upload, schema) = (file.upload_as_file(overwrites).await?, arrow_schema(&columns, &executor.zone));
    let named = |rows: arrow::array::RecordBatch| {
        executor.interrupt.count_written(&rows);
        batch_of(schema.clone(), rows.columns().to_vec(), rows.num_rows())
    };
    let rows = executor.run(&plan).await?.map(|rows| named(rows?)).boxed();
    store((rows, schema.clone()), &options, upload, executor).await
}

async fn store(
    (rows, schema): (RowStream<'_>, SchemaRef),
    options: &ReadOptions,
    mut upload: Upload,
    executor: &Executor,
) -> Result<u64> {
    let (count, mut held) = (AtomicU64::new(0), executor.memory.reservation());
    let admit = |rows: arrow::array::RecordBatch| async {
        count.fetch_add(rows.num_rows() as u64, Ordering::Relaxed);
        executor.memory.admit(rows.get_array_memory_size()).await.map(|()| rows)
    };
    let mut bytes = encode(rows.and_then(admit).boxed(), schema, options, upload.name())?;
    while let Some(piece) = bytes.try_next().await? {
        upload.write(piece).await?;
        held.set(upload.held_bytes());
    }
    upload.finish().await.map(|()| count.load(Ordering::Relaxed))
}
