//! Any bytes, as a log's entry or as its checkpoint, are a table or an error.
#![no_main]

use std::sync::Arc;

use bytes::Bytes;
use levee_data::{Side, bounds, deleted_rows, partitions};
use levee_delta::Log;
use levee_error::Result;
use levee_store::{Folder, parse_location};
use levee_values::Zone;

async fn open(bytes: &[u8]) -> Result<()> {
    let table =
        Folder::in_store(Arc::new(object_store::memory::InMemory::new()), parse_location("memory://store/table")?)?;
    let suffix = if bytes.starts_with(b"PAR1") { "checkpoint.parquet" } else { "json" };
    table.put(&table.file(&format!("_delta_log/{:020}.{suffix}", 0)), Bytes::copy_from_slice(bytes)).await?;
    let Some(snapshot) = Log::new(table.clone())?.load().await? else { return Ok(()) };
    let files = snapshot.files();
    for column in &snapshot.definition.columns {
        drop([Side::Min, Side::Max].map(|side| bounds(&files, std::slice::from_ref(column), side, &Zone::utc())));
    }
    for file in &files {
        deleted_rows(&table, file).await.ok();
    }
    partitions(&files, &snapshot.definition)?;
    snapshot.check_writable()
}

// The checkpoint reader turns Parquet's panics into errors, so only one that gets out counts.
libfuzzer_sys::fuzz_target!(init: std::panic::set_hook(Box::new(|fault| eprintln!("{fault}"))), |bytes: &[u8]| {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(open(bytes)).ok();
});
