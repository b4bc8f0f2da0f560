//! This process's folder for temporary tables and spilled rows.
//!
//! It lies in the machine's folder for temporary files, and holds a file that the process keeps locked. The lock ends
//! with the process however that ends, so the next server can tell which such folders are left over.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::mpsc::{SyncSender, sync_channel};

use levee_error::Result;
use parking_lot::Mutex;
use tempfile::{NamedTempFile, TempDir, TempPath};

use crate::temporary_file_error;

const PREFIX: &str = "levee-";
const LOCK: &str = "in-use";
/// With so many files waiting to be removed, whoever drops another removes it.
const MAX_DISCARDED: usize = 4096;

static OWN: Mutex<Option<(TempDir, File)>> = Mutex::new(None);

static DISCARDED: LazyLock<SyncSender<Option<TempPath>>> = LazyLock::new(|| {
    let (sender, files) = sync_channel(MAX_DISCARDED);
    std::thread::Builder::new().name("discard".into()).spawn(|| files.into_iter().for_each(drop)).ok();
    sender
});

/// A file in the folder. It is removed soon after this is dropped.
///
/// A disk may take a second to free a large file, so that is left to a thread for which no statement waits.
#[derive(Debug)]
pub struct TemporaryFile {
    path: PathBuf,
    removal: Option<TempPath>,
}

impl TemporaryFile {
    /// Makes an empty one.
    pub fn new() -> Result<Self> {
        let removal = NamedTempFile::new_in(temporary_folder()?).map_err(temporary_file_error)?.into_temp_path();
        Ok(Self { path: removal.to_path_buf(), removal: Some(removal) })
    }

    /// Where to open it.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for TemporaryFile {
    fn drop(&mut self) {
        DISCARDED.try_send(self.removal.take()).ok();
    }
}

/// The folder, which is made on first use.
pub fn temporary_folder() -> Result<PathBuf> {
    let mut own = OWN.lock();
    let (folder, _) = match &mut *own {
        Some(made) => made,
        none => none.insert(make().map_err(temporary_file_error)?),
    };
    Ok(folder.path().to_owned())
}

fn make() -> io::Result<(TempDir, File)> {
    let folder = TempDir::with_prefix(PREFIX)?;
    // It gets its name only once it is locked, or another server might take the folder for a dead one's.
    let lock = NamedTempFile::new_in(&folder)?;
    lock.as_file().lock()?;
    let lock = lock.persist(folder.path().join(LOCK))?;
    Ok((folder, lock))
}

/// Removes this process's folder, as it ends.
pub fn remove_temporary_folder() {
    OWN.lock().take();
}

/// Removes the folders of servers that have died. One that cannot be removed is left.
pub fn remove_abandoned_temporary_folders() {
    for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
        let is_levees = entry.file_name().to_string_lossy().starts_with(PREFIX);
        if is_levees && File::open(entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_file_goes_soon_after_it_is_dropped() {
        let file = TemporaryFile::new().unwrap();
        let path = file.path().to_owned();
        assert!(path.exists());
        drop(file);
        let is_gone = (0..3000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            !path.exists()
        });
        remove_temporary_folder();
        assert!(is_gone);
    }
}
