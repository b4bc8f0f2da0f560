//! Reading a file as its bytes come, so that a large one is never whole in memory.

use std::fs::File;
use std::io::Read;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use levee_error::{Result, error};
use object_store::path::Path;
use object_store::{GetOptions, GetRange, GetResult, GetResultPayload, ObjectMeta, ObjectStoreExt};

use crate::Folder;
use crate::failure::store_error;

/// The library would read a disk 8 KiB at a time, each on another thread.
const DISK_PIECE_BYTES: u64 = 512 << 10;

impl Folder {
    /// A file's bytes, a piece at a time, for as long as that takes.
    ///
    /// A client gives up on a request after half a minute, however well it goes. So a response that breaks off after it
    /// has brought something is taken up where it ended, unless the file has changed.
    pub async fn stream(&self, path: &Path) -> Result<BoxStream<'static, Result<Bytes>>> {
        let first = self.store_for_request("get", path)?.get(path).await.map_err(store_error)?;
        if let GetResultPayload::File(file, _) = first.payload {
            return Ok(stream::try_unfold((file, first.meta.size), next_from_disk).boxed());
        }
        let download = Download { folder: self.clone(), file: first.meta.clone(), position: 0, asked_from: 0 };
        let pieces = stream::try_unfold((download, first.into_stream()), |(mut download, mut body)| async move {
            loop {
                match body.try_next().await {
                    Ok(piece) => {
                        download.position += piece.as_ref().map_or(0, Bytes::len) as u64;
                        return Ok(piece.map(|piece| (piece, (download, body))));
                    }
                    Err(cause) => body = download.resume(cause).await?.into_stream(),
                }
            }
        });
        Ok(pieces.boxed())
    }
}

/// The next piece of a file that has so many bytes left.
async fn next_from_disk((mut file, left): (File, u64)) -> Result<Option<(Bytes, (File, u64))>> {
    if left == 0 {
        return Ok(None);
    }
    let read = move || {
        let mut piece = vec![0; left.min(DISK_PIECE_BYTES) as usize];
        file.read_exact(&mut piece).map(|()| Some((piece.into(), (file, left.saturating_sub(DISK_PIECE_BYTES)))))
    };
    let piece = tokio::task::spawn_blocking(read).await.map_err(std::io::Error::other).flatten();
    piece.map_err(|cause| error!(Storage, "The store failed: {cause}"))
}

struct Download {
    folder: Folder,
    file: ObjectMeta,
    position: u64,
    /// Where the present request began.
    asked_from: u64,
}

impl Download {
    async fn resume(&mut self, broken: object_store::Error) -> Result<GetResult> {
        let ObjectMeta { location, e_tag, .. } = &self.file;
        if self.position == self.asked_from || e_tag.is_none() {
            return Err(store_error(broken));
        }
        self.asked_from = self.position;
        let rest = GetOptions {
            range: Some(GetRange::Offset(self.position)),
            if_match: e_tag.clone(),
            ..GetOptions::default()
        };
        self.folder.store_for_request("get", location)?.get_opts(location, rest).await.map_err(store_error)
    }
}
