//! The steps by which Levee changes a disk, in an order that survives a power cut.
//!
//! A power cut keeps a file's bytes only if the file was synced, and a name only if its directory was. So a file that
//! others may see at once is written under a hidden name, synced, given its name, and then its directory is synced.
//!
//! Every change passes through [`Disk::perform`]. A test can thus record the steps and cut the power after any of them,
//! or have one fail.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object_store::PutPayload;
use parking_lot::Mutex;
use uuid::Uuid;

/// Directories that this process has begun to create, and whose names may not be synced yet.
static UNSYNCED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// One change of a file system.
#[derive(Clone, Debug)]
pub enum Step {
    /// Makes a directory in one that exists, unless it is there.
    CreateDirectory(PathBuf),
    /// Makes an empty file, and fails if the name is taken.
    Create(PathBuf),
    /// Adds bytes at a file's end.
    Append(PathBuf, PutPayload),
    /// Makes a file's bytes, or the names in a directory, durable.
    Sync(PathBuf),
    /// Gives a file a second name, and fails if that is taken.
    Link(PathBuf, PathBuf),
    /// Gives a file another name, in place of any that has it.
    Rename(PathBuf, PathBuf),
    /// Removes a file's name.
    Remove(PathBuf),
}

impl Step {
    /// Does it.
    pub fn run(&self) -> io::Result<()> {
        match self {
            Self::CreateDirectory(path) => fs::create_dir_all(path),
            Self::Create(path) => File::create_new(path).map(drop),
            Self::Append(path, bytes) => {
                let mut file = File::options().append(true).open(path)?;
                bytes.iter().try_for_each(|piece| file.write_all(piece))
            }
            Self::Sync(path) => File::open(path)?.sync_all(),
            Self::Link(from, to) => fs::hard_link(from, to),
            Self::Rename(from, to) => fs::rename(from, to),
            Self::Remove(path) => fs::remove_file(path),
        }
    }
}

/// What runs each step: [`Step::run`], or a test's wrapper of that.
pub type StepRunner = Arc<dyn Fn(&Step) -> io::Result<()> + Send + Sync>;

/// How a new file gets its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Naming {
    /// From the start, since nobody looks for it yet. That saves the file system one commit of its journal.
    InPlace,
    /// The same, and whoever writes it [syncs](crate::Syncing) it afterwards.
    Unsynced,
    /// Once it is whole, unless the name is taken.
    IfAbsent,
    /// Once it is whole, in place of any other.
    Replacing,
}

/// A file system.
#[derive(Clone)]
pub(crate) struct Disk(pub StepRunner);

/// A file that is being written. It is removed if it is dropped before it is finished.
pub(crate) struct NewFile {
    disk: Disk,
    naming: Naming,
    path: PathBuf,
    /// The name that it has meanwhile.
    written_as: Option<PathBuf>,
}

fn parent(path: &Path) -> io::Result<&Path> {
    path.parent().ok_or(ErrorKind::InvalidInput.into())
}

impl Disk {
    pub(crate) fn perform(&self, step: Step) -> io::Result<()> {
        self.0(&step)
    }

    /// Creates a directory and any missing parents. It returns once their names are durable, whoever made them.
    fn create_directory(&self, directory: &Path) -> io::Result<()> {
        if directory.is_dir() && !UNSYNCED.lock().contains(directory) {
            return Ok(());
        }
        self.create_directory(parent(directory)?)?;
        UNSYNCED.lock().insert(directory.to_owned());
        self.perform(Step::CreateDirectory(directory.to_owned()))?;
        self.perform(Step::Sync(parent(directory)?.to_owned()))?;
        UNSYNCED.lock().remove(directory);
        Ok(())
    }

    pub(crate) fn create(&self, path: PathBuf, naming: Naming) -> io::Result<NewFile> {
        self.create_directory(parent(&path)?)?;
        // `LocalFileSystem` leaves names that end in `#<digits>` out of listings.
        let written_as = if matches!(naming, Naming::InPlace | Naming::Unsynced) {
            path.clone()
        } else {
            path.with_file_name(format!(".{}#1", Uuid::new_v4()))
        };
        self.perform(Step::Create(written_as.clone()))?;
        Ok(NewFile { disk: self.clone(), naming, path, written_as: Some(written_as) })
    }
}

impl NewFile {
    fn present_name(&self) -> io::Result<PathBuf> {
        self.written_as.clone().ok_or(ErrorKind::NotFound.into())
    }

    pub(crate) fn append(&self, bytes: PutPayload) -> io::Result<()> {
        self.disk.perform(Step::Append(self.present_name()?, bytes))
    }

    /// Returns once the file and its name are durable, unless it is left unsynced.
    pub(crate) fn finish(&mut self) -> io::Result<()> {
        if self.naming == Naming::Unsynced {
            self.written_as = None;
            return Ok(());
        }
        self.sync().and_then(|()| self.name())
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        self.disk.perform(Step::Sync(self.present_name()?))
    }

    /// Gives a synced file its name, and returns once that is durable.
    pub(crate) fn name(&mut self) -> io::Result<()> {
        let written_as = self.present_name()?;
        match self.naming {
            Naming::InPlace | Naming::Unsynced => {}
            Naming::Replacing => self.disk.perform(Step::Rename(written_as, self.path.clone()))?,
            Naming::IfAbsent => {
                self.disk.perform(Step::Link(written_as, self.path.clone()))?;
                self.remove();
            }
        }
        self.written_as = None;
        self.disk.perform(Step::Sync(parent(&self.path)?.to_owned()))
    }

    fn remove(&mut self) {
        if let Some(name) = self.written_as.take() {
            self.disk.perform(Step::Remove(name)).ok();
        }
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        self.remove();
    }
}

/// Removes from a tree what no listing shows: the hidden files of writes that a crash cut short, if they are older than
/// `before`, and empty directories.
pub(crate) fn remove_unlisted(directory: &Path, before: std::time::SystemTime) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let is_hidden = entry.file_name().to_str().is_some_and(|name| name.starts_with('.') && name.ends_with("#1"));
        if entry.file_type()?.is_dir() {
            remove_unlisted(&entry.path(), before)?;
        } else if is_hidden && entry.metadata().and_then(|file| file.modified()).is_ok_and(|at| at <= before) {
            fs::remove_file(entry.path())?;
        }
    }
    match fs::remove_dir(directory) {
        Err(cause) if cause.kind() == ErrorKind::DirectoryNotEmpty => File::open(directory)?.sync_all(),
        removed => removed,
    }
}
