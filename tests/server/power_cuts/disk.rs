//! A disk that records each step, and what a power cut after any of them may leave.
//!
//! Only what POSIX promises is kept: a file's bytes up to its last sync, and the changes to a directory up to that
//! one's.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use levee_store::{DurableDisk, Folder, Step, parse_location};
use tempfile::TempDir;

pub(super) struct Recorder {
    root: TempDir,
    pub steps: Mutex<Vec<Step>>,
    /// How many more steps that need room succeed.
    pub room: AtomicUsize,
    /// Runs before each step, and may take its time.
    pub before: Box<dyn Fn(&Step) + Send + Sync>,
}

impl Recorder {
    pub(super) fn new(before: impl Fn(&Step) + Send + Sync + 'static) -> Arc<Self> {
        let root = tempfile::tempdir().unwrap();
        Arc::new(Self { root, steps: Mutex::default(), room: usize::MAX.into(), before: Box::new(before) })
    }

    pub(super) fn folder(self: &Arc<Self>) -> Folder {
        let recorder = self.clone();
        folder_on(self.root.path(), move |step| recorder.run(step))
    }

    /// Syncs are left out, since this disk never loses power.
    fn run(&self, step: &Step) -> io::Result<()> {
        (self.before)(step);
        let mut steps = self.steps.lock().unwrap();
        let needs_room = !matches!(step, Step::Remove(_) | Step::Sync(_));
        if needs_room && self.room.fetch_update(SeqCst, SeqCst, |room| room.checked_sub(1)).is_err() {
            return Err(io::ErrorKind::StorageFull.into());
        }
        without_sync(step).inspect(|()| steps.push(step.clone()))
    }

    pub(super) fn count(&self) -> usize {
        self.steps.lock().unwrap().len()
    }

    /// The files after so many steps. Of the changes of names that are not synced, it has those that `survives` picks.
    pub(super) fn after_cut(&self, steps: usize, mut survives: impl FnMut() -> bool) -> Remains {
        let root = parse_location(self.root.path().to_str().unwrap()).unwrap().to_file_path().unwrap();
        let mut model = Model::default();
        self.steps.lock().unwrap()[..steps].iter().for_each(|step| model.apply(step));
        let mut names = BTreeMap::new();
        for change in model.changes.iter().filter(|change| change.is_synced || survives()) {
            names.extend(change.names.iter().cloned());
        }
        let is_reachable = |path: &Path| {
            path.ancestors()
                .skip(1)
                .take_while(|parent| *parent != root)
                .all(|parent| names.get(parent) == Some(&Some(Node::Directory)))
        };
        let file = |(path, node): (&PathBuf, &Option<Node>)| {
            let Some(Node::File(number)) = node.filter(|_| is_reachable(path)) else { return None };
            let (bytes, synced) = &model.files[number];
            let is_hidden = path.file_name()?.to_str()?.starts_with('.');
            (!is_hidden).then(|| (path.strip_prefix(&root).unwrap().to_owned(), bytes[..*synced].to_vec()))
        };
        Remains(names.iter().filter_map(file).collect())
    }
}

fn without_sync(step: &Step) -> io::Result<()> {
    if matches!(step, Step::Sync(_)) { Ok(()) } else { step.run() }
}

fn folder_on(root: &Path, run: impl Fn(&Step) -> io::Result<()> + Send + Sync + 'static) -> Folder {
    Folder::in_store(Arc::new(DurableDisk::with_runner(Arc::new(run))), parse_location(root.to_str().unwrap()).unwrap())
        .unwrap()
}

#[derive(Clone, Copy, PartialEq)]
enum Node {
    Directory,
    File(usize),
}

/// One change to a directory, which is kept whole or not at all.
struct Change {
    names: Vec<(PathBuf, Option<Node>)>,
    is_synced: bool,
}

#[derive(Default)]
struct Model {
    /// Each file's bytes, and how many of them are synced.
    files: Vec<(Vec<u8>, usize)>,
    names: BTreeMap<PathBuf, Option<Node>>,
    changes: Vec<Change>,
}

impl Model {
    fn apply(&mut self, step: &Step) {
        let names = match step {
            Step::CreateDirectory(path) => vec![(path.clone(), Some(Node::Directory))],
            Step::Create(path) => {
                self.files.push((Vec::new(), 0));
                vec![(path.clone(), Some(Node::File(self.files.len() - 1)))]
            }
            Step::Link(from, to) => vec![(to.clone(), self.names[from])],
            Step::Rename(from, to) => vec![(to.clone(), self.names[from]), (from.clone(), None)],
            Step::Remove(path) => vec![(path.clone(), None)],
            Step::Append(path, bytes) => {
                return self.file(path).into_iter().for_each(|(held, _)| held.extend(bytes.iter().flatten()));
            }
            Step::Sync(path) => {
                self.file(path).into_iter().for_each(|(held, synced)| *synced = held.len());
                let within = self.changes.iter_mut().filter(|change| change.names[0].0.parent() == Some(path));
                return within.for_each(|change| change.is_synced = true);
            }
        };
        self.names.extend(names.iter().cloned());
        self.changes.push(Change { names, is_synced: false });
    }

    fn file(&mut self, path: &Path) -> Option<&mut (Vec<u8>, usize)> {
        let Some(Node::File(number)) = self.names.get(path)? else { return None };
        self.files.get_mut(*number)
    }
}

/// The files that a power cut has left, by their paths in the warehouse.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Remains(BTreeMap<PathBuf, Vec<u8>>);

impl Remains {
    pub(super) fn on_disk(&self) -> (TempDir, Folder) {
        let root = tempfile::tempdir().unwrap();
        for (path, bytes) in &self.0 {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, bytes).unwrap();
        }
        let folder = folder_on(root.path(), without_sync);
        (root, folder)
    }
}
