//! Writing a file as its bytes come, so that a large one is never whole in memory.
//!
//! A file that ends within its first part is stored by one put. A larger one is a multipart upload, whose parts are all
//! of one size since some stores demand that. Each part is sent while the next is filled.

use std::collections::VecDeque;

use bytes::Bytes;
use levee_error::{Result, error};
use object_store::path::Path;
use object_store::{MultipartUpload, PutMultipartOptions, PutOptions, PutPayload};
use tokio::task::JoinHandle;

use crate::Folder;
use crate::disk::WriteInPlace;
use crate::failure::store_error;

const PART_BYTES: usize = 8 << 20;
/// A disk takes one part at a time.
const PARALLEL_PARTS: usize = 2;

/// A file that is being stored. If it is dropped before it is finished, nothing stays.
#[derive(Debug)]
pub struct Upload {
    folder: Folder,
    path: Path,
    /// Whether nothing refers to the file yet, so that it may be seen in part.
    is_unnamed: bool,
    unsent: VecDeque<Bytes>,
    unsent_bytes: usize,
    parts: Option<Box<dyn MultipartUpload>>,
    sending: VecDeque<JoinHandle<object_store::Result<()>>>,
}

impl Folder {
    /// Starts a file that appears whole, in place of any that is there.
    pub fn upload(&self, path: Path) -> Upload {
        Upload {
            folder: self.clone(),
            path,
            is_unnamed: false,
            unsent: VecDeque::new(),
            unsent_bytes: 0,
            parts: None,
            sending: VecDeque::new(),
        }
    }

    /// Starts a file of a new name, which nothing refers to yet. A crash may leave a part of it.
    pub fn upload_new(&self, path: Path) -> Upload {
        let mut upload = self.upload(path);
        upload.is_unnamed = true;
        upload
    }
}

impl Upload {
    /// The bytes that it has in memory.
    pub fn held_bytes(&self) -> usize {
        self.unsent_bytes + self.sending.iter().filter(|part| !part.is_finished()).count() * PART_BYTES
    }

    /// Adds bytes. A failure may be that of earlier ones.
    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.unsent_bytes += bytes.len();
        self.unsent.push_back(bytes);
        while self.unsent_bytes > PART_BYTES {
            self.send_part().await?;
        }
        Ok(())
    }

    /// Returns once the file is durable.
    pub async fn finish(mut self) -> Result<()> {
        if self.parts.is_none() {
            let mut options = PutOptions::default();
            self.is_unnamed.then(|| options.extensions.insert(WriteInPlace));
            let whole = self.take_part();
            let store = self.folder.store_for_request("put", &self.path)?;
            return store.put_opts(&self.path, whole, options).await.map(drop).map_err(store_error);
        }
        self.send_part().await?;
        self.wait_for_parts(0).await?;
        if let Some(parts) = &mut self.parts {
            parts.complete().await.map_err(store_error)?;
        }
        self.parts = None;
        Ok(())
    }

    fn take_part(&mut self) -> PutPayload {
        let mut room = PART_BYTES;
        let mut pieces = Vec::new();
        while room > 0
            && let Some(mut piece) = self.unsent.pop_front()
        {
            if piece.len() > room {
                self.unsent.push_front(piece.split_off(room));
            }
            room -= piece.len();
            pieces.push(piece);
        }
        self.unsent_bytes -= PART_BYTES - room;
        pieces.into_iter().collect()
    }

    async fn send_part(&mut self) -> Result<()> {
        self.wait_for_parts(if self.folder.is_local() { 0 } else { PARALLEL_PARTS - 1 }).await?;
        let bytes = self.take_part();
        let store = self.folder.store_for_request("put", &self.path)?;
        let parts = match &mut self.parts {
            Some(parts) => parts,
            none => {
                let mut options = PutMultipartOptions::default();
                self.is_unnamed.then(|| options.extensions.insert(WriteInPlace));
                none.insert(store.put_multipart_opts(&self.path, options).await.map_err(store_error)?)
            }
        };
        self.sending.push_back(tokio::spawn(parts.put_part(bytes)));
        Ok(())
    }

    /// Waits until at most so many parts are on their way.
    async fn wait_for_parts(&mut self, most: usize) -> Result<()> {
        while self.sending.len() > most
            && let Some(part) = self.sending.pop_front()
        {
            part.await.map_err(|fault| error!(Internal, "Cannot store a file: {fault}"))?.map_err(store_error)?;
        }
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let (Some(mut parts), Ok(runtime)) = (self.parts.take(), tokio::runtime::Handle::try_current()) {
            let sending = std::mem::take(&mut self.sending);
            runtime.spawn(async move {
                futures::future::join_all(sending).await;
                parts.abort().await.ok();
            });
        }
    }
}
