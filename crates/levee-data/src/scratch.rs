//! Files that are written but not yet committed.

use std::collections::HashSet;
use std::sync::Arc;

use levee_delta::Commit;
use levee_error::Result;
use levee_store::{Folder, Path, Syncing, Upload};
use parking_lot::Mutex;

/// With so many files still being synced, a writer waits for its own.
const MAX_SYNCING: usize = 4;

/// Writes files into a table's folder, and deletes them again when its last clone is dropped, but for those that a
/// commit has claimed. What a crash leaves behind falls to VACUUM.
#[derive(Clone, Debug)]
pub struct Scratch(Arc<Unclaimed>);

#[derive(Debug)]
struct Unclaimed {
    table: Folder,
    files: Mutex<HashSet<Path>>,
    syncing: Mutex<Syncing>,
}

impl Scratch {
    /// An empty set of files in this table's folder.
    pub fn new(table: Folder) -> Self {
        Self(Arc::new(Unclaimed { table, files: Mutex::default(), syncing: Mutex::default() }))
    }

    /// The folder that the files are written to.
    pub fn table(&self) -> &Folder {
        &self.0.table
    }

    pub(crate) fn upload(&self, uri: &str) -> Result<Upload> {
        let path = self.0.table.resolve(uri)?;
        self.0.files.lock().insert(path.clone());
        Ok(self.0.table.upload_new(path))
    }

    /// Ends an upload. Its file is durable once all that is [syncing](Self::syncing) is.
    pub(crate) async fn finish(&self, upload: Upload) -> Result<()> {
        if self.0.syncing.lock().pending() >= MAX_SYNCING {
            return upload.finish().await;
        }
        upload.finish_soon().await.map(|file| self.0.syncing.lock().extend(file))
    }

    /// The files that may not be durable yet. No commit may name one until it is.
    pub fn syncing(&self) -> Syncing {
        self.0.syncing.lock().clone()
    }

    /// Spares the files that a commit names. Call this before the commit can land, and [`Self::release`] the result
    /// only once it is certain that it did not.
    pub fn claim(&self, commit: &Commit) -> Vec<Path> {
        let table = &self.0.table;
        let files = || commit.adds.iter().chain(&commit.change_files);
        let vectors = files().filter_map(|file| file.add.deletion_vector.as_ref()?.file(table).ok()?);
        let named = files().filter_map(|file| table.resolve(file.path()).ok()).chain(vectors);
        let mut unclaimed = self.0.files.lock();
        named.filter(|path| unclaimed.remove(path)).collect()
    }

    /// Leaves the files to another scratch, which may be another server's, and must [`Self::adopt`] them.
    pub async fn hand_over(&self) -> Result<Vec<String>> {
        self.syncing().wait().await?;
        Ok(self.0.files.lock().drain().map(String::from).collect())
    }

    /// Takes charge of the files that another scratch has [handed over](Self::hand_over).
    pub fn adopt(&self, files: Vec<String>) {
        self.0.files.lock().extend(files.into_iter().filter_map(|path| Path::parse(path).ok()));
    }

    /// Takes back files that were [claimed](Self::claim) for a commit which did not land.
    pub fn release(&self, claimed: Vec<Path>) {
        self.0.files.lock().extend(claimed);
    }
}

impl Drop for Unclaimed {
    fn drop(&mut self) {
        let (table, files): (_, Vec<_>) = (self.table.clone(), self.files.get_mut().drain().collect());
        if let (false, Ok(runtime)) = (files.is_empty(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move {
                if let Err(cause) = table.delete(files).await {
                    tracing::warn!(%cause, "uncommitted files are left for VACUUM");
                }
            });
        }
    }
}
