//! The files that operators spill to.
//!
//! DataFusion's own are read through the pool of blocking threads. A merge of many runs then starts over a hundred
//! threads, and the allocator keeps memory for each. These are read as they are written, on the compute threads.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result;
use datafusion::execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use futures::{Stream, stream};
use levee_store::TemporaryFile;

use crate::external;

const PIECE_BYTES: usize = 128 << 10;

/// Makes them in the server's temporary folder.
pub(crate) struct SpillFiles;

/// It is open only while it is written or read.
struct Run(TemporaryFile);

struct RunWriter(File);

impl TempFileFactory for SpillFiles {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(Run(TemporaryFile::new().map_err(external)?)))
    }
}

impl SpillFile for Run {
    fn path(&self) -> Option<&Path> {
        Some(self.0.path())
    }

    fn size(&self) -> Option<u64> {
        self.0.path().metadata().ok().map(|file| file.len())
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let file = File::open(self.0.path())?;
        let next = move || {
            let mut piece = Vec::with_capacity(PIECE_BYTES);
            let length = (&file).take(PIECE_BYTES as u64).read_to_end(&mut piece)?;
            Ok((length > 0).then(|| piece.into()))
        };
        Ok(Box::pin(stream::iter(std::iter::from_fn(move || next().transpose()))))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(RunWriter(File::options().append(true).open(self.0.path())?)))
    }
}

impl Write for RunWriter {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}

impl SpillWriter for RunWriter {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
