//! Rows that have to be computed now and sent later. The first few wait in memory, and the rest in a temporary file.

use std::fs::File;
use std::io::{BufWriter, Seek};

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use futures::{StreamExt, TryStreamExt, stream};
use levee_error::Result;
use levee_memory::Share;
use levee_query::RowStream;
use levee_store::{temporary_file_error, temporary_folder};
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
    let file = tempfile::tempfile_in(temporary_folder()?).map_err(temporary_file_error)?;
    let mut writer = StreamWriter::try_new_buffered(file, &first.schema()).map_err(temporary_file_error)?;
    let mut rows = stream::iter([Ok(first)]).chain(rest);
    while let Some(batch) = rows.try_next().await? {
        block_in_place(|| writer.write(&batch)).map_err(temporary_file_error)?;
    }
    let mut reader = rewound(writer).map_err(temporary_file_error)?;
    let batches = std::iter::from_fn(move || block_in_place(|| reader.next()));
    Ok(stream::iter(batches).map_err(temporary_file_error).boxed())
}

fn rewound(writer: StreamWriter<BufWriter<File>>) -> Result<StreamReader<File>, ArrowError> {
    let mut file = writer.into_inner()?.into_inner().map_err(|unflushed| unflushed.into_error())?;
    file.rewind()?;
    StreamReader::try_new(file, None)
}
