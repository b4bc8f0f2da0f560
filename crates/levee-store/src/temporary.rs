//! This process's folder for temporary tables and spilled rows.
//!
//! It lies in the machine's folder for temporary files, and holds a file that the process keeps locked. The lock ends
//! with the process however that ends, so the next server can tell which such folders are left over.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use levee_error::Result;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::temporary_file_error;

const PREFIX: &str = "levee-";
const LOCK: &str = "in-use";

static OWN: Mutex<Option<(TempDir, File)>> = Mutex::new(None);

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
    let lock = tempfile::NamedTempFile::new_in(&folder)?;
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
