//! Rows that have to be computed now and sent later. The first few wait in memory, and the rest in a temporary file.

use std::fs::{File, OpenOptions};

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use futures::{StreamExt, TryStreamExt, stream};
use levee_error::Result;
use levee_memory::Share;
use levee_query::RowStream;
use levee_store::{TemporaryFile, temporary_file_error};
use tokio::task::block_in_place;

const MEMORY_BYTES: usize = 1 << 20;

/// The same rows, which need nothing any more of the query that made them.
pub(crate) async fn spooled(mut rows: RowStream<'_>, memory: &Share) -> Result<RowStream<'static>> {
    let mut held = memory.reservation();
    let mut first = Vec::new();
    let rest = loop {
        match rows.try_next().await? {
            None => break stream::empty().boxed(),
            Some(batch) if held.bytes() + batch.get_array_memory_size() > MEMORY_BYTES => {
                break in_file(batch, rows).await?;
            }
            Some(batch) => {
                held.set(held.bytes() + batch.get_array_memory_size());
                first.push(Ok(batch));
            }
        }
    };
    let first = stream::iter(first).inspect(move |_| {
        let _until_sent = &held;
    });
    Ok(first.chain(rest).boxed())
}

async fn in_file(first: RecordBatch, rest: RowStream<'_>) -> Result<RowStream<'static>> {
    let file = TemporaryFile::new()?;
    let open = |options: &mut OpenOptions| options.open(file.path()).map_err(temporary_file_error);
    let mut writer = StreamWriter::try_new_buffered(open(File::options().append(true))?, &first.schema())
        .map_err(temporary_file_error)?;
    let mut rows = stream::iter([Ok(first)]).chain(rest);
    while let Some(batch) = rows.try_next().await? {
        block_in_place(|| writer.write(&batch)).map_err(temporary_file_error)?;
    }
    writer.finish().and_then(|()| writer.flush()).map_err(temporary_file_error)?;
    let mut reader = StreamReader::try_new(open(File::options().read(true))?, None).map_err(temporary_file_error)?;
    let batches = std::iter::from_fn(move || {
        let _until_read = &file;
        block_in_place(|| reader.next())
    });
    Ok(stream::iter(batches).map_err(temporary_file_error).boxed())
}
