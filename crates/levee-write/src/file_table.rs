//! An INSERT into a table of CSV, JSON or Parquet files. With no log to commit to, its one new file is there at once.

use futures::TryStreamExt;
use levee_error::{Result, refuse};
use levee_import::Encoder;
use levee_plan::FileInsert;
use levee_query::Executor;

use crate::load::Loader;

/// Stores the rows as a new file, and returns how many there were.
pub async fn add_file(FileInsert { table, folder, options, load }: FileInsert, executor: &Executor) -> Result<u64> {
    if folder.as_file().await?.is_some() {
        refuse!(Unsupported, "The table is the one file {}, so no other can be added.", folder.location());
    }
    let (loader, input) = Loader::of(load);
    let (mut encoder, mut count) = (Encoder::new(&options, loader.rules.schema.clone())?, 0);
    let mut memory = executor.memory.reservation();
    let mut rows = loader.rows(input, None, executor).await?;
    while let Some(batch) = rows.try_next().await? {
        executor.memory.admit(batch.get_array_memory_size()).await?;
        memory.try_grow(encoder.write(&batch)?.saturating_sub(memory.bytes()), "the new file")?;
        count += batch.num_rows() as u64;
    }
    if count > 0 {
        let name = format!("part-{}-{}.{}", levee_store::now_millis(), uuid::Uuid::new_v4(), table.format);
        folder.put(&folder.file(&name), encoder.finish()?.into()).await?;
    }
    Ok(count)
}
