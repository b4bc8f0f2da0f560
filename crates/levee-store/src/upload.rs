//! Writing a file as its bytes come, so that a large one is never whole in memory.
//!
//! A file that ends within its first part is stored by one put. A larger one is a multipart upload, whose parts are all
//! of one size since some stores demand that. Each part is sent while the next is filled.

use std::collections::VecDeque;

use bytes::Bytes;
use levee_error::{Error, Result, error};
use object_store::path::Path;
use object_store::{MultipartUpload, PutMode, PutMultipartOptions, PutOptions, PutPayload};
use tokio::task::JoinHandle;

use crate::failure::store_error;
use crate::steps::Naming;
use crate::{Folder, Syncing};

const PART_BYTES: usize = 8 << 20;
/// A disk takes one part at a time.
const PARALLEL_PARTS: usize = 2;

/// A file that is being stored. If it is dropped before it is finished, nothing stays.
#[derive(Debug)]
pub struct Upload {
    folder: Folder,
    path: Path,
    naming: Naming,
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
            naming: Naming::Replacing,
            unsent: VecDeque::new(),
            unsent_bytes: 0,
            parts: None,
            sending: VecDeque::new(),
        }
    }

    /// Starts a file of a new name, which nothing refers to yet. A crash may leave a part of it.
    pub fn upload_new(&self, path: Path) -> Upload {
        let mut upload = self.upload(path);
        upload.naming = Naming::InPlace;
        upload
    }

    /// Starts the file that has the folder's own name, which appears whole.
    ///
    /// Unless it `overwrites`, this fails with `FileExists` if there is one, and so does finishing it. In a bucket, a
    /// file of several parts may still replace one that comes at that very moment.
    pub async fn upload_as_file(&self, overwrites: bool) -> Result<Upload> {
        let mut upload = self.upload(self.own_path().clone());
        if self.is_local() && std::path::Path::new(&self.location()).is_dir() {
            return Err(error!(FileExists, "{} is a folder.", self.location()).with_hint("Give the name of a file."));
        }
        upload.naming = if overwrites { Naming::Replacing } else { Naming::IfAbsent };
        upload.check_absent().await.map(|()| upload)
    }
}

impl Upload {
    /// The last part of the file's path.
    pub fn name(&self) -> &str {
        self.path.filename().unwrap_or_default()
    }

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
            options.extensions.insert(self.naming);
            options.mode = if self.naming == Naming::IfAbsent { PutMode::Create } else { PutMode::Overwrite };
            let whole = self.take_part();
            let store = self.folder.store_for_request("put", &self.path)?;
            return store.put_opts(&self.path, whole, options).await.map(drop).map_err(|cause| self.failure(cause));
        }
        self.send_part().await?;
        self.wait_for_parts(0).await?;
        self.check_absent().await?;
        if let Some(parts) = &mut self.parts {
            parts.complete().await.map_err(|cause| self.failure(cause))?;
        }
        self.parts = None;
        Ok(())
    }

    /// Returns once the file can be read. On a disk, a small one of a new name may not be durable yet.
    pub async fn finish_soon(mut self) -> Result<Syncing> {
        if self.parts.is_some() || self.naming != Naming::InPlace || !self.folder.is_local() {
            return self.finish().await.map(|()| Syncing::default());
        }
        let (folder, path) = (self.folder.clone(), self.path.clone());
        self.naming = Naming::Unsynced;
        self.finish().await?;
        Ok(Syncing::start(async move {
            let directory = path.parent().unwrap_or_default();
            futures::try_join!(folder.make_durable(&path), folder.make_durable(&directory)).map(drop)
        }))
    }

    /// It borrows mutably only since the parts on their way cannot be shared.
    async fn check_absent(&mut self) -> Result<()> {
        let is_taken = self.naming == Naming::IfAbsent && self.folder.head(&self.path).await?.is_some();
        if is_taken { Err(self.exists()) } else { Ok(()) }
    }

    fn exists(&self) -> Error {
        error!(FileExists, "The file {} already exists.", self.folder.location_of(&self.path))
            .with_hint("To replace it, add the option OVERWRITE.")
    }

    fn failure(&self, cause: object_store::Error) -> Error {
        let is_taken = self.naming == Naming::IfAbsent && matches!(cause, object_store::Error::AlreadyExists { .. });
        if is_taken { self.exists() } else { store_error(cause) }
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
                options.extensions.insert(self.naming);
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
